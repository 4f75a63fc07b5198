//! Frames in, wavefronts out: planned once from a sample of the frames, then run on each.

mod geometry;
mod phase;
mod remark;
mod review;
mod stray;
mod unit;

use serde::{Deserialize, Serialize};
use strehl_centroid::{Flags, Image, Spots};
use strehl_optics::map::PupilMap;
use strehl_optics::power::PowerVector;
use strehl_optics::zernike::Order;

pub use geometry::{Geometry, Partner, PupilGeometry, ReferenceKind};
pub use remark::Remark;
pub use unit::{Scale, Unit};

use self::stray::Interior;
use crate::WavefrontError;
use crate::grid::{Doubt, FEWEST_SURE_SPOTS, Lattice};
use crate::reconstruct::series::Series;
use crate::reconstruct::{Axes, ReconstructError, Reconstructor, Scratch, Settings, Slope, Wavefront};
use crate::sensor::{Sensor, SensorFile, SensorSpace, unshrunk};

/// What to fit, and how to report it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// How many modes, counting piston: Noll 2 to this. `None` is 21, or what the lenslets carry.
    pub modes: Option<usize>,
    /// The modes' numbering and normalisation.
    pub order: Order,
    /// Uses polynomials that are orthonormal on the obscured pupil.
    pub annular: bool,
    /// `None` is nm if the sensor's scale is known, and otherwise px.
    pub unit: Option<Unit>,
    /// Leaves tilt in maps, RMS and peak to valley.
    pub keep_tilt: bool,
    /// Takes defocus out of maps, RMS, peak to valley and the Strehl ratio.
    pub remove_defocus: bool,
    /// Reports with x reversed.
    pub mirror_x: bool,
    /// Reports with y reversed.
    pub mirror_y: bool,
    /// Turns the reported wavefront from +x towards +y, after any mirroring.
    pub rotate_deg: f64,
    /// Whole lenslets to add to the pairing with the reference.
    pub shift: Option<[i32; 2]>,
}

/// One frame's results.
#[derive(Clone, Debug)]
pub struct Measurement {
    /// One for each lenslet of the sensor.
    pub spots: Spots,
    /// The lattice of this frame's own spots.
    pub lattice: Lattice,
    /// One for each lenslet, in the results' unit.
    pub slopes: Vec<Slope>,
    /// The modes and the figures of merit.
    pub wavefront: Wavefront,
    /// What is amiss in this frame, beyond [`Analyzer::remarks`].
    pub remarks: Vec<Remark>,
}

impl Measurement {
    /// How many spots were measured, inside the pupil or not.
    pub fn measured(&self) -> usize {
        self.spots.flags.iter().filter(|flags| !flags.has(Flags::LOST)).count()
    }
}

/// One thread's working memory.
pub struct AnalysisSpace {
    sensor: SensorSpace,
    scratch: Scratch,
    positions: Vec<[f64; 2]>,
}

impl AnalysisSpace {
    /// The coarse map of the frame last analysed.
    pub fn map(&self) -> &PupilMap {
        self.scratch.map()
    }
}

/// The plan for analysing the frames of one sensor, with one pupil. Threads may share it.
#[derive(Debug)]
pub struct Analyzer {
    sensor: Sensor,
    geometry: Geometry,
    options: Options,
    scale: Scale,
    reconstructor: Reconstructor,
    remarks: Vec<Remark>,
    indices: Vec<[i32; 2]>,
    well_lit: Vec<bool>,
    in_pupil: Vec<bool>,
    interior: Interior,
    /// Whether the spots' errors may repeat with their place in their pixels.
    may_follow_pixels: bool,
}

