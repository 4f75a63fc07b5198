//! What can go wrong with a file, worded as the file, the cause and the cure.

use std::fmt::{self, Display};
use std::io;
use std::path::{Path, PathBuf};

/// A failure to read or write one file.
#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct Error {
    /// The file or folder at fault.
    pub path: PathBuf,
    /// What is wrong with it.
    pub cause: Cause,
}

impl Error {
    /// Whether the user's input is at fault, rather than the system while writing.
    pub fn is_bad_input(&self) -> bool {
        !matches!(self.cause, Cause::Write(_))
    }
}

/// Why a file could not be read or written. Shapes are `(rows, columns)`.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// Nothing has this path.
    #[error("no such file or folder\nhelp: check the spelling and the working folder")]
    Missing,
    /// The system refused to read it.
    #[error("cannot be read: {0}\nhelp: check the file's permissions and its disk")]
    Read(io::Error),
    /// The system refused to write it.
    #[error("cannot be written: {0}\nhelp: check that the folder exists, is writable and has room")]
    Write(io::Error),
    /// A folder, pipe or device where a file is needed.
    #[error("this is a folder or a device, not a file\nhelp: name one file")]
    NotAFile,
    /// A folder without frame files, or an empty list of inputs.
    #[error("no frame files found\nhelp: name the files, or the folder that directly holds them")]
    NoFiles,
    /// A file of no bytes.
    #[error("the file is empty\nhelp: record or copy it again")]
    Empty,
    /// The content is in no known format.
    #[error(
        "the content is not a known image format\n\
         help: save it as FITS, TIFF, PNG, BMP, JPEG, PGM, NPY, NPZ, HDF5, MAT or CSV"
    )]
    UnknownFormat,
    /// The file holds less than its header claims.
    #[error(
        "the file is truncated: its header claims more data than it holds\n\
         help: copy it again, or wait until the camera has finished writing it"
    )]
    Truncated,
    /// The content breaks its format's rules.
    #[error("the file is damaged or truncated: {0}\nhelp: copy or export it again")]
    Damaged(String),
    /// A valid file that uses something this crate cannot read.
    #[error("cannot read {0}\nhelp: save the frames as plain grey FITS, TIFF or NPY")]
    Unsupported(String),
    /// Past a stated limit.
    #[error("too large: {0}\nhelp: crop, bin or split it, and save it as uncompressed FITS")]
    TooLarge(String),
    /// The file holds no array of real numbers with two or more axes.
    #[error("the file holds no image\nhelp: save the frame as a 2-D array of real numbers")]
    NoImage,
    /// The file is not FITS or NPY, or has no array, or none of this name.
    #[error(
        "the file holds no array {}\nhelp: give an uncompressed FITS or NPY file of the right kind",
        .0.as_ref().map_or("of numbers".into(), |name| format!("named {name}"))
    )]
    NoNumbers(Option<String>),
    /// More than one array could be the frames.
    #[error("the file holds several arrays: {}\nhelp: choose one by its name, with the `array` option", list(.0))]
    SeveralArrays(Vec<ArrayInfo>),
    /// The chosen array is not there.
    #[error("no array is named {name:?}\nhelp: choose one of {}", list(arrays))]
    NoSuchArray {
        /// The name asked for.
        name: String,
        /// The arrays that the file holds.
        arrays: Vec<ArrayInfo>,
    },
    /// A line of a text file is not a clear row of pixel values.
    #[error("line {line}: {problem}\nhelp: {cure}")]
    Text {
        /// The line, counted from 1.
        line: u64,
        /// What is wrong there.
        problem: String,
        /// How to mend it.
        cure: &'static str,
    },
    /// A TOML file is malformed, or holds a key or value that has no meaning.
    #[error("{0}")]
    Settings(String),
    /// A frame whose size is not that of the others.
    #[error(
        "this frame is {}×{} pixels, but the others are {}×{}\n\
         help: use frames recorded with the same binning and region",
        found.1, found.0, expected.1, expected.0
    )]
    WrongSize {
        /// This frame's shape.
        found: (usize, usize),
        /// The other frames' shape.
        expected: (usize, usize),
    },
    /// A frame number past the end.
    #[error("there is no frame {index} among its {len}\nhelp: frames are numbered from 0")]
    NoSuchFrame {
        /// The number asked for.
        index: usize,
        /// How many frames there are.
        len: usize,
    },
    /// A cube where one frame is needed.
    #[error("the file holds {0} frames, but one is needed\nhelp: average them, or save one alone")]
    SeveralFrames(usize),
    /// A file where an output folder is to be, or a folder where an output file is.
    #[error("a {0} of this name is in the way\nhelp: choose another place for the output")]
    Occupied(&'static str),
    /// An output path that is one of the inputs.
    #[error(
        "writing here would overwrite the input {}\nhelp: choose another place for the output",
        .0.display()
    )]
    OverwritesInput(PathBuf),
}

impl Cause {
    /// This, as a fault of the file `path`.
    pub fn at(self, path: &Path) -> Error {
        Error { path: path.to_owned(), cause: self }
    }

    pub(crate) fn damaged(detail: impl Display) -> Self {
        Self::Damaged(detail.to_string())
    }
}

impl From<io::Error> for Cause {
    /// Sorts an error met while reading.
    fn from(error: io::Error) -> Self {
        match error.downcast::<Self>() {
            Ok(cause) => cause,
            Err(error) => match error.kind() {
                io::ErrorKind::NotFound => Self::Missing,
                io::ErrorKind::UnexpectedEof => Self::Truncated,
                _ if error.raw_os_error().is_some() => Self::Read(error),
                _ => Self::damaged(error),
            },
        }
    }
}

/// An array that a file offers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ArrayInfo {
    /// The name to choose it by.
    pub name: String,
    /// Its axes' lengths, as the program that saved it shows them.
    pub shape: Vec<usize>,
}

impl Display for ArrayInfo {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?} {:?}", self.name, self.shape)
    }
}

fn list(arrays: &[ArrayInfo]) -> String {
    const SHOWN: usize = 20;
    let mut names: Vec<String> = arrays.iter().take(SHOWN).map(ToString::to_string).collect();
    if arrays.len() > SHOWN {
        names.push(format!("and {} more", arrays.len() - SHOWN));
    }
    names.join(", ")
}
