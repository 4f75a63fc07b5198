//! Vectors with operators, so that kernels read as their equations.

use std::ops::{Add, BitAnd, BitOr, Deref, DerefMut, Div, Mul, Neg, Not, Sub};

use bytemuck::{Pod, Zeroable};

use super::{Lanes, MAX_LANES, Pixel, RowPair};

/// One vector of `f32`.
#[derive(Clone, Copy, Debug)]
pub struct Floats<S: Lanes>(S, S::f32s);

/// One truth value a lane.
#[derive(Clone, Copy, Debug)]
pub struct Mask<S: Lanes>(S, S::m32s);

/// Adding and removing 1.5 × 2²³ rounds to an integer, which the sum holds in its low bits.
const ROUNDER: f32 = 12_582_912.0;

impl<S: Lanes> Floats<S> {
    /// The number of lanes.
    pub const LANES: usize = S::F32_LANES;
    /// The vectors in a pair of rows.
    pub const PARTS: usize = MAX_LANES / S::F32_LANES;

    /// `value` in every lane.
    #[inline(always)]
    pub fn splat(simd: S, value: f32) -> Self {
        Self(simd, simd.splat_f32s(value))
    }

    /// The first [`Self::LANES`] values.
    #[inline(always)]
    pub fn load(simd: S, values: &[f32]) -> Self {
        let bytes = bytemuck::cast_slice(&values[..Self::LANES]);
        Self(simd, bytemuck::pod_read_unaligned(bytes))
    }

    /// As many values as there are, up to [`Self::LANES`], then zeros.
    #[inline(always)]
    pub fn load_partial(simd: S, values: &[f32]) -> Self {
        if values.len() >= Self::LANES { Self::load(simd, values) } else { Self(simd, simd.partial_load_f32s(values)) }
    }

    /// Overwrites as many values as there are, up to [`Self::LANES`].
    #[inline(always)]
    pub fn store_partial(self, values: &mut [f32]) {
        if values.len() >= Self::LANES {
            self.store(values);
        } else {
            self.0.partial_store_f32s(values, self.1);
        }
    }

    /// Vector number `part` of the [`Self::PARTS`] in two rows of pixels.
    #[inline(always)]
    pub fn widen<P: Pixel>(simd: S, rows: RowPair<P>, part: usize) -> Self {
        Self(simd, P::widen(simd, rows, part))
    }

    /// 0, 1, 2 and so on.
    #[inline(always)]
    pub fn counting(simd: S) -> Self {
        Self::load(simd, &[0., 1., 2., 3., 4., 5., 6., 7., 8., 9., 10., 11., 12., 13., 14., 15.])
    }

    /// Overwrites the first [`Self::LANES`] values.
    #[inline(always)]
    pub fn store(self, values: &mut [f32]) {
        values[..Self::LANES].copy_from_slice(bytemuck::cast_slice(&[self.1]));
    }

    /// Overwrites the first [`Self::LANES`] values with the nearest integers, for lanes within ±2²².
    #[inline(always)]
    pub fn store_rounded(self, values: &mut [i32]) {
        let simd = self.0;
        let bits = simd.sub_u32s(simd.transmute_u32s_f32s((self + ROUNDER).1), simd.splat_u32s(ROUNDER.to_bits()));
        values[..Self::LANES].copy_from_slice(bytemuck::cast_slice(&[bits]));
    }

    /// Lane `i` is the sum of vector `i` of `vectors`, which holds [`Self::LANES`] of them.
    #[inline(always)]
    pub fn sum_each(simd: S, vectors: &[f32]) -> Self {
        let vectors = &vectors[..Self::LANES * Self::LANES];
        let sums = simd.sum_each(
            #[inline(always)]
            |i| Self::load(simd, &vectors[i * Self::LANES..]).1,
        );
        Self(simd, sums)
    }

