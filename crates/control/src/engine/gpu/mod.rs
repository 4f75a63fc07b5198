//! The engine on GPUs: one persistent kernel on each, with a share of the rows.
//!
//! For a frame the host only writes to mapped memory, raises a counter, and polls for the result.
#![allow(unsafe_code, reason = "a GPU's memory and kernels are beyond the compiler's checks")]

mod baseline;
mod cuda;
mod device;
mod layout;
mod mailbox;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

use ndarray::{ArrayView2, Axis};

pub(crate) use self::baseline::{Baseline, Routine};
use self::cuda::Cuda;
pub use self::device::{Address, Capacity, Device, Launch};
use self::layout::filled;
use self::mailbox::Mailbox;
use super::{Engine, EnginePlan, Law, Staged, Stager, check_matrix};
use crate::error::{ControlError, Result, require};

/// A kernel with no input for this long ends, and frees its GPU. The next frame starts it again.
pub const IDLE_TIME: Duration = Duration::from_secs(2);
/// The time allowed for a frame; and for one that starts the kernel, when another may have to idle out first.
const PATIENCE: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(10)];

/// What a kernel needs to turn a pyramid sensor's raw pixels into slopes.
#[derive(Clone, Debug)]
pub struct RawPyramid {
    /// The frame's columns.
    pub width: usize,
    /// Each pixel's dark level.
    pub dark: Vec<f32>,
    /// One over each pixel's response; NaN for a bad one.
    pub per_flat: Vec<f32>,
    /// The pixels behind each pair of slopes, in the order of read-out.
    pub quads: Vec<[u32; 4]>,
}

impl RawPyramid {
    fn upload(&self, device: &dyn Device, launch: &mut Launch) -> Result<()> {
        let (pixels, last) = (self.dark.len(), |quad: &[u32; 4]| quad.iter().fold(0, |a, &b| a.max(b)) as usize);
        assert!(self.per_flat.len() == pixels && pixels.is_multiple_of(self.width), "a frame has whole rows");
        assert!(self.quads.iter().all(|quad| last(quad) < pixels) && 2 * self.quads.len() == launch.columns as usize);
        let pairs = |rows: usize| self.quads.iter().take_while(|quad| last(quad) < rows * self.width).count() as u32;
        let all = self.quads.len() as u32;
        let by_row = (0..pixels / self.width).map(|rows| pairs(rows).min(all - 1)).chain([all]);
        launch.pairs_by_row = filled(device, &Vec::from_iter(by_row))?;
        (launch.dark, launch.per_flat) = (filled(device, &self.dark)?, filled(device, &self.per_flat)?);
        (launch.quads, launch.width) = (filled(device, &self.quads)?, self.width as u32);
        launch.pixels = device.allocate((2 * pixels).next_multiple_of(16))?;
        Ok(())
    }
}

/// Fails, saying why, unless this machine has a GPU. Gives the first one's name.
pub fn name() -> Result<String> {
    Cuda::open(0, 1)?.name()
}

/// Opens these GPUs. One that is named twice runs two kernels, each on half of it.
pub(super) fn open(ordinals: &[usize]) -> Result<Vec<Arc<dyn Device>>> {
    let kernels = |ordinal: usize| ordinals.iter().filter(|&&other| other == ordinal).count();
    ordinals.iter().map(|&ordinal| Ok(Arc::new(Cuda::open(ordinal, kernels(ordinal))?) as _)).collect()
}

/// One device's kernel.
struct Kernel {
    mailbox: Mailbox,
    launch: Launch,
    device: Arc<dyn Device>,
}

impl Kernel {
    /// Starts the kernel on `frame`, unless it is running. True if it was started.
    fn keep_running(&mut self, frame: u32) -> Result<bool> {
        let header = self.mailbox.header();
        if header.has_ended.load(Acquire) == 0 {
            return Ok(false);
        }
        self.device.wait()?;
        header.has_ended.store(0, Relaxed);
        self.launch.start = u64::from(frame) << 32;
        // SAFETY: the relay starts with its progress, and `build` sized the rest for this launch.
        unsafe {
            self.device.upload(self.launch.relay, &self.launch.start.to_ne_bytes())?;
            self.device.launch(&self.launch, layout::blocks(&self.launch))?;
        }
        Ok(true)
    }
}

struct Gpus {
    kernels: Vec<Kernel>,
    takes_pixels: bool,
    frame: u32,
    fed: usize,
    /// Which of the two buffers holds the matrix.
    buffer: u32,
}

