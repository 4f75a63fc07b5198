//! The `strehl` program: a file a subcommand.

mod analyze;
mod bench;
mod calibrate;
mod console;
mod control;
mod demo;
mod inputs;
mod sac;
mod simulate;
mod study;
mod table;
pub(crate) mod values;

use std::ffi::OsString;
use std::io::{ErrorKind, Write};

use clap::{CommandFactory, Parser, Subcommand};

use self::console::Console;
use crate::Error;

/// Shack-Hartmann frames in; centroids at the Cramér-Rao bound and the wavefront out.
#[derive(Debug, Parser)]
#[command(name = "strehl", bin_name = "strehl", version, max_term_width = 110, allow_negative_numbers = true)]
#[command(after_help = "Start with `strehl demo`, then `strehl analyze frame.fits --out results`.")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print one JSON object instead of a summary
    #[arg(long, global = true, help_heading = "General")]
    json: bool,
    /// The number of threads [default: one a core]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024), help_heading = "General")]
    threads: Option<u16>,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Simulate a sensor, analyse its frame, and compare the result with the truth
    Demo(demo::Demo),
    /// Measure the wavefront in frames
    Analyze(analyze::Analyze),
    /// Measure a sensor from frames of a flat wavefront, and save it as a sensor file
    Calibrate(calibrate::Calibrate),
    /// Make frames of a known wavefront
    Simulate(simulate::Simulate),
    /// Build, describe and export look-up tables for an embedded fit
    #[command(subcommand)]
    Table(table::Table),
    /// Study a sensor's precision against table size, steps and flux
    Study(study::StudyCommand),
    /// Run, calibrate and steer an adaptive-optics loop
    #[command(subcommand)]
    Loop(control::LoopCommand),
    /// Check, run and export SA-C programs
    #[command(subcommand)]
    Sac(sac::Sac),
    /// Time a feature on this machine
    #[command(subcommand)]
    Bench(bench::Bench),
    /// Print the completion script for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// Runs the program with `arguments`, its own name first, and returns its exit code.
pub fn main(arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> u8 {
    let arguments = match Arguments::try_parse_from(arguments) {
        Ok(arguments) => arguments,
        Err(error) => {
            let _ = error.print();
            return error.exit_code() as u8;
        }
    };
    crate::set_threads(arguments.threads.map_or(0, usize::from));
    let mut console = Console::new(arguments.json);
    let outcome = run(arguments.command, &mut console);
    match outcome.and(console.flush().map_err(Error::from)) {
        Ok(()) => 0,
        Err(Error::Output(error)) if error.kind() == ErrorKind::BrokenPipe => 0,
        Err(error) => {
            let _ = writeln!(std::io::stderr(), "error: {error}");
            if error.is_bad_input() { 2 } else { 1 }
        }
    }
}

fn run(command: Command, console: &mut Console) -> Result<(), Error> {
    match command {
        Command::Demo(demo) => demo.run(console),
        Command::Analyze(analyze) => analyze.run(console),
        Command::Calibrate(calibrate) => calibrate.run(console),
        Command::Simulate(simulate) => simulate.run(console),
        Command::Table(table) => table.run(console),
        Command::Study(study) => study.run(console),
        Command::Loop(command) => command.run(console),
        Command::Sac(sac) => sac.run(console),
        Command::Bench(bench) => bench.run(console),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "strehl", &mut script);
            Ok(console.write_all(&script)?)
        }
    }
}
