//! Random sensors with hard spots, hard grids and damaged pixels, from frames to modes.

use ndarray::Array2;
use strehl::centroid::{Flags, Image};
use strehl::compute::linalg::{Cholesky, matmul};
use strehl::compute::stats::median;
use strehl::formats::{Frame, Pair};
use strehl::optics::zernike::{Mode, Polynomials};
use strehl::simulate::{Case, Lenslet, Storage};
use strehl::wavefront::analysis::Measurement;
use strehl::{Frames, Options, Outcome, SensorFile};

use crate::support::{analyze, assert_near, setup};

/// With twenty modes a case, honest errors pass this in one case of a thousand.
const MOST_SIGMAS: f64 = 4.0;

enum Verdict {
    Right {
        sigmas: Vec<f64>,
        is_doubted: bool,
    },
    /// Refused, or wrong with a doubt.
    Missed(String),
    WrongUnsaid(String),
}

fn stored(counts: &Array2<f32>, storage: Storage) -> Frame {
    match storage {
        Storage::U8 => Frame::U8(counts.mapv(|count| count as u8)),
        Storage::U16 => Frame::U16(counts.mapv(|count| count as u16)),
        Storage::F32 => Frame::F32(counts.clone()),
    }
}

fn lent(frame: &Frame) -> Frames<'_> {
    Frames::from(match frame {
        Frame::U8(counts) => Image::frame(counts.view()),
        Frame::U16(counts) => Image::frame(counts.view()),
        Frame::F32(counts) => Image::frame(counts.view()),
    })
}

/// Only the scale is given: the camera's noise and the pupil are measured.
fn judge(case: &Case) -> Verdict {
    let mut file = SensorFile::default();
    (file.detector.pixel_um, file.lenslets.focal_length_mm) =
        (Some(Pair(case.facts.pixel_um)), Some(case.facts.focal_length_mm));
    let [frame, reference] = [&case.frame, &case.reference].map(|counts| stored(counts, case.storage));
    let (outcome, measurements) = match analyze(lent(&frame), Some(lent(&reference)), setup(file), Options::default()) {
        Ok(found) => found,
        Err(error) => return Verdict::Missed(error.to_string()),
    };
    let sigmas = mode_errors(case, &outcome);
    let fault = pairing_fault(case, &outcome, measurements[0].as_ref().unwrap()).or_else(|| {
        let (worst, noll) = sigmas.iter().zip(2..).max_by(|a, b| a.0.abs().total_cmp(&b.0.abs()))?;
        (worst.abs() >= MOST_SIGMAS || worst.is_nan()).then(|| format!("Noll {noll} is {worst:.1} σ off"))
    });
    match (fault, outcome.doubts().first()) {
        (None, doubt) => Verdict::Right { sigmas, is_doubted: doubt.is_some() },
        (Some(fault), Some(doubt)) => Verdict::Missed(format!("{fault}; {doubt}")),
        (Some(fault), None) => Verdict::WrongUnsaid(fault),
    }
}

/// The lenslet whose spot's `place` is near `at`.
fn lenslet_at(case: &Case, at: [f64; 2], place: fn(&Lenslet) -> [f64; 2]) -> Option<&Lenslet> {
    let pitches =
        |other: [f64; 2], axis: usize| (at[axis] - other[axis]) * case.facts.pixel_um[axis] / case.facts.pitch_um;
    case.lenslets.iter().find(|lenslet| pitches(place(lenslet), 0).hypot(pitches(place(lenslet), 1)) < 0.45)
}

/// Every unflagged spot in the fit must be with its own lenslet's reference, and nine in ten whole lenslets paired.
fn pairing_fault(case: &Case, outcome: &Outcome, Measurement { spots, wavefront, .. }: &Measurement) -> Option<String> {
    let pitch_px = case.facts.pixel_um.map(|um| case.facts.pitch_um / um);
    let size = [case.frame.ncols(), case.frame.nrows()];
    let is_whole = |lenslet: &Lenslet| {
        let inside = |at: [f64; 2], axis: usize| at[axis].min(size[axis] as f64 - at[axis]) > 0.5 * pitch_px[axis];
        lenslet.lit > 0.8 && (0..2).all(|axis| inside(lenslet.position_px, axis) && inside(lenslet.reference_px, axis))
    };
    let mut paired = 0;
    for (spot, partner) in outcome.analyzer.geometry().partners.iter().enumerate() {
        let own = lenslet_at(case, [spots.x[spot].into(), spots.y[spot].into()], |lenslet| lenslet.position_px);
        let Some((own, other)) = own.zip(lenslet_at(case, partner.position_px, |lenslet| lenslet.reference_px)) else {
            continue;
        };
        if own.index != other.index
            && outcome.analyzer.in_pupil()[spot]
            && !wavefront.outliers.contains(&spot)
            && spots.flags[spot] == Flags::OK
        {
            return Some(format!("{:?} is paired with {:?}", own.index, other.index));
        }
        paired += usize::from(is_whole(own));
    }
    let whole = case.lenslets.iter().filter(|lenslet| is_whole(lenslet)).count();
    (10 * paired < 9 * whole).then(|| format!("only {paired} of {whole} are paired"))
}

