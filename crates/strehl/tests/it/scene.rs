//! Correlation on an extended scene.

use ndarray::Array2;
use rand::{RngExt, SeedableRng, rngs::SmallRng};
use strehl::centroid::Method;
use strehl::{Options, Setup};

use crate::support::{analyze, assert_near, coefficient, frames};

const CELLS: usize = 12;

/// Cells of granulation, each moved by `shift` of its place in pupil radii, with a dark `gap` between them.
fn granulation(cell_px: usize, gap: usize, seed: u64, shift: impl Fn(f64, f64) -> [f64; 2]) -> Array2<f32> {
    let mut dice = SmallRng::seed_from_u64(seed);
    let waves: Vec<[f64; 3]> = (0..40)
        .map(|_| [dice.random_range(-0.9..0.9), dice.random_range(-0.9..0.9), dice.random_range(0.0..6.3)])
        .collect();
    Array2::from_shape_fn((CELLS * cell_px, CELLS * cell_px), |(row, column)| {
        let [x, y] = [column, row].map(|pixel| ((pixel / cell_px) as f64 + 0.5) / (0.5 * CELLS as f64) - 1.0);
        let ([u, v], [dx, dy]) = ([column % cell_px, row % cell_px], shift(x, y));
        let ripples: f64 =
            waves.iter().map(|[a, b, phase]| (a * (u as f64 - dx) + b * (v as f64 - dy) + phase).cos()).sum();
        let is_lit = x.hypot(y) < 1.0 && [u, v].iter().all(|&within| within >= gap / 2 && within < cell_px - gap / 2);
        (100.0 + f64::from(is_lit) * (2000.0 + 35.0 * ripples) + dice.random_range(-20.0..20.0)) as f32
    })
}

#[test]
fn correlation_follows_a_scene_with_or_without_gaps_between_its_cells() {
    for (cell_px, gap, seed) in [(32, 4, 1), (24, 0, 2), (48, 10, 3), (20, 2, 4)] {
        let flat = granulation(cell_px, gap, seed, |_, _| [0.0; 2]);
        // W = 0.3 Z2 + 0.2 Z6 in px: the shift is ∂W/∂x.
        let frame = granulation(cell_px, gap, seed, |x, y| [0.6 + 0.4 * 6f64.sqrt() * x, -0.4 * 6f64.sqrt() * y]);
        let mut setup = Setup { method: Method::Correlation, ..Setup::default() };
        setup.sensor.pupil.diameter_px = Some((CELLS * cell_px) as f64);
        let (outcome, _) = analyze(frames([&frame]), Some(frames([&flat])), setup, Options::default()).unwrap();
        for (noll, px) in [(2, 0.3), (3, 0.0), (4, 0.0), (6, 0.2)] {
            assert_near(coefficient(&outcome.mean, noll), px, if noll < 4 { 0.02 } else { 0.004 });
        }
        assert!(outcome.mean.fitted > 100, "{}", outcome.mean.fitted);
    }
}
