//! A loop's cameras and mirrors, opened: what running and calibrating both start from.

use std::mem::discriminant;
use std::net::SocketAddr;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::{Duration, Instant};

use ndarray::Array2;
use strehl_centroid::LARGEST_SIDE;
use strehl_formats::Pair;

use crate::State;
use crate::camera::{Lighting, Pace, Player, Playing, open_scene};
use crate::config::{Endpoint, LoopFile};
use crate::error::{ControlError, Result, require};
use crate::link::{CommandReceiver, Kind, Source, UdpSource, now_ns, open_stream_source};
use crate::mirror::{Mirror, Mirrors};
use crate::sensor::{Cameras, News, PixelMaps, SensorModel};

/// The frames that a sensor's spots or flux are learned from.
const LEARNING_FRAMES: usize = 16;
/// How long a camera may take to give a frame, while the loop is being set up.
const PATIENCE: Duration = Duration::from_secs(30);
const MOST_PIXELS: usize = 1 << 25;

/// What the caller lends to a job that runs until it is stopped.
#[derive(Clone)]
pub struct Operator {
    /// Raised to stop the job. The mirror is left flat.
    pub stop: Arc<AtomicBool>,
    /// Hears what is being done, and why the loop holds or opens.
    pub say: Arc<dyn Fn(&str) + Send + Sync>,
}

impl Default for Operator {
    /// Stops nothing, and hears nothing.
    fn default() -> Self {
        Self { stop: Arc::default(), say: Arc::new(|_| {}) }
    }
}

impl Operator {
    /// Whether this process was started to outlive its terminal, as by `nohup`.
    #[allow(unsafe_code, reason = "no library reads a signal's handler")]
    pub fn ignores_hangups() -> bool {
        cfg_select! {
            target_os = "linux" => {
                // SAFETY: zeros are a valid `sigaction`, and with no new action the call only reads the old one.
                unsafe {
                    let mut action: libc::sigaction = std::mem::zeroed();
                    libc::sigaction(libc::SIGHUP, std::ptr::null(), &raw mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
                }
            }
            _ => false,
        }
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }
}

pub(crate) struct Rig {
    pub file: LoopFile,
    /// The sensors that this process reads.
    pub own: Range<usize>,
    pub cameras: Cameras,
    pub maps: Vec<PixelMaps>,
    pub described: Vec<Mirror>,
    pub mirrors: Mirrors,
    /// The camera that this process plays, while it rests and while it plays.
    pub player: Option<Player>,
    pub playing: Option<Playing>,
    /// The frames that the loop has taken from that camera.
    pub answered: Arc<AtomicU32>,
    /// When [`Self::exchange`] last answered a live camera.
    exchanged_ns: u64,
    pub operator: Operator,
}

impl Rig {
    /// Opens the sensors `own`, with the `maps` of a calibration, and the mirrors if the first sensor is among them.
    pub fn open(file: &LoopFile, own: Range<usize>, maps: Vec<PixelMaps>, operator: &Operator) -> Result<Self> {
        let (described, keys) = (Mirror::all(file)?, &file.sensors[own.clone()]);
        let maps = maps.into_iter().chain(std::iter::repeat_with(PixelMaps::default));
        let maps: Vec<_> =
            maps.zip(keys).map(|(maps, keys)| maps.overruled(keys, &file.folder)).collect::<Result<_>>()?;
        let Inputs { source, sizes, player } = Inputs::open(file, own.clone(), &described)?;
        for (keys, found @ [width, height]) in keys.iter().zip(&sizes) {
            let given @ [x, y] = keys.size_px.map_or(found.map(|side| side as f64), |pair| pair.0);
            let is_as_given = given == found.map(|side| side as f64);
            require!(
                is_as_given,
                "the frames are {width}×{height} pixels, but `size_px` is {x}×{y}",
                "correct or remove it"
            );
            require!(
                found.iter().all(|side| (4..=LARGEST_SIDE).contains(side)) && width * height <= MOST_PIXELS,
                "a loop cannot take frames of {width}×{height} pixels",
                "use sides of 4 or more, and at most {MOST_PIXELS} pixels",
            );
        }
        let corrections = (0..keys.len()).map(|sensor| maps[sensor].correction(&keys[sensor], sizes[sensor]));
        let cameras = Cameras::new(source, corrections.collect::<Result<_>>()?, &sizes);
        let (player, unreal) = player.unzip();
        let output = |mirror: &crate::config::Mirror| file.safety.watchdog.map(Endpoint::Udp).or(mirror.output.clone());
        let mirrors = match own.start {
            0 => Mirrors::open(file, &described, &Vec::from_iter(file.mirrors.iter().map(output)), unreal)?,
            _ => Mirrors::default(),
        };
        let answered = player.as_ref().map(|player| Arc::clone(&player.answered)).unwrap_or_default();
        let (file, operator) = (file.clone(), operator.clone());
        Ok(Self {
            file,
            own,
            cameras,
            maps,
            described,
            mirrors,
            player,
            playing: None,
            answered,
            exchanged_ns: 0,
            operator,
        })
    }

