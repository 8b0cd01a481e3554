//! The stored form of one launch's bodies: a header, then blocks that each stand alone.
//!
//! A block is its length in four bytes, then one zstd frame. That holds pieces: the number of the call or API request
//! in four bytes, the side in one, the length in four, and the bytes. Numbers are little-endian.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use protocol::message::Side;

use crate::ids::{LaunchNumber, RunId};

pub const FORMAT: u32 = 1;
pub const MOST_BYTES: u64 = 2 << 30;
const HEADER: &[u8] = b"tfshim recording 1\n";
const BLOCK: usize = 256 * 1024;
/// A block is closed once it is full, so it can hold almost two times that.
const LARGEST_BLOCK: usize = 4 * BLOCK;

#[derive(Debug, thiserror::Error)]
pub enum RecordingError {
    #[error("run {0} has no recording; trace it again with --record")]
    Absent(RunId),
    #[error("cannot read {}", path.display())]
    Io { path: PathBuf, source: std::io::Error },
    #[error("{} is not a recording of format {}; if a newer tfshim wrote it, upgrade", .0.display(), FORMAT)]
    Format(PathBuf),
    #[error("{} unpacks to more than {} GiB, which is the most that tfshim reads", .0.display(), MOST_BYTES >> 30)]
    TooLarge(PathBuf),
}

pub fn file_name(launch: LaunchNumber) -> String {
    format!("launch-{}.rec", launch.0)
}

/// That of the launch's API exchanges.
pub fn api_file_name(launch: LaunchNumber) -> String {
    format!("launch-{}.api.rec", launch.0)
}

pub fn is_file_name(name: &str) -> bool {
    let digits = name.trim_start_matches("launch-").trim_end_matches(".rec").trim_end_matches(".api");
    let Ok(launch) = digits.parse().map(LaunchNumber) else { return false };
    file_name(launch) == name || api_file_name(launch) == name
}

pub struct Encoder<W> {
    out: W,
    compressor: zstd::bulk::Compressor<'static>,
    block: Vec<u8>,
}

impl<W: Write> Encoder<W> {
    pub fn new(mut out: W) -> io::Result<Self> {
        let mut compressor = zstd::bulk::Compressor::new(1)?;
        compressor.include_checksum(true)?;
        out.write_all(HEADER)?;
        Ok(Self { out, compressor, block: Vec::new() })
    }

    pub fn add(&mut self, number: u32, side: Side, bytes: &[u8]) -> io::Result<()> {
        for piece in bytes.chunks(BLOCK) {
            self.block.extend(number.to_le_bytes());
            self.block.push(u8::from(side == Side::Response));
            self.block.extend((piece.len() as u32).to_le_bytes());
            self.block.extend_from_slice(piece);
            if self.block.len() >= BLOCK {
                self.flush()?;
            }
        }
        Ok(())
    }

    pub fn flush(&mut self) -> io::Result<()> {
        if self.block.is_empty() {
            return Ok(());
        }
        let frame = self.compressor.compress(&self.block)?;
        self.block.clear();
        self.out.write_all(&[&(frame.len() as u32).to_le_bytes()[..], &frame].concat())
    }
}

/// Reads up to the end, a cut, or the first damaged block. A file that is missing or empty holds nothing.
pub fn read(path: &Path, budget: &mut u64, mut each: impl FnMut(u32, Side, &[u8])) -> Result<(), RecordingError> {
    *budget = budget.checked_sub(unpacked_bytes(path)?).ok_or_else(|| RecordingError::TooLarge(path.to_owned()))?;
    for frame in frames(path)? {
        let Some(block) = decompress(&frame) else { break };
        let mut rest = &block[..];
        while let Some((number, side, bytes)) = next_piece(&mut rest) {
            each(number, side, bytes);
        }
        if !rest.is_empty() {
            break;
        }
    }
    Ok(())
}

/// Adds up the frames' own headers, so that a file that is too large can be refused before it is unpacked.
pub fn unpacked_bytes(path: &Path) -> Result<u64, RecordingError> {
    Ok(frames(path)?.map_while(|frame| declared_size(&frame)).fold(0, u64::saturating_add))
}

fn declared_size(frame: &[u8]) -> Option<u64> {
    zstd::zstd_safe::get_frame_content_size(frame).ok()?
}

fn decompress(frame: &[u8]) -> Option<Vec<u8>> {
    let size = declared_size(frame).filter(|&size| size <= LARGEST_BLOCK as u64)?;
    zstd::bulk::decompress(frame, size as usize).ok()
}

fn next_piece<'a>(block: &mut &'a [u8]) -> Option<(u32, Side, &'a [u8])> {
    let (number, rest) = block.split_first_chunk()?;
    let (side, rest) = rest.split_first()?;
    let (length, rest) = rest.split_first_chunk()?;
    let (bytes, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    *block = rest;
    let side = if *side == 0 { Side::Request } else { Side::Response };
    Some((u32::from_le_bytes(*number), side, bytes))
}

fn frames(path: &Path) -> Result<impl Iterator<Item = Vec<u8>>, RecordingError> {
    let mut file: Box<dyn Read> = match File::open(path) {
        Ok(file) => Box::new(BufReader::new(file)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Box::new(io::empty()),
        Err(source) => return Err(RecordingError::Io { path: path.to_owned(), source }),
    };
    let mut header = [0; HEADER.len()];
    if file.read_exact(&mut header).is_ok() && header != HEADER {
        return Err(RecordingError::Format(path.to_owned()));
    }
    Ok(std::iter::from_fn(move || next_frame(&mut file)))
}

fn next_frame(file: &mut impl Read) -> Option<Vec<u8>> {
    let mut length = [0; 4];
    file.read_exact(&mut length).ok()?;
    let length = u32::from_le_bytes(length) as usize;
    if length > LARGEST_BLOCK {
        return None;
    }
    let mut frame = vec![0; length];
    file.read_exact(&mut frame).ok()?;
    Some(frame)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_cut_anywhere_gives_the_blocks_before_the_cut() {
        let mut written = Vec::new();
        let mut ends = Vec::new();
        let mut encoder = Encoder::new(&mut written).unwrap();
        for call in 1..=3 {
            encoder.add(call, Side::Response, b"abc").and_then(|()| encoder.flush()).unwrap();
            ends.push(encoder.out.len());
        }
        let file = tempfile::NamedTempFile::new().unwrap();
        for cut in 0..=written.len() {
            std::fs::write(file.path(), &written[..cut]).unwrap();
            let mut calls = 0;
            read(file.path(), &mut 99, |_, side, bytes| {
                calls += usize::from(side == Side::Response && bytes == b"abc")
            })
            .unwrap();
            assert_eq!(calls, ends.iter().filter(|&&end| end <= cut).count());
        }
        assert!(matches!(read(file.path(), &mut 35, |_, _, _| unreachable!()), Err(RecordingError::TooLarge(_))));
    }
}
