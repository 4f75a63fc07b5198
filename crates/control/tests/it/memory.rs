//! The real-time thread neither allocates nor frees.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use ndarray::Array2;
use strehl_control::config::{LoopFile, Numbers};
use strehl_control::{Change, Loop, Operator, RunOptions, State};

/// Calls from the loop's own thread.
static CALLS: AtomicUsize = AtomicUsize::new(0);
static IS_COUNTING: AtomicBool = AtomicBool::new(false);

struct Counting;

#[allow(unsafe_code, reason = "a thread's name must be read without allocating")]
fn count() {
    let mut name = [0_u8; 16];
    // SAFETY: the call writes at most 16 bytes.
    if IS_COUNTING.load(Relaxed) && unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) } == 0 {
        CALLS.fetch_add(usize::from(name.starts_with(b"strehl-loop")), Relaxed);
    }
}

#[allow(unsafe_code, reason = "an allocator cannot be written without it")]
// SAFETY: every call goes on to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count();
        // SAFETY: the caller's promises hold for `System` too.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count();
        // SAFETY: `alloc` took the pointer from `System`.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn the_loop_allocates_nothing_through_changes_faults_and_recording() {
    let folder = tempfile::tempdir().unwrap();
    let sensors = [("shack-hartmann", "f32"), ("pyramid", "f16")].map(|(kind, precision)| {
        format!(
            "loop = {{ port = 0 }}
            sensors = [{{ kind = '{kind}', subapertures = 8 }}]
            mirrors = [{{ across = 7, unit = 'um', stroke = 3.0, slew = 0.3, neighbour_difference = 0.6 }}]
            control = {{ pseudo_open_loop = true, precision = '{precision}' }}
            safety = {{ hold_ms = 5, most_clipped = 0.5, stale_ms = 10000 }}
            telescope = {{ sensor = '{kind}', subapertures = 8, actuators_across = 7, diameter_m = 1.0, r0_m = 0.4, modulation = 1.0 }}"
        )
    });
    for text in sensors {
        let options = RunOptions { out: Some(folder.path().into()), ..RunOptions::default() };
        IS_COUNTING.store(true, Relaxed);
        let running = Loop::start(&LoopFile::parse(&text).unwrap(), &options, &Operator::default()).unwrap();
        let remote = running.remote();
        // The warm-up, on the same thread, shows that its calls are seen.
        let [commands, slopes] = remote.status().unwrap().matrix;
        assert!(CALLS.swap(0, Relaxed) > 0);
        let path = folder.path().join("matrix.npy");
        strehl_formats::write_npy(&path, Array2::<f32>::from_elem((commands, slopes), 1e3).view()).unwrap();
        let changes = [
            (Change { gain: Some(0.3), closed: Some(true), ..Change::default() }, State::Closed),
            (Change { reference: Some(Numbers::List(vec![0.01; slopes])), ..Change::default() }, State::Closed),
            (
                Change { matrix: Some(path), reference: Some(Numbers::List(vec![1e36; slopes])), ..Change::default() },
                State::Open,
            ),
        ];
        for (change, expected) in changes {
            let start = remote.change(&change).unwrap().frames;
            while remote.view().unwrap().status.frames < start + 150 {
                std::thread::sleep(Duration::from_millis(10));
            }
            assert_eq!(remote.status().unwrap().state, expected);
        }
        assert_eq!(CALLS.load(Relaxed), 0);
    }
}
