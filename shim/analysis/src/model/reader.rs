//! From a run's folder to its model, at once or as it grows.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use journal::event::Event;
use journal::ids::RunId;
use journal::{Loss, ReadError, Reader};
use os::{clock, files};

use super::Run;
use super::builder::RunBuilder;
use super::connections::connect;

/// How long the last journals of a run may take to close once its command has ended.
const CLOSING_TIME: Duration = Duration::from_millis(1500);

pub struct RunReader {
    folder: PathBuf,
    reader: Reader,
    builder: RunBuilder,
    /// Whether anything has been read that bears on addresses or on the calls of API requests.
    needs_connecting: bool,
}

impl RunReader {
    pub fn new(folder: &Path) -> Self {
        let mut builder = RunBuilder::default();
        builder.run.id = RunId(files::name(folder).to_owned());
        Self { folder: folder.to_owned(), reader: Reader::new(folder), builder, needs_connecting: false }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn catch_up(&mut self) -> Result<&Run, ReadError> {
        self.reader.read_on(|source, entry| {
            self.needs_connecting |= !matches!(entry.event, Event::Sample(_));
            self.builder.apply(source, entry);
        })?;
        self.builder.settle(&self.reader.live().collect::<Vec<_>>(), clock::now());
        Ok(&self.builder.run)
    }

    /// The run as it was last read, with addresses and the calls of API requests worked out.
    pub fn connected(&mut self) -> &Run {
        if std::mem::take(&mut self.needs_connecting) {
            connect(&mut self.builder.run);
        }
        &self.builder.run
    }

    /// Reads to the end, waiting a moment for journals that are about to close.
    pub fn finish(mut self) -> Result<Run, ReadError> {
        let deadline = Instant::now() + CLOSING_TIME;
        while is_closing(self.catch_up()?) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(5));
        }
        let mut run = self.builder.run;
        run.losses.extend(Loss::marked_in(&self.folder));
        let unreadable = self.reader.unreadable_lines();
        if unreadable > 0 {
            let reason = "lines of the journal are damaged, or from a newer tfshim".to_owned();
            run.losses.push(Loss { events: unreadable, reason });
        }
        connect(&mut run);
        Ok(run)
    }
}

fn is_closing(run: &Run) -> bool {
    let unnoticed_end = run.life.live && run.start.watched.as_ref().is_some_and(|terraform| !terraform.is_running());
    let orphaned = |launch| run.command_of(launch).is_some_and(|command| !command.life.live && !command.left_running);
    unnoticed_end || run.launches.iter().any(|launch| launch.life.live && orphaned(launch))
}

pub fn load(folder: &Path) -> Result<Run, ReadError> {
    RunReader::new(folder).finish()
}

/// Each event goes to the run, to a command and to a launch, and each of those takes what is its own.
#[cfg(feature = "fuzzing")]
pub fn from_one_journal<'a>(pieces: impl Iterator<Item = &'a [u8]>) -> Run {
    use journal::{Parser, Source};
    let mut parser = Parser::default();
    let mut builder = RunBuilder::default();
    for piece in pieces {
        parser.feed(piece, |entry| {
            for source in [Source::Run, Source::command(1), Source::launch(1)] {
                builder.apply(source, entry.clone());
            }
        });
    }
    builder.settle(&[], os::clock::Timestamp(0));
    connect(&mut builder.run);
    builder.run
}
