//! A telescope under moving turbulence, with a wavefront sensor, a deformable mirror and a science camera.
//!
//! Paths are in nm, on a square grid that just holds the pupil. The mirror's adds to the turbulence's.

mod atmosphere;
mod fourier;
mod sensors;

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use self::atmosphere::Atmosphere;
use self::fourier::{Imager, field};
use self::sensors::{LENSLET_SAMPLES, Pyramid, ShackHartmann};
use crate::detector::{Camera, Detector};
use crate::error::{SimulateError, check};

/// The science image's side, with a sample on the axis, and its step in `λ/D`.
const SCIENCE_PX: usize = 65;
const SCIENCE_STEP: f32 = 0.4;
const MOST_PYRAMID_SAMPLES: usize = 128;
const BIAS_ADU: f64 = 100.0;

/// One frozen layer of the atmosphere.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Layer {
    /// Its weight in the turbulence's variance.
    pub share: f64,
    /// The wind's speed.
    pub speed_m_s: f64,
    /// Where the wind blows to, from +x towards +y.
    pub direction_deg: f64,
}

/// The kinds of wavefront sensor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SensorKind {
    /// A spot for each lenslet.
    #[default]
    ShackHartmann,
    /// Four images of the pupil.
    Pyramid,
}

/// The description of a simulated telescope.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Telescope {
    /// Chooses the turbulence and the noise.
    pub seed: u64,
    /// The pupil's diameter.
    pub diameter_m: f64,
    /// Its inner ÷ outer diameter.
    pub obscuration: f64,
    /// Fried's parameter at 500 nm.
    pub r0_m: f64,
    /// The turbulence's outer scale.
    pub outer_scale_m: f64,
    /// The atmosphere's layers.
    pub layers: Vec<Layer>,
    /// The wavefront sensor.
    pub sensor: SensorKind,
    /// Lenslets, or pixels of a pyramid's pupil, across the diameter.
    pub subapertures: usize,
    /// Makes the pupil just so many whole subapertures, those nearest the centre.
    pub lit_subapertures: Option<usize>,
    /// The pixels across a lenslet's cell. A diffraction width `λ/d` is two.
    pub cell_px: usize,
    /// The radius of a pyramid's modulation, in `λ/D`.
    pub modulation: f64,
    /// The sensor's wavelength.
    pub wavelength_nm: f64,
    /// The light of a fully lit subaperture in a frame.
    pub flux_e: f64,
    /// The camera's read noise. Its gain is one, and its bias 100.
    pub read_noise_e: f64,
    /// The mirror's actuators across the diameter, from rim to rim.
    pub actuators_across: usize,
    /// The share of an actuator's Gaussian bump that is left at its neighbour.
    pub coupling: f64,
    /// The science camera's wavelength.
    pub science_wavelength_nm: f64,
}

impl Default for Telescope {
    fn default() -> Self {
        let layer = |share, speed_m_s, direction_deg| Layer { share, speed_m_s, direction_deg };
        Self {
            seed: 0,
            diameter_m: 6.5,
            obscuration: 0.0,
            r0_m: 0.16,
            outer_scale_m: 20.0,
            layers: vec![layer(0.6, 8.0, 10.0), layer(0.25, 14.0, 130.0), layer(0.15, 22.0, 255.0)],
            sensor: SensorKind::ShackHartmann,
            subapertures: 16,
            lit_subapertures: None,
            cell_px: 12,
            modulation: 3.0,
            wavelength_nm: 700.0,
            flux_e: 2000.0,
            read_noise_e: 1.0,
            actuators_across: 17,
            coupling: 0.2,
            science_wavelength_nm: 1650.0,
        }
    }
}

/// Marks the `count` cells of a square grid that are nearest its centre. Of equals, the first in row order.
pub fn nearest_the_centre(across: usize, count: usize) -> Array2<bool> {
    let mut cells = Vec::from_iter(ndarray::indices((across, across)));
    cells.sort_by_key(|&(row, column)| {
        [row, column].map(|at| (2 * at + 1).abs_diff(across).pow(2)).iter().sum::<usize>()
    });
    let mut mask = Array2::from_elem((across, across), false);
    cells.into_iter().take(count).for_each(|cell| mask[cell] = true);
    mask
}

enum Sensor {
    ShackHartmann(ShackHartmann),
    Pyramid(Pyramid),
}

/// A [`Telescope`] made ready to run.
pub struct Observatory {
    telescope: Telescope,
    pupil: Array2<f32>,
    atmosphere: Atmosphere,
    /// `[sample, actuator]` along one axis.
    influence: Array2<f32>,
    sensor: Sensor,
    camera: Camera,
    science: Imager,
}

impl Telescope {
    /// The side of the sensor's square frame.
    pub fn frame_px(&self) -> usize {
        self.subapertures * if self.sensor == SensorKind::Pyramid { 3 } else { self.cell_px }
    }

