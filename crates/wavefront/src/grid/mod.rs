//! The sensor's geometry, unaided: the lattice of spots in a frame, its pairing with a
//! reference, and the pupil.
//!
//! ```
//! use ndarray::Array2;
//! use strehl_wavefront::grid::{Grid, Hints, Kind};
//!
//! let spot = |pixel: usize| (-((pixel % 12) as f32 - 5.5).powi(2) / 4.0).exp();
//! let frame = Array2::from_shape_fn((96, 96), |(y, x)| spot(x) * spot(y));
//! let grid = Grid::find(frame.view(), Hints::default())?;
//! assert_eq!((grid.lattice.kind, grid.indices.len()), (Kind::Square, 64));
//! assert!((grid.lattice.pitch_px() - 12.0).abs() < 0.01);
//! # Ok::<(), strehl_wavefront::grid::GridError>(())
//! ```
//!
//! Points are `[x, y]`, with the first pixel's centre at (0, 0).

mod cell;
mod clean;
mod complete;
mod faint;
mod find;
mod grow;
mod lattice;
mod nearby;
mod numeric;
mod outline;
mod pair;
mod peaks;
mod plane;
mod pupil;
mod rim;
mod scene;
mod search;
mod sites;
mod slips;
mod vote;

use ndarray::ArrayView2;

pub(crate) use find::FEWEST_SURE_SPOTS;
pub use lattice::{Kind, Lattice};
pub use pair::{PairError, Pairing, Spots, pair};
pub use pupil::{Pupil, PupilErrors, PupilHints};
pub use scene::Scene;

/// The middle of some sites.
pub(crate) fn mean_index(indices: &[[i32; 2]]) -> [f64; 2] {
    numeric::mean(indices.iter().map(|index| index.map(f64::from)))
}

/// What is known of the sensor beforehand. The frame overrules a hint, with a [`Doubt`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Hints {
    /// A pixel's width over its height.
    pub pixel_aspect: Option<f64>,
    /// The lenslets' pitch in pixels: the mean of x and y where pixels are not square.
    pub pitch_px: Option<f64>,
}

/// The lit lenslets of one frame. The four lists run in step, in the lattice's row-major order.
#[derive(Clone, Debug, PartialEq)]
pub struct Grid {
    /// The lattice that best fits the spots. Site (0, 0) is in the middle of the lit ones.
    pub lattice: Lattice,
    /// Each lenslet's site on the lattice.
    pub indices: Vec<[i32; 2]>,
    /// Each spot's position, good to a few tenths of a pixel unless it is faint.
    pub positions_px: Vec<[f64; 2]>,
    /// Each spot's rough sum over the background, in the frame's units.
    pub fluxes: Vec<f64>,
    /// Each spot's rough height over the background, in the frame's units.
    pub heights: Vec<f64>,
    /// The typical spot's full width at half maximum in x and y, the pixel's own width included.
    pub fwhm_px: [f64; 2],
    /// The typical level between spots, in the frame's units.
    pub background: f64,
    /// The standard deviation of a dark pixel. Zero in a noiseless or clipped background.
    pub noise: f64,
    /// Why the result may be wrong; empty when there is no reason to think so.
    pub doubts: Vec<Doubt>,
}

impl Grid {
    /// Finds the lattice and its lit lenslets in `image`, which is `[row, column]` and may hold NaNs.
    ///
    /// # Errors
    /// When the frame shows no lattice of focused spots.
    pub fn find(image: ArrayView2<f32>, hints: Hints) -> Result<Self, GridError> {
        find::find(image, hints)
    }

    /// Whether single spots barely show.
    pub fn is_faint(&self) -> bool {
        self.doubts.iter().any(|doubt| matches!(doubt, Doubt::Faint { .. }))
    }

    /// The spots, as [`pair`] takes them.
    pub fn spots(&self) -> Spots<'_> {
        Spots { lattice: self.lattice, indices: &self.indices, positions_px: &self.positions_px }
    }
}

