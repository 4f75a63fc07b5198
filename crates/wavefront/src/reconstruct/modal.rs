//! Weighted least squares, `c = (AᵀWA)⁻¹AᵀW s`, with weights that the residuals keep honest.
//!
//! A slope's variance is its spot's, plus the rim's share, plus one common term that brings χ² down
//! to the degrees of freedom if it is significantly above. The last two depend on the fit, so it
//! is repeated until the weights settle. Each pass solves for a correction from the residuals,
//! which also removes the rounding of the `f32` sums.

use ndarray::Array2;
use strehl_compute::dispatch;
use strehl_compute::linalg::Cholesky;
use strehl_compute::stats::median;

use super::Slope;
use super::columns::dot;
use super::design::Design;
use super::lattice::Lattice;
use super::outliers;

const MOST_PASSES: usize = 20;

/// The weights have settled when none changes by more than this factor. Such an error in a weight
/// costs about 1% in variance.
const SETTLED_RATIO: f32 = 1.25;

/// Past this product of the diagonals of `AᵀWA` and its inverse, `f32` sums no longer give errors.
const MOST_INFLATION: f64 = 2e5;

/// The state of one frame's fit. Slopes are in units of `scale`, two rows a node.
#[derive(Debug, Default)]
pub(super) struct ModalFit {
    pub scale: f64,
    /// By column of the design.
    pub coefficients: Vec<f64>,
    pub coefficient_variances: Vec<f64>,
    /// What the doubt in the pupil's edges adds to those.
    pub edge_variances: Vec<f64>,
    pub residuals: Vec<f32>,
    /// The spot's variance and the rim's; infinite for a lost spot.
    pub variances: Vec<f32>,
    pub weights: Vec<f32>,
    pub common_variance: f32,
    /// Before the common variance is added.
    pub reduced_chi_square: f64,
    /// The nodes with a usable slope.
    pub measured: usize,
    pub rejected: Vec<usize>,
    noise_variances: Vec<f32>,
    next_weights: Vec<f32>,
    weighted: Vec<f32>,
    rim_errors: Vec<f32>,
    correction: Vec<f64>,
    gram: Array2<f64>,
}

impl ModalFit {
    /// `None` if the usable slopes do not settle the modes.
    pub fn run(&mut self, lattice: &Lattice, design: &Design, slopes: &[Slope]) -> Option<()> {
        self.load(lattice, design, slopes);
        for pass in 1..=MOST_PASSES {
            if self.degrees_of_freedom() < 1.0 {
                return None;
            }
            design.slopes.gram(&self.weights, &mut self.gram);
            let factors = Cholesky::new(self.gram.view())?;
            self.correct(design, &factors);
            if pass == 1 {
                self.correct(design, &factors);
            }
            self.add_rim_variances(design);
            self.find_next_weights();
            if pass == MOST_PASSES || (self.settled() && !self.reject(lattice, design, &factors)) {
                self.find_edge_variances(design, &factors);
                return self.find_errors(&factors);
            }
            std::mem::swap(&mut self.weights, &mut self.next_weights);
        }
        None
    }

    /// Those of the last run's `AᵀWA`.
    pub fn factors(&self) -> Option<Cholesky> {
        Cholesky::new(self.gram.view())
    }

    pub fn degrees_of_freedom(&self) -> f64 {
        2.0 * self.measured as f64 - self.coefficients.len() as f64
    }

    /// The share of the coefficients' variance that is the spots' own noise.
    pub fn noise_share(&self) -> f64 {
        let weights = self.next_weights.iter().zip(&self.noise_variances).filter(|(w, _)| **w > 0.0);
        let (noise, total) = weights.fold((0.0, 0.0), |(noise, total), (w, v)| (noise + w * v * w, total + w));
        f64::from(noise / total)
    }

    /// The share that is what neither the modes nor the spots' errors explain.
    pub fn excess_share(&self) -> f64 {
        let total = ndarray::aview1(&self.next_weights).sum();
        f64::from(self.common_variance) * dot(&self.next_weights, &self.next_weights) / f64::from(total)
    }

    fn load(&mut self, lattice: &Lattice, design: &Design, slopes: &[Slope]) {
        let rows = design.slopes.rows();
        refill(&mut self.residuals, rows, 0.0);
        refill(&mut self.noise_variances, rows, f32::INFINITY);
        refill(&mut self.coefficients, design.slopes.count(), 0.0);
        self.weighted.resize(rows, 0.0);
        self.next_weights.resize(rows, 0.0);
        self.rejected.clear();

        let slope = |node: usize| Some(slopes[lattice.nodes[node].place]).filter(Slope::is_measured);
        let nodes = lattice.nodes.len();
        let typical_sigma = typical(nodes, |node| slope(node).map(|s| s.sigma[0].abs())).max(0.0);
        let values = (0..nodes).filter_map(slope).map(|s| s.value[0].abs().max(s.value[1].abs()));
        let scale = values.fold(typical_sigma.max(1e-30), f32::max);
        // No weight may dwarf the rest, nor claim more than the slopes' rounding allows.
        let least_variance = (0.03 * typical_sigma / scale).max(1e-6).powi(2);
        self.measured = 0;
        for (node, slope) in (0..nodes).filter_map(|node| Some((node, slope(node)?))) {
            self.measured += 1;
            for axis in 0..2 {
                self.residuals[2 * node + axis] = slope.value[axis] / scale;
                self.noise_variances[2 * node + axis] = (slope.sigma[axis] / scale).powi(2).clamp(least_variance, 1e12);
            }
        }
        self.scale = scale.into();
        self.variances.clone_from(&self.noise_variances);
        self.weights.clear();
        self.weights.extend(self.variances.iter().map(|variance| variance.recip()));
    }

