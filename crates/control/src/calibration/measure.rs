//! Measures the dark, the reference slopes, the loop's delay and the interaction matrix.

use ndarray::{Array1, Array2, Axis};
use strehl_centroid::PixelCorrection;
use strehl_compute::linalg::{Cholesky, matmul};

use super::file::{VERSION, mirror_facts};
use super::reconstructor::reconstruct;
use super::{Facts, LoopCalibration};
use crate::arrays::read_table;
use crate::camera::Lighting;
use crate::config::{LoopFile, Pokes};
use crate::error::{ControlError, Result, require};
use crate::link::now_ns;
use crate::rig::{Operator, Rig};
use crate::run::LONGEST_DELAY;
use crate::sensor::{Front, SensorModel};

const REFERENCE_FRAMES: usize = 64;
const SIMULATED_DARK_FRAMES: usize = 100;
/// The steps that the delay is averaged over.
const DELAY_STEPS: usize = 8;
/// So many frames in a row without enough light end a calibration.
const MOST_DARK_FRAMES: usize = 200;

/// The mean of so many raw frames of each sensor, with the mirrors flat. The caller closes the shutter.
pub fn dark(file: &LoopFile, frames: usize, operator: &Operator) -> Result<Vec<Array2<f32>>> {
    let mut bare = file.clone();
    bare.sensors
        .iter_mut()
        .for_each(|keys| (keys.dark, keys.flat, keys.bad_pixels, keys.saturation_adu) = (None, None, None, None));
    mean_frames(&mut Rig::open(&bare, 0..file.sensors.len(), Vec::new(), operator)?, frames.max(1))
}

fn mean_frames(rig: &mut Rig, count: usize) -> Result<Vec<Array2<f32>>> {
    let mut sums = Vec::from_iter(rig.cameras.frames.iter().map(|frame| Array2::<f64>::zeros(frame.dim())));
    rig.record(Lighting::Dark, count, |frames| {
        sums.iter_mut().zip(frames).for_each(|(sum, frame)| *sum += &frame.mapv(f64::from))
    })?;
    Ok(sums.iter().map(|sum| sum.mapv(|sum| (sum / count as f64) as f32)).collect())
}

/// Calibrates a loop on a steady source. Every poke keeps the mirrors' limits.
pub fn calibrate(file: &LoopFile, operator: &Operator) -> Result<LoopCalibration> {
    measure(&mut Rig::open(file, 0..file.sensors.len(), Vec::new(), operator)?)
}

pub(crate) fn measure(rig: &mut Rig) -> Result<LoopCalibration> {
    let (file, commands) = (rig.file.clone(), rig.mirrors.flat().len());
    let has_strokes = file.mirrors.iter().all(|mirror| mirror.stroke.is_some());
    require!(has_strokes, "a mirror has no `stroke`", "give it, since pokes are a share of it");
    let basis = file.control.modes.as_ref().map(|path| read_table(&file.folder.join(path), None)).transpose()?;
    let rows = basis.as_ref().map_or(commands, Array2::nrows);
    require!(
        rows == commands,
        "`modes` has {rows} rows, but there are {commands} actuators",
        "give it as [command, mode]"
    );
    if rig.is_simulated() && rig.maps[0].0[0].is_none() {
        let size = [rig.cameras.frames[0].ncols(), rig.cameras.frames[0].nrows()];
        rig.cameras.corrections[0] = PixelCorrection::new(size);
        rig.maps[0].0[0] = mean_frames(rig, SIMULATED_DARK_FRAMES)?.pop();
        rig.cameras.corrections[0] = rig.maps[0].correction(&file.sensors[0], size)?;
    }
    let sensors = rig.learn()?;
    let pokes = poke_sizes(rig);
    let (reference, delay_frames, interaction) = rig.showing(Lighting::Calm, |rig| {
        let mut bench = Bench::new(rig, &sensors)?;
        let reference = bench.hold(&Array1::zeros(commands), REFERENCE_FRAMES)?.0;
        let delay = bench.delay(&pokes)?;
        (bench.rig.operator.say)(&format!("the delay is {delay:.2} frames; poking {commands} actuators"));
        // A live camera's delay jitters.
        bench.settling = delay.ceil() as usize + usize::from(file.is_live());
        Ok((reference, delay, bench.interaction(&pokes)?))
    })?;
    let basis = basis.map_or_else(|| Array2::from_diag(&pokes), |basis| basis.mapv(f64::from));
    let reconstructor = reconstruct(&interaction, &basis, &file.calibrate)?;
    let narrow = |values: &Array2<f64>| values.mapv(|value| value as f32);
    Ok(LoopCalibration {
        facts: Facts {
            version: VERSION,
            time_s: now_ns() / 1_000_000_000,
            delay_frames,
            condition: reconstructor.condition,
            mirrors: mirror_facts(&rig.described),
            sensors,
            loop_file: file.text,
        },
        maps: rig.maps.clone(),
        reference: reference.iter().map(|&slope| slope as f32).collect(),
        interaction: narrow(&interaction),
        modes: narrow(&reconstructor.modes),
        matrix: narrow(&reconstructor.matrix),
    })
}

