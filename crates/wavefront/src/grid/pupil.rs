//! The pupil, measured on the lenslet array, where neither aberrations nor pixels distort it.
//!
//! The outline of the lit lenslets gives a first circle. The rim's fluxes then refine it: see
//! the `rim` module.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::lattice::{Kind, Lattice, block, moved, rounded};
use super::numeric::{Point, add, length, mean, median, scaled, sub, thinned};
use super::outline::{Circle, Hull};
use super::rim::{Annulus, Lenslet, WIDEST_OBSCURATION, refine};

/// Steps from a lit lenslet to a dark one have their middles within this many pitches of the rim.
const RIM_BAND: f64 = 0.65;

/// Two measurements of a pupil that differ by more errors than this are of different beams.
const SAME_BEAM_SIGMAS: f64 = 4.0;

/// What the user says of the pupil, in the pixels of the lattice given with it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PupilHints {
    /// The centre.
    pub centre_px: Option<[f64; 2]>,
    /// The diameter over the lenslets' pitch.
    pub diameter_pitches: Option<f64>,
    /// The inner diameter over the outer.
    pub obscuration: Option<f64>,
}

/// A disc or annulus on the lenslet array.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pupil {
    /// The array's packing.
    pub kind: Kind,
    /// The centre, as a fractional lattice index.
    pub centre_index: [f64; 2],
    /// The radius over the lenslets' pitch.
    pub radius_pitches: f64,
    /// The inner diameter over the outer; 0 for a full disc.
    pub obscuration: f64,
    /// Whether the lit region is round. If not, the pupil is the circle inscribed in it.
    pub is_round: bool,
    /// How well it is known.
    pub errors: PupilErrors,
}

/// Standard errors of a pupil, in pitches. Zero for what was given, or is a matter of definition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PupilErrors {
    /// Of the centre, along each axis.
    pub centre: f64,
    /// Of the outer radius.
    pub radius: f64,
    /// Of the obscuration's radius.
    pub hole: f64,
}

impl Pupil {
    /// Measures what `hints` leaves open from the lit lenslets' fluxes. A flux that is not finite
    /// marks a lenslet that is lit but unmeasured. `lattice` and `frame_px` (width, height) say
    /// which sites the camera cannot see. `None` when the lit lenslets lie in one line.
    pub fn measure(
        indices: &[[i32; 2]],
        fluxes: &[f64],
        lattice: &Lattice,
        frame_px: [usize; 2],
        hints: PupilHints,
    ) -> Option<Self> {
        let kind = lattice.kind;
        let place = |index: [i32; 2]| kind.to_pitches(index.map(f64::from));
        let hull = Hull::around(indices.iter().map(|&index| place(index)).collect());
        if hull.corners.len() < 3 {
            return None;
        }
        let flux: HashMap<[i32; 2], f64> = indices.iter().copied().zip(fluxes.iter().copied()).collect();
        let margin_px = scaled(lattice.reach_px(), 0.3);
        let is_seen = |index: [i32; 2]| {
            let at = lattice.position_px(index);
            (0..2).all(|axis| {
                at[axis] + 0.5 > margin_px[axis] && at[axis] + 0.5 < frame_px[axis] as f64 - margin_px[axis]
            })
        };
        let mut rim = Vec::new();
        for &index in indices {
            let beside = kind.neighbours().iter().map(|&step| moved(index, step));
            let outside =
                beside.filter(|site| !flux.contains_key(site) && is_seen(*site) && hull.depth(place(*site)) < -1e-6);
            rim.extend(outside.map(|site| scaled(add(place(index), place(site)), 0.5)));
        }
        // A full square or hexagon has few corners, as a small disc may, but its are bright.
        let corner_flux = hull.corners.iter().filter_map(|&corner| flux.get(&rounded(kind.to_index(corner))).copied());
        let is_polygon = hull.corners.len() <= kind.neighbours().len()
            && (indices.len() >= 64 || median(corner_flux) > 0.8 * median(fluxes.iter().copied()));
        let round = round_outline(&rim).filter(|_| !is_polygon);
        let given = hints.centre_px.map(|at| kind.to_pitches(lattice.index_at(at)));
        // The beam is fitted where it is, so that a centre given roughly does not spoil its radius.
        let centre = round.map_or(given.unwrap_or(hull.centroid()), |circle| circle.centre);
        let radius = round.map_or(hull.depth(centre).max(0.0) + kind.second_vector()[1] / 2.0, |circle| circle.radius);
        // Dark sites count beside lit ones, and all through the hole.

        let middle = rounded(kind.to_index(hull.centroid()));
        let extent =
            indices.iter().map(|index| (index[0] - middle[0]).abs().max((index[1] - middle[1]).abs())).max()?;
        let sites = block(extent + 2).map(|step| moved(middle, step));
        let dark = sites.filter(|site| !flux.contains_key(site) && is_seen(*site) && hull.depth(place(*site)) > -2.0);
        let lit = indices.iter().zip(fluxes).filter(|(index, flux)| flux.is_finite() && is_seen(**index));
        let lenslets: Vec<Lenslet> = (lit.map(|(&index, &flux)| (index, flux.max(0.0))))
            .chain(dark.map(|index| (index, 0.0)))
            .map(|(index, flux)| Lenslet { at: place(index), flux })
            .filter(|lenslet| round.is_some() || length(sub(lenslet.at, centre)) < radius - 0.5)
            .collect();
        let start = Annulus { outer: Circle { centre, radius }, obscuration: 0.0 };
        let (Annulus { outer, obscuration }, errors) = refine(kind, &lenslets, start, round.is_some());
        let radius_pitches = hints.diameter_pitches.map_or(outer.radius, |diameter| diameter / 2.0);
        Some(Self {
            kind,
            centre_index: hints.centre_px.map_or(kind.to_index(outer.centre), |at| lattice.index_at(at)),
            radius_pitches,
            obscuration: hints
                .obscuration
                .unwrap_or((obscuration * (outer.radius / radius_pitches)).min(WIDEST_OBSCURATION)),
            is_round: round.is_some(),
            errors: PupilErrors {
                centre: hints.centre_px.map_or(errors.centre, |_| 0.0),
                radius: hints.diameter_pitches.map_or(errors.radius, |_| 0.0),
                hole: hints.obscuration.map_or(errors.hole, |_| 0.0),
            },
        })
    }

