//! FITS images and cubes, with header cards and image extensions.

use std::io::{self, Seek, SeekFrom, Write};
use std::marker::PhantomData;
use std::path::Path;

use fitsio_pure::BLOCK_SIZE;
use fitsio_pure::header::{Card, serialize_header};
use fitsio_pure::value::Value;
use ndarray::{ArrayView, ArrayView2, Dimension};

use crate::{AtomicFile, Error};

/// A number type that can be written to FITS: `u8`, `u16`, `i32`, `f32` or `f64`.
pub trait FitsPixel: Copy {
    /// The type's FITS code.
    const BITPIX: i64;
    /// What is subtracted to store a value.
    const BZERO: i64 = 0;
    /// The stored bytes, as an array.
    type Stored: bytemuck::Pod;
    /// The value less `BZERO`, big-endian.
    fn stored(self) -> Self::Stored;
}

impl FitsPixel for i32 {
    const BITPIX: i64 = 32;
    type Stored = [u8; 4];
    fn stored(self) -> [u8; 4] {
        self.to_be_bytes()
    }
}

impl FitsPixel for u8 {
    const BITPIX: i64 = 8;
    type Stored = u8;
    fn stored(self) -> u8 {
        self
    }
}

impl FitsPixel for u16 {
    const BITPIX: i64 = 16;
    const BZERO: i64 = 32768;
    type Stored = [u8; 2];
    fn stored(self) -> [u8; 2] {
        (self ^ 0x8000).to_be_bytes()
    }
}

impl FitsPixel for f32 {
    const BITPIX: i64 = -32;
    type Stored = [u8; 4];
    fn stored(self) -> [u8; 4] {
        self.to_be_bytes()
    }
}

impl FitsPixel for f64 {
    const BITPIX: i64 = -64;
    type Stored = [u8; 8];
    fn stored(self) -> [u8; 8] {
        self.to_be_bytes()
    }
}

/// A card's value, made from text, a boolean or a number. NaN and infinity are left undefined.
#[derive(Clone, Debug)]
pub struct CardValue(Value);

macro_rules! card_value {
    ($($type:ty => $make:expr),* $(,)?) => {$(
        impl From<$type> for CardValue {
            fn from(value: $type) -> Self {
                Self($make(value))
            }
        }
    )*};
}
card_value! {
    bool => Value::Logical,
    i32 => |n: i32| Value::Integer(n.into()),
    i64 => Value::Integer,
    usize => |n: usize| Value::Integer(n as i64),
    f64 => |x: f64| if x.is_finite() { Value::Float(x) } else { Value::Undefined },
    &str => |text: &str| Value::String(printable(text)),
}

/// FITS headers hold printable ASCII alone.
pub(super) fn printable(text: &str) -> String {
    let plain = |c: char| match c {
        ' '..='~' => c,
        'µ' | 'μ' => 'u',
        _ if c.is_whitespace() => ' ',
        _ => '?',
    };
    text.chars().map(plain).collect()
}

/// The cards of an image, beyond those that describe its shape and type.
#[derive(Clone, Debug, Default)]
pub struct Header(Vec<Card>);

impl Header {
    /// No cards.
    pub fn new() -> Self {
        Self::default()
    }

    /// A header that names its image (`EXTNAME`).
    pub fn named(name: &str) -> Self {
        Self::new().card("EXTNAME", name, "")
    }

    /// Adds a card. Characters that FITS forbids become `?`, and long text is continued.
    ///
    /// Panics unless `keyword` is 1 to 8 capitals, digits, hyphens and underscores.
    #[must_use]
    #[track_caller]
    pub fn card(mut self, keyword: &str, value: impl Into<CardValue>, comment: &str) -> Self {
        let mut card = Card::new(keyword, value.into().0).expect("a valid FITS keyword");
        card.comment = (!comment.is_empty()).then(|| printable(comment));
        self.0.push(card);
        self
    }

    /// The whole header of an image of `shape`, slowest axis first.
    fn of_image<T: FitsPixel>(&self, primary: bool, shape: &[usize]) -> Self {
        let mut all = match primary {
            true => Self::new().card("SIMPLE", true, ""),
            false => Self::new().card("XTENSION", "IMAGE", ""),
        };
        all = all.card("BITPIX", T::BITPIX, "").card("NAXIS", shape.len(), "");
        for (axis, &length) in shape.iter().rev().enumerate() {
            all = all.card(&format!("NAXIS{}", axis + 1), length, "");
        }
        all = match primary {
            true => all.card("EXTEND", true, ""),
            false => all.card("PCOUNT", 0, "").card("GCOUNT", 1, ""),
        };
        if T::BZERO != 0 {
            all = all.card("BSCALE", 1, "").card("BZERO", T::BZERO, "");
        }
        all.0.extend_from_slice(&self.0);
        all
    }
}

/// A FITS file being written: the first image is the primary, and later ones are extensions.
#[derive(Debug)]
pub struct FitsWriter {
    file: AtomicFile,
    bytes: u64,
}

