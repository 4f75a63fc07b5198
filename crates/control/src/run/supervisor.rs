//! When a loop holds, and when it opens.

use std::fmt;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

/// What the mirrors are doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// They are flat, or ramping there.
    #[default]
    Open = 0,
    /// They follow the sensors.
    Closed = 1,
    /// They keep their last shape, while a fault may yet pass.
    Holding = 2,
}

/// Why a loop holds, or has opened itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// Too little flux, or too many lost spots.
    LostLight,
    /// No whole frame for too long.
    StaleFrames,
    /// Another rank gives no products.
    SilentRank,
    /// Nothing listens at a mirror's output, or its stream was made anew.
    DeafMirror,
    /// Too many actuators at their limits.
    Clipped,
    /// The matrix gave a NaN or an infinity.
    NotFinite,
}

impl fmt::Display for Reason {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::LostLight => "the light is lost",
            Self::StaleFrames => "the frames are stale",
            Self::SilentRank => "another rank is silent",
            Self::DeafMirror => "nothing takes a mirror's commands",
            Self::Clipped => "too many actuators are clipped",
            Self::NotFinite => "the commands are not finite",
        })
    }
}

impl State {
    /// The state that a packet or a recording gives by its number.
    pub(crate) fn numbered(number: u32) -> Self {
        [Self::Open, Self::Closed, Self::Holding][number.min(2) as usize]
    }

    /// Its name.
    pub fn name(self) -> &'static str {
        ["open", "closed", "holding"][self as usize]
    }

    /// A sentence for a person.
    pub fn describe(self, reason: Option<Reason>) -> String {
        format!("the loop is {}{}", self.name(), reason.map(|reason| format!(": {reason}")).unwrap_or_default())
    }
}

pub(super) struct Supervisor {
    pub state: State,
    pub reason: Option<Reason>,
    hold: Duration,
    /// When the hold began, and whether it has been told.
    held: (Instant, bool),
    events: rtrb::Producer<(State, Option<Reason>)>,
}

impl Supervisor {
    pub fn new(state: State, hold: Duration, events: rtrb::Producer<(State, Option<Reason>)>) -> Self {
        Self { state, reason: None, hold, held: (Instant::now(), false), events }
    }

    /// The operator's word. Closing does not cut a hold short.
    pub fn set_closed(&mut self, is_closed: bool) {
        if is_closed == (self.state == State::Open) {
            (self.state, self.reason) = (if is_closed { State::Closed } else { State::Open }, None);
            self.tell();
        }
    }

    /// Takes a frame's `fault`, and says what to do with that frame. An open loop never closes itself.
    pub fn judge(&mut self, fault: Option<Reason>) -> State {
        match (self.state, fault) {
            (State::Open, _) | (State::Closed, None) => {}
            (State::Closed, Some(_)) => {
                (self.state, self.reason, self.held) = (State::Holding, fault, (Instant::now(), false))
            }
            (State::Holding, None) => {
                (self.state, self.reason) = (State::Closed, None);
                if self.held.1 {
                    self.tell();
                }
            }
            (State::Holding, Some(_)) if self.held.0.elapsed() >= self.hold => {
                (self.state, self.reason) = (State::Open, fault);
                self.tell();
            }
            // A hold of a single frame is only counted.
            (State::Holding, Some(_)) if !self.held.1 => {
                (self.reason, self.held.1) = (fault, true);
                self.tell();
            }
            (State::Holding, Some(_)) => {}
        }
        self.state
    }

    fn tell(&mut self) {
        // Nobody need be listening.
        let _ = self.events.push((self.state, self.reason));
    }
}
