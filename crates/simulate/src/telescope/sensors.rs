//! The light that a Shack-Hartmann or a pyramid sensor puts on its camera, by diffraction.
//!
//! A fully lit lenslet, or a pixel of the pupil's image, passes one unit of light.

use std::f32::consts::TAU;

use ndarray::{Array2, Zip, s};
use rustfft::num_complex::Complex32;

use super::fourier::{Imager, SquareFft};

/// Samples of the pupil across a lenslet.
pub(super) const LENSLET_SAMPLES: usize = 8;
/// Pixels in a lenslet's diffraction width `λ/d`.
const SAMPLING_PX: f32 = 2.0;
/// Points on the circle of modulation, for each `λ/D` of its radius.
const MODULATION_POINTS: f64 = 4.0;

/// A field stop keeps each spot's light in its own cell. A pixel sums 2×2 samples.
pub(super) struct ShackHartmann {
    imager: Imager,
    cell_px: usize,
}

impl ShackHartmann {
    pub fn new(cell_px: usize) -> Self {
        Self { imager: Imager::new(LENSLET_SAMPLES, 2 * cell_px, 0.5 / SAMPLING_PX), cell_px }
    }

    pub fn light(&self, field: &Array2<f32>) -> Array2<f32> {
        let (side, cell) = (field.nrows() / LENSLET_SAMPLES * self.cell_px, (self.cell_px, self.cell_px));
        // By Parseval's theorem.
        let scale = (0.5 / SAMPLING_PX / (LENSLET_SAMPLES * LENSLET_SAMPLES) as f32).powi(2);
        let mut light = Array2::zeros((side, side));
        let lenslets = field.exact_chunks((LENSLET_SAMPLES, 2 * LENSLET_SAMPLES));
        Zip::from(light.exact_chunks_mut(cell)).and(lenslets).for_each(|mut cell, field| {
            if field.iter().any(|&part| part != 0.0) {
                let fine = self.imager.intensity(field);
                for (row, column) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
                    cell.scaled_add(scale, &fine.slice(s![row..;2, column..;2]));
                }
            }
        });
        light
    }
}

/// Its four images of the pupil are 1.5 diameters apart, on a camera 3 diameters wide.
pub(super) struct Pyramid {
    fft: SquareFft,
    /// The prism's phase at each frequency.
    prism: Array2<Complex32>,
    /// The modulation's tilts, in waves across the pupil.
    tilts: Vec<[f32; 2]>,
    /// The samples across one of the camera's pixels.
    each: usize,
}

impl Pyramid {
    pub fn new(subapertures: usize, each: usize, modulation: f64) -> Self {
        let pupil_px = subapertures * each;
        let side = 4 * pupil_px;
        // The apex lies between samples, so that no face gets more than another.
        let slope = |index: usize| (index.min(side - 1 - index) as f32 + 0.5) * 0.75 * pupil_px as f32 / side as f32;
        let prism =
            Array2::from_shape_fn((side, side), |(row, column)| Complex32::cis(TAU * (slope(row) + slope(column))));
        let points = ((MODULATION_POINTS * modulation).ceil() as usize).next_multiple_of(4).max(1);
        let tilt = |point: usize| Complex32::from_polar(modulation as f32, TAU * (point as f32 + 0.5) / points as f32);
        let tilts = (0..points).map(|point| [tilt(point).re - 0.125, tilt(point).im - 0.125]).collect();
        Self { fft: SquareFft::new(side), prism, tilts, each }
    }

    pub fn light(&self, field: &Array2<f32>) -> Array2<f32> {
        let (pupil_px, side) = (field.nrows(), self.prism.nrows());
        let (corner, margin) = (3 * pupil_px / 2, pupil_px / 2);
        let scale = 1.0 / ((side as f32).powi(4) * self.tilts.len() as f32);
        let mut light = Array2::<f32>::zeros((3 * pupil_px, 3 * pupil_px));
        for [x, y] in &self.tilts {
            let mut padded = Array2::zeros((side, side));
            for (row, column) in ndarray::indices((pupil_px, pupil_px)) {
                let tilt = Complex32::cis(TAU * (x * column as f32 + y * row as f32) / pupil_px as f32);
                let amplitude = Complex32::new(field[[row, 2 * column]], field[[row, 2 * column + 1]]);
                padded[[corner + row, corner + column]] = tilt * amplitude;
            }
            // The conjugate turns the second transform into the inverse.
            let image = self.fft.of((self.fft.of(padded) * &self.prism).mapv_into(|value| value.conj()));
            let seen = image.slice(s![margin..side - margin, margin..side - margin]);
            light.zip_mut_with(&seen, |light, amplitude| *light += scale * amplitude.norm_sqr());
        }
        ndarray::Zip::from(light.exact_chunks((self.each, self.each)))
            .map_collect(|pixel| pixel.sum() / pixel.len() as f32)
    }
}
