//! Recorded frames, played in a circle.

use std::path::PathBuf;

use strehl_formats::{Frame, Series};

use super::{Exposed, Lighting, Scene};
use crate::error::Result;
use crate::link::CommandReceiver;

struct Replay(Vec<Series>);

pub(super) fn open(paths: impl Iterator<Item = PathBuf>) -> Result<Box<dyn Scene>> {
    Ok(Box::new(Replay(paths.map(|path| Ok(Series::open([path], None)?)).collect::<Result<_>>()?)))
}

impl Scene for Replay {
    fn sizes(&self) -> Vec<[usize; 2]> {
        self.0.iter().map(|series| [series.shape().1, series.shape().0]).collect()
    }

    fn expose(&mut self, number: u64, _: Lighting, _: &mut CommandReceiver, frames: &mut [Frame]) -> Result<Exposed> {
        for (series, frame) in self.0.iter_mut().zip(frames) {
            series.read_into((number % series.len() as u64) as usize, frame)?;
        }
        Ok(Exposed::Made)
    }

    fn length(&self) -> Option<u64> {
        self.0.iter().map(|series| series.len() as u64).min()
    }
}
