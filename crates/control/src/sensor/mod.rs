//! From pieces of frames to the matrix's inputs, band by band.

mod cameras;
mod front;
mod measurer;
mod model;

pub(crate) use self::cameras::{Cameras, News, PixelMaps};
pub(crate) use self::front::{Front, Light};
pub(crate) use self::model::{Optics, SensorModel};
