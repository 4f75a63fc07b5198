//! The spot model: a physical shape, and a learned correction where that is not enough.

use std::f64::consts::{LN_2, PI};

use ndarray::{Array2, s};
use serde::{Deserialize, Serialize};

use crate::filter::filter;
use crate::profile::Profile;

/// Spline nodes across a spot's half maximum, at the least. They leave errors near 2 × 10⁻⁴ of the peak.
const NODES_PER_FWHM: f64 = 6.5;
/// A square lenslet's wings, the strongest, are under 3 × 10⁻⁴ of the peak beyond 22 FWHM.
const MOST_NODES_FROM_CENTRE: usize = 150;

/// A spot under this FWHM is undersampled.
pub(crate) const UNDERSAMPLED_PX: f64 = 1.6;

/// A family of spot shapes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Shape {
    /// `exp(−r²)`.
    Gaussian,
    /// `(1 + r²)^−β`, as seeing gives.
    Moffat {
        /// The power of the wings, above 1.
        beta: f64,
    },
    /// The Airy pattern, `(2 J₁(r)/r)²`.
    RoundLenslet,
    /// `sinc²(x) sinc²(y)`.
    SquareLenslet,
}

impl Shape {
    /// A short name for people.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gaussian => "Gaussian",
            Self::Moffat { .. } => "Moffat",
            Self::RoundLenslet => "round lenslet",
            Self::SquareLenslet => "square lenslet",
        }
    }

    /// The FWHM in units of λf/D, for the two diffraction patterns.
    pub fn fwhm_per_diffraction_width(self) -> Option<f64> {
        match self {
            Self::RoundLenslet => Some(1.028_994),
            Self::SquareLenslet => Some(0.885_893),
            _ => None,
        }
    }

    /// The most that the intensity is, as a share of the peak, beyond `fwhms` from the centre.
    pub(crate) fn envelope(self, fwhms: f64) -> f64 {
        let phase = PI * fwhms * self.fwhm_per_diffraction_width().unwrap_or(1.0);
        match self {
            Self::RoundLenslet => 8.0 / (PI * phase.powi(3)),
            Self::SquareLenslet => phase.powi(-2),
            _ => {
                let mut values = [0.0; 2];
                self.sample([0.0; 2], [fwhms, 0.0], &mut values);
                values[1] / values[0]
            }
        }
    }

    /// The intensity of a spot of unit flux and unit FWHM, at even steps along a line.
    fn sample(self, first: [f64; 2], step: [f64; 2], values: &mut [f64]) {
        let place = |index: usize| [first[0] + index as f64 * step[0], first[1] + index as f64 * step[1]];
        let mut radial = |intensity: &dyn Fn(f64) -> f64| {
            for (index, value) in values.iter_mut().enumerate() {
                *value = intensity(place(index)[0].powi(2) + place(index)[1].powi(2));
            }
        };
        let phase = PI * self.fwhm_per_diffraction_width().unwrap_or(1.0);
        match self {
            Self::Gaussian => {
                let scale = 4.0 * LN_2;
                radial(&|r2| if scale * r2 < 40.0 { scale / PI * (-scale * r2).exp() } else { 0.0 });
            }
            Self::Moffat { beta } => {
                let scale = 4.0 * (beta.recip().exp2() - 1.0);
                radial(&|r2| (beta - 1.0) * scale / PI * (1.0 + scale * r2).powf(-beta));
            }
            Self::RoundLenslet => radial(&|r2| {
                let r = (phase * r2.sqrt()).max(1e-9);
                (phase * libm::j1(r) / r).powi(2) / PI
            }),
            Self::SquareLenslet => {
                // Even steps turn each sine through one angle, which spares computing it.
                let (mut turning, turn) = (first.map(|t| (phase * t).sin_cos()), step.map(|t| (phase * t).sin_cos()));
                for (index, value) in values.iter_mut().enumerate() {
                    let sinc = |axis: usize| match phase * place(index)[axis] {
                        t if t.abs() < 1e-4 => 1.0,
                        t => turning[axis].0 / t,
                    };
                    *value = (phase / PI * sinc(0) * sinc(1)).powi(2);
                    for ((sin, cos), (by_sin, by_cos)) in turning.iter_mut().zip(turn) {
                        (*sin, *cos) = (*sin * by_cos + *cos * by_sin, *cos * by_cos - *sin * by_sin);
                    }
                }
            }
        }
    }
}

