use rand::{RngExt, SeedableRng, rngs::SmallRng};
use strehl_wavefront::grid::{Kind, Lattice, Pupil, PupilHints};

use super::scene::{distance, lattice, square_of_sites};

const FRAME_PX: [usize; 2] = [1000, 3000];

/// Ten by thirty pixels to the pitch.
fn camera(kind: Kind) -> Lattice {
    lattice(kind, [10.0, 30.0], 0.0, [500.0, 1500.0])
}

/// The share of a lenslet where `is_lit` holds, by counting the points nearer to it than to others.
fn lit_share(kind: Kind, index: [i32; 2], is_lit: impl Fn([f64; 2]) -> bool) -> f64 {
    let [x, y] = kind.to_pitches(index.map(f64::from));
    let (mut lit, mut all) = (0.0, 0.0);
    for number in 0..600 {
        let [u, v] =
            [(f64::from(number) + 0.5) / 600.0, (f64::from(number) * 0.618_034).fract()].map(|at| 1.16 * (at - 0.5));
        let mut neighbours = kind.neighbours().iter().map(|step| kind.to_pitches(step.map(f64::from)));
        if neighbours.all(|[a, b]| a * u + b * v < 0.5) {
            all += 1.0;
            lit += f64::from(is_lit([x + u, y + v]));
        }
    }
    lit / all
}

/// Measures the lenslets in the frame whose `flux` is positive.
fn measure(kind: Kind, frame_px: [usize; 2], hints: PupilHints, mut flux: impl FnMut([i32; 2]) -> f64) -> Pupil {
    let lattice = camera(kind);
    let in_frame = |index: &[i32; 2]| (0..2).all(|axis| lattice.position_px(*index)[axis] < frame_px[axis] as f64);
    let lit = square_of_sites(20).filter(in_frame).map(|index| (index, flux(index))).filter(|site| site.1 > 0.0);
    let (indices, fluxes): (Vec<_>, Vec<_>) = lit.unzip();
    Pupil::measure(&indices, &fluxes, &lattice, frame_px, hints).unwrap()
}

/// The worst relative error in radius, and errors in centre and obscuration, over random annuli.
fn worst_errors(radii: std::ops::Range<f64>, flux: impl Fn(f64, f64) -> f64) -> [f64; 3] {
    let mut rng = SmallRng::seed_from_u64(1);
    let mut worst = [0.0_f64; 3];
    for case in 0..24 {
        let kind = [Kind::Square, Kind::Hex][case % 2];
        let obscuration = [0.0, 0.0, 0.3][case % 3];
        let (radius, centre) = (rng.random_range(radii.clone()), [rng.random(), rng.random()]);
        let pupil = measure(kind, FRAME_PX, PupilHints::default(), |index| {
            let rho = distance(kind.to_pitches(index.map(f64::from)), centre) / radius;
            let is_lit = |at| (obscuration..1.0).contains(&(distance(at, centre) / radius));
            let share = if rho < 1.3 { lit_share(kind, index, is_lit) } else { 0.0 };
            flux(share, rho) * rng.random_range(0.98..1.02)
        });
        assert!(pupil.is_round, "case {case}");
        let errors = [
            pupil.radius_pitches / radius - 1.0,
            distance(kind.to_pitches(pupil.centre_index), centre),
            pupil.obscuration - obscuration,
        ];
        worst = [0, 1, 2].map(|at| worst[at].max(errors[at].abs()));
    }
    worst
}

#[test]
fn partly_lit_lenslets_give_the_radius_to_half_a_percent() {
    for (exponent, fading) in [(1.0, 1.0_f64), (1.5, 1.0), (2.0, 1.0), (1.0, 0.1)] {
        let seen = |share: f64| Some(share.powf(exponent)).filter(|&flux| flux > 0.2).unwrap_or(0.0);
        let errors = worst_errors(4.0..14.0, |share, rho| seen(share) * fading.powf(rho * rho));
        assert!(errors[0] < 0.005 && errors[1] < 0.05 && errors[2] < 0.02, "{exponent}, {fading}: {errors:?}");
    }
}

#[test]
fn all_or_nothing_lenslets_give_the_radius_to_two_percent() {
    let errors = worst_errors(6.0..14.0, |share, _| f64::from(share > 0.5));
    assert!(errors[0] < 0.02 && errors[1] < 0.15 && errors[2] < 0.04, "{errors:?}");
}

