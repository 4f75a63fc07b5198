//! The process on the mirror's side that makes it safe when the loop dies or hangs.

use std::time::{Duration, Instant};

use crate::State;
use crate::config::LoopFile;
use crate::error::{ControlError, Result};
use crate::link::{CommandReceiver, Kind, UdpSource};
use crate::mirror::{Mirror, Mirrors};
use crate::rig::Operator;

/// Passes the loop's commands on to the mirrors, within their limits, until it is stopped.
///
/// When none comes for as long as a loop would hold, it ramps the mirrors flat. They stay so until
/// a loop is heard that is open, so that one which wakes from a stall does not carry on unasked.
/// Returns the number of times that it stepped in.
pub fn watchdog(file: &LoopFile, operator: &Operator) -> Result<u64> {
    let missing =
        || ControlError::input("the loop file names no watchdog", "add `watchdog = \"127.0.0.1:7100\"` under [safety]");
    let (address, described) = (file.safety.watchdog.ok_or_else(missing)?, Mirror::all(file)?);
    let mut receiver = CommandReceiver::new(UdpSource::bind(&[address], Kind::Commands)?, &described);
    let outputs = Vec::from_iter(file.mirrors.iter().map(|mirror| mirror.output.clone()));
    let mut mirrors = Mirrors::open(file, &described, &outputs, None)?;
    let patience = file.stale_time() + Duration::from_secs_f64(1e-3 * file.safety.hold_ms);
    let (mut offsets, mut last, mut frame, mut is_tripped, mut trips) =
        (mirrors.offsets().to_vec(), Instant::now(), 0, false, 0);
    let mut has_heard_open = false;
    (operator.say)(&format!("watching for commands on udp://{address}"));
    while !operator.is_stopped() {
        // A loop that woke up may still be sending, and must not stall the ramp.
        let wait = if is_tripped { mirrors.tick.saturating_sub(last.elapsed()) } else { mirrors.tick };
        let received = receiver.receive(wait);
        has_heard_open =
            is_tripped && (has_heard_open || received.is_some_and(|(header, _)| header.state == State::Open as u8));
        match received {
            Some((header, commands)) if !is_tripped || (has_heard_open && mirrors.is_flat()) => {
                offsets
                    .iter_mut()
                    .zip(commands)
                    .zip(mirrors.flat())
                    .for_each(|((offset, command), flat)| *offset = command - flat);
                (last, frame, is_tripped) = (Instant::now(), header.frame, false);
                mirrors.propose(&offsets);
                mirrors.accept(frame, State::numbered(header.state.into()));
            }
            _ if is_tripped && last.elapsed() >= mirrors.tick => {
                last = Instant::now();
                mirrors.ramp(frame);
            }
            _ if !is_tripped && last.elapsed() > patience && !mirrors.is_flat() => {
                (is_tripped, trips) = (true, trips + 1);
                (operator.say)(
                    "the loop has fallen silent: ramping the mirror flat until a loop is heard that is open",
                );
            }
            _ => {}
        }
    }
    Ok(trips)
}
