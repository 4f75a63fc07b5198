//! Random hard sensors, from the simulator.

use std::ops::Range;

use strehl_simulate::{Case, Lenslet};
use strehl_wavefront::grid::{Grid, Hints, Pupil, PupilHints, pair};

/// Whether nine in ten well-lit lenslets are paired; panics if any is paired wrongly with no doubt.
fn is_right(case: &Case) -> bool {
    let pixel_um = case.facts.pixel_um;
    let hints = Hints { pixel_aspect: Some(pixel_um[0] / pixel_um[1]), ..Hints::default() };
    let [Ok(frame), Ok(reference)] = [&case.frame, &case.reference].map(|image| Grid::find(image.view(), hints)) else {
        return false;
    };
    let (height, width) = case.frame.dim();
    let pupil = Pupil::measure(&frame.indices, &frame.fluxes, &frame.lattice, [width, height], PupilHints::default());
    let centre_px = pupil.unwrap().centre_px(&frame.lattice);
    let Ok(pairing) = pair(frame.spots(), reference.spots(), centre_px, None) else {
        return false;
    };
    let pitch_px = pixel_um.map(|um| case.facts.pitch_um / um);
    let truth = |at: [f64; 2], place: fn(&Lenslet) -> [f64; 2]| {
        let is_near =
            |other: [f64; 2]| ((at[0] - other[0]) / pitch_px[0]).hypot((at[1] - other[1]) / pitch_px[1]) < 0.35;
        case.lenslets.iter().find(|lenslet| is_near(place(lenslet)))
    };
    let is_wanted = |lenslet: &Lenslet| {
        let inside = |at: [f64; 2], axis: usize| {
            (at[axis] - 0.5 * pitch_px[axis]).min([width, height][axis] as f64 - at[axis] - 0.5 * pitch_px[axis]) > 0.0
        };
        lenslet.lit > 0.8 && (0..2).all(|axis| inside(lenslet.position_px, axis) && inside(lenslet.reference_px, axis))
    };
    let mut paired = 0;
    for (&at, partner) in frame.positions_px.iter().zip(&pairing.partners) {
        let own = truth(at, |lenslet| lenslet.position_px);
        let other = partner.and_then(|place| truth(reference.positions_px[place], |lenslet| lenslet.reference_px));
        if let (Some(own), Some(other)) = (own, other) {
            if own.index != other.index {
                assert!(!(frame.doubts.is_empty() && reference.doubts.is_empty()), "unsaid: {}", case.description);
                return false;
            }
            paired += usize::from(is_wanted(own));
        }
    }
    10 * paired >= 9 * case.lenslets.iter().filter(|lenslet| is_wanted(lenslet)).count()
}

fn misses(seeds: Range<u64>) -> Vec<String> {
    seeds.map(Case::random).filter(|case| !is_right(case)).map(|case| case.description).collect()
}

#[test]
fn random_sensors_are_found_and_paired() {
    let misses = misses(0..40);
    assert!(misses.len() <= 1, "{misses:#?}");
}

#[test]
fn growth_among_faint_spots_does_not_slip_a_lenslet() {
    assert_eq!(misses(1559..1560), [""; 0]);
}

#[test]
#[ignore = "soak"]
fn soak_of_random_sensors_misses_under_two_in_a_hundred() {
    let misses = misses(1000..2000);
    println!("{} of 1000 missed: {misses:#?}", misses.len());
    assert!(misses.len() < 20);
}
