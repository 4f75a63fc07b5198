//! Errors for a sensor that was calibrated on noiseless frames, with no gain given.
//!
//! Such frames say nothing of later frames' noise, and an undersampled spot's own fit absorbs too
//! much of it to tell. So a count is taken as an electron: `σ ≥ σ_spot / √flux`.

use std::f64::consts::LN_2;

use strehl_centroid::{Calibration, Noise, SpotsMut};

/// No camera's pixel is as quiet as this share of its signal, which takes 400,000 e⁻.
const NOISELESS: f64 = 1.6e-3;
/// A typical spot of fewer counts is in some other unit, and is taken to hold this many electrons.
const LEAST_ELECTRONS: f64 = 1000.0;
/// The error of a fit whose weights ignore photon noise, over the bound.
const UNWEIGHTED: f32 = 4.0 / 3.0;

/// Widens the errors that are far under the photons' bound, if `calibration` knows no noise.
pub(super) fn assume_photons(calibration: &Calibration, spots: SpotsMut) {
    let (Noise { floor, per_count, .. }, flux_adu) = (calibration.noise, calibration.flux_adu);
    if calibration.gain_e_per_adu.is_some() {
        return;
    }
    let variance_px = calibration.model.fwhm_px().map(|fwhm| fwhm * fwhm / (8.0 * LN_2) + 1.0 / 12.0);
    let peak = flux_adu / (std::f64::consts::TAU * (variance_px[0] * variance_px[1]).sqrt());
    if floor + per_count * peak > (NOISELESS * peak).powi(2) {
        return;
    }
    let gain = (LEAST_ELECTRONS / flux_adu).max(1.0);
    for (sigmas, variance_px) in [spots.sigma_x, spots.sigma_y].into_iter().zip(variance_px) {
        for (sigma, flux) in sigmas.iter_mut().zip(&*spots.flux) {
            let bound = ((variance_px / gain) as f32 / flux).sqrt();
            *sigma = if *sigma < 0.7 * bound { UNWEIGHTED * bound } else { *sigma };
        }
    }
}
