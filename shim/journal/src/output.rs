//! Turns entries into lines of a file, and counts those that the file does not take.

use std::io::{self, Write};
use std::path::Path;

use os::{clock, files};

use super::{FORMAT, Header, Loss, Source};
use crate::event::{Entry, Event};

/// Writes a journal that is already complete.
pub fn write_whole(folder: &Path, source: Source, entries: &[Entry]) -> io::Result<()> {
    let mut output = Output::new(files::create(&folder.join(source.file_name())));
    output.write(entries).map_err(|loss| io::Error::other(loss.reason))
}

pub(super) struct Output<W> {
    file: io::Result<W>,
    /// The rest of a line that a failed write left unfinished, and at first the header.
    unfinished: Vec<u8>,
    /// Losses that the file does not mention yet.
    pub unreported: Loss,
}

impl<W: Write> Output<W> {
    pub fn new(file: io::Result<W>) -> Self {
        let mut unfinished = Vec::new();
        push_line(&mut unfinished, &Header { format: FORMAT, revision: crate::migration::REVISION });
        Self { file, unfinished, unreported: Loss::default() }
    }

    pub fn append(&mut self, entries: &[Entry], dropped: &Loss) {
        self.unreported.add(dropped.events, &dropped.reason);
        if self.unreported.events > 0 {
            let event = Event::Lost { events: self.unreported.events, reason: self.unreported.reason.clone() };
            if self.write(&[Entry { at: clock::now(), event }]).is_ok() {
                self.unreported = Loss::default();
            }
        }
        if let Err(loss) = self.write(entries) {
            self.unreported.add(loss.events, &loss.reason);
        }
    }

    fn write(&mut self, entries: &[Entry]) -> Result<(), Loss> {
        let file = match &mut self.file {
            Ok(file) => file,
            Err(error) => return Err(Loss { events: entries.len() as u64, reason: error.kind().to_string() }),
        };
        let mut bytes = std::mem::take(&mut self.unfinished);
        let entries_start = bytes.len();
        for entry in entries {
            push_line(&mut bytes, entry);
        }
        let Err((written, error)) = write_counting(file, &bytes) else { return Ok(()) };
        // A torn line is closed with a line end, not finished: it is counted as lost.
        self.unfinished = if written < entries_start { bytes[written..entries_start].to_vec() } else { b"\n".to_vec() };
        let unwritten = memchr::memchr_iter(b'\n', &bytes[written.max(entries_start)..]).count();
        Err(Loss { events: unwritten as u64, reason: error.to_string() })
    }
}

/// Like `write_all`, but a failure also says how many bytes were written.
fn write_counting(file: &mut impl Write, bytes: &[u8]) -> Result<(), (usize, io::ErrorKind)> {
    let mut written = 0;
    while written < bytes.len() {
        match file.write(&bytes[written..]) {
            Ok(0) => return Err((written, io::ErrorKind::WriteZero)),
            Ok(count) => written += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err((written, error.kind())),
        }
    }
    Ok(())
}

fn push_line(bytes: &mut Vec<u8>, line: &impl serde::Serialize) {
    // Writing these types to memory cannot fail.
    let _ = serde_json::to_writer(&mut *bytes, line);
    bytes.push(b'\n');
}

#[cfg(test)]
mod tests {
    use os::clock::Timestamp;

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
        Entry { at: Timestamp(1), event: Event::Spawned { pid } }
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
}
