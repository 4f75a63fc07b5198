//! Which cores a loop's threads take, and whether they poll.

use std::time::{Duration, Instant};

use strehl_compute::threads::threads;

use crate::config::Compute;
use crate::cores;
use crate::error::{Result, require};

/// Two looks for a packet are further apart only if something else had the core.
const LONGEST_LOOK: Duration = Duration::from_micros(200);
/// A core is shared when others take a tenth of this time.
const WINDOW: Duration = Duration::from_millis(100);
/// How long the loop then sleeps between packets, before it tries polling again.
const TRUCES: [Duration; 2] = [Duration::from_secs(4), Duration::from_secs(64)];

pub(super) struct Placement {
    pub own: Option<usize>,
    pub helpers: Vec<Option<usize>>,
    /// For a camera that this process plays.
    pub camera: Option<usize>,
    pub polls: bool,
}

impl Placement {
    /// By default the loop takes the last cores, and leaves the first to everything else.
    ///
    /// Ranks may share a machine, so they leave pinning to `mpirun`.
    pub fn choose(keys: &Compute, is_one_of_several: bool) -> Result<Self> {
        let available = cores::available();
        let chosen = match &keys.cores {
            Some(cores) => {
                require!(!cores.is_empty(), "`cores` is empty", "list the loop's core, or leave the key out");
                cores::check(cores)?;
                cores.clone()
            }
            None => available.iter().skip(1).rev().take(threads()).copied().collect(),
        };
        let pin = |core: &usize| (keys.cores.is_some() || !is_one_of_several).then_some(*core);
        Ok(Self {
            own: chosen.first().and_then(pin),
            helpers: chosen.iter().skip(1).map(pin).collect(),
            camera: available.iter().find(|core| !chosen.contains(core)).filter(|_| !chosen.is_empty()).and_then(pin),
            polls: keys.polling && chosen.first().and_then(pin).is_some(),
        })
    }
}

/// Polls while the core is the loop's own. On a shared one, a thread that sleeps is woken sooner.
pub(super) struct Waiter {
    may_poll: bool,
    last_look: Option<Instant>,
    /// When this window began, and the time lost in it.
    window: (Instant, Duration),
    polls_from: Instant,
    truce: Duration,
}

impl Waiter {
    pub fn new(may_poll: bool) -> Self {
        let now = Instant::now();
        Self { may_poll, last_look: None, window: (now, Duration::ZERO), polls_from: now, truce: TRUCES[0] }
    }

    pub fn polls(&self, now: Instant) -> bool {
        self.may_poll && now >= self.polls_from
    }

    /// Notes a look for a packet. Only the time between empty ones can be another's.
    pub fn looked(&mut self, now: Instant, was_empty: bool) {
        let gap = self.last_look.map_or(Duration::ZERO, |last| now - last);
        self.last_look = (was_empty && self.polls(now)).then_some(now);
        if gap > LONGEST_LOOK {
            // One long stall, as of a virtual machine, is no sign of a rival.
            self.window.1 += gap.min(WINDOW / 25);
        }
        if self.window.1 > WINDOW / 10 {
            (self.polls_from, self.truce, self.last_look) = (now + self.truce, (2 * self.truce).min(TRUCES[1]), None);
        }
        if self.window.1 > WINDOW / 10 || now - self.window.0 > WINDOW {
            self.window = (now, Duration::ZERO);
        }
    }
}
