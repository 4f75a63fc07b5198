//! The mapped memory through which the host and a running kernel talk.

use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, AtomicU64};

use super::device::{Device, Launch};
use crate::error::Result;

/// The twin of `Mailbox` in `kernel.cu`.
#[repr(C)]
pub(super) struct Header {
    pub progress: AtomicU64,
    pub stop: AtomicU64,
    pub settings: [AtomicU32; 4],
    pub has_ended: AtomicU32,
}

/// Values that the kernel reads or writes when a counter says so. Valid while their device lives.
pub(super) struct Mapped<T>(NonNull<T>, usize);

// SAFETY: it is the only handle on the host to its memory.
unsafe impl<T: Send> Send for Mapped<T> {}

impl<T> Mapped<T> {
    /// `len` zeros, padded for the kernel's 16-byte reads. Writes their address to `address`.
    fn new(device: &dyn Device, len: usize, address: &mut u64) -> Result<Self> {
        let host;
        (host, *address) = device.map((len * size_of::<T>()).max(1).next_multiple_of(16))?;
        Ok(Self(host.cast(), len))
    }

    pub fn pointer(&self) -> *mut std::ffi::c_void {
        self.0.as_ptr().cast()
    }
}

impl<T: bytemuck::Pod> Mapped<T> {
    pub fn write(&mut self, first: usize, values: &[T]) {
        assert!(first + values.len() <= self.1);
        // SAFETY: within the mapping. A kernel that reads meanwhile is on a dropped frame.
        unsafe { self.0.add(first).as_ptr().copy_from_nonoverlapping(values.as_ptr(), values.len()) };
    }

    pub fn read(&self, first: usize, values: &mut [T]) {
        assert!(first + values.len() <= self.1);
        // SAFETY: within the mapping, and any bits are a `T`.
        unsafe { self.0.add(first).as_ptr().copy_to_nonoverlapping(values.as_mut_ptr(), values.len()) };
    }
}

pub(super) struct Mailbox {
    header: Mapped<Header>,
    finished: Mapped<AtomicU32>,
    pub input: Mapped<u8>,
    pub reference: Mapped<f32>,
    pub last_commands: Mapped<f32>,
    pub commands: Mapped<f32>,
}

impl Mailbox {
    /// Maps the buffers, and tells `launch` of them.
    pub fn new(device: &dyn Device, launch: &mut Launch, input_bytes: usize, workers: usize) -> Result<Self> {
        Ok(Self {
            header: Mapped::new(device, 1, &mut launch.mailbox)?,
            finished: Mapped::new(device, workers, &mut launch.finished)?,
            input: Mapped::new(device, input_bytes, &mut launch.input)?,
            reference: Mapped::new(device, launch.columns as usize, &mut launch.reference)?,
            last_commands: Mapped::new(device, launch.rows as usize, &mut launch.last_commands)?,
            commands: Mapped::new(device, launch.rows as usize, &mut launch.commands)?,
        })
    }

    pub fn header(&self) -> &Header {
        // SAFETY: mapped and zeroed, and all its fields are atomic.
        unsafe { self.header.0.as_ref() }
    }

    /// Each worker's last whole frame.
    pub fn finished(&self) -> &[AtomicU32] {
        // SAFETY: as for the header.
        unsafe { NonNull::slice_from_raw_parts(self.finished.0, self.finished.1).as_ref() }
    }
}