/// Builds an engine that shares the rows of `matrix` among `devices`.
pub fn build(
    matrix: ArrayView2<f32>,
    plan: &EnginePlan,
    devices: Vec<Arc<dyn Device>>,
) -> Result<(Box<dyn Engine>, Stager)> {
    require!(!devices.is_empty(), "the list of GPUs is empty", "write `gpus = [0]`");
    let shape = matrix.dim();
    check_matrix(matrix, shape)?;
    let device_rows = shape.0.div_ceil(devices.len());
    let input_bytes = plan.pyramid.as_ref().map_or(4 * shape.1, |pyramid| 2 * pyramid.dark.len());
    // Allocating waits for running kernels, so it all comes first, the spare matrix included.
    let mut kernels = Vec::new();
    for (device, rows) in devices.into_iter().zip(matrix.axis_chunks_iter(Axis(0), device_rows)) {
        let mut launch = layout::allocate(&*device, rows.dim(), plan.precision, 2)?;
        launch.idle_ns = IDLE_TIME.as_nanos() as u64;
        layout::upload(&*device, &launch, 0, rows)?;
        plan.pyramid.as_ref().map(|pyramid| pyramid.upload(&*device, &mut launch)).transpose()?;
        let workers = layout::blocks(&launch) - 1;
        let mailbox = Mailbox::new(&*device, &mut launch, input_bytes, workers)?;
        mailbox.header().has_ended.store(1, Relaxed);
        kernels.push(Kernel { mailbox, launch, device });
    }
    let targets = Vec::from_iter(kernels.iter().map(|kernel| (Arc::clone(&kernel.device), kernel.launch)));
    let mut spare = 1;
    let stage = move |matrix: ArrayView2<f32>| {
        check_matrix(matrix, shape)?;
        for ((device, launch), rows) in targets.iter().zip(matrix.axis_chunks_iter(Axis(0), device_rows)) {
            layout::upload(&**device, launch, spare, rows)?;
        }
        spare ^= 1;
        Ok(Staged::default())
    };
    let engine = Gpus { kernels, takes_pixels: plan.pyramid.is_some(), frame: 0, fed: 0, buffer: 0 };
    Ok((Box::new(engine), Box::new(stage)))
}

impl Gpus {
    fn publish<T: bytemuck::Pod>(&mut self, values: &[T]) {
        for Kernel { mailbox, .. } in &mut self.kernels {
            mailbox.input.write(self.fed * size_of::<T>(), bytemuck::cast_slice(&values[self.fed..]));
            mailbox.header().progress.store(u64::from(self.frame) << 32 | values.len() as u64, Release);
        }
        self.fed = values.len();
    }
}

impl Engine for Gpus {
    fn begin(&mut self, law: Law, mut commands: &[f32]) {
        (self.frame, self.fed) = (self.frame.wrapping_add(1), 0);
        for Kernel { mailbox, launch, .. } in &mut self.kernels {
            mailbox.last_commands.write(0, commands.split_off(..launch.rows as usize).expect("a command a row"));
            let settings = [law.gain.to_bits(), law.leak.to_bits(), self.buffer];
            mailbox.header().settings.iter().zip(settings).for_each(|(place, value)| place.store(value, Relaxed));
        }
    }

    fn feed(&mut self, inputs: &[f32]) {
        if !self.takes_pixels {
            self.publish(inputs);
        }
    }

    fn feed_pixels(&mut self, pixels: &[u16], reference: &[f32]) {
        if self.takes_pixels {
            if self.fed == 0 {
                self.kernels.iter_mut().for_each(|kernel| kernel.mailbox.reference.write(0, reference));
            }
            self.publish(pixels);
        }
    }

    fn finish(&mut self, mut commands: &mut [f32]) -> Result<()> {
        let (start, mut has_started) = (Instant::now(), false);
        for kernel in &mut self.kernels {
            let own = commands.split_off_mut(..kernel.launch.rows as usize).expect("a command a row");
            let block_rows = kernel.launch.block_rows as usize;
            for (worker, commands) in own.chunks_mut(block_rows).enumerate() {
                while kernel.mailbox.finished()[worker].load(Acquire) != self.frame {
                    has_started |= kernel.keep_running(self.frame)?;
                    if start.elapsed() > PATIENCE[usize::from(has_started)] {
                        return Err(ControlError::failed("the GPU gave no commands", "it has hung, or is taken"));
                    }
                    std::hint::spin_loop();
                }
                kernel.mailbox.commands.read(worker * block_rows, commands);
            }
        }
        Ok(())
    }

    fn swap(&mut self, _: &mut Staged) {
        self.buffer ^= 1;
    }
}

impl Drop for Gpus {
    fn drop(&mut self) {
        self.kernels.iter().for_each(|kernel| kernel.mailbox.header().stop.store(1, Release));
        self.kernels.iter().for_each(|kernel| drop(kernel.device.wait()));
    }
}
