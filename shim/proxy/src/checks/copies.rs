//! The layer that copies calls for the checker, within a bound on the memory that all the copies hold.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};

use bytes::Bytes;
use journal::Journal;
use journal::event::Party;
use journal::ids::CallNumber;
use protocol::Rpc;
use protocol::rpc::Carries;

use crate::relay::observe::{Ending, ObserveLayer, Observer};
use crate::relay::{CallStreams, bodies, call_number};

const MOST_BYTES_HELD: usize = 2 * 1024 * 1024;
const LARGEST_BODY: usize = 512 * 1024;
/// Of a body that is too large. It shows which attribute holds the bytes, or how an error begins.
const START_KEPT: usize = 16 * 1024;
/// A schema comes in one burst, to a launch that has little else to hold.
const MOST_BYTES_WITH_SCHEMA: usize = 8 * 1024 * 1024;

pub enum CheckJob {
    SchemaPiece(Bytes, Held),
    SchemaEnd { is_whole: bool },
    Call(CallCopy),
    Finish,
}

pub struct CallCopy {
    pub number: CallNumber,
    pub rpc: Rpc,
    pub protocol: u32,
    pub request: BodyCopy,
    pub response: BodyCopy,
    /// Whether gRPC ended it with the status OK.
    pub was_answered: bool,
    queue: Arc<Queue>,
}

pub struct BodyCopy {
    bytes: Vec<u8>,
    pub is_cut: bool,
    held: Held,
}

/// Counts against the bound until it is dropped.
pub struct Held {
    bytes: usize,
    queue: Arc<Queue>,
}

pub struct Queue {
    tasks: mpsc::Sender<CheckJob>,
    bytes_held: AtomicUsize,
    /// Those that have ended, and have not been checked in full.
    unchecked_calls: AtomicU64,
}

impl Queue {
    pub fn new() -> (Arc<Self>, mpsc::Receiver<CheckJob>) {
        let (tasks, inbox) = mpsc::channel();
        (Arc::new(Self { tasks, bytes_held: AtomicUsize::new(0), unchecked_calls: AtomicU64::new(0) }), inbox)
    }

    pub fn send(&self, task: CheckJob) {
        let _ = self.tasks.send(task);
    }

    pub fn unchecked_calls(&self) -> u64 {
        self.unchecked_calls.load(Ordering::Relaxed)
    }

    fn bytes_held(&self) -> usize {
        self.bytes_held.load(Ordering::Relaxed)
    }
}

impl Held {
    fn new(queue: &Arc<Queue>, bytes: usize) -> Self {
        queue.bytes_held.fetch_add(bytes, Ordering::Relaxed);
        Self { bytes, queue: queue.clone() }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.queue.bytes_held.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

impl CallCopy {
    pub fn note_checked_in_full(&self) {
        self.queue.unchecked_calls.fetch_sub(1, Ordering::Relaxed);
    }
}

impl BodyCopy {
    fn new(queue: &Arc<Queue>) -> Self {
        Self { bytes: Vec::new(), is_cut: false, held: Held::new(queue, 0) }
    }

    /// It counts against the bound for as long as this copy lasts.
    pub fn take(&mut self) -> Bytes {
        std::mem::take(&mut self.bytes).into()
    }

    fn add(&mut self, data: &[u8]) {
        if self.is_cut {
            return;
        }
        let room = MOST_BYTES_HELD.saturating_sub(self.held.queue.bytes_held());
        let start = if self.bytes.is_empty() { data } else { &self.bytes };
        let declared = protocol::framing::declared_length(start).unwrap_or(0);
        self.is_cut = data.len() > room || declared.max(self.bytes.len() + data.len()) > LARGEST_BODY;
        if self.is_cut {
            let wanted = START_KEPT.saturating_sub(self.bytes.len());
            self.bytes.extend_from_slice(&data[..data.len().min(wanted).min(room)]);
            self.bytes.truncate(START_KEPT);
            self.bytes.shrink_to_fit();
        } else {
            self.bytes.extend_from_slice(data);
        }
        self.held = Held::new(&self.held.queue, self.bytes.capacity());
    }
}

pub fn layer(queue: &Arc<Queue>, journal: &Journal) -> ObserveLayer {
    let queue = queue.clone();
    ObserveLayer::for_some(Party::Terraform, journal.clone(), move |head| {
        let path = head.uri.path();
        let rpc = Rpc::at(path);
        let has_values = matches!(
            rpc.carries(),
            Carries::ProviderConfig | Carries::Resource | Carries::DataSource | Carries::Ephemeral
        );
        match call_number(&head.extensions) {
            _ if rpc == Rpc::GetProviderSchema => Some(Copier::Schema(queue.clone())),
            Some(number) if has_values => Some(Copier::Call(CallCopy {
                number,
                rpc,
                protocol: protocol::rpc::protocol_at(path),
                request: BodyCopy::new(&queue),
                response: BodyCopy::new(&queue),
                was_answered: false,
                queue: queue.clone(),
            })),
            _ => None,
        }
    })
}

enum Copier {
    Nothing,
    Schema(Arc<Queue>),
    Call(CallCopy),
}

impl Observer for Copier {
    fn request_data(&mut self, data: &Bytes) {
        if let Self::Call(copy) = self {
            copy.request.add(data);
        }
    }

    fn response_data(&mut self, data: &Bytes) {
        match self {
            Self::Call(copy) => copy.response.add(data),
            Self::Schema(queue) if queue.bytes_held() < MOST_BYTES_WITH_SCHEMA => {
                queue.send(CheckJob::SchemaPiece(data.clone(), Held::new(queue, data.len())));
            }
            Self::Schema(queue) => {
                queue.send(CheckJob::SchemaEnd { is_whole: false });
                *self = Self::Nothing;
            }
            Self::Nothing => {}
        }
    }

    fn ended(&mut self, ending: Ending, _: &CallStreams) {
        let was_answered =
            matches!(ending, Ending::Complete { trailers: Some(trailers) } if bodies::grpc_status(trailers) == Some(0));
        match std::mem::replace(self, Self::Nothing) {
            Self::Nothing => {}
            Self::Schema(queue) => queue.send(CheckJob::SchemaEnd { is_whole: was_answered }),
            Self::Call(copy) => {
                let queue = copy.queue.clone();
                queue.unchecked_calls.fetch_add(1, Ordering::Relaxed);
                // With no room for any of it, even its empty copy would pile up behind a checker that is stuck.
                if !copy.request.bytes.is_empty() {
                    queue.send(CheckJob::Call(CallCopy { was_answered, ..copy }));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use protocol::framing::frame;

    use super::*;

    #[test]
    fn copies_never_hold_more_than_the_bound_and_give_it_back() {
        let (queue, _inbox) = Queue::new();
        let copy_of = |bytes: usize| {
            let mut copy = BodyCopy::new(&queue);
            frame(&vec![0; bytes]).chunks(16 * 1024).for_each(|piece| copy.add(piece));
            copy
        };
        let too_large = copy_of(LARGEST_BODY);
        assert_eq!((too_large.is_cut, queue.bytes_held()), (true, START_KEPT));
        let copies: Vec<_> = (0..100).map(|_| copy_of(200 * 1024)).collect();
        assert!(!copies[0].is_cut && copies[99].is_cut);
        assert!(queue.bytes_held() <= MOST_BYTES_HELD + LARGEST_BODY / 2);
        drop((too_large, copies));
        assert_eq!(queue.bytes_held(), 0);
    }
}
