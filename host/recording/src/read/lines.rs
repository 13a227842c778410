//! Reads one stream of a segment line by line.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use zstd::stream::read::Decoder;

use super::error::RecordingError;
use crate::format::frames::{Payloads, Stream, read_version};
use crate::format::{Entry, VERSION};

/// Far more than an object or a decision takes.
const MAX_LINE_BYTES: u64 = 256 << 20;
const BUFFER_BYTES: usize = 128 << 10;

pub struct Lines {
    path: PathBuf,
    reader: BufReader<Decoder<'static, BufReader<Payloads<BufReader<File>>>>>,
    line: Vec<u8>,
}

/// Why a segment cannot be opened.
pub enum OpenError {
    /// The scheduler has just removed the file to make room, or has yet to write to it.
    Absent,
    /// The user lacks permission, or the format is too new. The other segments would fail in the same way.
    Refused(RecordingError),
    Damaged(RecordingError),
}

impl Lines {
    pub fn open(path: &Path, stream: Stream) -> Result<Self, OpenError> {
        let damaged = |error: io::Error| OpenError::Damaged(RecordingError::new(path, error));
        let file = File::open(path).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => OpenError::Absent,
            _ => OpenError::Refused(RecordingError::new(path, format!("cannot read it: {error}"))),
        })?;
        let mut file = BufReader::with_capacity(BUFFER_BYTES, file);
        let version = read_version(&mut file).map_err(damaged)?.ok_or(OpenError::Absent)?;
        if version != VERSION {
            let text = format!("it has format {version}, and this wasched reads format {VERSION}; use a later wasched");
            return Err(OpenError::Refused(RecordingError::new(path, text)));
        }
        let decoder = Decoder::new(Payloads::new(file, stream)).map_err(damaged)?;
        Ok(Self { path: path.to_owned(), reader: BufReader::with_capacity(BUFFER_BYTES, decoder), line: Vec::new() })
    }

    /// As [`open`](Self::open), for a segment that has been read before.
    pub fn reopen(path: &Path, stream: Stream) -> Result<Self, RecordingError> {
        Self::open(path, stream).map_err(|error| match error {
            OpenError::Absent => RecordingError::new(path, "it has just been removed to make room for newer decisions"),
            OpenError::Refused(error) | OpenError::Damaged(error) => error,
        })
    }

    /// Returns the next line, without its line break. An incomplete last line is ignored.
    pub fn next(&mut self) -> Result<Option<&[u8]>, RecordingError> {
        self.line.clear();
        match (&mut self.reader).take(MAX_LINE_BYTES).read_until(b'\n', &mut self.line) {
            Ok(length) if length as u64 == MAX_LINE_BYTES => Err(self.error("it is damaged: a line has no end")),
            Ok(_) => Ok(self.line.strip_suffix(b"\n")),
            // A segment's streams are flushed, and never ended.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(None),
            Err(error) => Err(self.error(error)),
        }
    }

    pub fn error(&self, problem: impl std::fmt::Display) -> RecordingError {
        RecordingError::new(&self.path, problem)
    }
}

pub fn parse_entry(line: &[u8], path: &Path) -> Result<Entry, RecordingError> {
    serde_json::from_slice(line).map_err(|error| RecordingError::new(path, format!("an entry cannot be read: {error}")))
}
