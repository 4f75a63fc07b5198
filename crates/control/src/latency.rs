//! How long frames take, as a histogram of fixed size.

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

/// An hour.
const LONGEST_NS: u64 = 3_600_000_000_000;
/// Each bin of a summary is this much wider than the last.
const BIN_RATIO: f64 = 1.02;

/// Times, kept to three digits.
#[derive(Clone, Debug)]
pub(crate) struct Timings(Histogram<u64>);

/// A summary of times, in microseconds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Latency {
    /// Half are shorter.
    pub median: f64,
    /// The mean.
    pub mean: f64,
    /// One in a hundred is longer.
    pub p99: f64,
    /// The shortest.
    pub min: f64,
    /// The longest.
    pub max: f64,
    /// The lower edge and the count of each bin that is not empty. A bin is 2% wide.
    pub histogram: Vec<(f64, u64)>,
}

impl Default for Timings {
    fn default() -> Self {
        Self(Histogram::new_with_max(LONGEST_NS, 3).expect("valid bounds"))
    }
}

impl Timings {
    pub fn record(&mut self, nanoseconds: u64) {
        self.0.saturating_record(nanoseconds);
    }

    pub fn add(&mut self, other: &Self) {
        self.0.add(&other.0).expect("both have the same bounds");
    }

    /// `None` before the first time.
    pub fn summary(&self) -> Option<Latency> {
        let microseconds = |nanoseconds: u64| nanoseconds as f64 / 1e3;
        let mut histogram: Vec<(f64, u64)> = Vec::new();
        for bin in self.0.iter_recorded() {
            let place = microseconds(bin.value_iterated_to().max(1)).log(BIN_RATIO).floor();
            let edge = (1e3 * BIN_RATIO.powf(place)).round() / 1e3;
            match histogram.last_mut() {
                Some((last, count)) if *last == edge => *count += bin.count_at_value(),
                _ => histogram.push((edge, bin.count_at_value())),
            }
        }
        (!self.0.is_empty()).then(|| Latency {
            median: microseconds(self.0.value_at_quantile(0.5)),
            mean: microseconds(self.0.mean() as u64),
            p99: microseconds(self.0.value_at_quantile(0.99)),
            min: microseconds(self.0.min()),
            max: microseconds(self.0.max()),
            histogram,
        })
    }
}
