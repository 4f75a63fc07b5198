mod maps;
mod sensor;
mod series;

use rand::SeedableRng;
use rand::rngs::SmallRng;
use sensor::{Sensor, random_modes, with_noise};
use strehl_optics::zernike::{Mode, Order, Polynomials};
use strehl_wavefront::reconstruct::{
    Axes, ReconstructError, Reconstructor, Scratch, Settings, Slope, Unknowns, Wavefront,
};

fn run(sensor: &Sensor, settings: Settings, slopes: &[Slope]) -> Wavefront {
    let plan = Reconstructor::plan(&sensor.layout, &settings).unwrap();
    plan.run(slopes, &mut Scratch::default()).unwrap()
}

fn worst_error(wavefront: &Wavefront, truth: &[f64]) -> f64 {
    assert_eq!(wavefront.coefficients.len(), truth.len());
    let errors = wavefront.coefficients.iter().zip(truth);
    errors.map(|(c, truth)| (c.estimate.unwrap().value - truth).abs()).fold(0.0, f64::max)
}

#[test]
fn twenty_modes_come_back_on_square_and_hexagonal_lenslets() {
    let (truth, path) = random_modes(21, 100.0, 1);
    for (across, hex, obscuration, beam) in
        [(15.0, false, 0.0, 1.0), (15.3, true, 0.26, 1.0), (40.0, false, 0.26, 1.0), (15.0, false, 0.0, 1.3)]
    {
        let sensor = Sensor::new(across, hex, obscuration, beam);
        let wavefront = run(&sensor, Settings::default(), &sensor.slopes(5.0, &path));
        let error = worst_error(&wavefront, &truth);
        assert!(error < 0.3, "{across} across, hex {hex}, beam {beam}: {error} nm");
        assert!(wavefront.outliers.is_empty());
    }
}

#[test]
fn a_rim_misplaced_by_a_fifth_of_a_lenslet_costs_little() {
    let (truth, path) = random_modes(21, 100.0, 2);
    for beam in [0.973, 1.027] {
        let sensor = Sensor::new(15.0, false, 0.0, beam);
        let error = worst_error(&run(&sensor, Settings::default(), &sensor.slopes(5.0, &path)), &truth);
        assert!(error < 1.0, "beam {beam}: {error} nm");
    }
}

#[test]
fn stated_errors_match_the_scatter_and_count_what_the_spots_do_not_explain_three_times() {
    let sensor = Sensor::disc(12.0);
    let plan = Reconstructor::plan(&sensor.layout, &Settings::default()).unwrap();
    let (mut random, mut scratch) = (SmallRng::seed_from_u64(3), Scratch::default());
    for (spread, stated) in [(1.0, 1.0_f32), (0.0, 0.2), (0.0, 0.0)] {
        let mut flat = sensor.slopes(0.0, |_, _| 0.0);
        for (place, slope) in flat.iter_mut().enumerate() {
            slope.sigma = [10.0 + spread * (place % 7 * 5) as f32, 10.0];
        }
        let (mut chi_square, mut outliers) = (0.0, 0);
        for _ in 0..500 {
            let mut slopes = with_noise(&flat, &mut random);
            slopes.iter_mut().for_each(|s| s.sigma = s.sigma.map(|sigma| sigma * stated));
            let wavefront = plan.run(&slopes, &mut scratch).unwrap();
            let estimates = wavefront.coefficients.iter().map(|c| c.estimate.unwrap());
            chi_square += estimates.map(|e| (e.value / e.sigma).powi(2)).sum::<f64>();
            outliers += wavefront.outliers.len();
        }
        let ratio = (chi_square / 10_000.0 * f64::from(3.0 - 2.0 * stated * stated)).sqrt();
        assert!((ratio - 1.0).abs() < 0.03 && outliers < 3, "stated {stated}: {ratio}, {outliers} outliers");
    }
}

