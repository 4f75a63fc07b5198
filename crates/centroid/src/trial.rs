//! A typical spot in the largest window that its cell allows, and what each pixel of it is worth.

use ndarray::{Array2, Zip};
use strehl_compute::linalg::SmallCholesky;
use strehl_compute::simd::STRIP;

use crate::calibration::{Calibration, Noise};
use crate::profile::{Profile, Rendering};
use crate::window::Window;

/// The variance that shrinking the window may add on each axis.
pub(crate) const WINDOW_LOSS: f64 = 0.008;
/// The same where that saves a whole strip, which costs as much time as the first.
pub(crate) const STRIP_LOSS: f64 = 0.036;
/// The variance that a frame's edge may add before the spot is flagged.
const EDGE_LOSS: f64 = 0.12;
/// Stray light that adds less than this to χ², a level apart, changes nothing.
const NEGLIGIBLE_CHI2: f64 = 0.03;

pub(crate) struct Trial {
    pub size: [usize; 2],
    /// The most that one pixel gets of the flux.
    pub peak: f64,
    /// The calibration's noise, with a floor that keeps every weight finite.
    pub noise: Noise,
    flux: f64,
    spot: Rendering,
    /// Each pixel's variance.
    variances: Array2<f64>,
}

/// Columns and rows of a part of the trial's window.
pub(crate) type Block = [std::ops::Range<usize>; 2];

/// A fit of the typical spot.
pub(crate) struct Gains {
    /// What a count in each pixel adds to `F δx` and to `F δy`.
    pub maps: [Array2<f64>; 2],
    /// The variances of those two.
    pub variance: [f64; 2],
    flux: f64,
}

impl Gains {
    /// How far `light` of the typical flux moves the spot along `axis`, in standard errors.
    pub fn shift(&self, axis: usize, light: &Array2<f64>) -> f64 {
        let sum = Zip::from(&self.maps[axis]).and(light).fold(0.0, |sum, gain, light| sum + gain * light);
        self.flux * sum / self.variance[axis].sqrt()
    }
}

impl Trial {
    pub fn new(profile: &Profile, calibration: &Calibration, size: [usize; 2]) -> Self {
        let (flux, centre) = (calibration.flux_adu, size.map(|side| (side as f64 - 1.0) / 2.0 + 0.25));
        let spot = profile.render(centre, 1.0, size);
        let centred = profile.light([2.0; 2], 1.0, [5, 5]);
        let peak = centred.iter().chain(&spot.light).fold(0.0, |peak: f64, &light| peak.max(light));
        let mut noise = calibration.noise;
        noise.floor = noise.least_floor().max((3e-4 * flux * peak).powi(2));
        let ceiling = calibration.saturation_adu.map_or(f64::INFINITY, |level| level - calibration.background_adu);
        let variances = spot.light.mapv(|light| {
            let variance = noise.floor + noise.per_count * flux * light.max(0.0) + (noise.misfit * flux * peak).powi(2);
            // A clipped pixel keeps a trace of weight, so that the trial is never singular.
            if flux * light < ceiling { variance } else { 1e3 * variance }
        });
        Self { size, peak, noise, flux, spot, variances }
    }

    /// Adds the photon noise of other spots' `light`.
    pub fn add_light(&mut self, light: &Array2<f64>) {
        self.variances.scaled_add(self.noise.per_count * self.flux, light);
    }

    /// Whether `light` of the typical flux shows in the noise.
    pub fn notices(&self, light: &Array2<f64>) -> bool {
        let [weight, sum, squares] = Zip::from(light).and(&self.variances).fold([0.0; 3], |sums, light, variance| {
            [sums[0] + 1.0 / variance, sums[1] + light / variance, sums[2] + light * light / variance]
        });
        (squares - sum * sum / weight) * self.flux.powi(2) > NEGLIGIBLE_CHI2
    }

    /// The least error of `F δx` and of `F δy` that the noise's floor allows.
    pub fn dark_error(&self) -> [f64; 2] {
        [&self.spot.by_x, &self.spot.by_y].map(|slope| (self.noise.floor / (slope * slope).sum()).sqrt())
    }

