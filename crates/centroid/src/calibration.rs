//! What the fit is planned from: where the spots lie, and what they and the camera are like.

use serde::{Deserialize, Serialize};

use crate::background::BackgroundPattern;
use crate::error::CentroidError;
use crate::model::SpotModel;

/// The most pixels along a side of a frame. Positions are `f32`, good to 0.001 px there.
pub const LARGEST_SIDE: usize = 32_768;

/// One lit lenslet.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lenslet {
    /// Its place on the lattice, in basis vectors.
    pub index: [i32; 2],
    /// Where its spot usually is.
    pub position_px: [f64; 2],
    /// Its spot's usual width, as a multiple of the model's.
    pub width: f64,
    /// Its spot's usual χ² a pixel, where that is above the noise's 1. A lenslet that the pupil's
    /// rim cuts never fits the model, and knowing so keeps it on the fast path.
    pub misfit: f64,
    /// How far its spot's wings lie from where the core puts them, in x and y. A sign of bias.
    pub skew_px: [f64; 2],
}

impl Lenslet {
    /// A lenslet whose spot is like the model.
    pub fn new(index: [i32; 2], position_px: [f64; 2]) -> Self {
        Self { index, position_px, width: 1.0, misfit: 1.0, skew_px: [0.0; 2] }
    }
}

/// Where the spots lie.
#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    /// The columns and rows of a frame, or of one cut-out.
    pub size: [usize; 2],
    /// The lattice's two vectors; `None` for cut-outs.
    pub basis_px: Option<[[f64; 2]; 2]>,
    /// Results come in this order. Row by row is the fastest.
    pub lenslets: Vec<Lenslet>,
}

impl Layout {
    /// `count` cut-outs of `size = [columns, rows]`, each with a spot near its middle.
    pub fn cutouts(count: usize, size: [usize; 2]) -> Self {
        let position_px = size.map(|side| (side as f64 - 1.0) / 2.0);
        let lenslets = vec![Lenslet::new([0, 0], position_px); count];
        Self { size, basis_px: None, lenslets }
    }

    /// The room that each spot has, in x and y.
    pub fn cell_px(&self) -> [f64; 2] {
        match self.basis_px {
            Some([a, b]) => {
                // The ellipse through both basis vectors, shrunk to the cell's area for a skew basis.
                let extent = [a[0].hypot(b[0]), a[1].hypot(b[1])];
                let skew = ((a[0] * b[1] - a[1] * b[0]).abs() / (extent[0] * extent[1])).sqrt();
                extent.map(|side| side * skew)
            }
            None => self.size.map(|side| side as f64),
        }
    }

    pub(crate) fn check(&self) -> Result<(), CentroidError> {
        let sound_position =
            |lenslet: &Lenslet| lenslet.position_px.iter().all(|part| part.abs() < 2.0 * LARGEST_SIDE as f64);
        let fault = if !self.size.iter().all(|side| (4..=LARGEST_SIDE).contains(side)) {
            "each side of a frame or cut-out must be from 4 to 32768 px"
        } else if !self.cell_px().iter().all(|side| (3.0..=1024.0).contains(side)) {
            "each spot's cell must be from 3 to 1024 px wide"
        } else if self.lenslets.is_empty() {
            "there must be at least one spot"
        } else if !self.lenslets.iter().all(sound_position) {
            "each lenslet's position must be in or near the frame"
        } else {
            return Ok(());
        };
        Err(CentroidError::Invalid(fault))
    }
}

/// A pixel's variance in counts²: `floor + per_count × light + (misfit × the spot's peak)²`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Noise {
    /// Read noise, rounding and the background's photon noise.
    pub floor: f64,
    /// Photon noise: one over the gain in electrons a count.
    pub per_count: f64,
    /// How far real spots stray from the model, as a share of their peak.
    pub misfit: f64,
}

impl Noise {
    /// A camera with no sky, whose spots follow the model.
    pub fn of_camera(read_noise_e: f64, gain_e_per_adu: f64) -> Self {
        Self { floor: (read_noise_e / gain_e_per_adu).powi(2), per_count: gain_e_per_adu.recip(), misfit: 0.0 }
    }

    /// The floor, but not under about half an electron², or one photon in a dark pixel would count as an outlier.
    pub(crate) fn least_floor(self) -> f64 {
        self.floor.max(0.4 * self.per_count.powi(2))
    }
}

/// Lines along the rows and columns that no spot's light crosses, as a field stop makes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Walls {
    /// The first column and row of one cell.
    pub corner_px: [f32; 2],
    /// The distance between walls in x and y.
    pub pitch_px: [f32; 2],
}

