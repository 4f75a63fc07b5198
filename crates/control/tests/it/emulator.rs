//! A device that runs the CUDA kernel's own source on CPU threads.
//!
//! It checks indexing and hand-over, not a GPU's memory ordering or speed.
#![allow(unsafe_code, reason = "it calls C++, and stands for raw device memory")]

use std::process::Command;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, Mutex};
use std::thread::{self, JoinHandle};

use libloading::Library;
use strehl_control::ControlError;
use strehl_control::engine::gpu::{Address, Capacity, Device, Launch};

const CAPACITY: Capacity = Capacity { blocks: 4, threads: 16, cache_bytes: 1 << 14 };

static KERNEL: LazyLock<Library> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let (source, library) =
        (concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/threads.hpp"), folder.path().join("kernel.so"));
    let options = "-std=c++20 -O1 -fno-strict-aliasing -shared -fPIC -pthread -x c++".split(' ');
    assert!(Command::new("c++").args(options).arg(source).arg("-o").arg(&library).status().unwrap().success());
    // SAFETY: the library runs no code as it loads.
    unsafe { Library::new(&library) }.unwrap()
});

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line(#[expect(dead_code, reason = "only the kernel reads it")] [u8; 64]);

#[derive(Default)]
pub struct Emulator {
    kernel: Mutex<Option<JoinHandle<()>>>,
    pub launches: AtomicUsize,
}

/// It is never freed: the tests' matrices are small.
fn memory(bytes: usize, filling: u8) -> NonNull<u8> {
    NonNull::from(vec![Line([filling; 64]); bytes.div_ceil(64)].leak()).cast()
}

impl Emulator {
    pub fn is_running(&self) -> bool {
        self.kernel.lock().unwrap().as_ref().is_some_and(|kernel| !kernel.is_finished())
    }
}

// SAFETY: `memory` is aligned, large enough, and lives for ever.
unsafe impl Device for Emulator {
    fn capacity(&self) -> Capacity {
        CAPACITY
    }

    /// Full of NaNs, so that reading what was never written shows.
    fn allocate(&self, bytes: usize) -> Result<Address, ControlError> {
        Ok(memory(bytes, 0xFF).as_ptr() as Address)
    }

    fn map(&self, bytes: usize) -> Result<(NonNull<u8>, Address), ControlError> {
        let host = memory(bytes, 0);
        Ok((host, host.as_ptr() as Address))
    }

    unsafe fn upload(&self, to: Address, bytes: &[u8]) -> Result<(), ControlError> {
        // SAFETY: the caller vouches for `to`.
        unsafe { (to as *mut u8).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Ok(())
    }

    unsafe fn launch(&self, &launch: &Launch, blocks: usize) -> Result<(), ControlError> {
        self.launches.fetch_add(1, Ordering::Relaxed);
        // SAFETY: that is the signature of `run` in threads.hpp.
        let run = *unsafe { KERNEL.get::<extern "C" fn(&Launch, u32, u32)>(b"run") }.unwrap();
        *self.kernel.lock().unwrap() =
            Some(thread::spawn(move || run(&launch, blocks as u32, CAPACITY.threads as u32)));
        Ok(())
    }

    fn wait(&self) -> Result<(), ControlError> {
        self.kernel.lock().unwrap().take().into_iter().for_each(|kernel| kernel.join().unwrap());
        Ok(())
    }
}
