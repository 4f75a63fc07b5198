//! Frozen layers of von Kármán turbulence, carried by the wind.
//!
//! Each is a periodic screen with the phase spectrum `0.0229 r0^(-5/3) (f² + 1/L0²)^(-11/6)`, so
//! much wider than the outer scale `L0` that it lacks no long waves.

use std::f64::consts::TAU;

use ndarray::Array2;
use rustfft::num_complex::Complex32;

use super::Telescope;
use super::fourier::SquareFft;
use crate::error::{SimulateError, check};
use crate::random::{normal, stream};

/// The wavelength at which Fried's parameter is quoted.
const R0_WAVELENGTH_NM: f64 = 500.0;
/// A screen is at least this many outer scales wide.
const OUTER_SCALES: f64 = 2.5;

pub(super) struct Atmosphere {
    /// Each layer's path in nm, and its speed in samples a second along x and y.
    layers: Vec<(Array2<f32>, [f64; 2])>,
    samples: usize,
}

impl Atmosphere {
    /// For a pupil `samples` across.
    pub fn new(telescope: &Telescope, samples: usize) -> Result<Self, SimulateError> {
        let step_m = telescope.diameter_m / samples as f64;
        let wanted = (OUTER_SCALES * telescope.outer_scale_m / step_m).max(2.0 * samples as f64);
        check("the screens' width in samples (2.5 × outer scale ÷ the pupil's sampling)", wanted, 0.0..=4096.0)?;
        let side = (wanted as usize).next_multiple_of(256);
        let (fft, step) = (SquareFft::new(side), 1.0 / (side as f64 * step_m));
        let strength_nm = (0.022_896 * telescope.r0_m.powf(-5.0 / 3.0)).sqrt() * step * R0_WAVELENGTH_NM / TAU;
        let total: f64 = telescope.layers.iter().map(|layer| layer.share).sum();
        let mut layers = Vec::new();
        // A transform's real and imaginary parts are independent screens.
        for (number, pair) in telescope.layers.chunks(2).enumerate() {
            let mut rng = stream(telescope.seed, number as u64);
            let screens = fft.of(Array2::from_shape_fn((side, side), |(row, column)| {
                let [y, x] = [row, column].map(|index| index.min(side - index) as f64 * step);
                let spectrum = ((x * x + y * y + telescope.outer_scale_m.powi(-2)) as f32).powf(-11.0 / 12.0);
                Complex32::new(normal(&mut rng) as f32, normal(&mut rng) as f32) * spectrum
            }));
            for (part, layer) in pair.iter().enumerate() {
                let scale = (strength_nm * (layer.share / total).sqrt()) as f32;
                let (sin, cos) = layer.direction_deg.to_radians().sin_cos();
                let speed = [cos, sin].map(|part| part * layer.speed_m_s / step_m);
                layers.push((screens.map(|value| scale * [value.re, value.im][part]), speed));
            }
        }
        Ok(Self { layers, samples })
    }

    pub fn path_nm(&self, time_s: f64) -> Array2<f32> {
        let mut path_nm = Array2::zeros((self.samples, self.samples));
        for (screen, speed) in &self.layers {
            let side = screen.nrows();
            let origin = speed.map(|speed| (-speed * time_s).rem_euclid(side as f64));
            let ([left, top], [right, down]) = (origin.map(|at| at as usize), origin.map(|at| at.fract() as f32));
            let columns = Vec::from_iter((0..=self.samples).map(|column| (left + column) % side));
            for (row, mut line) in path_nm.outer_iter_mut().enumerate() {
                let [upper, lower] = [0, 1].map(|below| screen.row((top + row + below) % side));
                let between = |column: usize| upper[column] + down * (lower[column] - upper[column]);
                for (value, pair) in line.iter_mut().zip(columns.windows(2)) {
                    *value += (1.0 - right) * between(pair[0]) + right * between(pair[1]);
                }
            }
        }
        path_nm
    }
}
