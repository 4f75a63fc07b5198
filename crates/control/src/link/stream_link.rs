//! Shared-memory streams as a loop's cameras and mirrors.

use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use ndarray::Array2;
use strehl_centroid::Pixels;

use super::stream::{Stream, path_of};
use super::{Arrival, Header, Kind, Piece, Sink, SizedSource, Source, now_ns};
use crate::error::{ControlError, Result, require};
use crate::{State, cores};

/// After this long with no frame, a stream's file is looked at, in case it was made anew.
const SILENCE: Duration = Duration::from_millis(50);
/// An older stamp is by another clock, such as TAI.
const OLDEST_STAMP_NS: u64 = 1_000_000_000;

/// Takes the newest frame of each stream in turn. Those written within half a frame time get the first one's count.
struct StreamSource {
    /// Each with the count that was last read.
    streams: Vec<(Stream, u64)>,
    turn: usize,
    values: Vec<f32>,
    last_news: Instant,
    /// When the first stream's frame was written, and the time that one of its frames takes.
    written_ns: u64,
    period_ns: u64,
}

fn refusal(name: &str, error: std::io::Error) -> ControlError {
    let cause = format_args!("{}: {error}", path_of(name).display()).to_string();
    ControlError::input(cause, "start the program that makes the stream, and check MILK_SHM_DIR")
}

/// Opens each stream, and gives their frames' sizes.
pub(crate) fn open_stream_source(names: &[&str]) -> Result<SizedSource> {
    let open = |name: &&str| Stream::open(&path_of(name)).map(attach).map_err(|error| refusal(name, error));
    let streams: Vec<_> = names.iter().map(open).collect::<Result<_>>()?;
    let sizes = Vec::from_iter(streams.iter().map(|(stream, _)| stream.size()));
    let values = vec![1.0; sizes.iter().map(|size| size[0] * size[1]).fold(0, usize::max)];
    Ok((
        Box::new(StreamSource {
            streams,
            turn: 0,
            values,
            last_news: Instant::now(),
            written_ns: 0,
            period_ns: u64::MAX,
        }),
        sizes,
    ))
}

fn attach(mut stream: Stream) -> (Stream, u64) {
    stream.claim();
    let count = stream.count();
    (stream, count)
}

impl Source for StreamSource {
    fn receive(&mut self, wait: Duration) -> Arrival<'_> {
        let (stream, seen) = &mut self.streams[self.turn];
        if !wait.is_zero() {
            stream.wait(*seen, wait);
        }
        let (values, written) = (&mut self.values[..stream.size()[0] * stream.size()[1]], stream.write_time_ns());
        let is_new = stream.count() != *seen;
        let Some(count) = is_new.then(|| stream.read(values)).flatten().filter(|_| stream.write_time_ns() == written)
        else {
            if self.last_news.elapsed() > SILENCE {
                self.last_news = Instant::now();
                match stream.successor() {
                    Some(next) if next.size() == stream.size() => (*stream, *seen) = attach(next),
                    Some(_) => return Arrival::Malformed,
                    None => {}
                }
            }
            return Arrival::Nothing;
        };
        let (apart_ns, now) = (written.abs_diff(self.written_ns), now_ns());
        if self.turn == 0 {
            // A camera that misses an exposure must not seem slower, but one that is slowed is soon believed.
            let period_ns = (apart_ns / count.wrapping_sub(*seen).max(1))
                .min(self.period_ns.saturating_add(self.period_ns / 4 + 1000));
            (self.written_ns, self.period_ns) = (written, period_ns);
        } else if apart_ns > self.period_ns / 2 {
            // An older frame is passed over. A newer one waits for the first stream's next.
            if written < self.written_ns {
                *seen = count
            } else {
                self.turn = 0
            }
            return Arrival::Nothing;
        }
        (*seen, self.last_news) = (count, Instant::now());
        let header = Header {
            channel: self.turn as u8,
            number: self.streams[0].1 as u32,
            total: values.len() as u32,
            stamp_ns: if now.wrapping_sub(written) < OLDEST_STAMP_NS { written } else { now },
            ..Header::new(Kind::Pixels)
        };
        self.turn = (self.turn + 1) % self.streams.len();
        Arrival::Piece(Piece { header, values: Pixels::F32(values) })
    }
}

struct StreamSink {
    stream: Stream,
    /// Each actuator's place in `map`.
    places: Vec<usize>,
    map: Vec<f32>,
    /// Raised once the stream is removed or made anew. The mirror's shape is then unknown.
    is_orphaned: Arc<AtomicBool>,
}

/// Opens a stream with a value for each actuator or for each cell of their `grid`; or makes the latter.
pub(crate) fn open_stream_sink(name: &str, grid: &Array2<bool>) -> Result<Box<dyn Sink>> {
    let stream = match Stream::open(&path_of(name)) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            Stream::create(&path_of(name), [grid.ncols(), grid.nrows()])
        }
        opened => opened,
    };
    let stream = stream.map_err(|error| refusal(name, error))?;
    let mut places = Vec::from_iter(grid.iter().enumerate().filter(|(_, is_used)| **is_used).map(|(place, _)| place));
    let ([width, height], actuators, (rows, columns)) = (stream.size(), places.len(), grid.dim());
    if width * height == actuators {
        places = (0..actuators).collect();
    }
    require!(
        stream.takes_floats() && (width * height == actuators || [width, height] == [columns, rows]),
        "shm://{name} is {width}×{height}, or not one frame of 32-bit floats",
        "the mirror needs {actuators} floats, or a map of {columns}×{rows}",
    );
    let is_orphaned = Arc::<AtomicBool>::default();
    let (flag, is_named) = (Arc::downgrade(&is_orphaned), stream.name_check());
    cores::spawn("strehl-stream", None, move || {
        while flag.upgrade().map(|flag| flag.store(!is_named(), Ordering::Relaxed)).is_some() {
            std::thread::sleep(SILENCE);
        }
    })?;
    Ok(Box::new(StreamSink { stream, places, map: vec![0.0; width * height], is_orphaned }))
}

impl Sink for StreamSink {
    fn send(&mut self, commands: &[f32], _: u32, _: State) -> (u64, bool) {
        self.places.iter().zip(commands).for_each(|(&place, &command)| self.map[place] = command);
        self.stream.publish(&self.map);
        (self.stream.write_time_ns(), !self.is_orphaned.load(Ordering::Relaxed))
    }
}
