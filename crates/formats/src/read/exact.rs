//! NPY files of any shape and type of number, with every bit kept.

use std::io::Write;
use std::path::Path;

use ndarray::ArrayViewD;
use npyz::{Endianness, Order};

use super::input::Input;
use super::npy;
use crate::limits::product;
use crate::stack::contain;
use crate::{AtomicFile, Cause, Error};

/// An array as little-endian bytes in row-major order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NpyArray<Bytes = Vec<u8>> {
    /// NumPy's letter for the type, such as `u` or `f`.
    pub class: char,
    /// The size of one element.
    pub item_bytes: usize,
    /// The axes' lengths, the slowest first.
    pub shape: Vec<usize>,
    /// The elements.
    pub bytes: Bytes,
}

impl NpyArray {
    /// Reads a file, or gives `None` if it is in another format.
    pub fn read(path: &Path) -> Result<Option<Self>, Error> {
        let read = || {
            let mut input = Input::open(path)?;
            if !input.head()?.starts_with(b"\x93NUMPY") {
                return Ok(None);
            }
            let (header, number, start) = npy::parse_header(&mut input)?;
            let shape = Vec::from_iter(header.shape().iter().map(|&length| length as usize));
            let (class, item_bytes) =
                (number.type_char().to_str().chars().next().unwrap_or_default(), number.size_field() as usize);
            let length = product(&shape).saturating_mul(item_bytes as u64);
            input.require(start, length)?;
            let mut bytes = vec![0; length as usize];
            input.read_at(start, &mut bytes)?;
            if number.endianness() == Endianness::Big {
                bytes.chunks_mut((item_bytes >> u8::from(class == 'c')).max(1)).for_each(<[u8]>::reverse);
            }
            if header.order() == Order::Fortran {
                let stored = Vec::from_iter(shape.iter().rev().copied().chain([item_bytes]));
                let order = Vec::from_iter((0..shape.len()).rev().chain([shape.len()]));
                bytes = ArrayViewD::from_shape(stored, &bytes)
                    .map_err(Cause::damaged)?
                    .permuted_axes(order)
                    .iter()
                    .copied()
                    .collect();
            }
            Ok(Some(Self { class, item_bytes, shape, bytes }))
        };
        contain(read).map_err(|cause| cause.at(path))
    }
}

impl NpyArray<&[u8]> {
    /// Writes the file, whole or not at all.
    pub fn write(&self, path: &Path) -> Result<(), Error> {
        let shape = String::from_iter(self.shape.iter().map(|length| format!("{length},")));
        let text =
            format!("{{'descr': '<{}{}', 'fortran_order': False, 'shape': ({shape})}}", self.class, self.item_bytes);
        // The data start at a multiple of 64 bytes, after 10 of lead and a newline.
        let text = format!("{text:0$}\n", (text.len() + 11).next_multiple_of(64) - 11);
        let mut file = AtomicFile::create(path)?;
        let parts: [&[u8]; 4] = [b"\x93NUMPY\x01\0", &(text.len() as u16).to_le_bytes(), text.as_bytes(), self.bytes];
        parts.iter().try_for_each(|part| file.write_all(part)).map_err(|error| file.error(error))?;
        file.commit()
    }
}
