//! The one way to the mirrors. Every command passes their guards, and dropping them ramps them flat.

mod description;
mod guard;

use std::fs::{File, TryLockError};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::SocketAddr;
use std::ops::Range;
use std::time::Duration;

pub(crate) use self::description::Mirror;
use self::guard::Guard;
use crate::State;
use crate::config::{Endpoint, LoopFile};
use crate::error::{ControlError, Result};
use crate::link::{Kind, Sink, UdpSender, now_ns, open_stream_sink};

/// The flat is sent so many times at the start and the end, since a packet may be lost.
const REPEATS: usize = 4;

struct Driven {
    guard: Guard,
    sink: Option<Box<dyn Sink>>,
    /// Its part of all the commands.
    part: Range<usize>,
}

/// All of a loop's mirrors, with their commands end to end.
#[derive(Default)]
pub(crate) struct Mirrors {
    driven: Vec<Driven>,
    flat: Vec<f32>,
    /// The last command, flat included, and the next one.
    last: Vec<f32>,
    next: Vec<f32>,
    /// The last command less the flat.
    offsets: Vec<f32>,
    frame: u32,
    pub tick: Duration,
    /// Commands that the system did not send, or that nobody listened to.
    pub unsent: u64,
    /// Whether the last command was such a one.
    pub is_unheard: bool,
    /// The stamp on the last command to the last mirror.
    pub sent_ns: u64,
    locks: Vec<File>,
}

impl Mirrors {
    /// Takes each mirror's `output`, and sends it the flat. A mirror with none is sent to `unreal`, if anywhere.
    pub fn open(
        file: &LoopFile,
        mirrors: &[Mirror],
        outputs: &[Option<Endpoint>],
        unreal: Option<SocketAddr>,
    ) -> Result<Self> {
        let mut opened = Self::default();
        // Every lock comes before any sink, so that a refused loop sends nothing.
        for (place, output) in outputs.iter().enumerate().filter_map(|(place, output)| Some((place, output.as_ref()?)))
        {
            if matches!(output, Endpoint::Stream(_)) || !outputs[..place].contains(&Some(output.clone())) {
                opened.locks.push(lock(output)?);
            }
        }
        let (mut driven, mut flat) = (Vec::new(), Vec::new());
        for (number, (mirror, output)) in mirrors.iter().zip(outputs).enumerate() {
            let sink: Option<Box<dyn Sink>> = match output.clone().or(unreal.map(Endpoint::Udp)) {
                None => None,
                Some(Endpoint::Udp(address)) => Some(Box::new(UdpSender::connect(address, Kind::Commands, number)?)),
                Some(Endpoint::Stream(name)) => Some(open_stream_sink(&name, &mirror.grid)?),
                Some(other) => {
                    return Err(ControlError::input(
                        format_args!("{other} cannot take commands"),
                        "use udp:// or shm://",
                    ));
                }
            };
            driven.push(Driven { guard: Guard::new(mirror), sink, part: flat.len()..flat.len() + mirror.flat.len() });
            flat.extend_from_slice(&mirror.flat);
        }
        (opened.driven, opened.tick) = (driven, file.tick());
        (opened.last, opened.next, opened.offsets, opened.flat) =
            (flat.clone(), flat.clone(), vec![0.0; flat.len()], flat);
        (0..REPEATS).for_each(|_| opened.hold(0, State::Open));
        Ok(opened)
    }

    /// The last command, less the flat.
    pub fn offsets(&self) -> &[f32] {
        &self.offsets
    }

    /// The flat, which offsets are from.
    pub fn flat(&self) -> &[f32] {
        &self.flat
    }

    pub fn is_flat(&self) -> bool {
        self.last == self.flat
    }

    /// Prepares the nearest allowed command to `offsets`. Returns the largest share of a mirror that is clipped.
    pub fn propose(&mut self, offsets: &[f32]) -> f32 {
        self.next.iter_mut().zip(&self.flat).zip(offsets).for_each(|((next, flat), offset)| *next = flat + offset);
        let clipped = self.driven.iter_mut().map(|Driven { guard, part, .. }| {
            guard.limit(&self.last[part.clone()], &mut self.next[part.clone()]) as f32 / part.len() as f32
        });
        clipped.fold(0.0, f32::max)
    }

    /// Sends the command that was proposed. The integrator goes on from it, so a limit winds nothing up.
    pub fn accept(&mut self, frame: u32, state: State) {
        self.last.copy_from_slice(&self.next);
        self.hold(frame, state);
        self.offsets
            .iter_mut()
            .zip(&self.last)
            .zip(&self.flat)
            .for_each(|((offset, last), flat)| *offset = last - flat);
    }

    /// Sends the last command again.
    pub fn hold(&mut self, frame: u32, state: State) {
        let unsent = self.unsent;
        self.frame = frame;
        for Driven { sink, part, .. } in &mut self.driven {
            let (sent_ns, is_sent) = sink
                .as_mut()
                .map_or_else(|| (now_ns(), true), |sink| sink.send(&self.last[part.clone()], frame, state));
            (self.sent_ns, self.unsent) = (sent_ns, self.unsent + u64::from(!is_sent));
        }
        self.is_unheard = self.unsent > unsent;
    }

    /// Sends one step towards the flat.
    pub fn ramp(&mut self, frame: u32) {
        for Driven { guard, part, .. } in &self.driven {
            guard.ramp(&self.last[part.clone()], &mut self.next[part.clone()]);
        }
        self.accept(frame, State::Open);
    }

    /// Ramps all the way to the flat.
    pub fn make_safe(&mut self) {
        let mut repeats = 0;
        while repeats < REPEATS && !self.driven.is_empty() {
            repeats += usize::from(self.is_flat());
            std::thread::sleep(self.tick);
            self.ramp(self.frame);
        }
    }
}

impl Drop for Mirrors {
    fn drop(&mut self) {
        self.make_safe();
    }
}

/// Takes the machine-wide lock on an output. The system frees it when the process ends, however that is.
fn lock(output: &Endpoint) -> Result<File> {
    let mut hasher = DefaultHasher::new();
    match output {
        #[cfg(all(target_os = "linux", target_pointer_width = "64"))]
        Endpoint::Stream(name) => crate::link::stream::path_of(name).hash(&mut hasher),
        _ => output.to_string().hash(&mut hasher),
    }
    // Not `$TMPDIR`, which differs between users.
    let folder = if cfg!(unix) { "/tmp".into() } else { std::env::temp_dir() };
    let path = folder.join(format!("strehl-mirror-{:016x}.lock", hasher.finish()));
    let failure = |error| ControlError::failed(path.display(), error);
    let file = File::create_new(&path).or_else(|_| File::open(&path)).map_err(failure)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => {
            Err(ControlError::input(format_args!("another loop is driving the mirror at {output}"), "stop it first"))
        }
        Err(TryLockError::Error(error)) => Err(failure(error)),
    }
}
