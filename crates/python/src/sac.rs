//! SA-C programs. Arrays cross as NumPy's letter for the type, its size, the shape and the bytes.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyList;
use strehl::sac::passes::{Options, Target};
use strehl::sac::{Dtype, Runner, Source, Spec, Tensor};

use crate::errors::exception;

#[derive(FromPyObject)]
enum Argument<'py> {
    Number(String),
    Array(char, usize, Vec<usize>, PyReadonlyArray1<'py, u8>),
}

type Output<'py> = (char, usize, Vec<usize>, Bound<'py, PyArray1<u8>>);

/// Keeps a result alive for the array that shows it.
#[pyclass(frozen)]
struct Owner(Tensor<'static>);

/// A checked source, compiled at its first call: a fragment once for each list of argument types.
#[pyclass(frozen, module = "strehl._native")]
pub struct SacProgram {
    source: Source,
    entry: String,
    interpret: bool,
    options: Options,
    runners: Mutex<Vec<(Vec<Spec>, Arc<Runner>)>>,
}

impl SacProgram {
    /// The runner for these types, and its warnings if it is new.
    fn runner(&self, types: Vec<Spec>) -> Result<(Arc<Runner>, Vec<String>), strehl::sac::Error> {
        let mut runners = self.runners.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, runner)) = runners.iter().find(|(known, _)| *known == types) {
            return Ok((Arc::clone(runner), Vec::new()));
        }
        let runner =
            Arc::new(Runner::new(self.source.program(&self.entry, &types)?, self.interpret, self.options.clone())?);
        runners.push((types, Arc::clone(&runner)));
        Ok((Arc::clone(&runner), runner.warnings()))
    }
}

#[pymethods]
impl SacProgram {
    #[new]
    fn new(path: PathBuf, text: Option<&str>, entry: String, interpret: bool, without: Vec<String>) -> PyResult<Self> {
        let without =
            without.iter().map(|name| name.parse()).collect::<Result<_, String>>().map_err(PyValueError::new_err)?;
        let source = text.map_or_else(|| Source::open(&path), |text| Source::parse(&path, text)).map_err(exception)?;
        if !source.is_fragment() {
            source.program(&entry, &[]).map_err(exception)?;
        }
        Ok(Self {
            source,
            entry,
            interpret,
            options: Options { target: Target::Cpu, without },
            runners: Mutex::default(),
        })
    }

    /// Runs it, and adds to `warnings` those of a first call.
    fn call<'py>(&self, arguments: Vec<Argument<'py>>, warnings: &Bound<'py, PyList>) -> PyResult<Vec<Output<'py>>> {
        let py = warnings.py();
        let inputs = arguments.iter().map(|argument| match argument {
            Argument::Number(text) => Tensor::parse(text),
            Argument::Array(class, size, shape, bytes) => {
                Tensor::new(Dtype { class: *class, bytes: *size }, shape, bytes.as_slice().ok()?)
            }
        });
        let inputs = inputs
            .collect::<Option<Vec<_>>>()
            .ok_or_else(|| PyTypeError::new_err("arguments must be numbers, or arrays of numbers"))?;
        let types = inputs.iter().filter(|_| self.source.is_fragment()).map(Tensor::spec).collect();
        let (runner, fresh) = py.detach(|| self.runner(types)).map_err(exception)?;
        fresh.into_iter().try_for_each(|warning| warnings.append(warning))?;
        let results = py.detach(|| runner.run(&runner.program().bind(inputs)?)).map_err(exception)?;
        let output = |result: Tensor<'static>| {
            let owner = Bound::new(py, Owner(result))?;
            let result = &owner.get().0;
            #[expect(unsafe_code)]
            // SAFETY: the array keeps its owner alive, whose bytes never move and are not used by Rust again.
            let bytes =
                unsafe { PyArray1::borrow_from_array(&ndarray::aview1(result.bytes()), owner.clone().into_any()) };
            Ok((result.dtype().class, result.dtype().bytes, result.shape().to_vec(), bytes))
        };
        results.into_iter().map(output).collect()
    }
}
