//! The `h1:` checksum of an installed package, which Terraform does not check for an overridden provider.
//!
//! It is Go's directory hash: SHA-256 over one line for each file, in name order, of its own SHA-256 and its name.

use std::fs::{self, File};
use std::io::{self, Read as _};
use std::path::{Path, PathBuf};

use aws_lc_rs::digest::{Context, SHA256};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use os::clock;
use os::files::{self, Identity};
use text::token::fingerprint;

const CACHE_BYTES: u64 = 4 * 1024 * 1024;
/// A file changed this recently could change again within the same tick of the file system's clock.
const SETTLING_TIME: clock::Micros = 20 * clock::MILLISECOND;

/// Reads the package only if `cache` has no checksum for these very files.
pub fn of_package(package: &Path, cache: &Path) -> io::Result<String> {
    let mut names = Vec::new();
    list_files(package, Path::new(""), &mut names)?;
    names.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    of_files(package, &names, cache)
}

/// The checksum of a package that held only this file.
pub fn of_file(path: &Path, cache: &Path) -> io::Result<String> {
    of_files(path.parent().unwrap_or(path), &[path.file_name().unwrap_or_default().into()], cache)
}

fn of_files(package: &Path, names: &[PathBuf], cache: &Path) -> io::Result<String> {
    let identities = || names.iter().map(|name| Identity::of(&package.join(name))).collect::<io::Result<Vec<_>>>();
    let started = clock::now();
    let before = identities()?;
    let entry = cache.join(fingerprint(format!("{names:?} {before:?}"), 16));
    let known = fs::read_to_string(&entry).unwrap_or_default();
    if known.starts_with("h1:") && known.ends_with('=') {
        return Ok(known);
    }
    let checksum = hash(package, names)?;
    if identities()? == before && before.iter().all(|file| file.changed + SETTLING_TIME < started) {
        let _ = files::ensure_folder(cache).and_then(|()| files::replace(&entry, checksum.as_bytes()));
        files::trim_cache(cache, CACHE_BYTES);
    }
    Ok(checksum)
}

fn list_files(package: &Path, folder: &Path, names: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(package.join(folder))? {
        let entry = entry?;
        let name = folder.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            list_files(package, &name, names)?;
        } else {
            names.push(name);
        }
    }
    Ok(())
}

fn hash(package: &Path, names: &[PathBuf]) -> io::Result<String> {
    let mut listing = Context::new(&SHA256);
    let mut buffer = vec![0; 256 * 1024];
    for name in names {
        let mut file = File::open(package.join(name))?;
        let mut content = Context::new(&SHA256);
        while let count @ 1.. = file.read(&mut buffer)? {
            content.update(&buffer[..count]);
        }
        listing.update(
            &[hex::encode(content.finish()).as_bytes(), b"  ", name.as_os_str().as_encoded_bytes(), b"\n"].concat(),
        );
    }
    Ok(format!("h1:{}", STANDARD.encode(listing.finish())))
}
