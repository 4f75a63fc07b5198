//! A camera: `counts = bias + (Poisson(flat · light + background + hot) + cosmic + stripes + read noise) / gain`,
//! clipped at saturation.

use std::f64::consts::TAU;

use ndarray::{Array2, ArrayView2};
use rand::{RngExt, rngs::SmallRng};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::error::{SimulateError, check, check_frame};
use crate::random::{normal, poisson, stream};

/// Offsets shared by all the pixels of a row or of a column.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Stripes {
    /// The RMS offset of a row.
    pub rows_e: f64,
    /// The RMS offset of a column.
    pub columns_e: f64,
}

/// A detector's noise and faults. The default has photon noise alone, at one electron a count.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Detector {
    /// Chooses the fixed patterns and, with each frame's number, that frame's noise.
    pub seed: u64,
    /// Whether light is counted in whole photons; if not, each pixel gets its expectation.
    pub photon_noise: bool,
    /// RMS noise of each pixel's reading.
    pub read_noise_e: f64,
    /// Electrons a count.
    pub gain_e_per_adu: f64,
    /// The count in the dark; may be negative.
    pub bias_adu: f64,
    /// The count at which the camera clips.
    pub saturation_adu: Option<f64>,
    /// Stray light in each pixel at the frame's middle, with its photon noise.
    pub background_e: f64,
    /// The background's rise across the whole frame, along x and y.
    pub background_slope_e: [f64; 2],
    /// Stripes that are the same in every frame.
    pub fixed_stripes: Stripes,
    /// Stripes drawn anew for each frame.
    pub changing_stripes: Stripes,
    /// RMS relative variation of the pixels' sensitivity.
    pub flat_rms: f64,
    /// The share of pixels that are hot, the same in every frame.
    pub hot_share: f64,
    /// Hot pixels hold from a fifth of this charge up to all of it.
    pub hot_e: f64,
    /// Cosmic-ray tracks in each frame, 1 to 12 pixels long.
    pub cosmic_rays: usize,
    /// A track leaves from a fifth of this charge up to all of it in each pixel that it crosses.
    pub cosmic_e: f64,
    /// The share of pixels that are NaN (0 in integer frames), the same in every frame.
    pub nan_share: f64,
    /// How many columns collect no charge.
    pub dead_columns: usize,
}

impl Default for Detector {
    fn default() -> Self {
        Self {
            seed: 0,
            photon_noise: true,
            read_noise_e: 0.0,
            gain_e_per_adu: 1.0,
            bias_adu: 0.0,
            saturation_adu: None,
            background_e: 0.0,
            background_slope_e: [0.0; 2],
            fixed_stripes: Stripes::default(),
            changing_stripes: Stripes::default(),
            flat_rms: 0.0,
            hot_share: 0.0,
            hot_e: 5000.0,
            cosmic_rays: 0,
            cosmic_e: 3000.0,
            nan_share: 0.0,
            dead_columns: 0,
        }
    }
}

/// A type in which a camera stores counts: `u8` and `u16` round and clip, `f32` does neither.
pub trait Count: Copy {
    /// The stored form of a reading.
    fn from_adu(adu: f32) -> Self;
}

impl Count for u8 {
    fn from_adu(adu: f32) -> Self {
        (adu + 0.5) as u8
    }
}

impl Count for u16 {
    fn from_adu(adu: f32) -> Self {
        (adu + 0.5) as u16
    }
}

impl Count for f32 {
    fn from_adu(adu: f32) -> Self {
        adu
    }
}

impl Detector {
    /// Checks the parameters and draws the fixed patterns for frames of `[width, height]` pixels.
    pub fn plan(&self, size: [usize; 2]) -> Result<Camera, SimulateError> {
        self.validate(size)?;
        let [width, height] = size;
        let mut rng = stream(self.seed, 0);
        let mut sensitivity = Array2::from_elem((height, width), 1.0_f32);
        if self.flat_rms > 0.0 {
            sensitivity.mapv_inplace(|_| (1.0 + self.flat_rms * normal(&mut rng)).max(0.0) as f32);
        }
        let across = |at: usize, length: usize| (at as f64 + 0.5) / length as f64 - 0.5;
        let mut dark_e = Array2::from_shape_fn((height, width), |(row, column)| {
            let [x_slope, y_slope] = self.background_slope_e;
            (self.background_e + x_slope * across(column, width) + y_slope * across(row, height)).max(0.0) as f32
        });
        for pixel in some_pixels(&mut rng, self.hot_share, size) {
            dark_e[pixel] += (self.hot_e * rng.random_range(0.2..1.0)) as f32;
        }
        for column in rand::seq::index::sample(&mut rng, width, self.dead_columns) {
            sensitivity.column_mut(column).fill(0.0);
            dark_e.column_mut(column).fill(0.0);
        }
        let nans = some_pixels(&mut rng, self.nan_share, size);
        let mut stripes_e = size.map(|length| vec![0.0; length]);
        self.fixed_stripes.add_to(&mut stripes_e, &mut rng);
        Ok(Camera { detector: self.clone(), sensitivity, dark_e, stripes_e, nans })
    }

