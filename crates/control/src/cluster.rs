//! A loop that spans several processes. Each rank reads its own sensors and multiplies their
//! columns; rank 0, the master, adds the products, applies the law and drives the mirrors.

use std::ops::Range;
use std::time::{Duration, Instant};

use crate::error::{Result, require};
use crate::latency::{Latency, Timings};
use crate::sensor::Light;
use crate::weights::Shape;

/// A message starts with the frame's number, its flux and its lost share; an empty one says farewell.
const HEADER: usize = 3;
/// How long a rank is given to say farewell.
const PARTING: Duration = Duration::from_secs(5);

/// Messages between the processes of one loop.
pub trait Network: Send + Sync {
    /// This process's number.
    fn rank(&self) -> usize;
    /// The number of processes.
    fn ranks(&self) -> usize;
    /// Replaces `values` by their sums over all ranks, once all have called.
    fn sum(&self, values: &mut [f32]);
    /// Sends `words`, and may wait for them to be taken.
    fn send(&self, rank: usize, words: &[f32]);
    /// Takes a message from `rank` if one is waiting, and gives its length.
    fn try_receive(&self, rank: usize, words: &mut [f32]) -> Option<usize>;
    /// Ends this process's part, after a run that all ranks ended well.
    fn leave(&self);
}

/// The other processes, if `mpirun` or its like started several.
pub fn join() -> Result<Option<std::sync::Arc<dyn Network>>> {
    let sizes = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"].map(std::env::var);
    if !sizes.iter().flatten().any(|size| size.parse().is_ok_and(|size: usize| size > 1)) {
        return Ok(None);
    }
    #[cfg(feature = "mpi")]
    return crate::mpi::join().map(Some);
    #[cfg(not(feature = "mpi"))]
    Err(crate::ControlError::input(
        "several ranks were started, but this build has no MPI",
        "build with `--features mpi`",
    ))
}

/// The sensors that a rank reads.
pub(crate) fn share(sensors: usize, rank: usize, ranks: usize) -> Result<Range<usize>> {
    require!(ranks <= sensors, "there are {ranks} ranks but {sensors} sensors", "each rank needs a sensor of its own");
    Ok(rank * sensors / ranks..(rank + 1) * sensors / ranks)
}

/// One rank's message for a frame: the header, its product, then its slopes.
struct Part {
    words: Vec<f32>,
    is_waiting: bool,
    has_left: bool,
}

pub(crate) struct Team {
    network: std::sync::Arc<dyn Network>,
    commands: usize,
    /// On the master, one for each other rank. Elsewhere, this rank's own.
    parts: Vec<Part>,
}

impl Team {
    pub fn new(network: std::sync::Arc<dyn Network>, shape: &Shape) -> Result<Self> {
        let (rank, ranks) = (network.rank(), network.ranks());
        let part = |rank| {
            let slopes = shape.slopes(share(shape.pairs.len(), rank, ranks)?).len();
            Ok(Part { words: vec![0.0; HEADER + shape.commands + slopes], is_waiting: false, has_left: false })
        };
        let parts = if rank == 0 { 1..ranks } else { rank..rank + 1 }.map(part).collect::<Result<_>>()?;
        Ok(Self { network, commands: shape.commands, parts })
    }

    pub fn is_master(&self) -> bool {
        self.network.rank() == 0
    }

    /// Sends this rank's part of a frame to the master.
    pub fn report(&mut self, frame: u32, light: Light, product: &[f32], slopes: impl Iterator<Item = f32>) {
        let (header, rest) = self.parts[0].words.split_at_mut(HEADER);
        header.copy_from_slice(&[f32::from_bits(frame), light.flux, light.lost]);
        rest[..self.commands].copy_from_slice(product);
        rest[self.commands..].iter_mut().zip(slopes).for_each(|(word, slope)| *word = slope);
        self.network.send(0, &self.parts[0].words);
    }

