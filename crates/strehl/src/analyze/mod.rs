//! The main job: frames in, wavefronts out, streamed.

mod files;
mod flush;
pub(crate) mod overview;
mod record;
mod report;
mod rows;

use std::path::{Path, PathBuf};

use ndarray::Array2;
use strehl_optics::diffraction::{Diffraction, Mtf, Psf};
use strehl_optics::map::PupilMap;
use strehl_wavefront::analysis::{AnalysisSpace, Analyzer, Measurement, Options, Remark};
use strehl_wavefront::reconstruct::series::Series;
use strehl_wavefront::reconstruct::{Scratch, Slope, Wavefront};
use strehl_wavefront::{WavefrontError, sensor::SensorFile};

use self::files::Files;
pub use self::overview::Overview;
pub use self::record::FrameRecord;
use self::rows::Tables;
use crate::calibrate::{from_all, from_sample};
use crate::team::{Team, Turn, frame_name};
use crate::{Error, Frames, Held, Setup};

/// Results wait for their turn in batches of about this many spots, which bounds memory.
const BATCH_SPOTS: usize = 150_000;
/// Series up to this long get a fine map for each frame; longer ones the coarse one.
const MOST_FINE_MAPS: usize = 64;
/// Samples across a fine map: four a lenslet, within these limits.
const FINE_MAP_SIZES: [usize; 2] = [192, 512];

/// One frame's result.
#[derive(Debug)]
pub struct FrameResult {
    /// Its number, from 0.
    pub index: usize,
    /// The file that holds it.
    pub path: Option<PathBuf>,
    /// Its spots and wavefront, or why it has none.
    pub measurement: Result<Measurement, Error>,
}

/// A planned analysis.
#[derive(Debug)]
pub struct Analysis<'a> {
    frames: Frames<'a>,
    analyzer: Analyzer,
    /// What the report calls the reference, if it was measured.
    reference_name: Option<String>,
    inputs: Vec<PathBuf>,
}

/// What remains of an analysis: the mean wavefront and the series' statistics.
#[derive(Debug)]
pub struct Outcome {
    /// The plan that was run.
    pub analyzer: Analyzer,
    /// The number of frames, the failed ones included.
    pub frames: usize,
    /// The modes through the series.
    pub series: Series,
    /// The mean wavefront; of one frame, its own.
    pub mean: Wavefront,
    /// The pupil's diameter over Fried's r0 at the sensor's wavelength, if the series shows turbulence.
    pub diameter_over_r0: Option<f64>,
    mean_slopes: Vec<Slope>,
    /// The first frame that gave a wavefront: its number, counts and results.
    shown: (usize, Array2<f32>, Measurement),
    /// The first remark of each kind that single frames gave, that frame, and how many gave one.
    frame_remarks: Vec<(Remark, usize, usize)>,
    first_failure: Option<String>,
    name: String,
    reference_name: Option<String>,
}

impl<'a> Analysis<'a> {
    /// Finds the sensor, the pairing and the pupil from a sample of `frames`.
    ///
    /// With no `reference`, it is the sensor file's, or failing that a perfect grid.
    pub fn plan(
        mut frames: Frames<'a>,
        reference: Option<Frames>,
        mut setup: Setup,
        options: Options,
    ) -> Result<Self, Error> {
        let processing = setup.processing(frames.size())?;
        let mut inputs = [frames.paths(), &setup.paths()].concat();
        let sensor_name = setup.sensor_path.as_ref().map_or("the sensor".into(), |path| path.display().to_string());
        let mut reference_name = setup.sensor.reference.is_some().then(|| sensor_name.clone());
        let (mut file, mut remarks): (SensorFile, _) = (setup.sensor, Vec::new());
        if let Some(mut reference) = reference {
            reference.require_size("reference", frames.size())?;
            let flat = from_all(&mut reference, "reference", &file, &processing, |_| Ok(()))?;
            remarks.extend(flat.doubts().iter().cloned().map(Remark::ReferenceGrid));
            inputs.extend_from_slice(reference.paths());
            (file, reference_name) = (flat.to_file(), Some(reference.name("reference")));
        }
        let sensor = from_sample(&mut frames, "frames", &file, &processing)?;
        let analyzer = Analyzer::plan(sensor, &file, options).map_err(|cause| match (&cause, &reference_name) {
            (WavefrontError::Facts(_), _) => Error::of(sensor_name, cause),
            (WavefrontError::Pair(_) | WavefrontError::ReferenceSize { .. }, Some(reference)) => {
                Error::of(format!("{} against {reference}", frames.name("frames")), cause)
            }
            _ => Error::of(frames.name("frames"), cause),
        })?;
        Ok(Self { frames, analyzer: analyzer.with_remarks(remarks), reference_name, inputs })
    }

