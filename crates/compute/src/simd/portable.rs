//! Plain arrays of sixteen lanes, for CPUs with none of the other sets.

use bytemuck::cast;
use pulp::{Scalar512b, Simd};

use super::{Lanes, RowPair, STRIP};

#[inline(always)]
fn from_lanes(lane: impl Fn(usize) -> f32) -> <Scalar512b as Simd>::f32s {
    cast::<[f32; 16], _>(std::array::from_fn(lane))
}

#[inline(always)]
fn two_rows<P: Copy + Into<f32>>(rows: RowPair<P>) -> <Scalar512b as Simd>::f32s {
    from_lanes(|i| rows[i / STRIP][i % STRIP].into())
}

impl Lanes for Scalar512b {
    #[inline(always)]
    fn widen_u8(self, rows: RowPair<u8>, _: usize) -> Self::f32s {
        two_rows(rows)
    }

    #[inline(always)]
    fn widen_u16(self, rows: RowPair<u16>, _: usize) -> Self::f32s {
        two_rows(rows)
    }

    #[inline(always)]
    fn widen_f32(self, rows: RowPair<f32>, _: usize) -> Self::f32s {
        two_rows(rows)
    }

    #[inline(always)]
    fn sum_each(self, vector: impl Fn(usize) -> Self::f32s) -> Self::f32s {
        from_lanes(|i| self.reduce_sum_f32s(vector(i)))
    }

    #[inline(always)]
    fn transpose_quads<'a>(self, record: impl Fn(usize) -> &'a [f32; 4]) -> [Self::f32s; 4] {
        std::array::from_fn(|j| from_lanes(|i| record(i)[j]))
    }

    #[inline(always)]
    fn mask_bits(self, mask: Self::m32s) -> u32 {
        let lanes: [u32; 16] = cast(mask);
        (0..16).map(|i| (lanes[i] & 1) << i).sum()
    }

    #[inline(always)]
    fn dot_pairs(self, a: Self::u32s, b: Self::u32s) -> Self::u32s {
        let [a, b]: [[i16; 32]; 2] = [cast(a), cast(b)];
        let product = |half: usize| i32::from(a[half]) * i32::from(b[half]);
        cast::<[i32; 16], _>(std::array::from_fn(|i| product(2 * i).wrapping_add(product(2 * i + 1))))
    }

    #[inline(always)]
    fn to_floats(self, integers: Self::u32s) -> Self::f32s {
        cast(cast::<_, [i32; 16]>(integers).map(|integer| integer as f32))
    }
}