impl Walls {
    /// Along `axis`, the first pixel of the cell that holds `at_px`, and the one past its last.
    #[inline(always)]
    pub(crate) fn around(self, axis: usize, at_px: f32) -> [i32; 2] {
        let (corner_px, pitch_px) = (self.corner_px[axis], self.pitch_px[axis]);
        let cell = ((at_px - corner_px) / pitch_px - 0.5).round_ties_even();
        [cell, cell + 1.0].map(|wall| (wall * pitch_px + corner_px).round_ties_even() as i32)
    }

    /// Whether nearly all of the layout's spots lie in the middle half of a cell.
    pub(crate) fn leave_room(self, layout: &Layout) -> bool {
        let is_near_wall = |lenslet: &&Lenslet| {
            (0..2).any(|axis| {
                let cells = (lenslet.position_px[axis] as f32 + 0.5 - self.corner_px[axis]) / self.pitch_px[axis];
                !(0.25..0.75).contains(&cells.rem_euclid(1.0))
            })
        };
        20 * layout.lenslets.iter().filter(is_near_wall).count() <= layout.lenslets.len()
    }

    fn is_sound(self) -> bool {
        (0..2).all(|axis| self.corner_px[axis].abs() < 1e5 && (3.0..=1024.0).contains(&self.pitch_px[axis]))
    }
}

/// What the spots and the camera are like. [`crate::learn`] measures it from frames.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Calibration {
    /// A typical spot's flux, in counts.
    pub flux_adu: f64,
    /// The usual level under the spots, in counts.
    pub background_adu: f64,
    /// How that level rises with each pixel in x and y, where that is too little to remove from each frame.
    #[serde(default)]
    pub background_slope_adu: [f64; 2],
    /// The standard deviation of the spots' widths, as a share of the model's.
    pub width_spread: f64,
    /// The standard deviation of a spot about its usual place, in x and y.
    pub motion_px: [f64; 2],
    /// Whether a spot's wings reach its neighbours' cells.
    pub wings_overlap: bool,
    /// How far overlapping wings reach along x and y, in cells. Absent, they have no end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wing_reach_cells: Option<f64>,
    /// Pixels at this level or above are clipped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub saturation_adu: Option<f64>,
    /// Converts the reported flux to electrons. Absent, flux is in counts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gain_e_per_adu: Option<f64>,
    /// Where each spot's light is cut off, if its wings do not overlap.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub walls: Option<Walls>,
    /// Columns that collect no light.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dead_columns: Vec<usize>,
    /// The pixels' variance.
    pub noise: Noise,
    /// What to remove from each frame beyond a level under each spot.
    #[serde(default)]
    pub background: BackgroundPattern,
    /// The typical spot.
    pub model: SpotModel,
}

impl Calibration {
    /// Isolated spots of a known shape, on a flat background, moving by about a pixel.
    pub fn new(model: SpotModel, noise: Noise, flux_adu: f64) -> Self {
        Self {
            flux_adu,
            background_adu: 0.0,
            background_slope_adu: [0.0; 2],
            width_spread: 0.0,
            motion_px: [1.0; 2],
            wings_overlap: false,
            wing_reach_cells: None,
            walls: None,
            dead_columns: Vec::new(),
            saturation_adu: None,
            gain_e_per_adu: None,
            noise,
            background: BackgroundPattern::default(),
            model,
        }
    }

    /// Refuses values that no sensor has.
    pub fn check(&self) -> Result<(), CentroidError> {
        let positive = |value: f64| (1e-15..1e15).contains(&value);
        let Noise { floor, per_count, misfit } = self.noise;
        let fault = if let Some(fault) = self.model.fault() {
            fault
        } else if !positive(self.flux_adu) {
            "the spots' flux must be from 1e-15 to 1e15 counts"
        } else if !self.gain_e_per_adu.is_none_or(positive) {
            "the gain must be positive"
        } else if ![floor, per_count, misfit].iter().all(|part| (0.0..1e30).contains(part)) {
            "each part of the noise must be finite, and zero or more"
        } else if !(0.0..=2.0).contains(&self.width_spread) {
            "the spread of widths must be from 0 to 2"
        } else if !self.motion_px.iter().all(|&motion| positive(motion)) {
            "the spots' motion must be positive"
        } else if !self.wing_reach_cells.is_none_or(|cells| cells >= 0.5) {
            "the wings must reach at least half a cell"
        } else if !self.walls.is_none_or(Walls::is_sound) {
            "the walls between cells must be from 3 to 1024 px apart, and near the frame"
        } else if self.saturation_adu.is_some_and(f64::is_nan)
            || !(self.background_adu + self.background_slope_adu.iter().sum::<f64>()).is_finite()
        {
            "the saturation and background levels must be numbers"
        } else {
            return Ok(());
        };
        Err(CentroidError::Invalid(fault))
    }
}
