//! The loop file: one TOML file that describes a whole loop.

use std::fmt;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use strehl_compute::matvec::Precision;
use strehl_formats::{Pair, parse_toml, read_toml};
use strehl_simulate::telescope::{SensorKind, Telescope};

use crate::engine::{Backend, Law};
use crate::error::{ControlError, Result, require};

const VERSION: u32 = 1;
/// The most sensors, and the most mirrors.
const MOST_DEVICES: usize = 64;
const TICKS: [Duration; 2] = [Duration::from_micros(200), Duration::from_millis(10)];
/// A slow camera's frames are not stale between one and the next.
const LEAST_STALE_FRAMES: f64 = 3.0;

/// The built-in loops, by name.
pub const PRESETS: [(&str, &str); 5] = [
    ("demo", include_str!("presets/demo.toml")),
    ("sphere", include_str!("presets/sphere.toml")),
    ("aof", include_str!("presets/aof.toml")),
    ("pyramid", include_str!("presets/pyramid.toml")),
    ("green-flash", include_str!("presets/green-flash.toml")),
];

/// Keys that are easily put in the wrong section.
const KEYS: [(&str, &str); 8] = [
    ("control", "gain"),
    ("control", "leak"),
    ("control", "matrix"),
    ("control", "reference"),
    ("control", "calibration"),
    ("loop", "rate_hz"),
    ("loop", "frames"),
    ("compute", "backend"),
];

/// A whole loop. `docs/loop-file.md` describes each key.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[expect(missing_docs, reason = "each section is documented by its type")]
pub struct LoopFile {
    pub version: Option<u32>,
    #[serde(rename = "loop")]
    pub run: Run,
    pub sensors: Vec<Sensor>,
    pub mirrors: Vec<Mirror>,
    pub control: Control,
    pub safety: Safety,
    pub compute: Compute,
    pub calibrate: Calibrate,
    pub playback: Playback,
    pub telescope: Option<Telescope>,
    /// The file as it was written.
    #[serde(skip)]
    pub text: String,
    /// What relative paths start from.
    #[serde(skip)]
    pub folder: PathBuf,
}

/// Defines a section of the file with its keys' defaults.
macro_rules! section {
    ($(#[doc = $doc:literal])* $name:ident { $($(#[doc = $key_doc:literal])* $key:ident: $type:ty = $default:expr),* $(,)? }) => {
        $(#[doc = $doc])*
        #[derive(Clone, Debug, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            $($(#[doc = $key_doc])* pub $key: $type),*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($key: $default),* }
            }
        }
    };
}

section! {
    /// The loop as a whole.
    Run {
        /// The camera's frame rate. It paces a played camera, and a ramp when no frames come.
        rate_hz: f64 = 1000.0,
        /// Stops after so many frames; 0 runs until it is stopped.
        frames: Option<u64> = None,
        /// The live page's port; 0 takes any that is free.
        port: Option<u16> = None,
    }
}

section! {
    /// One wavefront sensor and its camera.
    Sensor {
        /// Shack-Hartmann or pyramid.
        kind: SensorKind = SensorKind::ShackHartmann,
        /// Where its frames come from. Absent, from the simulated telescope.
        input: Option<Endpoint> = None,
        /// A frame's columns and rows.
        size_px: Option<Pair> = None,
        /// A file of dark frames.
        dark: Option<PathBuf> = None,
        /// A file of flat fields, free of their dark.
        flat: Option<PathBuf> = None,
        /// A file that is not zero at bad pixels.
        bad_pixels: Option<PathBuf> = None,
        /// The raw level at which a Shack-Hartmann camera clips.
        saturation_adu: Option<f64> = None,
        /// Lenslets, or pixels of one pupil, along x and y.
        subapertures: Option<Pair> = None,
        /// A file that is not zero at the subapertures to use.
        mask: Option<PathBuf> = None,
        /// Uses so many subapertures, those nearest the centre.
        lit_subapertures: Option<usize> = None,
        /// The distance between lenslets, or between a pyramid's pupils.
        pitch_px: Option<Pair> = None,
        /// The middle of the lenslets, or of the four pupils.
        center_px: Option<Pair> = None,
    }
}

