//! Plane vectors, quantiles and least squares in a handful of unknowns.

use strehl_compute::linalg::SmallCholesky;
use strehl_compute::stats;

/// `[x, y]`.
pub(super) type Point = [f64; 2];

/// A Gaussian's full width at half maximum over its σ.
pub(super) const FWHM_PER_SIGMA: f64 = 2.354_820_045;

pub(super) fn add(a: Point, b: Point) -> Point {
    [a[0] + b[0], a[1] + b[1]]
}

pub(super) fn sub(a: Point, b: Point) -> Point {
    [a[0] - b[0], a[1] - b[1]]
}

pub(super) fn scaled(a: Point, factor: f64) -> Point {
    [a[0] * factor, a[1] * factor]
}

pub(super) fn dot(a: Point, b: Point) -> f64 {
    a[0] * b[0] + a[1] * b[1]
}

pub(super) fn cross(a: Point, b: Point) -> f64 {
    a[0] * b[1] - a[1] * b[0]
}

pub(super) fn length(a: Point) -> f64 {
    dot(a, a).sqrt()
}

pub(super) fn mean(points: impl Iterator<Item = Point>) -> Point {
    let (sum, count) = points.fold(([0.0; 2], 0.0), |(sum, n), p| (add(sum, p), n + 1.0));
    scaled(sum, 1.0 / count)
}

/// [`stats::quantile`] of an iterator, but 0 when it is empty.
pub(super) fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values = Vec::from_iter(values);
    if values.is_empty() { 0.0 } else { stats::quantile(&mut values, share) }
}

pub(super) fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    quantile(values, 0.5)
}

/// The σ of zero-mean normal values, from their median magnitude.
pub(super) fn robust_sigma(values: impl IntoIterator<Item = f64>) -> f64 {
    1.4826 * median(values.into_iter().map(f64::abs))
}

/// `count` pixels spread evenly over a frame by the R2 sequence, which beats with no lattice.
pub(super) fn sample_pixels(width: usize, height: usize, count: u32) -> impl Iterator<Item = (usize, usize)> {
    let along = |n: u32, stride: u32, size: usize| ((u64::from(n.wrapping_mul(stride)) * size as u64) >> 32) as usize;
    (0..count).map(move |n| (along(n, 0xC13F_A9A9, width), along(n, 0x91E1_0DA5, height)))
}

/// At most about `count` of `items`, evenly spaced.
pub(super) fn thinned<T>(items: &[T], count: usize) -> impl Iterator<Item = &T> + Clone {
    items.iter().step_by(items.len().div_ceil(count).max(1))
}

/// The normal equations of a weighted linear fit in `N` unknowns.
pub(super) struct LeastSquares<const N: usize> {
    matrix: [[f64; N]; N],
    right: [f64; N],
}

impl<const N: usize> LeastSquares<N> {
    pub fn new() -> Self {
        Self { matrix: [[0.0; N]; N], right: [0.0; N] }
    }

    /// Adds the equation `terms · unknowns = value`.
    pub fn add(&mut self, terms: [f64; N], value: f64, weight: f64) {
        for (row, term) in terms.iter().enumerate() {
            self.right[row] += weight * term * value;
            for (entry, other) in self.matrix[row].iter_mut().zip(terms) {
                *entry += weight * term * other;
            }
        }
    }

    /// Solves with `ridge` added to the diagonal, which holds undetermined unknowns at zero.
    pub fn solve(&self, ridge: f64) -> [f64; N] {
        self.factors(ridge).map_or([0.0; N], |factors| factors.solve(self.right))
    }

    /// The unknowns' variances, where an equation of unit weight has unit variance.
    pub fn variances(&self, ridge: f64) -> [f64; N] {
        let factors = self.factors(ridge);
        std::array::from_fn(|row| factors.map_or(ridge.recip(), |factors| factors.inverse_row(row)[row]))
    }

    fn factors(&self, ridge: f64) -> Option<SmallCholesky<N>> {
        let mut matrix = self.matrix;
        (0..N).for_each(|row| matrix[row][row] += ridge);
        SmallCholesky::new(&matrix)
    }
}
