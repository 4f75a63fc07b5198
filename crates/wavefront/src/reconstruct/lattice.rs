//! The lenslets that enter the fit, and who neighbours whom.

use super::cell::{Cell, Point, share_and_centroid};
use super::settings::{Layout, Lenslet, ReconstructError};

/// A lenslet that the pupil's edge darkens enters the fit if this much of it is inside.
const LEAST_LIT_SHARE: f64 = 0.2;

/// An edge is the light's own if it darkens this share of the lenslets that it clearly cuts.
const REAL_EDGE_VOTE: f64 = 0.8;
const CLEARLY_CUT_SHARE: f64 = 0.7;

/// The largest span of the indices: eight times that of the largest sensors.
const MAX_SPAN: i64 = 2048;

/// A lenslet in the fit.
#[derive(Debug)]
pub(super) struct Node {
    /// Its place in the layout.
    pub place: usize,
    pub lenslet: Lenslet,
    /// Its lit part, if an edge darkens the rest.
    pub lit_points: Option<Vec<Point>>,
    /// The centroid of its light.
    pub centroid: [f64; 2],
    /// The nodes that share a side or corner with it.
    pub neighbours: Vec<usize>,
}

#[derive(Debug)]
pub(super) struct Lattice {
    pub cell: Cell,
    pub obscuration: f64,
    pub nodes: Vec<Node>,
    first_index: [i64; 2],
    span: [i64; 2],
    sites: Vec<Option<u32>>,
    /// Where index (0, 0) lies, on average.
    origin: [f64; 2],
}

impl Lattice {
    pub fn new(layout: &Layout) -> Result<Self, ReconstructError> {
        let cell = Cell::new(layout.basis);
        let lenslets = layout.lenslets.iter().enumerate();
        let real = real_edges(layout, &cell);
        let nodes: Vec<Node> =
            lenslets.filter_map(|(place, lenslet)| admit(place, *lenslet, &cell, layout.obscuration, real)).collect();
        let indices = |axis: usize| nodes.iter().map(move |node| i64::from(node.lenslet.index[axis]));
        let first_index = [0, 1].map(|axis| indices(axis).min().unwrap_or(0));
        let span = [0, 1].map(|axis| indices(axis).max().unwrap_or(0) - first_index[axis] + 1);
        if span[0].max(span[1]) > MAX_SPAN {
            return Err(ReconstructError::Invalid("the pupil spans more than 2048 lenslets"));
        }
        let mut sites = vec![None; (span[0] * span[1]) as usize];
        let mut origin = [0.0; 2];
        for (number, Node { lenslet, .. }) in nodes.iter().enumerate() {
            let [i, j] = [0, 1].map(|axis| i64::from(lenslet.index[axis]) - first_index[axis]);
            if sites[(j * span[0] + i) as usize].replace(number as u32).is_some() {
                return Err(ReconstructError::Invalid("two lenslets have the same index"));
            }
            let offset = cell.offset(lenslet.index.map(f64::from));
            origin = [0, 1].map(|axis| origin[axis] + (lenslet.center[axis] - offset[axis]) / nodes.len() as f64);
        }
        let surroundings = cell.surroundings();
        let mut lattice = Self { cell, obscuration: layout.obscuration, nodes, first_index, span, sites, origin };
        for node in 0..lattice.nodes.len() {
            let around = surroundings.iter().filter_map(|&step| lattice.beside(node, step));
            lattice.nodes[node].neighbours = around.collect();
        }
        Ok(lattice)
    }

    /// The node an index step away.
    pub fn beside(&self, node: usize, step: [i32; 2]) -> Option<usize> {
        let index = self.nodes[node].lenslet.index;
        self.at([0, 1].map(|axis| i64::from(index[axis]) + i64::from(step[axis])))
    }

