//! A calibrated sensor: frames in, spots out.

mod file;
mod noiseless;
mod origin;
mod reference;
mod scene;
mod survey;
mod track;

use ndarray::Array2;
use strehl_centroid::{
    Calibration, CameraFacts, Centroider, Image, Method, PixelCorrection, Spots, SpotsMut, Workspace, learn,
    saturation_level,
};
use strehl_compute::InstructionSet;
use strehl_compute::threads::threads;
use strehl_formats::Pair;

pub use file::{DetectorFacts, LensletFacts, LightFacts, PupilFacts, RelayFacts, SensorFile};
use origin::{OriginOffset, Refit};
pub(crate) use reference::unshrunk;
pub use reference::{Measured, Reference, ReferenceSpot, SpotSums};
use reference::{rounded, significant};
use track::{Calibrated, Tracker};

use crate::WavefrontError;
use crate::grid::{Doubt, Pupil, PupilHints, Scene};

/// How frames are turned into spots, beyond what the sensor file says.
#[derive(Clone, Debug, Default)]
pub struct Processing {
    /// The dark, flat field and bad pixels.
    pub correction: Option<PixelCorrection>,
    /// The estimator. Correlation also takes extended scenes.
    pub method: Method,
}

/// The lenslets of a sensor and the plan for fitting their spots. Threads may share it.
#[derive(Clone, Debug)]
pub struct Sensor {
    /// The user's keys alone.
    facts: SensorFile,
    reference: Reference,
    calibration: Calibration,
    processing: Processing,
    tracker: Tracker,
    doubts: Vec<Doubt>,
    /// How the earlier calibration's fit differs on these frames.
    refit: Option<Refit>,
}

/// The memory that [`Sensor::measure`] works in. It carries nothing from frame to frame.
#[derive(Clone, Debug)]
pub struct SensorSpace {
    workspace: Workspace,
    corrected: Array2<f32>,
}

impl Sensor {
    /// Measures from `frames` what `known` leaves open. Their mean spots become the reference.
    ///
    /// Frames without spots are left out. Panics
    /// unless there is a frame, and all have the size of the first and of the correction.
    pub fn calibrate(frames: &[Image], known: &SensorFile, processing: Processing) -> Result<Self, WavefrontError> {
        let sensor = Self::survey(frames, known, processing)?;
        if frames.len() == 1 {
            return Ok(sensor);
        }
        let mut averaging = sensor.averaging();
        frames.iter().for_each(|&frame| averaging.add(frame));
        averaging.finish()
    }

    /// As [`Self::calibrate`], but spots are sought only in their own cells. Unless there is just one
    /// frame, the reference is provisional, and [`Self::averaging`] makes the final one.
    pub fn survey(frames: &[Image], known: &SensorFile, mut processing: Processing) -> Result<Self, WavefrontError> {
        known.check().map_err(WavefrontError::Facts)?;
        let (size, mut camera) = (frames[0].size(), known.camera_facts());
        let (mut corrected, mut raw_saturation) = (Vec::new(), None);
        if let Some(correction) = processing.correction.take() {
            raw_saturation = camera.saturation_adu.take().into_iter().chain(saturation_level(frames)).reduce(f64::min);
            let correction = processing.correction.insert(correction.with_saturation(raw_saturation));
            corrected = vec![Array2::zeros((size[1], size[0])); frames.len()];
            frames.iter().zip(&mut corrected).for_each(|(&frame, corrected)| correction.apply(frame, corrected));
        }
        let corrected: Vec<Image> = corrected.iter().map(|frame| Image::frame(frame.view())).collect();
        let frames = if corrected.is_empty() { frames } else { &corrected };

        let spots = survey::common_grid(frames, known);
        let takes_scenes = processing.method == Method::Correlation
            || known.reference.as_ref().is_some_and(|known| known.scene.is_some());
        let scene = takes_scenes.then(|| scene::find(frames, known, spots.as_ref().map(|(grid, _)| grid))).flatten();
        let (learned, grid, followers, template) = match scene {
            Some(Scene { grid, template }) => {
                (scene::learned(&grid, size, camera), grid, frames.to_vec(), Some(template))
            }
            None => {
                let (grid, followers) = spots?;
                (learn(&followers, &survey::layout(&grid, size), camera, known.spots.as_ref())?, grid, followers, None)
            }
        };
        let scene = template.as_ref().map(|template| template.rows().into_iter().map(|row| row.to_vec()).collect());
        let centroider = track::plan(&learned.layout, &learned.calibration, processing.method, template)?;
        let (mut sums, first) = (SpotSums::new(&learned.layout), centroider.measure_once(followers[0]));
        sums.add(&first);
        followers[1..].iter().for_each(|&frame| sums.add(&centroider.measure_once(frame)));
        let earlier = known.spots.as_ref().filter(|_| scene.is_none() && processing.method == Method::Fit);
        let refit = earlier.and_then(|earlier| Refit::new(followers[0], &first, &learned, earlier));

        let gain = camera.gain_e_per_adu.or(learned.measured_gain_e_per_adu);
        let measured = Measured {
            read_noise_e: gain
                .filter(|_| camera.read_noise_e.is_none())
                .map(|gain| significant(gain * learned.calibration.noise.floor.sqrt(), 4)),
            gain_e_per_adu: learned.measured_gain_e_per_adu.map(|gain| significant(gain, 4)),
            saturation_adu: raw_saturation
                .or(learned.calibration.saturation_adu)
                .filter(|&level| level > 0.0 && Some(level) != known.camera_facts().saturation_adu),
            ..Measured::default()
        };
        let facts = known.given();
        let found =
            Reference { size_px: size, frames: 0, lattice: grid.lattice, measured, lenslets: Vec::new(), scene };
        let reference = averaged(found, &sums, &facts)?;
        let unfitted = grid.indices.len() - reference.lenslets.len();
        let unfitted =
            (5 * unfitted > grid.indices.len()).then_some(Doubt::Unfitted { spots: unfitted, of: grid.indices.len() });
        let doubts = grid.doubts.into_iter().chain(unfitted).collect();
        let (calibration, method) = (learned.calibration, processing.method);
        let tracker =
            Tracker::new(Calibrated { reference: &reference, calibration: &calibration, facts: camera, method })?;
        Ok(Self { facts, reference, calibration, processing, tracker, doubts, refit })
    }

