//! Copies each call to a thread that looks at its values. The relay never waits for that thread.

mod checker;
mod comparisons;
mod copies;
mod earlier_applies;
mod rewrites;
mod settings;
mod surroundings;

use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;

use checker::Checker;
use copies::{CheckJob, Queue};
use journal::Journal;
use journal::event::Event;
pub use settings::CheckSettings;

use crate::provider::Warnings;
use crate::provider::process::Process;
use crate::relay::observe::ObserveLayer;
use crate::worker;

/// Terraform allows a plugin 2 s to exit.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(400);
/// A rest after each batch spares the relay from waking the thread for every call.
const REST: Duration = Duration::from_millis(2);
/// What the provider logged just before it failed may not have been read yet.
const LOG_DELAY: Duration = Duration::from_millis(30);

pub struct Checks {
    queue: Arc<Queue>,
    journal: Journal,
    finished: mpsc::Receiver<()>,
}

impl Checks {
    pub fn start(
        settings: CheckSettings,
        process: Arc<OnceLock<Process>>,
        warnings: Warnings,
        journal: &Journal,
    ) -> Self {
        let (queue, inbox) = Queue::new();
        let (alive, finished) = mpsc::channel();
        let mut checker = Checker::new(settings, process, journal.clone());
        worker::spawn("checks of values", journal, move || {
            let _alive = alive;
            work(&mut checker, &warnings, &inbox);
        });
        Self { queue, journal: journal.clone(), finished }
    }

    pub fn layer(&self) -> ObserveLayer {
        copies::layer(&self.queue, &self.journal)
    }

    pub fn finish(self) {
        self.queue.send(CheckJob::Finish);
        let _ = self.finished.recv_timeout(CLOSE_TIMEOUT);
        if let skipped @ 1.. = self.queue.unchecked_calls() {
            self.journal.record(Event::ChecksSkipped(skipped));
        }
    }
}

#[expect(clippy::disallowed_methods, reason = "it has a thread of its own")]
fn work(checker: &mut Checker, warnings: &Warnings, inbox: &mpsc::Receiver<CheckJob>) {
    let mut is_finished = false;
    while !is_finished && let Ok(first) = inbox.recv() {
        let mut has_failure = false;
        for task in std::iter::once(first).chain(inbox.try_iter()) {
            match task {
                CheckJob::SchemaPiece(piece, _held) => checker.schema.add(&piece),
                CheckJob::SchemaEnd { is_whole } => checker.schema.end(is_whole),
                CheckJob::Call(copy) => has_failure |= checker.check(copy),
                CheckJob::Finish => is_finished = true,
            }
        }
        if !is_finished {
            std::thread::sleep(if has_failure { LOG_DELAY } else { REST });
        }
        if has_failure {
            warnings.record();
        }
    }
}
