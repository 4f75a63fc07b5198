//! Seeded random numbers.

use rand::{RngExt, SeedableRng, rngs::SmallRng};
use rand_distr::StandardNormal;

/// A generator for one use (`purpose`) of a seed, independent of the seed's other uses.
pub(crate) fn stream(seed: u64, purpose: u64) -> SmallRng {
    let scrambled: u64 = SmallRng::seed_from_u64(seed).random();
    SmallRng::seed_from_u64(scrambled ^ purpose.wrapping_mul(0xd134_2543_de82_ef95))
}

pub(crate) fn normal(rng: &mut SmallRng) -> f64 {
    rng.sample(StandardNormal)
}

/// A Poisson count. `rand_distr`'s sampler has a set-up cost for each mean, and each pixel has its own.
///
/// Small means invert the distribution term by term. Larger ones use the Cornish-Fisher expansion of
/// its quantile about the normal one, whose next term is of order `1 / mean` counts.
pub(crate) fn poisson(rng: &mut SmallRng, mean: f64) -> f64 {
    if mean >= 12.0 {
        let (z, root) = (normal(rng), mean.sqrt());
        let quantile = mean + root * z + (2.0 + z * z) / 6.0 - z * (2.0 + z * z) / (72.0 * root);
        return quantile.max(0.0) as u64 as f64;
    }
    let mut left: f64 = rng.random();
    if left <= 1.0 - mean {
        return 0.0;
    }
    let (mut count, mut term) = (0.0, (-mean).exp());
    while left > term && term > 0.0 {
        left -= term;
        count += 1.0;
        term *= mean / count;
    }
    count
}
