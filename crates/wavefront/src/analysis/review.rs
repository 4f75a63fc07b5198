//! Looks over one frame's spots and fit for reasons to distrust them.

use strehl_centroid::{Flags, Spots};
use strehl_compute::stats::median;

use super::{Analyzer, Measurement, PupilGeometry, ReferenceKind, Remark, phase};

/// A turn of the spots against the reference that moves the rim by this many pitches is a fault.
const TURNED_PITCHES: f64 = 0.05;
/// A spot this many times as wide as the usual one is placed to no better than this share of its width.
const WIDEST_SPOT: f32 = 1.9;
const WIDE_SPOT_ERROR: f32 = 0.15;
/// Clipping moves neighbouring narrow spots of a learned shape alike, by up to this share of one's error.
const CLIPPED_SHARE: f64 = 0.05;

impl Analyzer {
    /// Adds what the frame's flags and fit give reason to say.
    pub(super) fn review(&self, measurement: &mut Measurement) {
        let measured = measurement.measured() as f64;
        let Measurement { spots, lattice, wavefront, remarks, .. } = measurement;
        let percent =
            |flag: Flags| 100.0 * spots.flags.iter().filter(|flags| flags.has(flag)).count() as f64 / measured;
        let [misshapen, faint, saturated] = [Flags::MISSHAPEN, Flags::FAINT, Flags::SATURATED].map(percent);
        let PupilGeometry { diameter_lenslets, obscuration, .. } = self.geometry.pupil;
        let cell_area = self.geometry.lattice.kind.to_pitches([0.0, 1.0])[1];
        let pupil_area = std::f64::consts::FRAC_PI_4 * diameter_lenslets.powi(2) * (1.0 - obscuration * obscuration);
        let gaps = 100.0 * (1.0 - wavefront.fitted as f64 * cell_area / pupil_area);
        let turn_deg = lattice.turn_from_deg(&self.geometry.lattice);
        let is_turned = self.geometry.reference == ReferenceKind::Measured
            && turn_deg.to_radians().abs() * 0.5 * diameter_lenslets > TURNED_PITCHES
            && wavefront.excess_slope
                > 0.3 * turn_deg.to_radians().abs() * 0.25 * self.geometry.pupil.diameter_px * self.scale.per_px;
        let response = || {
            let faint = spots.flags.iter().zip(&spots.response).filter(|(flags, _)| flags.has(Flags::FAINT));
            faint.clone().map(|(_, &response)| f64::from(response)).sum::<f64>() / faint.count() as f64
        };
        let rejected = wavefront.outliers.len();
        let shared_sigmas =
            CLIPPED_SHARE * (2.0 * wavefront.fitted as f64 / wavefront.reduced_chi_square.max(1.0)).sqrt();
        let model = &self.sensor.calibration().model;
        let hides_cores = saturated > 50.0 && shared_sigmas > 3.0 && model.learned.is_some() && phase::is_narrow(model);
        let found = [
            (gaps > 22.0).then_some(Remark::Gaps { percent: gaps }),
            (rejected > 2 + wavefront.fitted / 20).then_some(Remark::Outliers { spots: rejected }),
            (misshapen > 60.0).then_some(Remark::Misshapen { percent: misshapen }),
            is_turned.then_some(Remark::Turned { degrees: turn_deg }),
            (faint > 25.0).then(|| Remark::Faint { percent: faint, response: response() }),
            hides_cores.then_some(Remark::HiddenCores { percent: saturated }),
            (saturated > 10.0 && !hides_cores).then_some(Remark::Saturated { percent: saturated }),
        ];
        remarks.extend(found.into_iter().flatten());
    }
}

/// Flags the spots that are far wider than the frame's others: slivers of the rim, or the edge of a glow.
pub(super) fn distrust_wide_spots(spots: &mut Spots) {
    let sampled = spots.width.iter().step_by(spots.width.len() / 63 + 1).filter(|width| width.is_finite());
    let usual = median(&mut Vec::from_iter(sampled.map(|&width| f64::from(width)))) as f32;
    for (spot, &width) in spots.width.iter().enumerate().filter(|(_, width)| **width > WIDEST_SPOT * usual) {
        spots.flags[spot] |= Flags::MISSHAPEN;
        spots.sigma_x[spot] = spots.sigma_x[spot].max(WIDE_SPOT_ERROR * width);
        spots.sigma_y[spot] = spots.sigma_y[spot].max(WIDE_SPOT_ERROR * width);
    }
}
