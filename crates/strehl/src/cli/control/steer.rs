//! `strehl loop set` and `status`, and the summary of a loop.

use std::path::PathBuf;

use strehl_control::config::Numbers;
use strehl_control::link::Counts;
use strehl_control::{Change, Client, DEFAULT_PORT, Latency, Status};

use crate::Error;
use crate::cli::console::Console;

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Target {
    /// The port of the loop's live page
    #[arg(long, default_value_t = DEFAULT_PORT)]
    port: u16,
}

impl Target {
    pub fn client(&self) -> Client {
        Client { port: self.port }
    }
}

#[derive(Debug, clap::Args)]
#[command(
    after_help = "All the changes take effect between the same two frames.\n\nExample:\n  strehl loop set --close --gain 0.3"
)]
pub(in crate::cli) struct Set {
    /// Start correcting
    #[arg(long, conflicts_with = "open")]
    close: bool,
    /// Stop correcting, and ramp the mirrors flat
    #[arg(long)]
    open: bool,
    /// The integrator's gain, from 0 to 2
    #[arg(long)]
    gain: Option<f32>,
    /// The integrator's leak, from 0 to 1
    #[arg(long)]
    leak: Option<f32>,
    /// A FITS or NPY file of reference slopes
    #[arg(long, value_name = "FILE")]
    reference: Option<PathBuf>,
    /// A FITS or NPY file of the control matrix, [command, slope]
    #[arg(long, value_name = "FILE")]
    matrix: Option<PathBuf>,
    /// A FITS or NPY file of each mode's gain, as a multiple of the gain
    #[arg(long, value_name = "FILE")]
    modal_gains: Option<PathBuf>,
    /// Ramp the mirrors flat, and end the run
    #[arg(long)]
    stop: bool,
    #[command(flatten)]
    target: Target,
}

/// A loop takes other paths to start from its file's folder.
pub(super) fn absolute(path: PathBuf) -> PathBuf {
    std::path::absolute(&path).unwrap_or(path)
}

impl Set {
    pub fn run(self, console: &mut Console) -> Result<(), Error> {
        let change = Change {
            closed: (self.close || self.open).then_some(self.close),
            gain: self.gain,
            leak: self.leak,
            reference: self.reference.map(absolute).map(Numbers::File),
            matrix: self.matrix.map(absolute),
            modal_gains: self.modal_gains.map(absolute).map(Numbers::File),
            stop: self.stop,
        };
        report(&self.target.client().change(&change)?, console)
    }
}

pub(super) fn times(Latency { median, mean, p99, min, max, .. }: &Latency) -> String {
    format!("median {median:.1} µs, mean {mean:.1}, p99 {p99:.1}, from {min:.1} to {max:.1}")
}

pub(super) fn strehl(open: Option<f32>, closed: Option<f32>) -> Option<String> {
    Some(format!("{:.3} open, {:.3} closed (simulated)", open?, closed?))
}

pub(super) fn report(status: &Status, console: &mut Console) -> Result<(), Error> {
    let Status { frames, dropped, gain, leak, matrix: [commands, slopes], held, overdue, unsent, unrecorded, .. } =
        status;
    let Counts { lost, late, repeated, reordered, malformed, restarts, .. } = status.packets;
    let counted = |counts: &[(u64, &str)]| {
        let counts =
            Vec::from_iter(counts.iter().filter(|count| count.0 > 0).map(|(count, name)| format!("{count} {name}")));
        Some(counts.join(", ")).filter(|text| !text.is_empty())
    };
    let rate = status.rate_hz.map(|rate| format!(" at {rate:.0} Hz")).unwrap_or_default();
    let slowed = if status.slowed_to_hz.is_some() { " (slowed for this machine)" } else { "" };
    let reason = status.reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
    let facts = [
        (
            "loop",
            Some(format!(
                "{}{reason}, gain {gain}, leak {leak}; {slopes} slopes to {commands} commands",
                status.state.name()
            )),
        ),
        ("frames", Some(format!("{frames}{rate}{slowed}; {dropped} dropped"))),
        ("latency", status.latency_us.as_ref().map(times)),
        ("Strehl", strehl(status.strehl_open, status.strehl_closed)),
        (
            "packets",
            counted(&[
                (lost, "lost"),
                (late, "late"),
                (repeated, "repeated"),
                (reordered, "reordered"),
                (malformed, "malformed"),
            ]),
        ),
        (
            "events",
            counted(&[
                (*held, "frames held"),
                (*overdue, "of them overdue"),
                (restarts, "camera restarts"),
                (*unsent, "commands unsent"),
                (*unrecorded, "frames unrecorded"),
            ]),
        ),
    ];
    console.report(status, |console| console.facts(facts.into_iter().filter_map(|(name, fact)| Some((name, fact?)))))
}
