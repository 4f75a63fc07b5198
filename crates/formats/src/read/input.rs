//! A file's bytes with random access, inflated as far as they are asked for.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use flate2::read::MultiGzDecoder;
use tempfile::SpooledTempFile;

use crate::Cause;
use crate::limits::{RUN_BYTES, check_inflated};

trait Store: Read + Write + Seek + Send + Sync {}
impl<T: Read + Write + Seek + Send + Sync> Store for T {}

/// A file, or inflated data: those stay in memory while small, then move to a temporary file.
pub(super) struct Input {
    store: Box<dyn Store>,
    stored_bytes: u64,
    position: u64,
    /// What is still to be inflated.
    rest: Option<Box<MultiGzDecoder<Input>>>,
    /// A place, and the byte that is read there instead of the stored one.
    pub overlay: Option<(u64, u8)>,
}

impl Input {
    pub fn open(path: &Path) -> Result<Self, Cause> {
        let metadata = fs::metadata(path)?;
        if !metadata.is_file() {
            return Err(Cause::NotAFile);
        }
        let store = Box::new(File::open(path)?);
        Ok(Self { store, stored_bytes: metadata.len(), position: 0, rest: None, overlay: None })
    }

    /// An empty store for inflated data.
    pub fn spool() -> Self {
        let store = Box::new(SpooledTempFile::new(RUN_BYTES));
        Self { store, stored_bytes: 0, position: 0, rest: None, overlay: None }
    }

    /// The gzip stream that this input holds.
    pub fn gunzip(self) -> Self {
        Self { rest: Some(Box::new(MultiGzDecoder::new(self))), ..Self::spool() }
    }

    /// The first `bytes` of an inflating reader, which is read just past them to run its checksum.
    pub fn inflate(reader: impl Read, bytes: u64) -> Result<Self, Cause> {
        check_inflated(bytes)?;
        let mut input = Self::spool();
        input.stored_bytes = io::copy(&mut reader.take(bytes + 8), &mut input.store)?;
        Ok(input)
    }

    /// Enough of the start to tell the format by.
    pub fn head(&mut self) -> io::Result<Vec<u8>> {
        const HEAD_BYTES: u64 = 4104;
        let mut head = vec![0; self.available(HEAD_BYTES)? as usize];
        self.read_at(0, &mut head)?;
        self.position = 0;
        Ok(head)
    }

    /// How many of the first `end` bytes exist.
    pub fn available(&mut self, end: u64) -> io::Result<u64> {
        if let Some(rest) = self.rest.as_mut().filter(|_| end >= self.stored_bytes) {
            // Reading ahead reaches the checksum when the caller's data end the stream.
            let wanted = (end - self.stored_bytes).saturating_add(1 << 16);
            self.store.seek(SeekFrom::End(0))?;
            let allowed = crate::MAX_INFLATED_BYTES + 1 - self.stored_bytes;
            let copied = io::copy(&mut rest.take(wanted.min(allowed)), &mut self.store)?;
            self.stored_bytes += copied;
            check_inflated(self.stored_bytes).map_err(io::Error::other)?;
            if copied < wanted {
                self.rest = None;
            }
        }
        Ok(end.min(self.stored_bytes))
    }

    pub fn len(&mut self) -> io::Result<u64> {
        self.available(u64::MAX)
    }

    /// Refuses a header that claims `bytes` from `start` where the file ends sooner.
    pub fn require(&mut self, start: u64, bytes: u64) -> Result<(), Cause> {
        let end = start.saturating_add(bytes);
        if self.rest.is_some() {
            check_inflated(end)?;
        }
        if self.available(end)? < end {
            return Err(Cause::Truncated);
        }
        Ok(())
    }

    pub fn read_at(&mut self, start: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.position = start;
        self.read_exact(buffer)
    }
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.available(self.position.saturating_add(buffer.len() as u64))? <= self.position {
            return Ok(0);
        }
        self.store.seek(SeekFrom::Start(self.position))?;
        let bytes = self.store.read(buffer)?;
        if let Some((place, byte)) = self.overlay
            && let Some(offset) = place.checked_sub(self.position).filter(|&offset| offset < bytes as u64)
        {
            buffer[offset as usize] = byte;
        }
        self.position += bytes as u64;
        Ok(bytes)
    }
}

impl Seek for Input {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let position = match target {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
            SeekFrom::End(step) => self.len()?.checked_add_signed(step),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
