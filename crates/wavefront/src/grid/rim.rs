//! Refines a pupil from the fluxes of the lenslets that its edges cross.
//!
//! A lenslet with share `f` of its area lit has flux `E f^γ`. `E` is the smooth illumination,
//! fitted to the fully lit lenslets. `γ` is 1 for all the light and up to 2 for a spot's core,
//! which diffraction spreads as the lit part narrows. A dark site says only that its flux is
//! below the faintest one seen.

use std::f64::consts::FRAC_1_SQRT_2;

use super::lattice::Kind;
use super::numeric::{LeastSquares, Point, add, dot, length, median, quantile, robust_sigma, scaled, sub};
use super::outline::Circle;
use super::pupil::PupilErrors;

/// The width, in pitches, given to the edge when lenslets are either fully lit or dark.
const STEP_WIDTH: f64 = 0.12;
/// The drop in misfit that an obscuration must bring: about one lenslet a quarter dark.
const LEAST_HOLE_GAIN: f64 = 0.04;
/// And this many variances of the lenslets' fluxes, of which one or two are always dim.
const SCATTER_GAIN: f64 = 25.0;

/// Damps the steps of unknowns that the rim barely shows.
const RIDGE: f64 = 0.02;
/// Before the fit, the exponent is known to this, and so are the edges in pitches. A small rim cannot tell them apart.
const PRIOR_ERROR: f64 = 0.5;
/// Lenslets differ in flux by at least this share, however well a few happen to fit.
const LEAST_SCATTER: f64 = 0.04;
/// What the power law and the illumination's shape leave in a radius, in pitches.
const EDGE_MODEL_ERROR: f64 = 0.02;
/// Extrapolated from `n` full lenslets that scatter by `s`, the illumination moves the centre by this many
/// `s/√n` pitches, and an edge's radius by twice that.
const ILLUMINATION_ERROR: f64 = 1.5;
/// A lenslet that an edge crosses has about this share of the light, and so of a full one's scatter.
const CUT_SHARE: f64 = 0.6;
/// The outline alone places an edge to within a pitch, which is this standard deviation.
const WIDEST_ERROR: f64 = 0.29;

/// A thinner ring holds no lenslet.
pub(super) const WIDEST_OBSCURATION: f64 = 0.9;

pub(super) struct Lenslet {
    /// Its centre, in pitches.
    pub at: Point,
    /// Zero when dark.
    pub flux: f64,
}

#[derive(Clone, Copy)]
pub(super) struct Annulus {
    pub outer: Circle,
    pub obscuration: f64,
}

impl Annulus {
    fn inner(&self) -> Circle {
        Circle { radius: self.obscuration * self.outer.radius, ..self.outer }
    }

    /// The share of the lenslet centred at `point` that is lit.
    pub fn covered(&self, kind: Kind, point: Point) -> f64 {
        (self.outer.covered(kind, point) - self.inner().covered(kind, point)).max(0.0)
    }

    /// How far inside the nearer edge a point is.
    fn depth(&self, point: Point) -> f64 {
        let from_hole = if self.obscuration > 0.0 { self.inner().beyond(point) } else { f64::INFINITY };
        from_hole.min(-self.outer.beyond(point))
    }
}

/// How a lenslet's flux, over the illumination, follows from the pupil.
#[derive(Clone, Copy)]
struct Model {
    kind: Kind,
    annulus: Annulus,
    exponent: f64,
    /// Dim lenslets at the rim cannot shrink the pupil past this, since they are lit.
    least_radius: f64,
    /// The least share that is seen; `None` when lenslets are either fully lit or dark.
    faintest: Option<f64>,
}

impl Model {
    /// A lenslet's misfit, and the model's slopes against its depth in the pupil and the exponent.
    fn misfit(&self, share: &Lenslet) -> (f64, [f64; 2]) {
        const NUDGE: f64 = 1e-4;
        let Some(faintest) = self.faintest else {
            let step = (self.annulus.depth(share.at) / STEP_WIDTH).tanh();
            let slope = 0.5 * (1.0 - step * step) / STEP_WIDTH;
            return (f64::from(share.flux > 0.0) - 0.5 - 0.5 * step, [slope, 0.0]);
        };
        let covered = self.annulus.covered(self.kind, share.at);
        let expected = covered.powf(self.exponent);
        let seen = if share.flux > 0.0 { share.flux } else { faintest.min(expected) };
        if covered == 0.0 || covered == 1.0 || seen == expected {
            return (seen - expected, [0.0; 2]);
        }
        let mut wider = self.annulus;
        wider.outer.radius += NUDGE;
        wider.obscuration = (self.annulus.inner().radius - NUDGE) / wider.outer.radius;
        let growth = (wider.covered(self.kind, share.at) / covered - 1.0) / NUDGE;
        (seen - expected, [expected * self.exponent * growth, expected * covered.ln()])
    }

