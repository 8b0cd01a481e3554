//! Copies each call's bodies to a thread that compresses and writes them. The relay never waits for that thread.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use bytes::Bytes;
use facts::event::Party;
use facts::ids::{CallNumber, LaunchNumber};
use facts::journal::Journal;
use facts::protocol::Rpc;
use facts::protocol::message::Side;
use facts::recording_file::{Encoder, file_name};
use facts::token::fingerprint;
use os::{files, threads};

use crate::relay::observe::{Ending, ObserveLayer, Observer};
use crate::relay::{CallStreams, bodies, call_number};

/// Four of the largest messages that Terraform takes. A disk that falls further behind ends the recording.
const MOST_QUEUED_BYTES: usize = 256 * 1024 * 1024;
/// Terraform allows a plugin 2 s to exit.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);
const GATHER: Duration = Duration::from_millis(5);
const TOO_SLOW: &str = "the recording was cut off: the disk did not keep up";

/// A run keeps each description of a provider once. A marker is the file whose presence says that it has one.
enum Task {
    Add { call: CallNumber, side: Side, bytes: Vec<u8> },
    SkipResponseIfMarked { call: CallNumber, marker: PathBuf },
    Mark(PathBuf),
    Finish,
}

pub struct RecordingPlace {
    pub run_folder: PathBuf,
    pub launch: LaunchNumber,
    /// Launches for which this is the same have the same schema.
    pub provider_identity: String,
}

pub struct Recorder {
    queue: Arc<Queue>,
    folder: PathBuf,
    provider: String,
    finished: mpsc::Receiver<()>,
}

struct Queue {
    tasks: mpsc::Sender<Task>,
    bytes: Arc<AtomicUsize>,
    is_cut_off: AtomicBool,
    journal: Journal,
}

impl Recorder {
    pub fn start(place: RecordingPlace, journal: &Journal) -> Self {
        let (queue, inbox) = Queue::new(journal);
        let (alive, finished) = mpsc::channel();
        let path = place.run_folder.join(file_name(place.launch));
        let queued_bytes = queue.bytes.clone();
        let losses = journal.clone();
        let _ = threads::spawn("recorder", move || {
            if let Err(error) = write(&path, &inbox, &queued_bytes) {
                losses.lose(&format!("the recording was cut off: {}", error.kind()));
            }
            drop(alive);
        });
        Self { queue: Arc::new(queue), folder: place.run_folder, provider: place.provider_identity, finished }
    }

    pub fn layer(&self) -> ObserveLayer {
        let queue = self.queue.clone();
        let folder = self.folder.clone();
        let provider = self.provider.clone();
        ObserveLayer::new(Party::Terraform, queue.journal.clone(), move |head| {
            let rpc = Rpc::at(head.uri.path());
            let call = if rpc.is_go_plugins() { None } else { call_number(&head.extensions) };
            let mut recorder = CallRecorder { queue: queue.clone(), call, marker: None };
            if let Some(call) = call
                && rpc.describes_provider()
            {
                let description = format!("{provider} {}", rpc.name().unwrap_or_default());
                let marker = folder.join(format!("described-{}", fingerprint(description, 6)));
                queue.send(Task::SkipResponseIfMarked { call, marker: marker.clone() });
                recorder.marker = Some(marker);
            }
            recorder
        })
    }

    pub fn finish(self) {
        let _ = self.queue.tasks.send(Task::Finish);
        if self.finished.recv_timeout(CLOSE_TIMEOUT) == Err(mpsc::RecvTimeoutError::Timeout) {
            self.queue.cut_off();
        }
    }
}

impl Queue {
    fn new(journal: &Journal) -> (Self, mpsc::Receiver<Task>) {
        let (tasks, inbox) = mpsc::channel();
        (Self { tasks, bytes: Arc::default(), is_cut_off: AtomicBool::new(false), journal: journal.clone() }, inbox)
    }

    fn add(&self, call: CallNumber, side: Side, data: &[u8]) {
        if self.bytes.fetch_add(data.len(), Ordering::Relaxed) > MOST_QUEUED_BYTES {
            return self.cut_off();
        }
        // Copied, because a piece of a read buffer would keep all of it alive.
        self.send(Task::Add { call, side, bytes: data.to_vec() });
    }

    fn send(&self, task: Task) {
        // A writer that has stopped has said why.
        if !self.is_cut_off.load(Ordering::Relaxed) && self.tasks.send(task).is_err() {
            self.is_cut_off.store(true, Ordering::Relaxed);
        }
    }

    fn cut_off(&self) {
        if !self.is_cut_off.swap(true, Ordering::Relaxed) {
            self.journal.lose(TOO_SLOW);
        }
    }
}

fn write(path: &Path, inbox: &mpsc::Receiver<Task>, queued_bytes: &AtomicUsize) -> io::Result<()> {
    let mut encoder = Encoder::new(files::create(path)?)?;
    let mut skipped_responses = HashSet::new();
    while let Ok(first) = inbox.recv() {
        let until = Instant::now() + GATHER;
        let following = std::iter::from_fn(|| inbox.recv_timeout(until.checked_duration_since(Instant::now())?).ok());
        for task in std::iter::once(first).chain(following) {
            match task {
                Task::Add { call, side, bytes } => {
                    if side == Side::Request || !skipped_responses.contains(&call) {
                        encoder.add(call, side, &bytes)?;
                    }
                    queued_bytes.fetch_sub(bytes.len(), Ordering::Relaxed);
                }
                Task::SkipResponseIfMarked { call, marker } => {
                    if marker.exists() {
                        skipped_responses.insert(call);
                    }
                }
                Task::Mark(marker) => {
                    encoder.flush()?;
                    let _ = files::create(&marker);
                }
                Task::Finish => return encoder.flush(),
            }
        }
        encoder.flush()?;
    }
    Ok(())
}

struct CallRecorder {
    queue: Arc<Queue>,
    /// Absent for a call that is not recorded.
    call: Option<CallNumber>,
    /// Present for a description of the provider.
    marker: Option<PathBuf>,
}

impl CallRecorder {
    fn add(&self, side: Side, data: &Bytes) {
        if let Some(call) = self.call {
            self.queue.add(call, side, data);
        }
    }
}

impl Observer for CallRecorder {
    fn request_data(&mut self, data: &Bytes) {
        self.add(Side::Request, data);
    }

    fn response_data(&mut self, data: &Bytes) {
        self.add(Side::Response, data);
    }

    fn ended(&mut self, ending: Ending, _: &CallStreams) {
        if let Ending::Complete { trailers: Some(trailers) } = ending
            && let Some(marker) = self.marker.take()
            && bodies::grpc_status(trailers) == Some(0)
        {
            self.queue.send(Task::Mark(marker));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_disk_that_takes_nothing_costs_bounded_memory_and_never_blocks() {
        let (queue, unread) = Queue::new(&Journal::default());
        let mebibyte = vec![0; 1 << 20];
        (0..300).for_each(|_| queue.add(CallNumber(1), Side::Request, &mebibyte));
        assert_eq!(unread.try_iter().count(), 257);
        assert!(queue.is_cut_off.load(Ordering::Relaxed));
    }
}
