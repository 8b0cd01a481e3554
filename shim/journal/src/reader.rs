//! Reads a run's journals, and reads on from where it stopped while they grow.

use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::io::{self, Read as _, Seek as _, SeekFrom};
use std::path::{Path, PathBuf};

use os::files;
use text::lines::Lines;

use super::{FORMAT, Header, Source};
use crate::event::{Entry, Event};
use crate::migration::migrate;

/// Well above the longest event, which is a call with the most diagnostics that are kept.
const LONGEST_LINE: usize = 8 * 1024 * 1024;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("cannot read {}", path.display())]
    Io { path: PathBuf, source: io::Error },
    #[error(
        "{} is in journal format {format}, and this tfshim reads formats up to {FORMAT}; upgrade tfshim to open it",
        path.display()
    )]
    NewerFormat { path: PathBuf, format: u32 },
}

pub struct Reader {
    folder: PathBuf,
    journals: BTreeMap<Source, ReadPosition>,
}

#[derive(Default)]
struct ReadPosition {
    offset: u64,
    parser: Parser,
    /// Its writer is gone, and all that it wrote has been read.
    finished: bool,
}

impl Reader {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), journals: BTreeMap::new() }
    }

    /// Hands over each entry that has appeared since the last time.
    pub fn read_on(&mut self, mut each: impl FnMut(Source, Entry)) -> Result<(), ReadError> {
        for path in files::entries(&self.folder) {
            if let Some(source) = Source::from_file_name(files::name(&path)) {
                self.journals.entry(source).or_default();
            }
        }
        for (&source, position) in self.journals.iter_mut().filter(|(_, position)| !position.finished) {
            let path = self.folder.join(source.file_name());
            match position.read_on(&path, |entry| each(source, entry)) {
                Ok(()) if position.parser.header.format <= FORMAT => {}
                Ok(()) => return Err(ReadError::NewerFormat { path, format: position.parser.header.format }),
                Err(source) => return Err(ReadError::Io { path, source }),
            }
        }
        Ok(())
    }

    /// The journals whose writers were alive at the last reading.
    pub fn live(&self) -> impl Iterator<Item = Source> {
        self.journals
            .iter()
            .filter(|(_, position)| !position.finished && position.offset > 0)
            .map(|(source, _)| *source)
    }

    /// Lines that are not events of this version, apart from those that their writer has counted as lost.
    pub fn unreadable_lines(&self) -> u64 {
        self.journals.values().map(|position| position.parser.unreadable).sum()
    }
}

impl ReadPosition {
    fn read_on(&mut self, path: &Path, mut each: impl FnMut(Entry)) -> io::Result<()> {
        let mut file = File::open(path)?;
        // An empty file may be one that its writer has not locked yet.
        if file.metadata()?.len() == 0 {
            return Ok(());
        }
        let writer_gone = is_unlocked(&file);
        file.seek(SeekFrom::Start(self.offset))?;
        let mut buffer = vec![0; 64 * 1024];
        loop {
            let count = file.read(&mut buffer)?;
            if count == 0 {
                break;
            }
            self.offset += count as u64;
            self.parser.feed(&buffer[..count], &mut each);
        }
        self.finished = writer_gone.unwrap_or(self.parser.ended);
        Ok(())
    }
}

/// `None` on a file system with no locks.
pub(super) fn is_unlocked(file: &File) -> Option<bool> {
    match file.try_lock_shared() {
        Ok(()) => Some(true),
        Err(TryLockError::WouldBlock) => Some(false),
        Err(TryLockError::Error(_)) => None,
    }
}

pub struct Parser {
    lines: Lines,
    header: Header,
    unreadable: u64,
    last_was_unreadable: bool,
    ended: bool,
}

impl Default for Parser {
    fn default() -> Self {
        Self {
            lines: Lines::new(LONGEST_LINE),
            header: Header::default(),
            unreadable: 0,
            last_was_unreadable: false,
            ended: false,
        }
    }
}

impl Parser {
    /// A last line with no line end is held back: its writer is in the middle of it, or was killed there.
    pub fn feed(&mut self, bytes: &[u8], mut each: impl FnMut(Entry)) {
        self.lines.feed(bytes, |line| {
            if line.trim_ascii().is_empty() || self.header.format > FORMAT {
                return;
            }
            if self.header.format == 0
                && let Ok(header) = serde_json::from_slice::<Header>(line)
            {
                self.header = header;
                return;
            }
            let parsed = serde_json::from_slice::<Entry>(line).ok();
            let follows_unreadable = std::mem::replace(&mut self.last_was_unreadable, parsed.is_none());
            let Some(mut entry) = parsed else {
                self.unreadable += 1;
                return;
            };
            // The writer has counted the line that it tore.
            if follows_unreadable && matches!(entry.event, Event::Lost { .. }) {
                self.unreadable -= 1;
            }
            self.ended |= matches!(entry.event, Event::Ended { .. });
            migrate(&mut entry.event, self.header.revision);
            each(entry);
        });
    }
}

#[cfg(test)]
mod tests {
    use os::clock::Timestamp;
    use proptest::prelude::*;
    use text::testing::{cuts, pieces, seeded};

    use super::*;
    use crate::Writer;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_journal_cut_anywhere_gives_its_whole_lines(
            texts in prop::collection::vec(any::<String>(), 0..8),
            end in any::<prop::sample::Index>(),
            cuts in cuts(),
        ) {
            let entries: Vec<_> = texts.into_iter().map(|text| Entry { at: Timestamp(7), event: Event::Crash { text } }).collect();
            let lines = entries.iter().map(|entry| serde_json::to_string(entry).unwrap() + "\n");
            let content = format!("{{\"format\":1}}\n{}", lines.collect::<String>());
            let content = &content.as_bytes()[..end.index(content.len() + 1)];

            let mut parser = Parser::default();
            let mut read = Vec::new();
            for piece in pieces(content, &cuts) {
                parser.feed(piece, |entry| read.push(entry));
            }
            let whole_lines = content.iter().filter(|&&byte| byte == b'\n').count();
            prop_assert_eq!(&read, &entries[..whole_lines.saturating_sub(1)]);
            prop_assert_eq!(parser.unreadable, 0);
        }
    }

    #[test]
    fn a_journal_is_live_until_its_writer_is_gone() {
        let folder = tempfile::tempdir().unwrap();
        let writer = Writer::open(folder.path(), Source::launch, None);
        writer.journal().record(Event::Spawned { pid: 1 });
        let mut reader = Reader::new(folder.path());
        let mut events = Vec::new();
        while events.is_empty() {
            reader.read_on(|_, entry| events.push(entry.event)).unwrap();
        }
        assert_eq!(reader.live().collect::<Vec<_>>(), [Source::launch(1)]);

        writer.close(None);
        while reader.live().count() > 0 {
            reader.read_on(|_, entry| events.push(entry.event)).unwrap();
        }
        assert_eq!(events, [Event::Spawned { pid: 1 }, Event::Ended { exit: None }]);
    }
}
