//! Widens the modes' errors where a sign of bias in the spots is smooth across the pupil.
//!
//! A smooth bias passes for a wavefront and leaves no residual. Its sign is fitted with the same
//! modes: noise gives each a coefficient of one standard error, and more than that is real.

use super::modal::ModalFit;
use super::{Reconstructor, Slope};

/// The χ² of the sign's coefficients must pass its mean by this many standard deviations.
const SIGNIFICANCE: f64 = 5.0;
/// With fewer spare slopes, the residuals say too little of the sign's noise.
const LEAST_FREEDOM: f64 = 40.0;

impl Reconstructor {
    /// `signs` has one for each lenslet, of the bias's likely size; their errors need only be in proportion.
    /// `in_reference` is the same for the reference alone. Most of that cancels, but it shows that there is a cause.
    pub(crate) fn allow_for_bias(&mut self, signs: &[Slope], in_reference: &[Slope]) {
        let (Some(own), Some(theirs)) = (self.smooth_part(signs), self.smooth_part(in_reference)) else { return };
        let columns = (self.design.nuisances..).zip(self.design.modes());
        let group = |is_tilt: bool| {
            Vec::from_iter(columns.clone().filter(|(_, mode)| (mode.n == 1) == is_tilt).map(|(column, _)| column))
        };
        let mean = |part: &[Term], group: &[usize]| {
            group.iter().map(|&column| part[column].chi_square).sum::<f64>() / group.len() as f64
        };
        let is_clear =
            |part: &[Term], group: &[usize]| mean(part, group) > 1.0 + SIGNIFICANCE * (2.0 / group.len() as f64).sqrt();
        // Tilt is judged apart, since two models of the spot can differ in it alone.
        let (tilts, others) = (group(true), group(false));
        let has_cause = is_clear(&own, &others) || is_clear(&theirs, &others);
        for group in [tilts, others].iter().filter(|group| has_cause || is_clear(&own, group)) {
            // The bias only resembles its sign, so half is spread over the group.
            let spread = (mean(&own, group) - 1.0).max(0.0);
            for &column in group {
                let Term { chi_square, variance } = own[column];
                self.bias_variances[column] = 0.5 * ((chi_square - 1.0).max(0.0) + spread) * variance;
            }
        }
    }

    /// By column of the design.
    fn smooth_part(&self, signs: &[Slope]) -> Option<Vec<Term>> {
        let mut fit = ModalFit::default();
        fit.run(&self.lattice, &self.design, signs).filter(|_| fit.degrees_of_freedom() >= LEAST_FREEDOM)?;
        let terms = fit.coefficients.iter().zip(&fit.coefficient_variances).map(|(value, variance)| {
            let variance = variance * fit.reduced_chi_square.min(1.0);
            Term { chi_square: value * value / variance, variance: variance * fit.scale * fit.scale }
        });
        Some(terms.collect())
    }
}

/// One coefficient of a sign: its square over its variance, and that variance as the residuals give it.
#[derive(Clone, Copy)]
struct Term {
    chi_square: f64,
    variance: f64,
}
