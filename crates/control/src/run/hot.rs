//! The real-time thread. Once it runs, it allocates nothing, waits on no lock and opens no file.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::pipeline::Pipeline;
use super::placement::Waiter;
use super::status::{Sight, Tally};
use super::supervisor::{Reason, State, Supervisor};
use crate::camera::Playing;
use crate::cluster::Team;
use crate::engine::{Law, Staged};
use crate::error::{ControlError, Result};
use crate::latency::Timings;
use crate::link::now_ns;
use crate::rig::Rig;
use crate::sensor::{Light, News};
use crate::telemetry::{Mark, Tap};

/// The law that gives the bare product, which is what other ranks send to the master.
const PRODUCT: Law = Law { gain: -1.0, leak: 1.0 };
/// A loop that has been behind for this long drops the frames that wait, so that its delay cannot grow.
const LONGEST_BACKLOG: Duration = Duration::from_millis(30);
/// Orders wait for the end of a frame, unless its packets have stopped for this long.
const ORDER_PATIENCE: Duration = Duration::from_millis(20);

/// Goes to the real-time thread and comes back, so that what it holds is freed elsewhere.
#[derive(Default)]
pub(super) struct Order {
    pub closed: Option<bool>,
    pub gain: Option<f32>,
    pub leak: Option<f32>,
    pub reference: Option<Vec<f32>>,
    pub matrix: Option<Staged>,
    /// To be filled.
    pub sight: Option<Sight>,
    pub tally: Tally,
    /// Goes empty, and comes back with the times since the last order.
    pub timings: Timings,
}

pub(super) type Ending = (Tally, Timings);

pub(super) struct Hot {
    pub rig: Rig,
    pub pipeline: Pipeline,
    pub supervisor: Supervisor,
    pub waiter: Waiter,
    pub team: Option<Team>,
    pub tap: Option<Tap>,
    pub orders: rtrb::Consumer<Order>,
    pub returns: rtrb::Producer<Order>,
    pub halt: Arc<AtomicBool>,
    /// The frames after which it ends.
    pub limit: u64,
    pub law: Law,
    pub tally: Tally,
    pub timings: Timings,
    /// When the last two corrections were sent, the older first; for cameras that see the mirror in real time.
    pub corrected_ns: Option<[u64; 2]>,
}

impl Hot {
    /// Runs until it is stopped, and leaves the mirrors flat.
    pub fn run(mut self) -> Result<Ending> {
        let outcome = self.serve();
        let tally = self.tally();
        self.rig.playing.iter().for_each(Playing::signal);
        self.rig.mirrors.make_safe();
        outcome?;
        self.rig.rest()?;
        if self.team.as_mut().is_some_and(|team| !team.part()) {
            return Err(ControlError::failed(
                "the mirror is flat, but the loop did not end well",
                "a rank does not answer",
            ));
        }
        Ok((tally, self.timings))
    }

    fn serve(&mut self) -> Result<()> {
        let (stale, tick) = (self.rig.file.stale_time(), self.rig.file.tick());
        let mut now = Instant::now();
        let ([mut last_packet, mut last_empty, mut last_frame, mut last_tick], mut silence) =
            ([now; 4], Reason::StaleFrames);
        while self.tally.frames < self.limit && !self.halt.load(Ordering::Relaxed) && !self.rig.operator.is_stopped() {
            let was_open = self.rig.cameras.assembler.is_open();
            // A look that does not wait comes before each sleep, to tell whether the loop keeps up.
            let wait = if self.waiter.polls(now) || last_empty < now { Duration::ZERO } else { tick };
            let news = if !was_open && now - last_empty > LONGEST_BACKLOG {
                self.catch_up()
            } else {
                self.rig.cameras.receive(wait)
            };
            let mut is_between = !was_open;
            if let News::Pixels { is_first, is_last } = news {
                if is_first {
                    // Frames that are never whole must not keep an order waiting.
                    if was_open {
                        self.obey();
                    }
                    self.begin();
                }
                let cameras = &self.rig.cameras;
                self.pipeline.advance(cameras, |camera| cameras.rows(camera));
                if is_last {
                    let is_answered = self.answer(if now - last_frame > stale { tick } else { stale })?;
                    silence = if is_answered { Reason::StaleFrames } else { Reason::SilentRank };
                    last_frame = if is_answered { Instant::now() } else { last_frame };
                }
                (last_packet, is_between) = (now, is_last);
            }
            now = Instant::now();
            last_empty = if news == News::Nothing { now } else { last_empty };
            self.waiter.looked(now, news == News::Nothing);
            let mut has_changed = (is_between || now - last_packet > ORDER_PATIENCE) && self.obey();
            let is_stale = now - last_frame > stale;
            if now - last_tick >= tick && (is_between || is_stale) {
                last_tick = now;
                if self.rig.playing.as_ref().is_some_and(Playing::has_ended)
                    || self.team.as_mut().is_some_and(Team::is_broken_up)
                {
                    break;
                }
                has_changed |= is_stale && self.idle(silence);
            }
            if has_changed && self.rig.cameras.assembler.is_open() {
                self.begin();
            }
        }
        Ok(())
    }

    /// Takes in all that waits, and leaves only the newest frame to be worked on.
    fn catch_up(&mut self) -> News {
        let (start, mut newest) = (Instant::now(), News::Nothing);
        while start.elapsed() < LONGEST_BACKLOG {
            match self.rig.cameras.receive(Duration::ZERO) {
                News::Nothing => break,
                News::Refused => {}
                News::Pixels { is_last, .. } => {
                    self.tally.unanswered += u64::from(matches!(newest, News::Pixels { is_last: true, .. }));
                    newest = News::Pixels { is_first: true, is_last };
                }
            }
        }
        newest
    }

