//! Errors against the bound, for physical spots and for hard ones.

use strehl_centroid::Flags;
use strehl_simulate::{Profile, SpotShape};

use crate::scene::Scene;

const MOFFAT: Profile = Profile::Moffat { beta: 2.5 };
const FAMILIES: [(&str, Profile); 4] =
    [("Airy", Profile::Airy), ("sinc²", Profile::Sinc2), ("Gaussian", Profile::Gaussian), ("Moffat", MOFFAT)];
const FLUXES_E: [f64; 3] = [500.0, 5000.0, 50_000.0];
/// The RMS of twice this many errors is good to 1%.
const SPOTS: usize = 2800;

#[test]
fn each_physical_shape_reaches_the_bound_from_one_frame() {
    for (_, profile) in FAMILIES {
        for flux_e in FLUXES_E {
            Scene::new(profile, 2.5, 10.0, flux_e).score(SPOTS).assert_within(1.05);
        }
    }
}

#[test]
fn undersampled_spots_reach_the_bound() {
    Scene::new(Profile::Airy, 1.15, 8.0, 5000.0).score(SPOTS).assert_within(1.05);
    Scene::new(Profile::Gaussian, 0.9, 8.0, 5000.0).score(SPOTS).assert_within(1.05);
    Scene::new(Profile::Lopsided, 1.5, 10.0, 20_000.0).score(SPOTS).assert_within(1.05);
}

#[test]
fn spots_on_oblong_pixels_reach_the_bound() {
    for flux_e in [500.0, 7931.0, 50_000.0] {
        Scene::gaia(flux_e).score(SPOTS).assert_within(1.05);
    }
}

#[test]
fn light_that_ends_at_its_cell_is_not_sought_beyond() {
    for profile in [Profile::Sinc2, Profile::Gaussian] {
        let score = Scene { confined: true, ..Scene::new(profile, 3.0, 8.0, 50_000.0) }.score(SPOTS);
        score.assert_within(1.05);
        assert!(score.share(Flags::OUTLIER | Flags::MISSHAPEN) < 0.01, "{score}");
    }
}

#[test]
fn a_lopsided_spot_within_walls_reaches_the_bound() {
    Scene { confined: true, ..Scene::new(Profile::Lopsided, 3.0, 12.0, 50_000.0) }.score(SPOTS).assert_within(1.05);
}

#[test]
fn wings_that_end_early_are_subtracted_only_that_far() {
    let stage = Scene { wing_reach_cells: 1.5, ..Scene::new(Profile::Sinc2, 2.5, 10.0, 50_000.0) }.stage();
    assert_eq!(stage.learn().calibration.wing_reach_cells, Some(1.5));
    stage.score(&stage.plan(), SPOTS).assert_within(1.05);
}

#[test]
fn overlapping_wings_are_subtracted() {
    let stage = Scene::new(Profile::Airy, 3.0, 8.0, 50_000.0).stage();
    let centroider = stage.plan();
    assert!(centroider.neighbours_subtracted() >= 4);
    stage.score(&centroider, SPOTS).assert_within(1.05);
}

#[test]
fn shapes_of_no_family_are_learned() {
    for profile in [Profile::Lopsided, Profile::Lobed, Profile::Speckled { seed: 1 }] {
        let score = Scene::new(profile, 3.0, 12.0, 10_000.0).score(SPOTS);
        score.assert_within(1.05);
        assert!((score.flux - 1.0).abs() < 0.2, "{score}");
    }
}

#[test]
fn slanted_and_wide_spots_reach_the_bound() {
    let shape = SpotShape { profile: Profile::Gaussian, fwhm_px: [2.0, 5.0], angle_deg: 30.0 };
    Scene { shape, ..Scene::new(Profile::Gaussian, 2.0, 16.0, 5000.0) }.score(SPOTS).assert_within(1.05);
    Scene { lenslets: 12, ..Scene::new(Profile::Gaussian, 15.0, 48.0, 20_000.0) }.score(1500).assert_within(1.05);
}

#[test]
fn each_spot_has_its_own_width() {
    let score = Scene { width_spread: 0.25, ..Scene::new(Profile::Gaussian, 2.5, 10.0, 20_000.0) }.score(SPOTS);
    score.assert_within(1.05);
    // Photons alone scatter a width by 1 / (2 √flux), or 0.35%.
    assert!((score.width[0] - 1.0).abs() < 0.02 && score.width[1] < 0.01, "{:?}", score.width);
}

#[test]
fn a_tilt_far_beyond_the_learned_motion_shows_in_full() {
    let score = Scene { tilt_px: 2.5, ..Scene::new(Profile::Airy, 2.5, 10.0, 5000.0) }.score(SPOTS);
    score.assert_within(1.05);
    assert!(score.offset_px.iter().all(|offset| offset.abs() < 0.003), "{:?}", score.offset_px);
}

#[test]
fn a_plan_serves_frames_of_other_brightness() {
    let scene = Scene::new(Profile::Gaussian, 2.5, 10.0, 5000.0);
    let centroider = scene.stage().plan();
    for flux_e in [500.0, 20_000.0] {
        let score = Scene { flux_e, ..scene.clone() }.stage().score(&centroider, SPOTS);
        score.assert_within(1.05);
        assert!((score.flux - 1.0).abs() < 0.01, "{score}");
    }
}

#[test]
#[ignore = "soak"]
fn soak_precision_table() {
    println!("| Spot | FWHM, px | Cell, px | 500 e⁻ | 5,000 e⁻ | 50,000 e⁻ |\n| --- | --- | --- | --- | --- | --- |");
    let mut scores = Vec::new();
    let mut row = |name: &str, scene: Scene| {
        let cells = FLUXES_E.map(|flux_e| {
            let pair = [false, true].map(|confined| Scene { flux_e, confined, ..scene.clone() }.score(12_000));
            scores.extend(pair);
            format!("{:.2} / {:.2}", pair[0].over_bound, pair[1].over_bound)
        });
        println!("| {name} | {} | {} | {} |", scene.shape.fwhm_px[0], scene.cell_px[0], cells.join(" | "));
    };
    for (name, profile) in FAMILIES {
        for (fwhm_px, cell_px) in [(1.15, 8.0), (2.0, 8.0), (2.5, 10.0), (4.0, 10.0), (4.0, 16.0)] {
            row(name, Scene::new(profile, fwhm_px, cell_px, 0.0));
        }
    }
    row("Gaia-like", Scene::gaia(0.0));
    row("Lopsided", Scene::new(Profile::Lopsided, 3.0, 12.0, 0.0));
    row("Lobed", Scene::new(Profile::Lobed, 3.0, 12.0, 0.0));
    row("Speckled", Scene::new(Profile::Speckled { seed: 1 }, 5.0, 16.0, 0.0));
    let stated = scores.iter().map(|score| score.stated);
    println!("Stated over real error: {:.2} to {:.2}", stated.clone().fold(9.0, f64::min), stated.fold(0.0, f64::max));
    scores.iter().for_each(|score| score.assert_within(1.1));
}