impl Analyzer {
    /// `sensor` is calibrated on the frames to be analysed. `file` gives the facts and, if it has
    /// one, the reference.
    pub fn plan(sensor: Sensor, file: &SensorFile, options: Options) -> Result<Self, WavefrontError> {
        let frames = sensor.reference();
        if let Some(reference) = file.reference.as_ref().filter(|reference| reference.size_px != frames.size_px) {
            return Err(WavefrontError::ReferenceSize { frame: frames.size_px, reference: reference.size_px });
        }
        // Pairing checks the lattice's shape against the reference's, and what it allows is astigmatism.
        let stands = |doubt: &&Doubt| file.reference.is_none() || !matches!(doubt, Doubt::Distorted { .. });
        let mut remarks: Vec<Remark> = sensor.doubts().iter().filter(stands).cloned().map(Remark::Grid).collect();
        let mut geometry = Geometry::new(frames, file, options.shift, &mut remarks)?;
        let known = file
            .spots
            .as_ref()
            .filter(|_| frames.scene.is_none() && file.reference.as_ref().is_some_and(|known| known.scene.is_none()));
        let origin = known.map(|known| sensor.origin_against(known)).unwrap_or_default();
        for partner in &mut geometry.partners {
            partner.position_px = [0, 1].map(|axis| partner.position_px[axis] + origin.mean_px[axis]);
        }
        let scale = Scale::new(options.unit, file, &geometry.pupil)?;
        remarks.extend(match geometry.reference {
            ReferenceKind::Measured => None,
            ReferenceKind::NominalGrid => Some(Remark::NominalGrid { percent: 100.0 * file.pitch_error() }),
            ReferenceKind::FittedGrid => Some(Remark::FittedGrid),
        });
        let wavelength = file.light.wavelength_nm.zip(scale.unit_nm).map(|(wavelength, unit)| wavelength / unit);
        remarks.extend(wavelength.is_none().then_some(if scale.unit_nm.is_none() {
            Remark::NoScale
        } else {
            Remark::NoWavelength
        }));

        let Options { modes, order, annular, keep_tilt, remove_defocus, mirror_x, mirror_y, rotate_deg, .. } = options;
        let axes = Axes { mirror_x, mirror_y, rotation_rad: rotate_deg.to_radians() };
        let mut unknowns = geometry.unknowns(file, scale.per_px);
        unknowns.tilt_error_slope = origin.doubt_px * scale.per_px;
        if file.reference.as_ref().is_some_and(|reference| reference.scene != frames.scene) {
            unknowns.tilt = true;
            remarks.push(Remark::OtherScene);
        }
        let settings = Settings { order, modes, annular, axes, unknowns, keep_tilt, remove_defocus, wavelength };
        let mut reconstructor =
            Reconstructor::plan(&geometry.layout(&frames.lit_fractions()), &settings).map_err(|error| match error {
                ReconstructError::TooFewLenslets { .. } if frames.lenslets.len() < FEWEST_SURE_SPOTS => {
                    WavefrontError::FewLenslets { spots: frames.lenslets.len() }
                }
                error => error.into(),
            })?;
        if let Some(reference) = file.reference.as_ref().filter(|_| known.is_some()) {
            let [signs, in_reference] = geometry.bias_signs(frames, reference, scale.per_px);
            reconstructor.allow_for_bias(&signs, &in_reference);
            remarks.extend(geometry.too_dim(frames, reference, sensor.calibration().model.mean_fwhm_px()));
        }
        let fitted = reconstructor.modes().count();
        remarks.extend((modes.is_none() && fitted < 20).then_some(Remark::FewerModes { modes: fitted }));
        let mut in_pupil = vec![false; frames.lenslets.len()];
        reconstructor.lenslets_in_pupil().for_each(|lenslet| in_pupil[lenslet] = true);
        let (indices, well_lit) = (frames.indices(), frames.well_lit());
        let model = &sensor.calibration().model;
        let may_follow_pixels = phase::is_narrow(model) && !model.is_nearly_physical();
        Ok(Self {
            sensor,
            geometry,
            options,
            scale,
            reconstructor,
            remarks,
            interior: Interior::new(&indices, &well_lit),
            indices,
            well_lit,
            in_pupil,
            may_follow_pixels,
        })
    }

    /// The same plan, with more remarks.
    pub fn with_remarks(mut self, remarks: impl IntoIterator<Item = Remark>) -> Self {
        self.remarks.extend(remarks);
        self
    }

    /// The sensor, as calibrated on the analysed frames.
    pub fn sensor(&self) -> &Sensor {
        &self.sensor
    }

    /// The reference and the pupil.
    pub fn geometry(&self) -> &Geometry {
        &self.geometry
    }

    /// What was asked for.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// The unit of results.
    pub fn scale(&self) -> Scale {
        self.scale
    }

