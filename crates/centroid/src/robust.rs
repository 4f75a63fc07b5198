//! The fit for a damaged spot: the same steps from the same knots, on the pixels that can be
//! trusted. The weights are made for the spot, so any pixel can be left out.

use strehl_compute::dispatch;
use strehl_compute::linalg::SmallCholesky;
use strehl_compute::simd::{Aligned, Kernel, Lanes};

use crate::fitter::{Fitter, LONGEST_STEP, View, WIDTH_SIGNIFICANCE};
use crate::knots::{Rows, WIDTH_STEP};
use crate::normal::{BACKGROUND, FLUX, Matrix, PARAMETERS, Projections, Residuals, WIDTH, X, Y, information_matrix};
use crate::reader::Masked;
use crate::spots::Flags;
use crate::window::Window;

/// A pixel is an outlier beyond this squared residual, in its standard errors.
const OUTLIER_CHI2: f32 = 22.0;
/// A residual is mild under these shares of the spot's peak plus of the pixel's own light.
const MILD_SHARES: [f32; 2] = [0.08, 0.35];
/// A mild one is an outlier only if it makes this share of the window's excess χ².
const LONE_SHARE: f64 = 0.35;
/// Steps between one rejection and the next.
const MOST_STEPS: usize = 8;
pub(crate) const MOST_REJECTED: usize = 96;

/// One spot's parameters.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Estimate {
    pub position: [f64; 2],
    pub flux: f64,
    pub width_steps: i32,
    pub log_width: f64,
    pub background: f64,
    pub variance: [f64; 2],
    pub response: f64,
    /// χ² a pixel.
    pub misfit: f64,
    /// See [`crate::Lenslet::skew_px`]. Only learning measures it.
    pub skew_px: [f64; 2],
    pub flags: Flags,
    /// Whether it misfits with every residual mild, as a partly lit lenslet's spot does.
    pub is_only_misshapen: bool,
}

impl Estimate {
    pub fn guess(position: [f64; 2], flux: f64) -> Self {
        Self {
            position,
            flux,
            width_steps: 0,
            log_width: f64::NAN,
            background: f64::NAN,
            variance: [f64::NAN; 2],
            response: 1.0,
            misfit: 1.0,
            skew_px: [0.0; 2],
            is_only_misshapen: false,
            flags: Flags::OK,
        }
    }
}

/// One step's linear fit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Linear {
    pub corner: [i32; 2],
    pub phase: usize,
    pub width_steps: i32,
    pub anchor: [f64; 2],
    /// With the prior on the width.
    pub theta: [f64; PARAMETERS],
    pub covariance: Matrix,
    /// `F δ ln w` without the prior, and its variance.
    pub free_width: [f64; 2],
    pub flags: Flags,
}

impl Linear {
    pub fn rows<'a>(&self, fitter: &'a Fitter) -> Rows<'a> {
        fitter.knots.rows(self.phase, self.width_steps)
    }
}

/// The robust fit's memory. After a fit it holds that fit's windows.
#[derive(Clone, Debug)]
pub(crate) struct Robust {
    values: Aligned,
    usable: Aligned,
    pub weights: Aligned,
    pub residuals: Aligned,
    /// One less each pixel's leverage.
    pub freedom: Aligned,
    /// Pixels of the frame that are left out.
    pub rejected: Vec<[i32; 2]>,
    ranking: Vec<f32>,
}

impl Robust {
    pub fn new(window: Window) -> Self {
        let [values, usable, weights, residuals, freedom] = std::array::from_fn(|_| Aligned::zeros(window.len()));
        let (rejected, ranking) = (Vec::with_capacity(MOST_REJECTED), Vec::with_capacity(window.len()));
        Self { values, usable, weights, residuals, freedom, rejected, ranking }
    }

    /// Rejects the spikes in the window around `position`, and guesses the spot from the rest.
    pub fn survey(&mut self, fitter: &Fitter, view: &View, spot: usize, position: [f64; 2]) -> Estimate {
        let window = fitter.window();
        let corner = window.corner_around(position);
        let pixel = |column: usize, row: usize| [corner[0] + column as i32, corner[1] + row as i32];
        let background = rim_level(view, spot, window, corner);
        let threshold = 1.5 * fitter.dark_noise;
        self.rejected.clear();
        let (mut moments, mut signal) = ([0.0; 3], 0.0);
        window.for_each(|column, row, _| {
            let value = view.image.at(spot, pixel(column, row));
            let excess = value.min(fitter.saturation) - background;
            if value.is_nan() || !(threshold..f32::MAX).contains(&excess) {
                return;
            }
            if !fitter.is_spike(view, spot, pixel(column, row), excess, background) {
                let weight = f64::from(excess - threshold).powi(2);
                moments = [moments[0] + weight * column as f64, moments[1] + weight * row as f64, moments[2] + weight];
                signal += f64::from(excess);
            } else if self.rejected.len() < MOST_REJECTED / 2 {
                self.rejected.push(pixel(column, row));
            }
        });
        let centre = |axis: usize| {
            if moments[2] > 0.0 { f64::from(corner[axis]) + moments[axis] / moments[2] } else { position[axis] }
        };
        Estimate::guess([centre(0), centre(1)], signal)
    }