    /// Gauss-Newton in x, y, radius, inner radius and exponent, with Cauchy weights that
    /// discount spiders and dead lenslets. Returns the errors that the misfits imply.
    fn fit(&mut self, shares: &[Lenslet], is_round: bool) -> PupilErrors {
        let edge: Vec<&Lenslet> = shares.iter().filter(|share| self.annulus.depth(share.at).abs() < 1.2).collect();

        let (mut scale, widest) = (0.5, widest_hole(shares, self.annulus.outer));
        let full = shares.iter().filter(|share| share.flux > 0.0 && self.annulus.depth(share.at) > 0.6);
        let unevenness = robust_sigma(full.clone().map(|share| share.flux - 1.0));
        let of_illumination = ILLUMINATION_ERROR * unevenness / (full.count().max(1) as f64).sqrt();
        let mut errors = PupilErrors::default();
        for _ in 0..6 {
            let (mut fit, mut misfits) = (LeastSquares::new(), Vec::new());
            let Annulus { outer, obscuration } = self.annulus;
            for share in &edge {
                let (misfit, [by_depth, by_exponent]) = self.misfit(share);
                let from_centre = sub(share.at, outer.centre);
                let distance = length(from_centre).max(1e-9);
                let at_hole = self.annulus.depth(share.at) < -outer.beyond(share.at);
                let (by_radius, by_inner) = if at_hole { (0.0, -by_depth) } else { (by_depth, 0.0) };
                let [by_radius, by_centre] = scaled([by_radius, by_radius + by_inner], f64::from(is_round));
                let [by_x, by_y] = scaled(from_centre, by_centre / distance);
                let weight = 1.0 / (1.0 + (misfit / scale).powi(2));
                fit.add([by_x, by_y, by_radius, by_inner, by_exponent], misfit, weight);
                misfits.extend((by_depth != 0.0).then_some(misfit));
            }
            let [x, y, radius, inner, exponent] = fit.solve(RIDGE).map(|step| step.clamp(-0.25, 0.25));
            let radius = (outer.radius + radius).max(self.least_radius);
            self.annulus.outer = Circle { centre: add(outer.centre, [x, y]), radius };
            self.annulus.obscuration =
                ((obscuration * outer.radius + inner).min(widest) / radius).clamp(0.0, WIDEST_OBSCURATION);
            self.exponent = (self.exponent + exponent).clamp(1.0, 2.0);
            let freedom = (misfits.len() as f64 - 5.0).max(1.0) / misfits.len().max(1) as f64;
            let scatter = robust_sigma(misfits);
            if self.faintest.is_some() {
                scale = (2.5 * scatter).max(0.03);
            }
            let scatter = scatter.max(LEAST_SCATTER).max(CUT_SHARE * unevenness);
            let variances = fit.variances((scatter / PRIOR_ERROR).powi(2));
            let [x, y, radius, inner, _] = variances.map(|variance| scatter * (variance / freedom).sqrt());
            let [x, y] = [x, y].map(|error| error.hypot(of_illumination));
            let [radius, inner] =
                [radius, inner].map(|error| error.hypot(2.0 * of_illumination).hypot(EDGE_MODEL_ERROR));
            let outer = |error: f64| if is_round { error.min(WIDEST_ERROR) } else { 0.0 };
            let hole = if self.annulus.obscuration > 0.0 { inner.min(WIDEST_ERROR) } else { 0.0 };
            errors = PupilErrors { centre: outer(x.hypot(y) * FRAC_1_SQRT_2), radius: outer(radius), hole };
        }
        errors
    }

    /// The obscuration that best explains the dark middle, to an eighth of a pitch.
    fn hole(&self, shares: &[Lenslet]) -> f64 {
        let outer = self.annulus.outer;
        let inner = shares.iter().filter(|share| outer.beyond(share.at) < -0.7);
        let spread = robust_sigma(inner.clone().map(|share| 1.0 - share.flux));
        let mut inner: Vec<(f64, f64)> =
            inner.map(|share| (length(sub(share.at, outer.centre)), share.flux.min(1.0))).collect();
        inner.sort_by(|a, b| a.0.total_cmp(&b.0));
        let gain = |radius: f64| -> f64 {
            let reached = inner.iter().take_while(|lenslet| lenslet.0 < radius + 0.5);
            let gain = |&(distance, share): &(f64, f64)| {
                let hidden = (radius - distance + 0.5).min(1.0) * (3.0 * radius * radius).min(1.0);
                (1.0 - share).powi(2) - (1.0 - hidden - share).powi(2)
            };
            reached.map(gain).sum()
        };
        (2..(8.0 * widest_hole(shares, outer).min(0.9 * outer.radius).min(180.0)) as usize)
            .map(|eighths| eighths as f64 / 8.0)
            .map(|radius| (gain(radius), radius))
            .filter(|hole| hole.0 > LEAST_HOLE_GAIN + (SCATTER_GAIN * spread * spread).min(0.7))
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .map_or(0.0, |hole| hole.1 / outer.radius)
    }
}

