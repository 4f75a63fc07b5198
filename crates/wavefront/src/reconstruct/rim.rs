//! Where the light of lenslets at the pupil's edges may be, and what that does to their slopes.

use strehl_optics::zernike::Polynomials;

use super::cell::share_and_centroid;
use super::columns::Columns;
use super::lattice::{Lattice, Node, is_nearer_hole};
use super::settings::{Transform, Unknowns};

/// See [`centroid_doubt`].
const SHIFT_DOUBT: f64 = 0.25;

/// The standard deviation of the radial position of a node's light, in pupil radii.
///
/// No lenslet's edge is known exactly, so a share of the modelled shift is in doubt; so is the shift
/// that any unexplained loss of light would cause, where an edge or spider is near.
fn centroid_doubt(node: &Node, lattice: &Lattice, full_surroundings: usize) -> f64 {
    let (modelled, shift) = node.lit_points.as_deref().map_or((1.0, [0.0; 2]), share_and_centroid);
    let lit = node.lenslet.lit_fraction.unwrap_or(modelled);
    let brighter = node
        .neighbours
        .iter()
        .filter(|&&other| lattice.nodes[other].lenslet.lit_fraction.is_some_and(|other| lit < 0.75 * other));
    let near_edge = node.neighbours.len() < full_surroundings || 2 * brighter.count() >= full_surroundings;
    let unexplained = if near_edge { (lit - modelled) * lattice.cell.pitch } else { 0.0 };
    (SHIFT_DOUBT * shift[0].hypot(shift[1])).hypot(0.5 * unexplained)
}

/// For a whole lenslet that an edge would cut if it were two errors nearer: the share of the edge's
/// move that the light's centroid would follow, and that error.
fn unseen_edge(node: &Node, lattice: &Lattice, unknowns: Unknowns) -> Option<(f64, f64)> {
    let (center, obscuration) = (node.lenslet.center, lattice.obscuration);
    let (own_error, outwards) =
        if is_nearer_hole(center, obscuration) { (unknowns.hole_error, -1.0) } else { (unknowns.radius_error, 1.0) };
    let error = own_error.hypot(unknowns.centre_error);
    let moved = center.map(|part| part * (1.0 + outwards * 2.0 * error / center[0].hypot(center[1])));
    (node.lit_points.is_none() && error > 0.0 && lattice.cell.meets_edge(moved, obscuration)).then(|| {
        let [near, far] = [moved, center].map(|at| share_and_centroid(&lattice.cell.lit_points(at, obscuration)).1);
        (((near[0] - far[0]).hypot(near[1] - far[1]) / (2.0 * error)).min(0.5), error)
    })
}

/// The nodes whose light's place is in doubt, each with that doubt.
pub(super) fn doubtful_nodes(lattice: &Lattice, unknowns: Unknowns) -> Vec<(usize, f64)> {
    let full_surroundings = lattice.cell.surroundings().len();
    let doubts = lattice.nodes.iter().map(|node| {
        let of_unseen_edge = unseen_edge(node, lattice, unknowns).map_or(0.0, |(share, error)| share * error);
        centroid_doubt(node, lattice, full_surroundings).hypot(of_unseen_edge)
    });
    doubts.enumerate().filter(|(_, doubt)| *doubt > 0.002 * lattice.cell.pitch).collect()
}

pub(super) fn rim_errors(
    lattice: &Lattice,
    doubtful: &[(usize, f64)],
    polynomials: &Polynomials,
    transform: Transform,
) -> Columns {
    let mut errors = Columns::zeros(2 * doubtful.len(), polynomials.modes().len());
    let mut inner = vec![[0.0; 2]; errors.count()];
    for (row, &(node, doubt)) in doubtful.iter().enumerate() {
        let [x, y] = transform.to_results(lattice.nodes[node].centroid);
        let (sin, cos) = y.atan2(x).sin_cos();
        let [dx, dy] = [cos, sin].map(|direction| direction * doubt / 2.0);
        polynomials.gradients(x - dx, y - dy, &mut inner);
        polynomials.visit(x + dx, y + dy, |mode, _, outer| {
            let [by_x, by_y] = transform.to_camera([0, 1].map(|axis| outer[axis] - inner[mode][axis]));
            errors.set(2 * row, mode, by_x);
            errors.set(2 * row + 1, mode, by_y);
        });
    }
    errors
}

/// The centroid of a lenslet's lit part follows the edge that cuts it by half.
pub(super) fn edge_moves(lattice: &Lattice, doubtful: &[(usize, f64)], unknowns: Unknowns) -> Vec<Vec<f32>> {
    let Unknowns { centre_error, radius_error, hole_error, .. } = unknowns;
    let moves = |&(node, doubt): &(usize, f64)| {
        let Node { centroid: [x, y], lit_points, .. } = &lattice.nodes[node];
        let (sin, cos) = y.atan2(*x).sin_cos();
        let edges = if is_nearer_hole([*x, *y], lattice.obscuration) { [0.0, hole_error] } else { [radius_error, 0.0] };
        let unseen = || unseen_edge(&lattice.nodes[node], lattice, unknowns).map_or(0.0, |(share, _)| share);
        let share = if lit_points.is_some() { 0.5 } else { unseen() } / doubt;
        [centre_error * cos, centre_error * sin, edges[0], edges[1]].map(|error| (share * error) as f32)
    };
    let by_node: Vec<[f32; 4]> = doubtful.iter().map(moves).collect();
    let ways = (0..4).map(|way| Vec::from_iter(by_node.iter().map(|moves| moves[way])));
    ways.filter(|moves| moves.iter().any(|&share| share != 0.0)).collect()
}