    /// The weighted mean with `other`, on the same lattice, if the two may be one beam.
    ///
    /// Both see the same lenslets' transmission, so the mean is no surer than the better one.
    pub(crate) fn pooled(self, other: Self) -> Self {
        let (own, theirs) = (self.errors, other.errors);
        let apart = sub(other.centre_index, self.centre_index);
        let hole = |pupil: Self| pupil.obscuration * pupil.radius_pitches;
        let gaps =
            [length(self.kind.to_pitches(apart)), other.radius_pitches - self.radius_pitches, hole(other) - hole(self)];
        let errors = [[own.centre, theirs.centre], [own.radius, theirs.radius], [own.hole, theirs.hole]];
        // For each part: the share of the way to the other's value, and the error there.
        let [centre, radius, inner] = [0, 1, 2].map(|part| {
            let [own, theirs] = errors[part];
            if own * theirs == 0.0 {
                return Some((0.0, own));
            }
            (gaps[part].abs() < SAME_BEAM_SIGMAS * own.hypot(theirs))
                .then(|| (own * own / (own * own + theirs * theirs), own.min(theirs)))
        });
        let (Some(centre), Some(radius)) = (centre, radius) else { return self };
        let inner = inner.unwrap_or((0.0, own.hole));
        let radius_pitches = self.radius_pitches + radius.0 * gaps[1];
        let measured = (hole(self) + inner.0 * gaps[2]) / radius_pitches;
        Self {
            centre_index: add(self.centre_index, scaled(apart, centre.0)),
            radius_pitches,
            obscuration: if own.hole > 0.0 { measured.min(WIDEST_OBSCURATION) } else { self.obscuration },
            errors: PupilErrors { centre: centre.1, radius: radius.1, hole: inner.1 },
            ..self
        }
    }

    /// The centre in the pixels of a lattice with these indices.
    pub fn centre_px(&self, lattice: &Lattice) -> [f64; 2] {
        lattice.position_px(self.centre_index)
    }

    /// The radius along x and along y in a lattice's pixels.
    pub fn radius_px(&self, lattice: &Lattice) -> [f64; 2] {
        scaled(lattice.pitch_xy_px(), self.radius_pitches)
    }

    /// The share of a lenslet's area that lies in the pupil.
    pub fn lit_fraction(&self, index: [i32; 2]) -> f64 {
        let outer = Circle { centre: self.kind.to_pitches(self.centre_index), radius: self.radius_pitches };
        Annulus { outer, obscuration: self.obscuration }.covered(self.kind, self.kind.to_pitches(index.map(f64::from)))
    }
}

/// The circle that most of the rim follows, with the rest cut away inside it.
fn round_outline(rim: &[Point]) -> Option<Circle> {
    if rim.len() < 8 {
        return None;
    }
    // Stray spots lie outside the rim and cut edges inside, so the start is the best of many circles.
    let support = |circle: &Circle| -> f64 {
        let vote = |point: &Point| match circle.beyond(*point) {
            beyond if beyond > RIM_BAND => -0.7,
            beyond => (1.0 - (beyond / RIM_BAND).powi(2) / 2.0).max(0.0),
        };
        thinned(rim, 200).map(vote).sum()
    };
    let mut around = rim.to_vec();
    let middle = mean(rim.iter().copied());
    around.sort_by(|a, b| {
        (a[1] - middle[1]).atan2(a[0] - middle[0]).total_cmp(&(b[1] - middle[1]).atan2(b[0] - middle[0]))
    });
    let arc = |first: usize, len: usize| {
        Vec::from_iter(around.iter().cycle().skip(first * rim.len() / 12).take(len).copied())
    };
    let arcs = (0..12).flat_map(|first| [3, 2].map(|quarters| Circle::through(&arc(first, quarters * rim.len() / 4))));
    let whole = Circle::through(rim);
    let mut circle = arcs.fold(whole, |best, other| if support(&other) > support(&best) { other } else { best });
    let mut kept = Vec::new();
    for _ in 0..30 {
        let stray = 2.0 * RIM_BAND + 0.04 * circle.radius;
        kept = rim.iter().copied().filter(|&point| (-RIM_BAND..stray).contains(&circle.beyond(point))).collect();
        circle = Circle::through(&kept);
    }
    // A few stray spots outside, or a beam 2% out of round, leave it round.
    let band = RIM_BAND + 0.02 * circle.radius;
    kept.retain(|&point| circle.beyond(point).abs() < band);
    let bearing = |point: &Point| scaled(sub(*point, circle.centre), 1.0 / circle.radius);
    let spans_a_quarter = length(mean(kept.iter().map(bearing))) < 0.9;
    (kept.len() as f64 > 0.62 * rim.len() as f64 && spans_a_quarter).then_some(circle)
}
