//! One pass over the sampled spots: fits each, and sums what its residuals say.

use rayon::prelude::*;
use strehl_compute::stats::median;

use super::photon_transfer::{Curve, Sums};
use super::stack::{Nodes, Stack};
use crate::fitter::{Fitter, View};
use crate::image::Image;
use crate::knots::WIDTH_STEP;
use crate::neighbours::{PlaceSources, Sources};
use crate::normal::{BACKGROUND, WIDTH};
use crate::rescue::Rescue;
use crate::robust::{Estimate, Linear};
use crate::spots::Flags;

/// The work is cut into this many parts whatever the threads, so that sums round alike.
const PARTS: usize = 8;
/// Spots are alike while their widths vary by less than this share.
const ALIKE_WIDTHS: f64 = 0.035;
/// A spot's core is its pixels over this share of its peak.
const CORE: f32 = 0.1;

/// Each sampled frame's spots; `None` for a lost one.
pub(super) type Estimates = Vec<Vec<Option<Estimate>>>;

/// What a pass found.
pub(super) struct Survey {
    /// Of the even and the odd spots.
    pub halves: [Stack; 2],
    /// The χ² of all spots, and its degrees of freedom.
    pub chi2: f64,
    pub freedom: f64,
    pub plain: Curve,
    pub ripple: Curve,
    pub cores: Vec<(Sums, f64)>,
    /// For each spot: the log width that its residuals are from, its free log width, and that one's variance.
    pub widths: Vec<[f64; 3]>,
}

/// Fits every spot of every frame again, calling `visit` for each with its part's state.
pub(super) fn refit<State: Send>(
    fitter: &Fitter,
    frames: &[Image],
    estimates: &mut Estimates,
    background: f64,
    new_state: impl Fn() -> State + Sync,
    visit: impl Fn(&mut State, &mut Rescue, &View, usize, &mut Estimate, Option<Linear>) + Sync,
) -> Vec<State> {
    let sources: Vec<Sources> = estimates.iter().map(|spots| sources(fitter, spots)).collect();
    let mut spots: Vec<_> = (estimates.iter_mut().enumerate())
        .flat_map(|(frame, spots)| spots.iter_mut().enumerate().map(move |(spot, estimate)| (frame, spot, estimate)))
        .collect();
    let part_len = spots.len().div_ceil(PARTS);
    let parts = spots.par_chunks_mut(part_len).map(|part| {
        let (mut state, mut rescue) = (new_state(), Rescue::new(fitter));
        for (frame, spot, estimate) in part {
            let view = View {
                image: frames[*frame],
                level: background as f32,
                flux: fitter.flux as f32,
                sources: &sources[*frame],
            };
            let clear = estimate.filter(|previous| !previous.flags.has(Flags::FAINT) && previous.log_width.is_finite());
            let was_faint = estimate.is_some_and(|previous| previous.flags.has(Flags::FAINT));
            let followed = clear.and_then(|previous| {
                let width_steps = if fitter.width_spread < ALIKE_WIDTHS { 0 } else { previous.width_steps };
                rescue.follow(fitter, &view, *spot, Estimate { width_steps, ..previous })
            });
            // Only a fresh search sees through damage to many pixels.
            let is_damaged = |spot: &Estimate| spot.flags.has(Flags::OUTLIER) && fitter.design.noise.misfit == 0.0;
            let followed = followed.filter(|(estimate, _)| !is_damaged(estimate));
            **estimate =
                followed.map(|(estimate, _)| estimate).or_else(|| rescue.find(fitter, &view, *spot, was_faint));
            if let Some(estimate) = estimate {
                visit(&mut state, &mut rescue, &view, *spot, estimate, followed.map(|(_, linear)| linear));
            }
        }
        state
    });
    parts.collect()
}

/// x, y and flux of each spot, NaN for a lost one.
pub(super) fn columns(spots: &[Option<Estimate>]) -> [Vec<f32>; 3] {
    let value = |spot: &Estimate, field: usize| [spot.position[0], spot.position[1], spot.flux][field] as f32;
    [0, 1, 2].map(|field| spots.iter().map(|spot| spot.as_ref().map_or(f32::NAN, |spot| value(spot, field))).collect())
}

fn sources(fitter: &Fitter, spots: &[Option<Estimate>]) -> Sources {
    let mut sources = Sources::new(spots.len());
    if let Some(neighbours) = &fitter.neighbours {
        let [x, y, flux] = columns(spots);
        fitter.instructions.run(PlaceSources {
            neighbours,
            estimates: [&x, &y, &flux],
            first: 0,
            sources: &mut sources,
        });
    }
    sources
}

impl Survey {
    pub fn take(fitter: &Fitter, nodes: &Nodes, frames: &[Image], estimates: &mut Estimates, background: f64) -> Self {
        let mut misfits: Vec<f64> = estimates.iter().flatten().flatten().map(|estimate| estimate.misfit).collect();
        let usual_misfit = median(&mut misfits).max(1.0);
        let empty = || Self {
            halves: [nodes.empty_stack(), nodes.empty_stack()],
            chi2: 0.0,
            freedom: 0.0,
            plain: Curve::default(),
            ripple: Curve::default(),
            cores: Vec::new(),
            widths: Vec::new(),
        };
        let visit = |survey: &mut Self,
                     rescue: &mut Rescue,
                     view: &View,
                     spot: usize,
                     estimate: &mut Estimate,
                     linear: Option<Linear>| {
            let linear = linear.or_else(|| rescue.residuals_at(fitter, view, spot, estimate));
            if let Some(linear) = linear.filter(|linear| estimate.flux > 0.0 && !linear.flags.has(Flags::EDGE)) {
                // Odd spots, such as those of partly lit lenslets, should not shape the model.
                let trust = (1.7 * usual_misfit / estimate.misfit).min(1.0).powi(2);
                survey.add(fitter, nodes, rescue, &Sample { view, spot, estimate, linear, trust });
            }
        };
        let mut all = empty();
        for part in refit(fitter, frames, estimates, background, empty, visit) {
            all.halves = [0, 1].map(|half| all.halves[half].merged(&part.halves[half]));
            all.chi2 += part.chi2;
            all.freedom += part.freedom;
            all.plain.add(&part.plain, 1.0);
            all.ripple.add(&part.ripple, 1.0);
            all.cores.extend(part.cores);
            all.widths.extend(part.widths);
        }
        all
    }