/// Each actuator's poke: small enough to push next to a neighbour that pulls.
fn poke_sizes(rig: &Rig) -> Array1<f64> {
    let sizes = rig.described.iter().flat_map(|mirror| {
        let wanted = rig.file.calibrate.poke * (mirror.stroke[1] - mirror.stroke[0]);
        std::iter::repeat_n(f64::from(wanted.min(0.45 * mirror.neighbour_difference)), mirror.flat.len())
    });
    sizes.collect()
}

/// Sets the mirrors and reads the slopes, frame by frame.
struct Bench<'a> {
    rig: &'a mut Rig,
    front: Front,
    /// The frames until a command shows in full.
    settling: usize,
}

impl<'a> Bench<'a> {
    fn new(rig: &'a mut Rig, sensors: &[SensorModel]) -> Result<Self> {
        Ok(Self { rig, front: Front::plan(sensors, 0)?, settling: LONGEST_DELAY })
    }

    /// The next well-lit frame's slopes. It is answered with `offsets`, as far as the limits allow.
    fn frame(&mut self, offsets: &Array1<f64>) -> Result<Array1<f64>> {
        let offsets = Vec::from_iter(offsets.iter().map(|&offset| offset as f32));
        for _ in 0..MOST_DARK_FRAMES {
            self.rig.exchange(&offsets)?;
            self.front.begin();
            self.front.advance(&self.rig.cameras, |_| usize::MAX);
            if self.front.finish().is_enough(&self.rig.file.safety) {
                return Ok(self.front.slopes().map(f64::from).collect());
            }
        }
        Err(ControlError::failed(
            "the calibration stopped",
            "the light is lost; check the source, or use a smaller `poke`",
        ))
    }

    /// Moves to `offsets` and stays. Gives the mean slopes of so many frames, and the offsets that were reached.
    fn hold(&mut self, offsets: &Array1<f64>, frames: usize) -> Result<(Array1<f64>, Array1<f64>)> {
        let reached = |rig: &Rig| Array1::from_iter(rig.mirrors.offsets().iter().map(|&offset| f64::from(offset)));
        let (mut last, mut still, mut sum, mut count) =
            (reached(self.rig), 0, Array1::zeros(self.front.places.len()), 0);
        let rounding = 1e-4 * offsets.fold(0.0_f64, |top, offset| top.max(offset.abs()));
        while count < frames {
            let (slopes, now) = (self.frame(offsets)?, reached(self.rig));
            still = if (&now - &last).iter().all(|step| step.abs() <= rounding) { still + 1 } else { 0 };
            (sum, count) = if still >= self.settling { (sum + slopes, count + 1) } else { (sum * 0.0, 0) };
            last = now;
        }
        Ok((sum / frames as f64, last))
    }