    fn correct(&mut self, design: &Design, factors: &Cholesky) {
        for ((weighted, weight), residual) in self.weighted.iter_mut().zip(&self.weights).zip(&self.residuals) {
            *weighted = weight * residual;
        }
        design.slopes.transposed_product(&self.weighted, &mut self.correction);
        factors.solve(&mut self.correction);
        design.slopes.add_product(-1.0, &self.correction, &mut self.residuals);
        self.coefficients.iter_mut().zip(&self.correction).for_each(|(c, step)| *c += step);
    }

    fn add_rim_variances(&mut self, design: &Design) {
        refill(&mut self.rim_errors, design.rim_errors.rows(), 0.0);
        design.rim_errors.add_product(
            1.0,
            &self.coefficients[design.nuisances..][..design.rim_errors.count()],
            &mut self.rim_errors,
        );
        for (node, [x, y]) in design.rim_nodes.iter().zip(self.rim_errors.as_chunks().0) {
            for row in [2 * node, 2 * node + 1] {
                self.variances[row] = self.noise_variances[row] + x * x + y * y;
            }
        }
    }

    /// Finds the common variance by Newton's method on `1/χ²`, which is nearly linear in it.
    fn find_next_weights(&mut self) {
        let freedom = self.degrees_of_freedom().max(1.0);
        self.common_variance = 0.0;
        let mut chi_square = self.weigh();
        self.reduced_chi_square = chi_square / freedom;
        if chi_square < freedom + 3.0 * (2.0 * freedom).sqrt() {
            return;
        }
        for _ in 0..30 {
            let fall = dot(&self.weighted, &self.weighted);
            self.common_variance += ((chi_square / freedom - 1.0) * chi_square / fall) as f32;
            chi_square = self.weigh();
            if chi_square < 1.01 * freedom {
                break;
            }
        }
    }

    /// Sets the next weights, and returns χ² under them.
    fn weigh(&mut self) -> f64 {
        let common = self.common_variance;
        let outputs = self.next_weights.iter_mut().zip(&mut self.weighted);
        let rows = outputs.zip(self.variances.iter().zip(&self.residuals));
        dispatch(
            #[inline(always)]
            || {
                for ((weight, weighted), (variance, residual)) in rows {
                    *weight = (variance + common).recip();
                    *weighted = *weight * residual;
                }
            },
        );
        dot(&self.weighted, &self.residuals)
    }

    fn settled(&self) -> bool {
        let pairs = self.weights.iter().zip(&self.next_weights);
        pairs.fold(true, |all, (&a, &b)| all & (a <= SETTLED_RATIO * b) & (b <= SETTLED_RATIO * a))
    }

    /// Drops gross outliers, and says whether there were any.
    fn reject(&mut self, lattice: &Lattice, design: &Design, factors: &Cholesky) -> bool {
        let found = outliers::find(self, lattice, design, factors);
        for row in found.iter().flat_map(|node| [2 * node, 2 * node + 1]) {
            (self.noise_variances[row], self.variances[row]) = (f32::INFINITY, f32::INFINITY);
            self.next_weights[row] = 0.0;
        }
        self.measured -= found.len();
        self.rejected.extend(&found);
        !found.is_empty()
    }

    /// A misplaced edge moves the light of all the lenslets along it together, so that does not average down.
    fn find_edge_variances(&mut self, design: &Design, factors: &Cholesky) {
        refill(&mut self.edge_variances, self.coefficients.len(), 0.0);
        for moves in &design.edge_moves {
            self.weighted.fill(0.0);
            for ((node, errors), share) in design.rim_nodes.iter().zip(self.rim_errors.as_chunks::<2>().0).zip(moves) {
                (0..2).for_each(|axis| {
                    self.weighted[2 * node + axis] = self.weights[2 * node + axis] * errors[axis] * share
                });
            }
            design.slopes.transposed_product(&self.weighted, &mut self.correction);
            factors.solve(&mut self.correction);
            self.edge_variances.iter_mut().zip(&self.correction).for_each(|(sum, change)| *sum += change * change);
        }
    }

    fn find_errors(&mut self, factors: &Cholesky) -> Option<()> {
        let covariance = factors.inverse();
        // The factors are of the previous weights: allow for their last small change.
        let total = |weights: &[f32]| f64::from(ndarray::aview1(weights).sum());
        let change = total(&self.weights) / total(&self.next_weights);
        self.coefficient_variances.clear();
        self.coefficient_variances.extend(covariance.diag().iter().map(|variance| variance * change));
        let mut diagonals = self.coefficient_variances.iter().zip(self.gram.diag());
        diagonals.all(|(variance, alone)| variance * alone < MOST_INFLATION).then_some(())
    }
}

/// The median of an even sample of the nodes that have a value; NaN if none has.
pub(super) fn typical(nodes: usize, value: impl Fn(usize) -> Option<f32>) -> f32 {
    let mut sample = [0.0; 255];
    let values = (0..nodes).step_by(nodes.div_ceil(sample.len()).max(1)).filter_map(value);
    let count = sample.iter_mut().zip(values).map(|(slot, value)| *slot = value.into()).count();
    median(&mut sample[..count]) as f32
}

pub(super) fn refill<T: Copy>(values: &mut Vec<T>, len: usize, value: T) {
    values.clear();
    values.resize(len, value);
}
