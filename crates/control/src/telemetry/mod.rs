//! A row for each frame: through a lock-free ring to a spool file, and from there to AOT.
//!
//! The loop only fills the ring. A full ring costs it the row, never a wait.

mod aot;
mod schema;
mod spool;

use std::thread::JoinHandle;
use std::time::Duration;

use bytemuck::{Pod, Zeroable};
use rtrb::{Consumer, Producer, RingBuffer};
use serde::{Deserialize, Serialize};
use strehl_centroid::LARGEST_SIDE;
use strehl_simulate::telescope::SensorKind;

pub(crate) use self::spool::Spool;
pub use self::spool::recover;
use crate::arrays::sites;
use crate::config::LoopFile;
use crate::cores;
use crate::engine::MOST_VALUES;
use crate::error::{ControlError, Result};
use crate::mirror::Mirror;
use crate::rig::Operator;
use crate::sensor::SensorModel;
use crate::weights::Shape;

/// The ring rides out a disk that stalls for this long, unless it would be larger than the size below.
const RING_S: f64 = 2.0;
const MOST_RING_BYTES: usize = 128 << 20;
const DRAIN_PERIOD: Duration = Duration::from_millis(10);

/// The start of a row. The slopes and then the commands follow.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Mark {
    pub stamp_ns: u64,
    pub number: u32,
    pub state: u32,
    pub latency_us: f32,
    pub gain: f32,
    pub leak: f32,
    pub flux: f32,
}

const MARK_WORDS: usize = size_of::<Mark>() / 4;

/// What the rows' values belong to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Description {
    sensors: Vec<SensorFacts>,
    mirrors: Vec<MirrorFacts>,
    rate_hz: f64,
    delay_frames: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct SensorFacts {
    kind: SensorKind,
    subapertures: usize,
    /// Each one's column and row. Empty for another rank's sensor.
    sites: Vec<[i32; 2]>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct MirrorFacts {
    sites: Vec<[i32; 2]>,
    unit: String,
    metres_per_unit: Option<f64>,
    flat: Vec<f32>,
}

impl Description {
    pub fn new(
        file: &LoopFile,
        own: &[SensorModel],
        shape: &Shape,
        mirrors: &[Mirror],
        delay_frames: Option<f64>,
    ) -> Self {
        let sensor = |(number, &subapertures): (usize, _)| {
            let sites = own.get(number).map_or(&[][..], |model| &model.sites);
            let least = [0, 1].map(|axis| sites.iter().map(|site| site[axis]).fold(0, i32::min));
            let sites = sites.iter().map(|site| [site[0] - least[0], site[1] - least[1]]).collect();
            SensorFacts { kind: file.sensors[number].kind, subapertures, sites }
        };
        let mirror = |Mirror { grid, unit, metres_per_unit, flat, .. }: Mirror| MirrorFacts {
            sites: sites(&grid),
            unit,
            metres_per_unit,
            flat,
        };
        Self {
            sensors: shape.pairs.iter().enumerate().map(sensor).collect(),
            mirrors: mirrors.iter().cloned().map(mirror).collect(),
            rate_hz: file.run.rate_hz,
            delay_frames,
        }
    }

    /// Whether its sizes are those of some loop.
    fn is_sound(&self) -> bool {
        let is_on_grid = |sites: &[[i32; 2]]| sites.iter().flatten().all(|at| (0..LARGEST_SIDE as i32).contains(at));
        let sensors_fit = self
            .sensors
            .iter()
            .all(|sensor| (1..=MOST_VALUES).contains(&sensor.subapertures) && is_on_grid(&sensor.sites));
        sensors_fit && self.mirrors.iter().all(|mirror| !mirror.flat.is_empty())
    }

    fn row_words(&self) -> usize {
        let slopes: usize = self.sensors.iter().map(|sensor| 2 * sensor.subapertures).sum();
        MARK_WORDS + slopes + self.mirrors.iter().map(|mirror| mirror.flat.len()).sum::<usize>()
    }
}

/// The loop's end of the ring.
pub(crate) struct Tap {
    ring: Producer<f32>,
    row_words: usize,
}

impl Tap {
    /// False if there is no room.
    pub fn record(&mut self, mark: Mark, slopes: impl Iterator<Item = f32>, commands: &[f32]) -> bool {
        let row =
            bytemuck::cast::<_, [f32; MARK_WORDS]>(mark).into_iter().chain(slopes).chain(commands.iter().copied());
        self.ring.write_chunk_uninit(self.row_words).map(|room| room.fill_from_iter(row)).is_ok()
    }
}

/// The thread that empties the ring.
pub(crate) struct Recorder(JoinHandle<(Spool, Result<()>)>);

impl Recorder {
    pub fn start(mut spool: Spool, description: &Description, operator: &Operator) -> Result<(Tap, Self)> {
        spool.begin(description)?;
        let row_words = description.row_words();
        let rows = ((RING_S * description.rate_hz) as usize).min(MOST_RING_BYTES / 4 / row_words).max(64);
        let (mut producer, mut consumer) = RingBuffer::new(rows * row_words);
        // Touches every page, so that the loop meets no fault.
        producer.write_chunk_uninit(rows * row_words).expect("it is empty").fill_from_iter(std::iter::repeat(1.0));
        consumer.read_chunk(rows * row_words).expect("it is full").commit_all();
        let say = operator.say.clone();
        let thread = cores::spawn("strehl-record", None, move || {
            let written = drain(&mut consumer, &mut spool);
            written
                .as_ref()
                .err()
                .iter()
                .for_each(|error| say(&format!("the telemetry stops, and the loop goes on: {error}")));
            (spool, written)
        })?;
        Ok((Tap { ring: producer, row_words }, Self(thread)))
    }

    /// Once the loop has dropped its tap, turns all that reached the disk into the final files.
    pub fn finish(self) -> Result<()> {
        let (spool, written) =
            self.0.join().map_err(|_| ControlError::failed("the telemetry's thread", "it panicked"))?;
        spool.convert()?;
        written.map_err(|error| ControlError::failed("the telemetry ends early", error))
    }
}

fn drain(ring: &mut Consumer<f32>, spool: &mut Spool) -> Result<()> {
    loop {
        let is_last = ring.is_abandoned();
        let rows = ring.read_chunk(ring.slots()).expect("so many are there");
        let (first, second) = rows.as_slices();
        [first, second].into_iter().try_for_each(|words| spool.append(words))?;
        rows.commit_all();
        if is_last {
            return Ok(());
        }
        std::thread::sleep(DRAIN_PERIOD);
    }
}
