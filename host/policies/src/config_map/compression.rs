//! Compresses a component with zlib, and unpacks it within limits on size and time. Every function here blocks.

use std::time::{Duration, Instant};

use miniz_oxide::inflate::TINFLStatus;
use miniz_oxide::inflate::core::inflate_flags::{
    TINFL_FLAG_HAS_MORE_INPUT, TINFL_FLAG_PARSE_ZLIB_HEADER, TINFL_FLAG_USING_NON_WRAPPING_OUTPUT_BUF,
};
use miniz_oxide::inflate::core::{DecompressorOxide, decompress};

/// zlib's default. Higher levels take far longer and save next to nothing on WebAssembly.
const LEVEL: u8 = 6;
/// The time limit on unpacking. It is ample for the largest component, and stops a stream of empty blocks that would
/// take minutes.
const MAX_TIME: Duration = Duration::from_secs(5);
/// The clock is read after this much input.
const STEP_BYTES: usize = 4 << 10;
const FLAGS: u32 = TINFL_FLAG_PARSE_ZLIB_HEADER | TINFL_FLAG_HAS_MORE_INPUT | TINFL_FLAG_USING_NON_WRAPPING_OUTPUT_BUF;

pub fn pack(wasm: &[u8]) -> Vec<u8> {
    miniz_oxide::deflate::compress_to_vec_zlib(wasm, LEVEL)
}

/// Each message completes a sentence that starts with "its parts".
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum UnpackError {
    #[error("unpack to more than its size of {0} bytes")]
    TooLarge(usize),
    #[error("unpack to less than its size of {0} bytes")]
    TooSmall(usize),
    #[error("are not one whole zlib stream")]
    Corrupt,
    #[error("take more than {MAX_TIME:?} to unpack")]
    TooSlow,
}

/// Unpacks a stream part by part, so that only one part is in memory and the first bad one ends the fetch.
pub struct Unpacker {
    decompressor: Box<DecompressorOxide>,
    size: usize,
    /// This is one byte longer than `size`, so it fills up only if the stream is too long.
    output: Vec<u8>,
    written: usize,
    has_ended: bool,
    time_left: Duration,
}

impl Unpacker {
    /// Starts on a stream that must unpack to exactly `size` bytes.
    pub fn new(size: usize) -> Self {
        Self {
            decompressor: Box::default(),
            size,
            output: vec![0; size + 1],
            written: 0,
            has_ended: false,
            time_left: MAX_TIME,
        }
    }

    pub fn add(&mut self, part: &[u8]) -> Result<(), UnpackError> {
        for step in part.chunks(STEP_BYTES) {
            let start = Instant::now();
            self.inflate(step)?;
            self.time_left = self.time_left.checked_sub(start.elapsed()).ok_or(UnpackError::TooSlow)?;
        }
        Ok(())
    }

    fn inflate(&mut self, input: &[u8]) -> Result<(), UnpackError> {
        if self.has_ended {
            return Err(UnpackError::Corrupt);
        }
        let (status, read, written) = decompress(&mut self.decompressor, input, &mut self.output, self.written, FLAGS);
        self.written += written;
        self.has_ended = status == TINFLStatus::Done;
        match status {
            _ if self.written > self.size => Err(UnpackError::TooLarge(self.size)),
            TINFLStatus::HasMoreOutput => Err(UnpackError::TooLarge(self.size)),
            TINFLStatus::Done | TINFLStatus::NeedsMoreInput if read == input.len() => Ok(()),
            _ => Err(UnpackError::Corrupt),
        }
    }

    pub fn finish(mut self) -> Result<Vec<u8>, UnpackError> {
        if !self.has_ended {
            return Err(UnpackError::Corrupt);
        }
        if self.written < self.size {
            return Err(UnpackError::TooSmall(self.size));
        }
        self.output.truncate(self.size);
        Ok(self.output)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unpack(stream: &[u8], part_bytes: usize, size: usize) -> Result<Vec<u8>, UnpackError> {
        let mut unpacker = Unpacker::new(size);
        stream.chunks(part_bytes).try_for_each(|part| unpacker.add(part))?;
        unpacker.finish()
    }

    #[test]
    fn a_stream_unpacks_wherever_it_is_cut_and_only_if_it_is_whole_and_of_its_size() {
        let plain: Vec<u8> = (0..20_000_u32).flat_map(|number| (number * number).to_le_bytes()).collect();
        let size = plain.len();
        let stream = pack(&plain);
        for part_bytes in [1, 7, STEP_BYTES, stream.len()] {
            assert_eq!(unpack(&stream, part_bytes, size).as_ref(), Ok(&plain));
            assert_eq!(unpack(&stream, part_bytes, size - 1), Err(UnpackError::TooLarge(size - 1)));
            assert_eq!(unpack(&stream, part_bytes, 100), Err(UnpackError::TooLarge(100)));
            assert_eq!(unpack(&stream, part_bytes, size + 1), Err(UnpackError::TooSmall(size + 1)));
            assert_eq!(unpack(&stream[..stream.len() - 1], part_bytes, size), Err(UnpackError::Corrupt));
            assert_eq!(unpack(&[&stream[..], b"x"].concat(), part_bytes, size), Err(UnpackError::Corrupt));
            assert_eq!(unpack(&plain, part_bytes, size), Err(UnpackError::Corrupt));
        }
    }

    #[test]
    fn a_stream_of_empty_blocks_runs_out_of_time() {
        // Four empty blocks of ten bits each, with the fixed Huffman codes.
        let blocks = [0x02, 0x08, 0x20, 0x80, 0x00].repeat(200_000);
        let mut unpacker = Unpacker { time_left: Duration::from_millis(1), ..Unpacker::new(1) };
        assert_eq!(unpacker.add(&[&[0x78, 0x9c], &blocks[..]].concat()), Err(UnpackError::TooSlow));
    }
}