    fn validate(&self, size: [usize; 2]) -> Result<(), SimulateError> {
        check_frame(size)?;
        check("gain_e_per_adu", self.gain_e_per_adu, 1e-6..=1e9)?;
        check("bias_adu", self.bias_adu, -1e9..=1e9)?;
        check("saturation_adu", self.saturation_adu.unwrap_or(self.bias_adu), self.bias_adu..=1e15)?;
        for (name, value) in [
            ("read_noise_e", self.read_noise_e),
            ("background_e", self.background_e),
            ("the size of background_slope_e", self.background_slope_e[0].hypot(self.background_slope_e[1])),
            ("fixed_stripes.rows_e", self.fixed_stripes.rows_e),
            ("fixed_stripes.columns_e", self.fixed_stripes.columns_e),
            ("changing_stripes.rows_e", self.changing_stripes.rows_e),
            ("changing_stripes.columns_e", self.changing_stripes.columns_e),
            ("hot_e", self.hot_e),
            ("cosmic_e", self.cosmic_e),
        ] {
            check(name, value, 0.0..=1e9)?;
        }
        for (name, share) in [("flat_rms", self.flat_rms), ("hot_share", self.hot_share), ("nan_share", self.nan_share)]
        {
            check(name, share, 0.0..=1.0)?;
        }
        check("cosmic_rays", self.cosmic_rays as f64, 0.0..=1e6)?;
        check("dead_columns", self.dead_columns as f64, 0.0..=size[0] as f64)
    }
}

impl Stripes {
    fn add_to(self, offsets_e: &mut [Vec<f64>; 2], rng: &mut SmallRng) {
        for (offsets_e, rms_e) in offsets_e.iter_mut().zip([self.columns_e, self.rows_e]) {
            offsets_e.iter_mut().for_each(|offset_e| *offset_e += rms_e * normal(rng));
        }
    }
}

/// The `[row, column]` of a random share of the pixels.
fn some_pixels(rng: &mut SmallRng, share: f64, [width, height]: [usize; 2]) -> Vec<[usize; 2]> {
    let count = (share * (width * height) as f64).round() as usize;
    rand::seq::index::sample(rng, width * height, count)
        .into_iter()
        .map(|index| [index / width, index % width])
        .collect()
}

/// A [`Detector`] of a given size, with its fixed patterns drawn.
#[derive(Debug, Clone)]
pub struct Camera {
    detector: Detector,
    sensitivity: Array2<f32>,
    /// Background and hot pixels.
    dark_e: Array2<f32>,
    /// The fixed offsets of the columns, and of the rows.
    stripes_e: [Vec<f64>; 2],
    nans: Vec<[usize; 2]>,
}

impl Camera {
    /// The mean charge in each pixel under `light_e`, background and hot pixels included: what the bound needs.
    /// Panics if the light is not of the planned size.
    #[track_caller]
    pub fn expected_e(&self, light_e: ArrayView2<f32>) -> Array2<f32> {
        assert_eq!(light_e.dim(), self.dark_e.dim(), "the light must have the camera's rows and columns");
        let mut charge_e = self.dark_e.clone();
        ndarray::azip!((charge_e in &mut charge_e, light_e in light_e, flat in &self.sensitivity) *charge_e += light_e * flat);
        charge_e
    }

    /// Exposure number `frame`, in counts. The same number gives the same frame, whatever the threads.
    /// Panics if the light is not of the planned size.
    #[track_caller]
    pub fn expose<T: Count>(&self, light_e: ArrayView2<f32>, frame: u64) -> Array2<T> {
        let detector = &self.detector;
        let mut rng = stream(detector.seed, frame.wrapping_add(1));
        let mut pixels = self.expected_e(light_e);
        self.strike(&mut pixels, &mut rng);
        let mut stripes_e = self.stripes_e.clone();
        detector.changing_stripes.add_to(&mut stripes_e, &mut rng);
        let [columns_e, rows_e] = &stripes_e;
        let (noise_seed, adu_per_e) = (rng.random(), detector.gain_e_per_adu.recip());
        let ceiling_adu = detector.saturation_adu.unwrap_or(f64::INFINITY);
        let lines = pixels.as_slice_mut().expect("the frame is in row order").par_chunks_mut(columns_e.len());
        lines.enumerate().with_min_len(16).for_each(|(row, line)| {
            let mut rng = stream(noise_seed, row as u64);
            for (pixel, column_e) in line.iter_mut().zip(columns_e) {
                let mean_e = f64::from(*pixel);
                let charge_e = if detector.photon_noise { poisson(&mut rng, mean_e) } else { mean_e };
                let read_e = charge_e + column_e + rows_e[row] + detector.read_noise_e * normal(&mut rng);
                *pixel = (detector.bias_adu + read_e * adu_per_e).min(ceiling_adu) as f32;
            }
        });
        for &pixel in &self.nans {
            pixels[pixel] = f32::NAN;
        }
        pixels.mapv(T::from_adu)
    }

    /// Adds the straight tracks of cosmic rays.
    fn strike(&self, charge_e: &mut Array2<f32>, rng: &mut SmallRng) {
        let (height, width) = charge_e.dim();
        for _ in 0..self.detector.cosmic_rays {
            let [x, y] = [width, height].map(|length| rng.random_range(0.0..length as f64));
            let (sin, cos) = rng.random_range(0.0..TAU).sin_cos();
            // Most rays arrive steeply, and so leave short tracks.
            let length = 1 + (12.0 * rng.random::<f64>().powi(3)) as u8;
            for along in (0..length).map(f64::from) {
                let (x, y) = (x + along * cos, y + along * sin);
                if let Some(pixel) = charge_e.get_mut([y as usize, x as usize]).filter(|_| x >= 0.0 && y >= 0.0) {
                    *pixel += (self.detector.cosmic_e * rng.random_range(0.2..1.0)) as f32;
                }
            }
        }
    }
}
