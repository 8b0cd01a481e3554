//! Sends a run's spans while it goes on, from a thread that nobody has to wait for.

use std::collections::HashSet;
use std::path::Path;
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use analysis::model::{Run, RunReader};
use os::threads::{self, lock};
use text::describe;
use tokio::sync::watch;

use super::ExportError;
use super::batch::{Batch, batches};
use super::collector::{self, Collector};
use super::destination::Destination;
use super::settled::Settled;
use super::spans::Builder;
use super::tree::Tree;

const INTERVAL: Duration = Duration::from_secs(1);
/// A round looks at the whole run, so a large run gets fewer of them, which keeps their share of a core the same.
const CALLS_FOR_EACH_INTERVAL: usize = 10_000;
/// Once the run is over, the user is waiting.
const RETRIES_AFTER_THE_RUN: usize = 1;

pub struct LiveExport {
    destination: Destination,
    run_ended: watch::Sender<bool>,
    finished: mpsc::Receiver<()>,
    delivery: Arc<Mutex<Delivery>>,
}

#[derive(Default)]
struct Delivery {
    delivered: usize,
    last_failure: Option<String>,
    /// What was wrong with the last attempt at the batch that is on its way.
    trouble: Option<String>,
}

impl LiveExport {
    pub fn start(folder: &Path, destination: Destination) -> Self {
        let (run_ended, ended) = watch::channel(false);
        let (alive, finished) = mpsc::channel();
        let export = Self { destination: destination.clone(), run_ended, finished, delivery: Arc::default() };
        let delivery = export.delivery.clone();
        let reader = RunReader::new(folder);
        let _ = threads::spawn("export", move || {
            let _alive = alive;
            if let Err(reason) = follow_in_new_runtime(reader, &destination, ended, &delivery) {
                lock(&delivery).last_failure = Some(reason);
            }
        });
        export
    }

    pub fn run_ended(&self) {
        self.run_ended.send_replace(true);
    }

    /// Waits for the last spans, and says what did not arrive by the deadline.
    pub fn shortfall(self, run: &Run, deadline: Instant) -> Option<String> {
        let _ = self.finished.recv_timeout(deadline.saturating_duration_since(Instant::now()));
        let delivery = lock(&self.delivery);
        let total = Tree::without_critical_path(run).parts().count();
        if delivery.delivered >= total {
            return None;
        }
        let reason =
            delivery.last_failure.as_deref().or(delivery.trouble.as_deref()).unwrap_or("it did not answer in time");
        Some(format!("{} of {total} spans did not reach {} ({reason})", total - delivery.delivered, self.destination))
    }
}

fn follow_in_new_runtime(
    reader: RunReader,
    destination: &Destination,
    ended: watch::Receiver<bool>,
    delivery: &Mutex<Delivery>,
) -> Result<(), String> {
    let runtime = threads::runtime().map_err(|error| describe(&error))?;
    let outcome = runtime.block_on(follow(reader, destination, ended, delivery));
    // A name look-up that hangs must not hold the thread.
    runtime.shutdown_background();
    outcome
}

async fn follow(
    mut reader: RunReader,
    destination: &Destination,
    mut ended: watch::Receiver<bool>,
    delivery: &Mutex<Delivery>,
) -> Result<(), String> {
    // The journal is the queue, so waiting for a collector that is away costs no memory.
    let collector = Collector::new(destination).map_err(|error| error.reason())?;
    let mut handled = HashSet::new();
    let mut unsent = Vec::new();
    let mut interval = INTERVAL;
    while tokio::time::timeout(interval, ended.wait_for(|ended| *ended)).await.is_err() {
        reader.catch_up().map_err(|error| describe(&error))?;
        let run = reader.connected();
        interval = INTERVAL * u32::try_from(1 + run.calls.len() / CALLS_FOR_EACH_INTERVAL).unwrap_or(u32::MAX);
        let builder = Builder::new(Tree::without_critical_path(run));
        let settled = Settled::in_run(run);
        let ready = builder.tree.parts().filter(|part| settled.includes(*part) && handled.insert(*part));
        let mut ready = batches(&builder, ready);
        while let Some(batch) = ready.next() {
            let mut is_put_off = false;
            // An attempt that is under way is left to finish, or its spans could arrive twice.
            let until_the_end = async |error: &ExportError, pause| {
                match error.asked_pause() {
                    Some(_) => tokio::time::sleep(pause).await,
                    None => is_put_off = tokio::time::timeout(pause, ended.wait_for(|ended| *ended)).await.is_ok(),
                }
                !is_put_off
            };
            let outcome = send(&collector, &batch, delivery, until_the_end).await;
            if is_put_off {
                unsent = [batch].into_iter().chain(&mut ready).collect();
            } else {
                lock(delivery).count(&batch, outcome);
            }
        }
    }

    let run = analysis::recording::finish(reader).map_err(|error| describe(&error))?;
    let builder = Builder::new(Tree::of(&run));
    let rest = batches(&builder, builder.tree.parts().filter(|part| handled.insert(*part)));
    let mut failures_in_a_row = 0;
    for batch in unsent.into_iter().chain(rest) {
        let outcome = send(&collector, &batch, delivery, collector::up_to(RETRIES_AFTER_THE_RUN)).await;
        let was_taken = lock(delivery).count(&batch, outcome);
        failures_in_a_row = if was_taken { 0 } else { failures_in_a_row + 1 };
        // One failure may be the batch's. A second is the collector's.
        if failures_in_a_row == 2 {
            break;
        }
    }
    Ok(())
}

async fn send(
    collector: &Collector<'_>,
    batch: &Batch,
    delivery: &Mutex<Delivery>,
    mut sit_out: impl AsyncFnMut(&ExportError, Duration) -> bool,
) -> Result<(), ExportError> {
    let noting_trouble = async |error: &ExportError, pause| {
        lock(delivery).trouble = Some(error.reason());
        sit_out(error, pause).await
    };
    collector.send_while(batch, noting_trouble).await
}

impl Delivery {
    /// Says whether the collector took the batch, if only to reject some of it.
    fn count(&mut self, batch: &Batch, outcome: Result<(), ExportError>) -> bool {
        self.trouble = None;
        if let Err(error) = &outcome {
            self.last_failure = Some(error.reason());
        }
        match outcome {
            Ok(()) => self.delivered += batch.spans.len(),
            Err(ExportError::Rejected { spans, .. }) => self.delivered += batch.spans.len().saturating_sub(spans),
            Err(_) => return false,
        }
        true
    }
}
