//! What the persistent kernel needs of the thing that it runs on.

use std::ptr::NonNull;

use crate::error::Result;

/// An address in a device's memory.
pub type Address = u64;

/// The kernel's argument: the twin of `Launch` in `kernel.cu`, which describes the fields.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Launch {
    pub(super) mailbox: Address,
    pub(super) input: Address,
    pub(super) reference: Address,
    pub(super) last_commands: Address,
    pub(super) commands: Address,
    pub(super) finished: Address,
    pub(super) relay: Address,
    pub(super) slopes: Address,
    pub(super) matrices: [Address; 2],
    pub(super) row_scales: [Address; 2],
    pub(super) pixels: Address,
    pub(super) dark: Address,
    pub(super) per_flat: Address,
    pub(super) quads: Address,
    pub(super) pairs_by_row: Address,
    pub(super) start: u64,
    pub(super) idle_ns: u64,
    pub(super) rows: u32,
    pub(super) columns: u32,
    pub(super) block_rows: u32,
    pub(super) kept_every: u32,
    pub(super) width: u32,
    pub(super) is_half: u32,
}

/// How much of the kernel a device holds at once.
#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    /// Blocks that run side by side; at least two.
    pub blocks: usize,
    /// Threads in each: a multiple of 8, up to 1024.
    pub threads: usize,
    /// The size of its last cache.
    pub cache_bytes: usize,
}

/// A GPU, or anything else that runs `kernel.cu`.
///
/// # Safety
/// Memory must be of the size asked for, aligned to 64 bytes, and live as long as the device.
pub unsafe trait Device: Send + Sync {
    /// Its size.
    fn capacity(&self) -> Capacity;
    /// Memory of the device's own.
    fn allocate(&self, bytes: usize) -> Result<Address>;
    /// Zeroed memory of the host's, and the address at which the device sees it.
    fn map(&self, bytes: usize) -> Result<(NonNull<u8>, Address)>;
    /// Copies to the device, even while the kernel runs, and waits for the copy.
    ///
    /// # Safety
    /// The bytes must fit in one allocation.
    unsafe fn upload(&self, to: Address, bytes: &[u8]) -> Result<()>;
    /// Starts the persistent kernel.
    ///
    /// # Safety
    /// The addresses must be this device's, with the sizes that the counts imply, and no kernel may be running.
    unsafe fn launch(&self, launch: &Launch, blocks: usize) -> Result<()>;
    /// Waits until no kernel runs.
    fn wait(&self) -> Result<()>;
}
