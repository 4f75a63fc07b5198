//! The maximum-likelihood fit of a whole frame: the order of its passes, and their threads.

use std::ops::Range;

use crate::calibration::{Calibration, Layout};
use crate::error::CentroidError;
use crate::fitter::{Fitter, View};
use crate::image::{Image, with_pixels};
use crate::level::Level;
use crate::neighbours::{PlaceSources, Sources};
use crate::share::share_out;
use crate::solve::Solver;
use crate::spots::{Flags, SpotsMut};
use crate::start::{Guess, Start};
use crate::step::BATCH;
use crate::table::Table;
use crate::worker::{Share, Worker};

/// Spots that are guessed and then fitted while their pixels are still in cache.
const RUN: usize = 8 * BATCH;

#[derive(Clone, Debug)]
pub(crate) struct Fit {
    pub fitter: Fitter,
    table: Table,
    solver: Solver,
    start: Start,
    pub level: Level<15>,
}

/// The fit's memory.
#[derive(Clone, Debug)]
pub(crate) struct FitSpace {
    workers: Vec<Worker>,
    sources: Sources,
    /// Spots whose neighbours were not where the first guess had them.
    stale: Vec<bool>,
}

impl Fit {
    pub fn new(layout: &Layout, calibration: &Calibration) -> Result<Self, CentroidError> {
        let fitter = Fitter::new(layout, calibration, false)?;
        Ok(Self {
            table: Table::new(&fitter),
            solver: Solver::new(&fitter),
            start: Start::new(layout, calibration, &fitter),
            level: Level::new(layout),
            fitter,
        })
    }

    pub fn bytes(&self) -> usize {
        let stamps = self.fitter.neighbours.as_ref().map_or(0, |neighbours| neighbours.bytes());
        self.fitter.knots.bytes() + self.table.bytes() + stamps
    }

    pub fn space(&self, workers: usize) -> FitSpace {
        let linked = if self.fitter.neighbours.is_some() { self.fitter.spots() } else { 0 };
        FitSpace {
            workers: (0..workers).map(|_| Worker::new(&self.fitter)).collect(),
            sources: Sources::new(linked),
            stale: vec![false; linked + 1],
        }
    }

    /// Fills in rough values of x, y and flux.
    pub fn guess_all(&self, image: Image, space: &mut FitSpace, spots: SpotsMut) {
        let level = self.level.of(&image);
        share_out(&mut space.workers, 0, spots, &|_, first, spots| {
            self.guess(&image, level, first, [spots.x, spots.y, spots.flux]);
        });
    }

    pub fn measure(&self, image: Image, space: &mut FitSpace, mut spots: SpotsMut) {
        let (level, all) = (self.level.of(&image), 0..spots.x.len());
        let fit_all = |worker: &mut Worker, share: &mut Share| worker.begin(share, 0..share.spots.x.len());
        if let [worker] = &mut space.workers[..] {
            let ahead = self.fitter.neighbours.as_ref().map_or(0, |neighbours| neighbours.ahead);
            let mut guessed = 0..0;
            for start in all.clone().step_by(RUN) {
                let end = (start + RUN).min(all.end);
                guessed = guessed.end..(end + ahead).next_multiple_of(BATCH).min(all.end);
                self.guess(&image, level, guessed.start, spots.estimates(guessed.clone()));
                self.place(&spots, guessed.clone(), &mut space.sources);
                let view = View { image, level, flux: 0.0, sources: &space.sources };
                let mut share = self.share(&view, 0, spots.view_mut());
                worker.begin(&mut share, start..end);
                if end == all.end {
                    worker.finish(&mut share);
                }
            }
        } else {
            self.guess_all(image, space, spots.view_mut());
            self.place(&spots, all.clone(), &mut space.sources);
            self.pass(image, level, &mut space.workers, &space.sources, spots.view_mut(), &fit_all);
        }
        let FitSpace { workers, sources, stale } = space;
        if self.fitter.design.crosstalk.crowded {
            self.place(&spots, all.clone(), sources);
            self.pass(image, level, workers, sources, spots.view_mut(), &fit_all);
        }
        self.rescue(image, level, workers, sources, spots.view_mut());

        // Damage misleads the first guess, and so the subtraction of that spot from its neighbours.
        let saw_damage = workers.iter_mut().fold(false, |any, worker| any | std::mem::take(&mut worker.saw_damage));
        let Some(neighbours) = self.fitter.neighbours.as_ref().filter(|_| saw_damage) else { return };
        stale.fill(false);
        let damage = Flags::LOST | Flags::SATURATED | Flags::OUTLIER | Flags::MASKED;
        for spot in all.clone().filter(|&spot| spots.flags[spot].has(damage)) {
            if sources.misplaced(spot, [spots.x[spot], spots.y[spot], spots.flux[spot]]) {
                neighbours.of(spot).iter().for_each(|&other| stale[other as usize] = true);
            }
        }
        if stale[all.clone()].contains(&true) {
            self.place(&spots, all, sources);
            self.pass(image, level, workers, sources, spots.view_mut(), &|worker, share| {
                let listed = (share.first..share.first + share.spots.x.len()).filter(|&spot| stale[spot]);
                worker.begin_again(share, listed);
            });
            self.rescue(image, level, workers, sources, spots);
            workers.iter_mut().for_each(|worker| worker.saw_damage = false);
        }
    }

    pub fn guess(&self, image: &Image, level: f32, first: usize, estimates: [&mut [f32]; 3]) {
        let (start, instructions) = (&self.start, self.fitter.instructions);
        let [x, y, flux] = estimates;
        with_pixels!(image.pixels, pixels => {
            instructions.run(Guess { start, image, pixels, level, first, estimates: [x, y, flux] })
        });
    }

    pub fn place(&self, spots: &SpotsMut, run: Range<usize>, sources: &mut Sources) {
        if let Some(neighbours) = &self.fitter.neighbours {
            let estimates = [&*spots.x, &*spots.y, &*spots.flux].map(|field| &field[run.clone()]);
            self.fitter.instructions.run(PlaceSources { neighbours, estimates, first: run.start, sources });
        }
    }

    pub fn share<'a, 'b>(&'a self, view: &'a View, first: usize, spots: SpotsMut<'b>) -> Share<'a, 'b> {
        Share { fitter: &self.fitter, table: &self.table, solver: &self.solver, view, first, spots }
    }

    /// Has each worker `begin` on its share, and finish it.
    fn pass(
        &self,
        image: Image,
        level: f32,
        workers: &mut [Worker],
        sources: &Sources,
        spots: SpotsMut,
        begin: &(dyn Fn(&mut Worker, &mut Share) + Sync),
    ) {
        let view = View { image, level, flux: 0.0, sources };
        share_out(workers, 0, spots, &|worker, first, spots| {
            let mut share = self.share(&view, first, spots);
            begin(worker, &mut share);
            worker.finish(&mut share);
        });
    }

    fn rescue(&self, image: Image, level: f32, workers: &mut [Worker], sources: &Sources, spots: SpotsMut) {
        if workers.iter().any(|worker| worker.has_pending) {
            let flux = rough_median(spots.flux);
            self.pass(image, level, workers, sources, spots, &|worker, share| worker.rescue(share, flux));
        }
    }
}

/// The median of a few values spread over all.
fn rough_median(values: &[f32]) -> f32 {
    let mut samples: [f32; 15] = std::array::from_fn(|sample| values[(2 * sample + 1) * values.len() / 30].max(0.0));
    *samples.select_nth_unstable_by(7, f32::total_cmp).1
}