    fn add(&mut self, fitter: &Fitter, nodes: &Nodes, rescue: &Rescue, sample: &Sample) {
        let Sample { view, spot, estimate, linear, trust } = *sample;
        let (window, fit, flux) = (fitter.window(), &rescue.robust, estimate.flux);
        let knot_width = f64::from(estimate.width_steps) * WIDTH_STEP;
        // Where all spots are alike, a width that differs is the model's fault, and is left in the residuals.
        let alike = fitter.width_spread < ALIKE_WIDTHS && estimate.width_steps.abs() <= 1;
        let restored = if alike { linear.theta[WIDTH] + flux * knot_width } else { 0.0 };
        let log_width = if alike { 0.0 } else { knot_width + (linear.theta[WIDTH] / flux).clamp(-0.3, 0.3) };
        let narrowing = (-log_width).exp();
        let [across, down] = [0, 1].map(|axis| {
            let offset =
                |pixel: usize| (f64::from(linear.corner[axis]) + pixel as f64 - estimate.position[axis]) * narrowing;
            (0..window.size()[axis]).map(|pixel| nodes.nearest(axis, offset(pixel))).collect::<Vec<_>>()
        });
        let stack = &mut self.halves[self.widths.len() % 2];
        self.widths.push([log_width, knot_width + linear.free_width[0] / flux, linear.free_width[1] / (flux * flux)]);

        let (peak, per_peak) = (flux * fitter.design.peak, (fitter.flux * fitter.design.peak).recip() as f32);
        let (background, amplitude) = (view.level + linear.theta[BACKGROUND] as f32, flux * narrowing * narrowing);
        let rows = linear.rows(fitter);
        let (mut plain, mut core) = (Curve::default(), Sums::default());
        // By rows; NaN where the pixel is left out.
        let (mut residuals, mut lights) =
            (vec![0.0; window.width * window.height], vec![0.0; window.width * window.height]);
        let (mut chi2, mut all_freedom, core_light) = (0.0, 0.0, CORE * fitter.design.peak as f32);
        let (stride, sums, weights) = (stack.sums.ncols(), stack.sums.as_slice_mut(), stack.weights.as_slice_mut());
        let (stacked_sums, stacked_weights) = sums.zip(weights).expect("grids are stored by rows");
        let (fit_weights, fit_residuals, fit_freedom) = (&fit.weights[..], &fit.residuals[..], &fit.freedom[..]);
        window.for_each(|column, row, index| {
            let (weight, residual, at) = (fit_weights[index], fit_residuals[index], row * window.width + column);
            if weight == 0.0 {
                residuals[at] = f32::NAN;
                return;
            }
            let [own_light, .., by_log_width] = rows.at(index);
            chi2 += weight * residual * residual;
            all_freedom += fit_freedom[index];
            if let (Some(x), Some(y)) = (across[column], down[row]) {
                let weighted = trust * amplitude * f64::from(weight);
                stacked_sums[y * stride + x] += weighted * (f64::from(residual) + restored * f64::from(by_log_width));
                stacked_weights[y * stride + x] += weighted * amplitude;
            }
            // The pixel less its residual is the whole model, the neighbours' light included.
            let pixel = view.image.at(spot, [linear.corner[0] + column as i32, linear.corner[1] + row as i32]);
            let light = (pixel - residual - background).max(0.0);
            (residuals[at], lights[at]) = (residual, light);
            let freedom = f64::from(fit_freedom[index]);
            let sums = Sums { squares: f64::from(residual).powi(2), freedom, light: freedom * f64::from(light) };
            plain.0[Curve::bin(light * per_peak)].add(sums, 1.0);
            if own_light > core_light {
                core.add(sums, 1.0);
            }
        });
        self.chi2 += trust * f64::from(chi2);
        self.freedom += trust * f64::from(all_freedom);
        self.plain.add(&plain, trust);
        self.cores.push((core, peak));

        // The second difference in x of that in y. Its squared taps add up to 36.
        let block = |values: &[f32], at: usize, [side, middle]: [f32; 2]| {
            let line = |at: usize| side * (values[at - 1] + values[at + 1]) + middle * values[at];
            side * (line(at - window.width) + line(at + window.width)) + middle * line(at)
        };
        // Every other pixel of every other row holds most of what these overlapping blocks know.
        let step = if window.width * window.height > 150 { 2 } else { 1 };
        let inner = |side: usize| (1..side - 1).step_by(step);
        for at in
            inner(window.height).flat_map(|row| inner(window.width).map(move |column| row * window.width + column))
        {
            let (ripple, light) = (block(&residuals, at, [1.0, -2.0]) / 6.0, block(&lights, at, [1.0, 4.0]) / 36.0);
            if !ripple.is_nan() {
                let sums = Sums { squares: f64::from(ripple).powi(2), freedom: 1.0, light: light.into() };
                self.ripple.0[Curve::bin(light * per_peak)].add(sums, trust);
            }
        }
    }
}

#[derive(Clone, Copy)]
struct Sample<'a> {
    view: &'a View<'a>,
    spot: usize,
    estimate: &'a Estimate,
    linear: Linear,
    trust: f64,
}
