//! What a loop tells of itself.

use ndarray::{Array2, s};
use serde::{Deserialize, Serialize};

use super::{Reason, State};
use crate::latency::Latency;
use crate::link::Counts;

/// A larger frame is shown with pixels left out.
const LARGEST_PICTURE: usize = 512;

/// A loop's state and counts, now or at its end.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Status {
    /// The frames that were answered.
    pub frames: u64,
    /// The frames that were missed, or never whole.
    pub dropped: u64,
    /// From the sending of a frame's last packet, or else its arrival, to the sending of its command.
    pub latency_us: Option<Latency>,
    /// The simulated telescope's long-exposure Strehl ratio with no correction.
    pub strehl_open: Option<f32>,
    /// The same while the loop was closed.
    pub strehl_closed: Option<f32>,
    /// The same over the last few dozen frames.
    pub strehl_now: Option<f32>,
    /// What the mirrors are doing; at the end, what they did until they were ramped flat.
    pub state: State,
    /// Why the loop holds, or opened itself.
    pub reason: Option<Reason>,
    /// The integrator's gain.
    pub gain: f32,
    /// Its leak.
    pub leak: f32,
    /// The rate at which frames were answered.
    pub rate_hz: Option<f64>,
    /// The rate that a played camera was slowed to, since this machine cannot keep up with the file's.
    pub slowed_to_hz: Option<f64>,
    /// The frames on which the mirrors held.
    pub held: u64,
    /// Those of them that were older than the last two corrections.
    pub overdue: u64,
    /// The commands that could not be sent, or that nobody listened to.
    pub unsent: u64,
    /// The frames left out of the telemetry because the disk was too slow.
    pub unrecorded: u64,
    /// What became of the cameras' packets.
    pub packets: Counts,
    /// Whether the loop polls for packets, or sleeps between them.
    pub polling: bool,
    /// The commands and the slopes.
    pub matrix: [usize; 2],
    /// At the end: why the telemetry is not whole.
    pub telemetry_error: Option<String>,
}

/// The real-time thread's part of a [`Status`].
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally {
    pub frames: u64,
    /// The last frame's number, and the first's and the last's stamps.
    pub number: u32,
    pub stamps_ns: [u64; 2],
    pub unanswered: u64,
    pub held: u64,
    pub overdue: u64,
    pub unsent: u64,
    pub unrecorded: u64,
    pub state: State,
    pub reason: Option<Reason>,
    pub gain: f32,
    pub leak: f32,
    pub packets: Counts,
    pub is_polling: bool,
    /// The rate asked of a camera that this process plays.
    pub played_hz: Option<f64>,
}

impl Tally {
    pub fn count(&mut self, number: u32, stamp_ns: u64, state: State) {
        self.stamps_ns = [if self.frames == 0 { stamp_ns } else { self.stamps_ns[0] }, stamp_ns];
        (self.frames, self.number, self.held) =
            (self.frames + 1, number, self.held + u64::from(state == State::Holding));
    }

    pub fn status(&self) -> Status {
        let Self { frames, held, overdue, unsent, unrecorded, state, reason, gain, leak, packets, .. } = *self;
        let span_ns = self.stamps_ns[1].checked_sub(self.stamps_ns[0]).filter(|&span| span > 0);
        let (dropped, rate_hz) =
            (packets.dropped + self.unanswered, span_ns.map(|span| 1e9 * (frames - 1) as f64 / span as f64));
        // A played camera also waits whenever the loop falls behind.
        let slowed_to_hz = rate_hz.filter(|&rate_hz| self.played_hz.is_some_and(|asked_hz| rate_hz < 0.95 * asked_hz));
        let counted = Status { frames, dropped, held, overdue, unsent, unrecorded, packets, ..Status::default() };
        Status { state, reason, gain, leak, rate_hz, slowed_to_hz, polling: self.is_polling, ..counted }
    }
}

/// An image by rows. In JSON a value that is not finite is `null`.
#[derive(Clone, Debug, Serialize)]
pub struct Picture {
    /// Its columns.
    pub width: usize,
    /// Its values.
    pub values: Vec<f32>,
}

impl From<&Array2<f32>> for Picture {
    fn from(image: &Array2<f32>) -> Self {
        Self { width: image.ncols(), values: image.iter().copied().collect() }
    }
}

/// What a loop sees and does, between two frames.
#[derive(Clone, Debug, Serialize)]
pub struct View {
    /// Its state and counts.
    pub status: Status,
    /// Each of this process's cameras' last frame, corrected, and thinned to at most 512 pixels a side.
    pub frames: Vec<Picture>,
    /// The slopes less their reference: by sensor, every x and then every y.
    pub slopes: Vec<f32>,
    /// The mirrors' commands less their flats.
    pub commands: Vec<f32>,
    /// The simulated science camera's recent image, whose peak is the Strehl ratio.
    pub science: Option<Picture>,
}

/// Room for the real-time thread's part of a [`View`].
#[derive(Clone)]
pub(super) struct Sight {
    pub frames: Vec<Array2<f32>>,
    pub slopes: Vec<f32>,
    pub commands: Vec<f32>,
}

fn thinned(frame: &Array2<f32>) -> ndarray::ArrayView2<'_, f32> {
    let step = frame.nrows().max(frame.ncols()).div_ceil(LARGEST_PICTURE) as isize;
    frame.slice(s![..;step, ..;step])
}

impl Sight {
    pub fn new(frames: &[Array2<f32>], [commands, slopes]: [usize; 2]) -> Self {
        let frames = frames.iter().map(|frame| Array2::zeros(thinned(frame).dim())).collect();
        Self { frames, slopes: vec![0.0; slopes], commands: vec![0.0; commands] }
    }

    pub fn fill(&mut self, frames: &[Array2<f32>], slopes: impl Iterator<Item = f32>, commands: &[f32]) {
        self.frames.iter_mut().zip(frames).for_each(|(kept, frame)| kept.assign(&thinned(frame)));
        self.slopes.iter_mut().zip(slopes).for_each(|(kept, slope)| *kept = slope);
        self.commands[..commands.len()].copy_from_slice(commands);
    }
}
