//! Chooses the window, the knots and the neighbours to subtract, by what each is worth.
//!
//! Every choice is the cheapest that adds only a few percent to a typical spot's variance.

use strehl_compute::simd::STRIP;

use crate::calibration::{Calibration, Layout, Noise};
use crate::crosstalk::{Crosstalk, Neighbour};
use crate::error::CentroidError;
use crate::fitter::FAINT_ERROR;
use crate::model::{Shape, SpotModel};
use crate::neighbours::SLACK_CELLS;
use crate::profile::Profile;
use crate::trial::{Gains, STRIP_LOSS, Trial, WINDOW_LOSS};
use crate::window::Window;

/// The variance that the window's size and the neighbours may add together, before speed gives way.
const TOTAL_LOSS: f64 = 0.055;
const LARGEST_WINDOW: f64 = 96.0;
/// The most values in the position knots of one width and one term.
const MOST_KNOT_VALUES: f64 = 7_000.0;
/// Position knots that even a large window may have; its spot is wide and seldom wants them.
const LEAST_KNOTS_ALLOWED: f64 = 40.0;
const MOST_KNOTS_PER_PX: f64 = 12.0;

/// The sizes of one fit.
#[derive(Clone, Debug)]
pub(crate) struct Design {
    pub profile: Profile,
    /// The spot out to its neighbours, if any are subtracted.
    pub wings: Option<Profile>,
    pub window: Window,
    pub knots_per_px: [usize; 2],
    /// How far from its knot a step may land and be final.
    pub tolerance_px: [f64; 2],
    /// How many columns and rows of the window may lie outside the frame with no flag.
    pub edge_allowance: [i32; 2],
    /// The calibration's noise, with a floor that keeps every weight finite.
    pub noise: Noise,
    /// The most that one pixel gets of the flux.
    pub peak: f64,
    /// Under this flux a spot is surely too faint for maximum likelihood.
    pub faint_flux: f64,
    pub crosstalk: Crosstalk,
    pub exposure: Exposure,
}

/// The share that a pattern in the background adds to a position's variance, for unit variance.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Exposure {
    /// A slope of one count a pixel along x, and along y.
    pub slope: [f64; 2],
    /// An offset of one count in each column, and in each row.
    pub stripes: [f64; 2],
}

