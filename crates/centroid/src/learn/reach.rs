//! Finds how far a spot's light goes: through its neighbours, part of the way, or only to the walls
//! of its own cell. Each guess is tried, and judged by the scatter that it leaves.

use super::{Learner, Round, physical};
use crate::calibration::{Calibration, Layout, Walls};
use crate::model::Shape;

/// Where wings may end, in cells.
const REACHES: [f64; 6] = [2.5, 2.0, 1.5, 1.25, 1.0, 0.75];
/// A guess must lower the logarithm of the pixels' variance by this much.
const WORTH_HAVING: f64 = 0.003;
/// It must also lower χ² by this much, which chance does not.
const LEAST_CHI2: f64 = 30.0;
/// A guess that raises it by this much is not followed further.
const HOPELESS: f64 = 0.1;
/// Spots that differ in shape by more than this share of their peak hide their wings' ends.
const LARGEST_MISFIT: f64 = 0.015;

impl Learner<'_> {
    /// If another reach than that of `round` fits better, keeps it and returns a round made with it.
    pub(super) fn find_reach(&mut self, round: &Round) -> Option<Round> {
        let farthest = round.fitter.design.crosstalk.subtracted.iter().flatten().map(|steps| steps.abs()).max()?;
        (self.calibration.noise.misfit < LARGEST_MISFIT).then_some(())?;
        let attempt = |calibration: Calibration| {
            let mut learner = Self { calibration, ..self.clone() };
            learner.round().ok().map(|round| (learner, round))
        };
        let present = attempt(self.calibration.clone())?.1;
        let mut best: Option<(Self, Round)> = None;
        let mut consider = |guess: Option<(Self, Round)>, wins_ties: bool| {
            let Some(guess) = guess else { return };
            let gain = guess.1.gain_over(&present);
            // Fits to the very same pixels compare more closely.
            let Calibration { walls, model, .. } = &guess.0.calibration;
            let margin = if walls.is_some() { WORTH_HAVING } else { 0.2 * WORTH_HAVING };
            let margin = margin.max(LEAST_CHI2 / present.survey.freedom);
            // Walls win a tie if they need no learned correction, or if the spot has no wings for them to cut.
            let has_wings = model.shape.envelope(2.0) > 1e-3 || model.shape.fwhm_per_diffraction_width().is_some();
            let is_simpler = walls.is_some_and(|walls| walls.leave_room(&self.layout))
                && model.learned.is_none()
                && (self.calibration.model.learned.is_some() || !has_wings);
            if gain > if is_simpler || wins_ties { -margin } else { margin }
                && best.as_ref().is_none_or(|best| guess.1.gain_over(&best.1) > margin)
                && !guess.0.only_mimics(self)
            {
                best = Some(guess);
            }
        };
        let apart = |walls| attempt(Calibration { wings_overlap: false, walls, ..self.calibration.clone() });
        if let Some(midway) = walls_between(&self.layout).and_then(|walls| apart(Some(walls)))
            && (self.calibration.model.learned.is_some() || midway.1.gain_over(&present) > -HOPELESS)
        {
            // The spots' mean place need not be the middle of their cells.
            let mut shifted: Option<(Self, Round)> = None;
            for (axis, shift) in [(0, -1.0), (0, 1.0), (1, -1.0), (1, 1.0)] {
                let (so_far, round) = shifted.as_ref().unwrap_or(&midway);
                let mut moved = so_far.calibration.walls?;
                moved.corner_px[axis] += shift;
                shifted = apart(Some(moved)).filter(|other| other.1.gain_over(round) > WORTH_HAVING).or(shifted);
            }
            // The present shape may have grown to make up for light that was wrongly subtracted, and a
            // shifted wall may only hide that.
            for (mut walled, _) in [Some(midway), shifted].into_iter().flatten() {
                consider(walled.find_shape().ok().map(|round| (walled, round)), false);
            }
        }
        // The wings of a shape that is mostly learned are only a guess.
        consider(
            apart(None).and_then(|(mut open, round)| {
                let round = if self.calibration.model.is_nearly_physical() { round } else { open.find_shape().ok()? };
                Some((open, round))
            }),
            false,
        );
        if let Some(ended) = self.find_end_of_wings(farthest, &present) {
            consider(Some(ended), true);
        }
        // Neighbours' wings that are left in pass for a smoother shape, which has no such wings to subtract.
        if self.calibration.model.shape != Shape::SquareLenslet && self.calibration.model.learned.is_some() {
            let mut square = self.clone();
            let mut starts = physical::families(&self.calibration.model, self.layout.basis_px);
            starts.retain(|model| model.shape == Shape::SquareLenslet);
            square.calibration.model = starts[0].clone();
            let round = square.fit_families(starts).and_then(|round| square.correct_shape(round, 1)).ok();
            consider(
                round.filter(|_| square.calibration.model.is_nearly_physical()).map(|round| (square, round)),
                false,
            );
        }
        let (learner, round) = best?;
        *self = learner;
        Some(round)
    }

    /// Whether this guess without overlap fits only by learning the neighbours' light as the spot's own.
    ///
    /// That is exact on a flat, and wrong once the spots move. The bare physical shapes tell.
    fn only_mimics(&self, overlapping: &Self) -> bool {
        let Calibration { model, wings_overlap, .. } = &self.calibration;
        let bare = |learner: &Self| {
            let mut bare = learner.clone();
            bare.calibration.model.learned = None;
            bare.round().ok()
        };
        let loss = || Some(bare(overlapping)?.plain_gain_over(&bare(self)?));
        let can_tell = model.learned.is_some() && overlapping.calibration.model.is_nearly_physical();
        !wings_overlap && can_tell && loss().is_some_and(|loss| loss > WORTH_HAVING)
    }

    /// Where the wings end, if they clearly do before the `farthest` neighbour that is subtracted.
    ///
    /// The bare physical shape is the judge. Spots that move little pass their neighbours' light off
    /// as their own, so with a learned correction a wrong reach fits as well, and scales their shifts.
    fn find_end_of_wings(&self, farthest: i32, present: &Round) -> Option<(Self, Round)> {
        let mut bare = self.calibration.clone();
        let is_physical = bare.model.is_nearly_physical();
        bare.model.learned.take_if(|_| is_physical);
        let attempt = |wing_reach_cells: Option<f64>| {
            let mut learner = Self { calibration: Calibration { wing_reach_cells, ..bare.clone() }, ..self.clone() };
            let round = learner.round().ok()?;
            let gain = if is_physical { round.plain_gain_over(present) } else { round.gain_over(present) };
            Some((gain, learner, round))
        };
        let endless = attempt(None)?.0;
        let mut best = None;
        let mut consider = |cells: f64| {
            let found = attempt(Some(cells))?;
            let (gain, margin) = (found.0, (0.2 * WORTH_HAVING).max(LEAST_CHI2 / present.survey.freedom));
            if gain > best.as_ref().map_or(endless, |best: &(f64, Self, Round)| best.0) + margin {
                best = Some(found);
            }
            Some((gain, best.as_ref().and_then(|best| best.1.calibration.wing_reach_cells)))
        };
        let mut found = None;
        for cells in REACHES.into_iter().filter(|&cells| cells < f64::from(farthest) + 0.6) {
            let (gain, so_far) = consider(cells)?;
            found = so_far;
            if gain < endless - HOPELESS {
                break;
            }
        }
        for step in [0.12, 0.06] {
            let middle = found?;
            found = consider(middle + step).and_then(|_| consider(middle - step))?.1;
        }
        let (_, mut learner, round) = best?;
        let round = learner.correct_shape(round, 2).ok()?;
        Some((learner, round))
    }
}

