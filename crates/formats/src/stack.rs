//! The frames of one file.

use std::cell::Cell;
use std::fmt;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::Once;

use crate::read::{self, Source};
use crate::{Cause, Error, Frame};

/// The frames of one file, streamed: an image is a stack of one.
pub struct Stack {
    path: PathBuf,
    source: Box<dyn Source>,
}

#[expect(clippy::len_without_is_empty, reason = "a file without frames does not open")]
impl Stack {
    /// Opens a file, whose format is told from its content.
    ///
    /// `array` chooses among the arrays of a FITS, NPZ, HDF5 or MATLAB file; it is needed only
    /// where several could be the frames, and formats that name no arrays ignore it.
    pub fn open(path: impl AsRef<Path>, array: Option<&str>) -> Result<Self, Error> {
        let path = path.as_ref();
        let source = contain(|| read::open(path, array)).map_err(|cause| cause.at(path))?;
        Ok(Self { path: path.to_owned(), source })
    }

    /// The number of frames, at least 1.
    pub fn len(&self) -> usize {
        self.source.len()
    }

    /// Each frame's `(rows, columns)`.
    pub fn shape(&self) -> (usize, usize) {
        self.source.shape()
    }

    /// Reads frame `index`, reusing `frame`'s memory. After an error its content is unspecified.
    pub fn read_into(&mut self, index: usize, frame: &mut Frame) -> Result<(), Error> {
        let len = self.len();
        if index >= len {
            return Err(Cause::NoSuchFrame { index, len }.at(&self.path));
        }
        contain(|| self.source.read(index, frame)).map_err(|cause| cause.at(&self.path))
    }

    /// Reads frame `index` into new memory.
    pub fn read(&mut self, index: usize) -> Result<Frame, Error> {
        let mut frame = Frame::default();
        self.read_into(index, &mut frame)?;
        Ok(frame)
    }
}

impl fmt::Debug for Stack {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Stack({:?}, {} of {:?})", self.path, self.len(), self.shape())
    }
}

/// Reads a file that holds exactly one frame. `array` is as for [`Stack::open`].
pub fn read_frame(path: impl AsRef<Path>, array: Option<&str>) -> Result<Frame, Error> {
    let mut stack = Stack::open(path, array)?;
    match stack.len() {
        1 => stack.read(0),
        frames => Err(Cause::SeveralFrames(frames).at(&stack.path)),
    }
}

/// Turns a decoder's panic on a damaged file into an error.
///
/// The panic hook is wrapped once, so that it stays silent for these panics and no others.
pub(crate) fn contain<T>(decode: impl FnOnce() -> Result<T, Cause>) -> Result<T, Cause> {
    thread_local!(static DECODING: Cell<bool> = const { Cell::new(false) });
    static WRAP_HOOK: Once = Once::new();
    WRAP_HOOK.call_once(|| {
        let hook = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !DECODING.get() {
                hook(info);
            }
        }));
    });
    DECODING.set(true);
    let result = panic::catch_unwind(AssertUnwindSafe(decode));
    DECODING.set(false);
    result.unwrap_or_else(|_| Err(Cause::damaged("its data contradict its header")))
}
