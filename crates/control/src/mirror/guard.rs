//! The limits that bind every command to one mirror.
//!
//! Stroke and slew bound each actuator alone. Where neighbours then differ too much, the command
//! becomes the mean of its two envelopes: the highest shape below it and the lowest above it that
//! keep the neighbours' limit. Both keep that limit, and so do the bounds, so the mean keeps all three.

use strehl_compute::dispatch;

use super::Mirror;

/// Without a tighter slew, a ramp crosses the whole stroke in so many commands.
const RAMP_COMMANDS: f32 = 100.0;

/// Actuators `first + i` and `second + i` are neighbours, for `i` under `len`.
#[derive(Clone, Copy, Debug)]
struct Neighbours {
    first: usize,
    second: usize,
    len: usize,
}

/// Works on whole commands, flat included.
#[derive(Clone, Debug)]
pub(crate) struct Guard {
    flat: Vec<f32>,
    lowest: Vec<f32>,
    highest: Vec<f32>,
    is_live: Vec<bool>,
    slew: f32,
    ramp_step: f32,
    neighbours: Vec<Neighbours>,
    difference: f32,
    /// A little less, so that rounding cannot carry an envelope over the limit.
    tight_difference: f32,
    envelopes: [Vec<f32>; 2],
}

impl Guard {
    pub fn new(mirror: &Mirror) -> Self {
        let (count, [low, high]) = (mirror.flat.len(), mirror.stroke);
        let mut neighbours: Vec<Neighbours> = Vec::new();
        for [first, second] in mirror.neighbours() {
            match neighbours.last_mut() {
                Some(run) if (run.first + run.len, run.second + run.len) == (first, second) => run.len += 1,
                _ => neighbours.push(Neighbours { first, second, len: 1 }),
            }
        }
        let is_live = Vec::from_iter((0..count).map(|actuator| !mirror.dead.contains(&actuator)));
        let bound = |limit: f32| Vec::from_iter((0..count).map(|at| if is_live[at] { limit } else { mirror.flat[at] }));
        let rounding = 8.0 * f32::EPSILON * low.abs().max(high.abs());
        let tight_difference = (mirror.neighbour_difference - rounding).max(0.999 * mirror.neighbour_difference);
        let (mut lowest, mut highest) = (bound(low), bound(high));
        // Next to a dead actuator the stroke is shorter.
        envelope(&neighbours, tight_difference, &mut lowest, -1.0);
        envelope(&neighbours, tight_difference, &mut highest, 1.0);
        for (actuator, &flat) in mirror.flat.iter().enumerate() {
            (lowest[actuator], highest[actuator]) = (lowest[actuator].min(flat), highest[actuator].max(flat));
        }
        Self {
            flat: mirror.flat.clone(),
            lowest,
            highest,
            is_live,
            slew: mirror.slew,
            ramp_step: mirror.slew.min((high - low) / RAMP_COMMANDS),
            neighbours,
            difference: mirror.neighbour_difference,
            tight_difference,
            envelopes: [vec![0.0; count], vec![0.0; count]],
        }
    }

    /// Makes `commands` fit to follow `last`. One that is not finite stays where it was.
    ///
    /// Returns how many live actuators the stroke or their neighbours held back.
    pub fn limit(&mut self, last: &[f32], commands: &mut [f32]) -> usize {
        let count = commands.len();
        let (last, lowest, highest, is_live) =
            (&last[..count], &self.lowest[..count], &self.highest[..count], &self.is_live[..count]);
        let (slew, difference, neighbours) = (self.slew, self.difference, &self.neighbours);
        let (clipped, is_too_steep) = dispatch(
            #[inline(always)]
            || {
                let (mut clipped, mut is_too_steep) = (0_u32, false);
                for at in 0..count {
                    let wanted = if commands[at].is_finite() { commands[at] } else { last[at] };
                    let slewed = between(wanted, last[at] - slew, last[at] + slew);
                    commands[at] = between(slewed, lowest[at], highest[at]);
                    clipped += u32::from((commands[at] != slewed) & is_live[at]);
                }
                for run in neighbours {
                    let pairs = commands[run.first..][..run.len].iter().zip(&commands[run.second..][..run.len]);
                    is_too_steep |= pairs.fold(false, |any, (a, b)| any | ((a - b).abs() > difference));
                }
                (clipped as usize, is_too_steep)
            },
        );
        if !is_too_steep {
            return clipped;
        }
        for (values, side) in self.envelopes.iter_mut().zip([1.0, -1.0]) {
            values.copy_from_slice(commands);
            envelope(neighbours, self.tight_difference, values, side);
        }
        let ([below, above], mut moved) = (&self.envelopes, 0);
        for at in 0..count {
            let mean = between(0.5 * (below[at] + above[at]), last[at] - slew, last[at] + slew);
            let mean = between(mean, lowest[at], highest[at]);
            moved += usize::from(mean != commands[at]);
            commands[at] = mean;
        }
        clipped.max(moved)
    }

    /// One step from `last` straight towards the flat. The limits are convex, so it keeps them.
    pub fn ramp(&self, last: &[f32], commands: &mut [f32]) {
        let furthest =
            last.iter().zip(&self.flat).fold(0.0_f32, |furthest, (last, flat)| furthest.max((last - flat).abs()));
        let kept = (1.0 - self.ramp_step / furthest).max(0.0);
        for ((command, last), flat) in commands.iter_mut().zip(last).zip(&self.flat) {
            *command = flat + kept * (last - flat);
        }
    }
}

/// Unlike `clamp`, it has no check to stop it vectorising.
#[inline(always)]
fn between(value: f32, low: f32, high: f32) -> f32 {
    let value = if value < low { low } else { value };
    if value > high { high } else { value }
}

/// Lowers values (or raises them, with `side` −1) until no neighbours differ by over `difference`.
fn envelope(neighbours: &[Neighbours], difference: f32, values: &mut [f32], side: f32) {
    let mut relax = |from: usize, to: usize| {
        let most = side * values[from] + difference;
        let is_over = side * values[to] > most;
        if is_over {
            values[to] = side * most;
        }
        is_over
    };
    let pairs = || neighbours.iter().flat_map(|run| (0..run.len).map(|at| (run.first + at, run.second + at)));
    // A sweep carries a limit along a whole row or column, so a few suffice.
    loop {
        let forwards = pairs().fold(false, |any, (first, second)| any | relax(first, second));
        let backwards = pairs().rev().fold(false, |any, (first, second)| any | relax(second, first));
        if !(forwards || backwards) {
            return;
        }
    }
}
