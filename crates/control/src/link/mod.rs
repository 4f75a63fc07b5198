//! How pixels come in and commands go out.

mod assembler;
mod packet;
#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
pub mod stream;
#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
mod stream_link;
mod udp;

use std::time::{Duration, SystemTime};

use strehl_centroid::Pixels;

pub use self::assembler::Counts;
pub(crate) use self::assembler::{Assembler, Placed};
pub use self::packet::{Header, Kind};
#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
pub(crate) use self::stream_link::{open_stream_sink, open_stream_source};
pub(crate) use self::udp::{CommandReceiver, UdpSender, UdpSource};
use crate::State;

/// The time in nanoseconds since 1970, which every process of a machine agrees on.
pub fn now_ns() -> u64 {
    SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).map_or(0, |time| time.as_nanos() as u64)
}

/// A run of one frame's pixels, or of one command's values.
pub(crate) struct Piece<'a> {
    pub header: Header,
    pub values: Pixels<'a>,
}

pub(crate) enum Arrival<'a> {
    Nothing,
    Malformed,
    Piece(Piece<'a>),
}

pub(crate) trait Source: Send {
    /// The next piece, waiting up to `wait` for it. Its stamp is zero unless it is by this machine's clock.
    fn receive(&mut self, wait: Duration) -> Arrival<'_>;

    /// When the last piece reached this machine, where the system tells.
    fn arrival_ns(&self) -> Option<u64> {
        None
    }
}

/// A source, with the columns and rows of each of its channels.
type SizedSource = (Box<dyn Source>, Vec<[usize; 2]>);

pub(crate) trait Sink: Send {
    /// Sends one mirror's commands, which answer camera frame `frame`. Gives the time of sending, and whether they were sent.
    fn send(&mut self, commands: &[f32], frame: u32, state: State) -> (u64, bool);
}

#[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
mod elsewhere {
    use crate::error::{ControlError, Result};

    fn refusal() -> ControlError {
        ControlError::input("shared-memory streams need 64-bit Linux", "use udp://")
    }

    pub(crate) fn open_stream_source(_: &[&str]) -> Result<super::SizedSource> {
        Err(refusal())
    }

    pub(crate) fn open_stream_sink(_: &str, _: &ndarray::Array2<bool>) -> Result<Box<dyn super::Sink>> {
        Err(refusal())
    }
}
#[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
pub(crate) use elsewhere::{open_stream_sink, open_stream_source};
