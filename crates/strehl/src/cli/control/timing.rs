//! `strehl bench matrix`, `bench exchange` and `loop size`.

use std::time::Duration;

use serde_json::json;
use strehl_control::bench::MatrixBench;
use strehl_control::engine::Backend;
use strehl_control::sizing::{Needs, System};
use strehl_control::{Precision, cluster};

use super::steer::times;
use crate::Error;
use crate::cli::console::Console;
use crate::cli::values::named;

/// A matrix of so many elements is far beyond any cache, so a larger one is read no faster.
const MOST_TIMED_ELEMENTS: usize = 150_000_000;

#[derive(Debug, clap::Args)]
struct Shape {
    /// The matrix's rows
    #[arg(long, value_name = "N", default_value_t = 1300)]
    commands: usize,
    /// Its columns
    #[arg(long, value_name = "N", default_value_t = 2600)]
    slopes: usize,
    /// f32 or f16
    #[arg(long, default_value = "f32", value_parser = named::<Precision>)]
    precision: Precision,
    /// cpu or cuda
    #[arg(long, default_value = "cpu", value_parser = named::<Backend>)]
    backend: Backend,
}

impl Shape {
    fn bench(&self) -> MatrixBench {
        let Self { commands, slopes, precision, backend } = *self;
        MatrixBench { commands, slopes, precision, backend, duration: Duration::from_secs(1), period: Duration::ZERO }
    }
}

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Matrix {
    #[command(flatten)]
    shape: Shape,
    /// How long each route is timed
    #[arg(long, value_name = "MS", default_value_t = 2000)]
    duration_ms: u32,
    /// The time from one frame to the next; 0 for back to back
    #[arg(long, value_name = "US", default_value_t = 0)]
    period_us: u32,
}

impl Matrix {
    pub fn run(self, console: &mut Console) -> Result<(), Error> {
        let (duration, period) =
            (Duration::from_millis(self.duration_ms.into()), Duration::from_micros(self.period_us.into()));
        let score = MatrixBench { duration, period, ..self.shape.bench() }.run()?;
        console.report(&score, |console| {
            console.facts([("device", score.device.clone())])?;
            for route in &score.routes {
                let share =
                    score.read_gb_per_s.map(|read| format!(", {:.0}% of a bare read", 100.0 * route.gb_per_s / read));
                let speed = format!(
                    "{}: {:.0} GB/s{}; error {:.0e}",
                    route.name,
                    route.gb_per_s,
                    share.unwrap_or_default(),
                    route.error
                );
                console.facts([("route", speed), ("", times(&route.latency_us))])?;
            }
            console.facts(score.skipped.iter().map(|reason| ("skipped", reason.clone())))
        })
    }
}

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Exchange {
    /// The values that each rank sends
    #[arg(long, value_name = "N", default_value_t = 15_000)]
    commands: usize,
    /// The exchanges to time
    #[arg(long, value_name = "N", default_value_t = 5000)]
    frames: u32,
}

impl Exchange {
    pub fn run(self, console: &mut Console) -> Result<(), Error> {
        let alone =
            || Error::Input("there is no other rank to exchange with\nhelp: start it with `mpirun -n 2`".into());
        let network = cluster::join()?.ok_or_else(alone)?;
        let ranks = network.ranks();
        let Some(latency) = cluster::time_exchange(network, self.commands, self.frames)? else { return Ok(()) };
        let fact = format!("{} values from each of {ranks} ranks: {}", self.commands, times(&latency));
        console
            .report(&json!({ "ranks": ranks, "exchange_us": latency }), |console| console.facts([("exchange", fact)]))
    }
}

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example:\n  strehl loop size --commands 15000 --slopes 80000 --rate-hz 500 --backend cuda --exchange-us 60"
)]
pub(in crate::cli) struct Size {
    #[command(flatten)]
    shape: Shape,
    /// Frames a second
    #[arg(long, value_name = "HZ")]
    rate_hz: f64,
    /// The share of the frame time that the product and the exchange may take
    #[arg(long, default_value_t = 0.5)]
    share: f64,
    /// The rate at which one device multiplies [default: measured here, on --backend]
    #[arg(long, value_name = "RATE")]
    gb_per_s: Option<f64>,
    /// The time to gather all devices' products, from `strehl bench exchange` [default: not counted]
    #[arg(long, value_name = "US")]
    exchange_us: Option<f64>,
}

impl Size {
    pub fn run(self, console: &mut Console) -> Result<(), Error> {
        let Shape { commands, slopes, precision, .. } = self.shape;
        let (rate_hz, share, exchange_us) = (self.rate_hz, self.share, self.exchange_us.unwrap_or(0.0));
        let mut system = System {
            commands,
            slopes,
            precision,
            rate_hz,
            share,
            gb_per_s: self.gb_per_s.unwrap_or(f64::MAX),
            exchange_us,
        };
        let mut needs = system.needs()?;
        if self.gb_per_s.is_none() {
            let timed =
                MatrixBench { slopes: slopes.min(MOST_TIMED_ELEMENTS.div_ceil(commands)), ..self.shape.bench() };
            system.gb_per_s = timed.run()?.routes[0].gb_per_s;
            needs = system.needs()?;
        }
        let mut summary = json!(needs);
        (summary["gb_per_s"], summary["exchange_us"]) = (json!(system.gb_per_s), json!(self.exchange_us));
        let Needs { matrix_gb, gmac_per_s, devices, gb_per_device, time_us } = needs;
        let origin = if self.gb_per_s.is_some() { "as given" } else { "measured here" };
        let uncounted =
            if devices > 1 && self.exchange_us.is_none() { ", plus the exchange (give --exchange-us)" } else { "" };
        console.report(&summary, |console| {
            console.facts([
                ("load", format!("a matrix of {matrix_gb:.3} GB, {gmac_per_s:.1} GMAC/s")),
                ("device", format!("{:.0} GB/s, {origin}", system.gb_per_s)),
                (
                    "predicted",
                    format!("devices: {devices}, each with {gb_per_device:.3} GB; {time_us:.0} µs a frame{uncounted}"),
                ),
            ])
        })
    }
}
