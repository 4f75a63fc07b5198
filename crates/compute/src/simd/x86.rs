//! AVX2 and AVX-512.
//!
//! Helpers here are functions and macros, not closures: a closure that is not inlined loses the
//! target's features, and every intrinsic in it becomes a call.

use std::arch::x86_64::{__m256, __m512};

use bytemuck::cast;
use pulp::x86::{V3, V4};

use super::{Lanes, RowPair};

/// Within each group of four lanes: `[Σa, Σb, Σc, Σd]`, for the four vectors from `$first`.
macro_rules! sum_quads {
    ($set:expr, $add:ident, $shuffle:ident, $vector:ident, $first:expr) => {{
        let (a, b) = (cast($vector($first)), cast($vector($first + 1)));
        let (c, d) = (cast($vector($first + 2)), cast($vector($first + 3)));
        let ab = $set.$add($set.$shuffle::<0x44>(a, b), $set.$shuffle::<0xEE>(a, b));
        let cd = $set.$add($set.$shuffle::<0x44>(c, d), $set.$shuffle::<0xEE>(c, d));
        $set.$add($set.$shuffle::<0x88>(ab, cd), $set.$shuffle::<0xDD>(ab, cd))
    }};
}

/// Transposes each 4×4 block of four vectors.
macro_rules! transpose_blocks {
    ($set:expr, $shuffle:ident, $rows:expr) => {{
        let [a, b, c, d] = $rows;
        let (ab_low, ab_high) = ($set.$shuffle::<0x44>(a, b), $set.$shuffle::<0xEE>(a, b));
        let (cd_low, cd_high) = ($set.$shuffle::<0x44>(c, d), $set.$shuffle::<0xEE>(c, d));
        cast([
            $set.$shuffle::<0x88>(ab_low, cd_low),
            $set.$shuffle::<0xDD>(ab_low, cd_low),
            $set.$shuffle::<0x88>(ab_high, cd_high),
            $set.$shuffle::<0xDD>(ab_high, cd_high),
        ])
    }};
}

#[inline(always)]
fn join_halves(simd: V4, low: __m256, high: __m256) -> __m512 {
    simd.avx512dq._mm512_insertf32x8::<1>(simd.avx512f._mm512_castps256_ps512(low), high)
}

#[inline(always)]
fn join_two(simd: V3, low: &[f32; 4], high: &[f32; 4]) -> __m256 {
    simd.avx._mm256_set_m128(cast(*high), cast(*low))
}

#[inline(always)]
fn join_four<'a>(simd: V4, record: &impl Fn(usize) -> &'a [f32; 4], first: usize) -> __m512 {
    let low = join_two(*simd, record(first), record(first + 4));
    let high = join_two(*simd, record(first + 8), record(first + 12));
    join_halves(simd, low, high)
}

/// `[a₀ + a₁, a₂ + a₃, b₀ + b₁, b₂ + b₃]`, where each term is a group of four lanes.
#[inline(always)]
fn add_neighbouring_quads(simd: V4, a: __m512, b: __m512) -> __m512 {
    let set = simd.avx512f;
    set._mm512_add_ps(set._mm512_shuffle_f32x4::<0x88>(a, b), set._mm512_shuffle_f32x4::<0xDD>(a, b))
}

impl Lanes for V3 {
    #[inline(always)]
    fn widen_u8(self, rows: RowPair<u8>, part: usize) -> Self::f32s {
        let bytes = cast([cast::<_, u64>(*rows[part]), 0]);
        cast(self.avx._mm256_cvtepi32_ps(self.avx2._mm256_cvtepu8_epi32(bytes)))
    }

    #[inline(always)]
    fn widen_u16(self, rows: RowPair<u16>, part: usize) -> Self::f32s {
        cast(self.avx._mm256_cvtepi32_ps(self.avx2._mm256_cvtepu16_epi32(cast(*rows[part]))))
    }

    #[inline(always)]
    fn widen_f32(self, rows: RowPair<f32>, part: usize) -> Self::f32s {
        cast(*rows[part])
    }