section! {
    /// One deformable mirror. Its commands and limits are in its own unit.
    Mirror {
        /// Where its commands go. Absent, it is not real.
        output: Option<Endpoint> = None,
        /// The number of actuators.
        actuators: Option<usize> = None,
        /// They are those nearest the centre of a square grid with so many across.
        across: Option<usize> = None,
        /// A file that is not zero where the grid has an actuator.
        mask: Option<PathBuf> = None,
        /// The name of the unit.
        unit: Option<String> = None,
        /// The unit's size, where its name does not tell.
        metres_per_unit: Option<f64> = None,
        /// The commands that make it flat.
        flat: Option<Numbers> = None,
        /// The least and the greatest command; one number means ± that.
        stroke: Option<Pair> = None,
        /// The most that an actuator moves from one command to the next.
        slew: Option<f32> = None,
        /// The most that neighbours along a row or column differ.
        neighbour_difference: Option<f32> = None,
        /// Actuators that stay at the flat.
        dead: Option<Vec<usize>> = None,
    }
}

section! {
    /// From slopes to commands.
    Control {
        /// The integrator's gain.
        gain: f32 = 0.4,
        /// The integrator's leak.
        leak: f32 = 0.01,
        /// How the matrix is stored.
        precision: Precision = Precision::F32,
        /// The file that `strehl loop calibrate` wrote. The keys below overrule it.
        calibration: Option<PathBuf> = None,
        /// A file of the control matrix, `[command, slope]`.
        matrix: Option<PathBuf> = None,
        /// Multiplies that matrix, to change its sign or unit.
        matrix_scale: f32 = 1.0,
        /// The slopes of the wanted wavefront.
        reference: Option<Numbers> = None,
        /// The order of each sensor's slopes in `matrix`, `reference` and `interaction`.
        slope_order: SlopeOrder = SlopeOrder::Blocks,
        /// A file of modes, `[command, mode]`.
        modes: Option<PathBuf> = None,
        /// Each mode's gain, as a multiple of `gain`.
        modal_gains: Option<Numbers> = None,
        /// Adds the mirror's own slopes back before the matrix.
        pseudo_open_loop: bool = false,
        /// A file of the interaction matrix, `[slope, command]`.
        interaction: Option<PathBuf> = None,
        /// The frames from a command to the slopes that show it.
        delay_frames: Option<f64> = None,
    }
}

section! {
    /// When the loop holds, and then opens.
    Safety {
        /// Frames are stale when none has been whole for this long, or for three frame times if that is longer.
        stale_ms: f64 = 100.0,
        /// The loop opens after holding for this long.
        hold_ms: f64 = 200.0,
        /// Light is lost under this share of the calibrated flux.
        least_flux: f32 = 0.05,
        /// Light is lost when over this share of a sensor's spots are.
        most_lost: f32 = 0.5,
        /// The share of a mirror's actuators that stroke and neighbours may limit.
        most_clipped: f32 = 0.2,
        /// Where `strehl loop watchdog` listens. Commands then go through it.
        watchdog: Option<SocketAddr> = None,
    }
}

section! {
    /// What the loop runs on.
    Compute {
        /// Where the matrix is multiplied.
        backend: Backend = Backend::Cpu,
        /// The loop's core, then those that help with the matrix.
        cores: Option<Vec<usize>> = None,
        /// Whether threads may poll while their cores are their own.
        polling: bool = true,
        /// The GPUs that share the matrix's rows.
        gpus: Vec<usize> = vec![0],
        /// Gives a GPU a single pyramid sensor's raw pixels, in place of slopes.
        raw_pixels: bool = false,
    }
}

section! {
    /// How `strehl loop calibrate` measures.
    Calibrate {
        /// The patterns that are poked.
        method: Pokes = Pokes::Hadamard,
        /// The size of a poke, as a share of each mirror's whole stroke.
        poke: f32 = 0.01,
        /// The frames averaged for each push and each pull.
        frames: usize = 4,
        /// Modes that the sensors see this many times less than the best are left out.
        condition: f64 = 30.0,
        /// The most modes to keep.
        most_modes: usize = usize::MAX,
        /// Tikhonov's term, as a share of the largest singular value.
        regularization: f64 = 0.01,
    }
}

