//! Sends a scene's frames in packets, spread over the frame time as a real read-out is.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use strehl_formats::Frame;

use super::{Exposed, Lighting, Scene};
use crate::config::Playback;
use crate::cores;
use crate::error::{ControlError, Result};
use crate::link::{CommandReceiver, Kind, UdpSender};

/// A sleep may overrun by this much, so the rest of a wait is spent polling the clock.
const SLEEP_MARGIN: Duration = Duration::from_micros(300);
/// A frame that the loop has not taken in this time was lost on the way.
const PATIENCE: Duration = Duration::from_secs(2);

/// One showing of a scene.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pace {
    pub lighting: Lighting,
    pub rate_hz: f64,
    /// After a stall it hurries until it is on time again, as it must to stay in step with other players.
    pub catches_up: bool,
    /// A frame waits until a loop in this process is no more than so many behind.
    pub lead: u32,
    /// Frames to send; 0 for no end.
    pub frames: u64,
}

pub(crate) struct Player {
    pub scene: Box<dyn Scene>,
    /// The frames that a loop in this process has taken.
    pub answered: Arc<AtomicU32>,
    senders: Vec<UdpSender>,
    mirror: CommandReceiver,
    playback: Playback,
}

impl Player {
    /// `targets` has each sensor's address and channel.
    pub fn new(
        scene: Box<dyn Scene>,
        targets: &[(SocketAddr, usize)],
        mirror: CommandReceiver,
        playback: &Playback,
    ) -> Result<Self> {
        let senders = targets.iter().map(|&(address, channel)| UdpSender::connect(address, Kind::Pixels, channel));
        Ok(Self {
            scene,
            answered: Arc::default(),
            senders: senders.collect::<Result<_>>()?,
            mirror,
            playback: playback.clone(),
        })
    }

    /// Plays on this thread, from frame 0. Returns the frames sent.
    pub fn play(&mut self, pace: Pace, stop: &AtomicBool) -> Result<u64> {
        // The simulation's own parallel loops stay on this core.
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build();
        pool.map_err(|error| ControlError::failed("no thread", error))?.install(|| self.send_frames(pace, stop))
    }

    fn send_frames(&mut self, pace: Pace, stop: &AtomicBool) -> Result<u64> {
        let (period, mut frames) =
            (Duration::from_secs_f64(pace.rate_hz.recip()), vec![Frame::default(); self.senders.len()]);
        let (mut start, mut sent, listens) = (Instant::now(), 0, self.scene.science().is_some());
        // A telescope that waits for each command is not in real time, and has no use for a slow read-out.
        let readout = if listens { Duration::ZERO } else { period.mul_f64(self.playback.readout) };
        while (pace.frames == 0 || sent < pace.frames) && !stop.load(Ordering::Relaxed) {
            while (sent == 0 || !listens) && self.mirror.receive(Duration::ZERO).is_some() {}
            match self.scene.expose(sent, pace.lighting, &mut self.mirror, &mut frames)? {
                Exposed::Nothing => continue,
                Exposed::Arrived { number, stamp_ns } => self.send_packet(&frames, number, [0, 1], Some(stamp_ns)),
                Exposed::Made => {
                    let is_due = || {
                        (sent as u32).wrapping_sub(self.answered.load(Ordering::Relaxed)) <= pace.lead
                            || stop.load(Ordering::Relaxed)
                    };
                    let waited = Instant::now();
                    while !is_due() && waited.elapsed() < PATIENCE {
                        std::thread::sleep(Duration::from_micros(20));
                    }
                    if !pace.catches_up && start + period / 2 < Instant::now() {
                        start = Instant::now();
                    }
                    let packets = self.playback.packets;
                    for packet in 0..packets {
                        wait_until(start + readout.mul_f64((packet + 1) as f64 / packets as f64), stop);
                        self.send_packet(&frames, sent as u32, [packet, packets], None);
                    }
                    start += period;
                }
            }
            sent += 1;
        }
        Ok(sent)
    }

    /// Sends each frame's share of rows number `packet` of `packets`.
    fn send_packet(&mut self, frames: &[Frame], number: u32, [packet, packets]: [usize; 2], stamp_ns: Option<u64>) {
        for (sender, frame) in self.senders.iter_mut().zip(frames) {
            let (rows, columns) = frame.shape();
            let part = rows * packet / packets * columns..rows * (packet + 1) / packets * columns;
            sender.header.number = number;
            // Nobody need be listening.
            match frame {
                Frame::U16(pixels) => sender.send_part(pixels.as_slice().expect("read by rows"), part, stamp_ns),
                Frame::F32(pixels) => sender.send_part(pixels.as_slice().expect("read by rows"), part, stamp_ns),
                Frame::U8(pixels) => {
                    sender.send_part(&Vec::from_iter(pixels.iter().map(|&count| u16::from(count))), part, stamp_ns)
                }
            };
        }
    }

    /// Plays on a thread of its own, pinned to `core` if there is one.
    pub fn start(mut self, pace: Pace, core: Option<usize>) -> Result<Playing> {
        let stop = Arc::new(AtomicBool::new(false));
        let flag = Arc::clone(&stop);
        let thread = cores::spawn("strehl-camera", core, move || self.play(pace, &flag).map(|_| self))?;
        Ok(Playing { stop, thread: Some(thread) })
    }
}

fn wait_until(time: Instant, stop: &AtomicBool) {
    while let Some(left) = time.checked_duration_since(Instant::now()).filter(|_| !stop.load(Ordering::Relaxed)) {
        match left.checked_sub(SLEEP_MARGIN) {
            Some(sleep) => std::thread::sleep(sleep.min(Duration::from_millis(20))),
            None => std::thread::yield_now(),
        }
    }
}

/// A player at work. Dropping it stops it.
pub(crate) struct Playing {
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<Result<Player>>>,
}

impl Playing {
    /// Whether it has ended by itself, as on a damaged recording.
    pub fn has_ended(&self) -> bool {
        self.thread.as_ref().is_none_or(JoinHandle::is_finished)
    }

    /// Asks it to stop, without waiting.
    pub fn signal(&self) {
        self.stop.store(true, Ordering::Relaxed);
    }

    pub fn stop(mut self) -> Result<Player> {
        self.signal();
        let thread = self.thread.take().expect("it is taken only here");
        thread.join().map_err(|_| ControlError::failed("the camera's thread", "it panicked"))?
    }
}

impl Drop for Playing {
    fn drop(&mut self) {
        self.signal();
    }
}
