//! Shack-Hartmann frames with known truth. Nothing here shares code with the fit that it tests.
//!
//! Light comes from a diffractive [`Sensor`] or, faster and with any spot shape, from a [`SpotRenderer`],
//! which also gives the Cramér-Rao bound. A [`Detector`] turns light into counts.
//! [`Case::random`] draws a whole difficult sensor, with its frames and their truth.
//!
//! ```
//! use strehl_simulate::{Detector, Sensor, Zernikes};
//!
//! let sensor = Sensor::default();
//! let light = sensor.plan()?.propagate(&Zernikes::new(&[(4, 200.0), (7, -50.0)])?)?;
//! let detector = Detector { read_noise_e: 3.0, bias_adu: 100.0, ..Detector::default() };
//! let frame = detector.plan(sensor.frame_size())?.expose::<u16>(light.electrons.view(), 0);
//! assert_eq!(frame.dim(), (460, 460));
//! # Ok::<(), strehl_simulate::SimulateError>(())
//! ```
//!
//! Arrays are `[row, column]`; pairs are `[x, y]` or `[width, height]`. The first pixel's centre is (0, 0).
//! A wavefront is an optical path in nm, and moves a spot by `+f ∂W/∂x` along +x.

mod bound;
mod case;
mod detector;
mod diffraction;
mod error;
mod field;
mod lenslets;
mod random;
mod sensor;
mod shape;
mod stamp;
pub mod telescope;
mod turbulence;
mod wavefront;

pub use case::{Case, Facts, Storage};
pub use detector::{Camera, Count, Detector, Stripes};
pub use diffraction::{Irradiance, Lenslet, Propagator};
pub use error::{MAX_FRAME_PIXELS, SimulateError};
pub use field::{Cell, Spot, SpotGrid, SpotRenderer};
pub use lenslets::{GridKind, LensletShape};
pub use sensor::Sensor;
pub use shape::{Profile, SpotShape};
pub use turbulence::Turbulence;
pub use wavefront::{Samples, Wavefront, Zernikes};
