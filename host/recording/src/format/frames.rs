//! The framing that puts a segment's two streams in one file. It detects damage, and lets a truncated file be read.
//!
//! ```text
//! "wasched recording, format 1\n", then frames:
//!
//! | stream: 1 | length: 4 | CRC-32 of the payload: 4 | CRC-32 of those and of the frame's number: 4 | payload |
//! ```
//!
//! Sizes are in bytes, and numbers are little-endian. Frames are numbered from 0, and the last checksum covers the
//! frame's number as 8 bytes. The payloads of one stream, joined together, are a Zstandard stream that is flushed at
//! the end of each frame.

use std::io::{self, BufRead, Read};

/// The version of the format, which each segment states on its first line.
pub const VERSION: u32 = 1;
const FIRST_LINE_PREFIX: &str = "wasched recording, format ";
const HEADER_BYTES: usize = 13;
/// A writer ends a frame after a few MiB at most.
const MAX_PAYLOAD_BYTES: usize = 256 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Stream {
    Journal = 1,
    Objects = 2,
}

pub fn first_line() -> String {
    format!("{FIRST_LINE_PREFIX}{VERSION}\n")
}

/// Appends a frame to `out`. `number` is its position among the file's frames.
pub fn put_frame(out: &mut Vec<u8>, number: u64, stream: Stream, payload: &[u8]) {
    let start = out.len();
    out.push(stream as u8);
    out.extend((payload.len() as u32).to_le_bytes());
    out.extend(crc32fast::hash(payload).to_le_bytes());
    out.extend(header_checksum(&out[start..], number));
    out.extend(payload);
}

/// The checksum covers the frame's number, so a frame that is missing or out of place counts as damage.
fn header_checksum(fields: &[u8], number: u64) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(fields);
    hasher.update(&number.to_le_bytes());
    hasher.finalize().to_le_bytes()
}

/// Reads the format's version from the first line. Returns `None` if the file ends within that line.
pub fn read_version(file: &mut impl BufRead) -> io::Result<Option<u32>> {
    let mut line = Vec::new();
    file.take(64).read_until(b'\n', &mut line)?;
    if first_line().as_bytes().starts_with(&line) && !line.ends_with(b"\n") {
        return Ok(None);
    }
    let version = || str::from_utf8(&line).ok()?.strip_prefix(FIRST_LINE_PREFIX)?.strip_suffix('\n')?.parse().ok();
    version().map(Some).ok_or_else(|| io::Error::other("it does not start as a recording does"))
}

/// Reads the payloads of one stream. It ends where the file does, even inside a frame, and fails at the first frame of
/// either stream that is damaged.
pub struct Payloads<R> {
    file: R,
    stream: Stream,
    next_number: u64,
    offset: usize,
    payload: Vec<u8>,
    consumed: usize,
    /// The end was reached. It is final, as a file that is still being written may have grown since, in the middle of a
    /// frame.
    has_ended: bool,
}

impl<R: Read> Payloads<R> {
    /// `file` must be positioned just after its first line.
    pub fn new(file: R, stream: Stream) -> Self {
        let offset = first_line().len();
        Self { file, stream, next_number: 0, offset, payload: Vec::new(), consumed: 0, has_ended: false }
    }

    /// Leaves the next frame's payload in `self.payload`, and returns its stream.
    fn next_frame(&mut self) -> io::Result<u8> {
        let damaged = |offset| io::Error::other(format!("it is damaged at byte {offset} or just after"));
        let mut header = [0; HEADER_BYTES];
        self.file.read_exact(&mut header)?;
        let [stream, length @ .., _, _, _, _, _, _, _, _] = header;
        let length = u32::from_le_bytes(length) as usize;
        if header[9..] != header_checksum(&header[..9], self.next_number) || length > MAX_PAYLOAD_BYTES {
            return Err(damaged(self.offset));
        }
        self.payload.resize(length, 0);
        self.file.read_exact(&mut self.payload)?;
        if header[5..9] != crc32fast::hash(&self.payload).to_le_bytes() {
            return Err(damaged(self.offset));
        }
        self.next_number += 1;
        self.offset += HEADER_BYTES + length;
        Ok(stream)
    }
}

impl<R: Read> Read for Payloads<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.consumed == self.payload.len() && !self.has_ended {
            self.consumed = 0;
            match self.next_frame() {
                Ok(stream) if stream == self.stream as u8 => {}
                Ok(_) => self.payload.clear(),
                Err(error) => {
                    self.payload.clear();
                    self.has_ended = true;
                    if error.kind() != io::ErrorKind::UnexpectedEof {
                        return Err(error);
                    }
                }
            }
        }
        let count = (&self.payload[self.consumed..]).read(out)?;
        self.consumed += count;
        Ok(count)
    }
}