    /// Checks the parameters and draws the turbulence.
    pub fn plan(&self) -> Result<Observatory, SimulateError> {
        self.validate()?;
        let (across, (each, sensor)) = (
            self.subapertures,
            match self.sensor {
                SensorKind::ShackHartmann => (LENSLET_SAMPLES, Sensor::ShackHartmann(ShackHartmann::new(self.cell_px))),
                SensorKind::Pyramid => {
                    let each = self.pyramid_samples();
                    (each, Sensor::Pyramid(Pyramid::new(self.subapertures, each, self.modulation)))
                }
            },
        );
        let (samples, lit) = (across * each, self.lit_subapertures.map(|count| nearest_the_centre(across, count)));
        let at = |sample: usize| (sample as f64 + 0.5) / samples as f64;
        let pupil = Array2::from_shape_fn((samples, samples), |(row, column)| {
            let radius = 2.0 * (at(row) - 0.5).hypot(at(column) - 0.5);
            let is_inside = lit.as_ref().map_or(radius <= 1.0, |lit| lit[[row / each, column / each]]);
            f32::from(is_inside && radius >= self.obscuration)
        });
        let influence = Array2::from_shape_fn((samples, self.actuators_across), |(sample, actuator)| {
            let pitches = at(sample) * (self.actuators_across - 1) as f64 - actuator as f64;
            // Subnormal tails would be slow.
            if pitches.abs() < 5.0 { self.coupling.powf(pitches * pitches) as f32 } else { 0.0 }
        });
        let detector =
            Detector { seed: self.seed, read_noise_e: self.read_noise_e, bias_adu: BIAS_ADU, ..Detector::default() };
        Ok(Observatory {
            telescope: self.clone(),
            pupil,
            atmosphere: Atmosphere::new(self, samples)?,
            influence,
            sensor,
            camera: detector.plan([self.frame_px(); 2])?,
            science: Imager::new(samples, SCIENCE_PX, SCIENCE_STEP),
        })
    }

    /// The samples across a pyramid's pixel: two to Fried's parameter, or the phase would wrap between them.
    fn pyramid_samples(&self) -> usize {
        let (across, r0_m) = (self.subapertures, self.r0_m * (self.wavelength_nm / 500.0).powf(1.2));
        ((2.0 * self.diameter_m / across as f64 / r0_m).ceil() as usize).clamp(1, MOST_PYRAMID_SAMPLES / across)
    }

    fn validate(&self) -> Result<(), SimulateError> {
        check("diameter_m", self.diameter_m, 1e-3..=100.0)?;
        check("obscuration", self.obscuration, 0.0..=0.8)?;
        check("r0_m", self.r0_m, 1e-4..=1e6)?;
        check("outer_scale_m", self.outer_scale_m, 1e-3..=1e3)?;
        check("the number of layers", self.layers.len() as f64, 1.0..=10.0)?;
        for layer in &self.layers {
            check("a layer's share", layer.share, 1e-9..=1e9)?;
            check("a layer's speed_m_s", layer.speed_m_s, 0.0..=1e3)?;
            check("a layer's direction_deg", layer.direction_deg, -360.0..=360.0)?;
        }
        let across = self.subapertures as f64;
        check("subapertures", across, 4.0..=128.0)?;
        check("lit_subapertures", self.lit_subapertures.unwrap_or(4) as f64, 4.0..=across * across)?;
        if self.sensor == SensorKind::Pyramid {
            check("a pyramid's subapertures modulo 4", across % 4.0, 0.0..=0.0)?;
            check("modulation", self.modulation, 0.0..=across / 4.0)?;
        }
        check("cell_px", self.cell_px as f64, 4.0..=16.0)?;
        check("wavelength_nm", self.wavelength_nm, 100.0..=1e5)?;
        check("science_wavelength_nm", self.science_wavelength_nm, 100.0..=1e5)?;
        check("flux_e", self.flux_e, 0.0..=1e6)?;
        check("actuators_across", self.actuators_across as f64, 2.0..=256.0)?;
        check("coupling", self.coupling, 0.03..=0.6)
    }
}

impl Observatory {
    /// The turbulence's path at a time.
    pub fn turbulence_nm(&self, time_s: f64) -> Array2<f32> {
        self.atmosphere.path_nm(time_s)
    }

    /// The mirror's path, for the heights `[row, column]` of its actuators' bumps. Panics on another shape.
    #[track_caller]
    pub fn mirror_nm(&self, heights_nm: &Array2<f32>) -> Array2<f32> {
        self.influence.dot(heights_nm).dot(&self.influence.t())
    }

    /// The sensor's light in electrons, before noise.
    pub fn light_e(&self, path_nm: &Array2<f32>) -> Array2<f32> {
        let field = field(&self.pupil, path_nm, self.telescope.wavelength_nm);
        let light = match &self.sensor {
            Sensor::ShackHartmann(sensor) => sensor.light(&field),
            Sensor::Pyramid(sensor) => sensor.light(&field),
        };
        light * self.telescope.flux_e as f32
    }

    /// The sensor's camera.
    pub fn camera(&self) -> &Camera {
        &self.camera
    }

    /// The science image, scaled so that its peak is the Strehl ratio.
    pub fn science_image(&self, path_nm: &Array2<f32>) -> Array2<f32> {
        let field = field(&self.pupil, path_nm, self.telescope.science_wavelength_nm);
        self.science.intensity(field.view()) / self.pupil.sum().powi(2)
    }
}
