//! A file that exists only in memory, to which another process can append without ever waiting.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt as _, OpenOptionsExt as _, symlink};
use std::path::Path;

use nix::libc;
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};

use crate::platform;

pub struct MemoryFile(File);

impl MemoryFile {
    /// Fails where the platform has no such files, and under a `ulimit -f`, at which it would stop growing unnoticed.
    pub fn create() -> io::Result<Self> {
        let (size_limit, _) = getrlimit(Resource::RLIMIT_FSIZE)?;
        if size_limit != RLIM_INFINITY {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        platform::memory_file::create().map(Self)
    }

    /// Makes a link through which others can open it, for as long as this process has it open.
    pub fn link_at(&self, link: &Path) -> io::Result<()> {
        symlink(platform::memory_file::path_for_others(&self.0)?, link)
    }

    /// A link that has outlived its maker may lead anywhere, so anything but a memory file is refused.
    pub fn open(link: &Path) -> io::Result<Self> {
        let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
        let file = OpenOptions::new().read(true).write(true).custom_flags(flags).open(link)?;
        platform::memory_file::check(&file)?;
        Ok(Self(file))
    }

    /// All that was ever appended, also what has been freed. It is 0 after [`Self::shut`].
    pub fn size(&self) -> u64 {
        self.0.metadata().map_or(0, |file| file.len())
    }

    /// Gives as much as there is, which may be nothing.
    pub fn read_at<'a>(&self, offset: u64, buffer: &'a mut [u8]) -> &'a [u8] {
        let count = self.0.read_at(buffer, offset).unwrap_or(0);
        &buffer[..count]
    }

    /// Gives back the memory of all that comes before this offset, which then reads as zeros.
    pub fn free_before(&self, offset: u64) {
        platform::memory_file::free_before(&self.0, offset);
    }

    /// Frees all of it, and makes every later write fail.
    pub fn shut(&self) {
        platform::memory_file::forbid_growth(&self.0);
        let _ = self.0.set_len(0);
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::io::Write as _;
    use std::os::unix::fs::MetadataExt as _;

    use super::*;

    #[test]
    fn what_was_read_is_freed_and_a_shut_file_takes_no_more() {
        let folder = tempfile::tempdir().unwrap();
        let link = folder.path().join("link");
        let file = MemoryFile::create().unwrap();
        file.link_at(&link).unwrap();
        let mut writer = OpenOptions::new().append(true).open(&link).unwrap();
        writer.write_all(&vec![b'a'; 8 << 20]).unwrap();
        file.free_before(8 << 20);
        assert_eq!((file.size(), writer.metadata().unwrap().blocks()), (8 << 20, 0));

        MemoryFile::open(&link).unwrap().shut();
        assert!(writer.write_all(b"more").is_err());
        assert_eq!(file.size(), 0);
    }

    #[test]
    fn an_ordinary_file_is_refused() {
        assert!(MemoryFile::open(tempfile::NamedTempFile::new().unwrap().path()).is_err());
    }
}
