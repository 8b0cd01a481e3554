//! Appends events to a journal from a thread of its own, so that no call ever waits for the disk.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, mpsc};
use std::time::Duration;
use std::{io, thread};

use os::clock::{self, Micros};
use os::exit::Exit;
use os::files;
use os::threads::{self, lock};

use super::loss::LossMarker;
use super::output::Output;
use super::{InUse, Loss, Source};
use crate::event::{Entry, Event};
use crate::ids::{CommandNumber, LaunchNumber};

/// Events beyond this are dropped and counted, which bounds memory when the disk hangs.
const QUEUE_LIMIT: usize = 16_384;
/// The rest between two writes. A busy launch then makes one system call for many events.
const GATHER: Duration = Duration::from_millis(5);
/// Terraform allows a plugin 2 s to exit.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(500);

/// A cheap handle for recording events.
#[derive(Clone, Default)]
pub struct Journal(Arc<Shared>);

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    filled: Condvar,
}

#[derive(Default)]
struct Queue {
    entries: Vec<Entry>,
    lost: Loss,
    writer_waits: bool,
    closed: bool,
}

impl Journal {
    pub fn record(&self, event: Event) {
        self.record_at(clock::now(), event);
    }

    pub fn record_at(&self, at: Micros, event: Event) {
        tracing::debug!(?event);
        self.update(|queue| match queue.entries.len() {
            ..QUEUE_LIMIT => queue.entries.push(Entry { at, event }),
            _ => queue.lost.add(1, "the disk did not keep up"),
        });
    }

    /// For a writer that can wait: whether it should, so that none of its events is dropped.
    pub fn is_backed_up(&self) -> bool {
        lock(&self.0.queue).entries.len() > QUEUE_LIMIT / 2
    }

    /// Counts an event that could not be produced.
    pub fn lose(&self, reason: &str) {
        tracing::warn!(reason, "an event is lost");
        self.update(|queue| queue.lost.add(1, reason));
    }

    fn update(&self, change: impl FnOnce(&mut Queue)) {
        let mut queue = lock(&self.0.queue);
        change(&mut queue);
        if std::mem::take(&mut queue.writer_waits) {
            drop(queue);
            self.0.filled.notify_one();
        }
    }

    /// The events recorded so far, for a journal that has no writer.
    #[cfg(any(test, feature = "testing"))]
    pub fn take(&self) -> Vec<Event> {
        std::mem::take(&mut lock(&self.0.queue).entries).into_iter().map(|entry| entry.event).collect()
    }

    fn next_batch(&self) -> Queue {
        let mut queue = lock(&self.0.queue);
        while queue.entries.is_empty() && queue.lost.events == 0 && !queue.closed {
            queue.writer_waits = true;
            queue = self.0.filled.wait(queue).unwrap_or_else(std::sync::PoisonError::into_inner);
        }
        std::mem::take(&mut queue)
    }
}

/// Owns one journal file. The file stays locked while its process lives, which is how a reader tells a running
/// journal from a killed one.
pub struct Writer {
    journal: Journal,
    source: Option<Source>,
    thread: Option<thread::JoinHandle<()>>,
    /// Disconnects when the thread has closed the file.
    finished: mpsc::Receiver<()>,
    _in_use: InUse,
}

impl Writer {
    /// Takes the first free file among `source(1)`, `source(2)` and so on. This cannot fail: without a file, events
    /// are counted as lost. A count that fits nowhere else is left as an empty file in `folder` or `fallback`.
    pub fn open(folder: &Path, source: fn(u32) -> Source, fallback: Option<&Path>) -> Self {
        let in_use = InUse::mark(folder);
        let (source, file) = match claim(folder, source) {
            Ok((source, file)) => (Some(source), Ok(file)),
            Err(error) => (None, Err(error)),
        };
        let marker = LossMarker::new([Some(folder), fallback].into_iter().flatten().map(PathBuf::from).collect());
        let journal = Journal::default();
        let queue = journal.clone();
        let (alive, finished) = mpsc::channel();
        let thread = threads::spawn("journal", move || {
            write_until_closed(&queue, Output::new(file), marker);
            drop(alive);
        });
        Self { journal, source, thread: thread.ok(), finished, _in_use: in_use }
    }

    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    /// The number of the file that it took, if that is a command's.
    pub fn command(&self) -> Option<CommandNumber> {
        if let Some(Source::Command(number)) = self.source { Some(number) } else { None }
    }

    /// The number of the file that it took, if that is a launch's.
    pub fn launch(&self) -> Option<LaunchNumber> {
        if let Some(Source::Launch(number)) = self.source { Some(number) } else { None }
    }

    pub fn close(self, exit: Option<Exit>) {
        self.journal.update(|queue| {
            queue.entries.push(Entry { at: clock::now(), event: Event::Ended { exit } });
            queue.closed = true;
        });
        if let Some(handle) = self.thread {
            handle.thread().unpark();
            let _ = self.finished.recv_timeout(CLOSE_TIMEOUT);
        }
    }
}

fn write_until_closed(journal: &Journal, mut output: Output<File>, mut marker: LossMarker) {
    loop {
        let batch = journal.next_batch();
        output.append(&batch.entries, &batch.lost);
        marker.update(&output.unreported);
        if batch.closed {
            return;
        }
        thread::park_timeout(GATHER);
    }
}

fn claim(folder: &Path, source: fn(u32) -> Source) -> io::Result<(Source, File)> {
    let mut number = 1;
    loop {
        match files::create(&folder.join(source(number).file_name())) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists && source(number) != Source::Run => number += 1,
            Err(error) => return Err(error),
            Ok(file) => {
                // A reader holds the lock for an instant at most. Without lock support the journal only looks killed.
                let _ = file.lock();
                return Ok((source(number), file));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stuck_writer_costs_bounded_memory() {
        let journal = Journal::default();
        (0..QUEUE_LIMIT + 7).for_each(|_| journal.record(Event::Spawned { pid: 1 }));
        let batch = journal.next_batch();
        assert_eq!((batch.entries.len(), batch.lost.events), (QUEUE_LIMIT, 7));
    }
}
