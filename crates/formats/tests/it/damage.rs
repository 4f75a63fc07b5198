use std::fs;
use std::path::{Path, PathBuf};

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use strehl_formats::{Cause, Error, Frame, Stack};

use crate::{fixture, fixtures, read_bytes};

fn samples() -> Vec<PathBuf> {
    ["frame", "bytes", "cube", "other"].into_iter().flat_map(fixtures).collect()
}

fn read_all(path: &Path) -> Result<Vec<Frame>, Error> {
    let mut stack = Stack::open(path, None)?;
    let read = |index| {
        let frame = stack.read(index)?;
        assert_eq!(frame.shape(), stack.shape());
        Ok(frame)
    };
    (0..5).map(read).take_while(|frame| !is_past_end(frame)).collect()
}

fn is_past_end(frame: &Result<Frame, Error>) -> bool {
    matches!(frame, Err(Error { cause: Cause::NoSuchFrame { .. }, .. }))
}

#[test]
fn what_is_not_a_frame_file_is_named_as_such() {
    assert!(matches!(read_bytes(""), Err(Cause::Empty)));
    assert!(matches!(read_bytes([0, 159, 146, 150]), Err(Cause::UnknownFormat)));
    assert!(matches!(read_bytes("Dear colleague,\nno frames today.\n"), Err(Cause::NoImage)));
    assert!(matches!(Stack::open(fixture("cube"), None).unwrap_err().cause, Cause::NotAFile));
}

#[test]
fn a_truncated_file_is_refused_or_has_lost_nothing() {
    let file = tempfile::NamedTempFile::new().unwrap();
    // Text has no header to say how long it is.
    let is_binary = |path: &PathBuf| !path.ends_with("comma.csv") && !path.ends_with("ascii.pgm");
    for sample in samples().into_iter().filter(is_binary) {
        let (bytes, whole) = (fs::read(&sample).unwrap(), read_all(&sample).ok());
        for length in (1..bytes.len()).step_by(bytes.len() / 40) {
            fs::write(&file, &bytes[..length]).unwrap();
            if let Ok(frames) = read_all(file.path()) {
                assert!(Some(frames) == whole, "{sample:?} cut to {length} bytes");
            }
        }
    }
}

/// Each mutant must give frames of the stated shape, or an error with the file's name and a cure.
fn mutate(mutants_a_sample: usize, seed: u64) {
    let mut rng = SmallRng::seed_from_u64(seed);
    let file = tempfile::NamedTempFile::new().unwrap();
    for sample in samples() {
        let original = fs::read(&sample).unwrap();
        for _ in 0..mutants_a_sample {
            let mut bytes = original.clone();
            for _ in 0..rng.random_range(1..6) {
                // Headers come first, so favour the start.
                let span = if rng.random() { bytes.len() } else { bytes.len().min(400) };
                let choices = [0, 0xff, 0x7f, b'9', b'-', rng.random(), rng.random()];
                bytes[rng.random_range(0..span)] = choices[rng.random_range(0..choices.len())];
            }
            fs::write(&file, bytes).unwrap();
            if let Err(error) = read_all(file.path()) {
                assert!(error.path == file.path() && error.to_string().contains("\nhelp: "));
            }
        }
    }
}

#[test]
fn damaged_files_give_errors_and_never_panic() {
    mutate(100, 1);
}

#[test]
#[ignore = "soak"]
fn soak_damaged_files() {
    mutate(5000, 2);
}
