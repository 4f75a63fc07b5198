//! Files that appear whole or not at all, and never in an input's place.

use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use same_file::Handle;
use tempfile::TempPath;

use crate::{Cause, Error};

/// A buffered file that takes its name only on [`commit`](Self::commit).
///
/// It is written beside its target under a hidden name. Dropping it removes that file and leaves
/// the target as it was.
#[derive(Debug)]
pub struct AtomicFile {
    // Declared first, so that it is closed before it is removed.
    writer: BufWriter<File>,
    temporary: TempPath,
    path: PathBuf,
}

impl AtomicFile {
    /// Starts a file that will replace `path`, whose folder must exist.
    pub fn create(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let folder = path.parent().unwrap_or(Path::new(""));
        // Made by `File`, since the library's own files are readable by their owner alone.
        let (file, temporary) = tempfile::Builder::new()
            .prefix(".strehl-")
            .suffix(".part")
            .make_in(folder, |path| File::create_new(path))
            .map_err(|error| Cause::Write(error).at(path))?
            .into_parts();
        Ok(Self { writer: BufWriter::with_capacity(1 << 18, file), temporary, path: path.to_owned() })
    }

    /// Words a failed write to this file as an [`Error`].
    pub fn error(&self, error: io::Error) -> Error {
        Cause::Write(error).at(&self.path)
    }

    /// A second handle, by which another thread can put what has been written on the disk.
    pub fn handle(&self) -> io::Result<File> {
        self.writer.get_ref().try_clone()
    }

    /// Puts the data on the disk and gives the file its name.
    pub fn commit(self) -> Result<(), Error> {
        let Self { writer, temporary, path } = self;
        let finish = || -> io::Result<()> {
            writer.into_inner()?.sync_data()?;
            Ok(temporary.persist(&path)?)
        };
        finish().map_err(|error| Cause::Write(error).at(&path))
    }
}

impl Write for AtomicFile {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes)
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.writer.write_all(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

impl Seek for AtomicFile {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        self.writer.seek(target)
    }
}

/// Writes `bytes` to `path`, whole or not at all.
pub fn write_atomic(path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> Result<(), Error> {
    let mut file = AtomicFile::create(path)?;
    file.write_all(bytes.as_ref()).map_err(|error| file.error(error))?;
    file.commit()
}

/// Refuses an `output` that is the same file as one of `inputs`, through any symbolic or hard link.
pub fn refuse_overwrite(
    output: impl AsRef<Path>,
    inputs: impl IntoIterator<Item = impl AsRef<Path>>,
) -> Result<(), Error> {
    // Opening a pipe would block, and what cannot be opened was not read.
    let identity = |path: &Path| {
        fs::metadata(path).ok().filter(|file| file.is_file())?;
        Handle::from_path(path).ok()
    };
    let output = output.as_ref();
    let Some(target) = identity(output) else {
        return Ok(());
    };
    match inputs.into_iter().find(|input| identity(input.as_ref()).as_ref() == Some(&target)) {
        Some(input) => Err(Cause::OverwritesInput(input.as_ref().to_owned()).at(output)),
        None => Ok(()),
    }
}

/// Makes `folder` ready for the files `names`, unless one of them is among the `inputs`.
pub fn prepare_folder(folder: &Path, names: &[impl AsRef<Path>], inputs: &[PathBuf]) -> Result<(), Error> {
    fs::create_dir_all(folder).map_err(|error| match error.kind() {
        io::ErrorKind::AlreadyExists | io::ErrorKind::NotADirectory => Cause::Occupied("file").at(folder),
        _ => Cause::Write(error).at(folder),
    })?;
    names.iter().map(|name| folder.join(name)).try_for_each(|path| match path.is_dir() {
        true => Err(Cause::Occupied("folder").at(&path)),
        false => refuse_overwrite(path, inputs),
    })
}

/// As [`prepare_folder`], for the one file `path`.
pub fn prepare_file(path: &Path, inputs: &[PathBuf]) -> Result<(), Error> {
    let folder = path.parent().unwrap_or(Path::new(""));
    prepare_folder(folder, &[path.strip_prefix(folder).unwrap_or(path)], inputs)
}
