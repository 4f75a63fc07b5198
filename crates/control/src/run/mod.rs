//! A running loop: its real-time thread, and the handle through which others watch and steer it.

mod hot;
mod page;
mod pipeline;
mod placement;
mod remote;
mod setup;
mod status;
mod supervisor;

use std::path::PathBuf;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use strehl_report::live::Server;

use self::hot::Ending;
pub use self::page::{Client, DEFAULT_PORT};
pub use self::remote::{Change, Remote};
pub use self::status::{Picture, Status, View};
pub use self::supervisor::{Reason, State};
use crate::cluster::Network;
use crate::config::LoopFile;
use crate::error::{ControlError, Result};
use crate::rig::Operator;
use crate::telemetry::Recorder;

/// The most frames from a command to the slopes that show it.
pub(crate) const LONGEST_DELAY: usize = 8;
/// A loop that holds again and again says so only this often.
const QUIET_TIME: Duration = Duration::from_secs(1);

/// What a run adds to its loop file.
#[derive(Clone, Default)]
pub struct RunOptions {
    /// Closes a loop on real hardware at once. Any other loop starts closed anyway.
    pub close: bool,
    /// The folder for the telemetry.
    pub out: Option<PathBuf>,
    /// The other processes of this loop.
    pub network: Option<Arc<dyn Network>>,
}

/// A loop that is running. Dropping it stops it, and leaves the mirrors flat.
pub struct Loop {
    remote: Arc<Remote>,
    thread: Option<JoinHandle<Result<Ending>>>,
    events: rtrb::Consumer<(State, Option<Reason>)>,
    recorder: Option<Recorder>,
    server: Option<Server>,
    operator: Operator,
}

impl Loop {
    /// Opens the cameras and mirrors, loads or measures the matrix, warms up, and starts.
    pub fn start(file: &LoopFile, options: &RunOptions, operator: &Operator) -> Result<Self> {
        setup::start(file, options, operator)
    }

    /// Its controls, for any thread.
    pub fn remote(&self) -> &Arc<Remote> {
        &self.remote
    }

    /// The live page's port on loopback. Of several ranks, only the master has one.
    pub fn port(&self) -> Option<u16> {
        self.server.as_ref().map(Server::port)
    }

    /// Tells the operator why the loop holds or opens, until it ends. Then finishes the telemetry.
    pub fn wait(mut self) -> Result<Status> {
        let (mut last_hold, mut has_ended, mut told) = (None::<Instant>, false, None);
        let mut first_look = self.server.is_some().then(|| Instant::now() + QUIET_TIME);
        while !has_ended {
            std::thread::sleep(Duration::from_millis(10));
            has_ended = self.thread.as_ref().is_none_or(JoinHandle::is_finished);
            while let Ok((state, reason)) = self.events.pop() {
                if state == State::Holding {
                    if last_hold.is_some_and(|last| last.elapsed() < QUIET_TIME) {
                        continue;
                    }
                    last_hold = Some(Instant::now());
                }
                if told.replace((state, reason)) != Some((state, reason)) {
                    (self.operator.say)(&state.describe(reason));
                }
            }
            if first_look.is_some_and(|time| time < Instant::now()) {
                let waiting = self.remote.status().ok().filter(|status| status.frames == 0);
                let useless = waiting.as_ref().map_or(0, |status| status.packets.malformed + status.dropped);
                first_look = waiting.filter(|_| useless == 0).map(|_| Instant::now() + QUIET_TIME);
                if useless > 0 {
                    (self.operator.say)(
                        "packets come, but no whole frame: check their format, and each sensor's `size_px`",
                    );
                }
            }
        }
        self.finish()
    }

    fn finish(&mut self) -> Result<Status> {
        self.remote.halt();
        let ending = self.thread.take().expect("it is finished once").join();
        // What was recorded is kept, however the loop ended.
        let telemetry_error = self.recorder.take().and_then(|recorder| recorder.finish().err());
        let ending = ending.map_err(|_| ControlError::failed("the loop's thread", "it panicked"))??;
        Ok(Status {
            telemetry_error: telemetry_error.map(|error| error.to_string()),
            ..self.remote.last_status(&ending)
        })
    }
}

impl Drop for Loop {
    fn drop(&mut self) {
        if self.thread.is_some() {
            let _ = self.finish();
        }
    }
}
