//! Removes a background that slopes or is striped, frame by frame.
//!
//! The fit gives each spot its own level, but a slope or a stripe across the window looks like a
//! shift. Both are measured between the spots, over far more pixels than one window has: the
//! background is a bilinear surface, plus an offset for each row and each column.

use ndarray::Array2;
use serde::{Deserialize, Serialize};
use strehl_compute::dispatch;
use strehl_compute::linalg::SmallCholesky;
use strehl_compute::stats::{median_and_spread, quantile};

use crate::calibration::{Calibration, Layout, Lenslet, Walls};
use crate::design::Exposure;
use crate::image::{Image, widen, with_pixels};
use crate::model::Shape;
use crate::robust::middle;
use crate::spots::SpotsMut;
use crate::window::nearest;

/// The surface's nodes are this many cells apart, so that its noise adds under 1% to a variance.
const BLOCK_CELLS: f64 = 2.0;
/// Stamps of the spot in one pixel, along each axis.
const PHASES: usize = 3;
/// The share by which the stamps' light may be wrong.
const STAMP_ERROR: f32 = 0.2;
/// Pixels beyond this squared residual, in their standard errors, are left out of the means.
const OUTLIER_CHI2: f32 = 14.0;
/// Pixels in each first median.
const MEDIAN_SAMPLES: usize = 41;
/// A pattern is removed when it adds this share to the positions' variance.
const WORTH_REMOVING: f64 = 0.05;
/// So are stripes that add this share to the variance of a row's mean position.
const SHARED_STRIPE: f64 = 0.3;
/// Glare is removed when its shifts add this much to χ² over all spots, and it shows at this many σ.
const GLARE_CHI2: f64 = 3.0;
const GLARE_SIGMAS: f64 = 4.0;

/// The patterns that a background holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BackgroundPattern {
    /// It slopes or curves enough to move spots.
    pub uneven: bool,
    /// Each row has an offset of its own.
    pub row_stripes: bool,
    /// Each column has an offset of its own.
    pub column_stripes: bool,
}

impl BackgroundPattern {
    pub(crate) const ALL: Self = Self { uneven: true, row_stripes: true, column_stripes: true };

