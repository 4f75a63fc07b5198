//! Camera frames and result arrays to and from files.
//!
//! A [`Stack`] is the frames of one file, and a [`Series`] those of many files and folders. Both
//! read one frame at a time, in any order, into a [`Frame`] that the caller reuses. Arrays are
//! `[row, column]`, and values are the file's counts: never rescaled or gamma-converted.
//!
//! ```
//! use strehl_formats::{Frame, Header, Stack, write_fits};
//!
//! let folder = tempfile::tempdir()?;
//! let path = folder.path().join("cube.fits");
//! let cube = ndarray::Array3::from_elem((3, 16, 20), 1000_u16);
//! write_fits(&path, cube.view(), &Header::new().card("BUNIT", "adu", "counts"))?;
//!
//! let mut stack = Stack::open(&path, None)?;
//! let mut frame = Frame::default();
//! for index in 0..stack.len() {
//!     stack.read_into(index, &mut frame)?;
//!     assert_eq!(frame.to_f32()[[15, 19]], 1000.0);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod array;
mod error;
mod frame;
mod limits;
mod read;
mod series;
mod settings;
mod stack;
mod write;

pub use array::ArrayFile;
pub use error::{ArrayInfo, Cause, Error};
pub use frame::Frame;
pub use limits::{MAX_FRAME_PIXELS, MAX_INFLATED_BYTES, MAX_TEXT_BYTES};
pub use read::exact::NpyArray;
pub use series::{Origin, Series};
pub use settings::{Pair, parse_toml, read_toml};
pub use stack::{Stack, read_frame};
pub use write::atomic::{AtomicFile, prepare_file, prepare_folder, refuse_overwrite, write_atomic};
pub use write::fits::{CardValue, FitsCube, FitsPixel, FitsWriter, Header, write_fits};
pub use write::npy::write_npy;
pub use write::table::Column;
