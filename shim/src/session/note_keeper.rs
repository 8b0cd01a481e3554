//! Under `--protect`, adds to the protection file what the CLI's log says, before those lines are freed.

use std::io;
use std::path::{Path, PathBuf};

use journal::Journal;
use journal::protection::{Appender, Destination, Record};
use os::files;
use proxy::launch::GRAPH_IS_KEPT;
use terraform::cli_log::apply::NoteReader;

use super::unprotected::warn;

pub struct NoteKeeper {
    reader: NoteReader,
    appender: Appender,
    records: Vec<Record>,
    /// Taken once it has been made.
    graph_marker: Option<PathBuf>,
    has_failed: bool,
}

impl NoteKeeper {
    pub fn open(destination: &Destination, command_folder: &Path) -> io::Result<Self> {
        Ok(Self {
            reader: NoteReader::default(),
            appender: Appender::open(destination)?,
            records: Vec::new(),
            graph_marker: Some(command_folder.join(GRAPH_IS_KEPT)),
            has_failed: false,
        })
    }

    pub fn feed(&mut self, piece: &[u8]) {
        self.reader.feed(piece, |address, note| self.records.push(Record::Noted(address, note)));
    }

    /// The launches' own syncs take these to the disk. What cannot be written is tried again next time.
    pub fn write(&mut self, journal: &Journal) {
        let written = if self.records.is_empty() { Ok(()) } else { self.appender.append(self.records.clone()) };
        match written {
            Ok(()) => self.records.clear(),
            Err(_) if self.has_failed => {}
            Err(error) => {
                self.has_failed = true;
                warn(format!("its results cannot be written ({error})"), journal);
            }
        }
        if let Some(marker) = self.graph_marker.take_if(|_| self.reader.is_walking) {
            let _ = files::create(&marker);
        }
    }
}
