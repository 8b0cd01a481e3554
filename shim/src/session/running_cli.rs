//! What our processes tell each other about one running command, as files in its temporary folder.
//!
//! The process that we start is not always the CLI: a version manager's `terraform` may start the real one as its
//! child. Only a plugin knows for sure, because the CLI is its parent.

use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use os::clock::{MILLISECOND, Micros};
use os::process::ProcessIdentity;
use os::signal::Signal;
use os::{files, platform};
use terraform::{cli_config, cli_log};

const CHILD: &str = "child.json";
const CLI: &str = "cli.json";
const STOP_WANTED: &str = "stop-wanted";
const INTERRUPTED: &str = "interrupted";
const ACKNOWLEDGED: &str = "acknowledged";
const INTERRUPTED_BY_US: &str = "interrupted-by-us";

/// How long the CLI has to say that it got an interrupt of its own, as from `pkill`, before it is given ours.
const LONGEST_SILENCE: Duration = Duration::from_millis(500);
/// A CLI that has worked this much would have said so. Waiting for more would let it begin more.
const MOST_WORK: Micros = 30 * MILLISECOND;
/// Long enough for what it has printed to be read.
const LOOK_EVERY: Duration = Duration::from_millis(10);

#[derive(Clone)]
pub struct RunningCli {
    folder: PathBuf,
}

impl RunningCli {
    pub fn in_folder(folder: &Path) -> Self {
        Self { folder: folder.to_owned() }
    }

    pub fn note_child(&self, pid: u32) {
        self.write(CHILD, pid);
    }

    /// Called by each launch of the command, with its parent.
    pub fn note_cli(&self, pid: u32) {
        if !self.folder.join(CLI).exists() {
            self.write(CLI, pid);
            self.note_config_is_read();
            self.interrupt_if_wanted();
        }
    }

    /// By now the CLI has also opened its log. Both are then kept from the programs that it starts.
    pub fn note_config_is_read(&self) {
        cli_config::withdraw_overrides(&self.folder);
        let _ = std::fs::remove_file(cli_log::link_for_cli(&self.folder));
    }

    /// Says whether this is the first interrupt that we know of.
    fn note_interrupt(&self) -> bool {
        !files::create(&self.folder.join(INTERRUPTED)).is_err_and(|error| error.kind() == io::ErrorKind::AlreadyExists)
    }

    /// The CLI has said that it was interrupted. This is the only sign of a signal that was sent to it alone.
    pub fn note_acknowledgement(&self) {
        self.note_interrupt();
        let _ = files::create(&self.folder.join(ACKNOWLEDGED));
    }

    /// Whether it says so at about the time of our own signal. After an earlier one, ours is the user's second.
    pub fn acknowledges_now(&self) -> bool {
        let began = Instant::now();
        let work = || Some(platform::usage(self.best_known()?.pid)?.cpu);
        let Some(work_before) = work() else { return false };
        while began.elapsed() < LONGEST_SILENCE && work().is_some_and(|work| work < work_before + MOST_WORK) {
            std::thread::sleep(LOOK_EVERY);
        }
        std::thread::sleep(LOOK_EVERY);
        let said = self.folder.join(ACKNOWLEDGED).metadata().and_then(|file| file.modified());
        said.is_ok_and(|said| said.elapsed().unwrap_or_default() < began.elapsed() + LONGEST_SILENCE)
    }

    /// False also while it is not known.
    pub fn child_is_cli(&self) -> bool {
        self.read(CLI).is_some_and(|cli| Some(cli) == self.read(CHILD))
    }

    pub fn pid(&self) -> Option<u32> {
        self.best_known().filter(ProcessIdentity::is_running).map(|process| process.pid)
    }

    pub fn is_running(&self) -> bool {
        self.best_known().is_some_and(|process| process.is_running())
    }

    /// Says whether a user's interrupt is to be passed on. Their first is not if the CLI has had one from us, since a
    /// second would make it quit at once.
    pub fn note_users_interrupt(&self) -> bool {
        self.note_interrupt();
        std::fs::remove_file(self.folder.join(INTERRUPTED_BY_US)).is_err()
    }

    /// Asks the CLI to finish what it has begun and save its state, once a launch has said which process it is.
    pub fn ask_to_stop(&self) {
        let _ = files::create(&self.folder.join(STOP_WANTED));
        self.interrupt_if_wanted();
    }

    /// Also before any launch, as when it waits for a lock.
    pub fn ask_to_stop_now(&self) {
        self.ask_to_stop();
        if let Some(child) = self.read(CHILD)
            && self.read(CLI).is_none()
            && self.note_interrupt()
        {
            let _ = files::create(&self.folder.join(INTERRUPTED_BY_US));
            // A prompt for a variable ends on no other signal.
            child.signal(Signal::SIGINT);
        }
    }

    pub fn kill(&self) {
        [CLI, CHILD].into_iter().filter_map(|name| self.read(name)).for_each(|process| process.signal(Signal::SIGKILL));
    }

    pub fn was_interrupted(&self) -> bool {
        self.folder.join(INTERRUPTED).exists()
    }

    fn interrupt_if_wanted(&self) {
        if let Some(cli) = self.read(CLI)
            && self.folder.join(STOP_WANTED).exists()
            && self.note_interrupt()
        {
            let _ = files::create(&self.folder.join(INTERRUPTED_BY_US));
            cli.signal(Signal::SIGTERM);
        }
    }

    /// For when the process that the user knows as the command has been killed. A program in front of the CLI is
    /// killed as it would have been, and its CLI lives on. The CLI itself is only interrupted, which keeps its state.
    pub fn pass_on_kill(&self) {
        let Some(child) = self.read(CHILD) else { return };
        let is_in_front = self.read(CLI).is_some() && !self.child_is_cli();
        if is_in_front {
            child.signal(Signal::SIGKILL);
        } else if self.note_interrupt() {
            child.signal(Signal::SIGTERM);
        }
    }

    fn best_known(&self) -> Option<ProcessIdentity> {
        self.read(CLI).or_else(|| self.read(CHILD))
    }

    /// If this fails the process is never signalled, which loses nothing.
    fn write(&self, name: &str, pid: u32) {
        if let Ok(text) = serde_json::to_vec(&ProcessIdentity::of(pid)) {
            let _ = files::replace(&self.folder.join(name), &text);
        }
    }

    fn read(&self, name: &str) -> Option<ProcessIdentity> {
        serde_json::from_slice(&std::fs::read(self.folder.join(name)).ok()?).ok()
    }
}
