//! The camera's own marks on a frame: its dark level, flat field, bad pixels and clipping.

use ndarray::{Array2, ArrayView2, Zip};
use strehl_compute::dispatch;
use strehl_compute::stats::{median, quantile};

use crate::error::CentroidError;
use crate::image::{Image, Pixels, widen, with_pixels};

/// A pixel with under this share of the median response is dead.
const LEAST_RESPONSE: f32 = 0.1;

/// Turns raw counts into `(raw − dark) / flat`, with NaN for a bad pixel and +∞ for a clipped one.
#[derive(Clone, Debug, PartialEq)]
pub struct PixelCorrection {
    dark: Array2<f32>,
    /// One over the flat field; NaN for a bad pixel.
    scale: Array2<f32>,
    saturation: f32,
}

impl PixelCorrection {
    /// No correction yet, for frames of `size = [columns, rows]`.
    pub fn new(size: [usize; 2]) -> Self {
        let shape = (size[1], size[0]);
        Self { dark: Array2::zeros(shape), scale: Array2::ones(shape), saturation: f32::INFINITY }
    }

    /// Subtracts `dark`. Panics if it is of another size, as the next two do.
    #[track_caller]
    pub fn with_dark(mut self, dark: ArrayView2<f32>) -> Self {
        Zip::from(&mut self.dark)
            .and(dark)
            .for_each(|kept, &level| *kept = if level.is_finite() { level } else { f32::NAN });
        self
    }

    /// Divides by `flat`, scaled to a median of one. It must already be free of its own dark.
    #[track_caller]
    pub fn with_flat(mut self, flat: ArrayView2<f32>) -> Result<Self, CentroidError> {
        let mut lit: Vec<f64> =
            flat.iter().filter(|level| level.is_finite() && **level > 0.0).map(|&level| level.into()).collect();
        if lit.is_empty() {
            return Err(CentroidError::Invalid("the flat field has no positive pixel"));
        }
        let usual = median(&mut lit) as f32;
        Zip::from(&mut self.scale).and(flat).for_each(|scale, &level| {
            *scale *= if level.is_finite() && level > LEAST_RESPONSE * usual { usual / level } else { f32::NAN };
        });
        Ok(self)
    }

    /// Leaves out every pixel where `bad` is not zero.
    #[track_caller]
    pub fn with_bad_pixels(mut self, bad: ArrayView2<f32>) -> Self {
        Zip::from(&mut self.scale)
            .and(bad)
            .for_each(|scale, &mark| *scale = if mark == 0.0 { *scale } else { f32::NAN });
        self
    }

    /// Marks raw counts from `level` up as clipped, before the other corrections blur that level.
    pub fn with_saturation(mut self, level: Option<f64>) -> Self {
        self.saturation = level.map_or(f32::INFINITY, |level| level as f32);
        self
    }

    /// Overwrites `corrected`. Panics unless both frames are of the planned size.
    #[track_caller]
    pub fn apply(&self, raw: Image, corrected: &mut Array2<f32>) {
        let shape = self.dark.dim();
        assert_eq!((raw.size, raw.len(), corrected.dim()), ([shape.1, shape.0], self.dark.len(), shape));
        self.apply_run(0, raw.pixels, corrected.as_slice_mut().expect("a frame is stored by rows"));
    }

    /// Each pixel's dark level, and one over its response, by rows.
    pub fn maps(&self) -> [&[f32]; 2] {
        [&self.dark, &self.scale].map(|map| map.as_slice().expect("made by rows"))
    }

    /// Overwrites the frame `corrected` from pixel number `first` on, as far as `raw` reaches.
    pub fn apply_run(&self, first: usize, raw: Pixels, corrected: &mut [f32]) {
        let ([dark, scale], corrected) = (self.maps().map(|map| &map[first..]), &mut corrected[first..]);
        dispatch(
            #[inline(always)]
            || {
                with_pixels!(raw, pixels => {
                    for ((value, &pixel), (dark, scale)) in corrected.iter_mut().zip(pixels).zip(dark.iter().zip(scale)) {
                        let counts = if widen(pixel) >= self.saturation { f32::INFINITY } else { widen(pixel) };
                        *value = (counts - dark) * scale;
                    }
                });
            },
        );
    }
}

/// The level at which these frames clip, if they show one or their type has one.
///
/// The top value is a limit when several pixels hold it, and far more than hold the next.
pub fn saturation_level(frames: &[Image]) -> Option<f64> {
    let below = |limit: f32| {
        let highest = |frame: &Image| {
            with_pixels!(frame.pixels, pixels => dispatch(#[inline(always)] || {
                let mut highest = [f32::MIN; 16];
                for part in pixels.chunks(16) {
                    for (highest, &pixel) in highest.iter_mut().zip(part) {
                        *highest = if widen(pixel) < limit && widen(pixel) > *highest { widen(pixel) } else { *highest };
                    }
                }
                highest.into_iter().fold(f32::MIN, f32::max)
            }))
        };
        let level = frames.iter().map(highest).fold(f32::MIN, f32::max);
        let holders = |frame: &Image| with_pixels!(frame.pixels, pixels => pixels.iter().filter(|&&pixel| widen(pixel) == level).count());
        (level, frames.iter().map(holders).sum::<usize>())
    };
    let (top, at_top) = below(f32::INFINITY);
    if at_top >= 4 && at_top > 3 * below(top).1 && !are_copies(frames, top) {
        return Some(top.into());
    }
    match frames.first()?.pixels {
        Pixels::U8(_) => Some(u8::MAX.into()),
        Pixels::U16(_) => Some(u16::MAX.into()),
        Pixels::F32(_) => None,
    }
}

/// Whether the pixels beside those at `top` are all alike too, as in a noiseless frame of equal spots.
fn are_copies(frames: &[Image], top: f32) -> bool {
    let mut beside: Vec<f64> = Vec::new();
    for frame in frames {
        with_pixels!(frame.pixels, pixels => {
            let after_top = pixels.array_windows().filter(|&&[this, next]| widen(this) == top && widen(next) < top);
            beside.extend(after_top.take(256).map(|&[_, next]| f64::from(widen(next))));
        });
    }
    beside.len() >= 4 && quantile(&mut beside, 0.75) - quantile(&mut beside, 0.25) < 1e-5 * f64::from(top.abs())
}
