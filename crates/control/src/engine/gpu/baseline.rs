//! The usual way to use a GPU, for comparison: copy the slopes in, launch, copy the commands out.

use cudarc::cublas::{result as cublas, sys as cublas_sys};
use cudarc::driver::{result as driver, sys};
use ndarray::ArrayView2;
use strehl_compute::matvec::Precision;

use super::cuda::Cuda;
use super::device::{Address, Device, Launch};
use super::layout::{self, filled};
use super::mailbox::Mailbox;
use crate::engine::Law;
use crate::error::{ControlError, Result, require};

/// What is launched.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Routine {
    /// The persistent kernel's own product.
    Own(Precision),
    /// cuBLAS's `sgemv`.
    Cublas,
}

enum Call {
    Own(sys::CUfunction),
    Cublas(cublas_sys::cublasHandle_t, Address),
}

pub(crate) struct Baseline {
    call: Call,
    law: Law,
    launch: Launch,
    /// Its buffers serve as pinned memory, which copies fastest.
    pinned: Mailbox,
    device: Cuda,
}

fn failure(error: cublas::CublasError) -> ControlError {
    ControlError::failed("cuBLAS reports", error)
}

impl Baseline {
    pub fn new(matrix: ArrayView2<f32>, law: Law, routine: Routine) -> Result<Self> {
        let (device, (rows, columns)) = (Cuda::open(0, 1)?, matrix.dim());
        let mut launch;
        let call = if let Routine::Own(precision) = routine {
            launch = layout::allocate(&device, matrix.dim(), precision, 1)?;
            layout::upload(&device, &launch, 0, matrix)?;
            launch.relay = filled(&device, &[0.0, 0.0, 0.0, 0.0, law.gain, law.leak, 0.0, 0.0])?;
            Call::Own(device.function(c"once")?)
        } else {
            // SAFETY: this only loads the library.
            let has_cublas = unsafe { cublas_sys::is_culib_present() };
            require!(has_cublas, "cuBLAS was not found", "put libcublas on the library path");
            launch = layout::allocate(&device, matrix.dim(), Precision::F32, 0)?;
            let weights = filled(&device, matrix.as_standard_layout().as_slice().expect("made by rows"))?;
            let handle = cublas::create_handle().map_err(failure)?;
            // SAFETY: the handle and the stream are of this context.
            unsafe { cublas::set_stream(handle, device.streams[0].cast()) }.map_err(failure)?;
            Call::Cublas(handle, weights)
        };
        let pinned = Mailbox::new(&device, &mut launch, 4 * columns, 0)?;
        launch.commands = filled(&device, &vec![0.0_f32; rows])?;
        launch.last_commands = launch.commands;
        Ok(Self { call, law, launch, pinned, device })
    }

    /// One frame of the law, whose state stays on the GPU.
    pub fn step(&mut self, slopes: &[f32], commands: &mut [f32]) -> Result<()> {
        let (mut launch, stream) = (self.launch, self.device.streams[0]);
        assert_eq!((commands.len(), slopes.len()), (launch.rows as usize, launch.columns as usize));
        self.pinned.input.write(0, bytemuck::cast_slice(slopes));
        // SAFETY: `new` sized every buffer for this shape, and all is waited for before it is read.
        unsafe {
            sys::cuMemcpyHtoDAsync_v2(launch.slopes, self.pinned.input.pointer(), 4 * slopes.len(), stream).result()?;
            match self.call {
                Call::Own(function) => {
                    let grid = (layout::blocks(&launch) as u32, 1, 1);
                    let block = (self.device.capacity().threads as u32, 1, 1);
                    driver::launch_kernel(function, grid, block, 0, stream, &mut [(&raw mut launch).cast()])?;
                }
                // cuBLAS stores by columns, so it sees the transpose.
                Call::Cublas(handle, weights) => cublas::sgemv(
                    handle,
                    cublas_sys::cublasOperation_t::CUBLAS_OP_T,
                    launch.columns as i32,
                    launch.rows as i32,
                    &-self.law.gain,
                    weights as _,
                    launch.columns as i32,
                    launch.slopes as _,
                    1,
                    &(1.0 - self.law.leak),
                    launch.commands as _,
                    1,
                )
                .map_err(failure)?,
            }
            let (to, bytes) = (self.pinned.commands.pointer(), 4 * commands.len());
            sys::cuMemcpyDtoHAsync_v2(to, launch.commands, bytes, stream).result()?;
            driver::stream::synchronize(stream)?;
        }
        self.pinned.commands.read(0, commands);
        Ok(())
    }
}

impl Drop for Baseline {
    fn drop(&mut self) {
        if let Call::Cublas(handle, _) = self.call {
            // SAFETY: it is destroyed once, before its context.
            let _ = unsafe { cublas::destroy_handle(handle) };
        }
    }
}
