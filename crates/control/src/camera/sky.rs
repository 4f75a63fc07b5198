//! The simulated telescope as a camera: in step with the loop, or rendered beforehand.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use ndarray::Array2;
use rayon::prelude::*;
use strehl_compute::threads;
use strehl_formats::Frame;
use strehl_simulate::telescope::Observatory;

use super::{Exposed, Lighting, Scene};
use crate::State;
use crate::config::LoopFile;
use crate::error::{ControlError, Result, require};
use crate::link::CommandReceiver;
use crate::mirror::Mirror;

/// How long the next frame waits for the loop's answer to the last.
const PATIENCE: Duration = Duration::from_millis(250);
/// The science camera takes one frame in so many, and its long exposure waits so many for the loop to settle.
const SCIENCE_EVERY: u64 = 4;
const SETTLING_FRAMES: u64 = 20;
/// The weight of each new image in the recent one.
const RECENT_SHARE: f32 = 0.1;
/// Frames rendered beforehand show this share of the turbulence, as a closed loop would leave.
const RESIDUAL_SHARE: f32 = 0.1;

/// The simulated science camera's images, each scaled so that its peak is the Strehl ratio.
#[derive(Debug, Default)]
pub(crate) struct Science(Mutex<Images>);

#[derive(Debug, Default)]
struct Images {
    /// The sums and counts of the long exposures.
    long: [(Array2<f64>, usize); 2],
    recent: Array2<f32>,
}

impl Science {
    fn images(&self) -> MutexGuard<'_, Images> {
        self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    /// The long exposures' Strehl ratios: with no correction, and while the loop was closed.
    pub fn strehl(&self) -> [Option<f32>; 2] {
        let peak = |sum: &Array2<f64>| sum.iter().copied().fold(0.0, f64::max);
        self.images().long.each_ref().map(|(sum, count)| (*count > 0).then(|| (peak(sum) / *count as f64) as f32))
    }

    /// The mean of the last few dozen frames.
    pub fn recent(&self) -> Option<Array2<f32>> {
        Some(self.images().recent.clone()).filter(|image| !image.is_empty())
    }

    fn add(&self, open: Array2<f32>, corrected: Array2<f32>, is_settled: bool) {
        let Images { long, recent } = &mut *self.images();
        for ((sum, count), image) in long.iter_mut().zip([&open, &corrected]).take(1 + usize::from(is_settled)) {
            *sum = if *count == 0 { image.mapv(f64::from) } else { image.mapv(f64::from) + &*sum };
            *count += 1;
        }
        *recent =
            if recent.is_empty() { corrected } else { corrected * RECENT_SHARE + &*recent * (1.0 - RECENT_SHARE) };
    }
}

pub(super) fn open(file: &LoopFile, sensors: Range<usize>, mirrors: &[Mirror]) -> Result<Box<dyn Scene>> {
    let missing =
        || ControlError::input("a sensor has no `input`", "name its camera, or add a [telescope] to simulate");
    let telescope = file.telescope.as_ref().ok_or_else(missing)?;
    let is_as_sensed = file.sensors.iter().all(|sensor| sensor.kind == telescope.sensor);
    require!(is_as_sensed, "a sensor's `kind` is not the [telescope]'s `sensor`", "make them the same");
    let (observatory, side) = (telescope.plan()?, telescope.frame_px());
    if let Some(count) = file.playback.prerendered {
        let render = |number: usize| {
            // Far apart in time, so that each frame is different.
            let light_e = observatory.light_e(&(observatory.turbulence_nm(0.1 * number as f64) * RESIDUAL_SHARE));
            Frame::U16(observatory.camera().expose(light_e.view(), number as u64))
        };
        let numbers = sensors.start * count..sensors.end * count;
        let frames = threads::install(|| numbers.into_par_iter().map(render).collect());
        return Ok(Box::new(Prerendered { frames, count, side }));
    }
    let across = telescope.actuators_across;
    let ([mirror], 1) = (mirrors, file.sensors.len()) else {
        return Err(ControlError::input(
            "the simulated telescope has one sensor and one mirror",
            "with more, set `prerendered`",
        ));
    };
    require!(
        mirror.grid.dim() == (across, across),
        "the mirror's grid is not {across} across, as the [telescope]'s is",
        "set `across`"
    );
    let metres = mirror
        .metres_per_unit
        .ok_or_else(|| ControlError::input("the simulated mirror's unit is not a length", "use \"um\""))?;
    Ok(Box::new(Sky {
        observatory,
        side,
        frame_s: file.run.rate_hz.recip(),
        mirror: mirror.clone(),
        nm_per_unit: (1e9 * metres) as f32,
        shapes: vec![Array2::zeros((across, across)); file.playback.delay_frames].into(),
        closed_frames: 0,
        science: Arc::default(),
    }))
}

