//! Widens the errors where stray light crosses the pupil.
//!
//! An arc or the edge of a glow makes a patch of misshapen spots. It also moves the spots beside
//! them, by a few errors and all one way, with too little misfit to flag them.

use std::collections::HashMap;

use strehl_centroid::{Flags, Spots};

/// What the errors in and around a patch are multiplied by.
const WIDENING: f32 = 2.5;
/// The ways to choose two of a spot's eight neighbours.
const PAIRS: f64 = 28.0;

/// The lenslets that no edge touches, each with the eight around it.
#[derive(Debug)]
pub(super) struct Interior(Vec<Option<[u32; 8]>>);

impl Interior {
    pub fn new(indices: &[[i32; 2]], well_lit: &[bool]) -> Self {
        let numbers: HashMap<[i32; 2], u32> = indices.iter().copied().zip(0..).collect();
        let around = |(&[i, j], &is_lit): (&[i32; 2], &bool)| {
            let steps = [[-1, -1], [0, -1], [1, -1], [-1, 0], [1, 0], [-1, 1], [0, 1], [1, 1]];
            let found = steps.map(|[di, dj]| numbers.get(&[i + di, j + dj]).copied());
            (is_lit && !found.contains(&None)).then(|| found.map(Option::unwrap_or_default))
        };
        Self(indices.iter().zip(well_lit).map(around).collect())
    }

    /// A patch is a misshapen spot with two more beside it, where chance would give few such.
    pub fn distrust_patches(&self, spots: &mut Spots) {
        let misshapen = |spot: usize| spots.flags[spot].has(Flags::MISSHAPEN).then(|| self.0[spot]).flatten();
        let (mut count, mut patches) = (0.0, Vec::new());
        for (spot, around) in (0..self.0.len()).filter_map(|spot| Some((spot, misshapen(spot)?))) {
            count += 1.0;
            if around.iter().filter_map(|&other| misshapen(other as usize)).count() >= 2 {
                patches.push((spot, around));
            }
        }
        let by_chance = PAIRS * (count / self.0.len() as f64).powi(2) * count;
        if patches.len() as f64 > 2.0 * by_chance {
            let members =
                patches.iter().flat_map(|(spot, around)| around.iter().map(|&other| other as usize).chain([*spot]));
            let mut members = Vec::from_iter(members);
            members.sort_unstable();
            members.dedup();
            for spot in members {
                spots.sigma_x[spot] *= WIDENING;
                spots.sigma_y[spot] *= WIDENING;
            }
        }
    }
}
