//! The compiler, against the language's rules and against its own interpreter.

mod language;
mod passes;
mod random;

use strehl_sac::cpu::Settings;
use strehl_sac::{Error, Program, Source};

fn program(text: &str) -> Result<Program, Error> {
    Source::parse("test.sc", text)?.program("main", &[])
}

/// No cache, and threads even for the smallest loops.
fn settings(flags: &str) -> Settings {
    Settings { cache: None, flags: flags.split_whitespace().map(String::from).collect(), grain: 1 }
}
