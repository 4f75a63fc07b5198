//! Slopes to Zernike coefficients, maps and Strehl ratios. `docs/wavefront.md` gives the method.
//!
//! Lengths across the pupil are in pupil radii, so a slope `∂W/∂(x/R)` has the unit of the
//! wavefront, and so has every result.
//!
//! ```
//! use strehl_wavefront::reconstruct::{Layout, Lenslet, Reconstructor, Scratch, Settings, Slope};
//!
//! let lenslet = |index: [i32; 2]| Lenslet {
//!     index,
//!     center: index.map(|i| 0.2 * f64::from(i)),
//!     lit_fraction: Some(1.0),
//! };
//! let layout = Layout {
//!     lenslets: (0..121).map(|k| lenslet([k % 11 - 5, k / 11 - 5])).collect(),
//!     basis: [[0.2, 0.0], [0.0, 0.2]],
//!     obscuration: 0.0,
//! };
//! let plan = Reconstructor::plan(&layout, &Settings::default())?;
//!
//! // 100 nm RMS of defocus.
//! let slope = |lenslet: &Lenslet| Slope {
//!     value: lenslet.center.map(|x| (400.0 * 3f64.sqrt() * x) as f32),
//!     sigma: [5.0; 2],
//! };
//! let slopes: Vec<Slope> = layout.lenslets.iter().map(slope).collect();
//! let wavefront = plan.run(&slopes, &mut Scratch::default())?;
//! assert!((wavefront.rms - 100.0).abs() < 1.0);
//! # Ok::<(), strehl_wavefront::reconstruct::ReconstructError>(())
//! ```

mod bias;
mod budget;
mod cell;
mod columns;
mod design;
mod lattice;
mod modal;
mod outliers;
mod patterns;
mod rim;
mod sampling;
pub mod series;
mod settings;
mod zonal;

use strehl_optics::diffraction::Diffraction;
use strehl_optics::map::PupilMap;
use strehl_optics::power::PowerVector;
use strehl_optics::zernike::Mode;

use design::Design;
use lattice::Lattice;
use modal::ModalFit;
use sampling::{Drawing, Sampling};
pub use settings::{Axes, Layout, Lenslet, MAX_MODES, ReconstructError, Settings, Unknowns};
use zonal::{Zonal, ZonalSurface};

/// Samples across the map behind each frame's figures. The fewest give RMS to 1% for 21 modes.
const FEWEST_SUMMARY_SAMPLES: usize = 48;
const MOST_SUMMARY_SAMPLES: usize = 192;

/// A steep frame's Strehl ratio may take this many samples across, which hold all the light of
/// 2.8 waves RMS of defocus.
const SUMMARY_STREHL_SAMPLES: usize = 96;

/// One lenslet's `∂W/∂(x/R)` and `∂W/∂(y/R)`, in the camera's axes.
#[derive(Clone, Copy, Debug)]
pub struct Slope {
    /// x, y.
    pub value: [f32; 2],
    /// Their standard errors. With zero for all, the errors come from the residuals.
    pub sigma: [f32; 2],
}

impl Slope {
    /// A spot that could not be measured.
    pub const LOST: Self = Self { value: [f32::NAN; 2], sigma: [f32::NAN; 2] };

    /// Whether every number is finite. Other slopes are left out.
    pub fn is_measured(&self) -> bool {
        self.value.iter().chain(&self.sigma).all(|v| v.is_finite())
    }
}

/// A coefficient's value and errors, in the normalisation of the chosen order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    /// The coefficient.
    pub value: f64,
    /// One standard deviation, with what the modes miss and what the reference and the pupil leave in doubt.
    pub sigma: f64,
    /// The part of `sigma` that the spots' noise causes.
    pub noise_sigma: f64,
    /// The part that only says how far the beam's own disc may differ from the stated one.
    pub disc_sigma: f64,
}

/// One fitted mode.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Coefficient {
    /// Its index in the chosen order.
    pub index: usize,
    /// The mode.
    pub mode: Mode,
    /// `None` if the reference leaves it unknown.
    pub estimate: Option<Estimate>,
}

