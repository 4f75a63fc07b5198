//! `strehl sac`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Instant;

use serde_json::json;
use strehl_formats::{prepare_folder, write_atomic};

use super::console::Console;
use crate::Error;
use crate::sac::passes::{Cost, Options, Pass, Target};
use crate::sac::{self, Program, Runner, Source, Spec, Tensor};

#[derive(Debug, clap::Subcommand)]
pub(super) enum Sac {
    /// Look for errors in a program, and show what the optimiser makes of it
    Check {
        #[command(flatten)]
        common: Common,
        /// Show the operations and register bits after each pass
        #[arg(long)]
        report: bool,
        /// Optimise for the CPU rather than for the fewest operators and registers
        #[arg(long)]
        cpu: bool,
        /// A folder for the optimised graph, as graph.txt and graph.dot
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
    /// Run a program on arrays, pictures and numbers
    #[command(
        allow_negative_numbers = true,
        after_help = "Example:\n  strehl sac run prewitt.sc photo.png --out edges"
    )]
    Run {
        #[command(flatten)]
        common: Common,
        /// A file or a number for each parameter. Fixed point is given as value × 2^F
        inputs: Vec<PathBuf>,
        /// What runs it
        #[arg(long, value_parser = ["cpu", "interpreter"], default_value = "cpu")]
        backend: String,
        /// Run it this many times, for a steadier time
        #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
        repeat: u32,
        /// The folder for out0.npy, out1.npy, ...
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
    /// Export a program as a C file and a header
    Build {
        #[command(flatten)]
        common: Common,
        /// The extents of each array parameter, rows first, as in 480x640 [default: any]
        #[arg(long, num_args = 1.., value_parser = shape)]
        shape: Vec<Shape>,
        /// The folder for the files
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
}

type Shape = Vec<u64>;

fn shape(text: &str) -> Result<Shape, &'static str> {
    text.split(['x', 'X', '×']).map(|extent| extent.parse().map_err(|_| "expected extents, as in 480x640")).collect()
}

#[derive(Debug, clap::Args)]
pub(super) struct Common {
    /// The source file
    program: PathBuf,
    /// The function to start at: main, or one that `export` lists
    #[arg(long, value_name = "NAME")]
    entry: Option<String>,
    /// The type of a fragment's next parameter, as in 'uint12[:,:]' [default: its input's, or uint8]
    #[arg(long = "type", value_name = "TYPE")]
    types: Vec<Spec>,
    /// Passes to switch off, as `check --report` names them
    #[arg(long, value_name = "PASS,...", value_delimiter = ',')]
    without: Vec<Pass>,
}

impl Common {
    fn options(&self, target: Target) -> Options {
        Options { target, without: self.without.clone() }
    }

    fn program(&self, source: &Source, inputs: &[Tensor]) -> Result<Program, Error> {
        let types =
            Vec::from_iter(self.types.iter().cloned().chain(inputs.iter().skip(self.types.len()).map(Tensor::spec)));
        Ok(source.program(self.entry.as_deref().unwrap_or(source.entries()[0]), &types)?)
    }
}

fn warn(warnings: &[String]) {
    warnings.iter().for_each(|warning| drop(writeln!(std::io::stderr(), "warning: {warning}\n")));
}

/// Writes text files under `out`, and returns their paths.
fn write_texts(out: &Path, program: &Program, files: [(String, String); 2]) -> Result<Vec<String>, Error> {
    prepare_folder(out, &files.each_ref().map(|(name, _)| name), &Vec::from_iter(program.files().map(PathBuf::from)))?;
    files
        .iter()
        .map(|(name, text)| Ok(write_atomic(out.join(name), text).map(|()| out.join(name).display().to_string())?))
        .collect()
}

impl Sac {
    pub fn run(self, console: &mut Console) -> Result<(), Error> {
        match self {
            Self::Check { common, report, cpu, out } => {
                check(&common, report, if cpu { Target::Cpu } else { Target::Hardware }, out.as_deref(), console)
            }
            Self::Run { common, inputs, backend, repeat, out } => {
                run(&common, inputs, backend == "interpreter", repeat, &out, console)
            }
            Self::Build { common, shape, out } => build(&common, &shape, &out, console),
        }
    }
}

