//! An NVIDIA GPU, through the driver that is found at run time.

use std::ffi::{CStr, CString};
use std::ptr::NonNull;
use std::sync::Mutex;

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute};
use cudarc::driver::{DriverError, result as driver};

use super::device::{Address, Capacity, Device, Launch};
use crate::error::{ControlError, Result, require};

/// `kernel.cu` compiled by `scripts/kernel.py`. The driver turns it into each GPU's own code.
const PTX: &str = include_str!("kernel.ptx");
const THREADS: u32 = 1024;

pub(super) struct Cuda {
    device: sys::CUdevice,
    context: sys::CUcontext,
    module: sys::CUmodule,
    /// The kernel's stream, and the one that uploads beside it.
    pub streams: [sys::CUstream; 2],
    capacity: Capacity,
    allocations: Mutex<Vec<Address>>,
    mappings: Mutex<Vec<NonNull<u8>>>,
}

// SAFETY: the driver's handles may be used from any thread that has made the context current.
unsafe impl Send for Cuda {}
// SAFETY: as above, and the driver's calls are thread-safe.
unsafe impl Sync for Cuda {}

impl From<DriverError> for ControlError {
    fn from(error: DriverError) -> Self {
        Self::failed("the NVIDIA driver reports", error.error_string().unwrap_or(c"an unknown error").to_string_lossy())
    }
}

/// The number of GPUs, which is at least one.
pub(super) fn count() -> Result<usize> {
    // SAFETY: this only loads the driver's library. Every other call would panic without it.
    let has_driver = unsafe { sys::is_culib_present() };
    require!(has_driver, "no NVIDIA driver was found", "install version 525 or later, or use the cpu back end");
    let count = driver::init().and_then(|()| driver::device::get_count()).unwrap_or(0);
    require!(count > 0, "the NVIDIA driver finds no GPU", "check `nvidia-smi`, or use the cpu back end");
    Ok(count as usize)
}

impl Cuda {
    /// Opens GPU number `ordinal`, for one of the `kernels` that will share it.
    pub fn open(ordinal: usize, kernels: usize) -> Result<Self> {
        let count = count()?;
        require!(ordinal < count, "there is no GPU {ordinal}", "this machine has {count}, numbered from 0");
        let device = driver::device::get(ordinal as i32)?;
        // SAFETY: the driver gave this device.
        let attribute = |which| unsafe { driver::device::get_attribute(device, which) }.map(|value| value as usize);
        let major = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        require!(
            (major, minor) >= (7, 5),
            "GPU {ordinal} has compute capability {major}.{minor}",
            "7.5 (Turing) or later is needed; or use the cpu back end",
        );
        let capacity = Capacity {
            blocks: (attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? / kernels).max(2),
            threads: THREADS as usize,
            cache_bytes: attribute(Attribute::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)? / kernels,
        };
        let ptx = CString::new(PTX).expect("PTX is text");
        // SAFETY: the context is current before it is used, and the PTX ends in a zero.
        let (context, module) = unsafe {
            let context = driver::primary_ctx::retain(device)?;
            driver::ctx::set_current(context)?;
            (context, driver::module::load_data(ptx.as_ptr().cast())?)
        };
        let stream = || driver::stream::create(driver::stream::StreamKind::NonBlocking);
        let (streams, allocations, mappings) = ([stream()?, stream()?], Mutex::default(), Mutex::default());
        let cuda = Self { device, context, module, streams, capacity, allocations, mappings };
        // The driver loads a kernel at its first use, and would then wait for any that is running.
        cuda.function(c"persistent")?;
        Ok(cuda)
    }

    pub fn name(&self) -> Result<String> {
        Ok(driver::device::get_name(self.device)?)
    }

    /// Makes the context current on this thread.
    pub fn enter(&self) -> Result<()> {
        // SAFETY: the context is retained until `self` is dropped.
        Ok(unsafe { driver::ctx::set_current(self.context) }?)
    }

    pub fn function(&self, name: &CStr) -> Result<sys::CUfunction> {
        self.enter()?;
        // SAFETY: the module is loaded until `self` is dropped.
        Ok(unsafe { driver::module::get_function(self.module, name.into()) }?)
    }
}

// SAFETY: the driver aligns to 256 bytes or more, and only `drop` frees.
unsafe impl Device for Cuda {
    fn capacity(&self) -> Capacity {
        self.capacity
    }

    fn allocate(&self, bytes: usize) -> Result<Address> {
        self.enter()?;
        // SAFETY: the memory is only handed on as an address.
        let address = unsafe { driver::malloc_sync(bytes) }.map_err(|_| {
            let cause = format_args!("the GPU has no room for {} MB more; it holds a matrix and a spare", bytes >> 20);
            ControlError::input(cause, "use precision f16, more GPUs or more nodes")
        })?;
        self.allocations.lock().expect("pushing does not panic").push(address);
        Ok(address)
    }

    fn map(&self, bytes: usize) -> Result<(NonNull<u8>, Address)> {
        self.enter()?;
        let mut address = 0;
        // SAFETY: the driver gives `bytes` bytes, which are zeroed before anything reads them.
        let host = unsafe {
            let host = driver::malloc_host(bytes, sys::CU_MEMHOSTALLOC_DEVICEMAP)?;
            host.cast::<u8>().write_bytes(0, bytes);
            sys::cuMemHostGetDevicePointer_v2(&raw mut address, host, 0).result()?;
            NonNull::new(host.cast()).expect("the driver reported success")
        };
        self.mappings.lock().expect("pushing does not panic").push(host);
        Ok((host, address))
    }

    unsafe fn upload(&self, to: Address, bytes: &[u8]) -> Result<()> {
        self.enter()?;
        // SAFETY: the caller vouches for `to`, and `bytes` outlives the copy.
        unsafe {
            driver::memcpy_htod_async(to, bytes, self.streams[1])?;
            Ok(driver::stream::synchronize(self.streams[1])?)
        }
    }

    unsafe fn launch(&self, launch: &Launch, blocks: usize) -> Result<()> {
        let (function, mut launch) = (self.function(c"persistent")?, *launch);
        let (grid, block, arguments) = ((blocks as u32, 1, 1), (THREADS, 1, 1), &mut [(&raw mut launch).cast()]);
        // SAFETY: the kernel takes one `Launch`, for which the caller vouches. A cooperative launch
        // runs all blocks at once or none, so none waits for one that has not started.
        Ok(unsafe { driver::launch_cooperative_kernel(function, grid, block, 0, self.streams[0], arguments) }?)
    }

    fn wait(&self) -> Result<()> {
        self.enter()?;
        // SAFETY: the stream lives until `self` is dropped.
        Ok(unsafe { driver::stream::synchronize(self.streams[0]) }?)
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        // Errors are those of a lost context, whose resources are gone anyway.
        let _ = self.wait();
        // SAFETY: no kernel runs, and each resource is freed once.
        unsafe {
            for &address in self.allocations.get_mut().into_iter().flatten().map(|address| &*address) {
                let _ = driver::free_sync(address);
            }
            for host in self.mappings.get_mut().into_iter().flatten() {
                let _ = driver::free_host(host.as_ptr().cast());
            }
            let _ = self.streams.map(|stream| driver::stream::destroy(stream));
            let _ = driver::module::unload(self.module);
            let _ = driver::primary_ctx::release(self.device);
        }
    }
}
