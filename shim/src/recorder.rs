//! Copies each call's bodies to a thread that compresses and writes them. The relay never waits for that thread.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use bytes::Bytes;
use facts::event::{Exchange, Party};
use facts::journal::Journal;
use facts::protocol;
use facts::protocol::message::Side;
use facts::recording_file::{Encoder, file_name};
use facts::token::fingerprint;
use http::response;
use os::{files, threads};

use crate::relay::observe::{Ending, ObserveLayer, Observer};
use crate::relay::probe::Probe;

/// Four of the largest messages that Terraform takes. A disk that falls further behind ends the recording.
const MOST_QUEUED_BYTES: usize = 256 * 1024 * 1024;
/// Terraform allows a plugin 2 s to exit.
const CLOSE_PATIENCE: Duration = Duration::from_secs(1);
const GATHER: Duration = Duration::from_millis(5);
const TOO_SLOW: &str = "the recording was cut off: the disk did not keep up";

/// A run keeps each description of a provider once. A marker is the file whose presence says that it has one.
enum Order {
    Add { call: u32, side: Side, bytes: Vec<u8> },
    SkipResponseIfMarked { call: u32, marker: PathBuf },
    Mark(PathBuf),
    Finish,
}

pub struct Recorder {
    queue: Arc<Queue>,
    folder: PathBuf,
    provider: String,
    finished: mpsc::Receiver<()>,
}

struct Queue {
    orders: mpsc::Sender<Order>,
    bytes: Arc<AtomicUsize>,
    is_cut_off: AtomicBool,
    journal: Journal,
}

impl Recorder {
    /// Launches with the same `provider` have the same schema.
    pub fn start(folder: &Path, launch: u32, provider: &str, journal: &Journal) -> Self {
        let (queue, inbox) = Queue::new(journal);
        let (alive, finished) = mpsc::channel();
        let path = folder.join(file_name(launch));
        let queued_bytes = queue.bytes.clone();
        let losses = journal.clone();
        let _ = threads::spawn("recorder", move || {
            if let Err(error) = write(&path, &inbox, &queued_bytes) {
                losses.lose(&format!("the recording was cut off: {}", error.kind()));
            }
            drop(alive);
        });
        Self { queue: Arc::new(queue), folder: folder.to_owned(), provider: provider.to_owned(), finished }
    }

    pub fn layer(&self) -> ObserveLayer {
        let queue = self.queue.clone();
        let folder = self.folder.clone();
        let provider = self.provider.clone();
        ObserveLayer::new(Party::Terraform, queue.journal.clone(), move |head| {
            let path = head.uri.path();
            let rpc = protocol::rpc_name(path);
            let call = head.extensions.get::<Exchange>().and_then(|exchange| exchange.call());
            let marker = protocol::describes_provider(rpc)
                .then(|| folder.join(format!("described-{}", fingerprint(format!("{provider} {rpc}"), 6))));
            if let (Some(call), Some(marker)) = (call, marker.clone()) {
                queue.send(Order::SkipResponseIfMarked { call, marker });
            }
            CallRecorder { queue: queue.clone(), call: call.filter(|_| !protocol::is_go_plugins(path)), marker }
        })
    }

    pub fn finish(self) {
        let _ = self.queue.orders.send(Order::Finish);
        if self.finished.recv_timeout(CLOSE_PATIENCE) == Err(mpsc::RecvTimeoutError::Timeout) {
            self.queue.cut_off();
        }
    }
}

impl Queue {
    fn new(journal: &Journal) -> (Self, mpsc::Receiver<Order>) {
        let (orders, inbox) = mpsc::channel();
        (Self { orders, bytes: Arc::default(), is_cut_off: AtomicBool::new(false), journal: journal.clone() }, inbox)
    }

    fn add(&self, call: u32, side: Side, data: &[u8]) {
        if self.bytes.fetch_add(data.len(), Ordering::Relaxed) > MOST_QUEUED_BYTES {
            return self.cut_off();
        }
        // Copied, because a piece of a read buffer would keep all of it alive.
        self.send(Order::Add { call, side, bytes: data.to_vec() });
    }

    fn send(&self, order: Order) {
        // A writer that has stopped has said why.
        if !self.is_cut_off.load(Ordering::Relaxed) && self.orders.send(order).is_err() {
            self.is_cut_off.store(true, Ordering::Relaxed);
        }
    }

    fn cut_off(&self) {
        if !self.is_cut_off.swap(true, Ordering::Relaxed) {
            self.journal.lose(TOO_SLOW);
        }
    }
}

fn write(path: &Path, inbox: &mpsc::Receiver<Order>, queued_bytes: &AtomicUsize) -> io::Result<()> {
    let mut encoder = Encoder::new(files::create(path)?)?;
    let mut skipped_responses = HashSet::new();
    while let Ok(first) = inbox.recv() {
        let until = Instant::now() + GATHER;
        let following = std::iter::from_fn(|| inbox.recv_timeout(until.checked_duration_since(Instant::now())?).ok());
        for order in std::iter::once(first).chain(following) {
            match order {
                Order::Add { call, side, bytes } => {
                    if side == Side::Request || !skipped_responses.contains(&call) {
                        encoder.add(call, side, &bytes)?;
                    }
                    queued_bytes.fetch_sub(bytes.len(), Ordering::Relaxed);
                }
                Order::SkipResponseIfMarked { call, marker } => {
                    if marker.exists() {
                        skipped_responses.insert(call);
                    }
                }
                Order::Mark(marker) => {
                    encoder.flush()?;
                    let _ = files::create(&marker);
                }
                Order::Finish => return encoder.flush(),
            }
        }
        encoder.flush()?;
    }
    Ok(())
}

struct CallRecorder {
    queue: Arc<Queue>,
    /// Absent for a call that is not recorded.
    call: Option<u32>,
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

    fn response_head(&mut self, _: &response::Parts) {}

    fn response_data(&mut self, data: &Bytes) {
        self.add(Side::Response, data);
    }

    fn ended(&mut self, ending: Ending, _: &Probe) {
        if let (Ending::Complete { trailers: Some(trailers) }, Some(marker)) = (ending, self.marker.take())
            && trailers.get("grpc-status").is_some_and(|status| status == "0")
        {
            self.queue.send(Order::Mark(marker));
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
        (0..300).for_each(|_| queue.add(1, Side::Request, &mebibyte));
        assert_eq!(unread.try_iter().count(), 257);
        assert!(queue.is_cut_off.load(Ordering::Relaxed));
    }
}
