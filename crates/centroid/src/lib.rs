//! Spot positions at the Cramér-Rao bound, faster than a centre of gravity.
//!
//! [`learn`] measures the spots' shape and the camera's noise from frames, [`Centroider::plan`]
//! builds a table from that, and [`Centroider::measure`] then fits every spot of a frame by
//! maximum likelihood, in about one table look-up each.
//!
//! ```
//! use ndarray::Axis;
//! use strehl_centroid::{Calibration, Centroider, Image, Layout, Noise, Shape, SpotModel};
//!
//! let model = SpotModel::new(Shape::RoundLenslet, [2.5, 2.5]);
//! let light = model.profile([10.0; 2]).light([4.2, 4.7], 1.0, [10, 10]);
//! let cutouts = light.mapv(|share| 5000.0 * share as f32).insert_axis(Axis(0));
//!
//! let calibration = Calibration::new(model, Noise::of_camera(3.0, 1.0), 5000.0);
//! let centroider = Centroider::plan(&Layout::cutouts(1, [10, 10]), &calibration)?;
//! let spots = centroider.measure_once(Image::cutouts(cutouts.view()));
//! assert!((spots.x[0] - 4.2).abs() < 1e-3 && (spots.y[0] - 4.7).abs() < 1e-3);
//! # Ok::<(), strehl_centroid::CentroidError>(())
//! ```
//!
//! Arrays are `[row, column]`, pairs are `[x, y]`, and the first pixel's centre is (0, 0).

mod background;
mod calibration;
mod camera;
mod centroider;
mod classic;
mod consensus;
mod crosstalk;
mod design;
mod error;
mod exact;
mod filter;
mod fit;
mod fitter;
mod image;
mod knots;
mod learn;
mod level;
mod model;
mod neighbours;
pub mod nodes;
mod normal;
mod profile;
mod reader;
mod rescue;
mod robust;
mod rows;
mod search;
mod share;
mod solve;
mod spots;
mod start;
mod step;
mod table;
mod trial;
mod window;
mod worker;

pub use background::BackgroundPattern;
pub use calibration::{Calibration, LARGEST_SIDE, Layout, Lenslet, Noise, Walls};
pub use camera::{PixelCorrection, saturation_level};
pub use centroider::{Centroider, Method, Workspace};
pub use error::CentroidError;
pub use exact::{ExactFit, SpotParameters};
pub use image::{Image, Pixels};
pub use learn::{CameraFacts, Learned, learn};
pub use model::{Correction, Shape, SpotModel};
pub use profile::{Profile, Rendering};
pub use rows::{RowFit, Stage};
pub use spots::{Flags, SPOT_FIELDS, Spots, SpotsMut};
