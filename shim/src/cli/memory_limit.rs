//! Ends the process with a clear error if reading a bundle makes it grow too large.
//!
//! A file within a bundle's limits can still be made to swell when it is decoded, as a long list of empty items does.

use std::io;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use os::{platform, threads};

use crate::messages::say;

const MOST_MEMORY: u64 = 1024 * 1024 * 1024;
const LOOK_EVERY: Duration = Duration::from_millis(10);

/// The limit holds for as long as this lives.
pub struct MemoryLimit {
    _stop: mpsc::Sender<()>,
}

impl MemoryLimit {
    /// `unpacked` is removed before such an end.
    pub fn start(bundle: PathBuf, unpacked: PathBuf) -> io::Result<Self> {
        let (stop, stopped) = mpsc::channel();
        threads::spawn("memory", move || {
            while stopped.recv_timeout(LOOK_EVERY) == Err(RecvTimeoutError::Timeout) {
                if platform::usage(std::process::id()).is_some_and(|usage| usage.rss_bytes > MOST_MEMORY) {
                    let bundle = bundle.display();
                    say(format!("{bundle} takes more than 1 GiB of memory to read; ask for a bundle of a smaller run"));
                    let _ = std::fs::remove_dir_all(&unpacked);
                    std::process::exit(super::TROUBLE);
                }
            }
        })?;
        Ok(Self { _stop: stop })
    }
}
