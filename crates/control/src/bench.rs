//! Times the matrix and the law, from slopes in the host's memory to commands there.

use std::time::{Duration, Instant};

use ndarray::Array2;
use rand::{RngExt, SeedableRng, rngs::SmallRng};
use rayon::prelude::*;
use serde::Serialize;
use strehl_compute::matvec::{Precision, read_rate};
use strehl_compute::{InstructionSet, threads};

use crate::controller::Controller;
use crate::engine::gpu::{self, Baseline, Routine};
use crate::engine::{Backend, EnginePlan, Law};
use crate::error::{ControlError, Result, require};
use crate::latency::{Latency, Timings};

/// Twice an extremely large telescope's matrix.
const MOST_ELEMENTS: usize = 2_500_000_000;
/// The slope vectors that frames take in turn. The first pass is checked, and warms up.
const VECTORS: usize = 4;
const LAW: Law = Law { gain: 0.4, leak: 0.01 };

/// A random matrix to time.
#[derive(Clone, Debug)]
pub struct MatrixBench {
    /// Rows.
    pub commands: usize,
    /// Columns.
    pub slopes: usize,
    /// How the matrix is stored.
    pub precision: Precision,
    /// Where it is multiplied.
    pub backend: Backend,
    /// How long each route is timed.
    pub duration: Duration,
    /// The time from one frame to the next; zero for back to back.
    pub period: Duration,
}

/// One way of taking a step.
#[derive(Clone, Debug, Serialize)]
pub struct Route {
    /// `cpu`, `persistent`, `copy-launch-copy` or `cublas`, which is always in single precision.
    pub name: &'static str,
    /// The time of a step.
    pub latency_us: Latency,
    /// The matrix's size over the median time.
    pub gb_per_s: f64,
    /// The RMS error of the commands, over their RMS, against double precision.
    pub error: f64,
}

/// What a [`MatrixBench`] measured.
#[derive(Clone, Debug, Serialize)]
pub struct MatrixScore {
    /// The instructions and threads, or the GPU.
    pub device: String,
    /// Our route, then any baselines.
    pub routes: Vec<Route>,
    /// On the CPU, the rate at which the same threads just read as many bytes.
    pub read_gb_per_s: Option<f64>,
    /// Baselines that could not run, and why.
    pub skipped: Vec<String>,
}

struct Problem {
    matrix: Array2<f32>,
    slopes: Array2<f32>,
    /// The commands after one pass through the slopes.
    exact: Vec<f64>,
}

impl MatrixBench {
    /// Runs it.
    pub fn run(&self) -> Result<MatrixScore> {
        let (rows, columns) = (self.commands, self.slopes);
        require!(
            (1..=MOST_ELEMENTS).contains(&rows.saturating_mul(columns)),
            "a matrix of {rows}×{columns} cannot be timed",
            "use from 1 to {MOST_ELEMENTS} elements",
        );
        let (name, device) = match self.backend {
            Backend::Cpu => ("cpu", format!("{}, threads: {}", InstructionSet::best().name(), threads::threads())),
            Backend::Cuda => ("persistent", gpu::name()?),
        };
        let problem = Problem::new(rows, columns);
        let mut controller =
            Controller::plan(problem.matrix.view(), LAW, &EnginePlan::new(self.backend, self.precision))?;
        let ours = self.time(name, self.precision, &problem, &mut |slopes, commands| {
            controller.step(slopes).map(|new| commands.copy_from_slice(new))
        })?;
        drop(controller);
        let mut score = MatrixScore { device, routes: vec![ours], read_gb_per_s: None, skipped: Vec::new() };
        if self.backend == Backend::Cpu {
            let rate = read_rate(rows * columns * self.precision.bytes());
            score.read_gb_per_s = Some(1e-9 * rate.map_err(|error| ControlError::failed("no memory", error))?);
            return Ok(score);
        }
        let own = ("copy-launch-copy", Routine::Own(self.precision), self.precision);
        for (name, routine, precision) in [own, ("cublas", Routine::Cublas, Precision::F32)] {
            match Baseline::new(problem.matrix.view(), LAW, routine) {
                Ok(mut baseline) => {
                    let step = &mut |slopes: &[f32], commands: &mut [f32]| baseline.step(slopes, commands);
                    score.routes.push(self.time(name, precision, &problem, step)?);
                }
                Err(error) => score.skipped.push(format!("{name}: {error}")),
            }
        }
        Ok(score)
    }

    fn time(&self, name: &'static str, precision: Precision, problem: &Problem, step: Step) -> Result<Route> {
        let (mut commands, mut timings) = (vec![0.0; self.commands], Timings::default());
        let vectors = problem.slopes.as_slice().expect("made by rows").chunks(self.slopes);
        vectors.clone().try_for_each(|slopes| step(slopes, &mut commands))?;
        let pairs = || commands.iter().zip(&problem.exact);
        let squared_error: f64 = pairs().map(|(&command, exact)| (f64::from(command) - exact).powi(2)).sum();
        let error = (squared_error / pairs().map(|(_, exact)| exact * exact).sum::<f64>()).sqrt();
        // A tenth more goes first, uncounted, while clocks and caches settle.
        let counted = Instant::now() + self.duration / 10;
        for slopes in vectors.cycle() {
            let start = Instant::now();
            step(slopes, &mut commands)?;
            if start >= counted {
                timings.record(start.elapsed().as_nanos() as u64);
            }
            if start >= counted + self.duration {
                break;
            }
            while start.elapsed() < self.period {
                std::hint::spin_loop();
            }
        }
        let latency_us = timings.summary().expect("the last step is counted");
        let gb_per_s = 1e-3 * (problem.matrix.len() * precision.bytes()) as f64 / latency_us.median;
        Ok(Route { name, latency_us, gb_per_s, error })
    }
}

type Step<'a> = &'a mut dyn FnMut(&[f32], &mut [f32]) -> Result<()>;

impl Problem {
    fn new(rows: usize, columns: usize) -> Self {
        let mut rng = SmallRng::seed_from_u64(0);
        let mut random = |rows| Array2::from_shape_simple_fn((rows, columns), || rng.random::<f32>() - 0.5);
        let (matrix, slopes) = (random(rows), random(VECTORS));
        let integrate = |row: usize| {
            slopes.outer_iter().fold(0.0, |command, slopes| {
                let sum: f64 = matrix.row(row).iter().zip(slopes).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum();
                (1.0 - f64::from(LAW.leak)) * command - f64::from(LAW.gain) * sum
            })
        };
        let exact = threads::install(|| (0..rows).into_par_iter().map(integrate).collect());
        Self { matrix, slopes, exact }
    }
}
