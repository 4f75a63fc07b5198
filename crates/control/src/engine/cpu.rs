//! The engine on the CPU. Threads share the matrix's rows.
//!
//! A share belongs to whoever claims it, and the caller finishes any that its helper has not
//! reached. So a helper that sleeps, or did not survive a `fork`, costs only its part of the speed.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use ndarray::{ArrayView2, Axis};
use rayon::prelude::*;
use strehl_compute::matvec::Packed;
use strehl_compute::simd::{Aligned, MAX_LANES};
use strehl_compute::{InstructionSet, dispatch, threads};

use super::{Engine, EnginePlan, Law, Staged, Stager, check_matrix};
use crate::cores;
use crate::error::{ControlError, Result};

/// Handing over less than this costs as much as multiplying it.
const LEAST_SHARE_BYTES: usize = 1 << 20;

/// One thread's rows.
struct Share {
    matrix: Packed,
    sums: Aligned,
    frame: u32,
    /// The columns that `sums` holds.
    done: usize,
}

impl Share {
    fn advance(&mut self, instructions: InstructionSet, frame: u32, inputs: &[f32]) {
        if self.frame != frame {
            self.sums.fill(0.0);
            (self.frame, self.done) = (frame, 0);
        }
        self.done = self.matrix.multiply_add(instructions, self.done, inputs, &mut self.sums);
    }
}

/// Keeps what one core writes off the cache lines that another reads.
#[repr(align(128))]
struct Apart<T>(T);

struct Board {
    /// The frame's number, over the number of its inputs so far.
    progress: Apart<AtomicU64>,
    inputs: Vec<AtomicU32>,
    /// Only ever tried, never waited on.
    shares: Vec<Apart<Mutex<Share>>>,
    is_over: AtomicBool,
}

impl Board {
    fn claim(&self, share: usize) -> MutexGuard<'_, Share> {
        let mut tries = 0_u32;
        loop {
            match self.shares[share].0.try_lock() {
                Ok(share) => return share,
                // Its helper may be waiting for this very core.
                Err(_) if tries > 1000 => thread::yield_now(),
                Err(_) => std::hint::spin_loop(),
            }
            tries = tries.saturating_add(1);
        }
    }

    fn help(&self, share: usize, polling: Duration) {
        let (instructions, mut inputs) = (InstructionSet::best(), Vec::with_capacity(self.inputs.len()));
        let (mut seen, mut last_work) = (0, Instant::now());
        while !self.is_over.load(Ordering::Relaxed) {
            let progress = self.progress.0.load(Ordering::Acquire);
            if progress == seen || share >= threads::threads() {
                if last_work.elapsed() < polling {
                    std::hint::spin_loop()
                } else {
                    thread::park()
                }
                continue;
            }
            if progress >> 32 != seen >> 32 {
                inputs.clear();
            }
            let news = &self.inputs[inputs.len()..progress as u32 as usize];
            inputs.extend(news.iter().map(|input| f32::from_bits(input.load(Ordering::Relaxed))));
            let (frame, claim) = ((progress >> 32) as u32, self.shares[share].0.try_lock());
            // The caller may have gone on to a later frame, and done this share of it.
            if let Some(mut share) = claim.ok().filter(|share| frame.wrapping_sub(share.frame) as i32 >= 0) {
                share.advance(instructions, frame, &inputs);
            }
            (seen, last_work) = (progress, Instant::now());
        }
    }
}

struct Cpu {
    board: Arc<Board>,
    helpers: Vec<Thread>,
    instructions: InstructionSet,
    share_rows: usize,
    law: Law,
    frame: u32,
    inputs: Vec<f32>,
}

pub(super) fn build(matrix: ArrayView2<f32>, plan: &EnginePlan) -> Result<(Box<dyn Engine>, Stager)> {
    let (shape, precision, breaks) = (matrix.dim(), plan.precision, plan.breaks.clone());
    let wanted = (matrix.len() * precision.bytes() / LEAST_SHARE_BYTES).clamp(1, 1 + plan.helpers.len());
    let share_rows = shape.0.div_ceil(wanted).next_multiple_of(MAX_LANES);
    let stage = move |matrix: ArrayView2<f32>| {
        check_matrix(matrix, shape)?;
        let parts = Vec::from_iter(matrix.axis_chunks_iter(Axis(0), share_rows));
        let packed: std::io::Result<_> =
            threads::install(|| parts.into_par_iter().map(|rows| Packed::new(rows, &breaks, precision)).collect());
        packed.map(Staged).map_err(|error| ControlError::failed("no memory for the matrix", error))
    };
    let shares = stage(matrix)?.0.into_iter().map(|matrix| Share { sums: matrix.sums(), matrix, frame: 0, done: 0 });
    let board = Arc::new(Board {
        progress: Apart(AtomicU64::new(0)),
        inputs: (0..shape.1).map(|_| AtomicU32::new(0)).collect(),
        shares: shares.map(|share| Apart(Mutex::new(share))).collect(),
        is_over: AtomicBool::new(false),
    });
    let helpers = (1..board.shares.len()).zip(&plan.helpers).map(|(share, &core)| {
        let (board, polling) = (Arc::clone(&board), plan.polling);
        Ok(cores::spawn("strehl-matrix", core, move || board.help(share, polling))?.thread().clone())
    });
    let engine = Cpu {
        helpers: helpers.collect::<Result<_>>()?,
        board,
        instructions: InstructionSet::best(),
        share_rows,
        law: Law { gain: 0.0, leak: 0.0 },
        frame: 0,
        inputs: Vec::with_capacity(shape.1),
    };
    Ok((Box::new(engine), Box::new(stage)))
}

impl Engine for Cpu {
    fn begin(&mut self, law: Law, _: &[f32]) {
        (self.law, self.frame) = (law, self.frame.wrapping_add(1));
        self.inputs.clear();
    }

    fn feed(&mut self, inputs: &[f32]) {
        let (board, fed) = (&*self.board, self.inputs.len());
        self.inputs.extend_from_slice(&inputs[fed..]);
        if !self.helpers.is_empty() {
            for (posted, input) in board.inputs[fed..].iter().zip(&inputs[fed..]) {
                posted.store(input.to_bits(), Ordering::Relaxed);
            }
            board.progress.0.store(u64::from(self.frame) << 32 | inputs.len() as u64, Ordering::Release);
            self.helpers.iter().take(threads::threads() - 1).for_each(Thread::unpark);
        }
        board.claim(0).advance(self.instructions, self.frame, inputs);
    }

    fn finish(&mut self, commands: &mut [f32]) -> Result<()> {
        let Law { gain, leak } = self.law;
        for (share, commands) in commands.chunks_mut(self.share_rows).enumerate() {
            let mut share = self.board.claim(share);
            share.advance(self.instructions, self.frame, &self.inputs);
            dispatch(
                #[inline(always)]
                || {
                    for (command, sum) in commands.iter_mut().zip(share.sums.iter()) {
                        *command = (1.0 - leak) * *command - gain * sum;
                    }
                },
            );
        }
        Ok(())
    }

    fn swap(&mut self, staged: &mut Staged) {
        for (share, matrix) in staged.0.iter_mut().enumerate() {
            std::mem::swap(&mut self.board.claim(share).matrix, matrix);
        }
    }
}

impl Drop for Cpu {
    fn drop(&mut self) {
        self.board.is_over.store(true, Ordering::Relaxed);
        self.helpers.iter().for_each(Thread::unpark);
    }
}