#[test]
fn the_radius_and_centre_scatter_about_as_stated() {
    let mut rng = SmallRng::seed_from_u64(2);
    for unevenness in [0.1, 0.3] {
        let mut squares = [0.0; 2];
        for _ in 0..40 {
            let (radius, centre) = (rng.random_range(4.0..9.0), [rng.random(), rng.random()]);
            let pupil = measure(Kind::Square, FRAME_PX, PupilHints::default(), |index| {
                let is_near = distance(index.map(f64::from), centre) < radius + 1.0;
                let share =
                    if is_near { lit_share(Kind::Square, index, |at| distance(at, centre) < radius) } else { 0.0 };
                f64::from(share > 0.15) * share * (1.0 + unevenness * rng.random_range(-1.0..1.0))
            });
            squares[0] += ((pupil.radius_pitches - radius) / pupil.errors.radius).powi(2) / 40.0;
            squares[1] += (distance(pupil.centre_index, centre) / pupil.errors.centre).powi(2) / 80.0;
        }
        // The stated errors also hold what real edges add, which these lenslets lack.
        assert!(squares.iter().all(|square| (0.5..1.3).contains(&square.sqrt())), "{unevenness}: {squares:?}");
    }
}

#[test]
fn a_cut_pupil_keeps_the_circle_of_its_rim() {
    let disc = |at| distance(at, [0.3, 0.2]) < 9.4;
    let by_frame =
        measure(Kind::Square, [555, 1700], PupilHints::default(), |index| lit_share(Kind::Square, index, disc));
    let by_stop = measure(Kind::Square, FRAME_PX, PupilHints::default(), |index| {
        lit_share(Kind::Square, index, |at| disc(at) && at[0] + at[1] < 9.0)
    });
    for pupil in [by_frame, by_stop] {
        let lattice = camera(Kind::Square);
        assert!(pupil.is_round && pupil.obscuration == 0.0, "{pupil:?}");
        assert!(distance(pupil.centre_px(&lattice), [503.0, 1506.0]) < 0.7, "{pupil:?}");
        assert!(distance(pupil.radius_px(&lattice), [94.0, 282.0]) < 1.5, "{pupil:?}");
    }
}

#[test]
fn squares_and_hexagons_get_their_inscribed_circle() {
    for reach in [2, 5, 12] {
        let within = |steps: &[i32]| f64::from(steps.iter().all(|step| step.abs() <= reach));
        let square = measure(Kind::Square, FRAME_PX, PupilHints::default(), |[i, j]| within(&[i, j]));
        let hexagon = measure(Kind::Hex, FRAME_PX, PupilHints::default(), |[i, j]| within(&[i, j, i + j]));
        for (pupil, row) in [(square, 1.0), (hexagon, 0.75_f64.sqrt())] {
            assert!(!pupil.is_round && pupil.obscuration == 0.0 && distance(pupil.centre_index, [0.0; 2]) < 1e-9);
            assert!((pupil.radius_pitches - (f64::from(reach) + 0.5) * row).abs() < 1e-9);
        }
    }
}

#[test]
fn what_the_user_gives_is_kept_and_the_rest_measured() {
    let flux = |index| lit_share(Kind::Hex, index, |at| (2.0..8.0).contains(&distance(at, [0.0; 2])));
    let given = |hints| measure(Kind::Hex, FRAME_PX, hints, flux);
    let centred =
        given(PupilHints { centre_px: Some([500.5, 1500.0]), obscuration: Some(0.2), ..PupilHints::default() });
    assert!(distance(centred.centre_index, [0.05, 0.0]) < 1e-9 && centred.obscuration == 0.2);
    assert!((centred.radius_pitches - 8.0).abs() < 0.1, "{centred:?}");
    // A smaller analysis circle moves neither the centre nor the hole.
    let small = given(PupilHints { diameter_pitches: Some(10.0), ..PupilHints::default() });
    assert!(small.radius_pitches == 5.0 && distance(small.centre_index, [0.0; 2]) < 0.02, "{small:?}");
    assert!((small.obscuration - 0.4).abs() < 0.01, "{small:?}");
}

#[test]
fn lit_fractions_add_up_to_the_annulus() {
    for (kind, cell_area) in [(Kind::Square, 1.0), (Kind::Hex, 0.75_f64.sqrt())] {
        let pupil = Pupil {
            kind,
            centre_index: [0.3, -0.1],
            radius_pitches: 5.2,
            obscuration: 0.05,
            is_round: true,
            errors: Default::default(),
        };
        let area: f64 = square_of_sites(9).map(|index| cell_area * pupil.lit_fraction(index)).sum();
        assert!((area - std::f64::consts::PI * (5.2 * 5.2 - 0.26 * 0.26)).abs() < 1e-8);
    }
}