#[test]
fn lost_and_mispaired_spots_are_left_out() {
    let (truth, path) = random_modes(21, 100.0, 4);
    for (across, hex) in [(10.0, false), (15.0, true), (30.0, false)] {
        let sensor = Sensor::new(across, hex, 0.0, 1.0);
        let mut slopes = with_noise(&sensor.slopes(3.0, &path), &mut SmallRng::seed_from_u64(5));
        slopes.iter_mut().step_by(11).for_each(|slope| *slope = Slope::LOST);
        let inner = sensor.nearest(0.3, -0.3);
        let mut wrong = vec![inner, inner + 1, sensor.nearest(-0.7, 0.55)];
        for (&place, jump) in wrong.iter().zip([9000.0, -2000.0, 4000.0]) {
            slopes[place] = Slope { value: [jump, 2.0 * jump], sigma: [3.0; 2] };
        }
        let wavefront = run(&sensor, Settings::default(), &slopes);
        wrong.sort_unstable();
        assert_eq!(wavefront.outliers, wrong, "{across} across");
        assert!(worst_error(&wavefront, &truth) < 1.5, "{across} across");
    }
}

#[test]
fn modes_beyond_the_fit_widen_the_errors_and_make_no_outliers() {
    for (across, hex) in [(10.0, false), (15.0, false), (15.0, true), (24.0, false)] {
        let sensor = Sensor::new(across, hex, 0.0, 1.0);
        let plan = Reconstructor::plan(&sensor.layout, &Settings::default()).unwrap();
        for mode in (22..=66).map(Mode::from_noll) {
            let slopes = sensor.slopes(1.0, |x, y| 100.0 * mode.value(x, y));
            let wavefront = plan.run(&slopes, &mut Scratch::default()).unwrap();
            assert_eq!(wavefront.outliers, [0; 0], "{mode:?}, {across} across");
            assert!(wavefront.excess_slope > 100.0 && wavefront.reduced_chi_square > 10.0);
        }
    }
}

#[test]
fn the_count_of_modes_suits_the_lenslets() {
    let sensor = Sensor::disc(4.0);
    let (truth, path) = random_modes(15, 100.0, 6);
    let slopes = sensor.slopes(1.0, path);
    assert!(worst_error(&run(&sensor, Settings::default(), &slopes), &truth) < 1.0);

    let plan = |modes| Reconstructor::plan(&sensor.layout, &Settings { modes: Some(modes), ..Settings::default() });
    let Err(ReconstructError::TooManyModes { most, .. }) = plan(usize::MAX) else {
        panic!("an impossible count was accepted");
    };
    assert!(most >= 15 && plan(most).is_ok() && plan(most + 1).is_err());

    let mut dark = slopes;
    dark[3..].fill(Slope::LOST);
    let refusal = plan(10).unwrap().run(&dark, &mut Scratch::default());
    assert!(matches!(refusal, Err(ReconstructError::TooFewSpots { measured: 3, .. })));
}

#[test]
fn hundreds_of_modes_come_back() {
    let sensor = Sensor::disc(40.0);
    let (truth, path) = random_modes(300, 10.0, 7);
    let settings = Settings { modes: Some(300), ..Settings::default() };
    let error = worst_error(&run(&sensor, settings, &sensor.slopes(5.0, path)), &truth);
    assert!(error < 0.5, "{error} nm");
}

#[test]
fn annular_and_fringe_coefficients_follow_their_conventions() {
    let sensor = Sensor::new(16.0, false, 0.4, 1.0);
    let spherical = Polynomials::annular(&[Mode::from_noll(11)], 0.4);
    let mut truth = [0.0; 20];
    truth[9] = 80.0;
    let settings = Settings { annular: true, ..Settings::default() };
    let wavefront = run(&sensor, settings, &sensor.slopes(1.0, |x, y| spherical.sum(&[80.0], x, y)));
    assert!(worst_error(&wavefront, &truth) < 0.2 && (wavefront.rms - 80.0).abs() < 1.0);

    // Fringe 7 is (3r² − 2) r cos θ, and 4 is 2r² − 1.
    let slopes = sensor.slopes(1.0, |x, y| (x * x + y * y) * (150.0 * x + 1000.0) - 100.0 * x);
    let mut truth = [0.0; 24];
    (truth[2], truth[5]) = (500.0, 50.0);
    let settings = Settings { order: Order::Fringe, ..Settings::default() };
    let plan = Reconstructor::plan(&sensor.layout, &settings).unwrap();
    let wavefront = plan.run(&slopes, &mut Scratch::default()).unwrap();
    assert!(worst_error(&wavefront, &truth) < 0.3);
    // A sag of 1 µm over a radius of 1 mm is a sphere of 0.5 m.
    let radius_m = plan.power(&wavefront, 1e-9, 1e-3).unwrap().radius_of_curvature_m();
    assert!((radius_m - 0.5).abs() < 1e-3);
}

