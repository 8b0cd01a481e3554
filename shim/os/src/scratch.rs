//! Private temporary folders that go away with their owner, or with the next run if the owner was killed.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt as _;
use std::path::{Path, PathBuf};

use nix::sys::signal::kill;
use nix::unistd::{Pid, geteuid};

use crate::environment::variable;
use crate::random::random_hex;
use crate::{files, platform};

const PREFIX: &str = "tfshim-";
/// Leaves room for our folders and a socket's name within the 104 bytes that macOS allows a socket path.
const LONGEST_PARENT: usize = 42;

pub struct Scratch {
    path: PathBuf,
    /// Tells a sweeper in another pid namespace that the folder is in use.
    _held: File,
    is_left: bool,
}

impl Scratch {
    pub fn new() -> io::Result<Self> {
        let mut failure = io::Error::from(io::ErrorKind::NotFound);
        for parent in parents() {
            match Self::within(&parent) {
                Ok(scratch) => return Ok(scratch),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    pub fn within(parent: &Path) -> io::Result<Self> {
        let path = parent.join(format!("{PREFIX}{}-{}", std::process::id(), random_hex(3)));
        files::create_folder(&path)?;
        let held = File::open(&path)?;
        // Where locks are not supported, the process id in the name still protects the folder.
        let _ = held.try_lock();
        Ok(Self { path, _held: held, is_left: false })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether a process has been told of the folder, and is still running.
    pub fn is_needed(&self) -> bool {
        platform::is_in_an_environment(&self.path)
    }

    /// Leaves the folder for [`sweep`] to remove once it is no longer needed.
    pub fn leave(mut self) {
        self.is_left = true;
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if !self.is_left {
            let _ = fs::remove_dir_all(&self.path);
        }
    }
}

/// Says whether it was removed.
pub fn remove_unless_needed(folder: &Path) -> bool {
    // By its name alone, since a link among its parents gives it more than one path.
    let is_needed = platform::is_in_an_environment(files::name(folder).as_ref());
    if !is_needed {
        let _ = fs::remove_dir_all(folder);
    }
    !is_needed
}

/// Removes this user's scratch folders whose owners are gone, and that no other process needs.
pub fn sweep() {
    for parent in parents() {
        for path in files::entries(&parent).into_iter().filter(|path| is_abandoned(path)) {
            remove_unless_needed(&path);
        }
    }
}

/// Why a provider that Terraform started itself could not make its socket. Under us it can, which hides that failure.
pub fn socket_trouble() -> Option<&'static str> {
    /// Linux allows 107 bytes, and go-plugin adds a name such as `/plugin1234567890`.
    const LONGEST: usize = 90;
    if variable("PLUGIN_UNIX_SOCKET_DIR").is_some() {
        return None;
    }
    let folder = std::env::temp_dir();
    if !folder.is_dir() {
        return Some("is not a folder");
    }
    (folder.as_os_str().len() > LONGEST).then_some("is too long for a socket's path")
}

fn is_abandoned(path: &Path) -> bool {
    let Some(owner) = owner_in_name(files::name(path)) else { return false };
    let is_ours = fs::symlink_metadata(path).is_ok_and(|folder| folder.is_dir() && folder.uid() == geteuid().as_raw());
    let owner_lives =
        kill(Pid::from_raw(owner), None).is_ok() && platform::process_start(owner.unsigned_abs()).is_some();
    if !is_ours || owner_lives {
        return false;
    }
    File::open(path).is_ok_and(|folder| !matches!(folder.try_lock(), Err(fs::TryLockError::WouldBlock)))
}

/// The process id in the name of a scratch folder.
fn owner_in_name(name: &str) -> Option<i32> {
    let (pid, suffix) = name.strip_prefix(PREFIX)?.split_once('-')?;
    let is_random_suffix = suffix.len() == 6 && suffix.bytes().all(|digit| digit.is_ascii_hexdigit());
    pid.parse().ok().filter(|&pid| pid > 0 && is_random_suffix)
}

fn parents() -> Vec<PathBuf> {
    // The handshake line cannot carry a `|`, and Terraform expands a `$` in an override's path.
    let usable = |path: &PathBuf| {
        path.is_absolute()
            && path.to_str().is_some_and(|text| text.len() <= LONGEST_PARENT && !text.contains(['|', '$', ':']))
    };
    let mut parents: Vec<_> =
        [std::env::temp_dir(), "/tmp".into(), "/var/tmp".into()].into_iter().filter(usable).collect();
    parents.dedup();
    parents
}
