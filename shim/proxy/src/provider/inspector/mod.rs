//! Looks inside the provider while one of its calls is slow, from a thread of its own. It only ever reads.

mod call_ages;
mod proxies;
mod stacks;

use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant, SystemTime};

pub use call_ages::{CallAges, OpenCall};
use journal::Journal;
use journal::event::{Connection, Event, Inspection};
use os::inspect::{self, Connects, SocketState};
use proxies::Proxies;
use stacks::StackReader;

use super::Warnings;
use crate::worker;

const TICK: Duration = Duration::from_millis(250);
/// A call is slow from this age on, or from half of `--long-call` if that is less.
const SLOW: Duration = Duration::from_secs(3);
const LONGEST_REST: Duration = Duration::from_secs(15);
const MOST_CONNECTIONS: usize = 32;

#[derive(Clone)]
pub struct InspectorSettings {
    pub long_call: Duration,
    /// `tfshim stacks` asks for an inspection by writing this file anew.
    pub request_file: PathBuf,
}

/// Inspects until it is dropped.
pub struct Inspector {
    _stop: mpsc::Sender<()>,
}

impl Inspector {
    pub fn start(pid: u32, settings: InspectorSettings, calls: CallAges, warnings: Warnings, journal: Journal) -> Self {
        let (stop, stopped) = mpsc::channel();
        worker::spawn("inspector", &journal.clone(), move || {
            let mut subject =
                InspectedProcess { pid, connects_before: inspect::connects(), stacks: StackReader::default() };
            let mut schedule = Schedule::new(settings);
            while stopped.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                if schedule.is_due(calls.oldest())
                    && let Some(inspection) = subject.inspect()
                {
                    journal.record(Event::Inspected(Box::new(inspection)));
                    warnings.record();
                }
                warnings.forget_older_than(calls.oldest().unwrap_or_default() + SLOW);
            }
        });
        Self { _stop: stop }
    }
}

struct Schedule {
    settings: InspectorSettings,
    last_inspection: Option<Instant>,
    last_request: Option<SystemTime>,
}

impl Schedule {
    fn new(settings: InspectorSettings) -> Self {
        let mut schedule = Self { settings, last_inspection: None, last_request: None };
        schedule.take_request();
        schedule
    }

    /// Inspections grow rarer as the oldest call grows older.
    fn is_due(&mut self, oldest_call: Option<Duration>) -> bool {
        let slow = SLOW.min(self.settings.long_call / 2);
        let has_rested = |age: Duration| {
            let rest = (age / 6).max(slow / 3).min(LONGEST_REST);
            self.last_inspection.is_none_or(|last| last.elapsed() >= rest)
        };
        let is_needed = oldest_call.is_some_and(|age| age >= slow && has_rested(age));
        let is_due = self.take_request() || is_needed;
        if is_due {
            self.last_inspection = Some(Instant::now());
        }
        is_due
    }

    fn take_request(&mut self) -> bool {
        let written = self.settings.request_file.metadata().and_then(|file| file.modified()).ok();
        std::mem::replace(&mut self.last_request, written) != written
    }
}

struct InspectedProcess {
    pid: u32,
    connects_before: Option<Connects>,
    stacks: StackReader,
}

impl InspectedProcess {
    /// Nothing, if the provider ended meanwhile.
    fn inspect(&mut self) -> Option<Inspection> {
        let mut children = inspect::descendants(self.pid);
        let mut family = vec![self.pid];
        family.extend(children.iter().map(|child| child.pid));
        let goroutines = self.stacks.read(&family);
        // A wrapper script's child is the provider itself.
        let provider = self.stacks.provider().unwrap_or(self.pid);
        children.retain(|child| child.pid != provider);
        family.push(std::process::id());
        let inspection = Inspection {
            connections: connections(&family),
            connects: inspect::connects().zip(self.connects_before).map(|(now, before)| now.since(before)),
            children,
            left_behind: Vec::new(),
            open_files: inspect::open_files(provider),
            runnable: inspect::time_runnable(provider),
            goroutines,
        };
        os::platform::usage(self.pid).map(|_| inspection)
    }
}

/// If there are too many, those that may be waiting for their peer are kept.
pub fn connections(pids: &[u32]) -> Option<Vec<Connection>> {
    let mut sockets = inspect::sockets(pids)?;
    sockets.sort_by_key(|socket| {
        let was_answered = socket.flow.is_none_or(|flow| flow.since_received < flow.since_sent);
        (socket.state != SocketState::Connecting, was_answered, socket.inode)
    });
    sockets.truncate(MOST_CONNECTIONS);
    let proxies = Proxies::from_environment();
    Some(sockets.into_iter().map(|socket| Connection { socket, is_to_proxy: proxies.include(socket.peer) }).collect())
}
