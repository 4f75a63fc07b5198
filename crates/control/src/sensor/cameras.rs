//! The frames that are coming in, corrected pixel by pixel as they come.

use std::path::Path;
use std::time::Duration;

use ndarray::Array2;
use strehl_centroid::{PixelCorrection, Pixels};
use strehl_simulate::telescope::SensorKind;

use crate::arrays::read_mean_frame;
use crate::config;
use crate::error::{Result, require};
use crate::link::{Arrival, Assembler, Piece, Placed, Source, now_ns};

/// One camera's dark, flat field and bad pixels, where they are known.
#[derive(Clone, Debug, Default)]
pub(crate) struct PixelMaps(pub [Option<Array2<f32>>; 3]);

impl PixelMaps {
    /// Their names in a calibration file.
    pub const NAMES: [&str; 3] = ["DARK", "FLAT", "BAD"];

    /// These maps, overruled by those that the sensor's keys name.
    pub fn overruled(mut self, keys: &config::Sensor, folder: &Path) -> Result<Self> {
        for (map, path) in self.0.iter_mut().zip([&keys.dark, &keys.flat, &keys.bad_pixels]) {
            if let Some(path) = path {
                *map = Some(read_mean_frame(&folder.join(path))?);
            }
        }
        Ok(self)
    }

    pub fn correction(&self, keys: &config::Sensor, size @ [width, height]: [usize; 2]) -> Result<PixelCorrection> {
        for (map, name) in self.0.iter().zip(["dark", "flat field", "map of bad pixels"]) {
            let (rows, columns) = map.as_ref().map_or((height, width), Array2::dim);
            require!(
                [columns, rows] == size,
                "the {name} is {columns}×{rows} pixels, but the frames are {width}×{height}",
                "record it with the same binning and region",
            );
        }
        let saturation = keys.saturation_adu.filter(|_| keys.kind == SensorKind::ShackHartmann);
        let ([dark, flat, bad], mut correction) = (&self.0, PixelCorrection::new(size).with_saturation(saturation));
        if let Some(dark) = dark {
            correction = correction.with_dark(dark.view());
        }
        if let Some(flat) = flat {
            correction = correction.with_flat(flat.view())?;
        }
        Ok(bad.iter().fold(correction, |correction, bad| correction.with_bad_pixels(bad.view())))
    }
}

/// What one look at the source brought.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum News {
    Nothing,
    /// A packet that is of no use.
    Refused,
    Pixels {
        is_first: bool,
        is_last: bool,
    },
}

pub(crate) struct Cameras {
    source: Box<dyn Source>,
    pub assembler: Assembler,
    pub corrections: Vec<PixelCorrection>,
    pub frames: Vec<Array2<f32>>,
    /// The first camera's counts as they came, if they are wanted.
    pub raw: Option<Vec<u16>>,
    /// Of the last piece: its sender's stamp, and when it was read.
    stamps_ns: [u64; 2],
}

impl Cameras {
    pub fn new(source: Box<dyn Source>, corrections: Vec<PixelCorrection>, sizes: &[[usize; 2]]) -> Self {
        Self {
            source,
            assembler: Assembler::new(sizes.iter().map(|size| size[0] * size[1])),
            corrections,
            frames: sizes.iter().map(|size| Array2::zeros((size[1], size[0]))).collect(),
            raw: None,
            stamps_ns: [0; 2],
        }
    }

    /// Takes in one piece, if it comes within `wait`.
    pub fn receive(&mut self, wait: Duration) -> News {
        let Piece { header, values } = match self.source.receive(wait) {
            Arrival::Nothing => return News::Nothing,
            Arrival::Piece(piece) if self.raw.is_none() || matches!(piece.values, Pixels::U16(_)) => piece,
            Arrival::Piece(_) | Arrival::Malformed => {
                self.assembler.counts.malformed += 1;
                return News::Refused;
            }
        };
        let (placed, camera, first) =
            (self.assembler.place(&header, values.len()), usize::from(header.channel), header.first as usize);
        if placed == Placed::Refused {
            return News::Refused;
        }
        self.stamps_ns = [header.stamp_ns, now_ns()];
        let frame = &mut self.frames[camera];
        self.corrections[camera].apply_run(first, values, frame.as_slice_mut().expect("made by rows"));
        if let (Some(raw), Pixels::U16(counts)) = (&mut self.raw, values) {
            raw[first..][..counts.len()].copy_from_slice(counts);
        }
        News::Pixels { is_first: placed == Placed::First, is_last: !self.assembler.is_open() }
    }

    /// The whole rows of a camera's frame that have come.
    pub fn rows(&self, camera: usize) -> usize {
        self.assembler.prefix(camera) / self.frames[camera].ncols()
    }

    /// When the last piece was sent or, where that is not known, when it arrived.
    pub fn stamp_ns(&self) -> u64 {
        const MINUTE_NS: u64 = 60_000_000_000;
        let [sent, read] = self.stamps_ns;
        // A stamp from the future or the far past is by some other clock.
        if read.wrapping_sub(sent) < MINUTE_NS { sent } else { self.source.arrival_ns().unwrap_or(read).min(read) }
    }
}
