//! Appends events to a journal from a thread of its own, so that no call ever waits for the disk.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use os::clock::{self, Micros};
use os::exit::Exit;
use os::files;
use os::random::random_hex;
use os::threads::lock;

use super::{FORMAT, Header, InUse, Source};
use crate::event::{Entry, Event};

/// Events beyond this are dropped and counted, which bounds memory when the disk hangs.
const QUEUE_LIMIT: usize = 16_384;
/// The rest between two writes. A busy launch then makes one system call for many events.
const GATHER: Duration = Duration::from_millis(5);
/// Terraform allows a plugin 2 s to exit.
const CLOSE_PATIENCE: Duration = Duration::from_millis(500);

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

#[derive(Default)]
struct Loss {
    events: u64,
    reason: String,
}

impl Loss {
    fn add(&mut self, events: u64, reason: &str) {
        self.events += events;
        if self.reason.is_empty() && events > 0 {
            self.reason = reason.to_owned();
        }
    }
}

impl Journal {
    pub fn record(&self, event: Event) {
        self.record_at(clock::now(), event);
    }

    pub fn record_at(&self, at: Micros, event: Event) {
        self.update(|queue| match queue.entries.len() {
            ..QUEUE_LIMIT => queue.entries.push(Entry { at, event }),
            _ => queue.lost.add(1, "the disk did not keep up"),
        });
    }

    /// Counts an event that could not be produced.
    pub fn lose(&self, reason: &str) {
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
    number: Option<u32>,
    thread: Option<(thread::Thread, mpsc::Receiver<()>)>,
    _in_use: InUse,
}

impl Writer {
    /// Takes the first free file among `source(1)`, `source(2)` and so on. This cannot fail: without a file, events
    /// are counted as lost. A count that fits nowhere else is left as an empty file in `folder` or `fallback`.
    pub fn open(folder: &Path, source: fn(u32) -> Source, fallback: Option<&Path>) -> Self {
        let journal = Journal::default();
        let in_use = InUse::mark(folder);
        let claimed = claim(folder, source);
        let number = claimed.as_ref().ok().map(|(number, _)| *number);
        let mut output = Output::new(claimed.map(|(_, file)| file));
        let marker_folders: Vec<_> = [Some(folder), fallback].into_iter().flatten().map(PathBuf::from).collect();
        let (finished, done) = mpsc::channel();
        let queue = journal.clone();
        let work = move || {
            let mut marker = LossMarker { folders: marker_folders, name: random_hex(4), left: None };
            loop {
                let batch = queue.next_batch();
                output.append(&batch.entries, &batch.lost);
                marker.update(&output.unreported);
                if batch.closed {
                    break;
                }
                thread::park_timeout(GATHER);
            }
            drop((output, finished));
        };
        let thread = thread::Builder::new().name("journal".into()).spawn(work).ok();
        Self { journal, number, thread: thread.map(|handle| (handle.thread().clone(), done)), _in_use: in_use }
    }

    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    /// The number of the file that it took.
    pub fn number(&self) -> Option<u32> {
        self.number
    }

    pub fn close(self, exit: Option<Exit>) {
        self.journal.update(|queue| {
            queue.entries.push(Entry { at: clock::now(), event: Event::Ended { exit } });
            queue.closed = true;
        });
        if let Some((thread, done)) = self.thread {
            thread.unpark();
            let _ = done.recv_timeout(CLOSE_PATIENCE);
        }
    }
}

/// Writes a journal that is already complete.
pub fn write_whole(folder: &Path, source: Source, entries: &[Entry]) -> io::Result<()> {
    let mut output = Output::new(files::create(&folder.join(source.file_name())));
    output.write(entries).map_err(|(_, reason)| io::Error::other(reason))
}

fn claim(folder: &Path, source: fn(u32) -> Source) -> io::Result<(u32, File)> {
    let mut number = 1;
    loop {
        match files::create(&folder.join(source(number).file_name())) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists && source(number) != Source::Run => number += 1,
            Err(error) => return Err(error),
            Ok(file) => {
                // A reader holds the lock for an instant at most. Without lock support the journal only looks killed.
                let _ = file.lock();
                return Ok((number, file));
            }
        }
    }
}

struct Output<W> {
    file: io::Result<W>,
    /// The rest of a line that a failed write left unfinished, and at first the header.
    unfinished: Vec<u8>,
    /// Losses that the file does not mention yet.
    unreported: Loss,
}

