//! The library's errors as Python's, and Ctrl-C as the library's.

use std::time::{Duration, Instant};

use pyo3::exceptions::{PyFileNotFoundError, PyKeyboardInterrupt, PyOSError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use serde::de::DeserializeOwned;
use strehl::Error;
use strehl::formats::Cause;

/// Signals are looked for this often, since each look takes the GIL.
const SIGNAL_PERIOD: Duration = Duration::from_millis(50);

pub fn exception(error: impl Into<Error>) -> PyErr {
    let error = error.into();
    let message = error.to_string();
    match error {
        Error::File(file) if matches!(file.cause, Cause::Missing) => PyFileNotFoundError::new_err(message),
        Error::File(file) if matches!(file.cause, Cause::Read(_) | Cause::Write(_)) => PyOSError::new_err(message),
        Error::Failed(_) => PyRuntimeError::new_err(message),
        Error::Interrupted => PyKeyboardInterrupt::new_err(()),
        _ => PyValueError::new_err(message),
    }
}

/// Settings from their JSON.
pub fn settings<T: DeserializeOwned>(json: &str) -> PyResult<T> {
    // By way of a value, so that messages name no line of a text that the user never saw.
    serde_json::from_str(json)
        .and_then(serde_json::from_value)
        .map_err(|error| PyValueError::new_err(error.to_string()))
}

/// Runs `job` without the GIL. Its argument fails once a signal handler has raised, as on Ctrl-C.
pub fn interruptible<R: Send>(
    py: Python,
    job: impl FnOnce(&mut dyn FnMut() -> Result<(), Error>) -> Result<R, Error> + Send,
) -> PyResult<R> {
    let mut raised = None;
    let result = py.detach(|| {
        let mut last = Instant::now();
        job(&mut || {
            if last.elapsed() > SIGNAL_PERIOD {
                raised = Python::attach(|py| py.check_signals()).err();
                last = Instant::now();
            }
            if raised.is_some() { Err(Error::Interrupted) } else { Ok(()) }
        })
    });
    result.map_err(|error| raised.unwrap_or_else(|| exception(error)))
}
