//! Another process's memory. Any read can fail, since that process goes on.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt as _;

use crate::inspect;

pub const WORD: u64 = 8;
/// No table or stack that we read is larger, so a larger size was misread.
const LARGEST_READ: u64 = 32 * 1024 * 1024;
const LONGEST_NAME: usize = 400;

pub struct Memory {
    file: File,
    /// Where the variables that the program's file gives values to are.
    pub variables: Vec<Range<u64>>,
}

impl Memory {
    pub fn open(pid: u32) -> io::Result<Self> {
        Ok(Self { file: File::open(format!("/proc/{pid}/mem"))?, variables: inspect::program_variables(pid)? })
    }

    pub fn bytes(&self, address: u64, length: u64) -> Option<Vec<u8>> {
        if length > LARGEST_READ {
            return None;
        }
        let mut bytes = vec![0; length as usize];
        self.file.read_exact_at(&mut bytes, address).ok()?;
        Some(bytes)
    }

    /// As many as there are, for a table whose end is in its content.
    pub fn bytes_up_to(&self, address: u64, most: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; most];
        let length = self.file.read_at(&mut bytes, address).ok()?;
        bytes.truncate(length);
        Some(bytes)
    }

    pub fn words(&self, address: u64, count: u64) -> Option<Vec<u64>> {
        let bytes = self.bytes(address, count.checked_mul(WORD)?)?;
        Some(bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect())
    }

    pub fn half_word(&self, address: u64) -> Option<u32> {
        Some(u32::from_le_bytes(self.bytes(address, 4)?.try_into().ok()?))
    }

    /// Text that ends with a zero byte.
    pub fn name(&self, address: u64) -> Option<String> {
        let bytes = self.bytes_up_to(address, LONGEST_NAME)?;
        Some(String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next()?).into_owned())
    }

    /// Finds a structure of `length` words by its content, reading the range a piece at a time.
    pub fn search<T>(&self, range: Range<u64>, length: u64, check: impl Fn(u64, &[u64]) -> Option<T>) -> Option<T> {
        const PIECE: u64 = 8 * 1024;
        for start in range.clone().step_by((PIECE * WORD) as usize) {
            let words = self.words(start, (PIECE + length - 1).min((range.end - start) / WORD))?;
            let addresses = (start..).step_by(WORD as usize);
            let found = addresses.zip(words.windows(length as usize)).find_map(|(at, words)| check(at, words));
            if found.is_some() {
                return found;
            }
        }
        None
    }
}
