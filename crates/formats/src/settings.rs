//! Settings in TOML, with errors that point at the line and suggest the key that was meant.

use std::fs;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Cause, Error};

/// A calibrated sensor of 256×256 lenslets takes about 7 MB.
const MAX_SETTINGS_BYTES: u64 = 32 << 20;
/// The longest line that an error quotes.
const QUOTED_CHARACTERS: usize = 100;

/// An x and a y. In a file, one number means both.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "OneOrTwo")]
pub struct Pair(pub [f64; 2]);

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a number, or two as [x, y]")]
enum OneOrTwo {
    One(f64),
    Two([f64; 2]),
}

impl From<OneOrTwo> for Pair {
    fn from(numbers: OneOrTwo) -> Self {
        Self(match numbers {
            OneOrTwo::One(both) => [both; 2],
            OneOrTwo::Two(pair) => pair,
        })
    }
}

/// Reads a TOML file with `parse`, whose error becomes the file's.
pub fn read_toml<T>(path: &Path, parse: impl FnOnce(&str) -> Result<T, String>) -> Result<T, Error> {
    let read = || {
        let metadata = fs::metadata(path)?;
        if !metadata.is_file() {
            return Err(Cause::NotAFile);
        }
        if metadata.len() > MAX_SETTINGS_BYTES {
            return Err(Cause::Settings("over 32 MB, too large for a TOML file\nhelp: check the file's name".into()));
        }
        parse(&encoding_rs::UTF_8.decode(&fs::read(path)?).0).map_err(Cause::Settings)
    };
    read().map_err(|cause| cause.at(path))
}

/// Parses TOML. `keys` lists `(section, key)`, so that a key in the wrong section is recognised.
pub fn parse_toml<T: DeserializeOwned>(text: &str, keys: &[(&str, &str)]) -> Result<T, String> {
    toml::from_str(text).map_err(|error| {
        let message = error.message().trim_end();
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or("");
        let number = before.matches('\n').count();
        let line = text.lines().nth(number).unwrap_or("").trim().chars().filter(|letter| !letter.is_control());
        let line: String = line.take(QUOTED_CHARACTERS).collect();
        let (problem, cure) = unknown_key(message, keys).unwrap_or_else(|| {
            let cure = match message {
                "invalid type: map, expected a sequence" => {
                    "this section may repeat, so give it double brackets: [[name]]"
                }
                _ if message.ends_with("expected a sequence") => "write a list in brackets, as in `[3]`",
                _ if message.starts_with("unknown variant") => "write one of those, in small letters",
                _ => "write each line as in `key = 150.0` or `key = \"text\"`, with a decimal point and no unit",
            };
            (message.to_owned(), cure.into())
        });
        format!("line {}: {problem}\n  | {line}\nhelp: {cure}", number + 1)
    })
}

/// The problem and cure, if `message` is serde's "unknown field `a`, expected one of `b`, `c`".
fn unknown_key(message: &str, keys: &[(&str, &str)]) -> Option<(String, String)> {
    let mut quoted = message.strip_prefix("unknown field ")?.split('`').skip(1).step_by(2);
    let unknown = quoted.next()?;
    let likeness = |key: &str| strsim::jaro_winkler(&unknown.to_lowercase(), key);
    let here = quoted.map(|key| (likeness(key), format!("`{key}`")));
    // A key of another section must be clearly the closer one.
    let elsewhere = keys.iter().map(|(section, key)| (likeness(key) - 0.1, format!("`{key}` under [{section}]")));
    let (_, nearest) = here.chain(elsewhere).max_by(|a, b| a.0.total_cmp(&b.0))?;
    Some((format!("unknown key `{unknown}`"), format!("did you mean {nearest}?")))
}
