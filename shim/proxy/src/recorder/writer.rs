//! A thread that compresses bodies and writes them to one file. The relay never waits for it.
#![expect(clippy::disallowed_methods, reason = "its files are used off the relay's thread")]

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use journal::Journal;
use journal::recording_file::Encoder;
use os::files;
use protocol::message::Side;

use crate::worker;

/// Four of the largest messages that Terraform takes. A disk that falls further behind ends the recording.
const MOST_QUEUED_BYTES: usize = 256 * 1024 * 1024;
const GATHER: Duration = Duration::from_millis(5);
const TOO_SLOW: &str = "the recording was cut off: the disk did not keep up";

/// A run keeps each description of a provider once. A marker is the file whose presence says that it has one.
pub enum WriteJob {
    Add { number: u32, side: Side, bytes: Vec<u8> },
    SkipResponseIfMarked { number: u32, marker: PathBuf },
    Mark(PathBuf),
    Finish,
}

pub struct Writer {
    queue: Arc<Queue>,
    finished: mpsc::Receiver<()>,
}

pub struct Queue {
    tasks: mpsc::Sender<WriteJob>,
    bytes: Arc<AtomicUsize>,
    is_cut_off: AtomicBool,
    journal: Journal,
}

impl Writer {
    pub fn start(path: PathBuf, journal: &Journal) -> Self {
        let (queue, inbox) = Queue::new(journal);
        let (alive, finished) = mpsc::channel();
        let queued_bytes = queue.bytes.clone();
        let losses = journal.clone();
        worker::spawn("recorder", journal, move || {
            if let Err(error) = write(&path, &inbox, &queued_bytes) {
                losses.lose(&format!("the recording was cut off: {}", error.kind()));
            }
            drop(alive);
        });
        Self { queue: Arc::new(queue), finished }
    }

    pub fn queue(&self) -> Arc<Queue> {
        self.queue.clone()
    }

    pub fn finish(self, deadline: Instant) {
        let _ = self.queue.tasks.send(WriteJob::Finish);
        let time_left = deadline.saturating_duration_since(Instant::now());
        if self.finished.recv_timeout(time_left) == Err(mpsc::RecvTimeoutError::Timeout) {
            self.queue.cut_off();
        }
    }
}

impl Queue {
    fn new(journal: &Journal) -> (Self, mpsc::Receiver<WriteJob>) {
        let (tasks, inbox) = mpsc::channel();
        (Self { tasks, bytes: Arc::default(), is_cut_off: AtomicBool::new(false), journal: journal.clone() }, inbox)
    }

    pub fn add(&self, number: u32, side: Side, data: &[u8]) {
        if self.bytes.fetch_add(data.len(), Ordering::Relaxed) > MOST_QUEUED_BYTES {
            return self.cut_off();
        }
        // Copied, because a piece of a read buffer would keep all of it alive.
        self.send(WriteJob::Add { number, side, bytes: data.to_vec() });
    }

    pub fn send(&self, task: WriteJob) {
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

fn write(path: &Path, inbox: &mpsc::Receiver<WriteJob>, queued_bytes: &AtomicUsize) -> io::Result<()> {
    let mut encoder = Encoder::new(files::create(path)?)?;
    let mut skipped_responses = HashSet::new();
    while let Ok(first) = inbox.recv() {
        let until = Instant::now() + GATHER;
        let following = std::iter::from_fn(|| inbox.recv_timeout(until.checked_duration_since(Instant::now())?).ok());
        for task in std::iter::once(first).chain(following) {
            match task {
                WriteJob::Add { number, side, bytes } => {
                    if side == Side::Request || !skipped_responses.contains(&number) {
                        encoder.add(number, side, &bytes)?;
                    }
                    queued_bytes.fetch_sub(bytes.len(), Ordering::Relaxed);
                }
                WriteJob::SkipResponseIfMarked { number, marker } => {
                    if marker.exists() {
                        skipped_responses.insert(number);
                    }
                }
                WriteJob::Mark(marker) => {
                    encoder.flush()?;
                    let _ = files::create(&marker);
                }
                WriteJob::Finish => return encoder.flush(),
            }
        }
        encoder.flush()?;
    }
    Ok(())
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