    /// The plan for each frame.
    pub fn analyzer(&self) -> &Analyzer {
        &self.analyzer
    }

    /// The frames.
    pub fn frames(&self) -> &Frames<'a> {
        &self.frames
    }

    /// Analyses every frame, and writes the result files into the folder `out`, if given.
    ///
    /// `each` gets the frames in order, and stops the job by returning an error. A frame that fails
    /// does not; the job fails only if all do.
    pub fn run(
        self,
        out: Option<&Path>,
        mut each: impl FnMut((&Analyzer, &FrameResult)) -> Result<(), Error>,
    ) -> Result<Outcome, Error> {
        let Self { mut frames, analyzer, reference_name, inputs } = self;
        let (count, name) = (frames.len(), frames.name("frames"));
        let fine_maps = (count <= MOST_FINE_MAPS).then(|| fine_map_size(&analyzer));
        let mut files = out.map(|folder| Files::create(folder, &inputs, &analyzer, count, fine_maps)).transpose()?;
        let tables = out.map(|_| Tables::new(&analyzer, fine_maps));

        let mut team = Team::new(&frames, |threads| analyzer.space(threads));
        let batch_len = (BATCH_SPOTS / (analyzer.in_pupil().len() + 200)).max(team.size());
        let work = |space: &mut AnalysisSpace, Turn { index, path, image }: Turn, ()| {
            let failure = |cause| Error::of(frame_name(index, path.as_deref()), cause);
            let measurement = image.and_then(|image| analyzer.run(image, space).map_err(failure));
            let rows = tables.as_ref().map(|tables| tables.rows(&analyzer, index, measurement.as_ref().ok(), space));
            (FrameResult { index, path, measurement }, rows.unwrap_or_default())
        };
        let mut series = Series::new(analyzer.reconstructor());
        let (mut shown, mut first_failure, mut frame_remarks) = (None, None, Vec::new());
        for first in (0..count).step_by(batch_len) {
            let turns = (first..count.min(first + batch_len)).map(|index| (index, ()));
            let mut analyse = || team.run(&mut frames, turns.clone(), work);
            let mut batch = match &mut files {
                Some(files) => files.write_during(analyse)?,
                None => analyse(),
            };
            batch.sort_unstable_by_key(|(result, _)| result.index);
            for (result, rows) in batch {
                if let Some(files) = &mut files {
                    files.push(rows);
                }
                each((&analyzer, &result))?;
                match result.measurement {
                    Ok(measurement) => {
                        series.push(&measurement.slopes, &measurement.wavefront);
                        tally(&mut frame_remarks, result.index, &measurement.remarks);
                        shown.get_or_insert((result.index, measurement));
                    }
                    Err(error) => {
                        series.push_missing();
                        first_failure.get_or_insert(error);
                    }
                }
            }
        }
        let Some((index, measurement)) = shown else {
            return Err(first_failure.expect("each frame either fails or is measured"));
        };
        let mut held = Held::default();
        frames.read_into(index, &mut held)?;
        let (mean_slopes, mean) = match series.measured_frames() {
            1 => (measurement.slopes.clone(), measurement.wavefront.clone()),
            _ => {
                let slopes = analyzer.mean_slopes(&series);
                let mean = analyzer.reconstructor().run(&slopes, &mut Scratch::default());
                (slopes, mean.map_err(|cause| Error::of(format!("the mean of {name}"), cause))?)
            }
        };
        let (shown, first_failure) =
            ((index, held.image().to_f32(), measurement), first_failure.map(|error| error.to_string()));
        let outcome = Outcome {
            diameter_over_r0: series.diameter_over_r0(analyzer.reconstructor()),
            analyzer,
            frames: count,
            series,
            mean,
            mean_slopes,
            shown,
            frame_remarks,
            first_failure,
            name,
            reference_name,
        };
        files.map(|files| files.commit(&outcome)).transpose()?;
        Ok(outcome)
    }
}