    /// The sensor that a calibrated `file` describes.
    pub fn from_file(file: &SensorFile, mut processing: Processing) -> Result<Self, WavefrontError> {
        file.check().map_err(WavefrontError::Facts)?;
        let (Some(reference), Some(mut calibration)) = (file.reference.clone(), file.spots.clone()) else {
            let lack = "the sensor file has no [spots] and [reference]\nhelp: calibrate it with some frames";
            return Err(WavefrontError::Facts(lack.into()));
        };
        // The keys that a user can edit overrule the calibration's copies.
        let camera = file.camera_facts();
        calibration.gain_e_per_adu = camera.gain_e_per_adu;
        if camera.gain_e_per_adu != reference.measured.gain_e_per_adu {
            calibration.noise.per_count = camera.gain_e_per_adu.map_or(calibration.noise.per_count, f64::recip);
        }
        let saturation = camera.saturation_adu.into_iter().chain(reference.measured.saturation_adu).reduce(f64::min);
        processing.correction = processing.correction.map(|correction| correction.with_saturation(saturation));
        calibration.saturation_adu = saturation.filter(|_| processing.correction.is_none());
        let tracker = Tracker::new(Calibrated {
            reference: &reference,
            calibration: &calibration,
            facts: camera,
            method: processing.method,
        })?;
        Ok(Self { facts: file.given(), reference, calibration, processing, tracker, doubts: Vec::new(), refit: None })
    }

    /// The user's keys with the calibration. [`SensorFile::completed`] fills in the other keys.
    pub fn to_file(&self) -> SensorFile {
        SensorFile { spots: Some(self.calibration.clone()), reference: Some(self.reference.clone()), ..self.facts }
    }

    /// Starts a new reference, from frames that are added one by one.
    pub fn averaging(self) -> Averaging {
        Averaging { sums: self.sums(), space: self.space(threads()), spots: self.new_spots(), sensor: self }
    }

    /// Empty sums, for a reference from more frames than the calibration's.
    pub fn sums(&self) -> SpotSums {
        SpotSums::new(&self.reference.layout())
    }

    /// The same sensor, with the mean of `sums` as its reference.
    pub fn with_reference(mut self, sums: &SpotSums) -> Result<Self, WavefrontError> {
        self.reference = averaged(self.reference, sums, &self.facts)?;
        let motion_px = sums.motion_px();
        self.calibration.motion_px = [0, 1].map(|axis| self.calibration.motion_px[axis].max(motion_px[axis]));
        self.tracker = Tracker::new(self.calibrated())?;
        Ok(self)
    }

    /// The same sensor, run with other instructions than the fastest.
    pub fn with_instructions(mut self, instructions: InstructionSet) -> Self {
        self.tracker.centroider = self.tracker.centroider.with_instructions(instructions);
        self
    }

    /// The keys that the user gave.
    pub fn facts(&self) -> &SensorFile {
        &self.facts
    }

    /// The lenslets, in the order of the spots.
    pub fn reference(&self) -> &Reference {
        &self.reference
    }

    /// The spots' shape and noise.
    pub fn calibration(&self) -> &Calibration {
        &self.calibration
    }

    /// The estimator.
    pub fn method(&self) -> Method {
        if self.reference.scene.is_some() { Method::Correlation } else { self.processing.method }
    }

    /// The planned fit.
    pub fn centroider(&self) -> &Centroider {
        &self.tracker.centroider
    }

    /// Why the grid may be wrong.
    pub fn doubts(&self) -> &[Doubt] {
        &self.doubts
    }

    /// Memory for sharing each frame among at most `threads`.
    pub fn space(&self, threads: usize) -> SensorSpace {
        let [columns, rows] = if self.processing.correction.is_some() { self.reference.size_px } else { [0; 2] };
        SensorSpace { workspace: self.centroider().workspace(threads), corrected: Array2::zeros((rows, columns)) }
    }

