//! The telescope's turbulence and science camera against theory.

use std::f64::consts::TAU;

use ndarray::{Array2, s};
use strehl_simulate::telescope::Telescope;

/// Von Kármán's phase structure function in rad² (Tokovinin 2002).
fn structure(distance_m: f64, r0_m: f64, outer_m: f64) -> f64 {
    const GAMMA_FIVE_SIXTHS: f64 = 1.128_787;
    let x = TAU * distance_m / outer_m;
    // K(x) = ∫ exp(−x cosh t) cosh(5t/6) dt.
    let bessel: f64 = (0..1200)
        .map(|step| 0.01 * (f64::from(step) + 0.5))
        .map(|t| 0.01 * (-x * t.cosh()).exp() * (5.0 * t / 6.0).cosh())
        .sum();
    0.17253
        * (outer_m / r0_m).powf(5.0 / 3.0)
        * (1.0 - 2_f64.powf(1.0 / 6.0) / GAMMA_FIVE_SIXTHS * x.powf(5.0 / 6.0) * bessel)
}

#[test]
fn the_moving_turbulence_has_von_karmans_structure_function() {
    let telescope = Telescope { subapertures: 8, diameter_m: 4.0, outer_scale_m: 10.0, ..Telescope::default() };
    let observatories = (0..24).map(|seed| Telescope { seed, ..telescope.clone() }.plan().unwrap());
    let paths = Vec::from_iter(
        observatories.flat_map(|sky| Vec::from_iter((0..12).map(|shot| sky.turbulence_nm(0.37 * f64::from(shot))))),
    );
    let side = paths[0].nrows();
    for apart in [side / 16, side / 8, side / 4, side / 2] {
        let mean_square = |path: &Array2<f32>| {
            (&path.slice(s![apart.., ..]) - &path.slice(s![..side - apart, ..])).pow2().mean().unwrap()
        };
        let sum: f32 = paths.iter().map(|path| mean_square(path) + mean_square(&path.t().to_owned())).sum();
        let measured = f64::from(sum) / (2 * paths.len()) as f64 * (TAU / 500.0).powi(2);
        let ratio = measured
            / structure(apart as f64 * telescope.diameter_m / side as f64, telescope.r0_m, telescope.outer_scale_m);
        println!("{apart} of {side} samples: {ratio:.3}");
        assert!((ratio - 1.0).abs() < 0.07, "{apart} samples apart: {ratio}");
    }
}

#[test]
fn a_ripple_leaves_a_strehl_ratio_of_bessels_j0_squared() {
    let telescope = Telescope::default();
    let observatory = telescope.plan().unwrap();
    let side = observatory.turbulence_nm(0.0).nrows();
    let radian_nm = (telescope.science_wavelength_nm / TAU) as f32;
    let ripple = Array2::from_shape_fn((side, side), |(_, column)| {
        radian_nm * (TAU * 8.0 * column as f64 / side as f64).sin() as f32
    });
    let peak = |path: &Array2<f32>| observatory.science_image(path).into_iter().fold(0.0, f32::max);
    assert!((peak(&(&ripple * 0.0)) - 1.0).abs() < 1e-4);
    // J0(1) = 0.7652.
    assert!((peak(&ripple) - 0.7652 * 0.7652).abs() < 0.01, "{}", peak(&ripple));
}
