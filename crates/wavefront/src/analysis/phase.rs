//! Takes out of the slopes an error that repeats with the spots' place in their pixels.
//!
//! Detail finer than a pixel cannot be told from such an error, so a learned spot keeps some. It is
//! small beside one spot's noise, but its moiré with the lattice does not average down. No wavefront
//! follows the pixels, so the modal fit's residuals measure it: `a sin 2πx + b cos 2πx` along each
//! axis, in the frame and in the reference.

use std::f64::consts::TAU;

use strehl_centroid::{SpotModel, Spots};

use super::Partner;
use crate::reconstruct::{Reconstructor, Scratch, Slope};

/// The size of `a` and `b` that the prior allows.
const LIKELY_PX: f64 = 0.02;
/// Wider spots, in FWHM, have no detail that fine.
const WIDEST_PX: f64 = 3.0;

/// Whether the spots of `model` are narrow enough for such an error.
pub(super) fn is_narrow(model: &SpotModel) -> bool {
    model.fwhm_px().iter().any(|&fwhm| fwhm < WIDEST_PX)
}

/// Corrects `slopes` if their fit in `scratch` clearly shows it, and says whether it did.
/// A shift of one pixel is a slope of `per_px`.
pub(super) fn remove(
    slopes: &mut [Slope],
    (spots, partners): (&Spots, &[Partner]),
    per_px: [f64; 2],
    reconstructor: &Reconstructor,
    scratch: &Scratch,
) -> bool {
    let pattern = |spot: usize| {
        let places = [[spots.x[spot], spots.y[spot]].map(f64::from), partners[spot].position_px];
        let mut terms = [[0.0; 2]; 8];
        for (number, pair) in terms.as_chunks_mut::<2>().0.iter_mut().enumerate() {
            let axis = number % 2;
            let (sin, cos) = ((TAU * places[number / 2][axis].fract()) as f32).sin_cos();
            [pair[0][axis], pair[1][axis]] = [sin, cos].map(|wave| wave * (LIKELY_PX * per_px[axis]) as f32);
        }
        terms
    };
    let Some(amplitudes) = reconstructor.amplitudes(scratch, pattern) else { return false };
    for (spot, slope) in slopes.iter_mut().enumerate() {
        for (term, amplitude) in pattern(spot).iter().zip(amplitudes) {
            (0..2).for_each(|axis| slope.value[axis] -= amplitude as f32 * term[axis]);
        }
    }
    true
}
