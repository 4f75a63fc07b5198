//! The slope that each mode gives each lenslet, and how many modes the lenslets can carry.
//!
//! The core of a spot follows the least-squares plane over the lenslet's lit area:
//! `s = M⁻¹ ∫ (p − p̄) W`, with `M = ∫ (p − p̄)(p − p̄)ᵀ`.

use ndarray::{Array2, s};
use strehl_compute::linalg::Cholesky;
use strehl_optics::zernike::{Mode, Order, Polynomials};

use super::cell::{Point, share_and_centroid};
use super::columns::Columns;
use super::lattice::Lattice;
use super::rim::{doubtful_nodes, edge_moves, rim_errors};
use super::settings::{MAX_MODES, ReconstructError, Settings, Transform};

/// How far a mode's variance may exceed what it would be if fitted alone on a full disc: for the
/// default count of modes, and for one asked for.
const DEFAULT_INFLATION: f64 = 2000.0;
const MOST_INFLATION: f64 = 1e4;

/// The leading modes that give the curvature at the rim. That of higher ones is mostly noise.
const CURVATURE_MODES: usize = 44;

#[derive(Debug)]
pub(super) struct Design {
    /// The fitted modes, and the index of each in the chosen order.
    pub polynomials: Polynomials,
    pub indices: Vec<usize>,
    /// The columns before the modes': one if the pattern's rotation is fitted.
    pub nuisances: usize,
    /// Two rows a node, x then y, in the camera's axes.
    pub slopes: Columns,
    /// The nodes whose lit centroid is in doubt.
    pub rim_nodes: Vec<usize>,
    /// Two rows for each of them: the change in its slope over that doubt, by leading mode.
    pub rim_errors: Columns,
    /// For each way that the pupil's edges may be off: how far one standard deviation of it moves
    /// the light of each of those nodes outwards, in units of its doubt.
    pub edge_moves: Vec<Vec<f32>>,
}

impl Design {
    pub fn new(lattice: &Lattice, settings: &Settings) -> Result<Self, ReconstructError> {
        let inside = lattice.nodes.len();
        let nuisances = usize::from(settings.unknowns.rotation);
        // Counts include piston. A requested fit keeps two slopes spare; a default one, half.
        let (mut counts, inflation): (Vec<usize>, _) = match settings.modes {
            Some(requested) => {
                let most = (2 * inside).saturating_sub(nuisances + 1).min(MAX_MODES);
                ((3..=requested.min(most)).collect(), MOST_INFLATION)
            }
            None => {
                let whole_orders: &[usize] = match settings.order {
                    Order::Fringe => &[3, 4, 9, 16, 25],
                    Order::Noll | Order::Ansi => &[3, 6, 10, 15, 21],
                };
                let counts = whole_orders.iter().copied().filter(|count| *count <= inside + 1);
                (counts.collect(), DEFAULT_INFLATION)
            }
        };
        let too_few = ReconstructError::TooFewLenslets { inside };
        let transform = settings.axes.transform();
        let obscuration = if settings.annular { lattice.obscuration } else { 0.0 };
        let listed = settings.order.modes(*counts.last().ok_or(too_few.clone())?);
        let (mut indices, mut modes): (Vec<usize>, Vec<Mode>) = listed[1..].iter().copied().unzip();
        let mut slopes = slope_matrix(lattice, &Polynomials::annular(&modes, obscuration), transform, nuisances);

        let mut gram = Array2::zeros((0, 0));
        slopes.gram(&vec![1.0; slopes.rows()], &mut gram);
        let carried = |count: &usize| worst_inflation(&gram, nuisances, &modes[..count - 1], inside) < inflation;
        if !counts.last().is_some_and(carried) {
            counts.truncate(counts.partition_point(carried));
        }
        let most = *counts.last().ok_or(too_few)?;
        if let Some(requested) = settings.modes.filter(|&requested| requested > most) {
            return Err(ReconstructError::TooManyModes { requested, most, inside });
        }
        indices.truncate(most - 1);
        modes.truncate(most - 1);
        slopes.truncate(nuisances + most - 1);
        let polynomials = Polynomials::annular(&modes, obscuration);
        let smooth = Polynomials::annular(&modes[..modes.len().min(CURVATURE_MODES)], obscuration);
        let doubtful = doubtful_nodes(lattice, settings.unknowns);
        let rim_errors = rim_errors(lattice, &doubtful, &smooth, transform);
        let edge_moves = edge_moves(lattice, &doubtful, settings.unknowns);
        let rim_nodes = doubtful.into_iter().map(|(node, _)| node).collect();
        Ok(Self { polynomials, indices, nuisances, slopes, rim_nodes, rim_errors, edge_moves })
    }

