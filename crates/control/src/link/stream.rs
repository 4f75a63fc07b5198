//! ImageStreamIO 2.00 streams: the shared memory of milk and cacao.
//!
//! A stream is the file `<name>.im.shm`: a header, the pixels, keywords, then semaphores that the
//! writer posts and each reader claims one of.
#![allow(unsafe_code, reason = "memory and semaphores that other processes share")]

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicI32, AtomicU8, AtomicU64, Ordering, fence};
use std::time::Duration;

use bytemuck::Pod;
use memmap2::MmapRaw;

use super::now_ns;

/// The header's fields, by their offsets.
mod at {
    pub const NAME: usize = 32;
    pub const AXES: usize = 112;
    pub const SIZE: usize = 116;
    pub const ELEMENTS: usize = 128;
    pub const TYPE: usize = 136;
    pub const CREATION_TIME: usize = 152;
    pub const LAST_ACCESS_TIME: usize = 168;
    pub const ACQUISITION_TIME: usize = 184;
    pub const WRITE_TIME: usize = 200;
    pub const CREATOR: usize = 216;
    pub const SHARED: usize = 224;
    pub const INODE: usize = 232;
    pub const LOCATION: usize = 240;
    pub const SEMAPHORES: usize = 258;
    pub const TRACES: usize = 260;
    pub const COUNT: usize = 264;
    pub const SLICE: usize = 272;
    pub const WRITING: usize = 288;
    pub const KEYWORDS: usize = 290;
    pub const DATA_BYTES: usize = 312;
    pub const DATA: usize = 384;
}

const VERSION: [u8; 5] = *b"2.00\0";
const FLOAT: u8 = 9;
/// The sizes of the types 1 to 10: `u8`, `i8`, `u16`, `i16`, `u32`, `i32`, `u64`, `i64`, `f32`, `f64`.
const TYPE_BYTES: [usize; 10] = [1, 1, 2, 2, 4, 4, 8, 8, 4, 8];
const HOST_MEMORY: i8 = -1;
const KEYWORD_BYTES: usize = 128;
const TRACE_BYTES: usize = 64;
const SEMAPHORE_BYTES: usize = size_of::<libc::sem_t>();
/// A new stream's semaphores and traces, and the most posts that a semaphore holds.
const USUAL: usize = 10;

/// One open stream.
#[derive(Debug)]
pub struct Stream {
    map: MmapRaw,
    path: PathBuf,
    inode: u64,
    size: [usize; 2],
    slices: usize,
    kind: u8,
    /// Where the semaphores start, and how many there are before the log's.
    semaphores: (usize, usize),
    claimed: Option<usize>,
}

/// Where the stream `name` lies: in the first that exists of `$MILK_SHM_DIR`, `/milk/shm` and `/tmp`.
pub fn path_of(name: &str) -> PathBuf {
    let folders = std::env::var_os("MILK_SHM_DIR").map(PathBuf::from).into_iter().chain(["/milk/shm".into()]);
    folders.into_iter().find(|folder| folder.is_dir()).unwrap_or("/tmp".into()).join(format!("{name}.im.shm"))
}

fn invalid(why: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, why)
}