impl FitsWriter {
    /// Starts a file that appears at `path` on [`commit`](Self::commit).
    pub fn create(path: impl AsRef<Path>) -> Result<Self, Error> {
        Ok(Self { file: AtomicFile::create(path)?, bytes: 0 })
    }

    /// Adds an array of any rank, such as `[row, column]` or `[frame, row, column]`.
    pub fn write_image<T: FitsPixel, D: Dimension>(
        &mut self,
        pixels: ArrayView<'_, T, D>,
        header: &Header,
    ) -> Result<(), Error> {
        self.write_header::<T>(header, self.bytes == 0, pixels.shape())?;
        self.write_pixels(pixels)?;
        self.pad()
    }

    /// Adds an array of `shape` without holding it: `fill` gives each step along its first axis in turn.
    ///
    /// An empty shape gives a header alone.
    pub fn write_rows(
        &mut self,
        shape: &[usize],
        header: &Header,
        mut fill: impl FnMut(&mut [f32]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.write_header::<f32>(header, self.bytes == 0, shape)?;
        let mut row = vec![0.0; shape.iter().skip(1).product()];
        for _ in 0..shape.first().copied().unwrap_or(0) {
            fill(&mut row)?;
            self.write_pixels(ArrayView::from(&row))?;
        }
        self.pad()
    }

    /// Starts a cube of frames of `(rows, columns)`, whose length need not be known.
    pub fn begin_cube<T: FitsPixel>(mut self, shape: (usize, usize), header: &Header) -> Result<FitsCube<T>, Error> {
        let (start, shape) = (self.bytes, [0, shape.0, shape.1]);
        self.write_header::<T>(header, start == 0, &shape)?;
        Ok(FitsCube { writer: self, header: header.clone(), start, shape, pixel: PhantomData })
    }

    /// Gives the finished file its name.
    pub fn commit(mut self) -> Result<(), Error> {
        if self.bytes == 0 {
            self.write_header::<f32>(&Header::new(), true, &[])?;
        }
        self.file.commit()
    }

    pub(super) fn write(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.bytes += bytes.len() as u64;
        self.file.write_all(bytes).map_err(|error| self.file.error(error))
    }

    fn write_header<T: FitsPixel>(&mut self, header: &Header, primary: bool, shape: &[usize]) -> Result<(), Error> {
        self.write_cards(&header.of_image::<T>(primary, shape))
    }

    pub(super) fn write_cards(&mut self, header: &Header) -> Result<(), Error> {
        let bytes = serialize_header(&header.0).map_err(|error| self.file.error(io::Error::other(error)))?;
        self.write(&bytes)
    }

    fn write_pixels<T: FitsPixel, D: Dimension>(&mut self, pixels: ArrayView<'_, T, D>) -> Result<(), Error> {
        let mut stored = Vec::new();
        for row in pixels.rows() {
            stored.clear();
            match row.as_slice() {
                Some(row) => stored.extend(row.iter().map(|pixel| pixel.stored())),
                None => stored.extend(row.iter().map(|pixel| pixel.stored())),
            }
            self.write(bytemuck::cast_slice(&stored))?;
        }
        Ok(())
    }

    pub(super) fn pad(&mut self) -> Result<(), Error> {
        let missing = self.bytes.next_multiple_of(BLOCK_SIZE as u64) - self.bytes;
        self.write(&[0; BLOCK_SIZE][..missing as usize])
    }

    fn seek(&mut self, position: u64) -> Result<(), Error> {
        self.bytes = self.file.seek(SeekFrom::Start(position)).map_err(|e| self.file.error(e))?;
        Ok(())
    }
}

/// A cube being written frame by frame; see [`FitsWriter::begin_cube`].
#[derive(Debug)]
pub struct FitsCube<T> {
    writer: FitsWriter,
    header: Header,
    start: u64,
    shape: [usize; 3],
    pixel: PhantomData<T>,
}

impl<T: FitsPixel> FitsCube<T> {
    /// Appends a frame. Panics if its shape is not the cube's.
    #[track_caller]
    pub fn push(&mut self, frame: ArrayView2<'_, T>) -> Result<(), Error> {
        assert_eq!(frame.shape(), &self.shape[1..], "a cube's frames have one shape");
        self.shape[0] += 1;
        self.writer.write_pixels(frame)
    }

    /// Records the cube's length, and returns the file for more images or its commit.
    pub fn finish(self) -> Result<FitsWriter, Error> {
        let Self { mut writer, header, start, shape, .. } = self;
        writer.pad()?;
        let end = writer.bytes;
        writer.seek(start)?;
        writer.write_header::<T>(&header, start == 0, &shape)?;
        writer.seek(end)?;
        Ok(writer)
    }
}

/// Writes a FITS file of one image or cube.
pub fn write_fits<T: FitsPixel, D: Dimension>(
    path: impl AsRef<Path>,
    pixels: ArrayView<'_, T, D>,
    header: &Header,
) -> Result<(), Error> {
    let mut writer = FitsWriter::create(path)?;
    writer.write_image(pixels, header)?;
    writer.commit()
}
