//! The stored form of one launch's bodies: a header, then blocks that each stand alone.
//!
//! A block is its length in four bytes, then one zstd frame. That holds pieces: the call's number in four bytes, the
//! side in one, the length in four, and the bytes. Numbers are little-endian.

use std::fs::File;
use std::io::{self, BufReader, Read as _, Write};
use std::path::{Path, PathBuf};

use crate::protocol::message::Side;

pub const FORMAT: u32 = 1;
pub const MOST_BYTES: u64 = 2 << 30;
const HEADER: &[u8] = b"tfshim recording 1\n";
const BLOCK: usize = 256 * 1024;
/// A block is closed once it is full, so it can hold almost two times that.
const LARGEST_BLOCK: usize = 4 * BLOCK;

#[derive(Debug, thiserror::Error)]
pub enum RecordingError {
    #[error("run {0} has no recording; trace it again with --record")]
    Absent(String),
    #[error("cannot read {}", path.display())]
    Io { path: PathBuf, source: std::io::Error },
    #[error("{} is not a recording of format {}; if a newer tfshim wrote it, upgrade", .0.display(), FORMAT)]
    Format(PathBuf),
    #[error("{} unpacks to more than {} GiB, which is the most that tfshim reads", .0.display(), MOST_BYTES >> 30)]
    TooLarge(PathBuf),
}

pub fn file_name(launch: u32) -> String {
    format!("launch-{launch}.rec")
}

pub fn is_file_name(name: &str) -> bool {
    name.strip_prefix("launch-")
        .and_then(|rest| rest.strip_suffix(".rec")?.parse().ok())
        .is_some_and(|launch| file_name(launch) == name)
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
        out.write_all(HEADER).map(|()| Self { out, compressor, block: Vec::new() })
    }

    pub fn add(&mut self, call: u32, side: Side, bytes: &[u8]) -> io::Result<()> {
        for piece in bytes.chunks(BLOCK) {
            self.block.extend(
                call.to_le_bytes()
                    .into_iter()
                    .chain([u8::from(side == Side::Response)])
                    .chain((piece.len() as u32).to_le_bytes()),
            );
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
    frames(path, |frame| {
        let size = usize::try_from(zstd::zstd_safe::get_frame_content_size(frame).ok()??)
            .ok()
            .filter(|&size| size <= LARGEST_BLOCK)?;
        let block = zstd::bulk::decompress(frame, size).ok()?;
        let mut rest = &block[..];
        while let Some((&[a, b, c, d, side, ref length @ ..], after)) = rest.split_first_chunk::<9>() {
            rest = after;
            let side = if side == 0 { Side::Request } else { Side::Response };
            each(u32::from_le_bytes([a, b, c, d]), side, rest.split_off(..u32::from_le_bytes(*length) as usize)?);
        }
        Some(())
    })
}

/// Adds up the frames' own headers, so that a file that is too large can be refused before it is unpacked.
pub fn unpacked_bytes(path: &Path) -> Result<u64, RecordingError> {
    let mut total = 0u64;
    frames(path, |frame| {
        total = total.saturating_add(zstd::zstd_safe::get_frame_content_size(frame).ok()??);
        Some(())
    })?;
    Ok(total)
}

fn frames(path: &Path, mut each: impl FnMut(&[u8]) -> Option<()>) -> Result<(), RecordingError> {
    let mut file = match File::open(path) {
        Ok(file) => BufReader::new(file),
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        Err(source) => return Err(RecordingError::Io { path: path.to_owned(), source }),
    };
    let mut take = |count: usize| {
        let mut bytes = vec![0; count];
        file.read_exact(&mut bytes).ok().map(|()| bytes)
    };
    if take(HEADER.len()).is_some_and(|header| header != HEADER) {
        return Err(RecordingError::Format(path.to_owned()));
    }
    let mut next = || {
        let length = u32::from_le_bytes(take(4)?.try_into().ok()?) as usize;
        each(&take(Some(length).filter(|&length| length <= LARGEST_BLOCK)?)?)
    };
    while next().is_some() {}
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_cut_anywhere_gives_the_blocks_before_the_cut() {
        let (mut written, mut ends) = (Vec::new(), Vec::new());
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