impl Outcome {
    /// The PSF and MTF of `map`, if the wavelength is known.
    pub fn image(&self, map: &PupilMap) -> Option<(Psf, Mtf)> {
        let (wavelength, mut diffraction) = (self.analyzer.wavelength()?, Diffraction::default());
        Some((diffraction.psf(map, wavelength), diffraction.mtf(map, wavelength)))
    }

    /// The mean wavefront's map.
    pub fn map(&self) -> PupilMap {
        let map = self.analyzer.reconstructor().map(&self.mean_slopes, fine_map_size(&self.analyzer));
        map.expect("these slopes have been fitted once")
    }

    /// Fried's r0 in metres at the thing under test and at the sensor's wavelength, if the series
    /// shows turbulence.
    pub fn r0_m(&self) -> Option<f64> {
        Some(1e-3 * self.analyzer.tested_diameter_mm()? / self.diameter_over_r0?)
    }

    /// Why the results may be wrong beyond their stated errors.
    pub fn doubts(&self) -> Vec<String> {
        let failed = self.frames - self.series.measured_frames();
        let first_line = self.first_failure.as_deref().and_then(|failure| failure.lines().next());
        let failures =
            first_line.map(|first| format!("{failed} of {} frames gave no wavefront; the first: {first}", self.frames));
        self.remarks(true).chain(failures).collect()
    }

    /// What was assumed, or is worth knowing.
    pub fn notes(&self) -> Vec<String> {
        self.remarks(false).collect()
    }

    fn remarks(&self, doubts: bool) -> impl Iterator<Item = String> {
        let of_all = self.analyzer.remarks().iter().map(|remark| (remark, String::new()));
        let of_some = self.frame_remarks.iter().map(|(remark, first, count)| match (self.frames, count) {
            (1, _) => (remark, String::new()),
            (_, 1) => (remark, format!("in frame {first}, ")),
            _ => (remark, format!("in frame {first} and {} more, ", count - 1)),
        });
        let new = of_some.filter(|(remark, _)| !self.analyzer.remarks().contains(remark));
        of_all
            .chain(new)
            .filter(move |(remark, _)| remark.is_doubt() == doubts)
            .map(|(remark, place)| format!("{place}{remark}"))
    }
}

fn fine_map_size(analyzer: &Analyzer) -> usize {
    let wanted = 4.0 * analyzer.geometry().pupil.diameter_lenslets;
    (wanted as usize).next_multiple_of(16).clamp(FINE_MAP_SIZES[0], FINE_MAP_SIZES[1])
}

fn tally(kinds: &mut Vec<(Remark, usize, usize)>, frame: usize, remarks: &[Remark]) {
    for remark in remarks {
        match kinds.iter_mut().find(|(kind, ..)| std::mem::discriminant(kind) == std::mem::discriminant(remark)) {
            Some((_, first, count)) => *count += usize::from(*first != frame),
            None => kinds.push((remark.clone(), frame, 1)),
        }
    }
}
