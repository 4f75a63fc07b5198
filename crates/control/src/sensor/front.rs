//! Every sensor's slopes, in the order in which read-out makes them known.
//!
//! The matrix's columns are stored in that order, so the known inputs are always the first so
//! many, and the sums do not depend on how packets were cut or when they came.

use std::ops::Range;

use super::measurer::Measurer;
use super::{Cameras, SensorModel};
use crate::config::Safety;
use crate::engine::gpu::RawPyramid;
use crate::error::Result;

/// How well a frame was lit, for the sensor that fared worst.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Light {
    /// As a share of the calibrated flux.
    pub flux: f32,
    /// The share of subapertures that gave no slopes.
    pub lost: f32,
}

impl Light {
    pub fn is_enough(self, safety: &Safety) -> bool {
        self.flux >= safety.least_flux && self.lost <= safety.most_lost && self.lost < 1.0
    }
}

/// One stage of one sensor.
struct Band {
    sensor: usize,
    stage: usize,
    columns: Range<usize>,
}

pub(crate) struct Front {
    sensors: Vec<Measurer>,
    bands: Vec<Band>,
    /// The bands that are measured.
    done: usize,
    /// `lead` values that the loop knows before the frame, then the slopes less their reference.
    pub inputs: Vec<f32>,
    lead: usize,
    /// Laid out as the inputs.
    pub reference: Vec<f32>,
    /// Each slope's place among the inputs, in the order of files: by sensor, every x and then every y.
    pub places: Vec<usize>,
}

impl Front {
    pub fn plan(models: &[SensorModel], lead: usize) -> Result<Self> {
        let sensors: Vec<_> = models.iter().map(Measurer::plan).collect::<Result<_>>()?;
        let mut stages = Vec::new();
        for (sensor, (measurer, model)) in sensors.iter().zip(models).enumerate() {
            let share = |stage: usize| measurer.stages[stage].rows as f64 / model.size_px[1] as f64;
            stages.extend((0..measurer.stages.len()).map(|stage| (share(stage), sensor, stage)));
        }
        stages.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (mut bands, mut end, mut columns) = (Vec::new(), lead, vec![Vec::new(); models.len()]);
        for (_, sensor, stage) in stages {
            let start = end;
            end += 2 * (sensors[sensor].stages[stage].spots - columns[sensor].len());
            columns[sensor].extend((start..end).step_by(2));
            bands.push(Band { sensor, stage, columns: start..end });
        }
        let places = columns.iter().flat_map(|x| x.iter().copied().chain(x.iter().map(|x| x + 1))).collect();
        Ok(Self { sensors, bands, done: 0, inputs: vec![0.0; end], lead, reference: vec![0.0; end], places })
    }

    /// The numbers of inputs that become known together.
    pub fn breaks(&self) -> Vec<usize> {
        [self.lead].into_iter().chain(self.bands.iter().map(|band| band.columns.end)).collect()
    }

    /// What a GPU needs to take this front's place, if it is of a single pyramid.
    pub fn raw_pyramid(&self, cameras: &Cameras) -> Option<RawPyramid> {
        let ([sensor], 0) = (&self.sensors[..], self.lead) else { return None };
        let [dark, per_flat] = cameras.corrections[0].maps().map(<[f32]>::to_vec);
        Some(RawPyramid { width: cameras.frames[0].ncols(), dark, per_flat, quads: sensor.quads()?.to_vec() })
    }

    /// Sets the reference from slopes in the order of files.
    pub fn set_reference(&mut self, slopes: &[f32]) {
        self.places.iter().zip(slopes).for_each(|(&place, &slope)| self.reference[place] = slope);
    }

    /// The slopes less their reference, in the order of files.
    pub fn slopes(&self) -> impl ExactSizeIterator<Item = f32> {
        self.places.iter().map(|&place| self.inputs[place])
    }

    pub fn begin(&mut self) {
        self.done = 0;
    }

    /// Measures what the `rows` of each frame so far allow. Gives all the known inputs, if there are new ones.
    pub fn advance(&mut self, cameras: &Cameras, rows: impl Fn(usize) -> usize) -> Option<&[f32]> {
        let mut known = None;
        while let Some(Band { sensor, stage, columns }) = self.bands.get(self.done)
            && self.sensors[*sensor].stages[*stage].rows <= rows(*sensor)
        {
            let (reference, slopes) = (&self.reference[columns.clone()], &mut self.inputs[columns.clone()]);
            self.sensors[*sensor].measure(
                *stage,
                &cameras.frames[*sensor],
                reference.as_chunks().0,
                slopes.as_chunks_mut().0,
            );
            (self.done, known) = (self.done + 1, Some(columns.end));
        }
        Some(&self.inputs[..known?])
    }

    /// Sums up a frame that is whole.
    pub fn finish(&mut self) -> Light {
        self.sensors.iter_mut().fold(Light { flux: f32::INFINITY, lost: 0.0 }, |worst, sensor| {
            sensor.finish();
            Light { flux: worst.flux.min(sensor.light.flux), lost: worst.lost.max(sensor.light.lost) }
        })
    }
}
