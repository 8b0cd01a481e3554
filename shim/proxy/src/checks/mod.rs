//! Copies each call to a thread that looks at its values. The relay never waits for that thread.

mod checker;
mod copies;
mod earlier_applies;
mod rewrites;
mod surroundings;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;

use checker::Checker;
use copies::{Queue, Task};
use journal::Journal;
use journal::event::Event;
use os::threads;
use text::token::TokenKey;

use crate::provider::process::Process;
use crate::relay::observe::ObserveLayer;

/// Terraform allows a plugin 2 s to exit.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(400);
/// A rest after each batch spares the relay from waking the thread for every call.
const REST: Duration = Duration::from_millis(2);

pub struct CheckSettings {
    /// Where the launch that is asked for the schema leaves it for the others. It lasts as long as the command.
    pub schema_file: PathBuf,
    /// Where what applies did to each type is kept for later runs, and what this directory's provider is known by.
    pub earlier_applies: Option<(PathBuf, String)>,
    /// Present if the command will plan each change a second time.
    pub plan_key: Option<TokenKey>,
}

pub struct Checks {
    queue: Arc<Queue>,
    journal: Journal,
    finished: mpsc::Receiver<()>,
}

impl Checks {
    pub fn start(settings: CheckSettings, process: Arc<OnceLock<Process>>, journal: &Journal) -> Self {
        let (queue, inbox) = Queue::new();
        let (alive, finished) = mpsc::channel();
        let mut checker = Checker::new(settings, process, journal.clone());
        let losses = journal.clone();
        let _ = threads::spawn("checks", move || {
            if catch_unwind(AssertUnwindSafe(|| work(&mut checker, &inbox))).is_err() {
                losses.lose("a bug in tfshim's checks of values");
            }
            drop(alive);
        });
        Self { queue, journal: journal.clone(), finished }
    }

    pub fn layer(&self) -> ObserveLayer {
        copies::layer(&self.queue, &self.journal)
    }

    pub fn finish(self) {
        self.queue.send(Task::Finish);
        let _ = self.finished.recv_timeout(CLOSE_TIMEOUT);
        if let skipped @ 1.. = self.queue.unchecked_calls() {
            self.journal.record(Event::ChecksSkipped(skipped));
        }
    }
}

fn work(checker: &mut Checker, inbox: &mpsc::Receiver<Task>) {
    while let Ok(first) = inbox.recv() {
        for task in std::iter::once(first).chain(inbox.try_iter()) {
            match task {
                Task::SchemaPiece(piece, _held) => checker.schema.add(&piece),
                Task::SchemaEnd { is_whole } => checker.schema.end(is_whole),
                Task::Call(copy) => checker.check(copy),
                Task::Finish => return,
            }
        }
        std::thread::sleep(REST);
    }
}
