//! What the fast and the robust fit share: the knots, the weights and the tests of a good fit.

use strehl_compute::InstructionSet;
use strehl_compute::simd::{Aligned, Floats, Lanes};

use crate::calibration::{Calibration, Layout, Noise, Walls};
use crate::design::Design;
use crate::error::CentroidError;
use crate::image::Image;
use crate::knots::{Knots, Phases, WIDTH_STEP, WIDTHS_EACH_SIDE};
use crate::neighbours::{Lights, Neighbours, Sources};
use crate::normal::{PARAMETERS, Variance};
use crate::search::Search;
use crate::spots::Flags;
use crate::window::Window;

/// A spot may be this many cells from its usual place.
const LEASH_CELLS: f64 = 0.6;
/// A spot is faint when its error passes this share of its σ. The likelihood then has several
/// peaks, and its maximum is often noise.
pub(crate) const FAINT_ERROR: f64 = 0.25;
/// One step moves a spot by at most this many of its σ: the model is linear no further.
pub(crate) const LONGEST_STEP: f64 = 1.2;
/// A width that differs by this many standard errors overrules the prior on it.
pub(crate) const WIDTH_SIGNIFICANCE: f64 = 3.0;
/// Where real spots differ in shape, one is misshapen beyond this χ² a pixel.
pub(crate) const SHAPE_CHI2: f64 = 3.0;
/// Widths are taken to vary by at least this share.
const LEAST_WIDTH_SPREAD: f64 = 0.005;

/// One frame, as the fit of any spot sees it.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    pub image: Image<'a>,
    /// The frame's rough background, taken off every pixel so that sums stay precise.
    pub level: f32,
    /// The rough flux of this frame's spots.
    pub flux: f32,
    pub sources: &'a Sources,
}

#[derive(Clone, Debug)]
pub(crate) struct Fitter {
    pub instructions: InstructionSet,
    pub design: Design,
    pub knots: Knots,
    pub variance: Variance,
    /// The column and the row of each value of the window.
    pub coordinates: [Aligned; 2],
    pub size: [usize; 2],
    pub walls: Option<Walls>,
    pub dead_columns: Vec<usize>,
    pub neighbours: Option<Neighbours>,
    pub search: Search,
    /// Each spot's usual x and y.
    pub homes: [Vec<f32>; 2],
    /// Each spot's usual width knot, χ² a pixel, and flags.
    pub usual_width_steps: Vec<f32>,
    pub usual_misfit: Vec<f32>,
    pub usual_flags: Vec<Flags>,
    pub leash_px: [f64; 2],
    pub sigma_px: [f64; 2],
    pub fwhm_px: f64,
    pub flux: f64,
    pub width_spread: f64,
    /// Infinite where none is known.
    pub saturation: f32,
    /// The most that a pixel of a real spot outshines its neighbours on both sides.
    pub sharpness: f32,
    /// The standard deviation of a dark pixel.
    pub dark_noise: f32,
}

impl Fitter {
    pub fn new(layout: &Layout, calibration: &Calibration, whole_spot: bool) -> Result<Self, CentroidError> {
        layout.check()?;
        calibration.check()?;
        let design = Design::new(layout, calibration, whole_spot)?;
        let window = design.window;
        let leash_px = layout.cell_px().map(|side| LEASH_CELLS * side);
        let spill = |column, row| design.crosstalk.spill.each_ref().map(|map| map[(row, column)]);
        // Learning makes many plans, and follows the widths as it goes.
        let likely_widths = (1.5 + 3.0 * calibration.width_spread / WIDTH_STEP) as i32;
        let widths_each_side = if whole_spot { likely_widths.clamp(2, WIDTHS_EACH_SIDE) } else { WIDTHS_EACH_SIDE };
        let noise = if whole_spot { design.noise } else { scaling_noise(&design, calibration) };
        Ok(Self {
            instructions: InstructionSet::best(),
            knots: Knots::new(&design.profile, Phases { window, per_px: design.knots_per_px }, widths_each_side),
            variance: Variance::new(window, noise, design.peak, spill),
            coordinates: window.coordinates(),
            size: layout.size,
            dead_columns: calibration.dead_columns.clone(),
            walls: calibration.walls.filter(|_| layout.basis_px.is_some()),
            neighbours: Neighbours::new(layout, &design),
            search: Search::new(&design.profile, calibration, leash_px),
            homes: [0, 1].map(|axis| layout.lenslets.iter().map(|lenslet| lenslet.position_px[axis] as f32).collect()),
            usual_width_steps: layout.lenslets.iter().map(|lenslet| Knots::width_steps(lenslet.width) as f32).collect(),
            usual_misfit: layout.lenslets.iter().map(|lenslet| lenslet.misfit.max(1.0) as f32).collect(),
            usual_flags: layout
                .lenslets
                .iter()
                .map(|lenslet| if lenslet.misfit > 1.0 { Flags::MISSHAPEN } else { Flags::OK })
                .collect(),
            leash_px,
            sigma_px: calibration.model.sigma_px(),
            fwhm_px: calibration.model.mean_fwhm_px(),
            flux: calibration.flux_adu,
            width_spread: calibration.width_spread.max(LEAST_WIDTH_SPREAD),
            saturation: calibration.saturation_adu.map_or(f32::INFINITY, |level| level as f32),
            sharpness: sharpness(&design),
            dark_noise: design.noise.floor.sqrt() as f32,
            design,
        })
    }

