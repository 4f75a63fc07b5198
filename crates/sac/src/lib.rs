//! A compiler for SA-C, a single-assignment language for images.
//!
//! ```
//! use strehl_sac::{Source, Tensor};
//!
//! let text = "uint16 main (uint8 A[:]) return (for a in A return (sum (a * a)));";
//! let program = Source::parse("squares.sc", text)?.program("main", &[])?;
//! let arguments = program.bind(vec![Tensor::of(&[3], &[1_u8, 2, 3])])?;
//! assert_eq!(program.interpret(&arguments)?[0].items::<u16>(), [14]);
//! # Ok::<(), strehl_sac::Error>(())
//! ```
//!
//! A [`Source`] is checked and lowered to a [`Program`], whose plain [`graph`] the interpreter runs.
//! [`Program::optimise`] runs the [`passes`], and [`cpu`] turns their result into C.

pub mod cpu;
mod diagnostic;
mod error;
pub mod graph;
mod interpreter;
pub mod limits;
mod lower;
pub mod passes;
mod program;
mod site;
mod source;
mod syntax;
mod tensor;
mod types;

pub use error::Error;
pub use program::{Arguments, Program, Source};
pub use source::Span;
pub use tensor::{Dtype, Tensor};
pub use types::{Kind, Scalar, Spec};
