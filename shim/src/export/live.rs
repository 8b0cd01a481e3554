//! Sends a run's spans while it goes on, from a thread that nobody has to wait for.

use std::collections::HashSet;
use std::path::Path;
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::collector::{Batch, Collector, ExportError, batches};
use super::destination::Destination;
use super::spans::{self, Part};
use crate::base::clock::{Micros, SECOND};
use crate::base::{describe, lock};
use crate::model::{Run, Tail};

const INTERVAL: Duration = Duration::from_secs(1);
/// A call's span waits this long for facts that come after its end.
const SETTLING_TIME: Micros = SECOND;
const PAUSES_BEFORE_RETRY: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(2)];

pub struct LiveExport {
    destination: Destination,
    run_ended: watch::Sender<bool>,
    finished: mpsc::Receiver<()>,
    progress: Arc<Mutex<Progress>>,
}

#[derive(Default)]
struct Progress {
    delivered: usize,
    last_failure: Option<String>,
}

impl LiveExport {
    pub fn start(folder: &Path, destination: Destination) -> Self {
        let ((run_ended, ended), (alive, finished)) = (watch::channel(false), mpsc::channel());
        let progress = Arc::new(Mutex::new(Progress::default()));
        let (tail, target, shared) = (Tail::new(folder), destination.clone(), progress.clone());
        let _ = std::thread::Builder::new().name("export".into()).spawn(move || {
            let _alive = alive;
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let outcome = runtime.map_err(|error| describe(&error)).and_then(|runtime| {
                let outcome = runtime.block_on(follow(tail, &target, ended, &shared));
                // A name look-up that hangs must not hold the thread.
                runtime.shutdown_background();
                outcome
            });
            if let Err(reason) = outcome {
                lock(&shared).last_failure = Some(reason);
            }
        });
        Self { destination, run_ended, finished, progress }
    }

    pub fn run_ended(&self) {
        self.run_ended.send_replace(true);
    }

    /// Waits for the last spans, and says what did not arrive by the deadline.
    pub fn shortfall(self, run: &Run, deadline: Instant) -> Option<String> {
        let _ = self.finished.recv_timeout(deadline.saturating_duration_since(Instant::now()));
        let (progress, total) = (lock(&self.progress), spans::parts(run).count());
        let reason = progress.last_failure.as_deref().unwrap_or("it did not answer in time");
        (progress.delivered < total).then(|| {
            format!("{} of {total} spans did not reach {} ({reason})", total - progress.delivered, self.destination)
        })
    }
}

async fn follow(
    mut tail: Tail,
    destination: &Destination,
    mut ended: watch::Receiver<bool>,
    progress: &Mutex<Progress>,
) -> Result<(), String> {
    let mut collector = Collector::new(destination).map_err(|error| error.reason())?;
    let mut handled = HashSet::new();
    while tokio::time::timeout(INTERVAL, ended.wait_for(|ended| *ended)).await.is_err() {
        tail.catch_up().map_err(|error| describe(&error))?;
        let run = tail.connected();
        let ready = spans::parts(run).filter(|part| is_settled(run, *part) && handled.insert(*part));
        send_all(&mut collector, batches(run, ready), &ended, progress).await;
    }
    let run = crate::recording::finish(tail).map_err(|error| describe(&error))?;
    send_all(&mut collector, batches(&run, spans::parts(&run).filter(|part| handled.insert(*part))), &ended, progress)
        .await;
    Ok(())
}

async fn send_all(
    collector: &mut Collector,
    batches: impl Iterator<Item = Batch>,
    ended: &watch::Receiver<bool>,
    progress: &Mutex<Progress>,
) {
    for batch in batches {
        let outcome = send_with_retries(collector, &batch, |error| {
            lock(progress).last_failure = Some(error.reason());
            // Once the run is over, the user is waiting.
            !*ended.borrow()
        });
        if outcome.await.is_ok() {
            lock(progress).delivered += batch.spans.len();
        }
    }
}

pub async fn send_with_retries(
    collector: &mut Collector,
    batch: &Batch,
    mut try_again: impl FnMut(&ExportError) -> bool,
) -> Result<(), ExportError> {
    let mut pauses = PAUSES_BEFORE_RETRY.into_iter();
    loop {
        let Err(error) = collector.send(batch).await else { return Ok(()) };
        match (try_again(&error), pauses.next()) {
            (true, Some(pause)) => tokio::time::sleep(pause).await,
            _ => return Err(error),
        }
    }
}

/// Whether the part's span can no longer change.
fn is_settled(run: &Run, part: Part) -> bool {
    let long_ago = |at: Micros| at < run.life.until.saturating_sub(SETTLING_TIME);
    match part {
        Part::Root => false,
        Part::Command(position) => !run.commands[position].life.live,
        Part::Launch(position) => !run.launches[position].life.live,
        Part::StartUp(position) => run.launches[position].handshake_at.is_some() || !run.launches[position].life.live,
        Part::Api(position) => {
            let request = &run.api_requests[position];
            // Its call is certain only once the calls that it could belong to have ended.
            long_ago(request.until)
                && request.end.is_some()
                && (request.call.is_some() || !run.launches[request.launch].life.live)
        }
        Part::Call(position) if run.calls[position].may_be_forgiven() => false,
        Part::Call(position) => long_ago(run.calls[position].until),
    }
}
