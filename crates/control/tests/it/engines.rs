//! Every engine against `c ← (1 − leak) c − gain · M · s` in double precision.
//!
//! The tests named `gpu_` need an NVIDIA GPU. `scripts/gpu` runs them.

use ndarray::{Array1, Array2};
use rand::{RngExt, SeedableRng, rngs::SmallRng};
use strehl_control::Precision;
use strehl_control::engine::gpu::{IDLE_TIME, RawPyramid};
use strehl_control::engine::{Backend, Engine, EnginePlan, Law, Stager};

const PRECISIONS: [Precision; 2] = [Precision::F32, Precision::F16];

type Build<'a> = &'a dyn Fn(&Array2<f32>, &EnginePlan) -> (Box<dyn Engine>, Stager);

fn planned(matrix: &Array2<f32>, plan: &EnginePlan) -> (Box<dyn Engine>, Stager) {
    plan.build(matrix.view()).unwrap()
}

fn random(rng: &mut SmallRng, shape: (usize, usize)) -> Array2<f32> {
    Array2::from_shape_simple_fn(shape, || rng.random::<f32>() - 0.5)
}

#[track_caller]
fn assert_near(commands: &[f32], exact: &Array1<f64>, precision: Precision) {
    let worst =
        commands.iter().zip(exact).map(|(&command, exact)| (f64::from(command) - exact).abs()).max_by(f64::total_cmp);
    // The worst of many rows is some five times their RMS error.
    let limit = if precision == Precision::F32 { 2e-5 } else { 2e-3 } * exact.pow2().mean().unwrap().sqrt();
    assert!(worst.unwrap() <= limit, "{precision:?}: off by {worst:?}, over {limit}");
}

/// Feeds frames in random pieces, drops some half way, changes the law, and swaps the matrix twice.
fn follows_the_law(build: Build, plan: &EnginePlan, shape: (usize, usize), frames: usize) {
    let rng = &mut SmallRng::seed_from_u64(1);
    let matrix = random(rng, shape);
    let ((mut engine, mut stager), mut matrix) = (build(&matrix, plan), matrix.mapv(f64::from));
    let (mut commands, mut exact) = (vec![0.0; shape.0], Array1::zeros(shape.0));
    for frame in 1..=frames {
        if frame % (frames / 3 + 1) == 0 {
            let next = random(rng, shape);
            engine.swap(&mut stager(next.view()).unwrap());
            matrix = next.mapv(f64::from);
        }
        let (law, slopes) =
            (Law { gain: rng.random_range(0.2..0.6), leak: rng.random_range(0.0..0.2) }, random(rng, (2, shape.1)));
        let (slopes, others) = slopes.as_slice().unwrap().split_at(shape.1);
        if frame % 5 == 0 {
            engine.begin(Law { gain: 9.0, leak: 1.0 }, &commands);
            engine.feed(&others[..shape.1 / 2]);
        }
        engine.begin(law, &commands);
        let mut known = 0;
        while known < shape.1 {
            known = shape.1.min(known + rng.random_range(1..=shape.1));
            engine.feed(&slopes[..known]);
        }
        engine.finish(&mut commands).unwrap();
        let product = matrix.dot(&Array1::from_iter(slopes.iter().map(|&slope| f64::from(slope))));
        exact = exact * (1.0 - f64::from(law.leak)) - product * f64::from(law.gain);
        assert_near(&commands, &exact, plan.precision);
    }
}

/// Pupils of 5×5 pixels, one of them bad, in frames of 14×12 that come a few rows at a time.
fn takes_a_pyramids_raw_pixels(build: Build, mut plan: EnginePlan) {
    let (rng, width, pixels) = (&mut SmallRng::seed_from_u64(2), 14, 14 * 12);
    let quads = Vec::from_iter((0..25).map(|site| [1, 8, 85, 92].map(|corner| corner + site / 5 * 14 + site % 5)));
    let (dark, mut per_flat) =
        (Vec::from_iter(random(rng, (1, pixels)) + 100.0), Vec::from_iter(random(rng, (1, pixels)) + 1.0));
    per_flat[16] = f32::NAN;
    let (matrix, reference) = (random(rng, (30, 50)), Vec::from_iter(random(rng, (1, 50))));
    plan.pyramid = Some(RawPyramid { width, dark: dark.clone(), per_flat: per_flat.clone(), quads: quads.clone() });
    let (mut engine, mut commands, mut per_flux) = (build(&matrix, &plan).0, vec![0.0; 30], 0.0);
    for rows in [1, 5, 12, 3, 7] {
        let counts = Vec::from_iter((0..pixels).map(|_| rng.random_range(200..60_000_u16)));
        engine.begin(Law { gain: -1.0, leak: 1.0 }, &commands);
        (rows..12).step_by(rows).chain([12]).for_each(|known| engine.feed_pixels(&counts[..known * width], &reference));
        engine.finish(&mut commands).unwrap();
        let light = |at: u32| {
            f64::from(((f32::from(counts[at as usize]) - dark[at as usize]) * per_flat[at as usize]).max(0.0))
        };
        let lights = Vec::from_iter(quads.iter().map(|quad| quad.map(light)));
        let slopes = lights.iter().flat_map(|[a, b, c, d]| [b + d - a - c, c + d - a - b]).zip(&reference);
        let slopes = Array1::from_iter(slopes.map(|(slope, &reference)| slope * per_flux - f64::from(reference)));
        assert_near(&commands, &matrix.mapv(f64::from).dot(&slopes), plan.precision);
        per_flux = 25.0 / lights.as_flattened().iter().sum::<f64>();
    }
}

