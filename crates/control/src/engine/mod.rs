//! The matrix product and the control law, on the CPU or on GPUs: `c ← (1 − leak) c − gain · M · s`.

mod cpu;
pub mod gpu;

use std::time::Duration;

use ndarray::ArrayView2;
use serde::{Deserialize, Serialize};
use strehl_compute::matvec::{Packed, Precision};

use crate::error::{Result, require};

/// The most commands, and the most slopes. An extremely large telescope has 15,000 and 80,000.
pub const MOST_VALUES: usize = 1 << 20;

/// Where the matrix is multiplied.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Backend {
    /// Vector instructions, on one or more cores.
    #[default]
    Cpu,
    /// A persistent kernel on NVIDIA GPUs.
    Cuda,
}

/// The leaky integrator's two numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Law {
    /// The share of each frame's error that is corrected.
    pub gain: f32,
    /// The share of the command that is forgotten each frame.
    pub leak: f32,
}

impl Law {
    /// Refuses a leak outside 0 to 1, and a gain that is not a number.
    pub fn new(gain: f32, leak: f32) -> Result<Self> {
        require!(gain.is_finite(), "the gain is {gain}", "give a number, such as 0.4");
        require!((0.0..=1.0).contains(&leak), "the leak is {leak}", "it must be from 0 to 1; try 0.01");
        Ok(Self { gain, leak })
    }
}

/// Works on a frame's inputs as they come. No call allocates or waits on a lock.
pub trait Engine: Send {
    /// Starts a frame from the last `commands`, and forgets one that was left unfinished.
    fn begin(&mut self, law: Law, commands: &[f32]);
    /// Takes all of the frame's inputs so far, which are finite.
    fn feed(&mut self, inputs: &[f32]);
    /// Takes all of the frame's raw pixels so far, if it was planned to take them in place of slopes.
    fn feed_pixels(&mut self, _pixels: &[u16], _reference: &[f32]) {}
    /// Turns the `commands` that the frame began with into the next. Every input must have been fed.
    fn finish(&mut self, commands: &mut [f32]) -> Result<()>;
    /// Between frames, takes the staged matrix, and leaves in its place what is to be freed.
    fn swap(&mut self, staged: &mut Staged);
}

/// A matrix that is ready for [`Engine::swap`]. On a GPU it is already in the spare buffer.
#[derive(Debug, Default)]
pub struct Staged(Vec<Packed>);

/// Prepares matrices of the planned shape, on any thread, while the engine runs.
///
/// Each must be swapped in before the next is staged.
pub type Stager = Box<dyn FnMut(ArrayView2<f32>) -> Result<Staged> + Send>;

/// How an engine is built.
#[derive(Clone, Debug)]
pub struct EnginePlan {
    /// CPU or GPU.
    pub backend: Backend,
    /// How the matrix is stored.
    pub precision: Precision,
    /// The ascending numbers of inputs at which [`Engine::feed`] is usually called.
    pub breaks: Vec<usize>,
    /// The core of each thread that may help the caller's, if it is pinned.
    pub helpers: Vec<Option<usize>>,
    /// How long a helper polls for work before it sleeps.
    pub polling: Duration,
    /// The GPUs that share the rows.
    pub gpus: Vec<usize>,
    /// Makes a GPU take this sensor's raw pixels.
    pub pyramid: Option<gpu::RawPyramid>,
}

impl EnginePlan {
    /// For whole vectors, on all of the library's threads or on the first GPU.
    pub fn new(backend: Backend, precision: Precision) -> Self {
        Self {
            backend,
            precision,
            breaks: Vec::new(),
            helpers: vec![None; strehl_compute::threads::threads() - 1],
            polling: Duration::from_micros(200),
            gpus: vec![0],
            pyramid: None,
        }
    }

    /// Builds the engine for `matrix`, which is `[command, input]`.
    pub fn build(&self, matrix: ArrayView2<f32>) -> Result<(Box<dyn Engine>, Stager)> {
        match self.backend {
            Backend::Cpu => cpu::build(matrix, self),
            Backend::Cuda => gpu::build(matrix, self, gpu::open(&self.gpus)?),
        }
    }
}

/// Refuses a matrix that is not of the `planned` shape, is empty or huge, or is not finite.
fn check_matrix(matrix: ArrayView2<f32>, planned: (usize, usize)) -> Result<()> {
    let ((rows, columns), (commands, slopes)) = (matrix.dim(), planned);
    require!(
        matrix.dim() == planned,
        "the matrix is {rows}×{columns}, but the loop has {commands} commands and {slopes} slopes",
        "give it as [command, slope]",
    );
    require!(
        rows.min(columns) > 0 && rows.max(columns) <= MOST_VALUES,
        "the matrix is {rows}×{columns}",
        "each side must be from 1 to {MOST_VALUES}",
    );
    let is_finite = matrix.fold(true, |all, value| all & value.is_finite());
    require!(is_finite, "the matrix holds a NaN or an infinity", "replace them, with 0 for an unused slope");
    Ok(())
}