    /// The plan from slopes on, which also draws maps.
    pub fn reconstructor(&self) -> &Reconstructor {
        &self.reconstructor
    }

    /// What holds for every frame.
    pub fn remarks(&self) -> &[Remark] {
        &self.remarks
    }

    /// Whether each lenslet lies in the pupil.
    pub fn in_pupil(&self) -> &[bool] {
        &self.in_pupil
    }

    /// The wavelength in the results' unit.
    pub fn wavelength(&self) -> Option<f64> {
        Some(self.sensor.facts().light.wavelength_nm? / self.scale.unit_nm?)
    }

    /// The pupil's diameter at the thing under test, before the relay.
    pub fn tested_diameter_mm(&self) -> Option<f64> {
        Some(self.geometry.pupil.diameter_mm? / self.sensor.facts().relay.magnification.unwrap_or(1.0))
    }

    /// The power of `wavefront` at the thing under test. It needs the scale, defocus and astigmatism.
    pub fn power(&self, wavefront: &Wavefront) -> Option<PowerVector> {
        self.reconstructor.power(wavefront, 1e-9 * self.scale.unit_nm?, 0.5e-3 * self.tested_diameter_mm()?)
    }

    /// The slopes of the mean wavefront. The reference's noise is the same in every frame, so it stays whole.
    pub fn mean_slopes(&self, series: &Series) -> Vec<Slope> {
        let (per_px, kept) = (self.slope_per_px(), 1.0 - 1.0 / series.measured_frames() as f64);
        let mut slopes = series.mean_slopes();
        for (slope, partner) in slopes.iter_mut().zip(&self.geometry.partners) {
            let shared = [0, 1].map(|axis| (per_px[axis] * partner.sigma_px[axis] * kept.sqrt()) as f32);
            slope.sigma = [0, 1].map(|axis| slope.sigma[axis].hypot(shared[axis]));
        }
        slopes
    }

    fn slope_per_px(&self) -> [f64; 2] {
        self.geometry.lattice.in_square_px([self.scale.per_px; 2])
    }

    /// Memory for sharing each frame among at most `threads`.
    pub fn space(&self, threads: usize) -> AnalysisSpace {
        AnalysisSpace { sensor: self.sensor.space(threads), scratch: Scratch::default(), positions: Vec::new() }
    }

    /// Analyses one frame. Panics unless it has the planned size.
    #[track_caller]
    pub fn run(&self, frame: Image, space: &mut AnalysisSpace) -> Result<Measurement, WavefrontError> {
        let mut spots = self.sensor.new_spots();
        let doubts = self.sensor.fit(frame, &mut space.sensor, spots.view_mut())?;
        review::distrust_wide_spots(&mut spots);
        self.interior.distrust_patches(&mut spots);
        let (usual, per_px) = (self.sensor.reference(), self.slope_per_px());
        space.positions.clear();
        let slope = |(spot, partner): (usize, &Partner)| {
            let [position, sigma] = unshrunk(&spots, spot, usual.lenslets[spot].lenslet.position_px);
            space.positions.push(if self.well_lit[spot] { position } else { [f64::NAN; 2] });
            Slope {
                value: [0, 1].map(|axis| (per_px[axis] * (position[axis] - partner.position_px[axis])) as f32),
                sigma: [0, 1]
                    .map(|axis| (per_px[axis] * (sigma[axis].powi(2) + partner.sigma_px[axis].powi(2)).sqrt()) as f32),
            }
        };
        let mut slopes: Vec<Slope> = self.geometry.partners.iter().enumerate().map(slope).collect();
        let mut wavefront = self.reconstructor.run(&slopes, &mut space.scratch)?;
        let places = (&spots, &self.geometry.partners[..]);
        if self.may_follow_pixels && phase::remove(&mut slopes, places, per_px, &self.reconstructor, &space.scratch) {
            wavefront = self.reconstructor.run(&slopes, &mut space.scratch)?;
        }
        let lattice = usual.lattice.fit(&self.indices, &space.positions).unwrap_or(usual.lattice);
        let remarks = doubts.into_iter().map(Remark::Grid).collect();
        let mut measurement = Measurement { spots, lattice, slopes, wavefront, remarks };
        self.review(&mut measurement);
        Ok(measurement)
    }
}
