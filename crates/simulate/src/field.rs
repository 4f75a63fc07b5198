//! Spots of one shape at known positions, integrated over pixels.
//!
//! The shape's running integral `C(x, y) = ∫∫ density` is tabulated once. A pixel's light is the
//! difference of `C` at its four corners, found by cubic interpolation to about 10⁻⁵ of the peak.
//! The same table serves every width, since widening a spot only moves the corners.

use ndarray::{Array2, Array3, Axis, Zip};
use rand::RngExt;
use rayon::prelude::*;

use crate::error::SimulateError;
use crate::random::stream;
use crate::shape::SpotShape;
use crate::stamp::Stamp;
use crate::wavefront::Samples;

/// Spots drawn between additions to the frame, which bounds the memory held in stamps.
const BATCH: usize = 512;

/// One spot's truth.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Spot {
    /// The column of its centre of gravity; the first pixel's centre is 0.
    pub x: f64,
    /// The row of its centre of gravity.
    pub y: f64,
    /// Its whole light, wings included.
    pub flux_e: f64,
    /// Its width relative to the renderer's shape.
    pub width: f64,
}

impl Spot {
    /// A spot of the shape's own width.
    pub fn new(x: f64, y: f64, flux_e: f64) -> Self {
        Self { x, y, flux_e, width: 1.0 }
    }
}

/// A rectangle of pixels.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Cell {
    /// Its first `[column, row]`, which may be off the frame.
    pub corner: [i64; 2],
    /// Its width and height.
    pub size: [usize; 2],
}

impl Cell {
    /// The cell of the given width and height whose middle is nearest the spot.
    pub fn around(spot: &Spot, size: [usize; 2]) -> Self {
        let first = |at: f64, size: usize| (at - 0.5 * (size as f64 - 1.0)).round() as i64;
        Self { corner: [first(spot.x, size[0]), first(spot.y, size[1])], size }
    }
}

/// Square cells that tile a frame, with one spot near the middle of each.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct SpotGrid {
    /// Cells along each side of the frame.
    pub lenslets: usize,
    /// Pixels along each side of a cell.
    pub cell_px: usize,
    /// Each spot's light.
    pub flux_e: f64,
    /// Spots lie evenly within this distance of their cell's middle, along x and along y.
    pub jitter_px: f64,
    /// Widths lie evenly within this share of the shape's own.
    pub width_spread: f64,
}

impl SpotGrid {
    /// The frame's width and height.
    pub fn frame_size(&self) -> [usize; 2] {
        [self.lenslets * self.cell_px; 2]
    }

    /// The cells, row by row.
    pub fn cells(&self) -> impl Iterator<Item = Cell> {
        let Self { lenslets, cell_px, .. } = *self;
        (0..lenslets * lenslets).map(move |index| Cell {
            corner: [index % lenslets, index / lenslets].map(|at| (at * cell_px) as i64),
            size: [cell_px; 2],
        })
    }

    /// One random spot for each cell, in the same order.
    pub fn spots(&self, seed: u64) -> Vec<Spot> {
        let mut rng = stream(seed, 0);
        let mut within = |limit: f64| limit * rng.random_range(-1.0..1.0);
        let middle = 0.5 * (self.cell_px as f64 - 1.0);
        self.cells()
            .map(|cell| {
                let [x, y] = cell.corner.map(|first| first as f64 + middle + within(self.jitter_px));
                Spot { x, y, flux_e: self.flux_e, width: 1.0 + within(self.width_spread) }
            })
            .collect()
    }
}

/// Draws spots of one shape. Endless wings are drawn to 6 FWHM or 12 pixels, whichever is further.
#[derive(Debug, Clone)]
pub struct SpotRenderer {
    /// The table's knots along x and y, in pixels from the spot.
    knots: [Samples; 2],
    /// `C` at the knots, as `[y, x]`.
    integral: Array2<f64>,
}

impl SpotRenderer {
    /// Checks the shape and tabulates it, in a few milliseconds.
    pub fn new(shape: SpotShape) -> Result<Self, SimulateError> {
        shape.validate()?;
        let (sin, cos) = shape.angle_deg.to_radians().sin_cos();
        let [long, short] = shape.fwhm_px;
        let knots = [(cos, sin), (sin, cos)].map(|(along, across)| {
            let shadow_px = (long * along).hypot(short * across);
            let reach_px = shape.profile.extent().map_or((6.0 * shadow_px).max(12.0), |fwhm| fwhm * shadow_px);
            let detail_px = shape.profile.detail() / (along / long).hypot(across / short);
            // Interpolation errs by step⁴ / detail³ of the peak, so this holds the error constant.
            let step_px = detail_px.powf(0.75) / 20.0;
            Samples::across(2.0 * reach_px, (2.0 * reach_px / step_px).ceil() as usize)
        });
        let density = shape.density();
        let values: Vec<f64> = (0..knots[1].count)
            .into_par_iter()
            .flat_map_iter(|row| {
                let (density, y) = (&density, knots[1].at(row));
                knots[0].iter().map(move |x| density(x, y))
            })
            .collect();
        let mut integral = Array2::from_shape_vec((knots[1].count, knots[0].count), values).expect("one value a knot");
        accumulate(&mut integral, Axis(1), knots[0].step);
        accumulate(&mut integral, Axis(0), knots[1].step);
        Ok(Self { knots, integral })
    }

