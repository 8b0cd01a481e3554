//! The one reader that runs beside a run: it exports spans, and tidies up after earlier runs.

use std::path::PathBuf;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crate::base::{describe, scratch};
use crate::export::destination::Destination;
use crate::export::live::LiveExport;
use crate::journal::ReadError;
use crate::model::{self, Run};
use crate::session::Session;

/// The most that a collector can add to a run.
const COLLECTOR_PATIENCE: Duration = Duration::from_millis(1500);

pub struct Follower {
    folder: PathBuf,
    exports: Vec<LiveExport>,
    misconfigured: Option<String>,
    tidying: Option<JoinHandle<()>>,
}

pub struct Followed {
    pub run: Run,
    /// What did not reach a collector.
    pub shortfalls: Vec<String>,
}

impl Follower {
    pub fn start(session: &Session) -> Self {
        let destinations = Destination::configured();
        let misconfigured =
            destinations.as_ref().err().map(|error| format!("no spans were sent ({})", describe(error)));
        let exports =
            destinations.into_iter().flatten().map(|destination| LiveExport::start(&session.run_folder, destination));
        let home = session.home.clone();
        let tidying = std::thread::Builder::new().name("tidy".into()).spawn(move || {
            scratch::sweep();
            home.enforce_cap();
        });
        Self { folder: session.run_folder.clone(), exports: exports.collect(), misconfigured, tidying: tidying.ok() }
    }

    /// Call it once the run's journal is closed.
    pub fn finish(self) -> Result<Followed, ReadError> {
        let deadline = Instant::now() + COLLECTOR_PATIENCE;
        self.exports.iter().for_each(LiveExport::run_ended);
        let run = model::load(&self.folder)?;
        let shortfalls = self.exports.into_iter().filter_map(|export| export.shortfall(&run, deadline));
        let shortfalls = shortfalls.chain(self.misconfigured).collect();
        while self.tidying.as_ref().is_some_and(|thread| !thread.is_finished()) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(Followed { run, shortfalls })
    }
}
