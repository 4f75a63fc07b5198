//! From frames to a calibrated sensor.

use std::path::PathBuf;

use strehl_centroid::{Image, Method, PixelCorrection};
use strehl_wavefront::WavefrontError;
use strehl_wavefront::sensor::{Processing, Sensor, SensorFile};

use crate::{Error, Frames, Held};

/// Where each sample starts, as a share of its frames' spacing. Later ones are tried if no spots are found.
const SAMPLE_PHASES: [f64; 8] = [0.0, 0.5, 0.999, 0.25, 0.75, 0.125, 0.375, 0.625];

/// What is known of the sensor beforehand. All of it is optional.
#[derive(Debug, Default)]
pub struct Setup<'a> {
    /// The facts, and perhaps an earlier calibration.
    pub sensor: SensorFile,
    /// The file that these came from, for messages and so that no output replaces it.
    pub sensor_path: Option<PathBuf>,
    /// Frames with no light, whose mean is subtracted.
    pub dark: Option<Frames<'a>>,
    /// Frames of even light, already free of their dark, whose mean divides each frame.
    pub flat: Option<Frames<'a>>,
    /// A frame that is not zero at the pixels to leave out.
    pub bad_pixels: Option<Frames<'a>>,
    /// The estimator.
    pub method: Method,
}

impl Setup<'_> {
    /// Reads the sensor file at `path`.
    pub fn with_sensor_file(self, path: impl Into<PathBuf>) -> Result<Self, Error> {
        let path = path.into();
        Ok(Self { sensor: SensorFile::read(&path)?, sensor_path: Some(path), ..self })
    }

    /// Every file that it reads.
    pub fn paths(&self) -> Vec<PathBuf> {
        let frames = [&self.dark, &self.flat, &self.bad_pixels].into_iter().flatten();
        frames.flat_map(Frames::paths).chain(&self.sensor_path).cloned().collect()
    }

    /// The corrections for frames of `size = [columns, rows]`.
    pub fn processing(&mut self, size: [usize; 2]) -> Result<Processing, Error> {
        let mean = |frames: &mut Option<Frames>, role: &str| {
            let read = |frames: &mut Frames| frames.require_size(role, size).and_then(|()| frames.mean());
            frames.as_mut().map(read).transpose()
        };
        let (dark, flat) = (mean(&mut self.dark, "dark")?, mean(&mut self.flat, "flat field")?);
        let bad = mean(&mut self.bad_pixels, "bad-pixel map")?;
        let mut correction = None;
        let so_far = |correction: Option<PixelCorrection>| correction.unwrap_or_else(|| PixelCorrection::new(size));
        if let Some(dark) = dark {
            correction = Some(so_far(correction).with_dark(dark.view()));
        }
        if let Some((flat, frames)) = flat.zip(self.flat.as_ref()) {
            let refused =
                |cause| Error::of(frames.name("flat field"), format!("{cause}\nhelp: record it under even light"));
            correction = Some(so_far(correction).with_flat(flat.view()).map_err(refused)?);
        }
        if let Some((bad, frames)) = bad.zip(self.bad_pixels.as_ref()) {
            if 2 * bad.iter().filter(|&&mark| mark != 0.0).count() > bad.len() {
                let cause = "most pixels are marked as bad\nhelp: use 0 for a good pixel and 1 for a bad one";
                return Err(Error::of(frames.name("bad-pixel map"), cause));
            }
            correction = Some(so_far(correction).with_bad_pixels(bad.view()));
        }
        Ok(Processing { correction, method: self.method })
    }
}

/// Measures from `frames` what `setup` leaves open. The mean of all their spots is the reference.
///
/// `proceed` is told how many frames are done, and stops the job by returning an error.
pub fn calibrate(
    frames: &mut Frames,
    mut setup: Setup,
    proceed: impl FnMut(usize) -> Result<(), Error>,
) -> Result<Sensor, Error> {
    let processing = setup.processing(frames.size())?;
    from_all(frames, "frames", &setup.sensor, &processing, proceed)
}

/// Calibrates on a sample of `frames`, which messages call their `role`.
pub(crate) fn from_sample(
    frames: &mut Frames,
    role: &str,
    known: &SensorFile,
    processing: &Processing,
) -> Result<Sensor, Error> {
    on_a_sample(frames, role, |images| Sensor::calibrate(images, known, processing.clone()))
}

/// Tries `calibrate` on samples of `frames` until one has spots.
fn on_a_sample(
    frames: &mut Frames,
    role: &str,
    calibrate: impl Fn(&[Image]) -> Result<Sensor, WavefrontError>,
) -> Result<Sensor, Error> {
    let attempts = frames.len().div_ceil(frames.sample_len());
    let mut attempt = |phase: f64| {
        let sample = frames.sample(phase)?;
        let images: Vec<Image> = sample.iter().map(Held::image).collect();
        calibrate(&images).map_err(|cause| Error::of(frames.name(role), cause))
    };
    attempt(SAMPLE_PHASES[0]).or_else(|error| {
        let mut others = SAMPLE_PHASES[1..].iter().take(2 * (attempts - 1));
        others.find_map(|&phase| attempt(phase).ok()).ok_or(error)
    })
}

/// As [`from_sample`], with a reference from every frame that has spots.
pub(crate) fn from_all(
    frames: &mut Frames,
    role: &str,
    known: &SensorFile,
    processing: &Processing,
    mut proceed: impl FnMut(usize) -> Result<(), Error>,
) -> Result<Sensor, Error> {
    if frames.sample_len() == frames.len() {
        return from_sample(frames, role, known, processing);
    }
    let sensor = on_a_sample(frames, role, |images| Sensor::survey(images, known, processing.clone()))?;
    let (mut averaging, mut held) = (sensor.averaging(), Held::default());
    for index in 0..frames.len() {
        if frames.read_into(index, &mut held).is_ok() {
            averaging.add(held.image());
        }
        proceed(index + 1)?;
    }
    averaging.finish().map_err(|cause| Error::of(frames.name(role), cause))
}
