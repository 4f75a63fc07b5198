//! The simulator against closed forms and published values.

mod case;
mod detector;
mod diffraction;
mod field;
mod telescope;
mod wavefront;
