//! A running loop's controls. The slow work of a change is done here, and the loop only swaps.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::hot::{Ending, Order};
use super::status::{Picture, Sight, Status, Tally, View};
use crate::camera::Science;
use crate::config::{Numbers, loop_law};
use crate::engine::Stager;
use crate::error::{ControlError, Result, require};
use crate::latency::Timings;
use crate::weights::Weights;

/// Settings that all take effect between the same two frames, or not at all. What is absent stays.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Change {
    /// Closes or opens the loop.
    pub closed: Option<bool>,
    /// The integrator's gain.
    pub gain: Option<f32>,
    /// Its leak.
    pub leak: Option<f32>,
    /// The reference slopes, in the loop file's `slope_order`.
    pub reference: Option<Numbers>,
    /// A file of the control matrix, read as the loop file's `matrix` is.
    pub matrix: Option<PathBuf>,
    /// Each mode's gain, as a multiple of `gain`.
    pub modal_gains: Option<Numbers>,
    /// Ramps the mirrors flat, and ends the run.
    pub stop: bool,
}

/// The way to the real-time thread and back.
pub(super) struct Desk {
    pub orders: rtrb::Producer<Order>,
    pub returns: rtrb::Consumer<Order>,
    pub timings: Timings,
}

/// What makes a new matrix or reference ready.
pub(super) struct Workshop {
    pub weights: Weights,
    pub stager: Stager,
    pub places: Vec<usize>,
}

/// Watches and steers a running loop.
pub struct Remote {
    pub(super) desk: Mutex<Desk>,
    /// It has its own lock, so that opening the loop never waits for a matrix. Several ranks have none.
    pub(super) workshop: Option<Mutex<Workshop>>,
    pub(super) blank: Sight,
    pub(super) science: Option<Arc<Science>>,
    pub(super) halt: Arc<AtomicBool>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Remote {
    /// The loop's state and counts.
    pub fn status(&self) -> Result<Status> {
        Ok(self.send(Order::default())?.1)
    }

    /// Its frames, slopes and commands too.
    pub fn view(&self) -> Result<View> {
        let (order, status) = self.send(Order { sight: Some(self.blank.clone()), ..Order::default() })?;
        let Sight { frames, slopes, commands } = order.sight.expect("it comes back");
        let science = self.science.as_ref().and_then(|science| science.recent());
        Ok(View {
            status,
            frames: frames.iter().map(Picture::from).collect(),
            slopes,
            commands,
            science: science.as_ref().map(Picture::from),
        })
    }

    /// Makes a change, and returns once it has taken effect. No frame is dropped for it.
    pub fn change(&self, change: &Change) -> Result<Status> {
        let Change { closed, gain, leak, .. } = *change;
        loop_law(gain.unwrap_or(0.0), leak.unwrap_or(0.0))?;
        let mut order = Order { closed, gain, leak, ..Order::default() };
        let status = if change.reference.is_none() && change.matrix.is_none() && change.modal_gains.is_none() {
            self.send(order)?.1
        } else {
            let alone = || {
                ControlError::input(
                    "a loop on several ranks keeps its matrix and reference",
                    "start it again with the new ones",
                )
            };
            let Workshop { weights, stager, places } = &mut *locked(self.workshop.as_ref().ok_or_else(alone)?);
            let folder = weights.folder();
            order.reference =
                change.reference.as_ref().map(|slopes| weights.read_reference(slopes, folder)).transpose()?;
            let matrix = change.matrix.as_ref().map(|path| weights.read_matrix(&folder.join(path))).transpose()?;
            let gains = change.modal_gains.as_ref().map(|gains| weights.read_gains(gains, folder)).transpose()?;
            if matrix.is_some() || gains.is_some() {
                let wanted = gains.as_deref().or(weights.gains.as_deref());
                order.matrix =
                    Some(stager(weights.compose(matrix.as_ref().unwrap_or(&weights.matrix), wanted, places)?.view())?);
                weights.keep(matrix, gains);
            }
            self.send(order)?.1
        };
        if change.stop {
            self.halt();
        }
        Ok(status)
    }

    pub(super) fn halt(&self) {
        self.halt.store(true, Ordering::Relaxed);
    }

    pub(super) fn last_status(&self, (tally, timings): &Ending) -> Status {
        self.complete(&mut locked(&self.desk), tally, timings)
    }

    fn send(&self, order: Order) -> Result<(Order, Status)> {
        let mut desk = locked(&self.desk);
        let is_taken = desk.orders.push(order).is_ok();
        loop {
            let is_running = is_taken && !desk.returns.is_abandoned();
            if let Ok(order) = desk.returns.pop() {
                let status = self.complete(&mut desk, &order.tally, &order.timings);
                return Ok((order, status));
            }
            require!(is_running, "the loop has ended", "start it again");
            std::thread::sleep(Duration::from_micros(200));
        }
    }

    fn complete(&self, desk: &mut Desk, tally: &Tally, timings: &Timings) -> Status {
        desk.timings.add(timings);
        let [strehl_open, strehl_closed] = self.science.as_ref().map_or([None; 2], |science| science.strehl());
        Status {
            latency_us: desk.timings.summary(),
            strehl_open,
            strehl_closed,
            strehl_now: self.science.as_ref().and_then(|science| science.recent()?.into_iter().reduce(f32::max)),
            matrix: [self.blank.commands.len(), self.blank.slopes.len()],
            ..tally.status()
        }
    }
}