    /// Room for one frame's spots.
    pub fn new_spots(&self) -> Spots {
        Spots::new(self.reference.lenslets.len())
    }

    /// Fits every lenslet's spot, and returns any new reasons for doubt. It allocates nothing,
    /// unless the spots have left their cells and the grid must be found again.
    ///
    /// After an error every spot is lost. Panics unless the sizes are the calibrated ones.
    #[track_caller]
    pub fn measure(
        &self,
        frame: Image,
        space: &mut SensorSpace,
        mut spots: SpotsMut,
    ) -> Result<Vec<Doubt>, WavefrontError> {
        let doubts = self.fit(frame, space, spots.view_mut())?;
        noiseless::assume_photons(&self.calibration, spots);
        Ok(doubts)
    }

    /// As [`Self::measure`], for frames as noisy as the calibration's.
    #[track_caller]
    pub(crate) fn fit(
        &self,
        frame: Image,
        space: &mut SensorSpace,
        spots: SpotsMut,
    ) -> Result<Vec<Doubt>, WavefrontError> {
        let frame = self.processing.correction.as_ref().map_or(frame, |correction| {
            correction.apply(frame, &mut space.corrected);
            Image::frame(space.corrected.view())
        });
        self.tracker.measure(frame, self.calibrated(), &mut space.workspace, spots)
    }

    /// What this sensor measures less what the calibration `other` would, for one and the same spot.
    pub(crate) fn origin_against(&self, other: &Calibration) -> OriginOffset {
        let refit = self.refit.as_ref().filter(|refit| refit.earlier == *other);
        OriginOffset::between(&self.calibration, other, refit.map(|refit| refit.offset_px))
    }

    fn calibrated(&self) -> Calibrated<'_> {
        let facts = CameraFacts { saturation_adu: self.calibration.saturation_adu, ..self.facts.camera_facts() };
        Calibrated { reference: &self.reference, calibration: &self.calibration, facts, method: self.processing.method }
    }
}

/// A sensor that is gathering its reference.
#[derive(Debug)]
pub struct Averaging {
    sensor: Sensor,
    sums: SpotSums,
    space: SensorSpace,
    spots: Spots,
}

impl Averaging {
    /// Measures `frame`, and leaves it out if it has no spots. Panics unless it has the calibrated size.
    #[track_caller]
    pub fn add(&mut self, frame: Image) {
        if self.sensor.fit(frame, &mut self.space, self.spots.view_mut()).is_ok() {
            self.sums.add(&self.spots);
        }
    }

    /// The sensor, with the frames' mean spots as its reference.
    pub fn finish(self) -> Result<Sensor, WavefrontError> {
        self.sensor.with_reference(&self.sums)
    }
}

/// The mean spots, with their lattice and their lit pupil.
fn averaged(before: Reference, sums: &SpotSums, facts: &SensorFile) -> Result<Reference, WavefrontError> {
    let Reference { size_px, lattice, .. } = before;
    let mut reference = Reference { frames: sums.frames, lenslets: sums.means(), ..before };
    let (indices, mut positions) = (reference.indices(), reference.positions_px());
    positions.iter_mut().zip(reference.well_lit()).filter(|(_, lit)| !lit).for_each(|(at, _)| *at = [f64::NAN; 2]);
    // One false spot would stretch the lattice, and so scale every mode.
    let unsure_px = reference.unsure_px();
    for (at, spot) in positions.iter_mut().zip(&reference.lenslets) {
        *at = if (0..2).any(|axis| spot.sigma_px[axis] > unsure_px[axis]) { [f64::NAN; 2] } else { *at };
    }
    reference.lattice = lattice.fit(&indices, &positions).unwrap_or(lattice);

    let pupil =
        Pupil::measure(&indices, &reference.lit_fractions(), &reference.lattice, size_px, PupilHints::default());
    let pupil = pupil.ok_or(WavefrontError::NoPupil)?;
    let pitch_px = reference.lattice.pitch_square_px();
    let pitch_um = facts.square_pixel_um().map(|pixel_um| pitch_px * pixel_um);
    let diameter = 2.0 * pupil.radius_pitches;
    let diameter_mm = pitch_um.or(facts.lenslets.pitch_um).map(|pitch_um| significant(1e-3 * diameter * pitch_um, 6));
    let center_px = reference.with_spots(|spots| spots.position_px(pupil.centre_index));
    reference.measured.pitch_um = pitch_um.map(|pitch_um| significant(pitch_um, 6));
    // Only open keys get a measured value: an equal one would pass the user's own off as measured.
    let given = facts.pupil;
    let has_diameter = given.diameter_mm.or(given.diameter_px).is_some();
    reference.measured.pupil = PupilFacts {
        diameter_mm: diameter_mm.filter(|_| !has_diameter),
        diameter_px: (diameter_mm.is_none() && !has_diameter).then(|| rounded(diameter * pitch_px, 2)),
        center_px: given.center_px.is_none().then(|| Pair(center_px.map(|part| rounded(part, 2)))),
        obscuration: given.obscuration.is_none().then(|| rounded(pupil.obscuration, 3)),
    };
    Ok(reference)
}
