//! SA-C programs: the compiler, and the running of its programs on files.

use std::path::Path;

use strehl_formats::{Frame, NpyArray, Stack};
pub use strehl_sac::*;

use self::cpu::{Compiled, Settings};
use self::passes::Options;
use crate::Error as JobError;

impl From<Error> for JobError {
    fn from(error: Error) -> Self {
        if error.is_bad_input() { Self::Input(error.to_string()) } else { Self::Failed(error.to_string()) }
    }
}

/// A program that is ready to run.
#[derive(Debug)]
pub enum Runner {
    /// The plain graph, in the interpreter.
    Interpreter(Program),
    /// Machine code.
    Cpu(Compiled),
}

impl Runner {
    /// Compiles `program`, or if `interpret` only looks for the errors that the passes find.
    pub fn new(program: Program, interpret: bool, options: Options) -> Result<Self, Error> {
        if interpret {
            program.optimise(&options).map(|_| Self::Interpreter(program))
        } else {
            Compiled::build(program, options, &Settings::default()).map(Self::Cpu)
        }
    }

    /// The program that it runs.
    pub fn program(&self) -> &Program {
        match self {
            Self::Interpreter(program) => program,
            Self::Cpu(compiled) => compiled.program(),
        }
    }

    /// The warnings, each with its source line.
    pub fn warnings(&self) -> Vec<String> {
        [self.program().warnings(), if let Self::Cpu(compiled) = self { &compiled.warnings } else { &[] }].concat()
    }

    /// Runs it on [`threads`](crate::threads) threads.
    pub fn run(&self, arguments: &Arguments) -> Result<Vec<Tensor<'static>>, Error> {
        match (self, crate::threads()) {
            (Self::Interpreter(program), _) => program.interpret(arguments),
            (Self::Cpu(compiled), 1) => compiled.run(arguments, 1),
            (Self::Cpu(compiled), threads) => strehl_compute::threads::install(|| compiled.run(arguments, threads)),
        }
    }
}

/// An argument from a number, an NPY file, or frames in any other format. A picture's averaged colours are rounded.
pub fn read_input(input: &Path) -> Result<Tensor<'static>, JobError> {
    if let Some(number) = input.to_str().and_then(Tensor::parse) {
        return Ok(number);
    }
    let unusable = || {
        JobError::of(
            input.display(),
            "this type of element is not supported\nhelp: save it as NPY, of integers, float32 or float64",
        )
    };
    if let Some(NpyArray { class, item_bytes, shape, bytes }) = NpyArray::read(input)? {
        return Tensor::new(Dtype { class, bytes: item_bytes }, &shape, bytes).ok_or_else(unusable);
    }
    let mut stack = Stack::open(input, None)?;
    let frames = (0..stack.len()).map(|index| stack.read(index)).collect::<Result<Vec<_>, _>>()?;
    let is_picture = input
        .extension()
        .is_some_and(|end| ["png", "jpg", "jpeg", "bmp", "ppm"].iter().any(|known| end.eq_ignore_ascii_case(known)));
    let values = Vec::from_iter(
        frames.iter().flat_map(Frame::to_f32).map(|value| if is_picture { value.round() } else { value }),
    );
    // Frames pass through single precision, which holds whole numbers up to 2^24.
    if values.iter().any(|value| value.abs() >= 16_777_216.0) {
        return Err(JobError::of(
            input.display(),
            "it has values past 2^24, which this format is not read exactly for\nhelp: save it as NPY",
        ));
    }
    let (class, size, bytes): (_, _, Vec<u8>) = match &frames[..] {
        all if all.iter().all(|frame| matches!(frame, Frame::U8(_))) => {
            ('u', 1, values.iter().map(|&value| value as u8).collect())
        }
        all if is_picture || !all.iter().any(|frame| matches!(frame, Frame::F32(_))) => {
            ('u', 2, values.iter().flat_map(|&value| (value as u16).to_le_bytes()).collect())
        }
        _ => ('f', 4, values.iter().flat_map(|value| value.to_le_bytes()).collect()),
    };
    let shape = [frames.len(), stack.shape().0, stack.shape().1];
    Tensor::new(Dtype { class, bytes: size }, &shape[usize::from(frames.len() == 1)..], bytes).ok_or_else(unusable)
}

/// Writes a result as an NPY file.
pub fn write_result(path: &Path, result: Tensor) -> Result<(), JobError> {
    let result = result.in_words();
    let Dtype { class, bytes: item_bytes } = result.dtype();
    Ok(NpyArray { class, item_bytes, shape: result.shape().into(), bytes: result.bytes() }.write(path)?)
}
