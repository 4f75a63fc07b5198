//! Tells a file's format from its content, and hands it to that format's reader.

mod axes;
mod choose;
pub(crate) mod exact;
mod fits;
mod fits_tiles;
mod hdf5;
mod hdf5_source;
mod input;
mod mat;
mod npy;
pub(crate) mod numbers;
mod picture;
mod pixels;
mod raw;
mod text;
mod text_numbers;
mod tiff;

use std::path::Path;

use image::ImageFormat;

use crate::{Cause, Frame};
use input::Input;

/// An open file's frames.
pub(crate) trait Source: Send {
    fn len(&self) -> usize;
    fn shape(&self) -> (usize, usize);
    /// Reads frame `index`, which is less than `len`.
    fn read(&mut self, index: usize, frame: &mut Frame) -> Result<(), Cause>;
}

type Opened = Result<Box<dyn Source>, Cause>;

/// A frame that had to be read to learn its shape.
impl Source for Frame {
    fn len(&self) -> usize {
        1
    }

    fn shape(&self) -> (usize, usize) {
        Frame::shape(self)
    }

    fn read(&mut self, _: usize, frame: &mut Frame) -> Result<(), Cause> {
        frame.clone_from(self);
        Ok(())
    }
}

pub(crate) fn open(path: &Path, array: Option<&str>) -> Opened {
    let mut input = Input::open(path)?;
    let mut head = input.head()?;
    if head.starts_with(b"\x1f\x8b") {
        input = input.gunzip();
        head = input.head()?;
    }
    // HDF5's signature may follow a user block of 512, 1024, 2048... bytes.
    let is_hdf5 = [0, 512, 1024, 2048, 4096].iter().any(|&at| head.get(at..at + 8) == Some(b"\x89HDF\r\n\x1a\n"));
    match head.as_slice() {
        [] => Err(Cause::Empty),
        [b'S', b'I', b'M', b'P', b'L', b'E', b' ' | b'=', ..] => fits::open(input, array),
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => npy::open(input),
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => npy::open_archive(input, array),
        [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..] => tiff::open(input),
        [0x89, b'P', b'N', b'G', ..] => picture::open(input, ImageFormat::Png),
        [0xff, 0xd8, 0xff, ..] => picture::open(input, ImageFormat::Jpeg),
        [b'B', b'M', ..] if head.contains(&0) => picture::open(input, ImageFormat::Bmp),
        [b'P', b'2' | b'3' | b'5' | b'6', b' ' | b'\n' | b'\r', ..] => picture::open_pnm(input),
        _ if is_hdf5 => hdf5::open(input, array, head.starts_with(b"MATLAB")),
        _ if matches!(head.get(124..128), Some(b"\0\x01IM" | b"\x01\0MI")) => {
            mat::open(input, array, head[126] == b'M')
        }
        _ => text::open(input, &head),
    }
}
