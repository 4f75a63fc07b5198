//! How lopsided each lenslet's spot is beside the model.
//!
//! Light that the model lacks, such as a ghost on a spot's flank, moves the fit and leaves no trace
//! in its error. It does leave the wings off-centre: weighted by the square of the distance from
//! the spot, the residuals show a further shift `Σ w ρ² r ∂p / (F Σ w ρ² ∂p²)`.

use crate::fitter::Fitter;
use crate::robust::{Estimate, Linear, Robust};

/// Beyond this many of the spot's σ, the weight grows no more.
const FARTHEST_SIGMAS: f64 = 4.0;

/// In pixels along x and y. `fit` holds the residuals of `linear`.
pub(super) fn of_spot(fitter: &Fitter, fit: &Robust, linear: &Linear, spot: &Estimate) -> [f64; 2] {
    let (rows, mut sums) = (linear.rows(fitter), [[0.0; 2]; 2]);
    fitter.window().for_each(|column, row, index| {
        if fit.weights[index] > 0.0 {
            let [u, v] = [(0, column), (1, row)].map(|(axis, pixel)| {
                (f64::from(linear.corner[axis]) + pixel as f64 - spot.position[axis]) / fitter.sigma_px[axis]
            });
            let weight = f64::from(fit.weights[index]) * (u * u + v * v).min(FARTHEST_SIGMAS.powi(2));
            for ([shift, norm], &slope) in sums.iter_mut().zip(&rows.at(index)[1..3]) {
                *shift += weight * f64::from(slope * fit.residuals[index]);
                *norm += weight * f64::from(slope * slope);
            }
        }
    });
    sums.map(|[shift, norm]| shift / (norm * spot.flux))
}
