//! Vector kernels chosen at run time, threads and linear algebra.

pub mod linalg;
pub mod matvec;
mod pages;
pub mod simd;
pub mod sparse;
pub mod stats;
pub mod threads;

pub use simd::{InstructionSet, dispatch};
