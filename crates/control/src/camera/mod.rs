//! Cameras that the program plays itself, sent as packets like any other.

#[cfg(feature = "aravis")]
mod gige;
mod player;
mod replay;
mod sky;

use std::ops::Range;
use std::sync::Arc;

use serde::Deserialize;
use strehl_formats::Frame;

pub(crate) use self::player::{Pace, Player, Playing};
pub(crate) use self::sky::Science;
use crate::config::{Endpoint, LoopFile};
use crate::error::{ControlError, Result};
use crate::link::CommandReceiver;
use crate::mirror::Mirror;

/// What a simulated sensor sees.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Lighting {
    /// A star through turbulence.
    #[default]
    Sky,
    /// A calibration source, with no turbulence.
    Calm,
    /// Nothing: the shutter is closed.
    Dark,
}

/// Gives frames for some sensors.
pub(crate) trait Scene: Send {
    /// Each sensor's columns and rows.
    fn sizes(&self) -> Vec<[usize; 2]>;

    /// Makes frame `number` of a showing, which starts from 0. `mirror` has the loop's commands.
    fn expose(
        &mut self,
        number: u64,
        lighting: Lighting,
        mirror: &mut CommandReceiver,
        frames: &mut [Frame],
    ) -> Result<Exposed>;

    /// The frames after which it repeats, if it is a recording.
    fn length(&self) -> Option<u64> {
        None
    }

    /// What its science camera has seen, if its mirror acts on the light.
    fn science(&self) -> Option<Arc<Science>> {
        None
    }
}

pub(crate) enum Exposed {
    /// To be sent at the player's pace.
    Made,
    /// To be sent at once, with the camera's own number and time of arrival.
    #[cfg_attr(not(feature = "aravis"), expect(dead_code, reason = "only real cameras give it"))]
    Arrived { number: u32, stamp_ns: u64 },
    /// A real camera has none yet.
    #[cfg_attr(not(feature = "aravis"), expect(dead_code, reason = "only real cameras give it"))]
    Nothing,
}

/// The recordings or GigE Vision cameras that `inputs` name, or the file's telescope if there are none.
pub(crate) fn open_scene(
    file: &LoopFile,
    sensors: Range<usize>,
    inputs: &[Endpoint],
    mirrors: &[Mirror],
) -> Result<Box<dyn Scene>> {
    let paths = inputs
        .iter()
        .filter_map(|input| if let Endpoint::File(path) = input { Some(file.folder.join(path)) } else { None });
    match inputs.first() {
        None => sky::open(file, sensors, mirrors),
        #[cfg(feature = "aravis")]
        Some(Endpoint::GigE(_)) => gige::open(inputs),
        #[cfg(not(feature = "aravis"))]
        Some(camera @ Endpoint::GigE(_)) => Err(ControlError::input(
            format_args!("{camera}: this build has no GigE Vision"),
            "install libaravis-dev and libusb-1.0-0-dev, and build with `--features aravis`",
        )),
        Some(Endpoint::File(_)) => replay::open(paths),
        Some(other) => Err(ControlError::input(format_args!("{other} cannot be played"), "name a file of frames")),
    }
}
