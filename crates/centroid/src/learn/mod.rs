//! Measures the spot's shape, the noise and the background from the frames themselves.
//!
//! Rounds alternate between fitting every sampled spot with the model, and fitting the model to
//! their stacked residuals: first the physical shapes, then a learned correction to the best.

mod correction;
mod habits;
mod photon_transfer;
mod physical;
mod reach;
mod rough;
mod round;
mod skew;
mod stack;
mod survey;

use ndarray::Array2;
use strehl_compute::stats::{median, median_and_spread};
use strehl_compute::threads;

use self::photon_transfer::measure_noise;
use self::physical::{Candidate, Target};
use self::round::Round;
use self::stack::Nodes;
use self::survey::{Estimates, Survey, refit};
use crate::background::{BackgroundPattern, Flattener};
use crate::calibration::{Calibration, Layout};
use crate::camera::saturation_level;
use crate::design::Design;
use crate::error::CentroidError;
use crate::fitter::Fitter;
use crate::image::{Image, Pixels};
use crate::model::{Shape, SpotModel, UNDERSAMPLED_PX};
use crate::robust::Estimate;
use crate::spots::Flags;

pub use photon_transfer::CameraFacts;

/// The pixels, and the least number of spots, that the model is learned from.
const PIXEL_BUDGET: f64 = 300_000.0;
const LEAST_SPOTS: usize = 300;
/// The most spots, over all frames, that each lenslet's habits are measured from.
const HABIT_SPOTS: usize = 20_000;
const MOST_PHYSICAL_ROUNDS: usize = 5;
const MOST_LEARNED_ROUNDS: usize = 4;
/// A change of model that lowers each spot's χ² by less than this moves no position that matters.
const CHI2_WORTH_HAVING: f64 = 0.1;
/// Where spots differ in shape, the same for this share of their χ².
const SHARE_WORTH_HAVING: f64 = 0.04;
/// A finding is dropped if the shape learned with it raises the log of the pixels' variance by this much.
const RELEARNING_SLACK: f64 = 0.01;
/// The FWHM from which an undersampled spot is sought. On a pixel's corner, the rough one is 2.2 px.
const NARROW_START_PX: f64 = 1.3;

/// What [`learn`] found.
#[derive(Clone, Debug, PartialEq)]
pub struct Learned {
    /// The given layout, with each lenslet's habits.
    pub layout: Layout,
    /// The spots and the camera. Its gain is the given one, if any.
    pub calibration: Calibration,
    /// The gain that the photon noise shows, where none was given and it is known to a tenth.
    pub measured_gain_e_per_adu: Option<f64>,
}

/// Learns what the fit needs from `frames`, whose spots lie roughly as `layout` says.
///
/// The model and noise of `earlier` are kept if the frames still follow them. The result does not
/// depend on the number of threads. Panics if a frame is not of the layout's size.
#[track_caller]
pub fn learn(
    frames: &[Image],
    layout: &Layout,
    facts: CameraFacts,
    earlier: Option<&Calibration>,
) -> Result<Learned, CentroidError> {
    layout.check()?;
    assert!(frames.iter().all(|frame| frame.size == layout.size), "a frame is not of the layout's size");
    let first = frames.first().ok_or(CentroidError::Invalid("there are no frames to learn from"))?;
    let mut calibration = rough::rough_calibration(first, layout)?;
    calibration.saturation_adu = facts.saturation_adu.into_iter().chain(saturation_level(frames)).reduce(f64::min);
    calibration.gain_e_per_adu = facts.gain_e_per_adu;
    calibration.noise.per_count = facts.gain_e_per_adu.map_or(0.0, f64::recip);
    threads::install(|| Learner::new(frames, layout, calibration, facts).run(layout, earlier))
}

#[derive(Clone)]
struct Learner<'a> {
    frames: &'a [Image<'a>],
    /// The sampled frames without their background's pattern, where they have one.
    flattened: Vec<Array2<f32>>,
    /// The sampled lenslets: a run of the layout's, from number `first`.
    layout: Layout,
    first: usize,
    estimates: Estimates,
    calibration: Calibration,
    facts: CameraFacts,
    gain_is_measured: bool,
}

