//! Arrays of any shape in FITS and NPY files, seen as rows.

use std::path::Path;

use fitsio_pure::BLOCK_SIZE;
use fitsio_pure::hdu::HduInfo;
use fitsio_pure::value::Value;

use super::axes::{Axes, Order};
use super::input::Input;
use super::pixels::{Encoding, Plane};
use super::{Source, fits, npy, raw};
use crate::Cause;
use crate::limits::product;

/// The array's shape, and a source whose frames are its runs along the last axis.
pub(crate) fn open(path: &Path, name: Option<&str>) -> Result<(Vec<usize>, Box<dyn Source>), Cause> {
    let mut input = Input::open(path)?;
    let (shape, start, encoding, by_columns) = match input.head()?.as_slice() {
        [] => return Err(Cause::Empty),
        [b'S', b'I', b'M', b'P', b'L', b'E', ..] => {
            let (shape, start, encoding) = find_image(&mut input, name)?;
            (shape, start, encoding, false)
        }
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..] if name.is_none() => {
            let array = npy::read_header(&mut input)?;
            (array.shape, array.header_bytes, array.encoding, array.order == Order::Fortran)
        }
        _ => return Err(Cause::NoNumbers(name.map(str::to_owned))),
    };
    let (columns, rows) = shape.split_last().map_or((1, 1), |(&last, rest)| (last, product(rest) as usize));
    if rows == 0 || columns == 0 {
        return Err(Cause::NoNumbers(name.map(str::to_owned)));
    }
    if by_columns && shape.len() > 2 {
        return Err(Cause::Unsupported("a Fortran-order array with over two axes".into()));
    }
    let plane = Plane { shape: (1, columns), column_major: false, channels: 1, planar: false };
    let axes = Axes { frames: rows, plane, scattered: by_columns && rows > 1 };
    Ok((shape, raw::open(input, start, axes, encoding)?))
}

/// The image called `name`, or else the first.
fn find_image(input: &mut Input, name: Option<&str>) -> Result<(Vec<usize>, u64, Encoding), Cause> {
    let mut start = 0;
    while let Some(hdu) = fits::read_header(input, start)? {
        input.require(hdu.data_start as u64, hdu.data_len as u64)?;
        start = hdu.data_start + hdu.data_len.next_multiple_of(BLOCK_SIZE);
        let own_name = fits::value(&hdu.cards, "EXTNAME");
        if let HduInfo::Primary { bitpix, naxes } | HduInfo::Image { bitpix, naxes } = &hdu.info
            && hdu.data_len > 0
            && name.is_none_or(|name| matches!(own_name, Some(Value::String(own)) if own.trim() == name))
        {
            let shape = naxes.iter().rev().copied().collect();
            return Ok((shape, hdu.data_start as u64, fits::encoding(&hdu.cards, *bitpix)?));
        }
    }
    Err(Cause::NoNumbers(name.map(str::to_owned)))
}
