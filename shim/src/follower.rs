//! The one reader that runs beside a run: it gives notices, exports spans, and tidies up after earlier runs.

use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use analysis::findings::notices::{self, Schedule};
use analysis::model::{Run, RunReader};
use export::destination::Configured;
use export::live::LiveExport;
use export::sampling;
use journal::ReadError;
use journal::ids::TraceId;
use os::{scratch, threads};

use crate::session::Session;

/// The most that a collector can add to a run.
const COLLECTOR_TIMEOUT: Duration = Duration::from_millis(1500);
const READING_INTERVAL: Duration = Duration::from_millis(250);

pub struct Follower {
    folder: PathBuf,
    exports: Vec<LiveExport>,
    tidying: Option<JoinHandle<()>>,
    watching: Option<(mpsc::Sender<()>, JoinHandle<RunReader>)>,
}

pub struct Followed {
    pub run: Run,
    /// What did not reach a collector.
    pub shortfalls: Vec<String>,
}

impl Follower {
    /// `notify` tells the user something while the run goes on.
    pub fn start(session: &Session, trace_id: &TraceId, notify: fn(String)) -> Self {
        let Configured { destinations, warnings } = Configured::read();
        if destinations.is_empty() || !session.settings.quiet {
            warnings.into_iter().for_each(notify);
        }
        let mut exports = Vec::new();
        for destination in destinations {
            if sampling::is_sampled(trace_id) {
                exports.push(LiveExport::start(&session.run_folder, destination));
            }
        }
        let home = session.home.clone();
        let tidying = threads::spawn("tidy", move || {
            scratch::sweep();
            home.enforce_cap();
        });
        let mut watching = None;
        if !session.settings.quiet {
            let (stop, stopped) = mpsc::channel();
            let reader = RunReader::new(&session.run_folder);
            let thread = threads::spawn("notices", move || watch(reader, &stopped, notify));
            watching = thread.ok().map(|thread| (stop, thread));
        }
        Self { folder: session.run_folder.clone(), exports, tidying: tidying.ok(), watching }
    }

    /// Call it once the run's journal is closed.
    pub fn finish(self) -> Result<Followed, ReadError> {
        let deadline = Instant::now() + COLLECTOR_TIMEOUT;
        self.exports.iter().for_each(LiveExport::run_ended);
        let read_so_far = self.watching.and_then(|(stop, thread)| {
            drop(stop);
            thread.join().ok()
        });
        let run = analysis::recording::finish(read_so_far.unwrap_or_else(|| RunReader::new(&self.folder)))?;
        let shortfalls = self.exports.into_iter().filter_map(|export| export.shortfall(&run, deadline));
        let shortfalls = shortfalls.collect();
        while self.tidying.as_ref().is_some_and(|thread| !thread.is_finished()) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(Followed { run, shortfalls })
    }
}

/// Hands back what it has read, so that the summary need not read it again.
fn watch(mut reader: RunReader, stopped: &mpsc::Receiver<()>, notify: fn(String)) -> RunReader {
    let mut schedule = Schedule::default();
    while stopped.recv_timeout(READING_INTERVAL) == Err(RecvTimeoutError::Timeout) {
        let due = reader.catch_up().map(|run| schedule.due(run)).unwrap_or_default();
        if !due.is_empty() {
            notices::word(reader.connected(), &due).into_iter().for_each(notify);
        }
    }
    reader
}