    /// One frame, plus the share of a step that each later frame has yet to show.
    fn delay(&mut self, pokes: &Array1<f64>) -> Result<f64> {
        let slews =
            self.rig.described.iter().flat_map(|mirror| std::iter::repeat_n(f64::from(mirror.slew), mirror.flat.len()));
        let signs = (0..).map(|actuator| if actuator % 3 == 0 { 1.0 } else { -1.0 });
        let step = Array1::from_iter(
            pokes.iter().zip(slews).zip(signs).map(|((poke, slew), sign)| sign * poke.min(0.45 * slew)),
        );
        let mut response = Array2::zeros((2 * LONGEST_DELAY, self.front.places.len()));
        self.hold(&-&step, 1)?;
        for sign in [1.0, -1.0].repeat(DELAY_STEPS / 2) {
            for mut sum in response.outer_iter_mut() {
                sum.scaled_add(sign, &self.frame(&(sign * &step))?);
            }
        }
        // The first frame was taken before the step, and the later half well after it.
        let (rising, settled) = response.view().split_at(Axis(0), LONGEST_DELAY);
        let mean = settled.mean_axis(Axis(0)).expect("several frames");
        let signal = mean.dot(&mean) - settled.var_axis(Axis(0), 1.0).sum() / LONGEST_DELAY as f64;
        let noise = settled.dot(&mean).std(1.0);
        require!(
            signal > 10.0 * noise && signal > 0.3 * mean.dot(&mean) && rising.row(0).dot(&mean) < -0.5 * signal,
            "the sensors do not see the mirror move",
            "check the mirror's output, use a steady source with no turbulence, or raise `poke`",
        );
        let delay = rising.dot(&mean).iter().map(|shown| 0.5 * (1.0 - shown / signal)).sum::<f64>();
        Ok(delay.clamp(1.0, LONGEST_DELAY as f64))
    }

    /// `D = S Aᵀ (A Aᵀ)⁻¹`, from the slopes `S` of the pokes `A` that the limits really let through.
    fn interaction(&mut self, pokes: &Array1<f64>) -> Result<Array2<f64>> {
        let (count, settings) = (pokes.len(), self.rig.file.calibrate.clone());
        let patterns = if settings.method == Pokes::Hadamard { count.next_power_of_two() } else { count };
        let sign = |pattern: usize, actuator: usize| match settings.method {
            Pokes::PushPull => f64::from(pattern == actuator),
            // Sylvester's matrix. Each actuator has a sign of its own, so that no pattern piles up into a large wave.
            Pokes::Hadamard => 1.0 - 2.0 * f64::from(((pattern & actuator).count_ones() + scramble(actuator)) % 2),
        };
        let (mut slopes, mut applied) =
            (Array2::zeros((patterns, self.front.places.len())), Array2::zeros((patterns, count)));
        for pattern in 0..patterns {
            let push = Array1::from_shape_fn(count, |actuator| sign(pattern, actuator) * pokes[actuator]);
            let (pushed, pulled) = (self.hold(&push, settings.frames)?, self.hold(&-push, settings.frames)?);
            slopes.row_mut(pattern).assign(&(pushed.0 - pulled.0));
            applied.row_mut(pattern).assign(&((pushed.1 - pulled.1) / pokes));
        }
        // The small diagonal leaves a dead actuator's column at zero.
        let normal = matmul(applied.t(), applied.view()) + Array2::<f64>::eye(count) * 1e-6;
        let inverse = Cholesky::new(normal.view()).expect("positive definite by its diagonal").inverse();
        Ok(matmul(matmul(slopes.t(), applied.view()).view(), inverse.view()) / pokes)
    }
}

/// A bit that looks random.
fn scramble(number: usize) -> u32 {
    (number as u64 + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15).count_ones() % 2
}
