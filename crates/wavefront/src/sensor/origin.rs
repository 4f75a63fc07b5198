//! Relates the origins of two spot models.
//!
//! A lopsided spot has no one centre, so two models learned from the same light may put their
//! origins at different points of it, and a sloping background pulls every spot the same way.
//! Unallowed for, either would be a tilt.

use strehl_centroid::{Calibration, Centroider, ExactFit, Image, Learned, Noise, SpotParameters, Spots};
use strehl_compute::stats::median;

/// Clipping hides a spot's core, and moves all spots alike by about this share of one's error.
const CLIPPING_ERROR: f64 = 0.3;
/// A slope's pull depends on the fit's window, and is known to about this share.
const PULL_ERROR: f64 = 0.3;
/// Two models of a lumpy spot are matched to about this share of the offset between them.
const MATCH_ERROR: f64 = 0.05;

/// Where the frames and the models disagree on an offset, this share of the gap stays in doubt.
const REFIT_ERROR: f64 = 0.3;
/// Spots within this factor in width and in flux are alike enough for one fit to serve both.
const ALIKE: [f64; 2] = [1.2, 1.6];

/// A frame's spots, fitted again as an earlier calibration fitted its own.
///
/// No model is exact, so each window and set of weights has a bias of its own, which the models
/// alone do not show. The same fit on spots of the same shape has the same bias.
#[derive(Clone, Debug)]
pub(super) struct Refit {
    pub earlier: Calibration,
    /// The median of the frame's own positions less those.
    pub offset_px: [f64; 2],
}

impl Refit {
    /// `None` if the spots are unlike the earlier ones, or both follow a physical shape.
    pub fn new(frame: Image, spots: &Spots, learned: &Learned, earlier: &Calibration) -> Option<Self> {
        let own = &learned.calibration;
        let is_exact = |of: &Calibration| of.model.learned.is_none() && of.noise.misfit == 0.0;
        let ratios = [own.model.mean_fwhm_px() / earlier.model.mean_fwhm_px(), own.flux_adu / earlier.flux_adu];
        let is_alike = ratios.iter().zip(ALIKE).all(|(ratio, most)| (1.0 / most..most).contains(ratio));
        (is_alike && !(is_exact(own) && is_exact(earlier))).then_some(())?;
        let Calibration { model, noise, flux_adu, width_spread, wings_overlap, wing_reach_cells, .. } = earlier.clone();
        let borrowed =
            Calibration { model, noise, flux_adu, width_spread, wings_overlap, wing_reach_cells, ..own.clone() };
        let again = Centroider::plan(&learned.layout, &borrowed).ok()?.measure_once(frame);
        let offset_px = [(&spots.x, &again.x), (&spots.y, &again.y)].map(|(own, other)| {
            let gaps = own.iter().zip(other).map(|(own, other)| f64::from(own - other));
            median(&mut Vec::from_iter(gaps.filter(|gap| gap.is_finite())))
        });
        offset_px[0].is_finite().then(|| Self { earlier: earlier.clone(), offset_px })
    }
}

/// What `own` would measure less what `other` would, for one and the same spot.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct OriginOffset {
    pub mean_px: [f64; 2],
    /// One standard deviation of that.
    pub doubt_px: f64,
}

impl OriginOffset {
    /// `refit_px` is the offset of a [`Refit`], if there is one.
    pub fn between(own: &Calibration, other: &Calibration, refit_px: Option<[f64; 2]>) -> Self {
        let (mut shapes, [own_pull, other_pull]) = (Self::of_shapes(own, other), [own, other].map(pull_of_slope));
        if let Some(mean_px) = refit_px {
            let gap_px = (mean_px[0] - shapes.mean_px[0]).hypot(mean_px[1] - shapes.mean_px[1]);
            shapes = Self { mean_px, doubt_px: shapes.doubt_px.hypot(REFIT_ERROR * gap_px) };
        }
        let pull = [0, 1].map(|axis| own_pull[axis] - other_pull[axis]);
        Self {
            mean_px: [0, 1].map(|axis| shapes.mean_px[axis] + pull[axis]),
            doubt_px: shapes.doubt_px.hypot(PULL_ERROR * pull[0].hypot(pull[1])),
        }
    }

