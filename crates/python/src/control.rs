//! The matrix and law of a loop, and the way to a loop that another process runs.

use numpy::{AllowTypeChange, PyArray1, PyArrayLikeDyn};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use serde::de::DeserializeOwned;
use strehl::control::engine::{EnginePlan, Law};
use strehl::control::{self, Client};

use crate::errors::{exception, settings};

/// Any array of real numbers. It is copied only if it is not of single precision.
type Floats<'py> = PyArrayLikeDyn<'py, f32, AllowTypeChange>;

/// A leaky integrator: ``c ← (1 − leak) c − gain · matrix · slopes``, from ``c = 0``.
///
/// ``matrix`` is ``[command, slope]``, and is copied. With ``precision="f16"`` it takes half the
/// memory and half the time, and products are good to about 2e-4. ``backend="cuda"`` runs it on
/// the first NVIDIA GPU. On the CPU it uses the threads of :func:`set_threads`.
#[pyclass(module = "strehl")]
pub struct Controller(std::sync::Mutex<control::Controller>);

fn named<T: DeserializeOwned>(name: &str) -> PyResult<T> {
    settings(&serde_json::Value::from(name).to_string())
}

fn table<'a>(matrix: &'a Floats) -> PyResult<ndarray::ArrayView2<'a, f32>> {
    let view = matrix.as_array();
    let wrong = format!("the matrix must be [command, slope], but its shape is {:?}", view.shape());
    view.into_dimensionality().map_err(|_| PyValueError::new_err(wrong))
}

impl Controller {
    /// Python's borrow already keeps other threads out.
    fn inner(&mut self) -> &mut control::Controller {
        self.0.get_mut().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}

#[pymethods]
impl Controller {
    #[new]
    #[pyo3(signature = (matrix, gain = 0.4, leak = 0.01, precision = "f32", backend = "cpu"))]
    fn new(py: Python, matrix: Floats, gain: f32, leak: f32, precision: &str, backend: &str) -> PyResult<Self> {
        let (matrix, law) = (table(&matrix)?, Law::new(gain, leak).map_err(exception)?);
        let plan = EnginePlan::new(named(backend)?, named(precision)?);
        Ok(Self(py.detach(|| control::Controller::plan(matrix, law, &plan)).map_err(exception)?.into()))
    }

    /// Takes one frame's slopes, and returns the new commands in an array of their own.
    ///
    /// A slope that is NaN or infinite, as a lost spot's is, counts as zero.
    fn step<'py>(&mut self, py: Python<'py>, slopes: Floats<'py>) -> PyResult<Bound<'py, PyArray1<f32>>> {
        let (slopes, controller) = (slopes.as_array(), self.inner());
        if slopes.ndim() != 1 {
            return Err(PyValueError::new_err(format!(
                "the slopes must have one axis, but their shape is {:?}",
                slopes.shape()
            )));
        }
        let slopes = slopes.as_standard_layout();
        let slopes = slopes.as_slice().expect("made contiguous");
        Ok(PyArray1::from_slice(py, py.detach(|| controller.step(slopes)).map_err(exception)?))
    }

    /// Sets the commands to zero.
    fn reset(&mut self) {
        self.inner().reset();
    }

    /// Replaces the matrix by another of the same shape, and keeps the commands.
    fn set_matrix(&mut self, py: Python, matrix: Floats) -> PyResult<()> {
        let (matrix, controller) = (table(&matrix)?, self.inner());
        py.detach(|| controller.set_matrix(matrix)).map_err(exception)
    }

    /// A copy of the last commands.
    #[getter]
    fn commands<'py>(&mut self, py: Python<'py>) -> Bound<'py, PyArray1<f32>> {
        PyArray1::from_slice(py, self.inner().commands())
    }

    /// The share of each frame's error that is corrected. It can be set between steps.
    #[getter]
    fn gain(&mut self) -> f32 {
        self.inner().law.gain
    }

    #[setter]
    fn set_gain(&mut self, gain: f32) -> PyResult<()> {
        self.inner().law = Law::new(gain, self.leak()).map_err(exception)?;
        Ok(())
    }

    /// The share of the commands that is forgotten each frame. It can be set between steps.
    #[getter]
    fn leak(&mut self) -> f32 {
        self.inner().law.leak
    }

    #[setter]
    fn set_leak(&mut self, leak: f32) -> PyResult<()> {
        self.inner().law = Law::new(self.gain(), leak).map_err(exception)?;
        Ok(())
    }
}

/// Makes a call, with JSON both ways, to the loop whose live page is on `port`.
#[pyfunction]
pub fn call_loop(py: Python, port: u16, name: &str, json: &str) -> PyResult<String> {
    py.detach(|| Client { port }.call(name, json)).map_err(exception)
}
