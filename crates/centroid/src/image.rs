//! Borrowed pixels, and windows cut from them.

use ndarray::{Array2, ArrayView2, ArrayView3};
use strehl_compute::simd::{Pixel, STRIP};

/// Pixels by rows, in one of the types that cameras store.
#[derive(Clone, Copy, Debug)]
pub enum Pixels<'a> {
    /// 8-bit counts.
    U8(&'a [u8]),
    /// 16-bit counts.
    U16(&'a [u16]),
    /// Any other counts. NaN marks a bad pixel, and +∞ a saturated one.
    F32(&'a [f32]),
}

#[expect(clippy::len_without_is_empty, reason = "only the count is of use")]
impl Pixels<'_> {
    /// The number of pixels.
    pub fn len(&self) -> usize {
        match self {
            Self::U8(values) => values.len(),
            Self::U16(values) => values.len(),
            Self::F32(values) => values.len(),
        }
    }
}

macro_rules! pixels_from {
    ($($type:ident $variant:ident),*) => {$(
        impl<'a> From<&'a [$type]> for Pixels<'a> {
            fn from(values: &'a [$type]) -> Self {
                Self::$variant(values)
            }
        }
    )*};
}
pixels_from!(u8 U8, u16 U16, f32 F32);

/// Evaluates `$body` with `$values` bound to the slice of whichever type the pixels have.
macro_rules! with_pixels {
    ($pixels:expr, $values:ident => $body:expr) => {
        match $pixels {
            $crate::image::Pixels::U8($values) => $body,
            $crate::image::Pixels::U16($values) => $body,
            $crate::image::Pixels::F32($values) => $body,
        }
    };
}
pub(crate) use with_pixels;

/// A frame that all spots share, or a stack of cut-outs with one spot each.
#[derive(Clone, Copy, Debug)]
pub struct Image<'a> {
    pub(crate) pixels: Pixels<'a>,
    /// Columns and rows.
    pub(crate) size: [usize; 2],
    /// How far apart the spots' cut-outs start; zero in a frame.
    pub(crate) spot_stride: usize,
}

impl<'a> Image<'a> {
    /// Borrows a frame `[row, column]`. Panics unless it is stored by rows without gaps.
    #[track_caller]
    pub fn frame<P>(frame: ArrayView2<'a, P>) -> Self
    where
        &'a [P]: Into<Pixels<'a>>,
    {
        let size = [frame.ncols(), frame.nrows()];
        let pixels = frame.to_slice().expect("a frame is stored by rows").into();
        Self { pixels, size, spot_stride: 0 }
    }

    /// Borrows cut-outs `[spot, row, column]`. Panics unless they are stored in that order.
    #[track_caller]
    pub fn cutouts<P>(stack: ArrayView3<'a, P>) -> Self
    where
        &'a [P]: Into<Pixels<'a>>,
    {
        let (_, rows, columns) = stack.dim();
        let pixels = stack.to_slice().expect("cut-outs are stored by rows").into();
        Self { pixels, size: [columns, rows], spot_stride: rows * columns }
    }

    /// The columns and rows of the frame, or of one cut-out.
    pub fn size(&self) -> [usize; 2] {
        self.size
    }

    /// Every pixel as `f32`. Cut-outs lie one below the other.
    pub fn to_f32(&self) -> Array2<f32> {
        let values: Vec<f32> = with_pixels!(self.pixels, values => values.iter().map(|&value| widen(value)).collect());
        let rows = values.len().checked_div(self.size[0]).unwrap_or(self.size[1]);
        Array2::from_shape_vec((rows, self.size[0]), values).expect("whole rows")
    }

    pub(crate) fn len(&self) -> usize {
        self.pixels.len()
    }

    /// Other values, laid out as this image.
    pub(crate) fn with_values<'b>(&self, values: &'b [f32]) -> Image<'b> {
        Image { pixels: values.into(), size: self.size, spot_stride: self.spot_stride }
    }

    /// One pixel of what `spot` can see; NaN outside.
    #[inline(always)]
    pub(crate) fn at(&self, spot: usize, [x, y]: [i32; 2]) -> f32 {
        let (x, y) = (x as usize, y as usize);
        if x >= self.size[0] || y >= self.size[1] {
            return f32::NAN;
        }
        let index = spot * self.spot_stride + y * self.size[0] + x;
        with_pixels!(self.pixels, values => widen(values[index]))
    }

    /// Where the pixel at `corner` of what `spot` can see lies. It wraps if that is before the first.
    #[inline(always)]
    pub(crate) fn index(&self, spot: usize, [x, y]: [i32; 2]) -> usize {
        (spot * self.spot_stride).wrapping_add_signed(y as isize * self.size[0] as isize + x as isize)
    }
}

#[inline(always)]
pub(crate) fn widen<P: Pixel>(value: P) -> f32 {
    value.into()
}

/// Copies the rows of a strip that runs past either end of the pixels, with zeros there.
#[cold]
pub(crate) fn copy_past_end<P: Pixel>(pixels: &[P], first: usize, stride: usize, rows: &mut [[P; STRIP]]) {
    for (row, values) in rows.iter_mut().enumerate() {
        let start = first.wrapping_add(row * stride);
        *values = match pixels.get(start..).and_then(<[P]>::first_chunk) {
            Some(whole) => *whole,
            None => {
                std::array::from_fn(|column| pixels.get(start.wrapping_add(column)).copied().unwrap_or(P::zeroed()))
            }
        };
    }
}
