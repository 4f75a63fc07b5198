//! What a reconstruction is planned from, and why it may be refused.

use strehl_optics::zernike::Order;

/// The most modes that a fit takes, piston included: all up to radial order 44.
pub const MAX_MODES: usize = 1035;

/// One lenslet.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lenslet {
    /// Its place on the lattice, in steps of the basis vectors.
    pub index: [i32; 2],
    /// Its centre relative to the pupil's, in pupil radii, in the camera's axes.
    pub center: [f64; 2],
    /// Its flux over that of a fully lit lenslet. `None` trusts the pupil's edges to say.
    pub lit_fraction: Option<f64>,
}

/// The lenslets and the pupil on them.
#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    /// Every lenslet that has a slope, inside the pupil or not.
    pub lenslets: Vec<Lenslet>,
    /// Steps to two nearest neighbours, in pupil radii. Near 60° or 120° apart, they make the
    /// lenslets hexagons.
    pub basis: [[f64; 2]; 2],
    /// Inner ÷ outer diameter.
    pub obscuration: f64,
}

/// The axes of the results: the camera's picture is mirrored, then turned.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Axes {
    /// x becomes −x.
    pub mirror_x: bool,
    /// y becomes −y.
    pub mirror_y: bool,
    /// Turns the wavefront from +x towards +y.
    pub rotation_rad: f64,
}

impl Axes {
    /// The map from the camera's axes to these.
    pub(super) fn transform(self) -> Transform {
        let (sin, cos) = self.rotation_rad.sin_cos();
        let [x, y] = [self.mirror_x, self.mirror_y].map(|mirror| if mirror { -1.0 } else { 1.0 });
        Transform([[cos * x, -sin * y], [sin * x, cos * y]])
    }
}

/// An orthogonal matrix.
#[derive(Clone, Copy, Debug)]
pub(super) struct Transform([[f64; 2]; 2]);

impl Transform {
    pub fn to_results(self, [x, y]: [f64; 2]) -> [f64; 2] {
        self.0.map(|row| row[0] * x + row[1] * y)
    }

    pub fn to_camera(self, [x, y]: [f64; 2]) -> [f64; 2] {
        [0, 1].map(|axis| self.0[0][axis] * x + self.0[1][axis] * y)
    }
}

/// What the reference leaves in doubt. The default is a measured reference, which leaves nothing.
///
/// Unknown modes are fitted, so that they disturb no others, but have no value in the results and
/// no part in maps.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Unknowns {
    /// The reference grid's origin.
    pub tilt: bool,
    /// Its pitch.
    pub defocus: bool,
    /// Its shape: the ratio of its pitches and the angle between them.
    pub astigmatism: bool,
    /// Its angle. A turned pattern has a curl, which no wavefront has.
    pub rotation: bool,
    /// The slope at the pupil's rim that one standard deviation of error in the pitch would
    /// cause. It adds to the error of defocus.
    pub scale_error_slope: f64,
    /// One standard deviation of an offset common to all slopes. It adds to the errors of tilt.
    pub tilt_error_slope: f64,
    /// One standard deviation of the lenslets' common offset and scale, in pupil radii.
    pub placement_error: f64,
    /// One standard deviation of a measured pupil's centre along each axis, in pupil radii.
    pub centre_error: f64,
    /// The same of its radius.
    pub radius_error: f64,
    /// The same of its obscuration's radius.
    pub hole_error: f64,
}

/// What to fit and how to report it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Settings {
    /// The modes' numbering and normalisation.
    pub order: Order,
    /// How many modes of that order, counting piston, which is never fitted: Noll 2 to this.
    /// `None` takes 21 (25 in Fringe order), or fewer where the lenslets cannot carry them.
    pub modes: Option<usize>,
    /// Uses polynomials that are orthonormal on the obscured pupil.
    pub annular: bool,
    /// The axes of coefficients and maps.
    pub axes: Axes,
    /// What the reference leaves in doubt.
    pub unknowns: Unknowns,
    /// Leaves tilt, if it is known, in maps, RMS and peak-to-valley.
    pub keep_tilt: bool,
    /// Leaves the fitted defocus out of maps, RMS, peak-to-valley and Strehl ratio.
    pub remove_defocus: bool,
    /// In the slopes' unit. The Strehl ratio needs it.
    pub wavelength: Option<f64>,
}

/// Why there is no plan, or no wavefront for a frame.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ReconstructError {
    /// A layout or setting is out of range.
    #[error("cannot reconstruct a wavefront: {0}")]
    Invalid(&'static str),
    /// Not even tilt can be fitted.
    #[error(
        "only {inside} lenslets lie inside the pupil, too few for a wavefront\n\
         help: check the pupil's centre, diameter and obscuration"
    )]
    TooFewLenslets {
        /// How many there are.
        inside: usize,
    },
    /// The lenslets cannot tell that many modes apart.
    #[error(
        "{requested} modes are too many for the {inside} lenslets in this pupil\n\
         help: ask for at most {most}"
    )]
    TooManyModes {
        /// The count asked for, piston included.
        requested: usize,
        /// The largest count that can be fitted.
        most: usize,
        /// The lenslets inside the pupil.
        inside: usize,
    },
    /// The spots left in this frame do not settle the modes.
    #[error(
        "only {measured} of the pupil's {inside} lenslets have a usable spot, which cannot settle \
         {modes} modes\nhelp: use more light, or fit fewer modes"
    )]
    TooFewSpots {
        /// The usable spots inside the pupil.
        measured: usize,
        /// The lenslets inside the pupil.
        inside: usize,
        /// The count of modes, piston included.
        modes: usize,
    },
}

/// Refuses numbers that are out of range.
pub(super) fn check(layout: &Layout, settings: &Settings) -> Result<(), ReconstructError> {
    let [a, b] = layout.basis;
    let cell_area = (a[0] * b[1] - a[1] * b[0]).abs();
    let placed = |lenslet: &Lenslet| lenslet.center.iter().all(|v| v.is_finite());
    let Unknowns { scale_error_slope, tilt_error_slope, placement_error, .. } = settings.unknowns;
    let Unknowns { centre_error, radius_error, hole_error, .. } = settings.unknowns;
    let rules = [
        ((0.0..1.0).contains(&layout.obscuration), "the obscuration must be at least 0 and below 1"),
        (cell_area.is_normal(), "the lattice's basis vectors must be finite and not parallel"),
        (layout.lenslets.iter().all(placed), "the lenslets' centres must be finite"),
        (settings.axes.rotation_rad.is_finite(), "the rotation must be finite"),
        ((scale_error_slope + tilt_error_slope + placement_error).is_finite(), "the reference's errors must be finite"),
        ((centre_error + radius_error + hole_error).is_finite(), "the pupil's errors must be finite"),
        (settings.modes.is_none_or(|modes| modes >= 3), "ask for at least 3 modes, which is piston and both tilts"),
        (settings.wavelength.is_none_or(|w| w.is_finite() && w > 0.0), "the wavelength must be positive"),
    ];
    match rules.into_iter().find(|(kept, _)| !kept) {
        Some((_, rule)) => Err(ReconstructError::Invalid(rule)),
        None => Ok(()),
    }
}