section! {
    /// How a simulated or recorded camera is played.
    Playback {
        /// The packets that a frame is cut into, or more where they would be too large.
        packets: usize = 10,
        /// The share of the frame time over which they are sent.
        readout: f64 = 0.5,
        /// The simulated mirror shows the command from so many frames before.
        delay_frames: usize = 2,
        /// Plays so many frames of weak turbulence in a circle, which the mirror does not change.
        prerendered: Option<usize> = None,
    }
}

/// The order of one sensor's slopes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SlopeOrder {
    /// Every x, then every y.
    Blocks,
    /// Each subaperture's x and y together.
    Pairs,
}

/// The patterns of an interaction matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Pokes {
    /// One actuator at a time.
    PushPull,
    /// All actuators at once, with orthogonal signs: less noise for the same time.
    Hadamard,
}

/// A list of numbers, or a file of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a list of numbers, or the name of a FITS or NPY file")]
pub enum Numbers {
    /// The numbers.
    List(Vec<f32>),
    /// A FITS or NPY file of any shape, read by rows.
    File(PathBuf),
}

/// Where frames come from, or commands go.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum Endpoint {
    /// `udp://127.0.0.1:7000`, or `udp://:7000` for loopback.
    Udp(SocketAddr),
    /// `shm://name`: an ImageStreamIO stream.
    Stream(String),
    /// `gige://192.168.1.20`: a GigE Vision camera.
    GigE(std::net::Ipv4Addr),
    /// Any other text: a file or folder of frames.
    File(PathBuf),
}

impl TryFrom<String> for Endpoint {
    type Error = String;

    fn try_from(text: String) -> std::result::Result<Self, String> {
        if text.trim().parse::<SocketAddr>().is_ok() {
            return Err(format!("an address needs its kind, as in \"udp://{}\"", text.trim()));
        }
        let Some((scheme, place)) = text.trim().split_once("://") else { return Ok(Self::File(text.into())) };
        let endpoint = match (scheme, place.split_once(':')) {
            ("udp", Some(("" | "localhost", port))) => format!("127.0.0.1:{port}").parse().ok().map(Self::Udp),
            ("udp", _) => place.parse().ok().map(Self::Udp),
            ("shm", _) if (1..80).contains(&place.len()) && !place.contains(['/', '\0']) => {
                Some(Self::Stream(place.into()))
            }
            ("gige", _) => place.parse().ok().map(Self::GigE),
            _ => None,
        };
        endpoint
            .ok_or_else(|| format!("expected udp://127.0.0.1:7000, shm://name or gige://192.168.1.20, not {text:?}"))
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Udp(address) => write!(out, "udp://{address}"),
            Self::Stream(name) => write!(out, "shm://{name}"),
            Self::GigE(address) => write!(out, "gige://{address}"),
            Self::File(path) => path.display().fmt(out),
        }
    }
}

impl LoopFile {
    /// Reads and checks a file. Paths in it start from its folder.
    pub fn read(path: &Path) -> Result<Self> {
        let file = read_toml(path, |text| Self::parse(text).map_err(|error| error.to_string()))?;
        Ok(Self { folder: path.parent().unwrap_or(Path::new("")).to_owned(), ..file })
    }

    /// Parses and checks a file's text.
    pub fn parse(text: &str) -> Result<Self> {
        let file = Self { text: text.into(), ..parse_toml(text, &KEYS).map_err(ControlError::Input)? };
        file.check()?;
        Ok(file)
    }

    /// One of the [`PRESETS`].
    pub fn preset(name: &str) -> Result<Self> {
        let found = PRESETS.iter().find(|preset| preset.0 == name);
        let names = PRESETS.map(|preset| preset.0).join(", ");
        Self::parse(found.ok_or_else(|| ControlError::input(format_args!("no preset is called {name}"), names))?.1)
    }

    /// Whether any command leaves the program.
    pub fn drives_hardware(&self) -> bool {
        self.safety.watchdog.is_some() || self.mirrors.iter().any(|mirror| mirror.output.is_some())
    }

    /// Whether frames come at a pace of their own, from a camera that sees the mirrors.
    pub(crate) fn is_live(&self) -> bool {
        matches!(self.sensors[0].input, Some(Endpoint::Udp(_) | Endpoint::Stream(_) | Endpoint::GigE(_)))
    }

