//! Finds and opens the run that a command is about.

use std::path::{Path, PathBuf};

use analysis::model::{Run, RunReader};
use journal::{Home, InUse, StoreError};
use reproduce::bundle::Unpacked;

use super::error::CliError;
use super::memory_limit::MemoryLimit;

pub const RUN_HELP: &str = "A run's id, the start of one, or a bundle [default: the newest run]";

pub struct Context {
    pub home: Option<PathBuf>,
}

impl Context {
    pub fn home(&self) -> Result<Home, StoreError> {
        Home::locate(self.home.as_deref())
    }

    pub fn open(&self, run: Option<&str>) -> Result<Opened, CliError> {
        let mut bundle = None;
        let folder = match run.map(Path::new) {
            Some(path) if path.is_file() => {
                let unpacked = reproduce::bundle::open(path)?;
                let limit = MemoryLimit::start(path.to_owned(), unpacked.scratch.path().to_owned());
                let folder = unpacked.folder.clone();
                bundle = Some((unpacked, limit.map_err(reproduce::bundle::OpenError::Scratch)?));
                folder
            }
            Some(path) if path.extension().is_some() || path.components().count() > 1 => {
                return Err(CliError::Usage(format!("there is no bundle at {}", path.display())));
            }
            _ => self.home()?.find(run)?,
        };
        let in_use = InUse::mark(&folder);
        let run = analysis::recording::finish(RunReader::new(&folder))?;
        Ok(Opened { run, folder, bundle, _in_use: in_use })
    }

    /// A replay is a run too, but never the one that is meant to be replayed or shared.
    pub fn open_original(&self, run: Option<&str>) -> Result<Opened, CliError> {
        if run.is_some() {
            return self.open(run);
        }
        let newest = self.home()?.runs().into_iter().find(|stored| stored.start.replay_of.is_none());
        self.open(newest.as_ref().map(|stored| stored.id.0.as_str()))
    }
}

pub struct Opened {
    pub run: Run,
    pub folder: PathBuf,
    pub bundle: Option<(Unpacked, MemoryLimit)>,
    /// A replay starts a run of its own, which prunes the store.
    _in_use: InUse,
}

impl Opened {
    pub fn is_bundle(&self) -> bool {
        self.bundle.is_some()
    }
}

pub fn working_directory() -> Result<PathBuf, CliError> {
    std::env::current_dir().map_err(CliError::Directory)
}
