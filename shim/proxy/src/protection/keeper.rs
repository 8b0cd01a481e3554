//! Writes the protection file on a worker. Calls that wait at the same time share one write and one sync.
#![expect(clippy::disallowed_methods, reason = "a worker owns it")]

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use journal::Journal;
use journal::event::Event;
use journal::ids::{CallId, CallNumber, LaunchNumber, LogPosition};
use journal::protection::{Answer, Appender, Blob, Destination, Intent, Record};
use os::memory_file::MemoryFile;
use os::threads::lock;
use protocol::apply::{ApplyAnswer, ApplyRequest};
use terraform::cli_log;

use crate::worker::Worker;

/// A file in the command's temporary folder. It is made once all that the log says of the apply's graph is kept.
pub const GRAPH_IS_KEPT: &str = "graph-is-kept";
/// A disk that takes longer has failed.
const PATIENCE: Duration = Duration::from_secs(10);
const LONGEST_WAIT_FOR_GRAPH: Duration = Duration::from_secs(5);
const LOOK_EVERY: Duration = Duration::from_millis(2);

type Warn = Box<dyn Fn(&str) + Send + Sync>;

pub struct ProtectionSettings {
    pub destination: Destination,
    pub launch: LaunchNumber,
    pub command_folder: PathBuf,
    /// Tells the user why the apply goes on unprotected.
    pub warn: Warn,
}

pub enum Passing {
    Request { call: CallNumber, arrived: Option<LogPosition>, body: Vec<u8> },
    Response { call: CallNumber, body: Vec<u8> },
}

pub struct Keeper {
    waiting: Arc<Mutex<Vec<Passing>>>,
    worker: Arc<Worker<Writer>>,
    /// Taken at the first failure.
    warn: Mutex<Option<Warn>>,
    journal: Journal,
}

impl Keeper {
    pub fn start(
        settings: ProtectionSettings,
        provider: String,
        log: Option<Arc<MemoryFile>>,
        journal: &Journal,
    ) -> Self {
        let waiting = Arc::<Mutex<_>>::default();
        let writer = Writer {
            waiting: waiting.clone(),
            destination: settings.destination,
            appender: None,
            launch: settings.launch,
            provider,
            log_read: log.as_deref().and_then(cli_log::position).unwrap_or_default(),
            log,
            graph_marker: Some(settings.command_folder.join(GRAPH_IS_KEPT)),
        };
        let worker = Worker::start("protection", journal, PATIENCE, writer);
        Self { waiting, worker, warn: Mutex::new(Some(settings.warn)), journal: journal.clone() }
    }

    /// Returns when it is on the disk, or has failed to get there.
    pub async fn keep(&self, passing: Passing) {
        lock(&self.waiting).push(passing);
        let reason = match self.worker.ask(Writer::commit).await {
            Some(Ok(())) => return,
            Some(Err(error)) => format!("its results cannot be written ({error})"),
            None => "the disk does not answer".to_owned(),
        };
        if let Some(warn) = lock(&self.warn).take() {
            self.journal.record(Event::Unprotected { reason: reason.clone() });
            // Off the relay's thread, since the user's terminal may be blocked too.
            crate::worker::spawn("protection", &self.journal, move || warn(&reason));
        }
    }

    /// For an answer whose caller has gone.
    pub async fn finish(&self) {
        self.worker.ask(Writer::commit).await;
    }
}

struct Writer {
    waiting: Arc<Mutex<Vec<Passing>>>,
    destination: Destination,
    appender: Option<Appender>,
    launch: LaunchNumber,
    provider: String,
    log: Option<Arc<MemoryFile>>,
    log_read: LogPosition,
    /// Taken once it has been waited for.
    graph_marker: Option<PathBuf>,
}

impl Writer {
    fn commit(&mut self) -> io::Result<()> {
        if lock(&self.waiting).is_empty() {
            return Ok(());
        }
        let has_graph = self.wait_for_graph();
        let waiting = std::mem::take(&mut *lock(&self.waiting));
        let records = waiting.into_iter().flat_map(|passing| self.records_of(passing)).collect();
        let appender = match &self.appender {
            Some(appender) => appender,
            None => self.appender.insert(Appender::open(&self.destination)?),
        };
        appender.append(records)?;
        appender.sync()?;
        if has_graph { Ok(()) } else { Err(io::Error::other("the CLI's log does not show the apply's graph")) }
    }

    fn wait_for_graph(&mut self) -> bool {
        let Some(marker) = self.graph_marker.take() else { return true };
        let began = Instant::now();
        while !marker.exists() && began.elapsed() < LONGEST_WAIT_FOR_GRAPH {
            std::thread::sleep(LOOK_EVERY);
        }
        marker.exists()
    }

    /// A body that is not whole gives none. No provider acts on such a request, and no CLI on such a response.
    fn records_of(&mut self, passing: Passing) -> Vec<Record> {
        let launch = self.launch;
        match passing {
            Passing::Request { call, arrived, body } => {
                let mut records = self.announced_before(arrived);
                records.extend(ApplyRequest::read(&body).map(|request| {
                    Record::Intent(Intent {
                        call: CallId { launch, number: call },
                        arrived,
                        provider: self.provider.clone(),
                        change: request.change(),
                        type_name: request.type_name,
                        prior: request.prior.map(Blob),
                        planned: request.planned.map(Blob),
                    })
                }));
                records
            }
            Passing::Response { call, body } => Vec::from_iter(ApplyAnswer::read(&body).map(|answer| {
                Record::Answer(Answer {
                    call: CallId { launch, number: call },
                    object: answer.object.map(Blob),
                    private: Blob(answer.private),
                    identity: answer.identity.map(Blob),
                    has_error: answer.has_error,
                    is_from_older_sdk: answer.is_from_older_sdk,
                })
            })),
        }
    }

    /// The line with the call's address is among these, unless the command's own reader has kept it and freed it.
    fn announced_before(&mut self, arrived: Option<LogPosition>) -> Vec<Record> {
        let Some((log, until)) = self.log.as_ref().zip(arrived) else { return Vec::new() };
        let (from, until) = (self.log_read, cli_log::apply::next_line_start(log, until));
        self.log_read = self.log_read.max(until);
        cli_log::apply::announced(log, from, until)
            .into_iter()
            .map(|(address, note)| Record::Noted(address, note))
            .collect()
    }
}
