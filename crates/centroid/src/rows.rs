//! The fit of a frame that is still being read out, in bounded time.
//!
//! Spots are fitted as soon as every row that their fit may read has come. Unlike the fit of a
//! whole frame, it takes the neighbours' light from their first guesses alone, removes no pattern
//! from the background, and rescues only a few spots a frame: the rest keep their first guess.

use crate::calibration::{Calibration, Layout};
use crate::error::CentroidError;
use crate::fit::Fit;
use crate::fitter::View;
use crate::image::Image;
use crate::neighbours::Sources;
use crate::spots::{Flags, SPOT_FIELDS, Spots};
use crate::step::BATCH;
use crate::worker::Worker;

/// Spots for each one that may be rescued, which takes as long as a hundred fits.
const SPOTS_PER_RESCUE: usize = 200;
/// A spot that the fit cannot follow is lost with under this share of the usual flux.
const LEAST_FLUX_SHARE: f32 = 0.1;

/// What can be measured once more rows have come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stage {
    /// The rows needed.
    pub rows: usize,
    /// The spots that are measured by then.
    pub spots: usize,
}

/// Measures the spots of frame after frame, stage by stage. Allocates nothing once planned.
#[derive(Clone, Debug)]
pub struct RowFit {
    fit: Fit,
    stages: Vec<Stage>,
    /// For each stage, the spots that must have a guess.
    guessed: Vec<usize>,
    worker: Worker,
    sources: Sources,
    spots: Spots,
    /// The first guesses of x, y and flux, as far as they are made.
    guesses: [Vec<f32>; 3],
    /// The rough background, from the last whole frame.
    level: f32,
    rescues_left: usize,
}

impl RowFit {
    /// Plans the fit of a frame whose lenslets are listed row by row.
    pub fn plan(layout: &Layout, calibration: &Calibration) -> Result<Self, CentroidError> {
        let (fit, count) = (Fit::new(layout, calibration)?, layout.lenslets.len());
        let (fitter, (stages, guessed)) = (&fit.fitter, stages(&fit, layout).into_iter().unzip());
        Ok(Self {
            stages,
            guessed,
            worker: Worker::new(fitter),
            sources: Sources::new(count),
            spots: Spots::new(count),
            guesses: std::array::from_fn(|_| vec![0.0; count]),
            level: calibration.background_adu as f32,
            rescues_left: 0,
            fit,
        })
    }

    /// The stages of a frame, in order.
    pub fn stages(&self) -> &[Stage] {
        &self.stages
    }

    /// The spots so far. Their flux is in counts.
    pub fn spots(&self) -> &Spots {
        &self.spots
    }

    /// Measures stage number `stage`, after those before it. Panics if the frame is not of the planned size.
    #[track_caller]
    pub fn measure(&mut self, stage: usize, image: Image) {
        let Self { fit, stages, guessed, worker, sources, guesses, level, .. } = self;
        assert_eq!(image.size, fit.fitter.size, "the image is not of the planned size");
        let run = stage.checked_sub(1).map_or(0, |before| stages[before].spots)..stages[stage].spots;
        let unguessed = stage.checked_sub(1).map_or(0, |before| guessed[before])..guessed[stage];
        let mut spots = self.spots.view_mut();
        fit.guess(&image, *level, unguessed.start, spots.estimates(unguessed.clone()));
        fit.place(&spots, unguessed.clone(), sources);
        for (kept, guesses) in guesses.iter_mut().zip(spots.estimates(unguessed.clone())) {
            kept[unguessed.clone()].copy_from_slice(guesses);
        }
        let (view, flux) = (View { image, level: *level, flux: 0.0, sources }, fit.fitter.flux as f32);
        let mut share = fit.share(&view, 0, spots);
        worker.begin(&mut share, run.clone());
        worker.finish(&mut share);
        if stage == 0 {
            self.rescues_left = 1 + fit.fitter.spots() / SPOTS_PER_RESCUE;
        }
        if worker.has_pending {
            for spot in run {
                if !share.spots.flags[spot].has(Flags::PENDING) {
                    continue;
                }
                let guess = guesses.each_ref().map(|guesses| guesses[spot]);
                let mut values = [f32::NAN; SPOT_FIELDS];
                if !(guess[2] > LEAST_FLUX_SHARE * flux && (guess[0] + guess[1]).is_finite()) {
                    share.spots.set(spot, values, Flags::LOST);
                } else if self.rescues_left == 0 {
                    values[..3].copy_from_slice(&guess);
                    share.spots.set(spot, values, Flags::MISSHAPEN);
                } else {
                    self.rescues_left -= 1;
                }
            }
            worker.rescue(&mut share, flux);
        }
        if stage + 1 == stages.len() {
            *level = fit.level.of(&image);
        }
    }
}

/// Each stage, and the spots that must have a guess for it.
///
/// Small stages are joined from the end backwards, so that the last one is as small as it can be.
fn stages(fit: &Fit, layout: &Layout) -> Vec<(Stage, usize)> {
    let (fitter, count) = (&fit.fitter, layout.lenslets.len());
    let guess_px = 0.5 * layout.cell_px()[1] + 1.5;
    let fit_px = fitter.leash_px[1] + fitter.leash_px[1].max(0.5 * fitter.window().height as f64) + 2.0;
    let (mut each, mut guessed, mut reach) = (Vec::new(), 0, 0.0_f64);
    for spot in 0..count {
        let links = fitter.neighbours.iter().flat_map(|neighbours| neighbours.of(spot)).map(|&link| link as usize);
        let needed = links.filter(|&link| link < count).fold(spot, usize::max) + 1;
        reach = (guessed..needed).fold(reach, |reach, other| reach.max(f64::from(fitter.homes[1][other]) + guess_px));
        (guessed, reach) = (guessed.max(needed), reach.max(f64::from(fitter.homes[1][spot]) + fit_px));
        each.push((Stage { rows: (reach.ceil() as usize).min(layout.size[1]), spots: spot + 1 }, guessed));
    }
    let mut stages: Vec<(Stage, usize)> = Vec::new();
    for (stage, guessed) in each.into_iter().rev() {
        let least = if stages.len() == 1 { 1 } else { BATCH };
        if stages.last().is_none_or(|(later, _)| stage.rows < later.rows && stage.spots + least <= later.spots) {
            stages.push((stage, guessed));
        }
    }
    stages.reverse();
    stages
}
