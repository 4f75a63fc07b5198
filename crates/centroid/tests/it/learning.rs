//! What is measured of the spots and the camera.

use ndarray::Array2;
use strehl_centroid::{Calibration, CentroidError, Centroider, Image, Layout, Shape, Walls, learn};
use strehl_simulate::{Profile, Spot, SpotRenderer, SpotShape};

use crate::scene::Scene;

#[test]
fn the_family_and_width_of_a_physical_spot_are_found() {
    let families = [
        (Profile::Airy, Shape::RoundLenslet),
        (Profile::Sinc2, Shape::SquareLenslet),
        (Profile::Gaussian, Shape::Gaussian),
    ];
    for (profile, shape) in families {
        let calibration = Scene::new(profile, 2.2, 10.0, 5000.0).stage().learn().calibration;
        assert_eq!(calibration.model.shape, shape);
        assert!((calibration.model.mean_fwhm_px() / 2.2 - 1.0).abs() < 0.015, "{:?}", calibration.model.fwhm_px());
        assert!((calibration.flux_adu / 5000.0 - 1.0).abs() < 0.02, "{}", calibration.flux_adu);
    }
}

#[test]
fn gain_and_read_noise_are_measured_when_not_given() {
    let mut scene =
        Scene { facts_given: false, learning_frames: 12, ..Scene::new(Profile::Gaussian, 2.5, 10.0, 5000.0) };
    (scene.detector.gain_e_per_adu, scene.detector.read_noise_e) = (2.3, 6.0);
    let stage = scene.stage();
    let learned = stage.learn();
    let gain = learned.measured_gain_e_per_adu.unwrap();
    let read_noise_e = gain * learned.calibration.noise.floor.sqrt();
    assert!((gain / 2.3 - 1.0).abs() < 0.03 && (read_noise_e / 6.0 - 1.0).abs() < 0.04, "{gain}, {read_noise_e}");
    stage.score(&Centroider::plan(&learned.layout, &learned.calibration).unwrap(), 2800).assert_within(1.06);
}

#[test]
fn an_earlier_model_is_kept_only_while_the_spots_follow_it() {
    let earlier = Scene::new(Profile::Airy, 2.5, 10.0, 5000.0).stage().learn().calibration;
    for (fwhm_px, is_kept) in [(2.5, true), (3.0, false)] {
        let stage = Scene::new(Profile::Airy, fwhm_px, 10.0, 2000.0).stage();
        let pixels = stage.shot(5).pixels;
        let learned = learn(&[Image::frame(pixels.view())], &stage.layout(), stage.facts(), Some(&earlier)).unwrap();
        assert_eq!(learned.calibration.model == earlier.model, is_kept);
        assert!((learned.calibration.model.mean_fwhm_px() / fwhm_px - 1.0).abs() < 0.02);
    }
}

#[test]
fn earlier_walls_are_dropped_when_spots_lie_across_them() {
    let stage = Scene::new(Profile::Gaussian, 2.0, 10.0, 5000.0).stage();
    let walls = Some(Walls { corner_px: [4.0, 0.0], pitch_px: [10.0; 2] });
    let earlier = Calibration { wings_overlap: false, walls, ..stage.learn().calibration };
    let pixels = stage.shot(0).pixels;
    let learned = learn(&[Image::frame(pixels.view())], &stage.layout(), stage.facts(), Some(&earlier)).unwrap();
    stage.score(&Centroider::plan(&learned.layout, &learned.calibration).unwrap(), 2800).assert_within(1.05);
}

#[test]
fn a_calibration_on_a_flat_serves_spots_that_move() {
    // All the flat's spots share one pixel phase, and their neighbours' wings never move.
    let sensors = [(Profile::Airy, 1.5), (Profile::Gaussian, 1.2), (Profile::Sinc2, 1.3), (Profile::Sinc2, 2.5)];
    for (profile, fwhm_px) in sensors {
        let scene = Scene::new(profile, fwhm_px, 10.0, 5000.0);
        for flux_e in [5000.0, 50_000.0] {
            let centroider = Scene { jitter_px: 0.0, flux_e, ..scene.clone() }.stage().plan();
            scene.stage().score(&centroider, 2800).assert_within(1.05);
        }
    }
}

#[test]
fn walls_are_found_on_a_flat() {
    let flat = Scene { jitter_px: 0.0, confined: true, ..Scene::new(Profile::Sinc2, 2.5, 10.0, 50_000.0) };
    assert_eq!(flat.stage().learn().calibration.walls, Some(Walls { corner_px: [0.0; 2], pitch_px: [10.0; 2] }));
}

#[test]
fn cutouts_need_no_lattice() {
    let renderer = SpotRenderer::new(SpotShape::round(Profile::Airy, 2.0)).unwrap();
    let spot =
        |number: usize| Spot::new(3.5 + (0.618 * number as f64) % 2.0, 4.0 + (0.414 * number as f64) % 2.0, 5000.0);
    let truth: Vec<_> = (0..1500).map(spot).collect();
    let light = renderer.cutouts(&truth, [10, 11]).into_shape_with_order((1500 * 11, 10)).unwrap();
    let camera = strehl_simulate::Detector { read_noise_e: 3.0, ..Default::default() }.plan([10, 1500 * 11]).unwrap();
    let stack = camera.expose::<f32>(light.view(), 0).into_shape_with_order((1500, 11, 10)).unwrap();
    let image = Image::cutouts(stack.view());
    let learned = learn(&[image], &Layout::cutouts(1500, [10, 11]), Default::default(), None).unwrap();
    let spots = Centroider::plan(&learned.layout, &learned.calibration).unwrap().measure_once(image);
    let squares: f64 = truth.iter().zip(&spots.x).map(|(truth, &x)| (f64::from(x) - truth.x).powi(2)).sum();
    let cell = strehl_simulate::Cell { corner: [0, 0], size: [10, 11] };
    let bound = renderer.bound_px(&truth[0], cell, light.view(), 3.0)[0];
    assert!((0.93..1.07).contains(&((squares / 1500.0).sqrt() / bound)), "{}", (squares / 1500.0).sqrt() / bound);
}

#[test]
fn a_frame_without_spots_is_refused() {
    let stage = Scene::new(Profile::Airy, 2.5, 10.0, 5000.0).stage();
    let dark = stage.camera.expose::<f32>(Array2::zeros((240, 240)).view(), 0);
    for frame in [dark, Array2::zeros((240, 240))] {
        let outcome = learn(&[Image::frame(frame.view())], &stage.layout(), stage.facts(), None);
        assert_eq!(outcome.err(), Some(CentroidError::NoSpots));
    }
}
