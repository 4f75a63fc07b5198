//! The CPU back end: C, built by the system's compiler and loaded into this process.

mod cache;
mod compiler;
mod emit;
mod export;
mod host;
mod loops;
mod scalar;
mod stages;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use libloading::Library;

use self::compiler::Compiler;
pub use self::export::export;
pub(crate) use self::host::Block;
use crate::passes::Options;
use crate::program::deep;
use crate::{Arguments, Error, Program, Tensor};

/// How programs are built.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The folder that keeps compiled programs. By default it is in the user's cache folder.
    pub cache: Option<PathBuf>,
    /// Further options for the C compiler.
    pub flags: Vec<String>,
    /// The fewest operations that are worth a thread's task.
    pub grain: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self { cache: cache::default_folder(), flags: Vec::new(), grain: 1 << 20 }
    }
}

/// A program in machine code.
#[derive(Debug)]
pub struct Compiled {
    program: Program,
    entry: host::Entry,
    _library: Arc<Library>,
    grain: usize,
    /// Whether it came from the cache.
    pub cached: bool,
    /// The optimiser's warnings.
    pub warnings: Vec<String>,
}

#[expect(unsafe_code)]
impl Compiled {
    /// Optimises and compiles a program, unless the cache has it.
    pub fn build(program: Program, options: Options, settings: &Settings) -> Result<Self, Error> {
        Ok(Self::build_all(vec![(program, options)], settings)?.remove(0))
    }

    /// As [`build`](Self::build), with one run of the C compiler for all.
    pub fn build_all(programs: Vec<(Program, Options)>, settings: &Settings) -> Result<Vec<Self>, Error> {
        let compiler = Compiler::find(&settings.flags)?;
        let mut key = xxhash_rust::xxh3::Xxh3::new();
        key.update(
            format!("{} {} {}", env!("CARGO_PKG_VERSION"), env!("SAC_FINGERPRINT"), compiler.identity()).as_bytes(),
        );
        for (program, options) in &programs {
            let files = Vec::from_iter(program.sources.files.iter().map(|file| &file.text));
            key.update(format!("{files:?} {} {options:?}", program.signature()).as_bytes());
        }
        let entry = settings.cache.as_deref().map(|folder| cache::Entry { folder, key: key.digest128() });
        // SAFETY: the library was built from this crate's C, which runs nothing as it loads.
        let load = |path: &Path| unsafe { Library::new(path) };
        let cached = entry
            .as_ref()
            .and_then(cache::Entry::read)
            .and_then(|(path, warnings)| Some((load(&path).ok()?, warnings, true)));
        let (library, warnings, cached) = match cached {
            Some(found) => found,
            None => {
                let optimised = programs
                    .iter()
                    .map(|(program, options)| program.optimise(options))
                    .collect::<Result<Vec<_>, _>>()?;
                let graphs =
                    Vec::from_iter(optimised.iter().enumerate().map(|(at, (graph, _))| (format!("p{at}"), graph)));
                let warnings = Vec::from_iter(optimised.iter().flat_map(|(_, report)| report.warnings.clone()));
                let failed = |error: &dyn std::error::Error| {
                    Error::Tool(format!("cannot build the program: {error}\nhelp: set `TMPDIR` to a writable folder"))
                };
                let folder = tempfile::tempdir().map_err(|error| failed(&error))?;
                let built = folder.path().join("program").with_extension(std::env::consts::DLL_EXTENSION);
                compiler.build(&deep(|| Ok(emit::unit(&graphs)))?, &built)?;
                let stored = entry.and_then(|entry| load(&entry.write(&built, &warnings).ok()?).ok());
                (stored.map_or_else(|| load(&built), Ok).map_err(|error| failed(&error))?, warnings, false)
            }
        };
        let library = Arc::new(library);
        let compiled = |(at, (program, _))| {
            // SAFETY: the emitter gives each entry this type, and the library is kept beside it.
            let entry = *unsafe { library.get::<host::Entry>(format!("p{at}_run")) }.map_err(Error::internal)?;
            Ok(Self {
                program,
                entry,
                _library: Arc::clone(&library),
                grain: settings.grain,
                cached,
                warnings: warnings.clone(),
            })
        };
        programs.into_iter().enumerate().map(compiled).collect()
    }

    /// The program that it was compiled from.
    pub fn program(&self) -> &Program {
        &self.program
    }

    /// Runs it, on up to `threads` threads of rayon's current pool.
    pub fn run(&self, arguments: &Arguments, threads: usize) -> Result<Vec<Tensor<'static>>, Error> {
        // SAFETY: the entry is this program's.
        unsafe { host::call(self.entry, &self.program, arguments, threads, self.grain) }
    }
}
