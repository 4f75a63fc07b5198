//! The text of a program's files, and places in them.

use std::fs;
use std::path::{Path, PathBuf};

use crate::limits;

/// A run of bytes in one source file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    pub(crate) file: u32,
    pub(crate) start: u32,
    pub(crate) end: u32,
}

impl Span {
    /// From the start of this span to the end of a later one.
    pub(crate) fn to(self, later: Self) -> Self {
        if later.file == self.file && later.end >= self.end { Self { end: later.end, ..self } } else { self }
    }

    pub(crate) fn range(self) -> std::ops::Range<usize> {
        self.start as usize..self.end as usize
    }
}

#[derive(Clone, Debug)]
pub(crate) struct File {
    pub path: PathBuf,
    /// The path as messages show it.
    pub name: String,
    pub text: String,
}

impl File {
    pub fn new(path: &Path, text: &str) -> Self {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        Self { path: path.to_owned(), name: path.display().to_string(), text }
    }

    /// Reads UTF-8, or UTF-16 with a byte-order mark. The error is the cause alone.
    pub fn read(path: &Path) -> Result<Self, String> {
        let metadata = fs::metadata(path).map_err(|error| error.to_string())?;
        if !metadata.is_file() {
            return Err("this is a folder or a device, not a file".into());
        }
        if metadata.len() > limits::SOURCE_BYTES as u64 {
            return Err(format!("it is over the limit of {} MiB", limits::SOURCE_BYTES >> 20));
        }
        let bytes = fs::read(path).map_err(|error| error.to_string())?;
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        if text.contains('\0') {
            return Err("it is not text in UTF-8".into());
        }
        Ok(Self::new(path, &text))
    }
}

/// A program's files, the main one first.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sources {
    pub files: Vec<File>,
}

impl Sources {
    pub fn file(&self, span: Span) -> &File {
        &self.files[span.file as usize]
    }

    pub fn text(&self, span: Span) -> &str {
        &self.file(span).text[span.range()]
    }

    /// `file:line:column`, without the file's folder.
    pub fn position(&self, span: Span) -> String {
        let file = self.file(span);
        let before = &file.text[..span.start as usize];
        let column = before.chars().rev().take_while(|&letter| letter != '\n').count() + 1;
        format!("{}:{}:{column}", file.path.file_name().unwrap_or_default().display(), before.matches('\n').count() + 1)
    }
}