impl<'a> Learner<'a> {
    fn new(frames: &'a [Image<'a>], layout: &Layout, calibration: Calibration, facts: CameraFacts) -> Self {
        let (cell, fwhm, all) = (layout.cell_px(), calibration.model.fwhm_px(), layout.lenslets.len());
        let pixels: f64 = (0..2).map(|axis| (4.0 * fwhm[axis]).max(10.0).min(cell[axis])).product();
        let wanted = ((PIXEL_BUDGET / pixels) as usize).max(LEAST_SPOTS);
        // One run of lenslets, so that the neighbours of nearly all are measured too.
        let count = wanted.min(all);
        let first = if layout.basis_px.is_some() { (all - count) / 2 } else { 0 };
        let layout = Layout { lenslets: layout.lenslets[first..first + count].to_vec(), ..layout.clone() };
        let estimates = vec![guesses(&layout, &calibration); wanted.div_ceil(all).min(frames.len())];
        Self { frames, flattened: Vec::new(), layout, first, estimates, calibration, facts, gain_is_measured: false }
    }

    fn run(mut self, layout: &Layout, earlier: Option<&Calibration>) -> Result<Learned, CentroidError> {
        match earlier.and_then(|earlier| self.clone().adopt(earlier, layout)) {
            Some(adopted) => self = adopted,
            None => {
                let mut round = self.find_first_shape()?;
                let mut other = self.clone();
                if let Some(better) = other.find_reach(&round)
                    && let Ok(relearned) = other.go_on(&round, better)
                    && relearned.gain_over(&round) > -RELEARNING_SLACK
                {
                    (self, round) = (other, relearned);
                }
                if let Some(better) = self.remove_background(&round, layout) {
                    round = self.go_on(&round, better)?;
                }
                self.correct_shape(round, MOST_LEARNED_ROUNDS)?;
            }
        }
        self.finish(layout)
    }

    /// Fits the sample, and updates all but the spot's shape.
    fn round(&mut self) -> Result<Round, CentroidError> {
        let fitter = Fitter::new(&self.layout, &self.calibration, true)?;
        let nodes = Nodes::new(&self.calibration.model, fitter.window().size());
        let frames = images(self.frames, &self.flattened);
        let survey = Survey::take(&fitter, &nodes, &frames, &mut self.estimates, self.calibration.background_adu);
        let found = || self.estimates.iter().flatten().flatten();
        if survey.widths.len() < (self.estimates.len() * self.layout.lenslets.len()).div_ceil(10) {
            return Err(CentroidError::NoSpots);
        }
        let typical = |value: fn(&Estimate) -> f64| median(&mut found().map(value).collect::<Vec<_>>());
        let calibration = &mut self.calibration;
        calibration.flux_adu =
            Some(typical(|spot| spot.flux)).filter(|&flux| flux > 0.0).ok_or(CentroidError::NoSpots)?;
        calibration.background_adu = typical(|spot| spot.background);

        let well_sampled = calibration.model.cut_fwhm_px().iter().all(|&fwhm| fwhm > 1.9);
        let (mut noise, trusted) =
            measure_noise(&survey.plain, well_sampled.then_some(&survey.ripple), &survey.cores, self.facts);
        if !matches!(self.frames[0].pixels, Pixels::F32(_)) {
            // Rounding to whole counts, which a background clipped to zero does not show.
            noise.floor = noise.floor.max(1.0 / 12.0);
        }
        (calibration.noise, self.gain_is_measured) = (noise, trusted && self.facts.gain_e_per_adu.is_none());

        let column = |part: usize| survey.widths.iter().map(|widths| widths[part]).collect::<Vec<_>>();
        let (spread, width_noise) = (median_and_spread(&mut column(1)).1, median(&mut column(2)));
        let significant = 1.0 + 0.2 + 8.0 / (survey.widths.len() as f64).sqrt();
        calibration.width_spread = if spread * spread > significant * width_noise {
            (spread * spread - width_noise).sqrt().min(1.0)
        } else {
            0.0
        };
        if habits::mostly_faint(&self.estimates) {
            calibration.motion_px = habits::settle_homes(&mut self.layout, &self.estimates);
        }
        // The round's weights are from the one before, and may be far too wide.
        let chi2_scale = survey.chi2 / survey.freedom;
        let by_shapes = if noise.misfit > 0.0 { SHARE_WORTH_HAVING * survey.chi2 } else { 0.0 };
        let enough = (chi2_scale.min(1.0) * (12.0 + survey.widths.len() as f64 * CHI2_WORTH_HAVING)).max(by_shapes);
        Ok(Round {
            fitter,
            nodes,
            width: median(&mut column(0)).exp(),
            enough,
            chi2_scale,
            noise,
            background: calibration.background_adu,
            survey,
            is_final: false,
        })
    }

    fn set_model(&mut self, model: SpotModel, width: f64) {
        let model = model.widened(width);
        if model.fault().is_none() {
            self.calibration.model = model;
            let steps = crate::knots::Knots::width_steps(width);
            for estimate in self.estimates.iter_mut().flatten().flatten() {
                estimate.width_steps = (estimate.width_steps - steps).clamp(-3, 3);
            }
        }
    }

    /// The round to go on from after a finding. A large one has bent the shape that was learned without it.
    fn go_on(&mut self, before: &Round, after: Round) -> Result<Round, CentroidError> {
        if after.noise.misfit == 0.0 || after.gain_over(before) > 0.3 { self.find_shape() } else { Ok(after) }
    }

    /// As [`Self::find_shape`], from the rough model.
    ///
    /// Undersampled spots that share one pixel phase show their shape at only a few radii. A Moffat's
    /// free wings then lead the search astray, so each other family is also followed on its own.
    fn find_first_shape(&mut self) -> Result<Round, CentroidError> {
        let start = self.clone();
        let mut round = self.find_shape()?;
        let Calibration { model, noise, .. } = &self.calibration;
        if !model.is_undersampled() || (model.is_nearly_physical() && noise.misfit == 0.0) {
            return Ok(round);
        }
        let is_narrow = model.cut_fwhm_px().map(|fwhm| fwhm < UNDERSAMPLED_PX);
        let fwhm_px = [0, 1].map(|axis| if is_narrow[axis] { NARROW_START_PX } else { model.fwhm_px()[axis] });
        let mut patterns = physical::families(&SpotModel::new(Shape::Gaussian, fwhm_px), self.layout.basis_px);
        patterns.retain(|model| !matches!(model.shape, Shape::Moffat { .. }));
        for pattern in patterns {
            let mut other = start.clone();
            other.calibration.model = pattern.clone();
            if let Ok(better) = other.fit_families(vec![pattern]).and_then(|round| other.correct_shape(round, 2))
                && other.calibration.model.is_nearly_physical()
                && better.plain_gain_over(&round) > 0.0
            {
                (*self, round) = (other, better);
            }
        }
        Ok(round)
    }

    /// Fits the physical shapes afresh, and the first corrections to the best.
    fn find_shape(&mut self) -> Result<Round, CentroidError> {
        self.calibration.model.learned = None;
        let round = self.fit_families(physical::families(&self.calibration.model, self.layout.basis_px))?;
        self.correct_shape(round, 2)
    }

    /// Keeps the best of the shapes that `starts` lead to, and returns a round made with it.
    fn fit_families(&mut self, mut starts: Vec<SpotModel>) -> Result<Round, CentroidError> {
        use rayon::prelude::*;
        let mut round = self.round()?;
        for number in 0..MOST_PHYSICAL_ROUNDS {
            let ([even, odd], enough) = (&round.survey.halves, round.enough);
            let target =
                Target::new(&round.nodes, &even.merged(odd), &self.calibration.model, round.chi2_scale.min(1.0));
            let mut candidates: Vec<_> = starts.into_par_iter().map(|start| target.fit(start, 0.3 * enough)).collect();
            candidates.sort_by(|a, b| a.chi2.total_cmp(&b.chi2));
            let (best, sized) = (&candidates[0], number > 0 && (round.width - 1.0).abs() < 0.03);
            let is_poor = best.chi2 > target.poor_chi2;
            if sized && target.chi2 - best.chi2 < if is_poor { 0.4 * target.chi2 } else { 0.3 * enough } {
                break;
            }
            let close = |candidate: &&Candidate| number == 0 || candidate.chi2 < 1.3 * best.chi2 + 4.0 * enough;
            starts =
                candidates.iter().filter(close).map(|candidate| candidate.model.clone().widened(round.width)).collect();
            self.set_model(best.model.clone(), round.width);
            // An odd spot that fills its cell cannot be told from its neighbours, and its family's wings are no guide.
            let fills_cell =
                (0..2).any(|axis| self.calibration.model.fwhm_px()[axis] > 0.5 * self.layout.cell_px()[axis]);
            self.calibration.wings_overlap &= !(fills_cell && best.chi2 > 4.0 * target.poor_chi2);
            round = self.round()?;
        }
        Ok(round)
    }

    /// Learns up to `rounds` corrections, and returns a round made with the last.
    fn correct_shape(&mut self, mut round: Round, rounds: usize) -> Result<Round, CentroidError> {
        for _ in 0..rounds {
            if round.is_final {
                break;
            }
            let (model, gain) =
                correction::corrected(&round.nodes, &round.survey.halves, &self.calibration.model, 0.02 * round.enough);
            if gain > round.enough {
                self.set_model(model, 1.0);
            } else if round.chi2_scale > 0.5 || self.calibration.noise.misfit > 0.0 {
                round.is_final = true;
                break;
            }
            round = self.round()?;
        }
        Ok(round)
    }

    /// Looks for slopes and stripes, and goes on from frames without them. If there are any, returns a round made so.
    fn remove_background(&mut self, round: &Round, layout: &Layout) -> Option<Round> {
        layout.basis_px?;
        let flattener = Flattener::new(layout, &self.calibration, BackgroundPattern::ALL);
        // The round's own design is from the noise before it, which may be far larger.
        let exposure = Design::new(layout, &self.calibration, true).ok()?.exposure;
        let found = flattener.worthwhile(&self.flatten(&flattener, layout, 0), exposure);
        // Any further round gains a little, so the flattened one is held against such a round.
        let present = found.any().then(|| self.clone().round().ok())??;
        // Among crowded spots the patterns are hard to measure, and removing them can do harm.
        let mut patterns = vec![found, BackgroundPattern { uneven: found.uneven, ..Default::default() }];
        patterns.dedup();
        for pattern in patterns.into_iter().filter(|pattern| pattern.any()) {
            let mut flat = self.clone();
            flat.calibration.background = pattern;
            flat.flatten_sample(layout);
            let least_gain = match (pattern.row_stripes || pattern.column_stripes, round.fitter.neighbours.is_some()) {
                // Fitting an offset to each line takes some scatter out of any frame.
                (true, _) => 0.01 + 6.0 / layout.size[0].min(layout.size[1]) as f64,
                (false, true) => 0.0,
                // An even slope leaves no scatter: it moves the spots and bends the learned shape instead.
                (false, false) => -0.02,
            };
            if let Some(other) = flat.round().ok().map(|other| Round { background: round.background, ..other })
                && other.gain_over(&present) > least_gain
            {
                *self = flat;
                return Some(other);
            }
        }
        None
    }

    fn flatten_sample(&mut self, layout: &Layout) {
        if self.calibration.background.any() {
            let flattener = Flattener::new(layout, &self.calibration, self.calibration.background);
            let shape = (layout.size[1], layout.size[0]);
            let frame =
                |number| Array2::from_shape_vec(shape, self.flatten(&flattener, layout, number).frame().to_vec());
            self.flattened =
                (0..self.estimates.len()).map(|number| frame(number).expect("one value a pixel")).collect();
            self.calibration.background_adu = 0.0;
        }
    }

    fn flatten(&self, flattener: &Flattener, layout: &Layout, frame: usize) -> crate::background::FlattenerSpace {
        let [x, y, flux] = survey::columns(&self.with_unsampled(layout, frame));
        let mut space = flattener.space();
        flattener.begin(&self.frames[frame], &mut space);
        flattener.refine(&self.frames[frame], [&x, &y, &flux], &mut space);
        space
    }

    /// One frame's estimates for the whole layout: guesses where it was not sampled.
    fn with_unsampled(&self, layout: &Layout, frame: usize) -> Vec<Option<Estimate>> {
        let mut all = guesses(layout, &self.calibration);
        if let Some(sampled) = self.estimates.get(frame) {
            all[self.first..][..sampled.len()].copy_from_slice(sampled);
        }
        all
    }

    /// Goes on with an earlier model, if these frames follow it as well as its own did.
    fn adopt(mut self, earlier: &Calibration, layout: &Layout) -> Option<Self> {
        let widths = [&self.calibration, earlier].map(|calibration| calibration.model.mean_fwhm_px());
        (earlier.check().is_ok() && (0.6..1.8).contains(&(widths[0] / widths[1]))).then_some(())?;
        earlier.walls.is_none_or(|walls| walls.leave_room(layout)).then_some(())?;
        let Calibration { model, wings_overlap, wing_reach_cells, walls, width_spread, .. } = earlier.clone();
        self.calibration =
            Calibration { model, wings_overlap, wing_reach_cells, walls, width_spread, ..self.calibration };
        // The first round only replaces the rough noise.
        self.round().ok()?;
        let mut round = self.round().ok()?;
        if self.remove_background(&round, layout).is_some() {
            round = self.round().ok()?;
        }
        let (_, gain) =
            correction::corrected(&round.nodes, &round.survey.halves, &self.calibration.model, 0.02 * round.enough);
        (gain < 3.0 * round.enough && (round.width - 1.0).abs() < 0.04).then_some(self)
    }

    /// Fits the sample again, skews included. Lists a column for each spot that had to leave the whole of it out.
    fn refit_all(&mut self, fitter: &Fitter) -> Vec<usize> {
        let frames = images(self.frames, &self.flattened);
        let background = self.calibration.background_adu;
        let votes = refit(
            fitter,
            &frames,
            &mut self.estimates,
            background,
            Vec::new,
            |votes, rescue, view, number, spot, linear| {
                let mut columns: Vec<usize> = rescue.robust.rejected.iter().map(|pixel| pixel[0] as usize).collect();
                columns.sort_unstable();
                let whole = columns.chunk_by(usize::eq).filter(|same| same.len() + 1 >= fitter.window().height);
                votes.extend(whole.filter(|_| !spot.flags.has(Flags::MISSHAPEN | Flags::FAINT)).map(|same| same[0]));
                let linear = linear.or_else(|| rescue.residuals_at(fitter, view, number, spot));
                let skew_px = linear.map(|linear| skew::of_spot(fitter, &rescue.robust, &linear, spot));
                spot.skew_px = skew_px.filter(|[x, y]| x.hypot(*y) < fitter.fwhm_px).unwrap_or_default();
            },
        );
        votes.concat()
    }

    /// Measures every lenslet's habits with the final fit.
    fn finish(mut self, given: &Layout) -> Result<Learned, CentroidError> {
        let mut layout = given.clone();
        layout.lenslets[self.first..][..self.layout.lenslets.len()].copy_from_slice(&self.layout.lenslets);
        if layout.basis_px.is_some() {
            let frames = (HABIT_SPOTS / layout.lenslets.len()).clamp(1, self.frames.len());
            self.estimates = (0..frames).map(|frame| self.with_unsampled(&layout, frame)).collect();
            (self.layout, self.first) = (layout.clone(), 0);
            if self.flattened.len() < frames {
                self.flatten_sample(&layout);
            }
            let fitter = Fitter::new(&layout, &self.calibration, false)?;
            // The first pass places the neighbours that the second subtracts.
            let unplaced = self.estimates.iter().flatten().flatten().any(|spot| spot.background.is_nan());
            let mut votes = Vec::new();
            for _ in 0..1 + usize::from(unplaced && fitter.neighbours.is_some()) {
                votes = self.refit_all(&fitter);
            }
            self.calibration.dead_columns = habits::dead_columns(votes);
            if !self.calibration.dead_columns.is_empty() {
                self.estimates = vec![guesses(&layout, &self.calibration); frames];
                self.refit_all(&Fitter::new(&layout, &self.calibration, false)?);
            }
            self.calibration.motion_px = habits::settle_homes(&mut layout, &self.estimates);
            self.calibration.background_slope_adu = habits::background_slope(&self.estimates[0]);
            habits::allow_for_shapes(&mut self.calibration.noise, &mut self.estimates);
            habits::note_shapes(&mut layout, &self.estimates);
        } else {
            self.calibration.motion_px = habits::settle_homes(&mut self.layout, &self.estimates);
            let centre = self.layout.lenslets.iter().zip(&self.estimates[0]).find(|(_, seen)| seen.is_some());
            layout.lenslets.fill(*centre.ok_or(CentroidError::NoSpots)?.0);
        }
        let measured_gain_e_per_adu = self.gain_is_measured.then(|| self.calibration.noise.per_count.recip());
        Ok(Learned { layout, calibration: self.calibration, measured_gain_e_per_adu })
    }
}

fn guesses(layout: &Layout, calibration: &Calibration) -> Vec<Option<Estimate>> {
    layout.lenslets.iter().map(|lenslet| Some(Estimate::guess(lenslet.position_px, calibration.flux_adu))).collect()
}

fn images<'a>(frames: &[Image<'a>], flattened: &'a [Array2<f32>]) -> Vec<Image<'a>> {
    if flattened.is_empty() {
        frames.to_vec()
    } else {
        flattened.iter().map(|frame| Image::frame(frame.view())).collect()
    }
}
