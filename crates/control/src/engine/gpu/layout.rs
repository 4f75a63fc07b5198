//! How a device's rows of the matrix lie in its memory.

use half::f16;
use ndarray::{ArrayView2, Axis};
use rayon::prelude::*;
use strehl_compute::matvec::Precision;
use strehl_compute::threads;

use super::device::{Address, Device, Launch};
use crate::error::{Result, require};

/// The size of `Relay` in `kernel.cu`.
const RELAY_BYTES: usize = 32;
/// The share of the cache that holds part of the matrix from frame to frame.
const KEPT_SHARE: f64 = 0.5;
/// Each row's largest 16-bit float, high in the range so that small ones stay normal.
const HALF_TOP: f32 = 32_768.0;

/// Allocates `buffers` matrices of this shape and their slopes, and describes them for the kernel.
pub(super) fn allocate(
    device: &dyn Device,
    (rows, columns): (usize, usize),
    precision: Precision,
    buffers: usize,
) -> Result<Launch> {
    let capacity = device.capacity();
    let block_rows = rows.div_ceil(capacity.blocks - 1).next_multiple_of(8);
    let most = (capacity.blocks - 1) * capacity.threads;
    require!(rows <= most, "one GPU of this kind takes {most} commands, not {rows}", "share them among more GPUs");
    let bytes = rows.next_multiple_of(block_rows) * columns * precision.bytes();
    let mut launch = Launch {
        relay: filled(device, &[0_u8; RELAY_BYTES])?,
        slopes: device.allocate((4 * columns).next_multiple_of(16))?,
        rows: rows as u32,
        columns: columns as u32,
        block_rows: block_rows as u32,
        kept_every: (bytes as f64 / (KEPT_SHARE * capacity.cache_bytes as f64)).ceil() as u32,
        is_half: u32::from(precision == Precision::F16),
        ..Launch::default()
    };
    for buffer in 0..buffers {
        (launch.matrices[buffer], launch.row_scales[buffer]) = (device.allocate(bytes)?, device.allocate(4 * rows)?);
    }
    Ok(launch)
}

/// The blocks to launch: the gateway and the workers.
pub(super) fn blocks(launch: &Launch) -> usize {
    1 + launch.rows.div_ceil(launch.block_rows) as usize
}

/// New device memory that holds `values`.
pub(super) fn filled<T: bytemuck::Pod>(device: &dyn Device, values: &[T]) -> Result<Address> {
    let address = device.allocate(size_of_val(values))?;
    // SAFETY: the allocation is of that size.
    unsafe { device.upload(address, bytemuck::cast_slice(values)) }?;
    Ok(address)
}

/// Writes `matrix` to a buffer that [`allocate`] made on `device`. Each block's rows are stored by columns.
pub(super) fn upload(device: &dyn Device, launch: &Launch, buffer: usize, matrix: ArrayView2<f32>) -> Result<()> {
    assert_eq!(matrix.dim(), (launch.rows as usize, launch.columns as usize));
    let height = launch.block_rows as usize;
    let upload_block = |(block, rows): (usize, ArrayView2<f32>)| {
        let top = |row: ndarray::ArrayView1<f32>| row.fold(1e-30_f32, |top, value| top.max(value.abs()));
        let scale = |row| if launch.is_half == 1 { top(row) / HALF_TOP } else { 1.0 };
        let scales = Vec::from_iter(rows.outer_iter().map(scale));
        let mut weights = vec![0.0; height * rows.ncols()];
        for (stored, column) in weights.chunks_mut(height).zip(rows.columns()) {
            stored.iter_mut().zip(column).zip(&scales).for_each(|((stored, weight), scale)| *stored = weight / scale);
        }
        let halves: Vec<u16>;
        let bytes: &[u8] = if launch.is_half == 1 {
            halves = weights.iter().map(|&weight| f16::from_f32(weight).to_bits()).collect();
            bytemuck::cast_slice(&halves)
        } else {
            bytemuck::cast_slice(&weights)
        };
        // SAFETY: `allocate` made room for every block and every row's scale.
        unsafe {
            device.upload(launch.matrices[buffer] + (block * bytes.len()) as u64, bytes)?;
            device.upload(launch.row_scales[buffer] + (4 * block * height) as u64, bytemuck::cast_slice(&scales))
        }
    };
    let blocks = Vec::from_iter(matrix.axis_chunks_iter(Axis(0), height));
    threads::install(|| blocks.into_par_iter().enumerate().try_for_each(upload_block))
}
