//! The native half of the `strehl` Python package. It converts arrays and errors, and nothing else.
//!
//! Settings cross as JSON, so that each has one definition, in the library.

mod analysis;
mod arrays;
mod control;
mod design;
mod errors;
mod sac;
mod sensor;
mod simulation;
mod spots;

use pyo3::prelude::*;

/// Sets the number of threads for later calls. Zero means one a core, the default.
#[pyfunction]
fn set_threads(count: usize) {
    strehl::set_threads(count);
}

/// The number of threads that work is shared among.
#[pyfunction]
fn get_threads() -> usize {
    strehl::threads()
}

/// Runs the `strehl` program with these arguments, its own name first, and returns its exit code.
#[pyfunction]
fn run_program(py: Python, arguments: Vec<std::ffi::OsString>) -> u8 {
    py.detach(|| strehl::cli::main(arguments))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::analysis::{Outcome, analyze};
    #[pymodule_export]
    use super::control::{Controller, call_loop};
    #[pymodule_export]
    use super::design::{NodeTable, bound, study};
    #[pymodule_export]
    use super::sac::SacProgram;
    #[pymodule_export]
    use super::sensor::{Sensor, calibrate, restore_sensor};
    #[pymodule_export]
    use super::simulation::{simulate, simulate_spots};
    #[pymodule_export]
    use super::spots::{Spots, fit_cutouts, flag_values};
    #[pymodule_export]
    use super::{get_threads, run_program, set_threads};

    #[pymodule_export]
    const DEFAULT_PORT: u16 = strehl::control::DEFAULT_PORT;
    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
