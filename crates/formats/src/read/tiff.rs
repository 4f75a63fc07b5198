//! TIFF and BigTIFF: a frame a page, or ImageJ's frames in a row behind one page.

use std::collections::HashSet;
use std::io::BufReader;

use tiff::TiffError;
use tiff::decoder::Limits;
use tiff::tags::{ByteOrder, Tag};

use super::axes::Axes;
use super::input::Input;
use super::pixels::{Decoder, Encoding, Kind, NATIVE_BIG_ENDIAN, Plane};
use super::{Opened, Source, raw};
use crate::limits::{check_frame, check_ratio, product};
use crate::{Cause, Frame, MAX_FRAME_PIXELS};

type Reader = tiff::decoder::Decoder<BufReader<Input>>;

// Values of the PhotometricInterpretation tag above this are not grey, RGB or a palette.
const PALETTE: usize = 3;
const GREY: u8 = 1;
/// The version number in the header.
const BIGTIFF: u16 = 43;

struct Pages {
    reader: Reader,
    file_bytes: u64,
    /// The numbers of the pages that are not thumbnails.
    pages: Vec<usize>,
    shape: (usize, usize),
    bytes: Vec<u8>,
}

fn cause(error: TiffError) -> Cause {
    match error {
        TiffError::IoError(error) => error.into(),
        TiffError::UnsupportedError(error) => Cause::Unsupported(format!("this TIFF: {error}")),
        error => Cause::damaged(error),
    }
}

pub(super) fn open(mut input: Input) -> Opened {
    let file_bytes = input.len()?;
    let mut limits = Limits::default();
    // A frame of 32-bit pixels may be one strip.
    limits.intermediate_buffer_size = 4 * MAX_FRAME_PIXELS;
    let mut reader = Reader::new(BufReader::new(input)).map_err(cause)?.with_limits(limits);
    let pages = full_pages(&mut reader).map_err(cause)?;
    reader.seek_to_image(*pages.first().ok_or(Cause::NoImage)?).map_err(cause)?;
    let Decoder { plane, mut encoding, .. } = layout(&mut reader, file_bytes)?;
    let description = reader.get_tag_ascii_string(Tag::ImageDescription).unwrap_or_default();
    if let Some(frames) = imagej_frames(&description).filter(|&frames| frames > pages.len()) {
        if pages.len() > 1 || tag(&mut reader, Tag::Compression, 1)? != 1 {
            return Err(Cause::Truncated);
        }
        let start = reader.get_tag_u64_vec(Tag::StripOffsets).map_err(cause)?[0];
        encoding.big_endian = reader.byte_order() == ByteOrder::BigEndian;
        let input = std::mem::replace(reader.inner().get_mut(), Input::spool());
        return raw::open(input, start, Axes { frames, plane, scattered: false }, encoding);
    }
    Ok(Box::new(Pages { reader, file_bytes, pages, shape: plane.shape, bytes: Vec::new() }))
}

fn full_pages(reader: &mut Reader) -> Result<Vec<usize>, TiffError> {
    let (mut pages, mut seen) = (Vec::new(), HashSet::new());
    let mut next = reader.ifd_pointer();
    while let Some(pointer) = next.filter(|pointer| seen.insert(pointer.0)) {
        let directory = reader.read_directory(pointer)?;
        let mut tags = reader.read_directory_tags(&directory);
        // Bit 0 marks a reduced copy and bit 2 a mask.
        if tags.find_tag_unsigned::<u32>(Tag::NewSubfileType)?.unwrap_or(0) & 0b101 == 0 {
            pages.push(seen.len() - 1);
        }
        next = directory.next();
    }
    // The library's own list of pages is reliable only when built in one walk.
    if let Some(&last) = pages.last() {
        reader.seek_to_image(last)?;
    }
    Ok(pages)
}

fn imagej_frames(description: &str) -> Option<usize> {
    let mut lines = description.strip_prefix("ImageJ=")?.lines();
    lines.find_map(|line| line.strip_prefix("images="))?.parse().ok()
}

/// A tag's first value.
fn tag(reader: &mut Reader, tag: Tag, default: usize) -> Result<usize, Cause> {
    let values = reader.find_tag_unsigned_vec::<usize>(tag).map_err(cause)?;
    Ok(values.and_then(|values| values.first().copied()).unwrap_or(default))
}

/// Where the current page's directory holds the low byte of a tag whose value is one 16-bit number.
fn place_of_value(reader: &mut Reader, tag: Tag) -> Result<u64, Cause> {
    let (directory, is_big_endian) =
        (reader.ifd_pointer().ok_or(Cause::NoImage)?.0, reader.byte_order() == ByteOrder::BigEndian);
    let mut short_at = |place: u64| {
        let mut bytes = [0; 2];
        reader.inner().get_mut().read_at(place, &mut bytes)?;
        Ok::<_, Cause>(if is_big_endian { u16::from_be_bytes(bytes) } else { u16::from_le_bytes(bytes) })
    };
    // The bytes of the entries' count, of one entry, and before its value.
    let [count, entry, value] = if short_at(2)? == BIGTIFF { [8, 20, 12] } else { [2, 12, 8] };
    let mut place = directory + count;
    while short_at(place)? != tag.to_u16() {
        place += entry;
    }
    Ok(place + value + u64::from(is_big_endian))
}

