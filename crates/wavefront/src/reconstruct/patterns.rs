//! Measures how much of some known patterns the slopes hold besides the modes.
//!
//! With `P` the patterns, `r` the fit's residuals and `B = AᵀWP`, the amplitudes solve
//! `(PᵀWP − Bᵀ(AᵀWA)⁻¹B + 1) a = PᵀW r`. The 1 is a prior of one unit on each.

use strehl_compute::linalg::SmallCholesky;

use super::columns::dot;
use super::{Reconstructor, Scratch};

/// A pattern is measured only if the modes cannot mimic this share of it.
const LEAST_DISTINCT: f64 = 0.7;
/// The amplitudes must lower χ² by this much for each pattern. Chance does so for eight once in 10⁴.
const LEAST_CHI_SQUARE: f64 = 4.0;

impl Reconstructor {
    /// The amplitudes in the slopes that `scratch` was last run on, if they are significant.
    /// `pattern(lenslet)` gives each one's x and y slope there.
    pub(crate) fn amplitudes<const K: usize>(
        &self,
        scratch: &Scratch,
        pattern: impl Fn(usize) -> [[f32; 2]; K],
    ) -> Option<[f64; K]> {
        let (fit, factors) = (&scratch.fit, scratch.fit.factors()?);
        // Each as √W P, in the fit's scale.
        let roots: Vec<f32> = fit.weights.iter().map(|weight| weight.sqrt()).collect();
        let mut columns: [Vec<f32>; K] = std::array::from_fn(|_| vec![0.0; roots.len()]);
        for (node, rows) in self.lattice.nodes.iter().zip((0..).step_by(2)).filter(|(_, row)| roots[*row] > 0.0) {
            for (column, slope) in columns.iter_mut().zip(pattern(node.place)) {
                (0..2).for_each(|axis| column[rows + axis] = roots[rows + axis] * slope[axis] / fit.scale as f32);
            }
        }
        let weighted = |values: &[f32]| Vec::from_iter(values.iter().zip(&roots).map(|(value, root)| value * root));
        let overlaps = columns.each_ref().map(|column| {
            let mut overlap = Vec::new();
            self.design.slopes.transposed_product(&weighted(column), &mut overlap);
            overlap
        });
        let mut information = [[0.0; K]; K];
        let mut is_distinct = [false; K];
        for (i, row) in information.iter_mut().enumerate() {
            let mut mimic = overlaps[i].clone();
            factors.solve(&mut mimic);
            for j in 0..=i {
                let mimicked: f64 = mimic.iter().zip(&overlaps[j]).map(|(a, b)| a * b).sum();
                row[j] = dot(&columns[i], &columns[j]) - mimicked;
            }
            is_distinct[i] = row[i] > LEAST_DISTINCT * dot(&columns[i], &columns[i]);
            (0..=i).filter(|&j| !(is_distinct[i] && is_distinct[j])).for_each(|j| row[j] = 0.0);
            row[i] += 1.0;
        }
        let residuals = weighted(&fit.residuals);
        let projections = std::array::from_fn(|i| if is_distinct[i] { dot(&columns[i], &residuals) } else { 0.0 });
        let amplitudes = SmallCholesky::new(&information)?.solve(projections);
        let fall: f64 = amplitudes.iter().zip(projections).map(|(a, b)| a * b).sum();
        (fall > LEAST_CHI_SQUARE * K as f64).then_some(amplitudes)
    }
}
