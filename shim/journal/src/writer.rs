//! Appends events to a journal from a thread of its own, so that no call ever waits for the disk or for masking.

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, OnceLock, mpsc};
use std::time::{Duration, Instant};
use std::{io, thread};

use os::clock::{self, Timestamp};
use os::exit::Exit;
use os::threads::{self, lock};

use super::loss::LossMarker;
use super::masks::{Mask, Masks, WithNoCalls};
use super::output::Output;
use super::{InUse, Loss, Source};
use crate::event::{Entry, Event};
use crate::ids::{CommandNumber, LaunchNumber};
use crate::masking::{self, events};

/// Events beyond this are dropped and counted, which bounds memory when the disk hangs.
const QUEUE_LIMIT: usize = 16_384;
/// The rest between two writes. A busy launch then makes one system call for many events.
const GATHER: Duration = Duration::from_millis(5);
/// Terraform allows a plugin 2 s to exit.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(500);
/// What is still not masked this long after the close is withheld, so that its event is written in time.
const MASKING_TIMEOUT: Duration = Duration::from_millis(900);

/// A cheap handle for recording events.
#[derive(Clone, Default)]
pub struct Journal(Arc<Shared>);

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    filled: Condvar,
    masks: OnceLock<Arc<dyn Masks>>,
}

#[derive(Default)]
struct Queue {
    batch: Batch,
    writer_waits: bool,
    closed_at: Option<Instant>,
    /// The texts that are being masked, or wait for that.
    unmasked: usize,
}

#[derive(Default)]
struct Batch {
    entries: Vec<Entry>,
    /// For each entry that has other people's text, its position.
    masks: Vec<(usize, Mask)>,
    lost: Loss,
}

impl Journal {
    pub fn record(&self, event: Event) {
        self.record_at(clock::now(), event);
    }

    pub fn record_at(&self, at: Timestamp, mut event: Event) {
        let mask = events::has_text(&mut event).then(|| self.masks().prepare(&event));
        if mask.is_none() {
            tracing::debug!(?event);
        }
        self.update(|Queue { batch, unmasked, .. }| match batch.entries.len() {
            position @ ..QUEUE_LIMIT => {
                *unmasked += usize::from(mask.is_some());
                batch.masks.extend(mask.map(|mask| (position, mask)));
                batch.entries.push(Entry { at, event });
            }
            _ => batch.lost.add(1, "the disk did not keep up"),
        });
    }

    /// Until this is called, texts are masked only by their shapes and by the environment.
    pub fn mask_with(&self, masks: Arc<dyn Masks>) {
        self.0.masks.get_or_init(|| masks);
    }

    fn masks(&self) -> &dyn Masks {
        self.0.masks.get().map_or(&WithNoCalls, Arc::as_ref)
    }

    /// Takes hold of the values that an event may quote, for one that may be recorded only later.
    pub fn mask_for(&self, event: &Event) -> Mask {
        self.masks().prepare(event)
    }

    /// For a text that also goes elsewhere. It can take a moment.
    pub fn masked(&self, text: &str) -> String {
        let mut event = Event::Crash { text: text.to_owned() };
        self.masks().prepare(&event)(&mut event);
        if let Event::Crash { text } = event { text } else { String::new() }
    }

    /// For a writer that can wait: whether it should, so that none of its events is dropped.
    pub fn is_backed_up(&self) -> bool {
        lock(&self.0.queue).batch.entries.len() > QUEUE_LIMIT / 2
    }

    /// Counts an event that could not be produced.
    pub fn lose(&self, reason: &str) {
        tracing::warn!(reason, "an event is lost");
        self.update(|queue| queue.batch.lost.add(1, reason));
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
        let mut batch = std::mem::take(&mut lock(&self.0.queue).batch);
        self.apply_masks(&mut batch);
        batch.entries.into_iter().map(|entry| entry.event).collect()
    }

    /// Also says whether it is the last.
    fn next_batch(&self) -> (Batch, bool) {
        let mut queue = lock(&self.0.queue);
        while queue.batch.entries.is_empty() && queue.batch.lost.events == 0 && queue.closed_at.is_none() {
            queue.writer_waits = true;
            queue = self.0.filled.wait(queue).unwrap_or_else(std::sync::PoisonError::into_inner);
        }
        (std::mem::take(&mut queue.batch), queue.closed_at.is_some())
    }

    fn apply_masks(&self, batch: &mut Batch) {
        for (position, mask) in batch.masks.drain(..) {
            let event = &mut batch.entries[position].event;
            let is_late = lock(&self.0.queue).closed_at.is_some_and(|at| at.elapsed() > MASKING_TIMEOUT);
            if is_late || catch_unwind(AssertUnwindSafe(|| mask(event))).is_err() {
                events::mask_texts(event, |text, _| masking::withhold(text));
            }
            tracing::debug!(?event);
            lock(&self.0.queue).unmasked -= 1;
        }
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
        let mut timeout = CLOSE_TIMEOUT;
        self.journal.update(|queue| {
            queue.batch.entries.push(Entry { at: clock::now(), event: Event::Ended { exit } });
            queue.closed_at = Some(Instant::now());
            if queue.unmasked > 0 {
                timeout += MASKING_TIMEOUT;
            }
        });
        if let Some(handle) = self.thread {
            handle.thread().unpark();
            let _ = self.finished.recv_timeout(timeout);
        }
    }
}

fn write_until_closed(journal: &Journal, mut output: Output<File>, mut marker: LossMarker) {
    loop {
        let (mut batch, is_last) = journal.next_batch();
        journal.apply_masks(&mut batch);
        output.append(&batch.entries, &batch.lost);
        marker.update(&output.unreported);
        if is_last {
            return;
        }
        thread::park_timeout(GATHER);
    }
}

/// The file is locked before it gets its name, so no reader can be holding the lock, or take the journal for killed.
fn claim(folder: &Path, source: fn(u32) -> Source) -> io::Result<(Source, File)> {
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    // Without lock support the journal only looks killed.
    let _ = draft.as_file().try_lock();
    let mut number = 1;
    loop {
        let refusal = match draft.persist_noclobber(folder.join(source(number).file_name())) {
            Ok(file) => return Ok((source(number), file)),
            Err(refusal) => refusal,
        };
        if refusal.error.kind() != io::ErrorKind::AlreadyExists || source(number) == Source::Run {
            return Err(refusal.error);
        }
        draft = refusal.file;
        number += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stuck_writer_costs_bounded_memory() {
        let journal = Journal::default();
        (0..QUEUE_LIMIT + 7).for_each(|_| journal.record(Event::Spawned { pid: 1 }));
        let (batch, _) = journal.next_batch();
        assert_eq!((batch.entries.len(), batch.lost.events), (QUEUE_LIMIT, 7));
    }

    #[test]
    fn a_mask_that_panics_lets_no_text_through() {
        struct Broken;
        impl Masks for Broken {
            fn prepare(&self, _: &Event) -> Mask {
                Box::new(|_| panic!("a bug"))
            }
        }
        let journal = Journal::default();
        journal.mask_with(Arc::new(Broken));
        journal.record(Event::Crash { text: "SECRET".into() });
        assert_eq!(journal.take(), [Event::Crash { text: masking::withhold("a") }]);
    }
}
