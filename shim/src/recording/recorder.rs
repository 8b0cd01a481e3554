//! Copies each call's bodies to a thread that compresses and writes them.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::response;

use super::file::{Encoder, file_name};
use crate::base::{files, fingerprint};
use crate::journal::Journal;
use crate::journal::event::{Exchange, Party};
use crate::protocol::{self, message::Side};
use crate::relay::observe::{Ending, ObserveLayer, Observer};
use crate::relay::probe::Probe;

/// Pieces are frames, of 16 KiB at most unless they come from the schema cache.
const QUEUED_PIECES: usize = 256;
/// A large message goes at the pace of the disk. A disk that takes nothing for this long ends the recording.
const DISK_PATIENCE: Duration = Duration::from_millis(500);
const GATHER: Duration = Duration::from_millis(5);

enum Order {
    Add(u32, Side, Vec<u8>),
    Finish,
}

pub struct Recorder {
    shared: Arc<Shared>,
    finished: mpsc::Receiver<()>,
}

struct Shared {
    orders: mpsc::SyncSender<Order>,
    gave_up: AtomicBool,
    journal: Journal,
    folder: PathBuf,
    provider: String,
}

impl Recorder {
    /// Launches with the same `provider` have the same schema.
    pub fn start(folder: &Path, launch: u32, provider: &str, journal: &Journal) -> Self {
        let ((orders, inbox), (alive, finished)) = (mpsc::sync_channel(QUEUED_PIECES), mpsc::channel());
        let (path, losses) = (folder.join(file_name(launch)), journal.clone());
        let _ = std::thread::Builder::new().name("recorder".into()).spawn(move || {
            if let Err(error) = write(&path, &inbox) {
                losses.lose(&format!("the recording was cut off: {}", error.kind()));
            }
            drop(alive);
        });
        let shared = Shared {
            orders,
            gave_up: AtomicBool::new(false),
            journal: journal.clone(),
            folder: folder.to_owned(),
            provider: provider.to_owned(),
        };
        Self { shared: Arc::new(shared), finished }
    }

    pub fn layer(&self) -> ObserveLayer {
        let shared = self.shared.clone();
        ObserveLayer::new(Party::Terraform, shared.journal.clone(), move |head| {
            let (path, rpc) = (head.uri.path(), protocol::rpc_name(head.uri.path()));
            let call = head
                .extensions
                .get::<Exchange>()
                .and_then(|exchange| exchange.call())
                .filter(|_| !protocol::is_plumbing(path));
            let marker = protocol::describes_provider(rpc).then(|| {
                shared.folder.join(format!("described-{}", fingerprint(format!("{} {rpc}", shared.provider), 6)))
            });
            CallRecorder {
                shared: shared.clone(),
                call,
                is_known: marker.as_ref().is_some_and(|marker| marker.exists()),
                marker,
            }
        })
    }

    pub fn finish(self) {
        self.shared.send(Order::Finish);
        let _ = self.finished.recv_timeout(DISK_PATIENCE);
    }
}

impl Shared {
    fn send(&self, mut order: Order) {
        let deadline = Instant::now() + DISK_PATIENCE;
        while !self.gave_up.load(Ordering::Relaxed) {
            let Err(mpsc::TrySendError::Full(unsent)) = self.orders.try_send(order) else { return };
            order = unsent;
            std::thread::sleep(Duration::from_micros(200));
            if Instant::now() > deadline {
                self.gave_up.store(true, Ordering::Relaxed);
                self.journal.lose("the recording was cut off: the disk did not keep up");
            }
        }
    }
}

fn write(path: &Path, inbox: &mpsc::Receiver<Order>) -> io::Result<()> {
    let mut encoder = Encoder::new(files::create(path)?)?;
    while let Ok(first) = inbox.recv() {
        let until = Instant::now() + GATHER;
        for order in std::iter::once(first)
            .chain(std::iter::from_fn(|| inbox.recv_timeout(until.checked_duration_since(Instant::now())?).ok()))
        {
            match order {
                Order::Add(call, side, bytes) => encoder.add(call, side, &bytes)?,
                Order::Finish => return encoder.flush(),
            }
        }
        encoder.flush()?;
    }
    Ok(())
}

struct CallRecorder {
    shared: Arc<Shared>,
    /// Absent for a call that is not recorded.
    call: Option<u32>,
    /// For a description of the provider: the file whose presence says that the run has it.
    marker: Option<PathBuf>,
    is_known: bool,
}

impl CallRecorder {
    fn add(&self, side: Side, data: &Bytes) {
        // Copied, because a piece of a read buffer would keep all of it alive.
        self.call.into_iter().for_each(|call| self.shared.send(Order::Add(call, side, data.to_vec())));
    }
}

impl Observer for CallRecorder {
    fn request_data(&mut self, data: &Bytes) {
        self.add(Side::Request, data);
    }

    fn response_head(&mut self, _: &response::Parts) {}

    fn response_data(&mut self, data: &Bytes) {
        if !self.is_known {
            self.add(Side::Response, data);
        }
    }

    fn ended(&mut self, ending: Ending, _: &Probe) {
        if let (Ending::Complete { trailers: Some(trailers) }, Some(marker)) = (ending, &self.marker)
            && trailers.get("grpc-status").is_some_and(|status| status == "0")
        {
            let _ = files::create(marker);
        }
    }
}
