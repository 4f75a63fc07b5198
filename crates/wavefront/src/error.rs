//! Why frames give no sensor or no wavefront.

use strehl_centroid::CentroidError;

use crate::grid::{GridError, PairError};
use crate::reconstruct::ReconstructError;

/// Why frames give no sensor or no wavefront.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum WavefrontError {
    /// There is no lattice of spots.
    #[error(transparent)]
    Grid(#[from] GridError),
    /// The spots cannot be fitted.
    #[error(transparent)]
    Centroid(#[from] CentroidError),
    /// The frames and the reference are not of one sensor.
    #[error(transparent)]
    Pair(#[from] PairError),
    /// The spots do not settle the modes.
    #[error(transparent)]
    Reconstruct(#[from] ReconstructError),
    /// The lit lenslets span no area.
    #[error("the lit lenslets lie in one line\nhelp: light at least three rows of lenslets")]
    NoPupil,
    /// The sensor is smaller than any that is supported.
    #[error(
        "the frame shows only {spots} spots, too few for a wavefront\n\
         help: modes need a sensor of at least 4×4 lenslets; if this is one, expose longer"
    )]
    FewLenslets {
        /// How many were found.
        spots: usize,
    },
    /// An extended scene has changed or gone.
    #[error("the cells no longer show the calibrated scene\nhelp: analyse this part of the series on its own")]
    SceneLost,
    /// The reference is of another size than the frames.
    #[error(
        "the frames are {}×{} pixels, but the reference is {}×{}\n\
         help: use a reference recorded with the same binning and region",
        frame[0], frame[1], reference[0], reference[1]
    )]
    ReferenceSize {
        /// The frames' columns and rows.
        frame: [usize; 2],
        /// The reference's.
        reference: [usize; 2],
    },
    /// The sensor file lacks what was asked of it, or holds a value that no sensor has.
    #[error("{0}")]
    Facts(String),
}