/// One frame's results.
#[derive(Clone, Debug, PartialEq)]
pub struct Wavefront {
    /// Every mode but piston, in the chosen order.
    pub coefficients: Vec<Coefficient>,
    /// Of the map, over the lit pupil.
    pub rms: f64,
    /// Of the map, over the lit pupil.
    pub peak_to_valley: f64,
    /// Needs a wavelength. Under about 0.002 it gives only the order of magnitude; the
    /// [`Diffraction`] of a [`Reconstructor::map`] gives more.
    pub strehl: Option<f64>,
    /// The lenslets whose slopes were fitted.
    pub fitted: usize,
    /// The lenslets rejected as gross outliers, by their places in the layout, ascending.
    pub outliers: Vec<usize>,
    /// χ² a degree of freedom, under the spots' and the rim's errors.
    pub reduced_chi_square: f64,
    /// The RMS slope that neither the modes nor those errors explain; zero if not significant.
    pub excess_slope: f64,
    /// The slope at the rim, from +x towards +y in the camera's axes, that the pattern's
    /// rotation causes. `None` unless that is fitted.
    pub rotation_slope: Option<f64>,
}

/// One thread's working memory. It suits any plan, and carries nothing from frame to frame.
pub struct Scratch {
    fit: ModalFit,
    surface: ZonalSurface,
    drawn_coefficients: Vec<f64>,
    drawing: Drawing,
    diffraction: Diffraction,
}

impl Scratch {
    /// The coarse map behind the last frame's RMS and Strehl ratio.
    pub fn map(&self) -> &PupilMap {
        &self.drawing.map
    }
}

impl Default for Scratch {
    fn default() -> Self {
        Self {
            fit: ModalFit::default(),
            surface: ZonalSurface::default(),
            drawn_coefficients: Vec::new(),
            drawing: Drawing::default(),
            diffraction: Diffraction::with_most_samples(SUMMARY_STREHL_SAMPLES),
        }
    }
}

/// The plan for one layout, which threads may share.
#[derive(Debug)]
pub struct Reconstructor {
    settings: Settings,
    lenslet_count: usize,
    lattice: Lattice,
    design: Design,
    zonal: Zonal,
    summary: Sampling,
    summary_size: usize,
    /// For each column of the design, the variance that a bias in the spots adds.
    bias_variances: Vec<f64>,
}

impl Reconstructor {
    /// Chooses the lenslets and modes, and does the work that frames share.
    pub fn plan(layout: &Layout, settings: &Settings) -> Result<Self, ReconstructError> {
        settings::check(layout, settings)?;
        let lattice = Lattice::new(layout)?;
        let design = Design::new(&lattice, settings)?;
        // What the modes miss is steepest at the rim, which two samples a lenslet resolve; on large
        // sensors one is already fine enough.
        let across = (2.0 / lattice.cell.pitch).round() as usize;
        let size = across
            .max(2 * across.min(FEWEST_SUMMARY_SAMPLES))
            .max(8 * design.radial_order() as usize)
            .clamp(FEWEST_SUMMARY_SAMPLES, MOST_SUMMARY_SAMPLES)
            .next_multiple_of(16);
        Ok(Self {
            settings: *settings,
            lenslet_count: layout.lenslets.len(),
            zonal: Zonal::new(&lattice)?,
            summary: Sampling::new(&lattice, settings.axes.transform(), size).with_table(&design.polynomials),
            summary_size: size,
            bias_variances: vec![0.0; design.slopes.count()],
            lattice,
            design,
        })
    }

    /// The fitted modes, each with its index in the chosen order.
    pub fn modes(&self) -> impl Iterator<Item = (usize, Mode)> {
        self.design.indices.iter().copied().zip(self.design.modes().iter().copied())
    }

    /// The samples across [`Scratch::map`].
    pub fn coarse_map_size(&self) -> usize {
        self.summary_size
    }

    /// The places in the layout of the lenslets inside the pupil, ascending.
    pub fn lenslets_in_pupil(&self) -> impl Iterator<Item = usize> {
        self.lattice.nodes.iter().map(|node| node.place)
    }