    /// Expected electrons in a frame of `[width, height]` pixels, as `[row, column]`.
    pub fn render(&self, spots: &[Spot], [width, height]: [usize; 2]) -> Array2<f32> {
        let mut frame = Array2::zeros((height, width));
        for batch in spots.chunks(BATCH) {
            let stamps: Vec<_> = batch.par_iter().map(|spot| self.stamp(spot, [width, height])).collect();
            for stamp in stamps {
                stamp.add_to(frame.view_mut());
            }
        }
        frame
    }

    /// Each spot alone in its own window of `[width, height]` pixels, as `[spot, row, column]`.
    /// Positions are measured from the centre of the window's first pixel.
    pub fn cutouts(&self, spots: &[Spot], [width, height]: [usize; 2]) -> Array3<f32> {
        let mut stack = Array3::zeros((spots.len(), height, width));
        for (window, spot) in stack.outer_iter_mut().zip(spots) {
            self.stamp(spot, [width, height]).add_to(window);
        }
        stack
    }

    /// The part of the spot that falls on the frame.
    fn stamp(&self, spot: &Spot, frame_size: [usize; 2]) -> Stamp {
        let [columns, rows] = [0, 1].map(|axis| {
            let (at, reach) = ([spot.x, spot.y][axis], -self.knots[axis].first * spot.width);
            let [first, end] = [at - reach + 0.5, at + reach + 1.5].map(|edge| (edge as usize).min(frame_size[axis]));
            first..end
        });
        let cell = Cell { corner: [columns.start as i64, rows.start as i64], size: [columns.len(), rows.len()] };
        let electrons = self.shares(spot, cell).mapv(|share| (spot.flux_e * share.max(0.0)) as f32);
        Stamp { corner: cell.corner, electrons }
    }

    /// The share of the spot's flux in each pixel of the cell.
    pub(crate) fn shares(&self, spot: &Spot, cell: Cell) -> Array2<f64> {
        let [columns, rows] = [0, 1].map(|axis| {
            let first_edge = cell.corner[axis] as f64 - 0.5 - [spot.x, spot.y][axis];
            let edges = (0..=cell.size[axis]).map(|edge| (first_edge + edge as f64) / spot.width);
            edges.map(|at| cubic_weights(self.knots[axis], at)).collect::<Vec<_>>()
        });
        let table = self.integral.as_slice().expect("the table is in row order");
        let stride = self.knots[0].count;
        let mut corners = Vec::with_capacity(rows.len() * columns.len());
        for &(row, y_weights) in &rows {
            let lines: [&[f64]; 4] = std::array::from_fn(|line| &table[(row + line) * stride..][..stride]);
            corners.extend(columns.iter().map(|&(column, x_weights)| {
                let mut blend = [0.0; 4];
                for (line, weight) in lines.iter().zip(y_weights) {
                    for (sum, value) in blend.iter_mut().zip(&line[column..column + 4]) {
                        *sum += weight * value;
                    }
                }
                (blend[0] * x_weights[0] + blend[2] * x_weights[2])
                    + (blend[1] * x_weights[1] + blend[3] * x_weights[3])
            }));
        }
        let corners = Array2::from_shape_vec((rows.len(), columns.len()), corners).expect("one value a corner");
        let (head, tail) = (ndarray::Slice::from(..-1), ndarray::Slice::from(1..));
        let corner = |rows, columns| corners.slice(ndarray::s![rows, columns]);
        Zip::from(corner(head, head))
            .and(corner(head, tail))
            .and(corner(tail, head))
            .and(corner(tail, tail))
            .map_collect(|first, right, below, last| (last - below) - (right - first))
    }
}

/// Replaces samples by their running integral: the trapezoid rule with the Euler-Maclaurin end correction.
fn accumulate(table: &mut Array2<f64>, axis: Axis, step: f64) {
    for mut lane in table.lanes_mut(axis) {
        let values = lane.to_vec();
        let at = |index: usize, shift: isize| values[index.saturating_add_signed(shift).min(values.len() - 1)];
        let mut before = 0.0;
        for (index, integral) in lane.iter_mut().enumerate() {
            let slope = (8.0 * (at(index, 1) - at(index, -1)) - (at(index, 2) - at(index, -2))) / 12.0;
            *integral = step * (before + 0.5 * values[index] - slope / 12.0);
            before += values[index];
        }
    }
}

/// The first of the four knots around `at`, and their Lagrange weights. Beyond the table, its edge.
fn cubic_weights(knots: Samples, at: f64) -> (usize, [f64; 4]) {
    let place = ((at - knots.first) / knots.step).clamp(1.0, (knots.count - 3) as f64);
    let knot = (place as usize).max(1);
    let t = place - knot as f64;
    let (before, after, beyond) = (t + 1.0, t - 1.0, t - 2.0);
    let weights = [
        -t * after * beyond / 6.0,
        before * after * beyond / 2.0,
        -before * t * beyond / 2.0,
        before * t * after / 6.0,
    ];
    (knot - 1, weights)
}
