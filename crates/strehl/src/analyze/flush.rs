//! Sends a growing file to the disk in the background.
//!
//! The system would keep gigabytes in memory, and the job would wait for them all at its end.

use std::io;
use std::thread::JoinHandle;

use strehl_formats::AtomicFile;

/// A flush starts when this much is new.
const LEAST_BYTES: usize = 32 << 20;

#[derive(Default)]
pub(super) struct Flusher {
    new_bytes: usize,
    running: Option<JoinHandle<io::Result<()>>>,
}

impl Flusher {
    /// Notes that `file` has grown by `bytes`. It never waits for the disk.
    pub fn note(&mut self, file: &AtomicFile, bytes: usize) -> io::Result<()> {
        self.new_bytes += bytes;
        if self.new_bytes >= LEAST_BYTES && self.running.as_ref().is_none_or(JoinHandle::is_finished) {
            self.wait()?;
            let handle = file.handle()?;
            (self.new_bytes, self.running) = (0, Some(std::thread::spawn(move || handle.sync_data())));
        }
        Ok(())
    }

    /// Waits for the last flush. The system reports a failed write only once, so this must precede the commit.
    pub fn wait(&mut self) -> io::Result<()> {
        self.running.take().map_or(Ok(()), |flush| flush.join().expect("a flush does not panic"))
    }
}
