//! `strehl loop run`.

use std::path::PathBuf;

use strehl_control::engine::Backend;
use strehl_control::{Loop, Precision, RunOptions, State, cluster};

use super::{Source, operator, steer};
use crate::Error;
use crate::cli::console::Console;
use crate::cli::values::named;

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  strehl loop run --preset demo --frames 0      # until Ctrl-C; open the page that it names
  strehl loop run lab.toml --out night1
  mpirun -n 4 strehl loop run elt.toml --backend cuda")]
pub(in crate::cli) struct Run {
    #[command(flatten)]
    source: Source,
    /// Stop after so many frames; 0 for no end [default: the file's, a recording's length, or 0]
    #[arg(long, value_name = "N")]
    frames: Option<u64>,
    /// cpu or cuda [default: the file's, or cpu]
    #[arg(long, value_parser = named::<Backend>)]
    backend: Option<Backend>,
    /// The matrix's: f32 or f16 [default: the file's, or f32]
    #[arg(long, value_parser = named::<Precision>)]
    precision: Option<Precision>,
    /// The file that `strehl loop calibrate` wrote [default: the loop file's]
    #[arg(long, value_name = "FILE")]
    calibration: Option<PathBuf>,
    /// Close the loop at once, even on real hardware
    #[arg(long)]
    close: bool,
    /// The live page's port on loopback; 0 for any [default: the file's, or 8750]
    #[arg(long)]
    port: Option<u16>,
    /// Record telemetry.fits and frames.csv here; earlier ones are renamed, not replaced
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

impl Run {
    pub fn run(self, console: &mut Console) -> Result<(), Error> {
        let mut file = self.source.read()?;
        (file.run.frames, file.run.port) = (self.frames.or(file.run.frames), self.port.or(file.run.port));
        file.compute.backend = self.backend.unwrap_or(file.compute.backend);
        file.control.precision = self.precision.unwrap_or(file.control.precision);
        file.control.calibration = self.calibration.map(steer::absolute).or(file.control.calibration);
        let (network, operator) = (cluster::join()?, operator()?);
        let running =
            Loop::start(&file, &RunOptions { close: self.close, out: self.out, network: network.clone() }, &operator)?;
        let port = running.port();
        if let Some(port) = port {
            (operator.say)(&format!("the live page is at http://127.0.0.1:{port}/"));
            if file.drives_hardware() && !self.close {
                (operator.say)(&format!(
                    "{}; close it there, or with `strehl loop set --close --port {port}`",
                    State::Open.describe(None)
                ));
            }
        }
        let status = running.wait()?;
        network.iter().for_each(|network| network.leave());
        // Of several ranks, only the master reports.
        if port.is_some() {
            steer::report(&status, console)?;
        }
        status.telemetry_error.map_or(Ok(()), |error| Err(Error::Failed(error)))
    }
}