impl Stream {
    /// Opens the stream in a file.
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut stream = Self::map(path, &File::options().read(true).write(true).open(path)?)?;
        if stream.get::<[u8; 5]>(0) != VERSION {
            return Err(invalid("it is not an ImageStreamIO 2.00 stream"));
        }
        let [width, height, slices] = stream.get::<[u32; 3]>(at::SIZE).map(|side| side.max(1) as usize);
        (stream.size, stream.slices, stream.kind) = ([width, height], slices, stream.get(at::TYPE));
        let each = TYPE_BYTES.get(usize::from(stream.kind).wrapping_sub(1));
        let each = each.filter(|_| stream.get::<i8>(at::LOCATION) == HOST_MEMORY);
        let each = each.ok_or_else(|| invalid("its pixels are complex, 16-bit floats, or on a GPU"))?;
        let bytes = [width, height, slices].iter().fold(*each, |bytes, &side| bytes.saturating_mul(side)).min(1 << 60);
        let keywords = usize::from(stream.get::<u16>(at::KEYWORDS));
        let start = at::DATA + bytes.next_multiple_of(8) + keywords * KEYWORD_BYTES;
        stream.semaphores = (start, stream.get::<u16>(at::SEMAPHORES).into());
        let is_as_sized = stream.get::<u64>(at::ELEMENTS) == (bytes / each) as u64
            && (bytes as u64..bytes as u64 + 8).contains(&stream.get::<u64>(at::DATA_BYTES));
        if !is_as_sized || stream.slot_at(4, 0) > stream.map.len() {
            return Err(invalid("its header does not match its size; it may be from a DAO_COMPAT build"));
        }
        Ok(stream)
    }

    /// Makes a stream of `f32` with these columns and rows, in place of any that is there.
    pub fn create(path: &Path, size: [usize; 2]) -> io::Result<Self> {
        let (folder, name) = (path.parent().unwrap_or(Path::new("")), path.file_name().unwrap_or_default());
        let (bytes, name) = (4 * size[0] * size[1], name.to_string_lossy());
        let start = at::DATA + bytes.next_multiple_of(8);
        // It gets its name only when whole.
        let file = tempfile::NamedTempFile::new_in(folder)?;
        let slots = (USUAL + 1) * SEMAPHORE_BYTES + 4 * (4 * USUAL).next_multiple_of(8) + USUAL * TRACE_BYTES;
        file.as_file().set_len((start + slots) as u64)?;
        // Other users' tools attach as readers by writing to it, so the group may; upstream lets everyone.
        file.as_file().set_permissions(fs::Permissions::from_mode(0o660))?;
        let mut stream = Self::map(path, file.as_file())?;
        (stream.size, stream.kind, stream.semaphores) = (size, FLOAT, (start, USUAL));
        name.trim_end_matches(".im.shm").bytes().take(79).zip(at::NAME..).for_each(|(byte, at)| stream.set(at, byte));
        stream.set(at::AXES, 2_u8);
        stream.set(at::SIZE, size.map(|side| side as u32));
        stream.set(at::ELEMENTS, (size[0] * size[1]) as u64);
        stream.set(at::TYPE, FLOAT);
        stream.stamp(&[at::CREATION_TIME, at::LAST_ACCESS_TIME]);
        stream.set(at::CREATOR, std::process::id());
        stream.set(at::SHARED, 1_u8);
        stream.set(at::INODE, stream.inode);
        stream.set(at::LOCATION, HOST_MEMORY);
        stream.set(at::SEMAPHORES, USUAL as u16);
        stream.set(at::TRACES, USUAL as u16);
        stream.set(at::DATA_BYTES, bytes as u64);
        for slot in 0..=USUAL {
            // SAFETY: the place is inside the mapping, and no other process has it yet.
            unsafe { libc::sem_init(stream.semaphore(slot), 1, 0) };
        }
        (0..2 * USUAL).for_each(|slot| stream.set(stream.slot_at(slot / USUAL, slot % USUAL), -1_i32));
        stream.set(0, VERSION);
        file.persist(path)?;
        Ok(stream)
    }

    fn map(path: &Path, file: &File) -> io::Result<Self> {
        let metadata = file.metadata()?;
        if metadata.len() < at::DATA as u64 {
            return Err(invalid("it is too short to be a stream"));
        }
        let (map, path, inode) = (MmapRaw::map_raw(file)?, path.to_owned(), metadata.ino());
        Ok(Self { map, path, inode, size: [0; 2], slices: 1, kind: 0, semaphores: (0, 0), claimed: None })
    }

    fn pointer<T>(&self, offset: usize) -> *mut T {
        assert!(offset + size_of::<T>() <= self.map.len() && offset.is_multiple_of(align_of::<T>()));
        self.map.as_mut_ptr().wrapping_add(offset).cast()
    }

    fn get<T: Pod>(&self, offset: usize) -> T {
        // SAFETY: `pointer` checks the place, and any bits are a `T`.
        unsafe { self.pointer::<T>(offset).read_volatile() }
    }

    fn set<T: Pod>(&self, offset: usize, value: T) {
        // SAFETY: `pointer` checks the place, and no reference to it exists.
        unsafe { self.pointer::<T>(offset).write_volatile(value) }
    }

    fn counter(&self) -> &AtomicU64 {
        // SAFETY: `pointer` checks the place, which lives as long as the mapping.
        unsafe { AtomicU64::from_ptr(self.pointer(at::COUNT)) }
    }

    fn writing(&self) -> &AtomicU8 {
        // SAFETY: as for the counter.
        unsafe { AtomicU8::from_ptr(self.pointer(at::WRITING)) }
    }

    fn reader(&self, slot: usize) -> &AtomicI32 {
        // SAFETY: as for the counter.
        unsafe { AtomicI32::from_ptr(self.pointer(self.slot_at(0, slot))) }
    }

    fn semaphore(&self, slot: usize) -> *mut libc::sem_t {
        self.pointer(self.semaphores.0 + slot * SEMAPHORE_BYTES)
    }

    /// A place in one of the four arrays after the semaphores: readers, writers, controls, statuses.
    fn slot_at(&self, array: usize, slot: usize) -> usize {
        let (start, count) = self.semaphores;
        start + (count + 1) * SEMAPHORE_BYTES + array * (4 * count).next_multiple_of(8) + 4 * slot
    }

    fn stamp(&self, fields: &[usize]) {
        let now = now_ns();
        fields.iter().for_each(|&field| self.set(field, [now / 1_000_000_000, now % 1_000_000_000]));
    }

    /// A frame's columns and rows.
    pub fn size(&self) -> [usize; 2] {
        self.size
    }

    /// The frames written so far.
    pub fn count(&self) -> u64 {
        self.counter().load(Ordering::Acquire)
    }

    /// When the last frame was written, by the writer's clock.
    pub fn write_time_ns(&self) -> u64 {
        let [seconds, nanoseconds]: [u64; 2] = self.get(at::WRITE_TIME);
        seconds.wrapping_mul(1_000_000_000).wrapping_add(nanoseconds)
    }

    /// Whether [`Self::publish`] suits it: it is a single frame of `f32`.
    pub fn takes_floats(&self) -> bool {
        self.kind == FLOAT && self.slices == 1
    }

    /// Tells whether its name still leads to it, from any thread.
    pub fn name_check(&self) -> impl Fn() -> bool + use<> {
        let (path, inode) = (self.path.clone(), self.inode);
        move || fs::metadata(&path).is_ok_and(|file| file.ino() == inode)
    }

    /// The stream that has taken this one's name, as when a camera's window changes.
    pub fn successor(&self) -> Option<Self> {
        fs::metadata(&self.path).ok().filter(|file| file.ino() != self.inode).and_then(|_| Self::open(&self.path).ok())
    }

    /// Writes a frame, and wakes its readers. Panics unless the stream holds just so many `f32`.
    pub fn publish(&mut self, values: &[f32]) {
        assert!(self.takes_floats() && values.len() == self.size[0] * self.size[1]);
        self.writing().store(1, Ordering::Relaxed);
        fence(Ordering::Release);
        // SAFETY: the mapping holds that many.
        unsafe { self.pointer::<f32>(at::DATA).copy_from_nonoverlapping(values.as_ptr(), values.len()) };
        self.stamp(&[at::ACQUISITION_TIME, at::WRITE_TIME]);
        self.counter().fetch_add(1, Ordering::Release);
        self.writing().store(0, Ordering::Release);
        for slot in 0..=self.semaphores.1 {
            let mut posts = 0;
            // SAFETY: the stream's maker initialised each semaphore.
            unsafe {
                if libc::sem_getvalue(self.semaphore(slot), &raw mut posts) == 0 && posts < USUAL as i32 {
                    libc::sem_post(self.semaphore(slot));
                }
            }
        }
    }

    /// Copies the newest frame, and gives its count; or `None` if the writer was at it meanwhile.
    ///
    /// Panics unless `values` is of a frame's size.
    pub fn read(&self, values: &mut [f32]) -> Option<u64> {
        assert_eq!(values.len(), self.size[0] * self.size[1]);
        let count = self.count();
        if self.writing().load(Ordering::Acquire) != 0 {
            return None;
        }
        let first = self.get::<u64>(at::SLICE) as usize % self.slices * values.len();
        macro_rules! copy {
            ($($code:literal $type:ty),*) => {
                match self.kind {
                    $($code => {
                        let from = self.pointer::<$type>(at::DATA);
                        // SAFETY: `open` checked that the mapping holds every slice. A torn copy is discarded.
                        values.iter_mut().zip(first..).for_each(|(value, at)| *value = unsafe { from.add(at).read() } as f32);
                    })*
                    _ => unreachable!("checked when it was opened"),
                }
            };
        }
        copy!(1 u8, 2 i8, 3 u16, 4 i16, 5 u32, 6 i32, 7 u64, 8 i64, 9 f32, 10 f64);
        fence(Ordering::Acquire);
        (self.writing().load(Ordering::Acquire) == 0 && self.count() == count).then_some(count)
    }

    /// Takes a semaphore that no living reader has, for [`Self::wait`].
    pub fn claim(&mut self) {
        self.claimed = (0..self.semaphores.1).find(|&slot| {
            let holder = self.reader(slot).load(Ordering::Relaxed);
            let is_free = holder <= 0 || !Path::new(&format!("/proc/{holder}")).exists();
            let own = std::process::id() as i32;
            is_free && self.reader(slot).compare_exchange(holder, own, Ordering::Relaxed, Ordering::Relaxed).is_ok()
        });
    }

    /// Sleeps until the count is no longer `seen`, for at most `wait`. It may return sooner.
    pub fn wait(&self, seen: u64, wait: Duration) {
        let Some(slot) = self.claimed else { return std::thread::sleep(wait / 16) };
        let end = now_ns() + wait.as_nanos() as u64;
        let end = libc::timespec { tv_sec: (end / 1_000_000_000) as _, tv_nsec: (end % 1_000_000_000) as _ };
        // SAFETY: the stream's maker initialised the semaphore. Old posts are used up on the way.
        while self.count() == seen && unsafe { libc::sem_timedwait(self.semaphore(slot), &raw const end) } == 0 {}
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if let Some(slot) = self.claimed {
            self.reader(slot).store(-1, Ordering::Relaxed);
        }
    }
}