    #[inline(always)]
    fn sum_each(self, vector: impl Fn(usize) -> Self::f32s) -> Self::f32s {
        let set = self.avx;
        let low = sum_quads!(set, _mm256_add_ps, _mm256_shuffle_ps, vector, 0);
        let high = sum_quads!(set, _mm256_add_ps, _mm256_shuffle_ps, vector, 4);
        cast(set._mm256_add_ps(set._mm256_blend_ps::<0xF0>(low, high), set._mm256_permute2f128_ps::<0x21>(low, high)))
    }

    #[inline(always)]
    fn transpose_quads<'a>(self, record: impl Fn(usize) -> &'a [f32; 4]) -> [Self::f32s; 4] {
        let rows = [
            join_two(self, record(0), record(4)),
            join_two(self, record(1), record(5)),
            join_two(self, record(2), record(6)),
            join_two(self, record(3), record(7)),
        ];
        transpose_blocks!(self.avx, _mm256_shuffle_ps, rows)
    }

    #[inline(always)]
    fn mask_bits(self, mask: Self::m32s) -> u32 {
        self.avx._mm256_movemask_ps(cast(mask)) as u32
    }

    #[inline(always)]
    fn dot_pairs(self, a: Self::u32s, b: Self::u32s) -> Self::u32s {
        cast(self.multiply_wrapping_add_adjacent_i16x16(cast(a), cast(b)))
    }

    #[inline(always)]
    fn to_floats(self, integers: Self::u32s) -> Self::f32s {
        self.convert_i32x8_to_f32x8(cast(integers))
    }
}

impl Lanes for V4 {
    #[inline(always)]
    fn widen_u8(self, [upper, lower]: RowPair<u8>, _: usize) -> Self::f32s {
        let set = self.avx512f;
        let bytes = self.sse2._mm_set_epi64x(cast(*lower), cast(*upper));
        cast(set._mm512_cvtepi32_ps(set._mm512_cvtepu8_epi32(bytes)))
    }

    #[inline(always)]
    fn widen_u16(self, [upper, lower]: RowPair<u16>, _: usize) -> Self::f32s {
        let set = self.avx512f;
        let words = self.avx._mm256_set_m128i(cast(*lower), cast(*upper));
        cast(set._mm512_cvtepi32_ps(set._mm512_cvtepu16_epi32(words)))
    }

    #[inline(always)]
    fn widen_f32(self, [upper, lower]: RowPair<f32>, _: usize) -> Self::f32s {
        cast(join_halves(self, cast(*upper), cast(*lower)))
    }

    #[inline(always)]
    fn sum_each(self, vector: impl Fn(usize) -> Self::f32s) -> Self::f32s {
        let set = self.avx512f;
        let a = sum_quads!(set, _mm512_add_ps, _mm512_shuffle_ps, vector, 0);
        let b = sum_quads!(set, _mm512_add_ps, _mm512_shuffle_ps, vector, 4);
        let c = sum_quads!(set, _mm512_add_ps, _mm512_shuffle_ps, vector, 8);
        let d = sum_quads!(set, _mm512_add_ps, _mm512_shuffle_ps, vector, 12);
        let (low, high) = (add_neighbouring_quads(self, a, b), add_neighbouring_quads(self, c, d));
        cast(add_neighbouring_quads(self, low, high))
    }

    #[inline(always)]
    fn transpose_quads<'a>(self, record: impl Fn(usize) -> &'a [f32; 4]) -> [Self::f32s; 4] {
        let rows = [
            join_four(self, &record, 0),
            join_four(self, &record, 1),
            join_four(self, &record, 2),
            join_four(self, &record, 3),
        ];
        transpose_blocks!(self.avx512f, _mm512_shuffle_ps, rows)
    }

    #[inline(always)]
    fn mask_bits(self, mask: Self::m32s) -> u32 {
        mask.0.into()
    }

    #[inline(always)]
    fn dot_pairs(self, a: Self::u32s, b: Self::u32s) -> Self::u32s {
        cast(self.multiply_wrapping_add_adjacent_i16x32(cast(a), cast(b)))
    }

    #[inline(always)]
    fn to_floats(self, integers: Self::u32s) -> Self::f32s {
        self.convert_i32x16_to_f32x16(cast(integers))
    }
}