/// The current page's layout once the library has inflated it.
fn layout(reader: &mut Reader, file_bytes: u64) -> Result<Decoder, Cause> {
    let (columns, rows) = reader.dimensions().map_err(cause)?;
    let shape = (rows as usize, columns as usize);
    check_frame(shape)?;
    let bits = tag(reader, Tag::BitsPerSample, 1)?;
    let channels = tag(reader, Tag::SamplesPerPixel, 1)?;
    if tag(reader, Tag::PhotometricInterpretation, 1)? > PALETTE || !(1..=4).contains(&channels) {
        return Err(Cause::Unsupported("a TIFF whose colours are neither grey nor RGB".into()));
    }
    if bits % 8 != 0 {
        return Err(Cause::Unsupported(format!("a TIFF packed to {bits} bits a sample")));
    }
    let kind = match tag(reader, Tag::SampleFormat, 1)? {
        1 | 4 => Kind::Unsigned,
        2 => Kind::Signed,
        3 => Kind::Float,
        _ => return Err(Cause::Unsupported("a TIFF of complex numbers".into())),
    };
    let planar = tag(reader, Tag::PlanarConfiguration, 1)? == 2;
    let plane = Plane { planar, ..Plane::interleaved(shape, channels) };
    let decoder = Decoder::new(plane, Encoding::new(kind, bits / 8, NATIVE_BIG_ENDIAN)?)?;
    let bytes = decoder.frame_bytes() as u64;
    if tag(reader, Tag::Compression, 1)? == 1 && bytes > file_bytes {
        return Err(Cause::Truncated);
    }
    let (tile_columns, tile_rows) = reader.chunk_dimensions();
    let tile = product(&[tile_columns as usize, (tile_rows as usize).min(shape.0), bits / 8]);
    check_ratio(bytes.max(tile), file_bytes)?;
    Ok(decoder)
}

impl Pages {
    /// The library reads no palettes, but it inflates the indices of a page that it takes to be grey.
    fn read_palette(&mut self, page: usize, frame: &mut Frame) -> Result<(), Cause> {
        let reader = &mut self.reader;
        let palette = reader.get_tag_u16_vec(Tag::ColorMap).map_err(cause)?;
        let is_bytes = tag(reader, Tag::BitsPerSample, 1)? == 8 && tag(reader, Tag::SamplesPerPixel, 1)? == 1;
        if !is_bytes || palette.len() != 3 * 256 {
            return Err(Cause::Unsupported("a TIFF whose palette is not of 256 colours".into()));
        }
        let place = place_of_value(reader, Tag::PhotometricInterpretation)?;
        reader.inner().get_mut().overlay = Some((place, GREY));
        let reloaded = reader.seek_to_image(page);
        reader.inner().get_mut().overlay = None;
        self.bytes.resize(self.shape.0 * self.shape.1, 0);
        reloaded.and_then(|()| reader.read_image_bytes(&mut self.bytes)).map_err(cause)?;
        let colour = |index: u8| [0, 256, 512].map(|at| (palette[at + usize::from(index)] >> 8) as u8);
        let colours: Vec<u8> = self.bytes.iter().copied().flat_map(colour).collect();
        let encoding = Encoding::new(Kind::Unsigned, 1, false)?;
        Decoder::new(Plane::interleaved(self.shape, 3), encoding)?.decode(&colours, 0, frame);
        Ok(())
    }
}

impl Source for Pages {
    fn len(&self) -> usize {
        self.pages.len()
    }

    fn shape(&self) -> (usize, usize) {
        self.shape
    }

    fn read(&mut self, index: usize, frame: &mut Frame) -> Result<(), Cause> {
        self.reader.seek_to_image(self.pages[index]).map_err(cause)?;
        let mut decoder = layout(&mut self.reader, self.file_bytes)?;
        if decoder.plane.shape != self.shape {
            return Err(Cause::WrongSize { found: decoder.plane.shape, expected: self.shape });
        }
        if tag(&mut self.reader, Tag::PhotometricInterpretation, 1)? == PALETTE {
            return self.read_palette(self.pages[index], frame);
        }
        // The library drops extra samples that are not alpha.
        let bytes = self.reader.image_buffer_layout().map_err(cause)?.complete_len;
        decoder.plane.channels = bytes / (decoder.frame_bytes() / decoder.plane.channels);
        self.bytes.resize(bytes, 0);
        self.reader.read_image_bytes(&mut self.bytes).map_err(cause)?;
        decoder.decode(&self.bytes, 0, frame);
        Ok(())
    }
}