    /// Fits from `estimate`, rejecting outliers one by one. `None` if no spot is there.
    pub fn fit(
        &mut self,
        fitter: &Fitter,
        view: &View,
        spot: usize,
        mut estimate: Estimate,
    ) -> Option<(Estimate, Linear)> {
        let window = fitter.window();
        let most_rejected = (self.rejected.len() + 4 + window.width * window.height / 5).min(MOST_REJECTED);
        let (mut steps, mut suspects_reviewed) = (0, self.rejected.is_empty());
        loop {
            let linear = self.linearise(fitter, view, spot, &estimate)?;
            steps += 1;
            let found = linear.theta[FLUX] > 0.0;
            let settled = found && advance(fitter, &linear, steps, &mut estimate);
            if found && !settled && steps < MOST_STEPS {
                continue;
            }
            let chi2 = self.find_residuals(fitter, &linear);
            if !std::mem::replace(&mut suspects_reviewed, true) && self.readmit(fitter, &linear) {
                steps = 0;
                continue;
            }
            let pixels = f64::from(self.usable.iter().sum::<f32>());
            let excess = chi2 - pixels;
            // Carving a spot of another shape down to the model would move it, and hide its misfit.
            if self.rejected.len() < most_rejected
                && let Some((index, own_chi2)) = self.worst_outlier(window)
                && (f64::from(own_chi2) > LONE_SHARE * excess || !self.is_mild(fitter, &linear, index))
            {
                self.rejected.push([0, 1].map(|axis| linear.corner[axis] + window.pixel(index)[axis] as i32));
                steps = 0;
                continue;
            }
            let strayed =
                [0, 1].map(|axis| (estimate.position[axis] - fitter.home(spot)[axis]) / fitter.leash_px[axis]);
            if !found || strayed[0].hypot(strayed[1]) >= 1.0 {
                return None;
            }
            estimate.background = linear.theta[BACKGROUND] + f64::from(view.level);
            (estimate.flags, estimate.is_only_misshapen) = (linear.flags, false);
            let rounding = 1e-5 * estimate.flux.powi(2) / linear.covariance[FLUX][FLUX];
            estimate.misfit = chi2 / (pixels - PARAMETERS as f64).max(1.0);
            if chi2 > fitter.chi2_limit(pixels) + rounding {
                estimate.variance = estimate.variance.map(|variance| variance * estimate.misfit);
                estimate.flags |= Flags::MISSHAPEN;
                estimate.is_only_misshapen = self.rejected.is_empty()
                    && (0..window.len())
                        .all(|index| self.weights[index] == 0.0 || self.is_mild(fitter, &linear, index));
            }
            if !settled {
                // It wanders between knots, by about its last step.
                let wander = [0, 1].map(|axis| 0.5 * (estimate.position[axis] - linear.anchor[axis]));
                estimate.variance = [0, 1].map(|axis| estimate.variance[axis] + wander[axis].powi(2));
            }
            return Some((estimate, linear));
        }
    }

