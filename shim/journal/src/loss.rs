//! Counts of events that could not be kept.

use std::path::{Path, PathBuf};

use os::files;
use os::random::random_hex;

#[derive(Clone, Debug, Default)]
pub struct Loss {
    pub events: u64,
    /// That of the first.
    pub reason: String,
}

impl Loss {
    pub(super) fn add(&mut self, events: u64, reason: &str) {
        self.events += events;
        if self.reason.is_empty() && events > 0 {
            self.reason = reason.to_owned();
        }
    }

    /// The losses that their writers could only leave as markers in `folder`.
    pub fn marked_in(folder: &Path) -> Vec<Self> {
        files::entries(folder).iter().filter_map(|path| Self::from_marker_name(files::name(path))).collect()
    }

    fn from_marker_name(name: &str) -> Option<Self> {
        let (_writer, rest) = name.strip_prefix("lost.")?.split_once('.')?;
        let (events, reason) = rest.split_once('.')?;
        Some(Self { events: events.parse().ok()?, reason: reason.to_owned() })
    }
}

/// An empty file whose name holds a count of lost events. A full disk usually still has room for a name.
pub(super) struct LossMarker {
    /// The first that takes the file gets it.
    folders: Vec<PathBuf>,
    writer: String,
    current: Option<PathBuf>,
}

impl LossMarker {
    pub fn new(folders: Vec<PathBuf>) -> Self {
        Self { folders, writer: random_hex(4), current: None }
    }

    pub fn update(&mut self, loss: &Loss) {
        if let Some(outdated) = self.current.take() {
            let _ = std::fs::remove_file(outdated);
        }
        if loss.events > 0 {
            let name = format!("lost.{}.{}.{}", self.writer, loss.events, loss.reason.replace('/', " "));
            self.current =
                self.folders.iter().map(|folder| folder.join(&name)).find(|path| files::create(path).is_ok());
        }
    }
}