    /// Lane `i` of vector `j` is `record(i)[j]`.
    #[inline(always)]
    pub fn transpose_quads<'a>(simd: S, record: impl Fn(usize) -> &'a [f32; 4]) -> [Self; 4] {
        let [a, b, c, d] = simd.transpose_quads(record);
        [Self(simd, a), Self(simd, b), Self(simd, c), Self(simd, d)]
    }

    /// The sum of the lanes.
    #[inline(always)]
    pub fn sum(self) -> f32 {
        self.0.reduce_sum_f32s(self.1)
    }

    /// The largest lane.
    #[inline(always)]
    pub fn largest(self) -> f32 {
        self.0.reduce_max_f32s(self.1)
    }

    /// `self × factor + addend`, fused where the CPU can.
    #[inline(always)]
    pub fn mul_add(self, factor: Self, addend: Self) -> Self {
        Self(self.0, self.0.mul_add_e_f32s(self.1, factor.1, addend.1))
    }

    /// Takes each lane's bits and `pair` as two `i16`, and adds their dot product to the `i32` in `sums`.
    #[inline(always)]
    pub(crate) fn dot_pairs_add(self, pair: u32, sums: Self) -> Self {
        let simd = self.0;
        let products = simd.dot_pairs(simd.transmute_u32s_f32s(self.1), simd.splat_u32s(pair));
        Self(simd, simd.transmute_f32s_u32s(simd.add_u32s(products, simd.transmute_u32s_f32s(sums.1))))
    }

    /// The value of each lane's bits as an `i32`.
    #[inline(always)]
    pub(crate) fn integers(self) -> Self {
        Self(self.0, self.0.to_floats(self.0.transmute_u32s_f32s(self.1)))
    }

    /// The nearest integer, for lanes within ±2²².
    #[inline(always)]
    pub fn round(self) -> Self {
        self + ROUNDER - ROUNDER
    }

    /// `eˣ` to about 10⁻⁵ of itself, for x from −80 to 80. A NaN gives `e⁻⁸⁰`.
    #[inline(always)]
    pub fn exp(self) -> Self {
        let simd = self.0;
        let octaves = self.clamp(-80.0, 80.0) * std::f32::consts::LOG2_E;
        let whole = octaves.round();
        let rest = (octaves - whole) * std::f32::consts::LN_2;
        let series =
            ((((rest * (1.0 / 120.0) + 1.0 / 24.0) * rest + 1.0 / 6.0) * rest + 0.5) * rest + 1.0) * rest + 1.0;
        // The low bits of the sum, moved up to the exponent's place, make 2^whole.
        let biased = simd.transmute_u32s_f32s((whole + (ROUNDER + 127.0)).1);
        series * Self(simd, simd.transmute_f32s_u32s(simd.mul_u32s(biased, simd.splat_u32s(1 << 23))))
    }

    /// The magnitude.
    #[inline(always)]
    pub fn abs(self) -> Self {
        Self(self.0, self.0.abs_f32s(self.1))
    }

    /// The square root.
    #[inline(always)]
    pub fn sqrt(self) -> Self {
        Self(self.0, self.0.sqrt_f32s(self.1))
    }

    /// The larger value. Which one a NaN gives depends on the CPU.
    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        Self(self.0, self.0.max_f32s(self.1, other.1))
    }

    /// The smaller value. Which one a NaN gives depends on the CPU.
    #[inline(always)]
    pub fn min(self, other: Self) -> Self {
        Self(self.0, self.0.min_f32s(self.1, other.1))
    }

    /// The nearest value from `low` to `high`; a NaN gives `low`.
    #[inline(always)]
    pub fn clamp(self, low: f32, high: f32) -> Self {
        let low = Self::splat(self.0, low);
        low.less_than(self).select(self.min(Self::splat(self.0, high)), low)
    }

    /// False where either is NaN.
    #[inline(always)]
    pub fn less_than(self, other: Self) -> Mask<S> {
        Mask(self.0, self.0.less_than_f32s(self.1, other.1))
    }
}

impl<S: Lanes> Mask<S> {
    /// `yes` in the true lanes and `no` in the others.
    #[inline(always)]
    pub fn select(self, yes: Floats<S>, no: Floats<S>) -> Floats<S> {
        Floats(self.0, self.0.select_f32s(self.1, yes.1, no.1))
    }

    /// Bit `i` is lane `i`.
    #[inline(always)]
    pub fn bits(self) -> u32 {
        self.0.mask_bits(self.1)
    }
}

macro_rules! operators {
    ($type:ident: $($trait:ident $method:ident $operation:ident),*) => {$(
        impl<S: Lanes> $trait for $type<S> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0, self.0.$operation(self.1, other.1))
            }
        }
    )*};
}
operators!(Floats: Add add add_f32s, Sub sub sub_f32s, Mul mul mul_f32s, Div div div_f32s);
operators!(Mask: BitAnd bitand and_m32s, BitOr bitor or_m32s);

macro_rules! scalar_operators {
    ($($trait:ident $method:ident),*) => {$(
        impl<S: Lanes> $trait<f32> for Floats<S> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: f32) -> Self {
                self.$method(Self::splat(self.0, other))
            }
        }
    )*};
}
scalar_operators!(Add add, Sub sub, Mul mul);

impl<S: Lanes> Neg for Floats<S> {
    type Output = Self;
    #[inline(always)]
    fn neg(self) -> Self {
        Self(self.0, self.0.neg_f32s(self.1))
    }
}

impl<S: Lanes> Not for Mask<S> {
    type Output = Self;
    #[inline(always)]
    fn not(self) -> Self {
        Self(self.0, self.0.not_m32s(self.1))
    }
}

/// `f32` values that start on a cache line, so that no vector load straddles two.
#[derive(Clone, Debug, Default)]
pub struct Aligned(Vec<CacheLine>);

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([f32; MAX_LANES]);

impl Aligned {
    /// At least `len` zeros: the length is rounded up to a multiple of [`MAX_LANES`].
    pub fn zeros(len: usize) -> Self {
        Self(vec![CacheLine::zeroed(); len.div_ceil(MAX_LANES)])
    }
}

impl Deref for Aligned {
    type Target = [f32];
    #[inline(always)]
    fn deref(&self) -> &[f32] {
        bytemuck::cast_slice(&self.0)
    }
}

impl DerefMut for Aligned {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [f32] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}
