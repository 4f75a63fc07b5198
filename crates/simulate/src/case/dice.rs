//! The random choices behind a case, with a record of the difficulties chosen.

use std::f64::consts::TAU;

use rand::{RngExt, rngs::SmallRng};

use crate::random::{normal, stream};

pub(super) struct Dice {
    rng: SmallRng,
    pub features: Vec<&'static str>,
}

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self { rng: stream(seed, 0), features: Vec::new() }
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        self.rng.random_bool(probability)
    }

    /// Whether the case has this difficulty.
    pub fn feature(&mut self, name: &'static str, probability: f64) -> bool {
        let present = self.chance(probability);
        self.features.extend(present.then_some(name));
        present
    }

    /// The strength of a difficulty: from `low` to `high` if the case has it, else zero.
    pub fn amount(&mut self, name: &'static str, probability: f64, low: f64, high: f64) -> f64 {
        if self.feature(name, probability) { self.between(low, high) } else { 0.0 }
    }

    pub fn between(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * self.rng.random::<f64>()
    }

    /// Even in the logarithm.
    pub fn scale(&mut self, low: f64, high: f64) -> f64 {
        self.between(low.ln(), high.ln()).exp()
    }

    pub fn normal(&mut self) -> f64 {
        normal(&mut self.rng)
    }

    /// A unit vector.
    pub fn direction(&mut self) -> [f64; 2] {
        let (sin, cos) = self.between(0.0, TAU).sin_cos();
        [cos, sin]
    }

    pub fn choose<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.rng.random_range(0..options.len())]
    }

    pub fn seed(&mut self) -> u64 {
        self.rng.random()
    }
}
