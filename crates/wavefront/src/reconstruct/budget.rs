//! Each coefficient's standard error: the fit's own, and what the reference and the pupil add.

use strehl_optics::zernike::Mode;

use super::modal::ModalFit;
use super::{Coefficient, Estimate, Reconstructor};

/// What the modes miss is shared by neighbours, so it averages down as if this many lenslets were one.
const EXCESS_CORRELATION: f64 = 3.0;

impl Reconstructor {
    pub(super) fn coefficients(&self, fit: &ModalFit) -> Vec<Coefficient> {
        let (noise_share, widening) = (fit.noise_share(), 1.0 + (EXCESS_CORRELATION - 1.0) * fit.excess_share());
        let unknowns = self.settings.unknowns;
        // A slope of k at the rim is W = k r²/2, and r² holds (1 − ε²)/(2√3) of unit-RMS defocus.
        let inner = self.design.polynomials.obscuration().powi(2);
        let scale_error = unknowns.scale_error_slope * (1.0 - inner) / (4.0 * 3f64.sqrt());
        let values = fit.coefficients[self.design.nuisances..].iter().map(|value| value * fit.scale);
        let terms = self.design.modes().iter().copied().zip(values);
        let coefficients = self.modes().zip(self.design.nuisances..).map(|((index, mode), column)| {
            let [variance, of_edges] =
                [&fit.coefficient_variances, &fit.edge_variances].map(|part| part[column] * fit.scale * fit.scale);
            let systematic = match (mode.n, mode.m) {
                (1, _) => 0.5 * unknowns.tilt_error_slope * (1.0 + inner).sqrt(),
                (2, 0) => scale_error,
                _ => 0.0,
            };
            let leaks = Leaks::into(mode, terms.clone());
            let of_lattice = leaks.by_any * unknowns.placement_error.powi(2);
            let of_disc =
                (leaks.by_scale * unknowns.radius_error).powi(2) + leaks.by_shift * unknowns.centre_error.powi(2);
            let convention = self.settings.order.coefficient_scale(mode);
            let shared = of_edges + of_lattice + of_disc + self.bias_variances[column] + systematic * systematic;
            let total = variance * widening + shared;
            let estimate = Estimate {
                value: convention * fit.coefficients[column] * fit.scale,
                sigma: convention * total.sqrt(),
                noise_sigma: convention * (variance * noise_share).sqrt(),
                disc_sigma: convention * of_disc.sqrt(),
            };
            Coefficient { index, mode, estimate: (!self.is_unknown(mode)).then_some(estimate) }
        });
        coefficients.collect()
    }
}

/// What a small change of the disc, in radii, brings into a mode `(n, m)` from those of order `n' ≥ n`.
/// With `k = √((n + 1)(n' + 1))`:
#[derive(Default)]
struct Leaks {
    /// The change for a unit of scale: `n c + Σ 2 k c'` over `m' = m`.
    by_scale: f64,
    /// The variance for a unit shift along each axis: `Σ k² c'²` over `|m'| = |m| ± 1`, doubled if either is 0.
    by_shift: f64,
    /// The same for a shift, stretch and turn of unknown make-up: `Σ k² c'²` over all.
    by_any: f64,
}

impl Leaks {
    fn into(mode: Mode, terms: impl Iterator<Item = (Mode, f64)>) -> Self {
        let mut leaks = Self::default();
        for (other, value) in terms.filter(|(other, _)| other.n >= mode.n) {
            let coupling = f64::from((mode.n + 1) * (other.n + 1));
            leaks.by_any += coupling * value * value;
            if other.m == mode.m {
                leaks.by_scale += value * if other.n == mode.n { f64::from(mode.n) } else { 2.0 * coupling.sqrt() };
            } else if other.n > mode.n && other.m.abs().abs_diff(mode.m.abs()) == 1 {
                leaks.by_shift += coupling * value * value * if other.m * mode.m == 0 { 2.0 } else { 1.0 };
            }
        }
        leaks
    }
}