/// The radius past which a hole would hide lenslets that are clearly lit, as one drawn around a dark sector does.
fn widest_hole(shares: &[Lenslet], outer: Circle) -> f64 {
    let mut distances: Vec<f64> =
        shares.iter().filter(|share| share.flux > 0.6).map(|share| length(sub(share.at, outer.centre))).collect();
    distances.sort_by(f64::total_cmp);
    distances.get(2).map_or(outer.radius, |third| third + 0.2)
}

/// Fits the obscuration, and the outer circle too if the lit region `is_round`.
pub(super) fn refine(kind: Kind, lenslets: &[Lenslet], start: Annulus, is_round: bool) -> (Annulus, PupilErrors) {
    let mut model = Model {
        kind,
        annulus: start,
        exponent: 1.3,
        least_radius: start.outer.radius - (0.1 * start.outer.radius).min(0.6),
        faintest: None,
    };
    let mut errors = PupilErrors::default();
    for pass in 0..3 {
        let shares = shares(lenslets, &model.annulus);
        if pass < 2 {
            model.annulus.obscuration = model.hole(&shares);
        }
        let rim = shares.iter().filter(|share| share.flux > 0.0 && model.annulus.depth(share.at) < 0.7);
        let rim = rim.map(|share| share.flux);
        model.faintest = (quantile(rim.clone(), 0.1) < 0.85).then(|| quantile(rim, 0.02));
        errors = model.fit(&shares, is_round);
    }
    (model.annulus, errors)
}

/// The lenslets with their fluxes divided by the illumination, whose logarithm is a quadratic
/// (exact for a Gaussian beam) with an `r⁴` term where there are lenslets enough.
fn shares(lenslets: &[Lenslet], annulus: &Annulus) -> Vec<Lenslet> {
    let lit = lenslets.iter().filter(|lenslet| lenslet.flux > 0.0);
    let full: Vec<&Lenslet> = lit.clone().filter(|lenslet| annulus.depth(lenslet.at) > 0.6).collect();
    let typical = if full.len() < 4 {
        quantile(lit.map(|lenslet| lenslet.flux), 0.8)
    } else {
        median(full.iter().map(|lenslet| lenslet.flux))
    };
    let count = [(150, 7), (40, 6), (7, 4), (4, 1)].iter().find(|tier| full.len() >= tier.0).map_or(0, |tier| tier.1);
    let terms = |at: Point| {
        let [x, y] = scaled(sub(at, annulus.outer.centre), 1.0 / annulus.outer.radius);
        let square = dot([x, y], [x, y]).min(1.5);
        let mut terms = [1.0, x, y, square, x * y, x * x - y * y, square * square];
        terms[count..].fill(0.0);
        terms
    };
    let level = |coefficients: &[f64; 7], at: Point| -> f64 {
        terms(at).iter().zip(coefficients).map(|(term, coefficient)| term * coefficient).sum()
    };
    let mut coefficients = [0.0; 7];
    for _ in 0..5 {
        let misfit = |lenslet: &&Lenslet| (lenslet.flux / typical).ln() - level(&coefficients, lenslet.at);
        let misfits: Vec<f64> = full.iter().map(misfit).collect();
        let scale = (2.0 * robust_sigma(misfits.iter().copied())).max(0.01);
        let mut fit = LeastSquares::new();
        for (lenslet, misfit) in full.iter().zip(misfits) {
            fit.add(terms(lenslet.at), misfit, 1.0 / (1.0 + (misfit / scale).powi(2)));
        }
        coefficients.iter_mut().zip(fit.solve(1e-3)).for_each(|(sum, step)| *sum += step);
    }
    let share =
        |lenslet: &Lenslet| lenslet.flux / (typical * level(&coefficients, lenslet.at).exp()).max(f64::MIN_POSITIVE);
    lenslets.iter().map(|lenslet| Lenslet { at: lenslet.at, flux: share(lenslet) }).collect()
}