impl<W: Write> Output<W> {
    fn new(file: io::Result<W>) -> Self {
        let mut unfinished = Vec::new();
        push_line(&mut unfinished, &Header { format: FORMAT });
        Self { file, unfinished, unreported: Loss::default() }
    }

    fn append(&mut self, entries: &[Entry], dropped: &Loss) {
        self.unreported.add(dropped.events, &dropped.reason);
        if self.unreported.events > 0 {
            let event = Event::Lost { events: self.unreported.events, reason: self.unreported.reason.clone() };
            if self.write(&[Entry { at: clock::now(), event }]).is_ok() {
                self.unreported = Loss::default();
            }
        }
        if let Err((unwritten, reason)) = self.write(entries) {
            self.unreported.add(unwritten, &reason);
        }
    }

    /// On failure, gives the number of entries that the file will not get, and why.
    fn write(&mut self, entries: &[Entry]) -> Result<(), (u64, String)> {
        let file = self.file.as_mut().map_err(|error| (entries.len() as u64, error.kind().to_string()))?;
        let mut bytes = std::mem::take(&mut self.unfinished);
        let unfinished = bytes.len();
        entries.iter().for_each(|entry| push_line(&mut bytes, entry));
        let mut written = 0;
        while written < bytes.len() {
            let error = match file.write(&bytes[written..]) {
                Ok(0) => io::ErrorKind::WriteZero,
                Ok(count) => {
                    written += count;
                    continue;
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => error.kind(),
            };
            let unwritten = memchr::memchr_iter(b'\n', &bytes[written.max(unfinished)..]).count() as u64;
            // A torn line is closed with a line end, not finished: it has been counted as lost.
            self.unfinished = if written < unfinished { bytes[written..unfinished].to_vec() } else { b"\n".to_vec() };
            return Err((unwritten, error.to_string()));
        }
        Ok(())
    }
}

fn push_line(bytes: &mut Vec<u8>, line: &impl serde::Serialize) {
    // Writing these types to memory cannot fail.
    let _ = serde_json::to_writer(&mut *bytes, line);
    bytes.push(b'\n');
}

/// An empty file whose name holds a count of lost events. A full disk usually still has room for a name.
struct LossMarker {
    folders: Vec<PathBuf>,
    name: String,
    left: Option<PathBuf>,
}

impl LossMarker {
    fn update(&mut self, loss: &Loss) {
        if let Some(outdated) = self.left.take() {
            let _ = std::fs::remove_file(outdated);
        }
        if loss.events > 0 {
            let name = format!("lost.{}.{}.{}", self.name, loss.events, loss.reason.replace('/', " "));
            self.left = self.folders.iter().map(|folder| folder.join(&name)).find(|path| files::create(path).is_ok());
        }
    }
}

/// The count and the reason in a marker's name.
pub(super) fn read_loss_marker(name: &str) -> Option<(u64, &str)> {
    let (_, rest) = name.strip_prefix("lost.")?.split_once('.')?;
    let (events, reason) = rest.split_once('.')?;
    Some((events.parse().ok()?, reason))
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Disk {
        content: Vec<u8>,
        room: usize,
    }

    impl Write for Disk {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            match self.room.saturating_sub(self.content.len()).min(bytes.len()) {
                0 => Err(io::ErrorKind::StorageFull.into()),
                count => self.content.write(&bytes[..count]),
            }
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    fn spawned(pid: u32) -> Entry {
        Entry { at: 1, event: Event::Spawned { pid } }
    }

    #[test]
    fn a_disk_that_fills_and_clears_leaves_a_true_count() {
        let mut output = Output::new(Ok(Disk { content: Vec::new(), room: 70 }));
        output.append(&[spawned(1), spawned(2), spawned(3)], &Loss::default());
        output.append(&[spawned(4)], &Loss::default());
        assert_eq!(output.unreported.events, 3);

        output.file.as_mut().unwrap().room = usize::MAX;
        output.append(&[spawned(5)], &Loss::default());
        let content = output.file.unwrap().content;
        let entries =
            content.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice::<Entry>(line).ok());
        let lost = Event::Lost { events: 3, reason: "no storage space".into() };
        assert_eq!(entries.map(|entry| entry.event).collect::<Vec<_>>(), [spawned(1).event, lost, spawned(5).event]);
    }

    #[test]
    fn a_stuck_writer_costs_bounded_memory() {
        let journal = Journal::default();
        (0..QUEUE_LIMIT + 7).for_each(|_| journal.record(spawned(1).event));
        let batch = journal.next_batch();
        assert_eq!((batch.entries.len(), batch.lost.events), (QUEUE_LIMIT, 7));
    }
}
