//! Darks, flat fields and bad pixels.

use ndarray::{Array2, Zip};
use rand::{RngExt, SeedableRng, rngs::SmallRng};
use strehl::centroid::{Flags, Image};
use strehl::simulate::{Detector, Profile, SpotGrid, SpotRenderer, SpotShape};
use strehl::{Options, Setup, Simulation};

use crate::support::{analyze, assert_near, frames, setup, simulated};

#[test]
fn a_dark_a_flat_field_and_a_map_of_bad_pixels_undo_the_camera() {
    let sim = simulated(&[(4, 100.0)], Simulation { lenslets: 12.0, bias_adu: 50.0, ..Simulation::default() });
    let clean = sim.frame(0).unwrap().mapv(f32::from);
    let mut dice = SmallRng::seed_from_u64(1);
    let dark = clean.map(|_| dice.random_range(0.0..400.0_f32));
    let flat = clean.map(|_| dice.random_range(0.7..1.3_f32));
    let bad: Array2<f32> = clean.map(|_| dice.random_bool(0.002).into());
    let mut raw = &clean * &flat + &dark;
    Zip::from(&mut raw).and(&bad).for_each(|count, bad| *count += 40.0 * bad);

    let spots =
        |frame, setup| analyze(frames([frame]), None, setup, Options::default()).unwrap().1[0].clone().unwrap().spots;
    let expected = spots(&clean, setup(sim.sensor_file()));
    let (dark, flat, bad_pixels) = (Some(frames([&dark])), Some(frames([&flat])), Some(frames([&bad])));
    let found = spots(&raw, Setup { dark, flat, bad_pixels, ..setup(sim.sensor_file()) });
    assert!(found.flags.iter().any(|flags| flags.has(Flags::MASKED)));
    for spot in (0..expected.x.len()).filter(|&spot| expected.flags[spot] == Flags::OK) {
        let distance = |other: usize| (found.x[other] - expected.x[spot]).hypot(found.y[other] - expected.y[spot]);
        assert_near((0..found.x.len()).map(distance).fold(f32::MAX, f32::min).into(), 0.0, 0.03);
    }
}

#[test]
fn gain_and_read_noise_are_measured_from_the_frames() {
    let sim =
        simulated(&[], Simulation { gain_e_per_adu: 2.5, read_noise_e: 9.0, flux_e: 1e4, ..Simulation::default() });
    let series = Vec::from_iter((0..4).map(|index| sim.frame(index).unwrap()));
    let sensor = strehl::calibrate(&mut frames(&series), Setup::default(), |_| Ok(())).unwrap();
    let detector = sensor.to_file().completed().detector;
    assert_near(detector.gain_e_per_adu.unwrap(), 2.5, 0.15);
    assert_near(detector.read_noise_e.unwrap(), 9.0, 0.9);
}

#[test]
fn a_noiseless_flat_states_the_errors_of_noisy_frames() {
    for fwhm_px in [1.2, 2.5] {
        let renderer = SpotRenderer::new(SpotShape::round(Profile::Gaussian, fwhm_px)).unwrap();
        let grid = |jitter_px| SpotGrid { lenslets: 24, cell_px: 10, flux_e: 5000.0, jitter_px, width_spread: 0.0 };
        let flat = renderer.render(&grid(0.0).spots(1), [240; 2]);
        let sensor = strehl::calibrate(&mut frames([&flat]), Setup::default(), |_| Ok(())).unwrap();

        let truth = grid(1.0).spots(2);
        let camera = Detector { read_noise_e: 3.0, ..Detector::default() }.plan([240; 2]).unwrap();
        let frame = camera.expose::<f32>(renderer.render(&truth, [240; 2]).view(), 0);
        let mut spots = sensor.new_spots();
        sensor.measure(Image::frame(frame.view()), &mut sensor.space(1), spots.view_mut()).unwrap();
        let squares: f64 = truth.iter().zip(&spots.x).map(|(truth, &x)| (f64::from(x) - truth.x).powi(2)).sum();
        let stated: f64 = spots.sigma_x.iter().map(|&sigma| f64::from(sigma).powi(2)).sum();
        assert_near((stated / squares).sqrt(), 1.0, 0.13);
    }
}

#[test]
fn equal_noiseless_peaks_are_not_taken_for_clipping() {
    let sim = simulated(&[], Simulation { lenslets: 11.0, ..Simulation::default() });
    let light = sim.with_light(0, |light| light.electrons.clone()).unwrap();
    let sensor = strehl::calibrate(&mut frames([&light]), Setup::default(), |_| Ok(())).unwrap();
    assert_eq!(sensor.calibration().saturation_adu, None);
}