/// What a learned spot adds to its physical shape.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Correction {
    /// The distance between nodes in x and y.
    pub spacing_px: [f64; 2],
    /// The flux of each quadratic B-spline, by rows. The sides are odd, with the spot in the middle.
    pub nodes: Vec<Vec<f32>>,
}

/// The light of a typical spot, before the pixels sample it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SpotModel {
    /// The family.
    pub shape: Shape,
    /// The shape's two axes as `[x, y]` vectors, each one FWHM long.
    pub axes_px: [[f64; 2]; 2],
    /// Absent when the physical shape fits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub learned: Option<Correction>,
}

impl SpotModel {
    /// A physical shape with its axes along the pixels.
    pub fn new(shape: Shape, fwhm_px: [f64; 2]) -> Self {
        let axes_px = [[fwhm_px[0], 0.0], [0.0, fwhm_px[1]]];
        Self { shape, axes_px, learned: None }
    }

    /// The physical shape's extent at half maximum along x and y.
    pub fn fwhm_px(&self) -> [f64; 2] {
        let [a, b] = self.axes_px;
        [a[0].hypot(b[0]), a[1].hypot(b[1])]
    }

    /// The FWHM of a round spot of the same area.
    pub fn mean_fwhm_px(&self) -> f64 {
        self.area_px().abs().sqrt()
    }

    /// The FWHM of cuts through the centre along x and y. It is less than the extent of a
    /// slanted spot, and sets how finely positions must be sampled.
    pub(crate) fn cut_fwhm_px(&self) -> [f64; 2] {
        let [x, y] = self.fwhm_px();
        [y, x].map(|other| self.area_px().abs() / other)
    }

    /// The standard deviation of a Gaussian like those cuts, the pixel's own width included.
    pub(crate) fn sigma_px(&self) -> [f64; 2] {
        self.cut_fwhm_px().map(|fwhm| (fwhm * fwhm / (8.0 * LN_2) + 1.0 / 12.0).sqrt())
    }

    /// Whether a spot centred on a pixel shows its place mostly through its wings, which a fit must then keep.
    pub(crate) fn is_undersampled(&self) -> bool {
        self.cut_fwhm_px().iter().any(|&fwhm| fwhm < UNDERSAMPLED_PX)
    }

    fn area_px(&self) -> f64 {
        let [a, b] = self.axes_px;
        a[0] * b[1] - a[1] * b[0]
    }

    /// The spline, out to `reach_px` from the centre in x and y.
    pub fn profile(&self, reach_px: [f64; 2]) -> Profile {
        let spacing = self.spacing_px();
        self.cut_off([0, 1].map(|axis| reach_px[axis] + 3.5 * spacing[axis]))
    }

    /// The spline of a spot whose light ends at `reach_px` from the centre in x and y.
    pub(crate) fn cut_off(&self, reach_px: [f64; 2]) -> Profile {
        let spacing = self.spacing_px();
        let half = [0, 1].map(|axis| ((reach_px[axis] / spacing[axis]) as usize).min(MOST_NODES_FROM_CENTRE));
        let mut nodes = self.physical_nodes(spacing, half);
        if let Some(learned) = &self.learned {
            add_centred(&mut nodes, &learned.nodes);
        }
        Profile::new(nodes.view(), spacing)
    }

    /// Whether the spot follows its family, but for a slight correction.
    pub fn is_nearly_physical(&self) -> bool {
        self.learned.as_ref().is_none_or(|Correction { spacing_px, nodes }| {
            let largest = nodes.iter().flatten().fold(0.0, |largest: f32, node| largest.max(node.abs()));
            let peak = spacing_px[0] * spacing_px[1] / (1.13 * self.area_px().abs());
            f64::from(largest) < 0.04 * peak
        })
    }

