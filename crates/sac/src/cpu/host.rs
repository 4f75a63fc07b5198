//! What compiled code calls back: memory, messages and threads. The types mirror `runtime.h`.
#![expect(unsafe_code)]

use std::alloc::{self, Layout};
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::{Mutex, OnceLock};

use rayon::prelude::*;

use crate::graph::{Grid, count};
use crate::{Arguments, Dtype, Error, Program, Tensor};

/// The bytes before each array's data, which start with the block's size. Blocks are aligned to it.
const HEADER: usize = 64;
/// Freed blocks of these sizes are kept for the next run, since a fresh page costs more than filtering it.
const POOLED: std::ops::Range<usize> = 1 << 16..1 << 26;
const POOL_BLOCKS: usize = 12;
/// Each kept block's address and size, the oldest first. It is only ever tried, so a `fork` cannot leave it locked.
static POOL: Mutex<Vec<(usize, usize)>> = Mutex::new(Vec::new());

extern "C" fn allocate(bytes: usize) -> *mut u8 {
    if POOLED.contains(&bytes)
        && let Ok(mut pool) = POOL.try_lock()
        && let Some(at) = pool.iter().rposition(|&(_, size)| size == bytes)
    {
        return std::ptr::with_exposed_provenance_mut(pool.remove(at).0);
    }
    // SAFETY: the size includes the header, so it is not zero.
    Layout::from_size_align(bytes, HEADER).map_or(null_mut(), |layout| unsafe { alloc::alloc(layout) })
}

/// # Safety
/// `block` must have come from [`allocate`] with this size, and not be used again.
unsafe extern "C" fn release(mut block: *mut u8, mut bytes: usize) {
    if POOLED.contains(&bytes)
        && let Ok(mut pool) = POOL.try_lock()
    {
        pool.push((block.expose_provenance(), bytes));
        if pool.len() <= POOL_BLOCKS {
            return;
        }
        let (address, size) = pool.remove(0);
        (block, bytes) = (std::ptr::with_exposed_provenance_mut(address), size);
    }
    // SAFETY: it was allocated with this layout.
    unsafe { alloc::dealloc(block, Layout::from_size_align_unchecked(bytes, HEADER)) }
}

/// An array's data, after its header.
#[derive(Debug)]
pub(crate) struct Block(*mut u8);

// SAFETY: it owns its memory, and gives only shared access to it.
unsafe impl Send for Block {}
// SAFETY: as above.
unsafe impl Sync for Block {}

impl Block {
    pub fn copy_of(bytes: &[u8]) -> Self {
        let block = allocate(bytes.len() + HEADER);
        assert!(!block.is_null(), "there is memory for a copy of an argument");
        // SAFETY: the block is aligned, and has room for the header and the bytes.
        unsafe {
            block.cast::<usize>().write(bytes.len() + HEADER);
            block.add(HEADER).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            Self(block.add(HEADER))
        }
    }

    /// `length` is that of the array that was written to it.
    pub fn bytes(&self, length: usize) -> &[u8] {
        // SAFETY: those bytes were initialised, and live as long as the block.
        unsafe { std::slice::from_raw_parts(self.0, length) }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: the header holds the size that the block was allocated with.
        unsafe { release(self.0.sub(HEADER), self.0.sub(HEADER).cast::<usize>().read()) }
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct Array {
    data: *mut u8,
    extent: [usize; 16],
}

#[repr(C)]
struct Shown {
    array: Array,
    rank: c_int,
    bytes: c_int,
    kind: c_int,
}

type Task = unsafe extern "C" fn(*mut c_void, c_int);
pub(super) type Entry = unsafe extern "C" fn(*const c_void, *const Array, *mut Array) -> c_int;

#[repr(C)]
struct Host<'a> {
    allocate: extern "C" fn(usize) -> *mut u8,
    release: unsafe extern "C" fn(*mut u8, usize),
    report: unsafe extern "C" fn(&Host, c_int, c_int, *const Shown),
    parallel: unsafe extern "C" fn(c_int, Task, *mut c_void),
    threads: usize,
    grain: usize,
    // C sees none of the rest.
    program: &'a Program,
    fault: OnceLock<String>,
}

unsafe extern "C" fn report(host: &Host, site: c_int, values: c_int, shown: *const Shown) {
    let grid = |at| {
        // SAFETY: C passes that many values.
        let Shown { array, rank, bytes, kind } = unsafe { &*shown.add(at) };
        let (shape, dtype) =
            (array.extent[..*rank as usize].to_vec(), Dtype { class: char::from(*kind as u8), bytes: *bytes as usize });
        // SAFETY: each has the data that its shape and type call for.
        let data = unsafe { std::slice::from_raw_parts(array.data, count(&shape) * dtype.bytes) };
        Grid { shape, items: data.chunks(dtype.bytes).map(|bytes| dtype.number(bytes)).collect() }
    };
    let values = Vec::from_iter((0..values as usize).map(grid));
    match usize::try_from(site) {
        Ok(site) if host.program.sites[site].help.is_none() => host.program.print(site, &values),
        Ok(site) => drop(host.fault.set(host.program.fault(site, &values))),
        Err(_) => {}
    }
}

unsafe extern "C" fn parallel(tasks: c_int, task: Task, job: *mut c_void) {
    let job = job.expose_provenance();
    // SAFETY: the tasks of a job write to separate memory, and the job outlives this call.
    (0..tasks).into_par_iter().for_each(|index| unsafe { task(std::ptr::with_exposed_provenance_mut(job), index) });
}

/// # Safety
/// `entry` must have been compiled from `program`.
pub(super) unsafe fn call(
    entry: Entry,
    program: &Program,
    arguments: &Arguments,
    threads: usize,
    grain: usize,
) -> Result<Vec<Tensor<'static>>, Error> {
    program.accept(arguments)?;
    let array = |part: &Tensor| Array {
        data: part.bytes().as_ptr().cast_mut(),
        extent: std::array::from_fn(|at| part.shape().get(at).copied().unwrap_or(0)),
    };
    let inputs = Vec::from_iter(arguments.parts.iter().map(array));
    let mut outputs = vec![Array { data: null_mut(), extent: [0; 16] }; 2 * program.results.len()];
    let host = Host { allocate, release, report, parallel, threads, grain, program, fault: OnceLock::new() };
    // SAFETY: the arguments are aligned and within the program's types, it only reads them, and its results have room.
    if unsafe { entry((&raw const host).cast(), inputs.as_ptr(), outputs.as_mut_ptr()) } != 0 {
        return Err(Error::Run(
            host.fault.into_inner().unwrap_or("the program ran out of memory\nhelp: use smaller arrays".into()),
        ));
    }
    Ok(program.gather(|dtype, rank| {
        let Array { data, extent } = outputs.remove(0);
        Tensor::native(dtype, extent[..rank].into(), Block(data))
    }))
}
