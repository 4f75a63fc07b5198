//! `strehl bench`.

use strehl_centroid::Method;
use strehl_compute::InstructionSet;

use super::console::Console;
use super::control::{Exchange, Matrix};
use super::values::named;
use crate::{CentroidBench, Error};

#[derive(Debug, clap::Subcommand)]
pub(super) enum Bench {
    /// Time the fit that `analyze` uses, from pixels to positions, on changing noisy frames
    #[command(after_help = "Example:\n  strehl bench centroid --lenslets 40 --window 16 --threads 1")]
    Centroid {
        #[command(flatten)]
        bench: CentroidBench,
        /// fit, thresholded, weighted, brightest or correlation
        #[arg(long, default_value = "fit", value_parser = named::<Method>)]
        method: Method,
        /// avx512, avx2, neon or portable [default: the fastest that this CPU has]
        #[arg(long, value_name = "SET", value_parser = instruction_set)]
        instructions: Option<InstructionSet>,
    },
    /// Time the loop's matrix and control law; on a GPU, beside copy-launch-copy and cuBLAS
    #[command(
        after_help = "Example:\n  strehl bench matrix --commands 15000 --slopes 10048 --precision f16 --backend cuda"
    )]
    Matrix(Matrix),
    /// Time the gathering of a frame's products from several ranks
    #[command(after_help = "Example:\n  mpirun -n 2 strehl bench exchange --commands 15000")]
    Exchange(Exchange),
}

impl Bench {
    pub fn run(self, console: &mut Console) -> Result<(), Error> {
        match self {
            Self::Centroid { bench, method, instructions } => Self::centroid(&bench, method, instructions, console),
            Self::Matrix(matrix) => matrix.run(console),
            Self::Exchange(exchange) => exchange.run(console),
        }
    }

    fn centroid(
        bench: &CentroidBench,
        method: Method,
        instructions: Option<InstructionSet>,
        console: &mut Console,
    ) -> Result<(), Error> {
        let score = bench.run(method, instructions.unwrap_or_else(InstructionSet::best))?;
        console.report(&score, |console| {
            let (frame_us, table_mb) = (1e-3 * score.ns_per_spot * score.spots as f64, 1e-6 * score.table_bytes as f64);
            console.facts([
                (
                    "frames",
                    format!(
                        "{0} of {1} spots in {2}×{2} px cells, {3} e⁻ each",
                        score.frames, score.spots, bench.window, bench.flux_e
                    ),
                ),
                (
                    "speed",
                    format!(
                        "{:.1} ns a spot, {frame_us:.1} µs a frame ({}, threads: {})",
                        score.ns_per_spot, score.instructions, score.threads
                    ),
                ),
                (
                    "error",
                    format!(
                        "{:.4} px RMS, {:.3} × the Cramér-Rao bound; {} lost",
                        score.error_px, score.error_over_bound, score.lost
                    ),
                ),
                ("table", format!("{table_mb:.2} MB")),
            ])
        })
    }
}

fn instruction_set(name: &str) -> Result<InstructionSet, String> {
    let names = || Vec::from_iter(InstructionSet::available().map(InstructionSet::name)).join(", ");
    InstructionSet::available().find(|set| set.name() == name).ok_or_else(|| format!("this CPU has {}", names()))
}