struct Prerendered {
    /// `count` for each sensor.
    frames: Vec<Frame>,
    count: usize,
    side: usize,
}

impl Scene for Prerendered {
    fn sizes(&self) -> Vec<[usize; 2]> {
        vec![[self.side; 2]; self.frames.len() / self.count]
    }

    fn expose(&mut self, number: u64, _: Lighting, _: &mut CommandReceiver, frames: &mut [Frame]) -> Result<Exposed> {
        for (frame, own) in frames.iter_mut().zip(self.frames.chunks(self.count)) {
            frame.clone_from(&own[(number % self.count as u64) as usize]);
        }
        Ok(Exposed::Made)
    }
}

struct Sky {
    observatory: Observatory,
    side: usize,
    frame_s: f64,
    mirror: Mirror,
    nm_per_unit: f32,
    /// The actuators' heights in nm for this frame and the next few.
    shapes: VecDeque<Array2<f32>>,
    closed_frames: u64,
    science: Arc<Science>,
}

impl Sky {
    /// Queues the loop's answer to frame `number`, or else the last command that came.
    fn await_command(&mut self, number: u32, mirror: &mut CommandReceiver) {
        let (end, mut heights) =
            (Instant::now() + PATIENCE, self.shapes.back().expect("a delay of a frame or more").clone());
        while let Some((header, commands)) = mirror.receive(end.saturating_duration_since(Instant::now())) {
            let actuators = heights.iter_mut().zip(&self.mirror.grid).filter(|(_, is_used)| **is_used);
            for ((height, _), (command, flat)) in actuators.zip(commands.iter().zip(&self.mirror.flat)) {
                *height = (command - flat) * self.nm_per_unit;
            }
            self.closed_frames = if header.state == State::Open as u8 { 0 } else { self.closed_frames + 1 };
            if header.frame == number {
                break;
            }
        }
        self.shapes.pop_front();
        self.shapes.push_back(heights);
    }
}

impl Scene for Sky {
    fn sizes(&self) -> Vec<[usize; 2]> {
        vec![[self.side; 2]]
    }

    fn expose(
        &mut self,
        number: u64,
        lighting: Lighting,
        mirror: &mut CommandReceiver,
        frames: &mut [Frame],
    ) -> Result<Exposed> {
        match number.checked_sub(1) {
            Some(last) => self.await_command(last as u32, mirror),
            None => self.shapes.iter_mut().for_each(|shape| shape.fill(0.0)),
        }
        let observatory = &self.observatory;
        let mut path_nm = observatory.mirror_nm(&self.shapes[0]);
        if lighting == Lighting::Sky {
            let turbulence_nm = observatory.turbulence_nm(number as f64 * self.frame_s);
            path_nm += &turbulence_nm;
            if number.is_multiple_of(SCIENCE_EVERY) {
                let [open, corrected] = [&turbulence_nm, &path_nm].map(|path_nm| observatory.science_image(path_nm));
                self.science.add(open, corrected, self.closed_frames >= SETTLING_FRAMES);
            }
        }
        let light_e = observatory.light_e(&path_nm) * f32::from(lighting != Lighting::Dark);
        frames[0] = Frame::U16(observatory.camera().expose(light_e.view(), number));
        Ok(Exposed::Made)
    }

    fn science(&self) -> Option<Arc<Science>> {
        Some(Arc::clone(&self.science))
    }
}
