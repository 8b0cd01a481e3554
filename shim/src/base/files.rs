//! Files that only their owner can read, and text files as people save them.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write as _};
use std::os::unix::fs::{DirBuilderExt as _, OpenOptionsExt as _, PermissionsExt as _};
use std::path::{Path, PathBuf};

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
    let draft = path.with_file_name(format!(".draft-{}", super::random_hex(6)));
    create(&draft).and_then(|mut file| file.write_all(content)).and_then(|()| fs::rename(&draft, path)).inspect_err(
        |_| {
            let _ = fs::remove_file(&draft);
        },
    )
}

/// The entries of a folder in name order. A folder that cannot be read has none.
pub fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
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

pub fn read_text(path: &Path) -> io::Result<String> {
    fs::read(path).map(|bytes| decode_text(&bytes))
}

/// Drops a byte-order mark, decodes the UTF-16 that PowerShell writes, and makes every line end in `\n`.
pub fn decode_text(bytes: &[u8]) -> String {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&rest.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8_lossy(rest).into_owned(),
    };
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// Resolves `.` and `..` as text, without following links.
pub fn normalised(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut so_far, part| {
        match part {
            std::path::Component::ParentDir => drop(so_far.pop()),
            other => so_far.push(other),
        }
        so_far
    })
}

/// Adds a private file with no owner and no time, which would say who made it.
pub fn append_to_tar(tar: &mut tar::Builder<impl io::Write>, name: impl AsRef<Path>, content: &[u8]) -> io::Result<()> {
    let mut header = tar::Header::new_gnu();
    header.set_size(content.len() as u64);
    header.set_mode(0o600);
    header.set_mtime(0);
    tar.append_data(&mut header, name, content)
}

/// Removes the least recently written files of a cache folder until it holds at most `limit` bytes.
pub fn trim_cache(folder: &Path, limit: u64) {
    const BLOCK: u64 = 4096;
    let mut files: Vec<_> = entries(folder)
        .into_iter()
        .filter_map(|path| fs::metadata(&path).ok().map(|file| (file.modified().ok(), file.len().max(BLOCK), path)))
        .collect();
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
