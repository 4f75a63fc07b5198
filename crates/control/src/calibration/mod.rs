//! What a loop must know of its sensors and mirrors, how it is measured, and its file.

mod file;
mod measure;
mod reconstructor;

use ndarray::Array2;
use serde::{Deserialize, Serialize};

pub(crate) use self::file::StoredCalibration;
pub(crate) use self::measure::measure;
pub use self::measure::{calibrate, dark};
use crate::sensor::{PixelMaps, SensorModel};

/// A loop's measured calibration. Slopes are by sensor, every x and then every y.
#[derive(Clone, Debug)]
pub struct LoopCalibration {
    facts: Facts,
    pub(crate) maps: Vec<PixelMaps>,
    /// The slopes with the mirrors flat.
    pub reference: Vec<f32>,
    /// `[slope, command]`: the slopes for a command of one unit.
    pub interaction: Array2<f32>,
    /// `[command, mode]`, the best seen first.
    pub modes: Array2<f32>,
    /// `[command, slope]`.
    pub matrix: Array2<f32>,
}

/// All but the arrays.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Facts {
    version: u32,
    /// When it was measured, in seconds since 1970.
    time_s: u64,
    pub delay_frames: f64,
    /// The largest singular value over the least that was kept.
    condition: f64,
    /// Each mirror's actuators and unit.
    pub mirrors: Vec<(usize, String)>,
    pub sensors: Vec<SensorModel>,
    /// The loop file that it was measured with.
    loop_file: String,
}

impl LoopCalibration {
    /// The frames from a command to the slopes that show it.
    pub fn delay_frames(&self) -> f64 {
        self.facts.delay_frames
    }

    /// The interaction matrix's largest singular value, over the least that was kept.
    pub fn condition(&self) -> f64 {
        self.facts.condition
    }

    pub(crate) fn sensors(&self) -> &[SensorModel] {
        &self.facts.sensors
    }
}
