//! Runs a kernel, written once for any vector width, with the best instructions of this CPU.

#[cfg(target_arch = "aarch64")]
mod arm;
mod portable;
mod strip;
mod vector;
#[cfg(target_arch = "x86_64")]
mod x86;

use pulp::{Simd, WithSimd};

pub use strip::{Pixel, RowPair, Strip, prefetch};
pub use vector::{Aligned, Floats, Mask};

/// The most `f32` values that any vector holds. Buffers padded to it suit every instruction set.
pub const MAX_LANES: usize = 16;

/// Images are read in strips of this many columns: a vector holds half a row of one, or one or two rows.
pub const STRIP: usize = 8;

/// An instruction set: `pulp`'s operations, and the few that it lacks.
pub trait Lanes: Simd {
    /// Vector number `part` of the two rows.
    fn widen_u8(self, rows: RowPair<u8>, part: usize) -> Self::f32s;
    /// Vector number `part` of the two rows.
    fn widen_u16(self, rows: RowPair<u16>, part: usize) -> Self::f32s;
    /// Vector number `part` of the two rows.
    fn widen_f32(self, rows: RowPair<f32>, part: usize) -> Self::f32s;
    /// Lane `i` of the result is the sum of the lanes of `vector(i)`.
    fn sum_each(self, vector: impl Fn(usize) -> Self::f32s) -> Self::f32s;
    /// Lane `i` of vector `j` is `record(i)[j]`.
    fn transpose_quads<'a>(self, record: impl Fn(usize) -> &'a [f32; 4]) -> [Self::f32s; 4];
    /// Bit `i` is lane `i` of the mask.
    fn mask_bits(self, mask: Self::m32s) -> u32;
    /// In each lane, `a₀ b₀ + a₁ b₁` of its two signed 16-bit halves.
    fn dot_pairs(self, a: Self::u32s, b: Self::u32s) -> Self::u32s;
    /// Signed integers as floats.
    fn to_floats(self, integers: Self::u32s) -> Self::f32s;
}

/// Work that is generic over the vector width.
///
/// `run`, and all that it calls in its loops, must be `#[inline(always)]`: only code inlined
/// into the dispatcher is compiled with the wider instructions.
pub trait Kernel {
    /// What the kernel returns.
    type Output;
    /// Does the work with the instructions of `simd`.
    fn run<S: Lanes>(self, simd: S) -> Self::Output;
}

/// A set of vector instructions that this CPU has.
#[derive(Clone, Copy, Debug)]
pub struct InstructionSet(Token);

#[derive(Clone, Copy, Debug)]
enum Token {
    #[cfg(target_arch = "x86_64")]
    Avx512(pulp::x86::V4),
    #[cfg(target_arch = "x86_64")]
    Avx2(pulp::x86::V3),
    #[cfg(target_arch = "aarch64")]
    Neon(pulp::aarch64::Neon),
    Portable,
}

impl InstructionSet {
    /// Every set that this CPU has, the fastest first. The last is always `portable`.
    pub fn available() -> impl Iterator<Item = Self> {
        [
            #[cfg(target_arch = "x86_64")]
            pulp::x86::V4::try_new().map(Token::Avx512),
            #[cfg(target_arch = "x86_64")]
            pulp::x86::V3::try_new().map(Token::Avx2),
            #[cfg(target_arch = "aarch64")]
            pulp::aarch64::Neon::try_new().map(Token::Neon),
            Some(Token::Portable),
        ]
        .into_iter()
        .flatten()
        .map(Self)
    }

    /// The fastest set that this CPU has.
    pub fn best() -> Self {
        Self::available().next().unwrap_or(Self(Token::Portable))
    }

    /// `avx512`, `avx2`, `neon` or `portable`.
    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Token::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Token::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Token::Neon(_) => "neon",
            Token::Portable => "portable",
        }
    }

    /// Runs `kernel` with these instructions.
    #[inline]
    pub fn run<K: Kernel>(self, kernel: K) -> K::Output {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Token::Avx512(simd) => Simd::vectorize(simd, Bound(simd, kernel)),
            #[cfg(target_arch = "x86_64")]
            Token::Avx2(simd) => Simd::vectorize(simd, Bound(simd, kernel)),
            #[cfg(target_arch = "aarch64")]
            Token::Neon(simd) => Simd::vectorize(simd, Bound(simd, kernel)),
            Token::Portable => kernel.run(pulp::Scalar512b),
        }
    }
}

/// A kernel with its instruction set, which `pulp` would hand back only as a plain `Simd`.
struct Bound<S, K>(S, K);

impl<S: Lanes, K: Kernel> WithSimd for Bound<S, K> {
    type Output = K::Output;

    #[inline(always)]
    fn with_simd<T: Simd>(self, _: T) -> K::Output {
        self.1.run(self.0)
    }
}

/// Lets the compiler vectorise plain loops for this CPU.
///
/// Write `dispatch(#[inline(always)] || { … })`, and inline what the closure calls.
#[inline]
pub fn dispatch<R>(work: impl FnOnce() -> R) -> R {
    pulp::Arch::new().dispatch(work)
}
