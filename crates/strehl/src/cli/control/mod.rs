//! `strehl loop`.

mod devices;
mod run;
mod steer;
mod timing;

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use clap::builder::PossibleValuesParser;
use serde_json::json;
use strehl_control::Operator;
use strehl_control::config::{LoopFile, PRESETS};

pub(super) use self::timing::{Exchange, Matrix};
use super::console::Console;
use crate::Error;

#[derive(Debug, clap::Subcommand)]
pub(super) enum LoopCommand {
    /// Run a loop until Ctrl-C, or for so many frames
    Run(run::Run),
    /// Measure the reference slopes, the delay and the interaction matrix on a steady source
    Calibrate(devices::Calibrate),
    /// Record each camera's mean dark frame; close the shutter first
    Dark(devices::Dark),
    /// Send a simulated or recorded camera's frames to a loop's udp:// inputs
    Camera(devices::Camera),
    /// Open, close, retune or stop a running loop
    Set(steer::Set),
    /// Print a running loop's state and counts
    Status(steer::Target),
    /// Stand between a loop and its mirrors, and ramp them flat if the loop dies or hangs
    Watchdog(Source),
    /// Save the telemetry of a loop that crashed
    Recover {
        /// That loop's --out folder
        folder: PathBuf,
    },
    /// Print a preset's loop file, to start your own from
    Preset {
        /// The preset
        #[arg(value_parser = presets())]
        name: String,
    },
    /// Predict the devices that a loop of a given size needs
    Size(timing::Size),
}

fn presets() -> PossibleValuesParser {
    PossibleValuesParser::new(PRESETS.map(|preset| preset.0))
}

#[derive(Debug, clap::Args)]
pub(super) struct Source {
    /// The loop file
    #[arg(value_name = "LOOP.toml")]
    file: Option<PathBuf>,
    /// A built-in loop on a simulated telescope, in place of a file
    #[arg(long, default_value = "demo", conflicts_with = "file", value_parser = presets())]
    preset: String,
}

impl Source {
    fn read(&self) -> Result<LoopFile, Error> {
        Ok(self.file.as_ref().map_or_else(|| LoopFile::preset(&self.preset), |path| LoopFile::read(path))?)
    }
}

/// Speaks on standard error, and stops at Ctrl-C, at SIGTERM, or when its terminal closes.
fn operator() -> Result<Operator, Error> {
    use signal_hook::consts;
    let operator =
        Operator { say: Arc::new(|text| drop(writeln!(std::io::stderr(), "{text}"))), ..Operator::default() };
    let mut signals = consts::TERM_SIGNALS.to_vec();
    #[cfg(unix)]
    signals.extend((!Operator::ignores_hangups()).then_some(consts::SIGHUP));
    for signal in signals {
        let registered = signal_hook::flag::register(signal, Arc::clone(&operator.stop));
        registered.map_err(|error| Error::Failed(format!("cannot catch Ctrl-C: {error}")))?;
    }
    Ok(operator)
}

impl LoopCommand {
    pub fn run(self, console: &mut Console) -> Result<(), Error> {
        match self {
            Self::Run(run) => run.run(console),
            Self::Calibrate(calibrate) => calibrate.run(console),
            Self::Dark(dark) => dark.run(console),
            Self::Camera(camera) => camera.run(console),
            Self::Set(set) => set.run(console),
            Self::Status(target) => steer::report(&target.client().status()?, console),
            Self::Watchdog(source) => {
                let trips = strehl_control::watchdog(&source.read()?, &operator()?)?;
                console.report(&json!({ "trips": trips }), |console| {
                    console.facts([("watchdog", format!("stepped in {trips} times"))])
                })
            }
            Self::Recover { folder } => {
                let frames = strehl_control::recover(&folder)?;
                let saved = format!("{frames} frames in {}", folder.display());
                console.report(&json!({ "frames": frames }), |console| console.facts([("saved", saved)]))
            }
            Self::Preset { name } => {
                let text = LoopFile::preset(&name)?.text;
                console.report(&json!({ "text": text }), |console| console.write_all(text.as_bytes()))
            }
            Self::Size(size) => size.run(console),
        }
    }
}