    #[inline(always)]
    pub fn window(&self) -> Window {
        self.design.window
    }

    pub fn spots(&self) -> usize {
        self.homes[0].len()
    }

    pub fn home(&self, spot: usize) -> [f64; 2] {
        self.homes.each_ref().map(|homes| homes[spot].into())
    }

    /// What a batch carries of each lenslet: its usual x, y and misfit.
    #[inline(always)]
    pub fn habits(&self) -> [&[f32]; 3] {
        [&self.homes[0], &self.homes[1], &self.usual_misfit]
    }

    /// The χ² of a fit on `pixels` that a sound spot passes about once in ten thousand.
    pub fn chi2_limit(&self, pixels: f64) -> f64 {
        let freedom = (pixels - PARAMETERS as f64).max(1.0);
        let of_noise = freedom + 3.9 * (2.0 * freedom).sqrt() + 10.0;
        // Differences of shape are smooth, so their χ² scatters as if it had few degrees of freedom.
        if self.design.noise.misfit > 0.0 { of_noise.max(SHAPE_CHI2 * freedom) } else { of_noise }
    }

    /// The first column that `spot` may use and the one past the last, and the same of rows.
    #[inline(always)]
    pub fn room(&self, spot: usize) -> [[i32; 2]; 2] {
        [0, 1].map(|axis| {
            let side = self.size[axis] as i32;
            let Some(walls) = self.walls else { return [0, side] };
            walls.around(axis, self.homes[axis][spot]).map(|wall| wall.clamp(0, side))
        })
    }

    /// As [`Self::room`], along one axis for a vector of spots' `homes`.
    #[inline(always)]
    pub fn rooms<S: Lanes>(&self, simd: S, axis: usize, homes: Floats<S>) -> [Floats<S>; 2] {
        let (zero, side) = (Floats::splat(simd, 0.0), Floats::splat(simd, self.size[axis] as f32));
        let Some(Walls { corner_px, pitch_px }) = self.walls else { return [zero, side] };
        let cell = ((homes - corner_px[axis]) * pitch_px[axis].recip() - 0.5).round();
        let wall = cell * pitch_px[axis] + corner_px[axis];
        [wall.round().max(zero), (wall + pitch_px[axis]).round().min(side)]
    }

    /// The neighbours' light in `view`, if any is subtracted.
    #[inline(always)]
    pub fn lights<'a>(&'a self, view: &View<'a>) -> Option<Lights<'a>> {
        Some(self.neighbours.as_ref()?.lights(view.sources))
    }

    /// Whether the pixel `at`, `excess` over the `background`, is too sharp to be a spot's light.
    #[inline(always)]
    pub fn is_spike(&self, view: &View, spot: usize, [x, y]: [i32; 2], excess: f32, background: f32) -> bool {
        let noise = self.dark_noise;
        let outshines = |[dx, dy]: [i32; 2]| {
            let [before, after] = [-1, 1].map(|side| view.image.at(spot, [x + side * dx, y + side * dy]) - background);
            // A missing neighbour might have been the bright one.
            !(before + after).is_nan() && excess > self.sharpness * (before.max(after).max(0.0) + noise) + 4.0 * noise
        };
        excess > 5.0 * noise && (outshines([1, 0]) || outshines([0, 1]))
    }
}

/// The design's noise, with the part of its floor that stands for the model's own error made to follow
/// each spot's flux. A plan from bright spots then states right errors for dim ones.
fn scaling_noise(design: &Design, calibration: &Calibration) -> Noise {
    let Noise { floor, per_count, misfit } = design.noise;
    let of_camera = calibration.noise.least_floor().max(0.01 * floor);
    let of_model = (floor - of_camera).max(0.0).sqrt() / (calibration.flux_adu * design.peak);
    Noise { floor: of_camera, per_count, misfit: misfit.hypot(of_model) }
}

/// Taken from a spot a fifth narrower than the model, centred on a pixel.
fn sharpness(design: &Design) -> f32 {
    let light = design.profile.light([1.0, 1.0], 0.8, [3, 3]);
    let beside = light[(1, 0)].max(light[(1, 2)]).min(light[(0, 1)].max(light[(2, 1)]));
    (1.15 * light[(1, 1)] / beside).clamp(1.6, 50.0) as f32
}