    /// Solves the linear problem at the knot nearest `estimate`.
    pub fn linearise(&mut self, fitter: &Fitter, view: &View, spot: usize, estimate: &Estimate) -> Option<Linear> {
        let knots = &fitter.knots;
        let ((corner, phase), width_steps) =
            (knots.phases.nearest(estimate.position), knots.held(estimate.width_steps));
        let (rows, flux) = (knots.rows(phase, width_steps), estimate.flux.max(0.0) as f32);
        let (mut information, projections, flags) =
            fitter.instructions.run(NormalEquations { robust: self, fitter, view, spot, corner, rows, flux });
        // With few pixels left the width alone may be undetermined; it is never off by a factor e.
        let flux_scale = estimate.flux.abs().max(1e-3 * fitter.flux);
        information[WIDTH][WIDTH] += flux_scale.powi(-2);
        let factors = SmallCholesky::new(&information)?;
        let mut theta = factors.solve(projections);
        let mut covariance: Matrix = factors.inverse();
        // The prior on the width, as on the fast path.
        let (coupling, free_width) = (covariance[WIDTH], [theta[WIDTH], covariance[WIDTH][WIDTH]]);
        let surprise = (free_width[0].powi(2) - WIDTH_SIGNIFICANCE.powi(2) * free_width[1]).max(0.0);
        let pull = (free_width[1] + (fitter.width_spread * flux_scale).powi(2) + surprise).recip();
        for i in 0..PARAMETERS {
            theta[i] -= coupling[i] * free_width[0] * pull;
            covariance[i] = std::array::from_fn(|j| covariance[i][j] - coupling[i] * coupling[j] * pull);
        }
        let anchor = [0, 1].map(|axis| f64::from(corner[axis]) + knots.phases.position(phase)[axis]);
        theta.iter().all(|part| part.is_finite()).then_some(Linear {
            corner,
            phase,
            width_steps,
            anchor,
            theta,
            covariance,
            free_width,
            flags,
        })
    }

    /// Fills the residuals and freedom of `linear`, and returns its χ².
    pub fn find_residuals(&mut self, fitter: &Fitter, linear: &Linear) -> f64 {
        fitter.instructions.run(Residuals {
            rows: linear.rows(fitter),
            theta: &linear.theta,
            covariance: &linear.covariance,
            values: &self.values,
            weights: &self.weights,
            residuals: &mut self.residuals,
            freedom: &mut self.freedom,
        })
    }

    /// Takes back the survey's spikes that the fit explains. True if there were any.
    fn readmit(&mut self, fitter: &Fitter, linear: &Linear) -> bool {
        let (noise, before) = (fitter.design.noise, self.rejected.len());
        self.rejected.retain(|&pixel| {
            fitter.window().index_of(pixel, linear.corner).is_none_or(|index| {
                let model = f64::from(self.values[index] - self.residuals[index]) - linear.theta[BACKGROUND];
                // Without its brightest pixel the model is rough there; the fit then tests it properly.
                let allowed = 4.0 * (noise.floor + noise.per_count * model.abs()).sqrt() + 0.5 * model.abs();
                // Spikes are bright; a dark pixel was left out with its dead line.
                f64::from(self.values[index]) - linear.theta[BACKGROUND] < 4.0 * noise.floor.sqrt()
                    || f64::from(self.residuals[index]).abs() > allowed
            })
        });
        self.rejected.len() < before
    }

    /// Whether a difference of shape could leave this pixel's residual.
    fn is_mild(&self, fitter: &Fitter, linear: &Linear, index: usize) -> bool {
        let light = self.values[index] - self.residuals[index] - linear.theta[BACKGROUND] as f32;
        let peak = (linear.theta[FLUX] * fitter.design.peak) as f32;
        self.residuals[index].abs() < MILD_SHARES[0] * peak + MILD_SHARES[1] * light.max(0.0)
    }

    /// The pixel furthest from the model and its χ², if it stands out from the window and from its neighbours.
    /// A spot of another shape leaves residuals that are large too, but smooth.
    fn worst_outlier(&mut self, window: Window) -> Option<(usize, f32)> {
        let (residuals, weights, freedom) =
            (&self.residuals[..window.len()], &self.weights[..window.len()], &self.freedom[..window.len()]);
        let worst = dispatch(
            #[inline(always)]
            || {
                self.ranking.resize(window.len(), 0.0);
                let mut worst = 0;
                for ((chi2, residual), (weight, freedom)) in
                    self.ranking.iter_mut().zip(residuals).zip(weights.iter().zip(freedom))
                {
                    *chi2 = residual * residual * weight / freedom.max(0.02);
                    // Positive numbers are in the order of their bits, whose maximum vectorises.
                    worst = chi2.to_bits().max(worst);
                }
                f32::from_bits(worst)
            },
        );
        let index = (worst > OUTLIER_CHI2).then(|| self.ranking.iter().position(|&chi2| chi2 == worst))??;
        self.ranking.retain(|&chi2| chi2 > 0.0);
        // The median of χ² with one degree of freedom is 0.455.
        let typical = middle(&mut self.ranking)? / 0.455;
        let [column, row] = window.pixel(index);
        self.ranking.clear();
        for row in row.saturating_sub(1)..(row + 2).min(window.height) {
            let beside =
                (column.saturating_sub(1)..(column + 2).min(window.width)).map(|column| window.index(column, row));
            self.ranking.extend(
                beside
                    .filter(|&other| other != index && weights[other] > 0.0)
                    .map(|other| residuals[other] / residuals[index]),
            );
        }
        let shared = middle(&mut self.ranking).unwrap_or(0.0);
        (worst > 0.4 * OUTLIER_CHI2 * typical && shared < 0.4).then_some((index, worst))
    }
}

