//! From the rows that have come to the commands that the law asks for.

use std::time::{Duration, Instant};

use super::LONGEST_DELAY;
use crate::engine::{Engine, Law};
use crate::error::Result;
use crate::sensor::{Cameras, Front, Light};

/// Caches, pages and clocks are warm after so many frames, or after the time below.
const WARM_FRAMES: usize = 50;
const WARM_TIME: Duration = Duration::from_millis(300);

pub(super) struct Pipeline {
    pub front: Front,
    pub engine: Box<dyn Engine>,
    /// The offsets that the frame began with; after it, those that the law asks for.
    pub commands: Vec<f32>,
    /// In pseudo open loop: the last few offsets, newest first, and the delay in frames.
    past: Option<(Vec<Vec<f32>>, f64)>,
    /// The raw pixels that the engine has been given.
    fed: usize,
}

impl Pipeline {
    pub fn new(front: Front, engine: Box<dyn Engine>, commands: usize, open_loop_delay: Option<f64>) -> Self {
        let past = open_loop_delay
            .map(|delay| (vec![vec![0.0; commands]; LONGEST_DELAY + 1], delay.clamp(1.0, LONGEST_DELAY as f64)));
        Self { front, engine, commands: vec![0.0; commands], past, fed: 0 }
    }

    /// Starts a frame, or starts it again. A rank with no mirror has no `offsets`.
    pub fn begin(&mut self, law: Law, offsets: &[f32]) {
        if offsets.is_empty() {
            self.commands.fill(0.0)
        } else {
            self.commands.copy_from_slice(offsets)
        }
        self.front.begin();
        self.engine.begin(law, &self.commands);
        self.fed = 0;
        if let Some((past, delay)) = &self.past {
            let (newer, older, share) = (&past[*delay as usize - 1], &past[*delay as usize], delay.fract() as f32);
            let seen = &mut self.front.inputs[..self.commands.len()];
            seen.iter_mut()
                .zip(newer)
                .zip(older)
                .for_each(|((seen, newer), older)| *seen = newer + share * (older - newer));
            self.engine.feed(seen);
        }
    }

    /// Does all that the `rows` of each camera allow.
    pub fn advance(&mut self, cameras: &Cameras, rows: impl Fn(usize) -> usize) {
        if let Some(raw) = &cameras.raw {
            let known = rows(0) * cameras.frames[0].ncols();
            if known > self.fed {
                self.engine.feed_pixels(&raw[..known], &self.front.reference);
                self.fed = known;
            }
        }
        if let Some(inputs) = self.front.advance(cameras, rows) {
            self.engine.feed(inputs);
        }
    }

    /// Ends a frame that is whole.
    pub fn finish(&mut self) -> Result<Light> {
        let light = self.front.finish();
        self.engine.finish(&mut self.commands)?;
        Ok(light)
    }

    /// Notes the `offsets` that really answered a frame.
    pub fn remember(&mut self, offsets: &[f32]) {
        if let Some((past, _)) = &mut self.past {
            past.rotate_right(1);
            past[0].copy_from_slice(offsets);
        }
    }

    /// Works on the cameras' last frames for a while, and gives the median time that one takes.
    pub fn warm_up(&mut self, cameras: &mut Cameras) -> Result<Duration> {
        let (start, mut times) = (Instant::now(), Vec::new());
        while times.len() < 5 || (times.len() < WARM_FRAMES && start.elapsed() < WARM_TIME) {
            let begun = Instant::now();
            self.whole_frame(cameras)?;
            times.push(begun.elapsed());
        }
        // A pyramid scales by the last frame's flux. After a dark one, neither CPU nor GPU knows any.
        cameras.frames.iter_mut().for_each(|frame| frame.fill(0.0));
        self.whole_frame(cameras)?;
        times.sort();
        Ok(times[times.len() / 2])
    }

    fn whole_frame(&mut self, cameras: &Cameras) -> Result<Light> {
        self.begin(Law { gain: 0.0, leak: 0.0 }, &[]);
        self.advance(cameras, |camera| cameras.frames[camera].nrows());
        self.finish()
    }
}
