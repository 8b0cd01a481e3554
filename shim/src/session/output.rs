//! Stands in the CLI's output, and records which resources it names.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use journal::Journal;
use journal::event::{Event, ProgressLine, Work};
use os::child_output::ChildOutput;
use os::clock::{self, MILLISECOND, Micros};
use os::pipe::{self, ReaderThread, Stream};
use terraform::override_warning::WarningFilter;
use terraform::progress::{self, Progress, Stage};
use text::token::TokenKey;

use super::forwarder::Forwarder;
use super::running_cli::RunningCli;

/// Too short to see, and long enough to pass on many lines at once.
const GATHER: Duration = Duration::from_millis(5);
/// After a write that took this long, the next lines were printed some time before we read them.
const SLOW_WRITE: Micros = 200 * MILLISECOND;

pub struct OutputWatcher {
    pub stream: Stream,
    thread: ReaderThread<OutputReader>,
    output: ChildOutput,
}

impl OutputWatcher {
    /// The command is changed only if this succeeds. `folder` is its temporary one.
    pub fn attach(
        command: &mut Command,
        stream: Stream,
        folder: &Path,
        journal: &Journal,
        key: TokenKey,
        warning: WarningFilter,
    ) -> io::Result<Self> {
        let (output, streams) = ChildOutput::open(stream, folder)?;
        let cli = RunningCli::in_folder(folder);
        let reader = OutputReader {
            journal: journal.clone(),
            key,
            warning,
            forwarder: Forwarder::new(cli.clone(), stream),
            cli: Some(cli),
            lines: Some(progress::Reader::default()),
            at_prompt: false,
            late: false,
        };
        let thread = ReaderThread::start(output.source()?, GATHER, reader)?;
        streams.give_to(command);
        Ok(Self { stream, thread, output })
    }

    /// Another handle on the end that we read.
    pub fn source(&self) -> io::Result<pipe::ReadEnd> {
        self.output.source()
    }

    /// Says whether the reader of our own output left before the end.
    pub fn finish(self) -> bool {
        self.thread.finish().is_some_and(|reader| reader.forwarder.reader_has_left())
    }
}

struct OutputReader {
    journal: Journal,
    key: TokenKey,
    warning: WarningFilter,
    forwarder: Forwarder,
    /// Taken at the first line about a create or a delete.
    cli: Option<RunningCli>,
    /// Absent after a panic in it.
    lines: Option<progress::Reader>,
    at_prompt: bool,
    late: bool,
}

impl OutputReader {
    fn read(&mut self, bytes: &[u8]) {
        let Some(lines) = &mut self.lines else { return };
        lines.feed(bytes, |Progress { address, type_name, work, stage, id }| {
            // A provisioner may follow. A launch has usually said so already, but `terraform_data` needs no launch.
            if matches!(work, Work::Create | Work::Delete)
                && let Some(cli) = self.cli.take()
            {
                cli.note_config_is_read();
            }
            if stage != Stage::Going {
                let id = id.map(|id| self.key.token(id.as_bytes()));
                let line = ProgressLine { address, type_name, work, done: stage == Stage::Done, id, late: self.late };
                self.journal.record(Event::Progress(Box::new(line)));
            } else if !self.late {
                self.journal.record(Event::StillGoing(address, work));
            }
        });
        if lines.is_at_prompt() != self.at_prompt {
            self.at_prompt = !self.at_prompt;
            self.journal.record(Event::Prompt { waiting: self.at_prompt });
        }
    }
}

impl pipe::Sink for OutputReader {
    fn take(&mut self, bytes: &[u8]) {
        if catch_unwind(AssertUnwindSafe(|| self.read(bytes))).is_err() {
            self.journal.lose("a bug in tfshim's reader of Terraform's output");
            self.lines = None;
        }
        let started = clock::now();
        self.forwarder.take(&self.warning.apply(bytes));
        self.late |= clock::now() - started > SLOW_WRITE;
    }
}
