//! Turns UTF-8 or UTF-16, with or without a byte order mark, into checked UTF-8, and enforces the limits on size.

use std::cell::Cell;
use std::io::{self, Read};

use crate::limits;

const CHUNK: u64 = 64 << 10;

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

#[derive(Clone, Copy)]
enum Encoding {
    Utf8,
    Utf16(fn([u8; 2]) -> u16),
}

pub(super) struct Utf8<'a, R> {
    input: R,
    encoding: Encoding,
    /// Bytes that are read and not yet decoded, such as the first half of a character.
    raw: Vec<u8>,
    decoded: io::Cursor<Vec<u8>>,
    line: usize,
    total: u64,
    most: u64,
    meter: &'a Meter,
}

impl<'a, R: Read> Utf8<'a, R> {
    pub fn new(mut input: R, most: u64, meter: &'a Meter) -> io::Result<Self> {
        let mut raw = Vec::new();
        input.by_ref().take(4).read_to_end(&mut raw)?;
        let (encoding, mark) = match raw[..] {
            [0xff, 0xfe, 0, 0] | [0, 0, 0xfe, 0xff] => return Err(io::Error::other("it is UTF-32; save it as UTF-8")),
            [0x1f, 0x8b, ..] => return Err(io::Error::other("it is compressed; pipe it through `gunzip` to `-f -`")),
            [0xef, 0xbb, 0xbf, ..] => (Encoding::Utf8, 3),
            [0xff, 0xfe, ..] => (Encoding::Utf16(u16::from_le_bytes), 2),
            [0xfe, 0xff, ..] => (Encoding::Utf16(u16::from_be_bytes), 2),
            [1..=127, 0, 1..=127, 0] => (Encoding::Utf16(u16::from_le_bytes), 0),
            [0, 1..=127, 0, 1..=127] => (Encoding::Utf16(u16::from_be_bytes), 0),
            _ => (Encoding::Utf8, 0),
        };
        raw.drain(..mark);
        Ok(Self { input, encoding, raw, decoded: io::Cursor::default(), line: 1, total: 0, most, meter })
    }

    fn refill(&mut self) -> io::Result<()> {
        let count = self.input.by_ref().take(CHUNK).read_to_end(&mut self.raw)? as u64;
        let is_last = count < CHUNK;
        self.total += count;
        self.meter.0.set(self.meter.0.get() + count);
        if self.total > self.most {
            return Err(io::Error::other(too_large(self.most)));
        }
        if self.meter.0.get() > limits::OBJECT_BYTES {
            let limit = limits::OBJECT_BYTES >> 20;
            return Err(io::Error::other(format!("one object is larger than the limit of {limit} MiB")));
        }

        let (text, used, is_broken) = match self.encoding {
            Encoding::Utf8 => valid_utf8(&self.raw),
            Encoding::Utf16(unit) => valid_utf16(&self.raw, unit),
        };
        self.raw.drain(..used);
        let nul = if text.contains(&0) { text.iter().position(|&byte| byte == 0) } else { None };
        self.line += text[..nul.unwrap_or(text.len())].iter().filter(|&&byte| byte == b'\n').count();
        if nul.is_some() || is_broken || (is_last && !self.raw.is_empty()) {
            return Err(io::Error::other(format!("line {} is not UTF-8 or UTF-16 text; save it as UTF-8", self.line)));
        }
        self.decoded = io::Cursor::new(text);
        Ok(())
    }
}

impl<R: Read> Read for Utf8<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.decoded.position() == self.decoded.get_ref().len() as u64 {
            self.refill()?;
        }
        self.decoded.read(buffer)
    }
}

/// The longest prefix of whole characters, the bytes that it took, and whether what follows can never be valid.
fn valid_utf8(raw: &[u8]) -> (Vec<u8>, usize, bool) {
    let (used, is_broken) = match std::str::from_utf8(raw) {
        Ok(_) => (raw.len(), false),
        Err(error) => (error.valid_up_to(), error.error_len().is_some()),
    };
    (raw[..used].to_vec(), used, is_broken)
}

/// As [`valid_utf8`].
fn valid_utf16(raw: &[u8], unit: fn([u8; 2]) -> u16) -> (Vec<u8>, usize, bool) {
    let units = raw.as_chunks().0.iter().map(|pair| unit(*pair));
    let text: String = char::decode_utf16(units).map_while(Result::ok).collect();
    let used = 2 * text.chars().map(char::len_utf16).sum::<usize>();
    (text.into_bytes(), used, raw.len() - used >= 4)
}

/// The characters of text that [`Utf8`] has checked.
pub(super) fn characters(mut text: impl Read) -> impl Iterator<Item = io::Result<char>> {
    let (mut raw, mut chunk, mut offset) = (Vec::new(), String::new(), 0);
    std::iter::from_fn(move || {
        if offset == chunk.len() {
            if let Err(error) = text.by_ref().take(CHUNK).read_to_end(&mut raw) {
                return Some(Err(error));
            }
            chunk = raw.utf8_chunks().next().map_or("", |whole| whole.valid()).to_owned();
            raw.drain(..chunk.len());
            offset = 0;
        }
        let character = chunk[offset..].chars().next()?;
        offset += character.len_utf8();
        Some(Ok(character))
    })
}
