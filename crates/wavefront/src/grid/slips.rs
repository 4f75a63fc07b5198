//! Drops spots that growth has reached along peaks of noise.
//!
//! Each step of growth is checked only against its neighbours, so among faint spots a chain of
//! small errors can arrive a whole lenslet off. One smooth map from sites to places shows that.

use super::numeric::{LeastSquares, length, mean, median, sub, thinned};
use super::sites::Sites;

/// The terms of a polynomial of the fifth degree, which follows modes up to radial order 6.
const TERMS: usize = 21;
/// With fewer spots the polynomial would follow a slip too.
const FEWEST_SPOTS: usize = 150;
/// A spot has slipped if it is this many pitches from the map, and this many times as far as most.
const SLIP_PITCHES: f64 = 0.35;
const SLIP_MEDIANS: f64 = 5.0;

pub(super) fn without_slips(sites: Sites) -> Sites {
    if sites.spots.len() < FEWEST_SPOTS {
        return sites;
    }
    let middle = mean(sites.spots.iter().map(|spot| spot.0.map(f64::from)));
    let from_middle = |index: [i32; 2]| sub(index.map(f64::from), middle);
    let reach = sites.spots.iter().map(|spot| length(from_middle(spot.0))).fold(1.0, f64::max);
    let terms = |index: [i32; 2]| {
        let [u, v] = from_middle(index).map(|part| part / reach);
        let mut powers = (0..6).flat_map(|i| (0..6 - i).map(move |j| u.powi(i) * v.powi(j)));
        [(); TERMS].map(|()| powers.next().expect("six rows of a triangle"))
    };
    let miss = |map: &[[f64; TERMS]; 2], index: [i32; 2], at_px: [f64; 2]| {
        let terms = terms(index);
        sites.lattice.pitches(sub(at_px, map.map(|row| row.iter().zip(terms).map(|(a, b)| a * b).sum())))
    };
    let (mut map, mut limit) = ([[0.0; TERMS]; 2], f64::INFINITY);
    let sample = thinned(&sites.spots, 1000);
    for _ in 0..4 {
        let mut fits = [LeastSquares::new(), LeastSquares::new()];
        for &(index, peak) in sample.clone() {
            let weight = 1.0 / (1.0 + (3.0 * miss(&map, index, peak.at_px) / limit).powi(2)).powi(2);
            fits.iter_mut().zip(peak.at_px).for_each(|(fit, along)| fit.add(terms(index), along, weight));
        }
        map = fits.map(|fit| fit.solve(1e-6));
        limit = SLIP_PITCHES.max(SLIP_MEDIANS * median(sample.clone().map(|spot| miss(&map, spot.0, spot.1.at_px))));
    }
    sites.with(sites.spots.iter().copied().filter(|spot| miss(&map, spot.0, spot.1.at_px) < limit))
}
