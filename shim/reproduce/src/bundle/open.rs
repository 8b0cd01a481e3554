//! Unpacks a stranger's bundle. Only plain files with the names of journals and recordings are written, and the page
//! and the findings in it are not even read: reports are made anew.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use journal::recording_file;
use os::files;
use os::scratch::Scratch;

use super::limits::{Excess, MOST_ARCHIVE_BYTES, Totals};
use super::{FORMAT, MANIFEST, Manifest};

const LARGEST_MANIFEST: u64 = 4 * 1024 * 1024;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("{} is damaged, or is not a tfshim bundle; ask for it again", path.display())]
    Damaged { path: PathBuf, source: io::Error },
    #[error(
        "{} is a bundle of format {format}, and this tfshim reads formats up to {FORMAT}; upgrade tfshim to open it",
        path.display()
    )]
    NewerFormat { path: PathBuf, format: u32 },
    #[error(
        "{} unpacks to {excess}, which is the most that tfshim opens; ask for a bundle of a smaller run",
        path.display()
    )]
    TooLarge { path: PathBuf, excess: Excess },
    #[error("cannot unpack the bundle into a temporary folder; check TMPDIR")]
    Scratch(#[source] io::Error),
}

pub struct Unpacked {
    /// The run's folder, which lasts as long as this does.
    pub folder: PathBuf,
    pub scratch: Scratch,
}

/// Whether the file begins as one does. A pipe is none, and is left unread.
pub fn is_bundle(path: &Path) -> bool {
    let mut start = [0; 4];
    let is_read = path.is_file() && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok();
    is_read && start == zstd::zstd_safe::MAGICNUMBER.to_le_bytes()
}

pub fn open(path: &Path) -> Result<Unpacked, OpenError> {
    let too_large = |excess| OpenError::TooLarge { path: path.to_owned(), excess };
    let damaged = |source| OpenError::Damaged { path: path.to_owned(), source };
    let invalid = |reason: &str| damaged(io::Error::other(reason));
    let decompressed = File::open(path).and_then(zstd::Decoder::new).map_err(damaged)?;
    // The bound also holds for what tar reads of its own accord.
    let mut archive = tar::Archive::new(decompressed.take(MOST_ARCHIVE_BYTES));
    // Raw, so that no entry is ever held in memory as another's long name.
    let mut entries = archive.entries().map_err(damaged)?.raw(true);
    let first = entries.next().ok_or_else(|| invalid("it is empty"))?.map_err(damaged)?;
    if *first.path_bytes() != *MANIFEST.as_bytes() {
        return Err(invalid("it does not begin with a manifest"));
    }
    let mut manifest: Manifest =
        serde_json::from_reader(first.take(LARGEST_MANIFEST)).map_err(|error| damaged(error.into()))?;
    if manifest.format > FORMAT {
        return Err(OpenError::NewerFormat { path: path.to_owned(), format: manifest.format });
    }
    if !(1..=64).contains(&manifest.run.len()) || !manifest.run.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return Err(invalid("its run has no valid id"));
    }

    let scratch = Scratch::new().map_err(OpenError::Scratch)?;
    let folder = scratch.path().join(&manifest.run);
    files::create_folder(&folder).map_err(OpenError::Scratch)?;
    let mut totals = Totals::default();
    for entry in entries {
        let mut entry = entry.map_err(damaged)?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        totals.add_size(&name, entry.size()).map_err(too_large)?;
        if !entry.header().entry_type().is_file() || name.contains('/') {
            return Err(invalid("it holds something other than plain files"));
        }
        if manifest.files.remove(&name).is_some_and(|size| size != entry.size()) {
            return Err(invalid("a file in it is not of the size that its manifest gives"));
        }
        if journal::is_file_name(&name) || recording_file::is_file_name(&name) {
            let file = folder.join(name);
            io::copy(&mut entry, &mut files::create(&file).map_err(damaged)?).map_err(damaged)?;
            totals.add_content(&file).map_err(too_large)?;
        }
    }
    if !manifest.files.is_empty() {
        return Err(invalid("it lacks a file that its manifest lists"));
    }
    // The checksum comes last.
    io::copy(&mut archive.into_inner().take(LARGEST_MANIFEST), &mut io::sink()).map_err(damaged)?;
    if files::entries(&folder).is_empty() {
        return Err(invalid("it holds no journal"));
    }
    Ok(Unpacked { folder, scratch })
}