fn check(common: &Common, table: bool, target: Target, out: Option<&Path>, console: &mut Console) -> Result<(), Error> {
    const COLUMNS: [&str; 6] = ["operations", "multipliers", "comparisons", "operator_bits", "register_bits", "loops"];
    let counts = |cost: &Cost| {
        [cost.operations, cost.multipliers, cost.comparisons, cost.operator_bits, cost.register_bits, cost.loops]
    };
    let program = common.program(&Source::open(&common.program)?, &[])?;
    let (graph, report) = program.optimise(&common.options(target))?;
    warn(&[program.warnings(), &report.warnings].concat());
    let files = out.map(|out| {
        write_texts(out, &program, [("graph.txt".into(), graph.to_string()), ("graph.dot".into(), graph.dot())])
    });
    let files = files.transpose()?.unwrap_or_default();
    let row = |(pass, cost): &(&str, Cost)| {
        serde_json::Value::from_iter(
            COLUMNS.into_iter().zip(counts(cost).map(|count| json!(count))).chain([("pass", json!(pass))]),
        )
    };
    let passes = Vec::from_iter(report.rows.iter().map(row));
    console.report(&json!({"signature": program.signature(), "passes": passes, "files": files}), |console| {
        console.facts(
            [("no errors", program.signature())].into_iter().chain(files.iter().map(|file| ("wrote", file.clone()))),
        )?;
        let rows = report.rows.iter().map(|(pass, cost)| (*pass, counts(cost).map(|count| count.to_string())));
        let mut lines = [("after", COLUMNS.map(String::from))].into_iter().chain(rows).filter(|_| table);
        lines.try_for_each(|(name, cells)| {
            writeln!(console, "{name:<18}{}", cells.map(|cell| format!("{cell:>15}")).concat())
        })
    })
}

fn run(
    common: &Common,
    mut paths: Vec<PathBuf>,
    interpret: bool,
    repeat: u32,
    out: &Path,
    console: &mut Console,
) -> Result<(), Error> {
    let source = Source::open(&common.program)?;
    let inputs = paths.iter().map(|path| sac::read_input(path)).collect::<Result<Vec<_>, _>>()?;
    let program = common.program(&source, &inputs)?;
    let given = String::from_iter(paths.iter().map(|path| format!(" {}", path.display())));
    let arguments =
        program.bind(inputs).map_err(|error| Error::of(format!("{}{given}", common.program.display()), error))?;
    let names = Vec::from_iter((0..program.results().len()).map(|at| format!("out{at}.npy")));
    paths.extend(program.files().map(PathBuf::from));
    let runner = Runner::new(program, interpret, common.options(Target::Cpu))?;
    warn(&runner.warnings());
    prepare_folder(out, &names, &paths)?;
    let (mut results, mut times_ms) = (Vec::new(), Vec::new());
    for _ in 0..repeat {
        results.clear();
        let start = Instant::now();
        results = runner.run(&arguments)?;
        times_ms.push(start.elapsed().as_secs_f64() * 1e3);
    }
    times_ms.sort_by(f64::total_cmp);
    let (median_ms, mut lines) = (times_ms[times_ms.len() / 2], Vec::new());
    for ((name, result), spec) in names.iter().zip(results).zip(runner.program().results()) {
        lines.push(("wrote", format!("{}: {} {:?}", out.join(name).display(), spec.scalar, result.shape())));
        sac::write_result(&out.join(name), result)?;
    }
    let cached = matches!(runner, Runner::Cpu(compiled) if compiled.cached);
    console.report(&json!({"median_ms": median_ms, "cached": cached, "files": names}), |console| {
        console.facts(lines.into_iter().chain([("time", format!("{median_ms:.3} ms"))]))
    })
}

fn build(common: &Common, shapes: &[Shape], out: &Path, console: &mut Console) -> Result<(), Error> {
    let (source, mut entries) = (Source::open(&common.program)?, Vec::new());
    for entry in common.entry.as_deref().map_or(source.entries(), |entry| vec![entry]) {
        let mut program = source.program(entry, &common.types)?;
        if entries.is_empty() {
            warn(program.warnings());
            (!shapes.is_empty()).then(|| program.fix_shapes(shapes)).transpose()?;
        }
        let (graph, report) = program.optimise(&common.options(Target::Cpu))?;
        warn(&report.warnings);
        entries.push((program, graph));
    }
    let stem = common.program.file_stem().unwrap_or_default().to_string_lossy();
    let (code, header) = sac::cpu::export(&stem, &entries);
    let files = write_texts(out, &entries[0].0, [(format!("{stem}.c"), code), (format!("{stem}.h"), header)])?;
    console.report(&json!({"files": files}), |console| console.facts(files.iter().map(|file| ("wrote", file.clone()))))
}
