//! Shack-Hartmann frames in; centroids at the Cramér-Rao bound and the wavefront out.
//!
//! ```
//! use strehl::centroid::Image;
//! use strehl::{Analysis, Frames, Options, Setup, Simulation};
//!
//! let simulated = Simulation { zernike: vec![(4, 200.0)], ..Simulation::default() }.plan()?;
//! let (flat, frame) = (simulated.reference(), simulated.frame(0)?);
//! let [flat, frame] = [&flat, &frame].map(|counts| Frames::from(Image::frame(counts.view())));
//!
//! let setup = Setup { sensor: simulated.sensor_file(), ..Setup::default() };
//! let outcome = Analysis::plan(frame, Some(flat), setup, Options::default())?.run(None, |_| Ok(()))?;
//! let defocus_nm = outcome.mean.coefficients[2].estimate.unwrap().value;
//! assert!((defocus_nm - 200.0).abs() < 3.0);
//! # Ok::<(), strehl::Error>(())
//! ```
//!
//! [`Frames::open`] reads files and folders, and [`calibrate`] gives a [`Sensor`] for frames that
//! arrive one by one. Arrays are `[row, column]`, pairs are `[x, y]`, and the first pixel's centre
//! is (0, 0).

mod analyze;
mod bench;
mod bound;
mod calibrate;
mod centroids;
pub mod cli;
mod error;
mod frames;
mod numbers;
mod picture;
pub mod sac;
mod simulation;
mod study;
mod table;
mod team;

pub use analyze::overview::sensor_findings;
pub use analyze::{Analysis, FrameRecord, FrameResult, Outcome, Overview};
pub use bench::{CentroidBench, CentroidScore, SpotField, SpotKind};
pub use bound::Bound;
pub use calibrate::{Setup, calibrate};
pub use centroids::{Centroids, coefficients, fit_cutouts};
pub use error::Error;
pub use frames::{Frames, Held, Lent};
pub use picture::spots_picture;
pub use simulation::{Simulated, Simulation};
pub use strehl_compute::threads::{set_threads, threads};
pub use strehl_wavefront::analysis::Options;
pub use strehl_wavefront::sensor::{Sensor, SensorFile};
pub use study::{Errors, Experiment, Findings, Study, TestImage, Trial};
pub use table::{SpotOptics, TableSettings, describe_table, read_table, write_table};
pub use {
    strehl_centroid as centroid, strehl_compute as compute, strehl_control as control, strehl_formats as formats,
    strehl_optics as optics, strehl_simulate as simulate, strehl_wavefront as wavefront,
};