    /// Whether the simulated mirror acts on the light that this process's own camera sees.
    pub fn is_simulated(&self) -> bool {
        self.file.sensors[0].input.is_none() && self.file.playback.prerendered.is_none()
    }

    /// Starts this process's own camera, if it has one, and runs `work` on fresh frames.
    pub fn showing<T>(&mut self, lighting: Lighting, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        // The simulated telescope waits for each command, so it needs no pace.
        let rate_hz = if self.is_simulated() { 1e6 } else { self.file.run.rate_hz };
        self.play(Pace { lighting, rate_hz, catches_up: false, lead: u32::MAX, frames: 0 }, None)?;
        let result = work(self);
        self.rest()?;
        result
    }

    /// Forgets the frames that are waiting, and starts this process's own camera from its frame 0.
    pub fn play(&mut self, pace: Pace, core: Option<usize>) -> Result<()> {
        let end = Instant::now() + Duration::from_secs(1);
        while self.cameras.receive(Duration::ZERO) != News::Nothing && Instant::now() < end {}
        self.cameras.assembler.reset();
        self.playing = self.player.take().map(|player| player.start(pace, core)).transpose()?;
        Ok(())
    }

    /// Stops this process's own camera.
    pub fn rest(&mut self) -> Result<()> {
        if let Some(playing) = self.playing.take() {
            playing.signal();
            // It may be waiting for an answer to its last frame.
            while !playing.has_ended() {
                self.cameras.receive(Duration::from_millis(1));
                self.mirrors.hold(self.cameras.assembler.number(), State::Open);
            }
            self.player = Some(playing.stop()?);
        }
        Ok(())
    }

    /// Waits for a whole frame, and answers it with the allowed command that is nearest to `offsets`.
    pub fn exchange(&mut self, offsets: &[f32]) -> Result<()> {
        let start = Instant::now();
        while !self.has_fresh_frame() {
            if self.operator.is_stopped() {
                return Err(ControlError::Stopped);
            }
            if self.playing.as_ref().is_some_and(Playing::has_ended) {
                self.rest()?;
            }
            if start.elapsed() > self.file.stale_time() {
                self.mirrors.ramp(self.cameras.assembler.number().wrapping_sub(1));
            }
            let (counts, seconds) = (self.cameras.assembler.counts, PATIENCE.as_secs());
            let (malformed, dropped) = (counts.malformed, counts.dropped);
            require!(
                start.elapsed() < PATIENCE,
                "no whole frame came in {seconds} s ({dropped} came in part, and {malformed} packets were malformed)",
                "start the camera, and check its address and `size_px`",
            );
        }
        self.mirrors.propose(offsets);
        self.mirrors.accept(self.cameras.assembler.number(), State::Open);
        self.exchanged_ns = if self.file.is_live() { self.mirrors.sent_ns } else { 0 };
        if self.operator.is_stopped() { Err(ControlError::Stopped) } else { Ok(()) }
    }