    /// Reconstructs one frame. Panics unless there is a slope for each lenslet of the layout.
    #[track_caller]
    pub fn run(&self, slopes: &[Slope], scratch: &mut Scratch) -> Result<Wavefront, ReconstructError> {
        let peak_to_valley = self.draw(slopes, &self.summary, scratch)?;
        let (fit, map) = (&scratch.fit, &scratch.drawing.map);
        let mut outliers: Vec<usize> = fit.rejected.iter().map(|&node| self.lattice.nodes[node].place).collect();
        outliers.sort_unstable();
        Ok(Wavefront {
            coefficients: self.coefficients(fit),
            rms: map.rms(),
            peak_to_valley,
            strehl: self.settings.wavelength.map(|wavelength| scratch.diffraction.strehl(map, wavelength)),
            fitted: fit.measured,
            outliers,
            reduced_chi_square: fit.reduced_chi_square,
            excess_slope: f64::from(fit.common_variance).sqrt() * fit.scale,
            rotation_slope: self.settings.unknowns.rotation.then(|| fit.coefficients[0] * fit.scale),
        })
    }

    /// The frame's map on `size × size` samples across the pupil, in the results' axes: the modal
    /// surface plus what the modes miss. [`Diffraction`] gives its PSF and MTF. Panics as `run` does.
    #[track_caller]
    pub fn map(&self, slopes: &[Slope], size: usize) -> Result<PupilMap, ReconstructError> {
        let mut scratch = Scratch::default();
        let sampling = Sampling::new(&self.lattice, self.settings.axes.transform(), size);
        self.draw(slopes, &sampling, &mut scratch)?;
        Ok(scratch.drawing.map)
    }

    /// The power of a result of this plan, where one unit of path is `unit_m`. `None` unless
    /// defocus and astigmatism are known.
    pub fn power(&self, wavefront: &Wavefront, unit_m: f64, pupil_radius_m: f64) -> Option<PowerVector> {
        let [defocus, oblique, vertical] =
            [Mode::DEFOCUS, Mode::OBLIQUE_ASTIGMATISM, Mode::VERTICAL_ASTIGMATISM].map(|mode| {
                let estimate = wavefront.coefficients.iter().find(|c| c.mode == mode)?.estimate?;
                Some(estimate.value * unit_m / self.settings.order.coefficient_scale(mode))
            });
        let obscuration = self.design.polynomials.obscuration();
        Some(PowerVector::from_zernike([defocus?, oblique?, vertical?], pupil_radius_m, obscuration))
    }

    /// Fits the slopes and draws the levelled map. Returns its peak-to-valley.
    #[track_caller]
    fn draw(&self, slopes: &[Slope], sampling: &Sampling, scratch: &mut Scratch) -> Result<f64, ReconstructError> {
        assert_eq!(slopes.len(), self.lenslet_count, "one slope for each lenslet");
        let Scratch { fit, surface, drawn_coefficients, drawing, .. } = scratch;
        fit.run(&self.lattice, &self.design, slopes).ok_or(ReconstructError::TooFewSpots {
            measured: fit.measured,
            inside: self.lattice.nodes.len(),
            modes: self.design.modes().len() + 1,
        })?;
        self.zonal.integrate(&self.lattice, fit, surface);

        let keep_tilt = self.settings.keep_tilt && !self.settings.unknowns.tilt;
        let modal = self.design.modes().iter().zip(&fit.coefficients[self.design.nuisances..]);
        drawn_coefficients.clear();
        drawn_coefficients.extend(modal.map(|(&mode, coefficient)| {
            let removed = (mode.n == 1 && !keep_tilt) || (mode == Mode::DEFOCUS && self.settings.remove_defocus);
            if removed || self.is_unknown(mode) { 0.0 } else { coefficient * fit.scale }
        }));
        sampling.draw(&self.design.polynomials, drawn_coefficients, &surface.planes, drawing);
        Ok(drawing.level(keep_tilt))
    }

    fn is_unknown(&self, mode: Mode) -> bool {
        let unknowns = self.settings.unknowns;
        match (mode.n, mode.m) {
            (1, _) => unknowns.tilt,
            (2, 0) => unknowns.defocus,
            (2, _) => unknowns.astigmatism,
            _ => false,
        }
    }
}