    /// The distance between the spline's nodes: a whole share of a pixel, unless the model was widened.
    pub(crate) fn spacing_px(&self) -> [f64; 2] {
        match &self.learned {
            Some(learned) => learned.spacing_px,
            None => self.cut_fwhm_px().map(|fwhm| (NODES_PER_FWHM / fwhm).ceil().recip()),
        }
    }

    /// The physical shape's B-spline coefficients, `half` nodes each side of the centre.
    pub(crate) fn physical_nodes(&self, spacing_px: [f64; 2], half: [usize; 2]) -> Array2<f64> {
        /// Turns samples into coefficients: `1 − δ²/8 + δ⁴/64`, with `δ²` the second difference.
        const SHARPEN: [f64; 5] = [1.0 / 64.0, -0.1875, 1.343_75, -0.1875, 1.0 / 64.0];
        let ([a, b], area) = (self.axes_px, self.area_px());
        let flux_per_node = spacing_px[0] * spacing_px[1] / area.abs();
        let [columns, rows] = half.map(|half| 2 * half + 5);
        let mut samples = vec![0.0; rows * columns];
        // Each row steps the shape's own coordinates evenly, and every shape is the same after half a turn.
        let step = [spacing_px[0] * b[1] / area, -spacing_px[0] * a[1] / area];
        for (row, values) in samples.chunks_exact_mut(columns).take(rows / 2 + 1).enumerate() {
            let (x, y) = (-((columns / 2) as f64) * spacing_px[0], (row as f64 - (rows / 2) as f64) * spacing_px[1]);
            self.shape.sample([(x * b[1] - y * b[0]) / area, (y * a[0] - x * a[1]) / area], step, values);
        }
        for node in 0..=samples.len() / 2 {
            samples[node] *= flux_per_node;
            samples[rows * columns - 1 - node] = samples[node];
        }
        let samples = Array2::from_shape_vec((rows, columns), samples).expect("one value a node");
        let nodes = filter(&samples, [&SHARPEN, &SHARPEN]);
        nodes.slice(s![2..rows - 2, 2..columns - 2]).as_standard_layout().into_owned()
    }

    /// The same spot, `factor` times as wide.
    pub fn widened(mut self, factor: f64) -> Self {
        self.axes_px = self.axes_px.map(|axis| axis.map(|part| part * factor));
        if let Some(learned) = &mut self.learned {
            learned.spacing_px = learned.spacing_px.map(|spacing| spacing * factor);
        }
        self
    }

    /// Names what makes this model unusable, as one edited by hand may be.
    pub(crate) fn fault(&self) -> Option<&'static str> {
        let mut widths = self.fwhm_px().into_iter().chain(self.cut_fwhm_px());
        if !widths.all(|fwhm| (0.2..=200.0).contains(&fwhm)) {
            return Some("the spot's FWHM must be from 0.2 to 200 px");
        }
        if matches!(self.shape, Shape::Moffat { beta } if !(beta > 1.0 && beta <= 1e3)) {
            return Some("a Moffat spot's beta must be above 1 and at most 1000");
        }
        let Correction { spacing_px, nodes } = self.learned.as_ref()?;
        let columns = nodes.first().map_or(0, Vec::len);
        let sound = nodes.len() % 2 == 1
            && columns % 2 == 1
            && nodes.iter().all(|row| row.len() == columns && row.iter().all(|node| node.abs() < 10.0))
            && spacing_px.iter().all(|spacing| (0.01..=10.0).contains(spacing));
        (!sound).then_some("a learned spot needs an odd number of equal, odd rows of finite nodes, 0.01 to 10 px apart")
    }
}

/// Adds `part` where it overlaps `grid`, centre on centre.
pub(crate) fn add_centred(grid: &mut Array2<f64>, part: &[Vec<f32>]) {
    let (rows, columns) = grid.dim();
    for (row, values) in part.iter().enumerate() {
        for (column, &value) in values.iter().enumerate() {
            let row = (row + rows / 2).wrapping_sub(part.len() / 2);
            let column = (column + columns / 2).wrapping_sub(values.len() / 2);
            if let Some(node) = grid.get_mut((row, column)) {
                *node += f64::from(value);
            }
        }
    }
}
