//! Puts packets together into frames, one at a time, so that no two are ever mixed.
//!
//! A frame has a part from each channel. The newest frame always wins: its first packet drops an
//! unfinished one. Packets of older frames are late, unless nothing else comes for a few frames
//! running, as when a camera has restarted its count.

use serde::{Deserialize, Serialize};

use super::Header;

/// After so many older frames in a row, the count has restarted.
const RESTART_FRAMES: u32 = 3;
/// A longer leap forwards is a restart too, not a loss.
const LONGEST_LEAP: i32 = 1 << 16;

/// What became of the frames and their packets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    /// Frames that were missed, or never whole.
    pub dropped: u64,
    /// Packets that had not come when their frame was dropped.
    pub lost: u64,
    /// Packets of a frame that was already over.
    pub late: u64,
    /// Packets that came twice.
    pub repeated: u64,
    /// Packets that came after a later one of their frame, and were used.
    pub reordered: u64,
    /// Packets of another format, sensor or size.
    pub malformed: u64,
    /// Times that the camera's count began anew.
    pub restarts: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Placed {
    Refused,
    /// The first piece of a frame.
    First,
    Further,
}

#[derive(Clone, Debug, Default)]
struct Channel {
    /// At each piece's first value: the turn in which it came, and its end.
    pieces: Vec<(u32, u32)>,
    /// The values that have come with no gap, all that have come, and the furthest.
    prefix: usize,
    arrived: usize,
    furthest: usize,
    /// The size of its packets.
    usual: usize,
}

pub(crate) struct Assembler {
    pub counts: Counts,
    channels: Vec<Channel>,
    number: Option<u32>,
    /// Rises with each frame that is begun, so that old entries need no clearing.
    turn: u32,
    is_open: bool,
    /// The last late frame, and how many have come in a row.
    late: (u32, u32),
}

impl Assembler {
    /// For channels with so many values each.
    pub fn new(sizes: impl IntoIterator<Item = usize>) -> Self {
        let channel = |size| Channel { pieces: vec![(u32::MAX, 0); size], ..Channel::default() };
        let channels = sizes.into_iter().map(channel).collect();
        Self { counts: Counts::default(), channels, number: None, turn: 0, is_open: false, late: (0, 0) }
    }

    /// Forgets the frame and the counts.
    pub fn reset(&mut self) {
        (self.counts, self.number, self.is_open, self.late) = (Counts::default(), None, false, (0, 0));
    }

    /// The number of the newest frame.
    pub fn number(&self) -> u32 {
        self.number.unwrap_or(0)
    }

    /// Whether a frame is begun, but not yet whole.
    pub fn is_open(&self) -> bool {
        self.is_open
    }

    /// The values of a channel that have come with no gap.
    pub fn prefix(&self, channel: usize) -> usize {
        self.channels[channel].prefix
    }

    /// Drops an unfinished frame.
    pub fn abandon(&mut self) {
        if std::mem::take(&mut self.is_open) {
            self.counts.dropped += 1;
            self.counts.lost += self.packets(|channel| channel.pieces.len().saturating_sub(channel.arrived));
        }
    }

    fn packets(&self, values: impl Fn(&Channel) -> usize) -> u64 {
        let packets = |channel: &Channel| if channel.usual == 0 { 1 } else { values(channel).div_ceil(channel.usual) };
        self.channels.iter().map(packets).sum::<usize>() as u64
    }

    /// Accounts for a piece of `len` values. The caller stores them unless they are refused.
    pub fn place(&mut self, header: &Header, len: usize) -> Placed {
        let (channel, first, total) = (usize::from(header.channel), header.first as usize, header.total as usize);
        if self.channels.get(channel).is_none_or(|own| own.pieces.len() != total) || len == 0 || first + len > total {
            self.counts.malformed += 1;
            return Placed::Refused;
        }
        let placed = match self.number.map(|number| header.number.wrapping_sub(number) as i32) {
            Some(0) => Placed::Further,
            Some(leap) if !self.moves_on(header.number, leap) => {
                self.counts.late += 1;
                return Placed::Refused;
            }
            _ => Placed::First,
        };
        if placed == Placed::First {
            (self.number, self.turn, self.is_open) = (Some(header.number), (self.turn + 1) % u32::MAX, true);
            self.channels.iter_mut().for_each(|own| (own.prefix, own.arrived, own.furthest) = (0, 0, 0));
        }
        self.late.1 = 0;
        let own = &mut self.channels[channel];
        if first < own.prefix || own.pieces[first].0 == self.turn {
            self.counts.repeated += 1;
            return Placed::Refused;
        }
        if !self.is_open {
            self.counts.late += 1;
            return Placed::Refused;
        }
        self.counts.reordered += u64::from(first < own.furthest);
        own.pieces[first] = (self.turn, (first + len) as u32);
        (own.arrived, own.furthest, own.usual) = (own.arrived + len, own.furthest.max(first), own.usual.max(len));
        while let Some(&(_, end)) = own.pieces.get(own.prefix).filter(|piece| piece.0 == self.turn) {
            own.prefix = end as usize;
        }
        self.is_open = self.channels.iter().any(|own| own.prefix < own.pieces.len());
        placed
    }

    /// Whether a frame `leap` from the newest takes its place. Counts what that leaves behind.
    fn moves_on(&mut self, number: u32, leap: i32) -> bool {
        if leap < 0 {
            self.late = (number, self.late.1 + u32::from(self.late.1 == 0 || self.late.0 != number));
            if self.late.1 < RESTART_FRAMES {
                return false;
            }
        }
        self.abandon();
        if (1..=LONGEST_LEAP).contains(&leap) {
            self.counts.dropped += leap as u64 - 1;
            self.counts.lost += (leap as u64 - 1) * self.packets(|channel| channel.pieces.len());
        } else {
            self.counts.restarts += 1;
            self.counts.dropped += if leap < 0 { u64::from(RESTART_FRAMES) - 1 } else { 0 };
        }
        true
    }
}
