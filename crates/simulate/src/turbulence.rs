//! Kolmogorov turbulence as a sum of plane waves.
//!
//! The phase spectrum `0.0229 r0^(-5/3) f^(-11/3)` is cut into thin rings of frequency. Each gives one
//! wave of random direction, with a Gaussian amplitude that carries the ring's power. Unlike an FFT
//! screen this has no period, and keeps the very long waves that make most of the tilt.

use std::f64::consts::TAU;

use ndarray::Array2;
use rand::RngExt;
use rustfft::num_complex::Complex64;

use crate::error::{SimulateError, check};
use crate::random::{normal, stream};
use crate::wavefront::{Samples, Wavefront};

/// The wavelength at which Fried's parameter is quoted.
const R0_WAVELENGTH_NM: f64 = 500.0;
/// Bands of frequency, in cycles a pupil diameter, and the number of rings in each.
const BANDS: [(f64, f64, usize); 2] = [(1e-9, 0.1, 32), (0.1, 400.0, 288)];

#[derive(Debug, Clone)]
struct Wave {
    amplitude_nm: Complex64,
    /// Radians a pupil radius, along x and y.
    wavenumber: [f64; 2],
}

/// One frozen layer of Kolmogorov turbulence, with an infinite outer scale.
#[derive(Debug, Clone)]
pub struct Turbulence {
    waves: Vec<Wave>,
}

impl Turbulence {
    /// Draws a layer for a pupil `diameter_over_r0` Fried lengths across, r0 being quoted at 500 nm.
    pub fn new(diameter_over_r0: f64, seed: u64) -> Result<Self, SimulateError> {
        check("the pupil's diameter ÷ r0", diameter_over_r0, 0.0..=1000.0)?;
        let mut rng = stream(seed, 0);
        // The phase variance above frequency f is `strength · f^(-5/3)`, in rad².
        let strength = 0.022_896 * TAU * 0.6 * diameter_over_r0.powf(5.0 / 3.0);
        let mut waves = Vec::new();
        for (low, high, rings) in BANDS {
            let above = |ring: usize| (low * (high / low).powf(ring as f64 / rings as f64)).powf(-5.0 / 3.0);
            for ring in 0..rings {
                let (inner, outer) = (above(ring), above(ring + 1));
                let cycles_a_radius = 0.5 * rng.random_range(outer..inner).powf(-0.6);
                let (sin, cos) = rng.random_range(0.0..TAU).sin_cos();
                let rms_nm = (strength * (inner - outer)).sqrt() * R0_WAVELENGTH_NM / TAU;
                waves.push(Wave {
                    amplitude_nm: Complex64::new(normal(&mut rng), normal(&mut rng)) * rms_nm,
                    wavenumber: [cos, sin].map(|part| TAU * cycles_a_radius * part),
                });
            }
        }
        Ok(Self { waves })
    }

    /// The same layer after the wind has carried it by `[x, y]` pupil radii.
    pub fn blown(&self, [x, y]: [f64; 2]) -> Self {
        let mut layer = self.clone();
        for wave in &mut layer.waves {
            wave.amplitude_nm *= Complex64::cis(-wave.wavenumber[0] * x - wave.wavenumber[1] * y);
        }
        layer
    }

    /// Real and imaginary parts of `start(wave) · exp(i sign k s)` along one axis, as `[2 × wave, sample]`.
    fn phasors(&self, axis: usize, sign: f64, samples: Samples, start: impl Fn(&Wave) -> Complex64) -> Array2<f64> {
        let mut parts = Array2::zeros((2 * self.waves.len(), samples.count));
        for (index, wave) in self.waves.iter().enumerate() {
            let wavenumber = sign * wave.wavenumber[axis];
            let turn = Complex64::cis(wavenumber * samples.step);
            let mut phasor = start(wave) * Complex64::cis(wavenumber * samples.first);
            for sample in 0..samples.count {
                parts[[2 * index, sample]] = phasor.re;
                parts[[2 * index + 1, sample]] = phasor.im;
                phasor *= turn;
            }
        }
        parts
    }
}

impl Wavefront for Turbulence {
    /// The path is zero at the pupil's centre.
    fn sample_nm(&self, x: Samples, y: Samples) -> Array2<f64> {
        let along_x = self.phasors(0, 1.0, x, |wave| wave.amplitude_nm);
        let along_y = self.phasors(1, -1.0, y, |_| Complex64::ONE);
        let piston_nm: f64 = self.waves.iter().map(|wave| wave.amplitude_nm.re).sum();
        along_y.t().dot(&along_x) - piston_nm
    }
}