    /// A frame that waited through a stall is older than the last command, and says nothing of it.
    fn has_fresh_frame(&mut self) -> bool {
        let is_whole = matches!(self.cameras.receive(Duration::from_millis(10)), News::Pixels { is_last: true, .. });
        is_whole && !(self.cameras.stamp_ns()..now_ns()).contains(&self.exchanged_ns)
    }

    /// Calls `take` with each of `count` frames, the mirror flat.
    pub fn record(&mut self, lighting: Lighting, count: usize, mut take: impl FnMut(&[Array2<f32>])) -> Result<()> {
        let flat = vec![0.0; self.mirrors.flat().len()];
        self.showing(lighting, |rig| {
            (0..count).try_for_each(|_| rig.exchange(&flat).map(|()| take(&rig.cameras.frames)))
        })
    }

    /// Finds each sensor's subapertures and spots from a few frames.
    pub fn learn(&mut self) -> Result<Vec<SensorModel>> {
        (self.operator.say)("learning the sensors from their first frames");
        let mut frames = vec![Vec::new(); self.own.len()];
        self.record(Lighting::Calm, LEARNING_FRAMES, |new| {
            frames.iter_mut().zip(new).for_each(|(kept, new)| kept.push(new.clone()))
        })?;
        let find = |(sensor, frames): (usize, Vec<_>)| {
            SensorModel::find(&self.file.sensors[sensor], &self.file.folder, &frames)
                .map_err(|error| error.of(format_args!("sensor {sensor}")))
        };
        self.own.clone().zip(frames).map(find).collect()
    }
}

/// Where some sensors' frames come from.
struct Inputs {
    source: Box<dyn Source>,
    sizes: Vec<[usize; 2]>,
    /// With the address at which it takes commands.
    player: Option<(Player, SocketAddr)>,
}

impl Inputs {
    fn open(file: &LoopFile, own: Range<usize>, mirrors: &[Mirror]) -> Result<Self> {
        let keys = &file.sensors[own.clone()];
        let kind = |sensor: &crate::config::Sensor| sensor.input.as_ref().map(discriminant);
        let is_uniform = keys.iter().all(|sensor| kind(sensor) == kind(&keys[0]));
        require!(
            is_uniform,
            "the sensors' inputs are of different kinds",
            "use udp:// for all, or shm://, gige:// or files"
        );
        let inputs = Vec::from_iter(keys.iter().filter_map(|sensor| sensor.input.clone()));
        let (mut addresses, mut names) = (Vec::new(), Vec::new());
        for input in &inputs {
            match input {
                Endpoint::Udp(address) => addresses.push(*address),
                Endpoint::Stream(name) => names.push(name.as_str()),
                Endpoint::GigE(_) | Endpoint::File(_) => {}
            }
        }
        if !names.is_empty() {
            return open_stream_source(&names).map(|(source, sizes)| Self { source, sizes, player: None });
        }
        if !addresses.is_empty() {
            let missing = || ControlError::input("a sensor on udp:// has no `size_px`", "give its columns and rows");
            let sizes = keys
                .iter()
                .map(|sensor| sensor.size_px.map(|Pair(size)| size.map(|side| side as usize)).ok_or_else(missing));
            let sizes = sizes.collect::<Result<_>>()?;
            return Ok(Self {
                source: Box::new(UdpSource::bind(&addresses, Kind::Pixels)?.starting_at(own.start)),
                sizes,
                player: None,
            });
        }
        let scene = open_scene(file, own, &inputs, mirrors)?;
        let ((source, address), (commands, unreal)) =
            (UdpSource::private(Kind::Pixels)?, UdpSource::private(Kind::Commands)?);
        let (sizes, targets) = (scene.sizes(), Vec::from_iter((0..keys.len()).map(|channel| (address, channel))));
        let commands = CommandReceiver::new(commands, mirrors);
        Ok(Self {
            source: Box::new(source),
            sizes,
            player: Some((Player::new(scene, &targets, commands, &file.playback)?, unreal)),
        })
    }
}