/// The median of the corners and the middles of the sides of the window at `corner`.
pub(crate) fn rim_level(view: &View, spot: usize, window: Window, corner: [i32; 2]) -> f32 {
    let (mut rim, mut count) = ([0.0; 8], 0);
    for place in [0, 1, 2, 3, 5, 6, 7, 8] {
        let pixel =
            [0, 1].map(|axis| corner[axis] + [place % 3, place / 3][axis] * (window.size()[axis] as i32 - 1) / 2);
        rim[count] = view.image.at(spot, pixel);
        count += usize::from(rim[count].is_finite());
    }
    middle(&mut rim[..count]).unwrap_or(view.level)
}

/// The lower median.
pub(crate) fn middle(values: &mut [f32]) -> Option<f32> {
    let rank = values.len().checked_sub(1)? / 2;
    Some(*values.select_nth_unstable_by(rank, f32::total_cmp).1)
}

/// Moves `estimate` by the step of `linear`. True if that step was short enough to be the last.
fn advance(fitter: &Fitter, linear: &Linear, steps: usize, estimate: &mut Estimate) -> bool {
    let flux = linear.theta[FLUX];
    // Half steps settle a spot that is sharper than the model, which whole ones overshoot.
    let share = if steps > 3 { 0.5 } else { 1.0 };
    let shift = [X, Y].map(|parameter| linear.theta[parameter] / flux);
    let placed = (0..2).all(|axis| shift[axis].abs() < fitter.design.tolerance_px[axis]);
    for (axis, parameter) in [X, Y].into_iter().enumerate() {
        let longest = LONGEST_STEP * fitter.sigma_px[axis];
        let landing = linear.anchor[axis] + shift[axis].clamp(-longest, longest);
        estimate.position[axis] += (landing - estimate.position[axis]) * if placed { 1.0 } else { share };
        estimate.variance[axis] = linear.covariance[parameter][parameter] / (flux * flux);
    }
    let [width, width_variance] = linear.free_width;
    let steps_away = width / flux / WIDTH_STEP;
    let before = linear.width_steps;
    estimate.width_steps = before;
    estimate.log_width = (f64::from(before) + steps_away) * WIDTH_STEP;
    if (placed || steps > 2) && steps_away.abs() > 0.6 + WIDTH_SIGNIFICANCE * width_variance.sqrt() / flux / WIDTH_STEP
    {
        let stride = (share * steps_away).clamp(-3.0, 3.0).round() as i32;
        estimate.width_steps = fitter.knots.held(before + stride);
    }
    let weighted_well = (0.6..1.6).contains(&(std::mem::replace(&mut estimate.flux, flux) / flux));
    placed && weighted_well && estimate.width_steps == before
}

/// Loads a window and weighs it for a spot of `flux`. Gives `JᵀWJ`, `JᵀWO`, and why pixels are left out.
struct NormalEquations<'a> {
    robust: &'a mut Robust,
    fitter: &'a Fitter,
    view: &'a View<'a>,
    spot: usize,
    corner: [i32; 2],
    rows: Rows<'a>,
    flux: f32,
}

impl Kernel for NormalEquations<'_> {
    type Output = (Matrix, [f64; PARAMETERS], Flags);

    #[inline(always)]
    fn run<S: Lanes>(self, simd: S) -> Self::Output {
        let Self { robust: Robust { values, usable, weights, rejected, .. }, fitter, view, spot, corner, rows, flux } =
            self;
        let mut flags = Masked { values, usable }.load(simd, fitter, view, spot, corner);
        for index in rejected.iter().filter_map(|&pixel| fitter.window().index_of(pixel, corner)) {
            flags |= Flags::OUTLIER.when(std::mem::take(&mut usable[index]) > 0.0);
        }
        fitter.variance.weights(simd, rows, flux, usable, weights);
        let [background, flux, x, y, width, _] = Projections::of(simd, rows, weights, values).0;
        let projections = [background.sum(), flux.sum(), x.sum(), y.sum(), width.sum()].map(f64::from);
        (information_matrix(simd, rows, weights), projections, flags)
    }
}