    /// The four sites around a point: the node there if any, its bilinear weight, and the offset
    /// to it.
    pub fn around(&self, point: [f64; 2]) -> [(Option<usize>, f64, [f64; 2]); 4] {
        const CORNERS: [[i64; 2]; 4] = [[0, 0], [1, 0], [0, 1], [1, 1]];
        let steps_from = |from: [f64; 2]| self.cell.steps([point[0] - from[0], point[1] - from[1]]);
        let site = |steps: [f64; 2], corner: [i64; 2]| [0, 1].map(|axis| floor(steps[axis]) + corner[axis]);
        let mut steps = steps_from(self.origin);
        // Lenslets may stray from the ideal lattice, so measure again from one nearby.
        if let Some(near) = CORNERS.iter().find_map(|&corner| self.at(site(steps, corner))) {
            let Lenslet { index, center, .. } = self.nodes[near].lenslet;
            let local = steps_from(center);
            steps = [0, 1].map(|axis| f64::from(index[axis]) + local[axis]);
        }
        CORNERS.map(|corner| {
            let site = site(steps, corner);
            let away = [0, 1].map(|axis| site[axis] as f64 - steps[axis]);
            let weight = (1.0 - away[0].abs()) * (1.0 - away[1].abs());
            (self.at(site), weight, self.cell.offset(away))
        })
    }

    fn at(&self, index: [i64; 2]) -> Option<usize> {
        let [i, j] = [0, 1].map(|axis| index[axis] - self.first_index[axis]);
        let inside = (0..self.span[0]).contains(&i) && (0..self.span[1]).contains(&j);
        inside.then(|| self.sites[(j * self.span[0] + i) as usize])?.map(|node| node as usize)
    }
}

/// Clamped to the range of an index.
fn floor(value: f64) -> i64 {
    let truncated = value as i32;
    i64::from(truncated) - i64::from(f64::from(truncated) > value)
}

/// Whether a point is nearer to the obscuration's edge than to the outer one.
pub(super) fn is_nearer_hole([x, y]: [f64; 2], obscuration: f64) -> bool {
    obscuration > 0.0 && x.hypot(y) < 0.5 * (1.0 + obscuration)
}

/// Whether the flux of a lenslet with `share` of its area in the pupil says that the rest is dark.
fn looks_darkened(lenslet: &Lenslet, share: f64) -> bool {
    lenslet.lit_fraction.filter(|lit| lit.is_finite()).is_none_or(|lit| lit < (1.0 + share) / 2.0)
}

/// Whether the outer edge, and the inner, is the light's own. Under scintillation no one lenslet's flux can tell.
fn real_edges(layout: &Layout, cell: &Cell) -> [bool; 2] {
    let mut votes = [0.0; 2];
    for lenslet in layout.lenslets.iter().filter(|lenslet| cell.meets_edge(lenslet.center, layout.obscuration)) {
        let (share, _) = share_and_centroid(&cell.lit_points(lenslet.center, layout.obscuration));
        if share < CLEARLY_CUT_SHARE {
            let edge = usize::from(is_nearer_hole(lenslet.center, layout.obscuration));
            votes[edge] += f64::from(looks_darkened(lenslet, share)) - REAL_EDGE_VOTE;
        }
    }
    votes.map(|vote| vote > 0.0)
}

/// The lenslet as a node, if it is inside the pupil.
fn admit(place: usize, mut lenslet: Lenslet, cell: &Cell, obscuration: f64, real_edges: [bool; 2]) -> Option<Node> {
    lenslet.lit_fraction = lenslet.lit_fraction.filter(|f| f.is_finite()).map(|f| f.clamp(0.0, 1.0));
    let center = lenslet.center;
    let mut node = Node { place, lenslet, lit_points: None, centroid: center, neighbours: Vec::new() };
    if !cell.meets_edge(center, obscuration) {
        return Some(node);
    }
    let points = cell.lit_points(center, obscuration);
    let (share, shift) = share_and_centroid(&points);
    // A pupil drawn inside a wider beam cuts lenslets that are in fact fully lit.
    let is_real = real_edges[usize::from(is_nearer_hole(center, obscuration))];
    let darkened = share < 0.995 && (is_real || looks_darkened(&lenslet, share));
    if darkened {
        node.lit_points = Some(points);
        node.centroid = [center[0] + shift[0], center[1] + shift[1]];
    }
    (share >= if darkened { LEAST_LIT_SHARE } else { 0.5 }).then_some(node)
}
