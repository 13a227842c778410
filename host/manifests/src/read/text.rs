//! The text that the parsers read: UTF-8, within the limits on size, and without the logs of `kubectl cluster-info dump`.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::limits;

const CHUNK: u64 = 64 << 10;

/// The lines between which `kubectl cluster-info dump` prints a container's log, and the one that it may end with.
const LOG_START: &[u8] = b"==== START logs for ";
const LOG_END: &[u8] = b"==== END logs for ";
const DUMP_END: &[u8] = b"Cluster info dumped to ";

const NOT_TEXT: &str = "is not UTF-8 text; unpack the file if it is compressed, or else save it as UTF-8";

/// Counts the bytes read since the last object ended, so that no parser buffers without bound.
#[derive(Default)]
pub(super) struct Meter(Cell<u64>);

impl Meter {
    pub fn object_ended(&self) {
        self.0.set(0);
    }
}

pub(super) fn too_large(most: u64) -> String {
    let size = if most >= 1 << 30 { format!("{} GiB", most >> 30) } else { format!("{} MiB", most >> 20) };
    format!("it is larger than the limit of {size}")
}

/// Passes on an input's text a line at a time. A line of a container's log becomes an empty line, so that line numbers
/// stay right.
pub(super) struct Text<'a> {
    decoded: Box<dyn BufRead + 'a>,
    /// The current line, or as much of it as one chunk holds.
    piece: io::Cursor<Vec<u8>>,
    /// The number of the line that the next piece belongs to.
    line: usize,
    is_line_start: bool,
    is_in_log: bool,
    total: u64,
    most: u64,
    meter: &'a Meter,
}

impl<'a> Text<'a> {
    /// `input` is UTF-8, or UTF-16 with a byte order mark.
    pub fn new(input: impl Read + 'a, most: u64, meter: &'a Meter) -> Self {
        let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
        Self {
            decoded: Box::new(BufReader::with_capacity(CHUNK as usize, decoded)),
            piece: io::Cursor::default(),
            line: 1,
            is_line_start: true,
            is_in_log: false,
            total: 0,
            most,
            meter,
        }
    }

    /// Reads the next piece, which is empty only at the end of the input.
    fn read_piece(&mut self) -> io::Result<()> {
        self.piece.set_position(0);
        let piece = self.piece.get_mut();
        piece.clear();
        let count = self.decoded.by_ref().take(CHUNK).read_until(b'\n', piece)? as u64;
        self.total += count;
        if self.total > self.most {
            return Err(io::Error::other(too_large(self.most)));
        }
        if count == 0 {
            return Ok(());
        }

        let ends_line = piece.ends_with(b"\n");
        self.is_in_log |= self.is_line_start && piece.starts_with(LOG_START);
        if self.is_in_log || (self.is_line_start && piece.starts_with(DUMP_END)) {
            // A log need not end with a line break, so the marker may follow its last words.
            self.is_in_log &= !piece.windows(LOG_END.len()).any(|window| window == LOG_END);
            *piece = if ends_line { b"\n".to_vec() } else { b" ".to_vec() };
        } else {
            self.meter.0.set(self.meter.0.get() + count);
        }
        if self.meter.0.get() > limits::OBJECT_BYTES {
            let limit = limits::OBJECT_BYTES >> 20;
            return Err(io::Error::other(format!("one object is larger than the limit of {limit} MiB")));
        }
        // The YAML parser would take a NUL for the end of the text.
        if piece.contains(&0) {
            return Err(io::Error::other(format!("line {} {NOT_TEXT}", self.line)));
        }
        self.line += usize::from(ends_line);
        self.is_line_start = ends_line;
        Ok(())
    }
}

impl Read for Text<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.piece.position() == self.piece.get_ref().len() as u64 {
            self.read_piece()?;
        }
        self.piece.read(buffer)
    }
}

/// The characters of a text. Reading whole lines is safe, since [`Text`] keeps each within the size limit of one
/// object.
pub(super) fn characters(text: impl Read) -> impl Iterator<Item = io::Result<char>> {
    let mut text = BufReader::new(text);
    let mut line = String::new();
    let mut number = 0;
    let mut offset = 0;
    std::iter::from_fn(move || {
        if offset == line.len() {
            line.clear();
            offset = 0;
            number += 1;
            match text.read_line(&mut line) {
                Ok(_) => {}
                Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                    return Some(Err(io::Error::other(format!("line {number} {NOT_TEXT}"))));
                }
                Err(error) => return Some(Err(error)),
            }
        }
        let character = line[offset..].chars().next()?;
        offset += character.len_utf8();
        Some(Ok(character))
    })
}