/// Each mode's error over its stated one, from Noll 2.
///
/// The true wavefront is a polynomial, so it has exact coefficients on the disc that the result
/// states. The doubt in that disc is therefore left out of the stated error.
fn mode_errors(case: &Case, outcome: &Outcome) -> Vec<f64> {
    let (facts, pupil) = (&case.facts, outcome.analyzer.geometry().pupil);
    let scale = pupil.diameter_mm.unwrap() / facts.pupil_diameter_mm;
    // A lopsided spot's position is that of some point of it, and so is the stated centre.
    let offsets = outcome.analyzer.geometry().partners.iter().filter_map(|partner| {
        let own = lenslet_at(case, partner.position_px, |lenslet| lenslet.reference_px)?;
        Some([0, 1].map(|axis| partner.position_px[axis] - own.reference_px[axis]))
    });
    let centre = [0, 1].map(|axis| {
        let stated_px =
            pupil.reference_center_px[axis] - median(&mut Vec::from_iter(offsets.clone().map(|offset| offset[axis])));
        (stated_px - facts.reference_center_px[axis]) * facts.pixel_um[axis] / (500.0 * facts.pupil_diameter_mm)
    });
    let polynomials = Polynomials::circle(&Vec::from_iter((1..=21).map(Mode::from_noll)));
    let (mut design, mut paths) = (Array2::zeros((64, 21)), Array2::zeros((64, 1)));
    for (point, mut row) in design.outer_iter_mut().enumerate() {
        let [x, y] = [point % 8, point / 8].map(|along| along as f64 / 4.0 - 0.875);
        polynomials.values(x, y, row.as_slice_mut().unwrap());
        let terms = case
            .zernike_nm
            .iter()
            .map(|&(noll, nm)| nm * Mode::from_noll(noll).value(centre[0] + scale * x, centre[1] + scale * y));
        paths[(point, 0)] = terms.sum();
    }
    let mut truth = Vec::from_iter(matmul(design.t(), paths.view()));
    Cholesky::new(matmul(design.t(), design.view()).view()).unwrap().solve(&mut truth);
    let sigmas = outcome.mean.coefficients.iter().map(|term| {
        let estimate = term.estimate.unwrap();
        let sigma = (estimate.sigma.powi(2) - estimate.disc_sigma.powi(2)).sqrt();
        (estimate.value - truth[term.index - 1]) / sigma
    });
    sigmas.collect()
}

/// What a run of cases gave. None may be wrong with no doubt.
#[derive(Debug, Default)]
struct Tally {
    missed: usize,
    /// Right, but with a doubt.
    doubted: usize,
    /// Every mode's error in the right cases, over its stated one.
    sigmas: Vec<f64>,
}

impl Tally {
    fn of(seeds: impl IntoIterator<Item = u64>) -> Self {
        let (mut tally, mut unsaid) = (Self::default(), Vec::new());
        for case in seeds.into_iter().map(Case::random) {
            match judge(&case) {
                Verdict::Right { sigmas, is_doubted } => {
                    tally.sigmas.extend(sigmas);
                    tally.doubted += usize::from(is_doubted);
                }
                Verdict::Missed(fault) => {
                    println!("{fault}\n    {}", case.description);
                    tally.missed += 1;
                }
                Verdict::WrongUnsaid(fault) => unsaid.push(format!("{fault}; {}", case.description)),
            }
        }
        let Self { missed, doubted, .. } = tally;
        println!("{missed} missed with a doubt, {doubted} right with one; errors {:.2} of the stated", tally.rms());
        assert!(unsaid.is_empty(), "wrong with no doubt: {unsaid:#?}");
        tally
    }

    fn rms(&self) -> f64 {
        (self.sigmas.iter().map(|sigmas| sigmas * sigmas).sum::<f64>() / self.sigmas.len() as f64).sqrt()
    }
}

#[test]
fn random_sensors_give_their_modes_within_the_stated_errors() {
    let tally = Tally::of(0..40);
    assert!(tally.missed <= 1 && tally.doubted <= 2);
    assert_near(tally.rms(), 1.0, 0.2);
}

#[test]
fn errors_that_neighbours_share_are_removed_or_stated() {
    // Ghosts twice, an arc, the origins of two models of a ring, speckle finer than a pixel, and two doubtful rims.
    let tally = Tally::of([20_009, 20_258, 169, 384, 446, 20_788, 30_042]);
    assert_eq!((tally.missed, tally.doubted), (0, 0));
}

#[test]
fn thousands_of_clipped_narrow_spots_are_doubted() {
    let tally = Tally::of([1070]);
    assert_eq!(tally.missed + tally.doubted, 1);
}

#[test]
#[ignore = "soak"]
fn soak_of_five_hundred_random_sensors() {
    let first = std::env::var("STREHL_SEED").map_or(0, |seed| seed.parse().unwrap());
    let tally = Tally::of(first..first + 500);
    // Neither doubting every case nor widening every error will do.
    assert!(tally.missed <= 10 && tally.doubted <= 15);
    assert_near(tally.rms(), 1.0, 0.13);
}
