//! The home folder: where runs are kept, how they are found, and when they are removed.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read as _};
use std::path::{Path, PathBuf};

use os::clock::{self, Micros, Timestamp};
use os::exit::Exit;
use os::{files, stored_path};
use serde::{Deserialize, Serialize};
use text::token::TokenKey;

use super::Source;
use super::reader::{Parser, is_unlocked};
use crate::event::{Entry, Event, RunStart};
use crate::ids::{CommandNumber, RunId};

const PROTECTED: &str = "protected";
const MOST_RUNS: usize = 200;
const MOST_BYTES: u64 = 1024 * 1024 * 1024;
/// A run's own journal holds a few lines; this only guards against a damaged one.
const RUN_JOURNAL_LIMIT: u64 = 1024 * 1024;
/// A folder whose journal has not begun after this long belongs to a run that was killed at its start.
const LONGEST_START: Micros = 60 * clock::SECOND;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("there is no home directory to keep runs in; pass --home or set TFSHIM_HOME")]
    NoHome,
    #[error("there are no runs in {}; trace one with `tfshim run -- terraform plan`", .0.display())]
    Empty(PathBuf),
    #[error("no run in {} has an id that starts with `{prefix}`; `tfshim runs` lists them", home.display())]
    NotFound { prefix: String, home: PathBuf },
    #[error("`{prefix}` could be any of the runs {}; give more of the id", ids.join(", "))]
    Ambiguous { prefix: String, ids: Vec<String> },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Home(#[serde(with = "stored_path")] PathBuf);

/// Keeps a run from being pruned. Whoever writes to a run or reads it holds one.
pub struct InUse {
    _locked: Option<File>,
}

impl InUse {
    pub fn mark(run_folder: &Path) -> Self {
        Self { _locked: File::open(run_folder).ok().filter(|folder| folder.try_lock_shared().is_ok()) }
    }
}

/// What can be said of a run without reading its launches.
pub struct StoredRun {
    pub id: RunId,
    pub folder: PathBuf,
    pub start: RunStart,
    pub started_at: Timestamp,
    pub ended: Option<(Timestamp, Option<Exit>)>,
    pub live: bool,
}

impl Home {
    pub fn locate(chosen: Option<&Path>) -> Result<Self, StoreError> {
        let path = chosen.map(PathBuf::from).or_else(|| Some(os::platform::state_folder()?.join("tfshim")));
        // Plugins run in another directory.
        path.and_then(|path| std::path::absolute(path).ok()).map(Self).ok_or(StoreError::NoHome)
    }

    /// For a user with no home directory. Every write to it fails, and costs only the run's record.
    pub fn unusable() -> Self {
        Self(os::platform::NULL_DEVICE.into())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn cache(&self, name: &str) -> PathBuf {
        self.0.join("cache").join(name)
    }

    /// It is made on first use. It lies outside the runs and the caches, so that a copy of those reveals no secret.
    pub fn lasting_key(&self) -> Option<TokenKey> {
        let path = self.path().join("cache-key");
        let read = |content: io::Result<Vec<u8>>| serde_json::from_slice(&content.ok()?).ok();
        if let Some(key) = read(std::fs::read(&path)) {
            return Some(key);
        }
        let new = serde_json::to_vec(&TokenKey::generate().ok()?).ok()?;
        // The second way is for a file that is damaged.
        read(files::write_once(&path, &new)).or_else(|| read(files::replace(&path, &new).map(|()| new.clone())))
    }

    pub fn installs(&self) -> PathBuf {
        self.0.join("installs")
    }

    /// Where `shrink` lists the objects that it has created and not yet destroyed.
    pub fn shrink_lists(&self) -> PathBuf {
        self.0.join("shrink")
    }

    /// Where `--protect` keeps a command's results. It is outside the run, which holds no values by default.
    pub fn protection_file(&self, run: &RunId, command: CommandNumber) -> PathBuf {
        self.0.join(PROTECTED).join(format!("{run}-{}.results", command.0))
    }

    pub fn protection_files(&self, run: &RunId) -> Vec<PathBuf> {
        let mut paths = files::entries(&self.0.join(PROTECTED));
        paths.retain(|path| files::name(path).starts_with(&format!("{run}-")));
        paths
    }

    /// Where `recover` keeps each state that it has written over.
    pub fn backups(&self) -> PathBuf {
        self.0.join("backups")
    }

    /// It has a file for each apply that has not ended in order.
    pub fn unfinished_applies(&self) -> PathBuf {
        self.0.join("unfinished")
    }

    pub fn run_folder(&self, id: &RunId) -> PathBuf {
        self.0.join("runs").join(&id.0)
    }

    /// Fails with `AlreadyExists` if another process has made the run.
    pub fn create_run(&self, id: &RunId) -> io::Result<PathBuf> {
        files::ensure_folder(&self.0.join("runs"))?;
        let folder = self.run_folder(id);
        files::create_folder(&folder).map(|()| folder)
    }

    /// The stored runs, newest first.
    pub fn runs(&self) -> Vec<StoredRun> {
        let folders = files::entries(&self.0.join("runs")).into_iter();
        let mut runs: Vec<_> = folders.filter(|folder| folder.is_dir()).map(StoredRun::read).collect();
        runs.sort_by_key(|run| std::cmp::Reverse(run.started_at));
        runs
    }

    /// The folder of the run whose id starts with `prefix`, or of the newest run.
    pub fn find(&self, prefix: Option<&str>) -> Result<PathBuf, StoreError> {
        let mut runs = self.runs();
        let Some(prefix) = prefix else {
            return runs.into_iter().next().map(|run| run.folder).ok_or_else(|| StoreError::Empty(self.0.clone()));
        };
        runs.retain(|run| run.id.0.starts_with(prefix));
        match &runs[..] {
            [run] => Ok(run.folder.clone()),
            [] => Err(StoreError::NotFound { prefix: prefix.to_owned(), home: self.0.clone() }),
            _ => Err(StoreError::Ambiguous {
                prefix: prefix.to_owned(),
                ids: runs.into_iter().take(5).map(|run| run.id.0).collect(),
            }),
        }
    }

    /// Keeps the store within its cap.
    pub fn enforce_cap(&self) {
        self.prune(MOST_RUNS);
    }

    /// Removes the oldest runs beyond `keep` or beyond the size cap, and returns their number. A run that is still
    /// going, is being read or has protected results stays, and size alone never removes the newest two.
    pub fn prune(&self, keep: usize) -> usize {
        let mut bytes = 0;
        let mut removed = 0;
        for (rank, run) in self.runs().iter().enumerate() {
            bytes += run.bytes();
            let is_surplus = rank >= keep || (rank > 1 && bytes > MOST_BYTES);
            if is_surplus && !run.live && self.protection_files(&run.id).is_empty() && remove_unless_in_use(&run.folder)
            {
                removed += 1;
            }
        }
        removed
    }
}

fn remove_unless_in_use(folder: &Path) -> bool {
    let Ok(opened) = File::open(folder) else { return false };
    let is_in_use = matches!(opened.try_lock(), Err(TryLockError::WouldBlock));
    !is_in_use && fs::remove_dir_all(folder).is_ok()
}

impl StoredRun {
    fn read(folder: PathBuf) -> Self {
        let made = fs::metadata(&folder).and_then(|folder| folder.modified()).ok();
        let mut run = Self {
            id: RunId(files::name(&folder).to_owned()),
            start: RunStart::default(),
            started_at: Timestamp(
                made.and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok()).map_or(0, clock::micros),
            ),
            ended: None,
            live: false,
            folder,
        };
        let mut content = Vec::new();
        if let Ok(file) = File::open(run.folder.join(Source::Run.file_name())) {
            let _ = (&file).take(RUN_JOURNAL_LIMIT).read_to_end(&mut content);
            run.live = is_unlocked(&file) == Some(false);
        }
        // Its maker needs a moment to get from the folder to the lock.
        if content.is_empty() {
            run.live = clock::now() - run.started_at < LONGEST_START;
        }
        Parser::default().feed(&content, |Entry { at, event }| match event {
            Event::RunStarted(start) => {
                run.start = *start;
                run.started_at = at;
            }
            Event::Ended { exit } => run.ended = Some((at, exit)),
            _ => {}
        });
        run
    }

    pub fn duration(&self) -> Option<Micros> {
        self.ended.map(|(at, _)| at - self.started_at)
    }

    pub fn exit_code(&self) -> Option<i32> {
        self.ended?.1?.shell_code()
    }

    pub fn bytes(&self) -> u64 {
        files::entries(&self.folder).iter().filter_map(|path| fs::metadata(path).ok()).map(|file| file.len()).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Writer;

    fn store(home: &Home, id: &str, at: Timestamp, bytes: u64) -> Writer {
        let folder = home.create_run(&RunId(id.into())).unwrap();
        files::create(&folder.join("launch-1.jsonl")).unwrap().set_len(bytes).unwrap();
        let writer = Writer::open(&folder, |_| Source::Run, None);
        writer.journal().record_at(at, Event::RunStarted(Box::default()));
        while !home.runs().iter().any(|run| run.started_at == at) {
            std::thread::yield_now();
        }
        writer
    }

    #[test]
    fn a_run_that_is_just_made_or_is_being_read_is_not_pruned() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::locate(Some(folder.path())).unwrap();
        home.create_run(&RunId("new".into())).unwrap();
        let long_ago = std::time::SystemTime::UNIX_EPOCH;
        for id in ["read", "abandoned"] {
            File::open(home.create_run(&RunId(id.into())).unwrap()).unwrap().set_modified(long_ago).unwrap();
        }
        let _reading = InUse::mark(&home.run_folder(&RunId("read".into())));
        home.prune(0);
        assert_eq!(home.runs().iter().map(|run| &run.id.0).collect::<Vec<_>>(), ["new", "read"]);
    }

    #[test]
    fn the_size_cap_removes_the_oldest_finished_runs() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::locate(Some(folder.path())).unwrap();
        let _running = store(&home, "running", Timestamp(1), 0);
        for (id, at) in [("aa", 2), ("ab", 3), ("ba", 4), ("bb", 5)] {
            store(&home, id, Timestamp(at), MOST_BYTES * 3 / 10).close(None);
        }
        while home.runs().iter().filter(|run| run.live).count() > 1 {
            std::thread::yield_now();
        }
        home.enforce_cap();
        assert_eq!(home.runs().iter().map(|run| &run.id.0).collect::<Vec<_>>(), ["bb", "ba", "ab", "running"]);
        assert_eq!(home.find(Some("a")).unwrap(), home.run_folder(&RunId("ab".into())));
        assert!(matches!(home.find(Some("b")), Err(StoreError::Ambiguous { .. })));
    }
}
