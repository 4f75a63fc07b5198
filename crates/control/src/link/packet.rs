//! The UDP format of pixels and commands: a header of 32 bytes, then values. All is little-endian.

use bytemuck::{Pod, Zeroable};
use strehl_centroid::Pixels;

use super::Piece;

const _: () = assert!(cfg!(target_endian = "little"));
const VERSION: u8 = 1;

/// What a packet carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A camera's pixels, by rows.
    Pixels,
    /// A mirror's commands, flat included.
    Commands,
}

/// A packet's first 32 bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    /// `STRP` for pixels, `STRC` for commands.
    pub magic: [u8; 4],
    /// The format's version: 1.
    pub version: u8,
    /// The number of the sensor or mirror.
    pub channel: u8,
    /// 0 for `u16` values, 1 for `f32`.
    pub is_float: u8,
    /// In commands: 0 for an open loop, 1 for a closed one, 2 while it holds.
    pub state: u8,
    /// Rises by one with each frame or command, and wraps.
    pub number: u32,
    /// The place of this packet's first value.
    pub first: u32,
    /// The values in the whole frame or command.
    pub total: u32,
    /// In commands: the number of the last whole frame.
    pub frame: u32,
    /// When the packet was sent, in nanoseconds since 1970; or 0.
    pub stamp_ns: u64,
}

impl Header {
    /// A header of this kind, with every other field zero.
    pub fn new(kind: Kind) -> Self {
        let magic = if kind == Kind::Pixels { *b"STRP" } else { *b"STRC" };
        Self { magic, version: VERSION, ..Self::default() }
    }
}

/// `None` unless the bytes, which start on a multiple of four, are a packet of this kind.
pub(super) fn parse(bytes: &[u8], kind: Kind) -> Option<Piece<'_>> {
    let (header, payload) = bytes.split_at_checked(size_of::<Header>())?;
    let header: Header = bytemuck::pod_read_unaligned(header);
    let values = match header.is_float {
        0 => Pixels::U16(bytemuck::try_cast_slice(payload).ok()?),
        1 => Pixels::F32(bytemuck::try_cast_slice(payload).ok()?),
        _ => return None,
    };
    (header.magic == Header::new(kind).magic && header.version == VERSION).then_some(Piece { header, values })
}
