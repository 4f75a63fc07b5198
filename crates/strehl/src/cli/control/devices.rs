//! `strehl loop calibrate`, `dark` and `camera`.

use std::path::PathBuf;

use serde_json::json;
use strehl_control::Lighting;
use strehl_formats::{Header, prepare_file, prepare_folder, write_fits};

use super::{Source, operator};
use crate::Error;
use crate::cli::console::Console;
use crate::cli::values::named;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  strehl loop calibrate lab.toml --out calibration.fits")]
pub(in crate::cli) struct Calibrate {
    #[command(flatten)]
    source: Source,
    /// The calibration file to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
}

impl Calibrate {
    pub fn run(self, console: &mut Console) -> Result<(), Error> {
        let mut file = self.source.read()?;
        // The loop file may well name the calibration that this one replaces.
        file.control.calibration = None;
        prepare_file(&self.out, &Vec::from_iter(file.inputs().into_iter().chain(self.source.file)))?;
        let calibration = strehl_control::calibrate(&file, &operator()?)?;
        calibration.write(&self.out)?;
        let ((commands, slopes), modes) = (calibration.matrix.dim(), calibration.modes.ncols());
        let (delay, condition) = (calibration.delay_frames(), calibration.condition());
        let summary = json!({ "commands": commands, "slopes": slopes, "modes": modes, "condition": condition, "delay_frames": delay });
        console.report(&summary, |console| {
            console.facts([
                ("matrix", format!("{slopes} slopes to {commands} commands")),
                ("modes", format!("{modes}; the last is seen {condition:.1} times less than the first")),
                ("delay", format!("{delay:.2} frames")),
                ("wrote", self.out.display().to_string()),
            ])
        })
    }
}

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  strehl loop dark lab.toml --out darks")]
pub(in crate::cli) struct Dark {
    #[command(flatten)]
    source: Source,
    /// The frames to average
    #[arg(long, value_name = "N", default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..))]
    frames: u32,
    /// The folder for dark0.fits, dark1.fits and so on, one for each sensor
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

impl Dark {
    pub fn run(self, console: &mut Console) -> Result<(), Error> {
        let mut file = self.source.read()?;
        file.sensors.iter_mut().for_each(|sensor| sensor.dark = None);
        let names = Vec::from_iter((0..file.sensors.len()).map(|sensor| format!("dark{sensor}.fits")));
        prepare_folder(&self.out, &names, &file.inputs())?;
        let darks = strehl_control::dark(&file, self.frames as usize, &operator()?)?;
        let paths = Vec::from_iter(names.iter().map(|name| self.out.join(name).display().to_string()));
        let header = Header::new().card("NFRAMES", self.frames as usize, "averaged");
        names.iter().zip(&darks).try_for_each(|(name, dark)| write_fits(self.out.join(name), dark.view(), &header))?;
        console.report(&json!({ "files": paths }), |console| console.facts([("wrote", paths.join(", "))]))
    }
}

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  strehl loop camera lab.toml --light calm
  strehl loop camera lab.toml --recording night.fits")]
pub(in crate::cli) struct Camera {
    /// The loop file. Its [telescope]'s mirror listens at the mirror's `output`
    #[arg(value_name = "LOOP.toml")]
    file: PathBuf,
    /// A file or folder of frames for each sensor, played in a circle in place of the telescope
    #[arg(long, value_name = "FRAMES", num_args = 1..)]
    recording: Vec<PathBuf>,
    /// What the telescope sees: sky, calm (a calibration source) or dark
    #[arg(long, default_value = "sky", value_parser = named::<Lighting>)]
    light: Lighting,
    /// Stop after so many frames; 0 for no end
    #[arg(long, value_name = "N", default_value_t = 0)]
    frames: u64,
}

impl Camera {
    pub fn run(self, console: &mut Console) -> Result<(), Error> {
        let file = strehl_control::config::LoopFile::read(&self.file)?;
        let (frames, [open, closed]) =
            strehl_control::play_camera(&file, &self.recording, self.light, self.frames, &operator()?)?;
        console.report(&json!({ "frames": frames, "strehl_open": open, "strehl_closed": closed }), |console| {
            console.facts([("frames", format!("{frames} sent"))])?;
            console.facts(super::steer::strehl(open, closed).map(|fact| ("Strehl", fact)))
        })
    }
}
