//! What a result assumed, and why it may be wrong.

use crate::grid::Doubt;

/// Something that the reader of a result should know.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Remark {
    /// The frames' grid or its pairing may be wrong.
    #[error("{0}")]
    Grid(Doubt),
    /// The reference's grid may be wrong.
    #[error("in the reference, {0}")]
    ReferenceGrid(Doubt),
    /// The pairing by nearness is not the one that matches the lit lenslets.
    #[error(
        "the lit lenslets match the reference's only when moved by {},{}; if the beam is tilted rather \
         than moved, give that as the pairing's shift",
        shift[0], shift[1]
    )]
    PupilsApart {
        /// The shift that matches them.
        shift: [i32; 2],
    },
    /// Much of the pupil has no slope.
    #[error("{percent:.0}% of the pupil has no usable spot or no reference spot, so the modes are extrapolated there")]
    Gaps {
        /// Its share of the pupil's area.
        percent: f64,
    },
    /// The light fades into the noise before the pupil ends.
    #[error("{spots} lenslets that the reference shows are too dim in the frames, so the pupil may be larger")]
    TooDim {
        /// How many.
        spots: usize,
    },
    /// Many slopes fit no smooth wavefront.
    #[error("{spots} spots were rejected, as their shifts fit no smooth wavefront")]
    Outliers {
        /// How many.
        spots: usize,
    },
    /// Most spots are unlike the model.
    #[error("{percent:.0}% of the spots are misshapen, so their positions are less sure than light allows")]
    Misshapen {
        /// Their share of the measured spots.
        percent: f64,
    },
    /// The slopes circulate, as no wavefront's do.
    #[error("the spots are turned by {degrees:.2}° against the reference's, which no wavefront does; record it again")]
    Turned {
        /// From +x towards +y.
        degrees: f64,
    },
    /// Many spots lean on their prior.
    #[error(
        "{percent:.0}% of the spots are faint; their positions show {response:.2} of a real shift, \
         and the wavefront is corrected for that"
    )]
    Faint {
        /// Their share of the measured spots.
        percent: f64,
        /// Their mean response.
        response: f64,
    },
    /// Many spots are clipped.
    #[error("{percent:.0}% of the spots are saturated, and were measured from their other pixels")]
    Saturated {
        /// Their share of the measured spots.
        percent: f64,
    },
    /// The spots' cores are hidden, and no physical shape says what they are like.
    #[error(
        "{percent:.0}% of the spots are saturated and their cores are of no known shape, which can move \
         neighbours alike by more than the modes' errors allow; expose less"
    )]
    HiddenCores {
        /// The saturated spots' share of the measured ones.
        percent: f64,
    },
    /// No reference, and no pitch.
    #[error(
        "with no reference and no known pitch, tilt and defocus are unknown, and the sensor's own errors are in the result"
    )]
    FittedGrid,
    /// No reference, but a pitch.
    #[error(
        "with no reference, tilt is unknown and the sensor's own errors are in the result; the error of defocus \
         includes {percent}% of error in the nominal pitch"
    )]
    NominalGrid {
        /// The pitch's standard deviation.
        percent: f64,
    },
    /// Positions are those of another feature than in the reference.
    #[error("the reference shows another scene than the frames, so tilt is unknown")]
    OtherScene,
    /// The default count of modes was lowered.
    #[error("these lenslets carry only {modes} modes; any higher ones in the wavefront leak into them")]
    FewerModes {
        /// The modes that were fitted, without piston.
        modes: usize,
    },
    /// No scale.
    #[error("results are in px (spot shift × pupil radii); `pixel_um` and `focal_length_mm` in a sensor file give nm")]
    NoScale,
    /// No wavelength.
    #[error("the Strehl ratio and PSF need `wavelength_nm` in the sensor file")]
    NoWavelength,
    /// The lit region is a polygon or the whole frame.
    #[error("the lit region is not round, so the pupil is the circle inscribed in it")]
    NotRound,
    /// The calibration's pupil does not fit these frames.
    #[error("these frames light another pupil than the calibration's, so theirs is used")]
    PupilMoved,
}

impl Remark {
    /// Whether the result may be wrong beyond its stated errors. Other remarks only inform.
    pub fn is_doubt(&self) -> bool {
        use Remark::*;
        matches!(
            self,
            Grid(_)
                | ReferenceGrid(_)
                | PupilsApart { .. }
                | Gaps { .. }
                | TooDim { .. }
                | Outliers { .. }
                | Misshapen { .. }
                | HiddenCores { .. }
                | Turned { .. }
        )
    }
}