/// Two frames, with a `pause` between them.
fn outlives(build: Build, plan: &EnginePlan, pause: &dyn Fn()) {
    let (mut engine, mut commands) = (build(&Array2::ones((3, 4)), plan).0, [0.0; 3]);
    for expected in [-2.0, -4.0] {
        engine.begin(Law { gain: 0.5, leak: 0.0 }, &commands);
        engine.feed(&[1.0; 4]);
        engine.finish(&mut commands).unwrap();
        assert_eq!(commands, [expected; 3]);
        if expected == -2.0 {
            pause();
        }
    }
}

#[test]
fn the_cpu_follows_the_law_alone_and_on_threads() {
    for precision in PRECISIONS {
        let plan = |helpers| EnginePlan {
            helpers: vec![None; helpers],
            breaks: vec![0, 100, 333],
            ..EnginePlan::new(Backend::Cpu, precision)
        };
        follows_the_law(&planned, &plan(0), (37, 501), 60);
        follows_the_law(&planned, &plan(3), (1001, 2100), 60);
    }
}

#[cfg(unix)]
mod emulated {
    use std::sync::Arc;
    use std::sync::atomic::Ordering;

    use strehl_control::engine::gpu;

    use super::*;
    use crate::emulator::Emulator;

    fn on(devices: &[Arc<Emulator>]) -> impl Fn(&Array2<f32>, &EnginePlan) -> (Box<dyn Engine>, Stager) {
        |matrix, plan| {
            gpu::build(matrix.view(), plan, devices.iter().map(|device| Arc::clone(device) as _).collect()).unwrap()
        }
    }

    #[test]
    fn the_kernel_follows_the_law_on_one_device_and_on_two_and_stops() {
        for precision in PRECISIONS {
            // The last has more slopes than a block stages at once.
            for (count, shape, frames) in [(1, (37, 101), 150), (2, (61, 70), 40), (1, (20, 25_001), 6)] {
                let devices = Vec::from_iter((0..count).map(|_| Arc::<Emulator>::default()));
                follows_the_law(&on(&devices), &EnginePlan::new(Backend::Cuda, precision), shape, frames);
                assert!(
                    devices.iter().all(|device| device.launches.load(Ordering::Relaxed) >= 1 && !device.is_running())
                );
            }
        }
    }

    #[test]
    fn the_kernel_takes_a_pyramids_raw_pixels() {
        for precision in PRECISIONS {
            takes_a_pyramids_raw_pixels(&on(&[Arc::default()]), EnginePlan::new(Backend::Cuda, precision));
        }
    }

    #[test]
    fn an_idle_kernel_ends_and_the_next_frame_starts_it_again() {
        let devices = [Arc::<Emulator>::default()];
        let until_it_ends = || {
            assert!((0..100).any(|_| {
                std::thread::sleep(IDLE_TIME / 10);
                !devices[0].is_running()
            }));
        };
        outlives(&on(&devices), &EnginePlan::new(Backend::Cuda, Precision::F32), &until_it_ends);
        assert_eq!(devices[0].launches.load(Ordering::Relaxed), 2);
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn gpu_follows_the_law_with_one_kernel_and_with_two() {
    for precision in PRECISIONS {
        let plan = EnginePlan::new(Backend::Cuda, precision);
        follows_the_law(&planned, &plan, (241, 416), 20_000);
        follows_the_law(&planned, &plan, (15_000, 10_048), 12);
        follows_the_law(&planned, &plan, (300, 25_001), 100);
        follows_the_law(&planned, &EnginePlan { gpus: vec![0, 0], ..plan }, (1301, 2600), 300);
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn gpu_takes_raw_pixels_and_starts_again_after_idling() {
    for precision in PRECISIONS {
        takes_a_pyramids_raw_pixels(&planned, EnginePlan::new(Backend::Cuda, precision));
    }
    outlives(&planned, &EnginePlan::new(Backend::Cuda, Precision::F32), &|| std::thread::sleep(IDLE_TIME * 3 / 2));
}