    /// On the master, takes `gain` times every other rank's product for `frame` from `commands`.
    ///
    /// `None` if a rank missed that frame, or gives nothing within `patience`.
    pub fn gather(
        &mut self,
        frame: u32,
        gain: f32,
        commands: &mut [f32],
        mut light: Light,
        patience: Duration,
    ) -> Option<Light> {
        let start = Instant::now();
        for place in 0..self.parts.len() {
            loop {
                self.listen(place);
                let part = &mut self.parts[place];
                let lead = part.words[0].to_bits().wrapping_sub(frame) as i32;
                // A part from far ahead is from before a camera's restart.
                if part.has_left
                    || (part.is_waiting && (1..1 << 10).contains(&lead))
                    || (!part.is_waiting && start.elapsed() > patience)
                {
                    return None;
                }
                if std::mem::take(&mut part.is_waiting) && lead == 0 {
                    break;
                }
                std::thread::yield_now();
            }
            let words = &self.parts[place].words;
            light = Light { flux: light.flux.min(words[1]), lost: light.lost.max(words[2]) };
            commands.iter_mut().zip(&words[HEADER..]).for_each(|(command, product)| *command -= gain * product);
        }
        Some(light)
    }

    /// The other ranks' slopes for the frame that was gathered.
    pub fn slopes(&self) -> impl Iterator<Item = f32> {
        self.parts.iter().flat_map(|part| part.words[HEADER + self.commands..].iter().copied())
    }

    fn listen(&mut self, place: usize) {
        let (part, rank) = (&mut self.parts[place], if self.network.rank() == 0 { place + 1 } else { 0 });
        if !(part.is_waiting || part.has_left)
            && let Some(len) = self.network.try_receive(rank, &mut part.words)
        {
            (part.is_waiting, part.has_left) = (len > 0, len == 0);
        }
    }

    /// Whether another rank has said farewell.
    pub fn is_broken_up(&mut self) -> bool {
        (0..self.parts.len()).any(|place| {
            self.listen(place);
            self.parts[place].has_left
        })
    }

    /// Says farewell, and waits to hear it. False if a rank does not answer.
    pub fn part(&mut self) -> bool {
        let (start, others) = (Instant::now(), if self.is_master() { 1..self.network.ranks() } else { 0..1 });
        others.for_each(|rank| self.network.send(rank, &[]));
        while self.parts.iter().any(|part| !part.has_left) && start.elapsed() < PARTING {
            for place in 0..self.parts.len() {
                self.parts[place].is_waiting = false;
                self.listen(place);
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        self.parts.iter().all(|part| part.has_left)
    }
}

/// Times the exchange of a frame: from the master's word to its having added every rank's `commands` values.
///
/// All ranks must call it. The master gets the times, which include that one short word.
pub fn time_exchange(network: std::sync::Arc<dyn Network>, commands: usize, frames: u32) -> Result<Option<Latency>> {
    require!(
        (1..=crate::engine::MOST_VALUES).contains(&commands),
        "{commands} commands cannot be exchanged",
        "use fewer"
    );
    let shape = Shape { commands, pairs: vec![0; network.ranks()], own: 0..1 };
    let (mut team, mut values, mut timings) =
        (Team::new(network.clone(), &shape)?, vec![1.0; commands], Timings::default());
    for frame in 0..frames {
        let start = Instant::now();
        if team.is_master() {
            (1..network.ranks()).for_each(|rank| network.send(rank, &[0.0]));
            let gathered = team.gather(frame, 0.0, &mut values, Light::default(), PARTING);
            gathered.ok_or_else(|| crate::ControlError::failed("the exchange stopped", "a rank does not answer"))?;
            timings.record(start.elapsed().as_nanos() as u64);
        } else {
            while network.try_receive(0, &mut [0.0]).is_none() {
                std::thread::yield_now();
            }
            team.report(frame, Light::default(), &values, std::iter::empty());
        }
    }
    network.leave();
    Ok(timings.summary())
}
