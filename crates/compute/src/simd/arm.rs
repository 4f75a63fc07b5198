//! NEON.

use bytemuck::cast;
use pulp::aarch64::Neon;

use super::{Lanes, RowPair};

/// NEON is always enabled on this target, so the compiler picks the widening instructions.
#[inline(always)]
fn half_row<P: Copy + Into<f32>>(rows: RowPair<P>, part: usize) -> pulp::f32x4 {
    let values = &rows[part / 2][part % 2 * 4..][..4];
    cast::<[f32; 4], _>(std::array::from_fn(|i| values[i].into()))
}

impl Lanes for Neon {
    #[inline(always)]
    fn widen_u8(self, rows: RowPair<u8>, part: usize) -> Self::f32s {
        half_row(rows, part)
    }

    #[inline(always)]
    fn widen_u16(self, rows: RowPair<u16>, part: usize) -> Self::f32s {
        half_row(rows, part)
    }

    #[inline(always)]
    fn widen_f32(self, rows: RowPair<f32>, part: usize) -> Self::f32s {
        half_row(rows, part)
    }

    #[inline(always)]
    fn sum_each(self, vector: impl Fn(usize) -> Self::f32s) -> Self::f32s {
        let low = self.neon.vpaddq_f32(pulp::cast!(vector(0)), pulp::cast!(vector(1)));
        let high = self.neon.vpaddq_f32(pulp::cast!(vector(2)), pulp::cast!(vector(3)));
        pulp::cast!(self.neon.vpaddq_f32(low, high))
    }

    #[inline(always)]
    fn transpose_quads<'a>(self, record: impl Fn(usize) -> &'a [f32; 4]) -> [Self::f32s; 4] {
        let [a, b, c, d] = [0, 1, 2, 3].map(|i| *record(i));
        [0, 1, 2, 3].map(|j| cast([a[j], b[j], c[j], d[j]]))
    }

    #[inline(always)]
    fn mask_bits(self, mask: Self::m32s) -> u32 {
        let lanes: [u32; 4] = cast(mask);
        (lanes[0] & 1) | (lanes[1] & 2) | (lanes[2] & 4) | (lanes[3] & 8)
    }

    #[inline(always)]
    fn dot_pairs(self, a: Self::u32s, b: Self::u32s) -> Self::u32s {
        let (set, a, b) = (self.neon, pulp::cast!(a), pulp::cast!(b));
        let low = set.vmull_s16(set.vget_low_s16(a), set.vget_low_s16(b));
        pulp::cast!(set.vpaddq_s32(low, set.vmull_high_s16(a, b)))
    }

    #[inline(always)]
    fn to_floats(self, integers: Self::u32s) -> Self::f32s {
        cast(cast::<_, [i32; 4]>(integers).map(|integer| integer as f32))
    }
}