    pub fn centred(&self, size: [usize; 2]) -> Block {
        [0, 1].map(|axis| {
            let first = (self.size[axis] - size[axis]).div_ceil(2);
            first..first + size[axis]
        })
    }

    fn terms(&self, at: (usize, usize)) -> [f64; 4] {
        [self.spot.by_x[at], self.spot.by_y[at], self.spot.light[at], 1.0]
    }

    fn pixels(block: &Block) -> impl Iterator<Item = (usize, usize)> {
        block[1].clone().flat_map(|row| block[0].clone().map(move |column| (row, column)))
    }

    /// The rows for `F δx` and `F δy` of `(JᵀWJ)⁻¹`, with flux and background free.
    fn covariance(&self, block: &Block, weight: impl Fn((usize, usize)) -> f64) -> Option<[[f64; 4]; 2]> {
        let mut information = [[0.0; 4]; 4];
        Self::pixels(block).for_each(|at| {
            let (terms, weight) = (self.terms(at), weight(at));
            for (row, term) in information.iter_mut().zip(terms) {
                row.iter_mut().zip(terms).for_each(|(sum, other)| *sum += weight * term * other);
            }
        });
        SmallCholesky::new(&information).map(|factors| [0, 1].map(|axis| factors.inverse_row(axis)))
    }

    fn variance(&self, block: &Block) -> [f64; 2] {
        let rows = self.covariance(block, |at| self.variances[at].recip());
        rows.map_or([f64::INFINITY; 2], |rows| [rows[0][0], rows[1][1]])
    }

    /// The fit on `block`, whose weights also allow for the variance `doubt` of stray light of unit flux.
    pub fn gains(&self, block: &Block, doubt: Option<&Array2<f64>>) -> Option<Gains> {
        let weight = |at| (self.variances[at] + doubt.map_or(0.0, |doubt| doubt[at] * self.flux.powi(2))).recip();
        let maps = self.covariance(block, weight)?.map(|row| {
            let mut gain = Array2::zeros(self.variances.dim());
            Self::pixels(block).for_each(|at| {
                gain[at] = weight(at) * row.iter().zip(self.terms(at)).map(|(a, b)| a * b).sum::<f64>();
            });
            gain
        });
        let variance = maps.each_ref().map(|map| (map * map * &self.variances).sum());
        Some(Gains { maps, variance, flux: self.flux })
    }

    fn loss(&self, block: &Block, best: [f64; 2]) -> f64 {
        let variance = self.variance(block);
        (variance[0] / best[0]).max(variance[1] / best[1]) - 1.0
    }

    /// The share that using only `block` adds to a position's variance.
    pub fn cost(&self, block: &Block) -> f64 {
        self.loss(block, self.variance(&self.centred(self.size)))
    }

    /// `strip_loss` is the variance that fitting in a single strip may add.
    pub fn smallest_window(&self, strip_loss: f64) -> Window {
        let best = self.variance(&self.centred(self.size));
        let [mut width, mut height] = self.size;
        let loss = |size: [usize; 2]| self.loss(&self.centred(size), best);
        // Rows and strips cost time, and columns within the last strip do not.
        while let fewer @ STRIP.. = (width - 1) / STRIP * STRIP
            && loss([fewer, height]) < if fewer == STRIP { strip_loss } else { WINDOW_LOSS }
        {
            width = fewer;
        }
        let allowed = if width == STRIP { strip_loss } else { 2.0 * WINDOW_LOSS };
        while height > 6 && loss([width, height - 2]) < if height > STRIP { allowed } else { WINDOW_LOSS } {
            height -= 2;
        }
        // Columns that say nothing only let in neighbours and hot pixels.
        let negligible = loss([width, height]) + 0.25 * WINDOW_LOSS;
        while width > 6 && loss([width - 2, height]) < negligible {
            width -= 2;
        }
        Window::new([width, height])
    }

    /// How many columns or rows of `block` may be lost at little cost.
    pub fn edge_allowance(&self, block: &Block, axis: usize) -> i32 {
        let best = self.variance(block);
        let harmless = |&cut: &usize| {
            let mut rest = block.clone();
            rest[axis].end -= cut;
            self.loss(&rest, best) < EDGE_LOSS
        };
        (1..=block[axis].len().div_ceil(5)).take_while(harmless).count() as i32
    }
}
