//! The file that grows while a loop runs: a line of JSON, then rows. Any whole rows of it are a recording.

use std::fs::{self, File, TryLockError};
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use strehl_formats::{Cause, prepare_folder};

use super::{Description, aot};
use crate::error::{ControlError, Result, require};

const NAME: &str = "telemetry.spool";
/// The AOT file, and what AOT has no place for.
const RESULTS: [(&str, &str); 2] = [("telemetry", "fits"), ("frames", "csv")];
const VERSION: u32 = 1;
const LONGEST_HEAD_BYTES: u64 = 1 << 28;

#[derive(Serialize, Deserialize)]
struct Head {
    strehl_spool: u32,
    #[serde(flatten)]
    description: Description,
}

pub(crate) struct Spool {
    /// Locked for as long as it is open.
    file: File,
    path: PathBuf,
}

/// Turns the spool that a crashed loop left in `folder` into its telemetry. Returns the frames saved.
pub fn recover(folder: &Path) -> Result<usize> {
    let shown = folder.display();
    require!(
        folder.join(NAME).is_file(),
        "{shown} holds no {NAME}",
        "give the --out folder of a loop that did not end well"
    );
    Spool::open(folder)?.convert()
}

impl Spool {
    pub fn create(folder: &Path, inputs: &[PathBuf]) -> Result<Self> {
        prepare_folder(
            folder,
            &Vec::from_iter(RESULTS.map(|(stem, kind)| format!("{stem}.{kind}")).into_iter().chain([NAME.into()])),
            inputs,
        )?;
        let (spool, shown) = (Self::open(folder)?, folder.display());
        let is_empty = spool.file.metadata().is_ok_and(|file| file.len() == 0);
        require!(
            is_empty,
            "{shown} holds the recording of a loop that did not end well",
            "save it with `strehl loop recover {shown}`"
        );
        Ok(spool)
    }

    fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(NAME);
        let file = File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(&path)
            .map_err(|error| Cause::Write(error).at(&path))?;
        let (is_taken, shown) = (matches!(file.try_lock(), Err(TryLockError::WouldBlock)), folder.display());
        require!(!is_taken, "another loop is recording in {shown}", "stop it, or use another folder");
        Ok(Self { file, path })
    }

    pub(super) fn begin(&mut self, description: &Description) -> Result<()> {
        let head = serde_json::to_string(&Head { strehl_spool: VERSION, description: description.clone() })
            .expect("plain data");
        self.append((head + "\n").as_bytes())
    }

    pub(super) fn append<T: bytemuck::Pod>(&mut self, values: &[T]) -> Result<()> {
        Ok(self.file.write_all(bytemuck::cast_slice(values)).map_err(|error| Cause::Write(error).at(&self.path))?)
    }

    /// Writes the final files, and then removes itself. Returns the frames saved.
    pub(super) fn convert(self) -> Result<usize> {
        let (description, mut rows) = self.rows()?;
        let folder = self.path.parent().expect("it was joined to one");
        let name = |suffix: &str| RESULTS.map(|(stem, kind)| folder.join(format!("{stem}{suffix}.{kind}")));
        if rows.len > 0 {
            // A recording cannot be made again, so an earlier one moves aside.
            let free =
                (1..).map(|number| name(&format!("-{number}"))).find(|paths| !paths.iter().any(|path| path.exists()));
            for (earlier, aside) in
                name("").iter().zip(free.expect("numbers do not end")).filter(|(earlier, _)| earlier.exists())
            {
                fs::rename(earlier, &aside).map_err(|error| Cause::Write(error).at(&aside))?;
            }
            aot::write(&description, &mut rows, name("")).map_err(|error| {
                ControlError::Failed(format!(
                    "{error}\nhelp: the recording is kept; make room, and run `strehl loop recover {}`",
                    folder.display()
                ))
            })?;
        }
        fs::remove_file(&self.path).map_err(|error| Cause::Write(error).at(&self.path))?;
        Ok(rows.len)
    }

    fn rows(&self) -> Result<(Description, Rows<'_>)> {
        let (unread, shown) = (|error| Cause::Read(error).at(&self.path), self.path.display());
        let (mut file, mut line) = (BufReader::new(&self.file), Vec::new());
        file.rewind()
            .and_then(|()| file.by_ref().take(LONGEST_HEAD_BYTES).read_until(b'\n', &mut line))
            .map_err(unread)?;
        let damaged = |error| {
            ControlError::input(
                format_args!("{shown}: its first line is damaged: {error}"),
                "nothing can be saved; remove it",
            )
        };
        let Head { strehl_spool: version, description } = serde_json::from_slice(&line).map_err(damaged)?;
        require!(version == VERSION, "{shown}: this recording is of version {version}", "use a strehl that is as new");
        require!(
            description.is_sound(),
            "{shown}: its first line describes no loop",
            "nothing can be saved; remove it"
        );
        let (start, row_bytes) = (line.len() as u64, 4 * description.row_words() as u64);
        let len = (self.file.metadata().map_err(unread)?.len() - start) / row_bytes;
        Ok((description, Rows { file: &self.file, path: &self.path, start, row_bytes, len: len as usize }))
    }
}

impl Drop for Spool {
    /// A loop that never started leaves nothing behind.
    fn drop(&mut self) {
        if self.file.metadata().is_ok_and(|file| file.len() == 0) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// A spool's whole rows.
pub(super) struct Rows<'a> {
    file: &'a File,
    path: &'a Path,
    start: u64,
    row_bytes: u64,
    pub len: usize,
}

impl Rows<'_> {
    /// Reads the `words` of one row after another.
    pub fn reader(
        &mut self,
        words: Range<usize>,
    ) -> impl FnMut(&mut [f32]) -> std::result::Result<(), strehl_formats::Error> {
        let (mut file, mut first) =
            (BufReader::with_capacity(1 << 18, self.file), Some(self.start + 4 * words.start as u64));
        move |values| {
            let moved = match first.take() {
                Some(first) => file.seek(SeekFrom::Start(first)).map(drop),
                None => file.seek_relative(self.row_bytes as i64 - 4 * words.len() as i64),
            };
            moved
                .and_then(|()| file.read_exact(bytemuck::cast_slice_mut(values)))
                .map_err(|error| Cause::Read(error).at(self.path))
        }
    }
}