    /// The time between the commands of a ramp that no frames pace.
    pub(crate) fn tick(&self) -> Duration {
        Duration::from_secs_f64(self.run.rate_hz.recip()).clamp(TICKS[0], TICKS[1])
    }

    /// The time without a whole frame after which frames are stale.
    pub(crate) fn stale_time(&self) -> Duration {
        Duration::from_secs_f64((1e-3 * self.safety.stale_ms).max(LEAST_STALE_FRAMES / self.run.rate_hz))
    }

    /// Every file that it names, so that no output overwrites one.
    pub fn inputs(&self) -> Vec<PathBuf> {
        fn file(numbers: &Option<Numbers>) -> Option<&PathBuf> {
            if let Some(Numbers::File(path)) = numbers { Some(path) } else { None }
        }
        let Control { calibration, matrix, modes, interaction, reference, modal_gains, .. } = &self.control;
        let mut paths = vec![file(reference), file(modal_gains)];
        paths.extend([calibration, matrix, modes, interaction].map(Option::as_ref));
        for Sensor { input, dark, flat, bad_pixels, mask, .. } in &self.sensors {
            paths.extend([dark, flat, bad_pixels, mask].map(Option::as_ref));
            paths.push(if let Some(Endpoint::File(path)) = input { Some(path) } else { None });
        }
        paths.extend(self.mirrors.iter().flat_map(|mirror| [mirror.mask.as_ref(), file(&mirror.flat)]));
        paths.into_iter().flatten().map(|path| self.folder.join(path)).collect()
    }

    pub(crate) fn check(&self) -> Result<()> {
        let version = self.version.unwrap_or(VERSION);
        require!(version == VERSION, "this loop file is of version {version}", "use a strehl that is as new");
        for (name, count) in [("sensors", self.sensors.len()), ("mirrors", self.mirrors.len())] {
            require!(
                (1..=MOST_DEVICES).contains(&count),
                "the loop has {count} {name}",
                "give from 1 to {MOST_DEVICES} [[{name}]] sections; `strehl loop preset demo` prints an example",
            );
        }
        loop_law(self.control.gain, self.control.leak)?;
        let Self { run, control, safety, calibrate, playback, .. } = self;
        let ranges = [
            ("rate_hz", run.rate_hz, 0.1..=1e5),
            ("matrix_scale", control.matrix_scale.into(), -1e30..=1e30),
            ("delay_frames", control.delay_frames.unwrap_or(1.0), 1.0..=crate::run::LONGEST_DELAY as f64),
            ("stale_ms", safety.stale_ms, 0.1..=6e4),
            ("hold_ms", safety.hold_ms, 0.0..=6e4),
            ("least_flux", safety.least_flux.into(), 0.0..=1.0),
            ("most_lost", safety.most_lost.into(), 0.0..=1.0),
            ("most_clipped", safety.most_clipped.into(), 0.0..=1.0),
            ("poke", calibrate.poke.into(), 1e-6..=0.5),
            ("frames under [calibrate]", calibrate.frames as f64, 1.0..=1e5),
            ("condition", calibrate.condition, 1.0..=1e6),
            ("most_modes", calibrate.most_modes.min(2) as f64, 1.0..=f64::INFINITY),
            ("regularization", calibrate.regularization, 0.0..=1.0),
            ("packets", playback.packets as f64, 1.0..=1e4),
            ("readout", playback.readout, 0.0..=1.0),
            ("delay_frames under [playback]", playback.delay_frames as f64, 1.0..=10.0),
            ("prerendered", playback.prerendered.unwrap_or(1) as f64, 1.0..=1000.0),
        ];
        for (name, value, range) in ranges {
            let (low, high) = (range.start(), range.end());
            require!(range.contains(&value), "{name} is {value}", "it must be from {low} to {high}");
        }
        Ok(())
    }
}

/// Refuses a gain that no loop is stable with.
pub(crate) fn loop_law(gain: f32, leak: f32) -> Result<Law> {
    require!(
        (0.0..=2.0).contains(&gain),
        "the gain is {gain}",
        "it must be from 0 to 2; `matrix_scale` changes a sign"
    );
    Law::new(gain, leak)
}
