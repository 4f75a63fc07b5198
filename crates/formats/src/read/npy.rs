//! NumPy's NPY files and NPZ archives.

use std::io::{Read, Seek};

use npyz::{DType, Endianness, NpyHeader, TypeChar};
use zip::{CompressionMethod, ZipArchive};

use super::axes::{Axes, Order};
use super::choose::Candidates;
use super::input::Input;
use super::pixels::{Encoding, Kind};
use super::{Opened, raw};
use crate::Cause;
use crate::limits::{check_frame, check_ratio, product};

/// NumPy itself refuses longer headers by default.
const MAX_HEADER_BYTES: u32 = 10_000;

pub(super) struct Array {
    pub shape: Vec<usize>,
    pub order: Order,
    pub encoding: Encoding,
    pub header_bytes: u64,
}

fn unsupported(what: &str) -> Cause {
    Cause::Unsupported(format!("an array of {what}"))
}

/// The header, the type of number, and the header's length in bytes.
pub(super) fn parse_header(mut reader: impl Read) -> Result<(NpyHeader, npyz::TypeStr, u64), Cause> {
    let mut lead = [0; 12];
    reader.read_exact(&mut lead)?;
    let (lead_bytes, text_bytes) = match lead {
        [.., 1, _, a, b, _, _] => (10, u32::from_le_bytes([a, b, 0, 0])),
        [.., a, b, c, d] => (12, u32::from_le_bytes([a, b, c, d])),
    };
    if text_bytes > MAX_HEADER_BYTES {
        return Err(Cause::damaged(format!("its NPY header claims {text_bytes} bytes")));
    }
    let header_bytes = lead_bytes + u64::from(text_bytes);
    let mut text = lead.to_vec();
    reader.take(header_bytes.saturating_sub(12)).read_to_end(&mut text)?;
    // The header's parser takes time exponential in the nesting, which only records need.
    if text[lead_bytes as usize..].iter().filter(|byte| b"([{".contains(byte)).count() > 4 {
        return Err(unsupported("records"));
    }
    let header = NpyHeader::from_reader(text.as_slice())?;
    let DType::Plain(number) = header.dtype() else {
        return Err(unsupported("records"));
    };
    Ok((header, number, header_bytes))
}

pub(super) fn read_header(reader: impl Read) -> Result<Array, Cause> {
    let (header, number, header_bytes) = parse_header(reader)?;
    let kind = match number.type_char() {
        TypeChar::Uint | TypeChar::Bool => Kind::Unsigned,
        TypeChar::Int => Kind::Signed,
        TypeChar::Float => Kind::Float,
        TypeChar::Complex => return Err(unsupported("complex numbers")),
        _ => return Err(unsupported(&format!("type {number}"))),
    };
    let big_endian = number.endianness() == Endianness::Big;
    Ok(Array {
        shape: header.shape().iter().map(|&length| length as usize).collect(),
        order: if header.order() == npyz::Order::C { Order::C } else { Order::Fortran },
        encoding: Encoding::new(kind, number.size_field() as usize, big_endian)?,
        header_bytes,
    })
}

pub(super) fn open(mut input: Input) -> Opened {
    let array = read_header(&mut input)?;
    raw::open(input, array.header_bytes, Axes::new(&array.shape, array.order)?, array.encoding)
}

pub(super) fn open_archive(mut input: Input, wanted: Option<&str>) -> Opened {
    let file_bytes = input.len()?;
    input.rewind()?;
    let mut archive = ZipArchive::new(input).map_err(Cause::damaged)?;
    let mut candidates = Candidates::new();
    for index in 0..archive.len() {
        let member = archive.by_index(index).map_err(Cause::damaged)?;
        let name = member.name().map_err(Cause::damaged)?;
        let Some(name) = name.strip_suffix(".npy").map(str::to_owned) else {
            continue;
        };
        match read_header(member) {
            Ok(array) => candidates.offer(name, array.shape.clone(), array.order, (index, array)),
            Err(Cause::Unsupported(_)) => {}
            Err(cause) => return Err(cause),
        }
    }
    let (axes, (index, array)) = candidates.choose(wanted)?;
    check_frame(axes.plane.shape)?;
    let data_bytes = product(&array.shape).saturating_mul(array.encoding.bytes as u64);
    let bytes = data_bytes.saturating_add(array.header_bytes);
    let member = archive.by_index(index).map_err(Cause::damaged)?;
    if bytes > member.size() {
        return Err(Cause::Truncated);
    }
    match member.data_start().filter(|_| member.compression() == CompressionMethod::Stored) {
        Some(start) => {
            drop(member);
            raw::open(archive.into_inner(), start + array.header_bytes, axes, array.encoding)
        }
        None => {
            check_ratio(bytes, file_bytes)?;
            raw::open(Input::inflate(member, bytes)?, array.header_bytes, axes, array.encoding)
        }
    }
}