#[test]
fn results_follow_mirrored_and_turned_axes() {
    let sensor = Sensor::disc(15.0);
    let (truth, path) = random_modes(21, 100.0, 8);
    let (sin, cos) = 0.7f64.sin_cos();
    let slopes = sensor.slopes(1.0, |x, y| path(-x * cos - y * sin, -x * sin + y * cos));
    let axes = Axes { mirror_x: true, mirror_y: false, rotation_rad: 0.7 };
    assert!(worst_error(&run(&sensor, Settings { axes, ..Settings::default() }, &slopes), &truth) < 0.3);
}

#[test]
fn a_guessed_reference_leaves_modes_unknown_and_spoils_no_others() {
    let sensor = Sensor::new(15.0, false, 0.0, 1.3);
    let mut slopes = sensor.slopes(1.0, |x, y| 50.0 * Mode::from_noll(9).value(x, y));
    for (slope, lenslet) in slopes.iter_mut().zip(&sensor.layout.lenslets) {
        let [x, y] = lenslet.center.map(|v| v as f32);
        slope.value[0] += 5000.0 + 2000.0 * x - 300.0 * y;
        slope.value[1] += 2000.0 * y + 300.0 * x;
    }
    let unknowns = Unknowns { tilt: true, defocus: true, rotation: true, ..Unknowns::default() };
    let wavefront = run(&sensor, Settings { unknowns, keep_tilt: true, ..Settings::default() }, &slopes);
    assert!(wavefront.coefficients.iter().all(|c| c.estimate.is_none() == (c.index <= 4)));
    assert!((wavefront.rms - 50.0).abs() < 0.5 && wavefront.excess_slope == 0.0);
    assert!((wavefront.rotation_slope.unwrap() - 300.0).abs() < 0.1);

    // The same stretch, as one standard deviation of the scale.
    let unknowns = Unknowns { defocus: false, scale_error_slope: 2000.0, ..unknowns };
    let defocus = run(&sensor, Settings { unknowns, ..Settings::default() }, &slopes).coefficients[2];
    let defocus = defocus.estimate.unwrap();
    assert!((defocus.sigma / defocus.value - 1.0).abs() < 1e-3 && defocus.noise_sigma < 1.0);
}

#[test]
fn a_radius_known_to_one_percent_gives_defocus_to_two() {
    // On a disc of radius R, a given curvature's coefficient grows as R².
    let sensor = Sensor::disc(15.0);
    let slopes = sensor.slopes(0.1, |x, y| 500.0 * Mode::from_noll(4).value(x, y));
    let unknowns = Unknowns { radius_error: 0.01, ..Unknowns::default() };
    let defocus = run(&sensor, Settings { unknowns, ..Settings::default() }, &slopes).coefficients[2].estimate.unwrap();
    assert!((defocus.disc_sigma - 10.0).abs() < 0.01 && (defocus.sigma - 10.0).abs() < 0.1, "{defocus:?}");
}

#[test]
fn bad_layouts_are_refused() {
    let good = Sensor::disc(8.0).layout;
    let mut bad = vec![good; 5];
    bad[0].obscuration = 1.0;
    bad[1].basis = [[0.25, 0.0]; 2];
    bad[2].lenslets[20].index = bad[2].lenslets[21].index;
    bad[3].lenslets[20].index = [i32::MAX, i32::MIN];
    bad[4].lenslets.clear();
    for layout in bad {
        assert!(Reconstructor::plan(&layout, &Settings::default()).is_err());
    }
}

