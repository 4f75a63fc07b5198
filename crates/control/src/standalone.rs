//! A loop's camera, played from a process of its own.

use std::path::PathBuf;

use crate::camera::{Lighting, Pace, Player, open_scene};
use crate::config::{Endpoint, LoopFile};
use crate::error::{ControlError, Result};
use crate::link::{CommandReceiver, Kind, UdpSource};
use crate::mirror::Mirror;
use crate::rig::Operator;

/// Sends frames to the `udp://` inputs of the file's sensors, from `recordings` or else from its telescope.
///
/// The telescope's mirror listens at the first mirror's output. Returns the frames sent (it sends
/// `frames`, or for 0 until it is stopped), and the Strehl ratios without and with correction.
pub fn play_camera(
    file: &LoopFile,
    recordings: &[PathBuf],
    lighting: Lighting,
    frames: u64,
    operator: &Operator,
) -> Result<(u64, [Option<f32>; 2])> {
    let address = |endpoint: &Option<Endpoint>, whose: &str| match endpoint {
        Some(Endpoint::Udp(address)) => Ok(*address),
        _ => Err(ControlError::input(
            format_args!("{whose} is not a udp:// address"),
            "give one, such as \"udp://127.0.0.1:7000\"",
        )),
    };
    let targets = file
        .sensors
        .iter()
        .enumerate()
        .map(|(channel, keys)| Ok((address(&keys.input, "a sensor's `input`")?, channel)));
    let (targets, mirrors): (Vec<_>, _) = (targets.collect::<Result<_>>()?, Mirror::all(file)?);
    let (given, sensors) = (recordings.len(), targets.len());
    crate::error::require!(
        [0, sensors].contains(&given),
        "there are {given} recordings for {sensors} sensors",
        "give one each"
    );
    let inputs =
        Vec::from_iter(recordings.iter().map(|path| Endpoint::File(std::path::absolute(path).unwrap_or(path.clone()))));
    let scene = open_scene(file, 0..sensors, &inputs, &mirrors)?;
    let science = scene.science();
    let commands = match science {
        Some(_) => UdpSource::bind(&[address(&file.mirrors[0].output, "the mirror's `output`")?], Kind::Commands)?,
        None => UdpSource::private(Kind::Commands)?.0,
    };
    let mut player = Player::new(scene, &targets, CommandReceiver::new(commands, &mirrors), &file.playback)?;
    (operator.say)(&format!("sending frames to udp://{}", targets[0].0));
    Ok((
        player.play(
            Pace { lighting, rate_hz: file.run.rate_hz, catches_up: false, lead: u32::MAX, frames },
            &operator.stop,
        )?,
        science.map_or([None; 2], |science| science.strehl()),
    ))
}