    /// Each model is fitted to the other's spot. How far the two answers differ is the doubt.
    fn of_shapes(own: &Calibration, other: &Calibration) -> Self {
        let fwhm_px = [own, other].map(|calibration| calibration.model.fwhm_px());
        let size = [0, 1].map(|axis| (2.5 * fwhm_px[0][axis].max(fwhm_px[1][axis])).clamp(6.0, 96.0) as usize);
        let profiles = [own, other].map(|calibration| calibration.model.profile(size.map(|side| side as f64)));
        let noise = Noise { floor: own.noise.floor.max((1e-4 * own.flux_adu).powi(2)), ..own.noise };
        let fits =
            profiles.each_ref().map(|profile| ExactFit { profile, noise, free_width: true, free_background: true });
        let spot = |phase: f64| SpotParameters::new(size.map(|side| 0.5 * (side as f64 - 1.0) + phase), own.flux_adu);
        // The share of a spot's flux from which a pixel clips. Neither model knows more than that.
        let ceiling = |of: &Calibration| {
            of.saturation_adu.map_or(f64::INFINITY, |level| (level - of.background_adu) / of.flux_adu)
        };
        let ceiling = ceiling(own).min(ceiling(other));
        let is_clipped = profiles[0].light(spot(0.25).position, 1.0, size).iter().any(|&share| share > 0.9 * ceiling);
        let bound = is_clipped.then(|| fits[0].bound(spot(0.25), size)).flatten();
        let clipping_px = bound.map_or(0.0, |bound| CLIPPING_ERROR * bound.position[0].hypot(bound.position[1]));
        if own.model == other.model {
            return Self { mean_px: [0.0; 2], doubt_px: clipping_px };
        }

        let offset = |drawn: usize| {
            let at_phase = |phase: f64| {
                let (truth, light) = (spot(phase), profiles[drawn].light(spot(phase).position, 1.0, size));
                let pixels = light.mapv(|share| if share < ceiling { share * truth.flux } else { f64::NAN });
                let found = fits[1 - drawn].fit(pixels.view(), truth)?;
                Some([0, 1].map(|axis| found.position[axis] - truth.position[axis]))
            };
            at_phase(-0.25).zip(at_phase(0.25)).map(|(a, b)| [0, 1].map(|axis| 0.5 * (a[axis] + b[axis])))
        };
        // Spots so unlike that neither model fits the other's are each taken at their own middle.
        let (Some(forward), Some(backward)) = (offset(1), offset(0)) else {
            return Self { mean_px: [0.0; 2], doubt_px: 0.02 * own.model.mean_fwhm_px() };
        };
        let mean_px = [0, 1].map(|axis| 0.5 * (forward[axis] - backward[axis]));
        let disagreement_px = (forward[0] + backward[0]).hypot(forward[1] + backward[1]);
        Self { mean_px, doubt_px: disagreement_px.hypot(clipping_px).hypot(MATCH_ERROR * mean_px[0].hypot(mean_px[1])) }
    }
}

/// How far the background's slope moves a typical spot.
fn pull_of_slope(calibration: &Calibration) -> [f64; 2] {
    let Calibration { model, background_slope_adu: [by_x, by_y], flux_adu, noise, .. } = calibration;
    if [*by_x, *by_y] == [0.0; 2] {
        return [0.0; 2];
    }
    let size = model.fwhm_px().map(|fwhm| (2.5 * fwhm).clamp(7.0, 96.0) as usize);
    let (profile, truth) = (model.profile(size.map(|side| side as f64)), size.map(|side| 0.5 * (side as f64 - 1.0)));
    let mut pixels = profile.light(truth, 1.0, size) * *flux_adu;
    pixels.indexed_iter_mut().for_each(|((row, column), pixel)| *pixel += by_x * column as f64 + by_y * row as f64);
    let fit = ExactFit { profile: &profile, noise: *noise, free_width: true, free_background: true };
    let found = fit.fit(pixels.view(), SpotParameters::new(truth, *flux_adu));
    found.map_or([0.0; 2], |found| [0, 1].map(|axis| found.position[axis] - truth[axis]))
}
