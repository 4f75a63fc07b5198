use std::f32::consts::TAU;

use ndarray::Array2;
use rand::{RngExt, SeedableRng, rngs::SmallRng};
use strehl_wavefront::grid::{Grid, GridError, Hints};

use super::scene::{Scene, add_noise};

fn refusal(frame: &Array2<f32>) -> Option<GridError> {
    Grid::find(frame.view(), Hints::default()).err()
}

#[test]
fn tiny_and_constant_frames_are_refused() {
    assert_eq!(refusal(&Array2::zeros((0, 5))), Some(GridError::TooSmall { width: 5, height: 0 }));
    for value in [7.0, f32::NAN] {
        assert_eq!(refusal(&Array2::from_elem((40, 40), value)), Some(GridError::Constant));
    }
}

#[test]
fn noise_of_any_grain_is_refused_or_at_the_least_doubted() {
    let mut doubted = 0;
    for seed in 0..150 {
        let (size, grain) = (12 + 7 * (seed % 29), 1 + seed % 6);
        let mut white = Array2::zeros((size + grain, size + 9));
        add_noise(&mut white, 1.0, seed as u64);
        let sums = white.windows((grain, grain)).into_iter().map(|window| window.sum());
        let frame = Array2::from_shape_vec((size + 1, size + 10 - grain), sums.collect()).unwrap();
        for frame in [frame.mapv(|value| value.round().max(0.0)), frame] {
            if let Ok(grid) = Grid::find(frame.view(), Hints::default()) {
                assert_ne!(grid.doubts, [], "seed {seed}");
                doubted += 1;
            }
        }
    }
    assert!(doubted <= 6, "{doubted} of 300");
}

#[test]
fn a_star_field_is_refused() {
    let mut scene = Scene::tiled([16, 16], 12);
    for seed in 0..30 {
        let mut rng = SmallRng::seed_from_u64(seed);
        scene.spots.truncate(144 - 4 * seed as usize);
        for (_, spot) in &mut scene.spots {
            [spot.x, spot.y] = [(); 2].map(|()| rng.random_range(0.0..191.0));
        }
        let grid = Grid::find(scene.render([3.0; 2], 1.0).view(), Hints::default());
        assert!(grid.is_err(), "seed {seed}: {grid:?}");
    }
}

#[test]
fn glows_stripes_and_ripples_are_refused() {
    let glow = |x: f32, y: f32| 1000.0 * (-((x - 90.0).hypot(y - 110.0) / 80.0).powi(8)).exp();
    let wave = |at: f32| (TAU * at / 17.0).cos();
    let frame = |light: &dyn Fn(f32, f32) -> f32, noise| {
        let mut frame = Array2::from_shape_fn((220, 200), |(y, x)| light(x as f32, y as f32));
        add_noise(&mut frame, noise, 1);
        frame
    };
    for noise in [0.0, 3.0] {
        assert!(refusal(&frame(&glow, noise)).is_some());
        assert!(refusal(&frame(&|x, y| 50.0 * wave(x + 0.3 * y), noise)).is_some());
        let rippled = frame(&|x, y| glow(x, y) * (1.0 + 0.1 * (wave(x) + wave(y))), noise);
        assert!(matches!(refusal(&rippled), Some(GridError::Unfocused { pitch_px }) if (pitch_px - 17.0).abs() < 0.5));
    }
}

#[test]
fn extreme_values_and_shapes_are_refused_without_a_panic() {
    let mut rng = SmallRng::seed_from_u64(0);
    for shape in [(12, 12), (12, 3000), (1500, 13), (64, 64)] {
        let values = [0.0, 1.0, f32::MAX, f32::MIN, f32::NAN, 1e-40, 1e30];
        for kinds in 2..=values.len() {
            assert!(refusal(&Array2::from_shape_simple_fn(shape, || values[rng.random_range(0..kinds)])).is_some());
        }
    }
}