impl Design {
    /// With `whole_spot`, the window covers the wings whatever they say about position.
    pub fn new(layout: &Layout, calibration: &Calibration, whole_spot: bool) -> Result<Self, CentroidError> {
        let (model, flux, cell) = (&calibration.model, calibration.flux_adu, layout.cell_px());
        // A bright square lenslet's side lobes still tell of its position.
        let widths = if model.shape == Shape::SquareLenslet { 8.0 } else { 5.0 };
        let size = [0, 1].map(|axis| {
            let fwhm = model.fwhm_px()[axis];
            let wanted = if whole_spot { (4.0 * fwhm).max(10.0) } else { widths * fwhm + 4.0 };
            (wanted.min(cell[axis] + 0.25).min(LARGEST_WINDOW) as usize).max(4)
        });
        let size = [size[0], size[1] & !1];
        let near = [0, 1].map(|axis| if whole_spot { 0.8 } else { 1.1 } * size[axis].max(STRIP) as f64 + 2.0);
        let overlap = layout.basis_px.is_some() && calibration.wings_overlap;
        let neighbour_cells = if overlap { neighbour_reach(calibration, cell) } else { 0.0 };
        let profile = model.profile(near);
        let wings = (neighbour_cells > 0.0).then(|| {
            // A slight correction is mostly the neighbours' own mean light, which subtracting would feed back.
            let physical = model.is_nearly_physical().then_some(SpotModel { learned: None, ..*model });
            let ends = calibration.wing_reach_cells.unwrap_or(f64::INFINITY);
            let needed = |axis: usize| (neighbour_cells.floor() + SLACK_CELLS) * cell[axis] + 0.5 * size[axis] as f64;
            physical.as_ref().unwrap_or(model).cut_off([0, 1].map(|axis| needed(axis).min(ends * cell[axis])))
        });
        let mut trial = Trial::new(&profile, calibration, size);
        let neighbours = wings
            .as_ref()
            .map_or_else(Vec::new, |wings| Neighbour::all(layout, calibration, wings, &trial, neighbour_cells));
        trial.add_light(&Neighbour::mean_light(&neighbours, size));
        let choose = |strip_loss: f64| {
            let window = if whole_spot { Window::new(size) } else { trial.smallest_window(strip_loss) };
            let block = trial.centred(window.size());
            let gains =
                trial.gains(&block, None).ok_or(CentroidError::Invalid("the spot model has no light in its window"))?;
            let crosstalk = Crosstalk::new(neighbours.clone(), &trial, &block, &gains, calibration, whole_spot);
            Ok((window, block, gains, crosstalk))
        };
        let (window, block, gains, crosstalk) =
            match choose(if model.is_undersampled() { WINDOW_LOSS } else { STRIP_LOSS })? {
                (_, block, _, crosstalk) if !whole_spot && trial.cost(&block) + crosstalk.loss > TOTAL_LOSS => {
                    choose(WINDOW_LOSS)?
                }
                chosen => chosen,
            };

        // A step from δ away loses (δ/σ)² of the information, and errs by about δ²/(7σ).
        let sigma = model.sigma_px();
        // It also leaves (δ/σ)²/2 of the peak in the residuals, which learning would take for the spots' own misfit.
        let is_fine = whole_spot && model.is_undersampled();
        let spacing = [0, 1].map(|axis| {
            let error_px = gains.variance[axis].sqrt() / flux;
            (0.3 * sigma[axis]).min(2.0 * (sigma[axis] * error_px).sqrt()) * if is_fine { 0.6 } else { 1.0 }
        });
        let dark_error = trial.dark_error();
        let wanted = spacing.map(|spacing| (1.0 / spacing - 0.2).ceil().clamp(1.0, MOST_KNOTS_PER_PX));
        let least_knots = if is_fine { MOST_KNOTS_PER_PX.powi(2) } else { LEAST_KNOTS_ALLOWED };
        let most_knots = (MOST_KNOT_VALUES / window.len() as f64).max(least_knots);
        let afforded = (most_knots / (wanted[0] * wanted[1])).sqrt().min(1.0);
        let knots_per_px = wanted.map(|count| (count * afforded + 0.2).max(1.0) as usize);
        // An undersampled spot's pixels curve more sharply with its place.
        let tolerance = if model.is_undersampled() { 0.62 } else { 0.85 };
        Ok(Self {
            window,
            knots_per_px,
            tolerance_px: [0, 1].map(|axis| tolerance * spacing[axis].max(1.0 / knots_per_px[axis] as f64)),
            edge_allowance: [0, 1].map(|axis| trial.edge_allowance(&block, axis)),
            noise: trial.noise,
            peak: trial.peak,
            faint_flux: (0..2).map(|axis| dark_error[axis] / (FAINT_ERROR * sigma[axis])).fold(0.0, f64::max),
            crosstalk,
            exposure: exposure(&gains),
            profile,
            wings,
        })
    }
}

/// How many cells away a neighbour may matter: a generous guess, which spares drawing wings that
/// are lost in the noise.
fn neighbour_reach(calibration: &Calibration, cell: [f64; 2]) -> f64 {
    let (model, Noise { floor, per_count, misfit }) = (&calibration.model, calibration.noise);
    let fwhm = model.fwhm_px();
    let peak = calibration.flux_adu / (1.13 * fwhm[0] * fwhm[1] + 0.5);
    let noise = (floor + 0.01 * per_count * peak + (misfit * peak).powi(2)).sqrt();
    let shows = |cells: f64| {
        let fwhms = (cells - 0.6) * (cell[0] / fwhm[0]).min(cell[1] / fwhm[1]);
        peak * model.shape.envelope(fwhms) > 0.1 * noise + 0.3 * misfit * peak
    };
    // Where spots differ in shape, the model says little of their far wings.
    let cut_off =
        calibration.wing_reach_cells.map_or(if misfit > 0.01 { 1.5 } else { f64::INFINITY }, |cells| cells + 0.5);
    let rings = [(3.0, 3.1), (2.0, 2.2), (1.0, 1.8)].into_iter().skip(usize::from(model.shape != Shape::SquareLenslet));
    rings.into_iter().find(|&(cells, _)| cells < cut_off && shows(cells)).map_or(0.0, |(_, reach)| reach)
}

fn exposure(Gains { maps, variance, .. }: &Gains) -> Exposure {
    let lines = [0, 1].map(|axis| maps[axis].sum_axis(ndarray::Axis(axis)));
    Exposure {
        slope: [0, 1].map(|axis| {
            let shift: f64 = lines[axis].iter().enumerate().map(|(at, gain)| at as f64 * gain).sum();
            shift * shift / variance[axis]
        }),
        stripes: [0, 1].map(|axis| lines[axis].dot(&lines[axis]) / variance[axis]),
    }
}