/// Why a frame has no grid.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum GridError {
    /// The frame cannot hold a lattice.
    #[error(
        "the frame is {width} x {height} pixels, too small to hold a lattice of spots\n\
         help: give the camera's whole frame"
    )]
    TooSmall {
        /// Columns.
        width: usize,
        /// Rows.
        height: usize,
    },
    /// No two finite pixels differ.
    #[error(
        "no spots: the frame is blank, with one value or none in every pixel\n\
         help: check the shutter, the exposure and the export"
    )]
    Constant,
    /// Noise, or light with no period.
    #[error(
        "no lattice of spots: the frame shows only noise, smooth light or a few scattered points\n\
         help: check that the beam lights at least 4×4 lenslets; expose longer or average more frames"
    )]
    NoLattice,
    /// Light that ripples at the lenslets' pitch without coming to a focus.
    #[error(
        "no focused spots: the light only ripples, at a pitch of {pitch_px:.1} px\n\
         help: this looks like stray light or a badly defocused source; refocus, or subtract a dark"
    )]
    Unfocused {
        /// The ripple's period.
        pitch_px: f64,
    },
}

/// A reason to distrust a grid or a pairing.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Doubt {
    /// Single spots barely show above the noise.
    #[error("the spots are faint (signal to noise {snr:.1}), so the pupil's edge is uncertain")]
    Faint {
        /// A typical spot's signal to noise ratio under a matched filter.
        snr: f64,
    },
    /// The frame overruled [`Hints::pitch_px`].
    #[error("the spots are {found_px:.2} px apart, but the sensor's pitch is {given_px:.2} px")]
    PitchDiffers {
        /// The hint.
        given_px: f64,
        /// The frame's pitch.
        found_px: f64,
    },
    /// With no [`Hints::pixel_aspect`], the lattice is regular only if pixels are not square.
    #[error("the pixels seem {aspect:.2} times as wide as high; give their size to be sure")]
    PixelsNotSquare {
        /// The width over height that was assumed.
        aspect: f64,
    },
    /// The lattice is far from both kinds.
    #[error("the lattice is {percent:.0}% from square or hexagonal; check the pixel size")]
    Distorted {
        /// How much more it is stretched one way than the other.
        percent: f64,
    },
    /// Spots stray so far that some may be in a neighbour's cell.
    #[error("the spots stray {rms_pitch:.2} pitch RMS from the lattice, so some may be mismatched")]
    Scattered {
        /// The scatter along one axis.
        rms_pitch: f64,
    },
    /// Much of what looks like spots is off the lattice.
    #[error("{percent:.0}% of the bright peaks are not on the lattice")]
    StrayPeaks {
        /// Their share of the peaks, weighted by height squared.
        percent: f64,
    },
    /// The spots are weak beside the light between them.
    #[error("the spots stand on a glow brighter than themselves, and may be stray light")]
    LowContrast,
    /// So few points may lie on a lattice by chance.
    #[error("there are only {spots} spots, which may lie on a lattice by chance")]
    FewSpots {
        /// How many.
        spots: usize,
    },
    /// Much of the lattice holds light that the fit cannot place.
    #[error("{spots} of the grid's {of} spots could not be measured, so the pupil may be wrong")]
    Unfitted {
        /// How many.
        spots: usize,
        /// The lit lenslets.
        of: usize,
    },
    /// Spots have left their usual cells, and the grid could not be found again.
    #[error("{spots} spots are near the edges of their cells, and may be their neighbours'")]
    Displaced {
        /// How many.
        spots: usize,
    },
    /// Two reference spots are almost equally near the spot at the pupil's centre.
    #[error(
        "the central spot is {nearest_px:.1} px from one reference spot and {next_px:.1} px from \
         another, so the pairing may be off by one lenslet"
    )]
    MarginalPairing {
        /// The distance to the partner that was taken.
        nearest_px: f64,
        /// The distance to the runner-up.
        next_px: f64,
    },
}
