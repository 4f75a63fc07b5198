//! The real-time adaptive-optics loop, from camera to mirror.
//!
//! ```
//! use strehl_control::{Loop, Operator, RunOptions, config::LoopFile};
//!
//! let mut file = LoopFile::preset("demo")?;
//! (file.run.frames, file.run.port) = (Some(200), Some(0));
//! let status = Loop::start(&file, &RunOptions::default(), &Operator::default())?.wait()?;
//! assert!(status.strehl_closed.unwrap() > 3.0 * status.strehl_open.unwrap());
//! # Ok::<(), strehl_control::ControlError>(())
//! ```
//!
//! A [`Loop`] is what a [`config::LoopFile`] describes. A [`Controller`] is its matrix and law
//! alone. Commands are offsets from each mirror's flat, in that mirror's unit.

mod arrays;
pub mod bench;
mod calibration;
mod camera;
pub mod cluster;
pub mod config;
mod controller;
mod cores;
pub mod engine;
mod error;
mod latency;
pub mod link;
mod mirror;
#[cfg(feature = "mpi")]
mod mpi;
mod rig;
mod run;
mod sensor;
pub mod sizing;
mod standalone;
mod telemetry;
mod watchdog;
mod weights;

pub use calibration::{LoopCalibration, calibrate, dark};
pub use camera::Lighting;
pub use controller::Controller;
pub use error::ControlError;
pub use latency::Latency;
pub use rig::Operator;
pub use run::{Change, Client, DEFAULT_PORT, Loop, Picture, Reason, Remote, RunOptions, State, Status, View};
pub use standalone::play_camera;
pub use strehl_compute::matvec::Precision;
pub use telemetry::recover;
pub use watchdog::watchdog;