    pub fn modes(&self) -> &[Mode] {
        self.polynomials.modes()
    }

    pub fn radial_order(&self) -> u32 {
        radial_order(&self.polynomials)
    }
}

fn radial_order(polynomials: &Polynomials) -> u32 {
    polynomials.modes().iter().map(|mode| mode.n).max().unwrap_or(0)
}

fn slope_matrix(lattice: &Lattice, polynomials: &Polynomials, transform: Transform, nuisances: usize) -> Columns {
    let modes = polynomials.modes().len();
    let mut matrix = Columns::zeros(2 * lattice.nodes.len(), nuisances + modes);
    let whole = plane_fit(&lattice.cell.whole_points(radial_order(polynomials)));
    let mut slopes = vec![[0.0; 2]; modes];
    for (number, node) in lattice.nodes.iter().enumerate() {
        let center = node.lenslet.center;
        let cut = node.lit_points.as_deref().map(plane_fit);
        slopes.fill([0.0; 2]);
        for [offset, gain] in cut.as_ref().unwrap_or(&whole) {
            let [x, y] = transform.to_results([center[0] + offset[0], center[1] + offset[1]]);
            polynomials.visit(x, y, |mode, value, _| {
                slopes[mode][0] += gain[0] * value;
                slopes[mode][1] += gain[1] * value;
            });
        }
        let curl = [[-center[1], center[0]]];
        for (column, slope) in curl[..nuisances].iter().chain(&slopes).enumerate() {
            matrix.set(2 * number, column, slope[0]);
            matrix.set(2 * number + 1, column, slope[1]);
        }
    }
    matrix
}

/// Each point's offset, and what a unit of path there adds to the slope.
fn plane_fit(points: &[Point]) -> Vec<[[f64; 2]; 2]> {
    let (_, centroid) = share_and_centroid(points);
    let centred = |offset: &[f64; 2]| [offset[0] - centroid[0], offset[1] - centroid[1]];
    let [xx, xy, yy] = [(0, 0), (0, 1), (1, 1)].map(|(i, j)| {
        let terms = points.iter().map(|(offset, share)| share * centred(offset)[i] * centred(offset)[j]);
        terms.sum::<f64>()
    });
    let gains = points.iter().map(|(offset, share)| {
        let ([x, y], scale) = (centred(offset), share / (xx * yy - xy * xy));
        [*offset, [scale * (yy * x - xy * y), scale * (xx * y - xy * x)]]
    });
    gains.collect()
}

/// The largest variance among `modes` fitted together, over that of the same mode fitted alone.
fn worst_inflation(gram: &Array2<f64>, nuisances: usize, modes: &[Mode], lenslets: usize) -> f64 {
    let size = nuisances + modes.len();
    let Some(factors) = Cholesky::new(gram.slice(s![..size, ..size])) else {
        return f64::INFINITY;
    };
    let covariance = factors.inverse();
    let inflations = modes.iter().zip(nuisances..).map(|(mode, column)| {
        // A mode's mean square gradient on the disc is at least 2n(n + 1). This floor exposes a
        // mode that the lenslets barely see.
        let seen = f64::from(2 * mode.n * (mode.n + 1)) * lenslets as f64;
        covariance[[column, column]] * gram[[column, column]].max(seen)
    });
    inflations.fold(0.0, f64::max)
}
