//! The two Fourier transforms that the telescope's optics are made of.

use std::f32::consts::TAU;
use std::sync::Arc;

use ndarray::{Array2, ArrayView2, Zip, s};
use rustfft::num_complex::Complex32;
use rustfft::{Fft, FftPlanner};

/// The forward transform of a square array.
#[derive(Clone)]
pub(super) struct SquareFft(Arc<dyn Fft<f32>>);

impl SquareFft {
    pub fn new(side: usize) -> Self {
        Self(FftPlanner::new().plan_fft_forward(side))
    }

    pub fn of(&self, mut values: Array2<Complex32>) -> Array2<Complex32> {
        for _ in 0..2 {
            values = values.t().as_standard_layout().into_owned();
            self.0.process(values.as_slice_mut().expect("made by rows"));
        }
        values
    }
}

/// The image of a square aperture, by a matrix Fourier transform.
#[derive(Clone)]
pub(super) struct Imager {
    /// `[(part, image sample), (aperture sample, part)]`, the parts being real and imaginary.
    kernel: Array2<f32>,
}

impl Imager {
    /// For an aperture `samples` across, and an image `size` across with `step` diffraction widths between its samples.
    pub fn new(samples: usize, size: usize, step: f32) -> Self {
        let centred = |index: usize, count: usize| index as f32 - 0.5 * (count - 1) as f32;
        let kernel = Array2::from_shape_fn((2 * size, 2 * samples), |(output, input)| {
            let turn = Complex32::cis(
                -TAU * step * centred(output % size, size) * centred(input / 2, samples) / samples as f32,
            );
            [[turn.re, -turn.im], [turn.im, turn.re]][output / size][input % 2]
        });
        Self { kernel }
    }

    /// `|Σ field · e^(−2πi s·ξ)|²`, where `field` is as [`field`] gives it.
    pub fn intensity(&self, field: ArrayView2<f32>) -> Array2<f32> {
        let size = self.kernel.nrows() / 2;
        let along_x = field.dot(&self.kernel.t());
        let amplitude = self.kernel.dot(&along_x.to_shape((2 * field.nrows(), size)).expect("two parts a sample"));
        Zip::from(amplitude.slice(s![..size, ..]))
            .and(amplitude.slice(s![size.., ..]))
            .map_collect(|a, b| a * a + b * b)
    }
}

/// The light's amplitude, as `[row, (column, part)]`.
pub(super) fn field(pupil: &Array2<f32>, path_nm: &Array2<f32>, wavelength_nm: f64) -> Array2<f32> {
    let (mut field, wavenumber) = (Array2::zeros((pupil.nrows(), 2 * pupil.ncols())), TAU / wavelength_nm as f32);
    Zip::from(field.exact_chunks_mut((1, 2))).and(pupil).and(path_nm).for_each(|mut parts, &lit, &path_nm| {
        if lit > 0.0 {
            (parts[[0, 1]], parts[[0, 0]]) = (wavenumber * path_nm).sin_cos();
        }
    });
    field
}