/// Walls midway between the spots, if the lattice runs along the rows and columns.
fn walls_between(layout: &Layout) -> Option<Walls> {
    let ([a, b], cell) = (layout.basis_px?, layout.cell_px());
    let skew = (a[1].abs() + b[0].abs()).min(a[0].abs() + b[1].abs());
    (skew < 0.01 * cell[0].min(cell[1])).then_some(())?;
    let [x, y] = [0, 1].map(|axis| {
        let step =
            |index: [i32; 2]| ((f64::from(index[0]) * a[axis] + f64::from(index[1]) * b[axis]) / cell[axis]).round();
        // Defocus stretches the spots' lattice but not the walls, which often span whole pixels.
        let is_whole = (cell[axis] / cell[axis].round() - 1.0).abs() < 0.01;
        let pitch = if is_whole { cell[axis].round() } else { cell[axis] };
        let places = layout.lenslets.iter().map(|lenslet| lenslet.position_px[axis] - step(lenslet.index) * pitch);
        let corner = places.sum::<f64>() / layout.lenslets.len() as f64 + 0.5 - 0.5 * pitch;
        [if is_whole { corner.round() } else { corner }, pitch].map(|part| part as f32)
    });
    Some(Walls { corner_px: [x[0], y[0]], pitch_px: [x[1], y[1]] })
}