    /// Whether frames need flattening before the fit.
    pub fn any(self) -> bool {
        self != Self::default()
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Flattener {
    size: [usize; 2],
    spots: usize,
    /// Whether to remove column stripes, and row stripes.
    stripes: [bool; 2],
    stamps: Vec<Array2<f32>>,
    walls: Option<Walls>,
    /// For each column, and each row: the surface's node before it, and the way to the next.
    between_nodes: [Vec<(usize, f32)>; 2],
    nodes: [usize; 2],
    /// The pixels that each first median is taken of, with typical spots' light in them: for each
    /// node, then each column and each row that is striped.
    probes: Vec<Vec<([u16; 2], f32)>>,
    /// The lattice's period along x and y, in whole pixels.
    period: [usize; 2],
    floor: f32,
    per_count: f32,
    saturation: f32,
}

/// The flattener's memory, which holds the flattened frame and the patterns found.
#[derive(Clone, Debug)]
pub(crate) struct FlattenerSpace {
    frame: Vec<f32>,
    /// The spots' light.
    light: Vec<f32>,
    surface: Vec<f32>,
    /// The offset of each column, and of each row.
    offsets: [Vec<f32>; 2],
    /// Weighted sums of residuals and of weights, for each column.
    sums: [Vec<f32>; 2],
}

impl FlattenerSpace {
    pub fn frame(&self) -> &[f32] {
        &self.frame
    }
}

impl Flattener {
    pub fn new(layout: &Layout, calibration: &Calibration, pattern: BackgroundPattern) -> Self {
        let (cell, fwhm) = (layout.cell_px(), calibration.model.fwhm_px());
        let cells = match (calibration.wings_overlap, calibration.walls) {
            (true, _) => 1.5,
            (false, Some(_)) => 0.75,
            (false, None) => 0.5,
        };
        let wings = if calibration.model.shape == Shape::Gaussian {
            2.0
        } else if calibration.noise.misfit > 0.01 {
            3.0
        } else {
            6.0
        };
        let reach = [0, 1].map(|axis| (cells * cell[axis]).min(wings * fwhm[axis]).ceil());
        let profile = calibration.model.profile(reach);
        let stamps = (0..PHASES * PHASES).map(|phase| {
            let along = [phase % PHASES, phase / PHASES];
            let centre = [0, 1].map(|axis| reach[axis] + (along[axis] as f64 + 0.5) / PHASES as f64 - 0.5);
            profile.light(centre, 1.0, reach.map(|reach| 2 * reach as usize + 1)).mapv(|light| light as f32)
        });
        let nodes = [0, 1]
            .map(|axis| ((layout.size[axis] as f64 / (BLOCK_CELLS * cell[axis]).max(16.0)).round() as usize).max(2));
        let between_nodes = [0, 1].map(|axis| {
            let place = |pixel: usize| (pixel as f32 + 0.5) * nodes[axis] as f32 / layout.size[axis] as f32 - 0.5;
            let split = |place: f32| {
                let before = (place as usize).min(nodes[axis] - 2);
                (before, place - before as f32)
            };
            (0..layout.size[axis]).map(place).map(split).collect()
        });
        let mut flattener = Self {
            size: layout.size,
            spots: layout.lenslets.len(),
            stripes: [pattern.column_stripes, pattern.row_stripes],
            stamps: stamps.collect(),
            walls: calibration.walls,
            between_nodes,
            nodes,
            probes: Vec::new(),
            period: cell.map(|side| side.round() as usize),
            floor: calibration.noise.floor.max((1e-5 * calibration.flux_adu).powi(2)) as f32,
            per_count: calibration.noise.per_count as f32,
            saturation: calibration.saturation_adu.map_or(f32::INFINITY, |level| level as f32),
        };
        let mut light = vec![0.0; layout.size[0] * layout.size[1]];
        let typical = |lenslet: &Lenslet| [lenslet.position_px[0], lenslet.position_px[1], calibration.flux_adu];
        flattener.draw(layout.lenslets.iter().map(|lenslet| typical(lenslet).map(|part| part as f32)), &mut light);
        let lines = (0..2).filter(|&axis| flattener.stripes[axis]).flat_map(|axis| {
            (0..layout.size[axis])
                .map(move |line| [0, 1].map(|other| if other == axis { line..line + 1 } else { 0..layout.size[other] }))
        });
        let blocks = (0..nodes[0] * nodes[1]).map(|node| flattener.block(node)).chain(lines);
        flattener.probes = blocks.map(|block| flattener.dark_pixels(block, &light)).collect();
        flattener
    }

    pub fn space(&self) -> FlattenerSpace {
        let [columns, rows] = self.size;
        FlattenerSpace {
            frame: vec![0.0; columns * rows],
            light: vec![0.0; columns * rows],
            surface: vec![0.0; self.nodes[0] * self.nodes[1]],
            offsets: self.size.map(|side| vec![0.0; side]),
            sums: [vec![0.0; columns], vec![0.0; columns]],
        }
    }

    /// Flattens `image` by medians between the spots' usual places.
    pub fn begin(&self, image: &Image, space: &mut FlattenerSpace) {
        let mut probes = self.probes.iter();
        let mut median = |known: &dyn Fn(usize, usize) -> f32| {
            let (mut samples, mut count) = ([0.0; MEDIAN_SAMPLES], 0);
            for &([column, row], light) in probes.next()? {
                samples[count] =
                    image.at(0, [column as i32, row as i32]) - light - known(column as usize, row as usize);
                count += usize::from(samples[count].is_finite());
            }
            middle(&mut samples[..count])
        };
        space.surface.fill_with(|| median(&|_, _| 0.0).unwrap_or(f32::NAN));
        let known = space.surface.iter().filter(|level| level.is_finite());
        let mean = known.clone().sum::<f32>() / known.count().max(1) as f32;
        space.surface.iter_mut().filter(|level| !level.is_finite()).for_each(|level| *level = mean);
        let surface = |column: usize, row: usize| {
            self.surface_at(&space.surface, self.between_nodes[0][column], self.between_nodes[1][row])
        };
        let [columns, rows] = &mut space.offsets;
        columns.fill_with(|| self.stripes[0].then(|| median(&surface)).flatten().unwrap_or(0.0));
        let with_columns = |column: usize, row: usize| surface(column, row) + columns[column];
        rows.fill_with(|| self.stripes[1].then(|| median(&with_columns)).flatten().unwrap_or(0.0));
        self.subtract(image, space);
    }

    /// Improves on [`Self::begin`] by clipped means, with the spots' measured x, y and flux.
    pub fn refine(&self, image: &Image, [x, y, flux]: [&[f32]; 3], space: &mut FlattenerSpace) {
        self.draw(x.iter().zip(y).zip(flux).map(|((&x, &y), &flux)| [x, y, flux]), &mut space.light);
        let [columns, rows] = self.size;
        let mean = |sums: &[Vec<f32>; 2], columns: std::ops::Range<usize>| {
            let [residuals, weights] = [0, 1].map(|part| sums[part][columns.clone()].iter().sum::<f32>());
            if weights > 0.0 { residuals / weights } else { 0.0 }
        };
        for band in 0..self.nodes[1] {
            self.sum_rows(self.block(band * self.nodes[0])[1].clone(), space);
            for node in band * self.nodes[0]..(band + 1) * self.nodes[0] {
                space.surface[node] += mean(&space.sums, self.block(node)[0].clone());
            }
        }
        self.subtract(image, space);
        if self.stripes[0] {
            self.sum_rows(0..rows, space);
            (0..columns).for_each(|column| space.offsets[0][column] += mean(&space.sums, column..column + 1));
            self.subtract(image, space);
        }
        if self.stripes[1] {
            for row in 0..rows {
                self.sum_rows(row..row + 1, space);
                space.offsets[1][row] += mean(&space.sums, 0..columns);
            }
            self.subtract(image, space);
        }
    }

    /// Adds the surface back to the level found under each spot.
    pub fn restore(&self, space: &FlattenerSpace, spots: SpotsMut) {
        for ((background, x), y) in spots.background.iter_mut().zip(&*spots.x).zip(&*spots.y) {
            let [across, down] =
                [(0, x), (1, y)].map(|(axis, at)| self.between_nodes[axis][(*at as usize).min(self.size[axis] - 1)]);
            *background += self.surface_at(&space.surface, across, down);
        }
    }

    /// Which of the patterns in `space` move the spots enough to be worth removing.
    pub fn worthwhile(&self, space: &FlattenerSpace, exposure: Exposure) -> BackgroundPattern {
        let floor = f64::from(self.floor);
        // A whole row of spots shares one stripe's error.
        let least_share = WORTH_REMOVING.min(SHARED_STRIPE / (self.spots as f64).sqrt());
        let harmful = |axis: usize| {
            // Differences between neighbouring lines leave out what is smooth, and differences of
            // those across a cell leave out the lattice.
            let steps: Vec<f64> = space.offsets[axis].windows(2).map(|pair| f64::from(pair[1] - pair[0])).collect();
            let later = steps.iter().skip(self.period[axis]);
            let mut steps: Vec<f64> =
                steps.iter().zip(later).map(|(a, b)| (a - b) * std::f64::consts::FRAC_1_SQRT_2).collect();
            let largest = quantile(&mut steps.iter().map(|step| step.abs()).collect::<Vec<_>>(), 0.9) / 1.645;
            let variance = 0.5 * median_and_spread(&mut steps).1.max(largest).powi(2);
            let noise = 2.5 * floor / self.size[1 - axis] as f64;
            variance > 3.0 * noise && variance * exposure.stripes[axis] > least_share
        };
        let slopes = |axis: usize| {
            let mut products = self.slope_products(axis, |node| space.surface[node].into());
            let (high, low) = (quantile(&mut products, 0.75), quantile(&mut products, 0.25));
            let (variance, noise) = (high + low.min(0.0), -low.min(0.0));
            variance > 3.0 * noise && variance * exposure.slope[axis] > WORTH_REMOVING
        };
        let uneven = slopes(0) || slopes(1) || self.has_glare(space, exposure);
        BackgroundPattern { uneven, column_stripes: harmful(0), row_stripes: harmful(1) }
    }

    /// Products of slopes of the nodes' `level`, side by side. A real slope goes on from one pair of
    /// nodes to the pair beside it; noise does not.
    fn slope_products(&self, axis: usize, level: impl Fn(usize) -> f64) -> Vec<f64> {
        let [columns, rows] = self.nodes;
        let (step, aside) = if axis == 0 { (1, columns) } else { (columns, 1) };
        let block_px = self.size[axis] as f64 / self.nodes[axis] as f64;
        let slope = |node: usize| (level(node + step) - level(node)) / block_px;
        let corners = (0..rows - 1).flat_map(|row| row * columns..(row + 1) * columns - 1);
        corners.map(|node| slope(node) * slope(node + aside)).collect()
    }

    /// Whether the surface curves enough to bend the wavefront. A slope too slight to matter to one
    /// spot moves hundreds alike. A plane only tilts it, and the spots' own far wings are no glare.
    fn has_glare(&self, space: &FlattenerSpace, exposure: Exposure) -> bool {
        let terms = |node: usize| {
            let [columns, rows] = self.block(node);
            let lines = rows.clone().map(|row| space.light[row * self.size[0]..][columns.clone()].iter().sum::<f32>());
            let light = f64::from(lines.sum::<f32>()) / (columns.len() * rows.len()) as f64;
            [1.0, (node % self.nodes[0]) as f64, (node / self.nodes[0]) as f64, light]
        };
        let terms: Vec<[f64; 4]> = (0..space.surface.len()).map(terms).collect();
        let (mut information, mut projections) = ([[0.0; 4]; 4], [0.0; 4]);
        for (terms, &level) in terms.iter().zip(&space.surface) {
            for (i, term) in terms.iter().enumerate() {
                information[i].iter_mut().zip(terms).for_each(|(sum, other)| *sum += term * other);
                projections[i] += term * f64::from(level);
            }
        }
        let Some(plain) = SmallCholesky::new(&information).map(|factors| factors.solve(projections)) else {
            return false;
        };
        let rest =
            |node: usize| f64::from(space.surface[node]) - (0..4).map(|i| plain[i] * terms[node][i]).sum::<f64>();
        let shares =
            |axis: usize| self.slope_products(axis, rest).into_iter().map(move |slope| slope * exposure.slope[axis]);
        let shares: Vec<f64> = shares(0).chain(shares(1)).collect();
        let total: f64 = shares.iter().sum();
        // Noise gives as many negative products as positive ones.
        let noise = (2.0 * shares.iter().map(|share| share.min(0.0).powi(2)).sum::<f64>()).sqrt();
        let chi2 = 2.0 * self.spots as f64 * total / shares.len() as f64;
        total > GLARE_SIGMAS * noise && chi2 > GLARE_CHI2
    }

    /// The columns and rows nearest to a node of the surface.
    fn block(&self, node: usize) -> [std::ops::Range<usize>; 2] {
        let along = [node % self.nodes[0], node / self.nodes[0]];
        [0, 1].map(|axis| {
            along[axis] * self.size[axis] / self.nodes[axis]..(along[axis] + 1) * self.size[axis] / self.nodes[axis]
        })
    }

    #[inline(always)]
    fn surface_at(&self, surface: &[f32], (column, across): (usize, f32), (row, down): (usize, f32)) -> f32 {
        let along = |first: usize| surface[first] + across * (surface[first + 1] - surface[first]);
        let (above, below) = (along(row * self.nodes[0] + column), along((row + 1) * self.nodes[0] + column));
        above + down * (below - above)
    }

    fn draw(&self, spots: impl Iterator<Item = [f32; 3]>, light: &mut [f32]) {
        light.fill(0.0);
        let (rows, columns) = self.stamps[0].dim();
        for [x, y, flux] in spots.filter(|spot| spot.iter().all(|part| part.abs() < 1e30)) {
            let room = [(0, x), (1, y)].map(|(axis, at)| {
                let side = self.size[axis] as i32;
                self.walls.map_or([0, side], |walls| walls.around(axis, at).map(|wall| wall.clamp(0, side)))
            });
            let fine = |at: f32| nearest((f64::from(at) + 0.5) * PHASES as f64 - 0.5);
            let (x, y, phases) = (fine(x), fine(y), PHASES as i32);
            let stamp = &self.stamps[(y.rem_euclid(phases) * phases + x.rem_euclid(phases)) as usize];
            let stamp = stamp.as_slice().expect("rendered by rows");
            let corner =
                [x.div_euclid(phases) as i64 - columns as i64 / 2, y.div_euclid(phases) as i64 - rows as i64 / 2];
            let [across, down] = [(0, columns), (1, rows)].map(|(axis, side)| {
                let within = |pixel: i64| pixel.clamp(room[axis][0].into(), room[axis][1].into()) as usize;
                within(corner[axis])..within(corner[axis] + side as i64)
            });
            for row in down.filter(|_| !across.is_empty()) {
                let from =
                    &stamp[(row as i64 - corner[1]) as usize * columns + (across.start as i64 - corner[0]) as usize..];
                let to = &mut light[row * self.size[0]..][across.clone()];
                to.iter_mut().zip(from).for_each(|(light, share)| *light += flux * share);
            }
        }
    }

    /// The darker pixels among a few of `block`, with their `light`.
    fn dark_pixels(&self, [columns, rows]: [std::ops::Range<usize>; 2], light: &[f32]) -> Vec<([u16; 2], f32)> {
        // Golden-ratio steps do not fall in step with the lattice.
        let place = |sample: u16, range: &std::ops::Range<usize>, turn: u16| {
            (range.start + ((usize::from(sample.wrapping_mul(turn)) * range.len()) >> 16)) as u16
        };
        let pixels: [_; MEDIAN_SAMPLES] = std::array::from_fn(|sample| {
            let [column, row] = [place(sample as u16, &columns, 49_471), place(sample as u16, &rows, 37_345)];
            ([column, row], light[usize::from(row) * self.size[0] + usize::from(column)])
        });
        let limit = pixels.iter().map(|(_, light)| light).sum::<f32>() / MEDIAN_SAMPLES as f32 + self.floor.sqrt();
        let mut dark = pixels.to_vec();
        dark.retain(|&(_, light)| light <= limit);
        dark
    }

    /// Sums each column's weights and weighted residuals over `rows`, without the outliers.
    fn sum_rows(&self, rows: std::ops::Range<usize>, space: &mut FlattenerSpace) {
        let [residuals, weights] = &mut space.sums;
        residuals.fill(0.0);
        weights.fill(0.0);
        let columns = self.size[0];
        let (floor, per_count) = (self.floor, self.per_count);
        dispatch(
            #[inline(always)]
            || {
                for row in rows {
                    let pixels = space.frame[row * columns..][..columns].iter().zip(&space.light[row * columns..]);
                    for ((&value, &light), (sum, total)) in pixels.zip(residuals.iter_mut().zip(&mut *weights)) {
                        let variance = floor + light.abs() * (per_count + STAMP_ERROR * STAMP_ERROR * light.abs());
                        let usable = (value - light) * (value - light) < OUTLIER_CHI2 * variance;
                        let (residual, weight) = if usable { (value - light, variance.recip()) } else { (0.0, 0.0) };
                        *sum += weight * residual;
                        *total += weight;
                    }
                }
            },
        );
    }

    /// Sets the flattened frame to `image` less the patterns. Saturated pixels become +∞.
    fn subtract(&self, image: &Image, space: &mut FlattenerSpace) {
        let columns = self.size[0];
        let [upper, lower] = &mut space.sums;
        let (mut band, saturation) = (usize::MAX, self.saturation);
        for (row, flat) in space.frame.chunks_exact_mut(columns).enumerate() {
            let (node, down) = self.between_nodes[1][row];
            if std::mem::replace(&mut band, node) != node {
                for (column, &across) in self.between_nodes[0].iter().enumerate() {
                    let level = |down| self.surface_at(&space.surface, across, (node, down)) + space.offsets[0][column];
                    (upper[column], lower[column]) = (level(0.0), level(1.0));
                }
            }
            let offset = space.offsets[1][row];
            let levels = upper.iter().zip(&*lower);
            with_pixels!(image.pixels, pixels => dispatch(#[inline(always)] || {
                for ((flat, &pixel), (upper, lower)) in flat.iter_mut().zip(&pixels[row * columns..]).zip(levels) {
                    let level = upper + down * (lower - upper) + offset;
                    *flat = if widen(pixel) >= saturation { f32::INFINITY } else { widen(pixel) - level };
                }
            }));
        }
    }
}