    fn begin(&mut self) {
        let is_master = self.team.as_ref().is_none_or(Team::is_master);
        self.pipeline.begin(if is_master { self.law } else { PRODUCT }, self.rig.mirrors.offsets());
    }

    /// Looks after the mirrors while no frames are answered. True if they moved.
    fn idle(&mut self, silence: Reason) -> bool {
        // Before the first frame the mirrors are flat, and the camera may not have been started.
        let state = self.supervisor.judge((self.tally.frames > 0).then_some(silence));
        let (mirrors, frame) = (&mut self.rig.mirrors, self.tally.number);
        let moves = state == State::Open && !mirrors.is_flat();
        if moves {
            mirrors.ramp(frame)
        } else {
            mirrors.hold(frame, state)
        }
        moves
    }

    /// Answers a whole frame. False if another rank has no part of it within `patience`.
    fn answer(&mut self, patience: Duration) -> Result<bool> {
        let (number, Self { pipeline, rig, .. }) = (self.rig.cameras.assembler.number(), &mut *self);
        let mut light = Some(pipeline.finish()?);
        rig.answered.store(number.wrapping_add(1), Ordering::Relaxed);
        match (&mut self.team, light) {
            (Some(team), Some(own)) if team.is_master() => {
                light = team.gather(number, self.law.gain, &mut self.pipeline.commands, own, patience)
            }
            (Some(team), Some(own)) => {
                team.report(number, own, &self.pipeline.commands, self.pipeline.front.slopes());
                return Ok(true);
            }
            _ => {}
        }
        let Some(light) = light else {
            self.tally.unanswered += 1;
            return Ok(false);
        };
        let (state, sent_ns) = self.command(number, light);
        let stamp_ns = self.rig.cameras.stamp_ns();
        let latency_ns = sent_ns.saturating_sub(stamp_ns);
        self.timings.record(latency_ns);
        self.tally.count(number, stamp_ns, state);
        self.pipeline.remember(self.rig.mirrors.offsets());
        if let Some(tap) = &mut self.tap {
            let Law { gain, leak } = self.law;
            let mark = Mark {
                stamp_ns,
                number,
                state: state as u32,
                latency_us: 1e-3 * latency_ns as f32,
                gain,
                leak,
                flux: light.flux,
            };
            let slopes = self.pipeline.front.slopes().chain(self.team.iter().flat_map(Team::slopes));
            self.tally.unrecorded += u64::from(!tap.record(mark, slopes, self.rig.mirrors.offsets()));
        }
        Ok(true)
    }

    /// Sends the mirrors what is safe. Gives what they were told to do, and when.
    fn command(&mut self, number: u32, light: Light) -> (State, u64) {
        let (Rig { mirrors, file, cameras, .. }, commands) = (&mut self.rig, &self.pipeline.commands);
        let fault = if self.supervisor.state == State::Open {
            None
        } else if mirrors.is_unheard {
            Some(Reason::DeafMirror)
        } else if !light.is_enough(&file.safety) {
            Some(Reason::LostLight)
        } else if !all_finite(commands) {
            Some(Reason::NotFinite)
        } else {
            (mirrors.propose(commands) > file.safety.most_clipped).then_some(Reason::Clipped)
        };
        let mut state = self.supervisor.judge(fault);
        // After a stall the waiting frames all show the same error, which must not be corrected again and again.
        if state == State::Closed
            && self.corrected_ns.is_some_and(|[older, _]| (cameras.stamp_ns()..now_ns()).contains(&older))
        {
            (state, self.tally.overdue) = (State::Holding, self.tally.overdue + 1);
        }
        match state {
            State::Open => mirrors.ramp(number),
            State::Closed => mirrors.accept(number, state),
            State::Holding => mirrors.hold(number, state),
        }
        if let (State::Closed, Some([older, newer])) = (state, &mut self.corrected_ns) {
            (*older, *newer) = (*newer, mirrors.sent_ns);
        }
        (state, mirrors.sent_ns)
    }

    /// Carries out an order, if one waits. True if a frame that is begun must begin again.
    fn obey(&mut self) -> bool {
        let Ok(mut order) = self.orders.pop() else { return false };
        self.law = Law { gain: order.gain.unwrap_or(self.law.gain), leak: order.leak.unwrap_or(self.law.leak) };
        order.closed.iter().for_each(|&is_closed| self.supervisor.set_closed(is_closed));
        order.reference.iter().for_each(|slopes| self.pipeline.front.set_reference(slopes));
        order.matrix.iter_mut().for_each(|staged| self.pipeline.engine.swap(staged));
        if let Some(sight) = &mut order.sight {
            let slopes = self.pipeline.front.slopes().chain(self.team.iter().flat_map(Team::slopes));
            sight.fill(&self.rig.cameras.frames, slopes, self.rig.mirrors.offsets());
        }
        order.tally = self.tally();
        std::mem::swap(&mut order.timings, &mut self.timings);
        let has_changed = order.gain.or(order.leak).is_some() || order.reference.is_some() || order.matrix.is_some();
        assert!(self.returns.push(order).is_ok(), "one order is under way at a time");
        has_changed
    }

    fn tally(&self) -> Tally {
        Tally {
            state: self.supervisor.state,
            reason: self.supervisor.reason,
            gain: self.law.gain,
            leak: self.law.leak,
            packets: self.rig.cameras.assembler.counts,
            unsent: self.rig.mirrors.unsent,
            is_polling: self.waiter.polls(Instant::now()),
            ..self.tally
        }
    }
}

fn all_finite(values: &[f32]) -> bool {
    strehl_compute::dispatch(
        #[inline(always)]
        || values.iter().fold(true, |all, value| all & value.is_finite()),
    )
}
