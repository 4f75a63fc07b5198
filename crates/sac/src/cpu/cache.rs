//! Compiled programs, kept between runs.
//!
//! An entry is an index `<key>.index`, which names a library by the hash of its bytes. Both appear by renaming, so
//! builds can race; a library that does not match its hash is built again.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_128;

/// The first line of an index. The second is the library's hash, and the rest is the optimiser's warnings.
const FORMAT: &str = "strehl-sac-cache 1\n";

/// `STREHL_CACHE`, or `strehl` in the user's cache folder.
pub(super) fn default_folder() -> Option<PathBuf> {
    let named = std::env::var_os("STREHL_CACHE").filter(|name| !name.is_empty()).map(PathBuf::from);
    Some(named.or_else(|| Some(dirs::cache_dir()?.join("strehl")))?.join("sac"))
}

pub(super) struct Entry<'a> {
    pub folder: &'a Path,
    pub key: u128,
}

impl Entry<'_> {
    fn library(&self, hash: u128) -> PathBuf {
        self.folder.join(format!("{hash:032x}.{}", std::env::consts::DLL_EXTENSION))
    }

    fn index(&self) -> PathBuf {
        self.folder.join(format!("{:032x}.index", self.key))
    }

    /// The library and the warnings, if they are there and whole.
    pub fn read(&self) -> Option<(PathBuf, Vec<String>)> {
        let index = fs::read_to_string(self.index()).ok()?;
        let (hash, warnings) = index.strip_prefix(FORMAT)?.split_once('\n')?;
        let hash = u128::from_str_radix(hash, 16).ok()?;
        let whole = xxh3_128(&fs::read(self.library(hash)).ok()?) == hash;
        whole.then(|| (self.library(hash), warnings.split_terminator('\0').map(String::from).collect()))
    }

    /// Stores a copy of the library at `built`, and returns its path.
    pub fn write(&self, built: &Path, warnings: &[String]) -> io::Result<PathBuf> {
        let put = |path: &Path, bytes: &[u8]| {
            let mut file = tempfile::NamedTempFile::new_in(self.folder)?;
            file.write_all(bytes)?;
            file.persist(path).map(drop).map_err(io::Error::from)
        };
        let bytes = fs::read(built)?;
        let (hash, warnings) =
            (xxh3_128(&bytes), String::from_iter(warnings.iter().map(|warning| format!("{warning}\0"))));
        fs::create_dir_all(self.folder)?;
        put(&self.library(hash), &bytes)?;
        put(&self.index(), format!("{FORMAT}{hash:032x}\n{warnings}").as_bytes())?;
        Ok(self.library(hash))
    }
}
