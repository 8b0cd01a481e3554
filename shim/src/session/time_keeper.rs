//! Ends a command or a script when its time is up. What its providers then do is in `proxy`'s deadline layer.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use journal::Journal;
use journal::event::{Event, TimeLimit};
use os::clock::{self, SECOND, Timestamp};
use os::process::ProcessIdentity;
use os::signal::Signal;
use os::{files, inspect, threads};
use proxy::launch::Countdown;

use super::Session;
use super::running_cli::RunningCli;
use crate::messages::say;

const LOOK_EVERY: Duration = Duration::from_millis(25);
/// Files in the run's temporary folder. Each command holds a shared lock on the last.
const CANCELLED: &str = "cancelled";
const WORK_WAS_LEFT: &str = "work-was-left";
const COMMANDS: &str = "commands-running";

/// Keeps the time until it is dropped.
pub struct TimeKeeper {
    stop: mpsc::Sender<()>,
    thread: JoinHandle<Option<()>>,
}

impl TimeKeeper {
    /// Waits for a step that it has begun.
    pub fn finish(self) {
        drop(self.stop);
        let _ = self.thread.join();
    }
}

/// What the processes of one run share about its time.
#[derive(Clone)]
pub struct TimeLimits {
    countdown: Option<Countdown>,
    may_be_cancelled: bool,
    scratch: PathBuf,
    run_folder: PathBuf,
}

impl TimeLimits {
    /// Absent for a run with no limit.
    pub fn of(session: &Session) -> Option<Self> {
        let (countdown, may_be_cancelled) = (session.countdown, session.may_be_cancelled);
        let scratch = session.scratch.clone().filter(|_| countdown.is_some() || may_be_cancelled)?;
        Some(Self { countdown, may_be_cancelled, scratch, run_folder: session.run_folder.clone() })
    }

    /// Why no new work may start.
    pub fn limit_reached(&self) -> Option<TimeLimit> {
        if self.countdown.is_some_and(|countdown| clock::now() >= countdown.interrupt) {
            return Some(TimeLimit::Deadline);
        }
        (self.may_be_cancelled && self.scratch.join(CANCELLED).exists()).then_some(TimeLimit::Cancelled)
    }

    /// Says whether the signal is to be passed on. The runner's second would make the CLI quit without its state.
    pub fn note_interrupt(&self) -> bool {
        !self.may_be_cancelled || files::create(&self.scratch.join(CANCELLED)).is_ok()
    }

    /// A script that goes on past a command which ran out of time has still failed.
    pub fn note_work_left(&self) {
        let _ = files::create(&self.scratch.join(WORK_WAS_LEFT));
    }

    pub fn was_work_left(&self) -> bool {
        self.scratch.join(WORK_WAS_LEFT).exists()
    }

    /// `is_work` is false for a command such as `output`, which may still run during the grace.
    pub fn keep_for_command(&self, cli: RunningCli, is_work: bool, journal: &Journal) -> Option<TimeKeeper> {
        let (this, journal) = (self.clone(), journal.clone());
        let running = open_commands_file(&self.scratch).filter(|file| file.try_lock_shared().is_ok());
        keep_time(move |wait_until| {
            let _running = running;
            let is_late = || this.countdown.is_some_and(|countdown| clock::now() >= countdown.cut);
            wait_until(&|| if is_work { this.limit_reached().is_some() } else { is_late() })?;
            let limit = this.limit_reached()?;
            journal.record(Event::TimeIsUp(limit));
            cli.ask_to_stop_now();
            this.ask_for_inspections();
            say(match (limit, this.countdown) {
                (TimeLimit::Deadline, Some(countdown)) => format!(
                    "the deadline is near, so nothing new starts. Open calls have {} to finish",
                    text::units::duration(countdown.stop - clock::now())
                ),
                _ => "the job is cancelled, so nothing new starts. Open calls have a few seconds to finish".to_owned(),
            });
            let countdown = this.countdown?;
            wait_until(&|| clock::now() + SECOND / 2 >= countdown.stop)?;
            this.ask_for_inspections();
            wait_until(&|| clock::now() >= last_moment(countdown))?;
            cli.kill();
            Some(())
        })
    }

    /// A script is left alone for as long as it can be, and is not signalled while one of its commands saves a state.
    pub fn keep_for_script(&self, pid: u32, journal: &Journal) -> Option<TimeKeeper> {
        let (this, countdown, journal) = (self.clone(), self.countdown?, journal.clone());
        keep_time(move |wait_until| {
            let has_no_command = || open_commands_file(&this.scratch).is_none_or(|file| file.try_lock().is_ok());
            let step = (countdown.end - countdown.cut) / 5;
            wait_until(&|| clock::now() >= countdown.end - 2 * step)?;
            wait_until(&|| has_no_command() || clock::now() >= last_moment(countdown) + SECOND)?;
            journal.record(Event::TimeIsUp(TimeLimit::Deadline));
            this.note_work_left();
            let asked = with_descendants(pid);
            asked.iter().for_each(|process| process.signal(Signal::SIGTERM));
            let asked_at = clock::now();
            // Its children may outlive it.
            while clock::now() < asked_at + step && asked.iter().any(ProcessIdentity::is_running) {
                std::thread::sleep(LOOK_EVERY);
            }
            let left = asked.iter().filter(|process| process.is_running());
            let left: Vec<_> = left.flat_map(|process| with_descendants(process.pid)).collect();
            left.iter().for_each(|process| process.signal(Signal::SIGKILL));
            Some(())
        })
    }

    /// They show why a call that is about to be cut off is stuck.
    fn ask_for_inspections(&self) {
        let _ = files::replace(&self.run_folder.join(journal::INSPECTION_REQUEST), b"");
    }
}

/// A CLI that is still there at the deadline may be saving its state, so it gets as long again before it is killed.
fn last_moment(countdown: Countdown) -> Timestamp {
    countdown.end + (countdown.end - countdown.stop)
}

fn with_descendants(pid: u32) -> Vec<ProcessIdentity> {
    let descendants = inspect::descendants(pid).into_iter().map(|child| child.pid);
    std::iter::once(pid).chain(descendants).map(ProcessIdentity::of).collect()
}

fn open_commands_file(scratch: &Path) -> Option<std::fs::File> {
    files::private().create(true).open(scratch.join(COMMANDS)).ok()
}

/// Waits for a condition, and gives `None` once the keeper has been dropped.
type WaitUntil<'a> = &'a dyn Fn(&dyn Fn() -> bool) -> Option<()>;

fn keep_time(steps: impl FnOnce(WaitUntil) -> Option<()> + Send + 'static) -> Option<TimeKeeper> {
    let (stop, stopped) = mpsc::channel();
    let thread = threads::spawn("time keeper", move || {
        steps(&|is_due| {
            while stopped.recv_timeout(LOOK_EVERY) == Err(RecvTimeoutError::Timeout) {
                if is_due() {
                    return Some(());
                }
            }
            None
        })
    });
    thread
        .inspect_err(|error| say(format!("the deadline cannot be kept ({error})")))
        .ok()
        .map(|thread| TimeKeeper { stop, thread })
}
