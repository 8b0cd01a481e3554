//! Files that only their owner can read, and text files as people save them.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write as _};
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::fs::{DirBuilderExt as _, MetadataExt as _, OpenOptionsExt as _, PermissionsExt as _};
use std::path::{Path, PathBuf};

use crate::clock::{SECOND, Timestamp};

/// Makes a folder and its missing parents.
pub fn ensure_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Makes a folder, and fails if it exists.
pub fn create_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(path)
}

pub fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true).mode(0o600);
    options
}

/// Makes a file, and fails if it exists.
pub fn create(path: &Path) -> io::Result<File> {
    private().create_new(true).open(path)
}

/// Writes a file so that a reader sees the old content or the new, never a part.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    draft_beside(path, content)?.persist(path)?;
    Ok(())
}

/// Of several processes that write this file, the first wins. Gives what it wrote.
pub fn write_once(path: &Path, content: &[u8]) -> io::Result<Vec<u8>> {
    let written = draft_beside(path, content)?.persist_noclobber(path);
    fs::read(path).map_err(|unread| written.err().map_or(unread, io::Error::from))
}

/// Like [`replace`], and the content is on the disk when this returns.
pub fn replace_durably(path: &Path, content: &[u8]) -> io::Result<()> {
    let draft = draft_beside(path, content)?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    File::open(path.parent().unwrap_or(Path::new(".")))?.sync_all()
}

fn draft_beside(path: &Path, content: &[u8]) -> io::Result<tempfile::NamedTempFile> {
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
    draft.as_file_mut().write_all(content)?;
    Ok(draft)
}

/// Makes a symbolic link, and fails if something has that name.
pub fn link(link: &Path, target: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

/// Makes a link to this program. An earlier link is swapped out, because someone may be starting it right now.
pub fn link_to_own_program(link: &Path) -> io::Result<()> {
    let temporary = link.with_file_name(format!(".link-{}", std::process::id()));
    std::os::unix::fs::symlink(std::env::current_exe()?, &temporary)?;
    fs::rename(temporary, link)
}

/// The reverse of `OsStr::as_encoded_bytes`.
pub fn path_from_bytes(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// Differs after any write to the file: unlike the modification time, the change time cannot be set back.
#[derive(Debug, PartialEq)]
pub struct Identity {
    device: u64,
    inode: u64,
    bytes: u64,
    pub changed: Timestamp,
}

impl Identity {
    pub fn of(path: &Path) -> io::Result<Self> {
        let file = fs::metadata(path)?;
        let changed = file.ctime().unsigned_abs() * SECOND + file.ctime_nsec().unsigned_abs() / 1000;
        Ok(Self { device: file.dev(), inode: file.ino(), bytes: file.len(), changed: Timestamp(changed) })
    }
}

/// The entries of a folder in name order. A folder that cannot be read has none.
pub fn entries(folder: &Path) -> Vec<PathBuf> {
    let Ok(listing) = fs::read_dir(folder) else { return Vec::new() };
    let mut paths: Vec<_> = listing.flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// The last part of a path, or nothing if that is not text.
pub fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

pub fn is_executable(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// The programs whose paths stand in a wrapper script.
pub fn programs_named_by_script(path: &Path) -> Vec<PathBuf> {
    const LARGEST_SCRIPT: u64 = 64 * 1024;
    if !path.metadata().is_ok_and(|file| file.len() <= LARGEST_SCRIPT) {
        return Vec::new();
    }
    let script = read_text(path).unwrap_or_default();
    let words = script.split(|c: char| c.is_whitespace() || "\"'=;".contains(c));
    words.filter(|word| word.contains('/')).map(PathBuf::from).filter(|path| is_executable(path)).collect()
}

pub fn read_text(path: &Path) -> io::Result<String> {
    fs::read(path).map(|bytes| decode_text(&bytes))
}

/// Drops a byte-order mark, decodes the UTF-16 that PowerShell writes, and makes every line end in `\n`.
pub fn decode_text(bytes: &[u8]) -> String {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// Removes the least recently written files of a cache folder until it holds at most `limit` bytes.
pub fn trim_cache(folder: &Path, limit: u64) {
    const BLOCK: u64 = 4096;
    let mut files = Vec::new();
    for path in entries(folder) {
        if let Ok(file) = fs::metadata(&path) {
            files.push((file.modified().ok(), file.len().max(BLOCK), path));
        }
    }
    files.sort();
    let mut kept = 0;
    for (_, bytes, path) in files.into_iter().rev() {
        kept += bytes;
        if kept > limit {
            let _ = fs::remove_file(path);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_reads_the_same_however_it_was_saved() {
        let utf16: Vec<u8> = "\u{feff}é\r\nb".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for saved in ["é\nb".as_bytes(), "\u{feff}é\r\nb".as_bytes(), "é\rb".as_bytes(), &utf16] {
            assert_eq!(decode_text(saved), "é\nb");
        }
    }

    #[test]
    fn a_cache_loses_its_oldest_files_first() {
        let folder = tempfile::tempdir().unwrap();
        for (name, age) in [("old", 30), ("new", 10), ("middle", 20)] {
            let file = create(&folder.path().join(name)).unwrap();
            file.set_modified(std::time::SystemTime::now() - std::time::Duration::from_secs(age)).unwrap();
        }
        trim_cache(folder.path(), 8192);
        assert_eq!(entries(folder.path()).iter().map(|path| name(path)).collect::<Vec<_>>(), ["middle", "new"]);
    }
}
