//! How much of a stranger's bundle is read into memory.

use std::fs::File;
use std::io::{self, BufRead as _, BufReader};
use std::path::Path;

use journal::recording_file;
use os::files;

const MEBIBYTE: u64 = 1024 * 1024;
const MOST_BYTES: u64 = 1024 * MEBIBYTE;
const MOST_FILES: usize = 20_000;
/// This and the next are several times what a run of 100,000 calls needs.
const MOST_JOURNAL_BYTES: u64 = 256 * MEBIBYTE;
const MOST_EVENTS: usize = 1_500_000;
const MOST_RECORDED_BYTES: u64 = 384 * MEBIBYTE;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Excess {
    #[error("more than 1 GiB or 20,000 files")]
    Files,
    #[error("more than 256 MiB of journals")]
    JournalBytes,
    #[error("more than 1,500,000 events")]
    Events,
    #[error("more than 384 MiB of recorded values")]
    RecordedBytes,
}

/// What the files so far add up to.
#[derive(Default)]
pub struct Totals {
    files: usize,
    bytes: u64,
    journal_bytes: u64,
    events: usize,
    recorded_bytes: u64,
}

impl Totals {
    /// For a file that has not been unpacked yet.
    pub fn add_size(&mut self, name: &str, bytes: u64) -> Result<(), Excess> {
        self.files += 1;
        self.bytes = self.bytes.saturating_add(bytes);
        if self.bytes > MOST_BYTES || self.files > MOST_FILES {
            return Err(Excess::Files);
        }
        if journal::is_file_name(name) {
            self.journal_bytes += bytes;
        }
        if self.journal_bytes > MOST_JOURNAL_BYTES { Err(Excess::JournalBytes) } else { Ok(()) }
    }

    /// A file that cannot be read counts for nothing here, and its reader says why.
    pub fn add_content(&mut self, path: &Path) -> Result<(), Excess> {
        if journal::is_file_name(files::name(path)) {
            self.events += count_lines(path, MOST_EVENTS + 1).unwrap_or(0);
        } else if recording_file::is_file_name(files::name(path)) {
            self.recorded_bytes = self.recorded_bytes.saturating_add(recording_file::unpacked_bytes(path).unwrap_or(0));
        }
        if self.events > MOST_EVENTS {
            return Err(Excess::Events);
        }
        if self.recorded_bytes > MOST_RECORDED_BYTES { Err(Excess::RecordedBytes) } else { Ok(()) }
    }
}

/// With room for tar's own headers.
pub const MOST_ARCHIVE_BYTES: u64 = MOST_BYTES + MOST_BYTES / 16;

fn count_lines(path: &Path, most: usize) -> io::Result<usize> {
    let mut file = BufReader::new(File::open(path)?);
    let mut lines = 0;
    while lines < most && file.skip_until(b'\n')? > 0 {
        lines += 1;
    }
    Ok(lines)
}
