//! Vectors against scalars, and solvers against their definitions.

mod linalg;
mod matvec;
mod simd;
mod stats;
