//! Threads on cores of their own.

use std::thread::{self, JoinHandle};

use core_affinity::CoreId;

use crate::error::{ControlError, Result, require};

/// The cores that this process may use, as many as its quota allows.
pub fn available() -> Vec<usize> {
    let mut cores = Vec::from_iter(core_affinity::get_core_ids().unwrap_or_default().into_iter().map(|core| core.id));
    cores.truncate(thread::available_parallelism().map_or(1, usize::from));
    cores
}

/// Refuses cores that repeat, or that this process may not use.
pub fn check(cores: &[usize]) -> Result<()> {
    let allowed = Vec::from_iter(core_affinity::get_core_ids().unwrap_or_default().into_iter().map(|core| core.id));
    for (place, core) in cores.iter().enumerate() {
        require!(
            allowed.contains(core),
            "too few cores: the loop asks for core {core}, but may use only {allowed:?}",
            "shorten `cores`, or start the program with `taskset` on the cores that it needs",
        );
        require!(!cores[..place].contains(core), "`cores` lists core {core} twice", "give each thread its own core");
    }
    Ok(())
}

/// Starts a named thread, pinned to `core` if there is one.
pub fn spawn<R: Send + 'static>(
    name: &str,
    core: Option<usize>,
    work: impl FnOnce() -> R + Send + 'static,
) -> Result<JoinHandle<R>> {
    let pinned = move || {
        // A system that cannot pin still runs the thread.
        let _ = core.map(|id| core_affinity::set_for_current(CoreId { id }));
        work()
    };
    thread::Builder::new().name(name.into()).spawn(pinned).map_err(|error| ControlError::failed("no thread", error))
}