#[test]
fn zz_speed() {
    use std::time::Instant;
    fn best<T>(n: usize, mut f: impl FnMut() -> T) -> f64 {
        (0..n)
            .map(|_| {
                let t = Instant::now();
                std::hint::black_box(f());
                t.elapsed().as_secs_f64() * 1e6
            })
            .fold(1e99, f64::min)
    }
    for (across, modes) in [(15.0, None), (16.0, None), (40.0, None), (80.0, None), (128.0, None), (50.0, Some(1000))] {
        let sensor = Sensor::disc(across);
        let mut settings = Settings { modes, wavelength: Some(633.0), ..Settings::default() };
        let n = if modes.is_some() { 1 } else { 40 };
        let tp = best(n / 8 + 1, || Reconstructor::plan(&sensor.layout, &settings).unwrap());
        let plan = Reconstructor::plan(&sensor.layout, &settings).unwrap();
        settings.wavelength = None;
        let bare = Reconstructor::plan(&sensor.layout, &settings).unwrap();
        print!("{across} plan {tp:.0}");
        let mut scratch = Scratch::default();
        for (last, each) in [(21, 10.0), (36, 30.0), (21, 200.0)] {
            let slopes =
                with_noise(&sensor.slopes(10.0, random_modes(last, each, 1).1), &mut SmallRng::seed_from_u64(1));
            print!(
                " | run {:.0} bare {:.0}",
                best(n, || plan.run(&slopes, &mut scratch).unwrap()),
                best(n, || bare.run(&slopes, &mut scratch).unwrap())
            );
            if across == 15.0 {
                print!(
                    " map+psf {:.0}",
                    best(8, || {
                        let m = plan.map(&slopes, 128).unwrap();
                        let mut d = strehl_optics::diffraction::Diffraction::default();
                        d.psf(&m, 633.0)
                    })
                );
            }
        }
        println!();
    }
}

#[test]
fn zz_profile() {
    let sensor = Sensor::disc(16.0);
    let plan =
        Reconstructor::plan(&sensor.layout, &Settings { wavelength: Some(633.0), ..Settings::default() }).unwrap();
    let mut scratch = Scratch::default();
    let slopes = with_noise(&sensor.slopes(10.0, random_modes(36, 30.0, 1).1), &mut SmallRng::seed_from_u64(1));
    for _ in 0..2000 {
        plan.run(&slopes, &mut scratch).unwrap();
    }
}
#[test]
fn zz_single_outliers() {
    for (across, hex) in [(4.0, false), (6.0, false), (8.0, true), (15.0, false)] {
        for (last, jump) in [(10, 300.0), (10, 5000.0), (45, 8000.0f32)] {
            let sensor = Sensor::new(across, hex, 0.0, 1.0);
            let plan = Reconstructor::plan(&sensor.layout, &Settings::default()).unwrap();
            let clean = with_noise(&sensor.slopes(5.0, random_modes(last, 15.0, 1).1), &mut SmallRng::seed_from_u64(1));
            let (mut hit, mut wrong) = (0, 0);
            for k in 0..clean.len() {
                let mut s = clean.clone();
                s[k].value[0] += jump;
                let w = plan.run(&s, &mut Scratch::default()).unwrap();
                if w.outliers.contains(&k) {
                    hit += 1
                };
                wrong += w.outliers.iter().filter(|o| **o != k).count();
            }
            println!("{across} {last} {jump}: {hit}/{} wrong {wrong}", clean.len());
        }
    }
    for across in [4.0, 5.0, 6.0, 8.0, 15.0] {
        for obs in [0.0, 0.3, 0.6, 0.8] {
            let mut sensor = Sensor::new(across, false, obs, 1.0);
            sensor.layout.lenslets.retain(|l| l.lit_fraction.unwrap() > 0.5);
            let m = |modes| {
                Reconstructor::plan(&sensor.layout, &Settings { modes, ..Settings::default() })
                    .map(|p| p.modes().count() + 1)
                    .map_err(|e| match e {
                        ReconstructError::TooManyModes { most, .. } => most,
                        _ => 0,
                    })
            };
            print!("{across}/{obs}: {} {:?} {:?}; ", sensor.layout.lenslets.len(), m(None), m(Some(2000)));
        }
        println!();
    }
}
