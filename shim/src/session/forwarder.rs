//! Writes the CLI's output to our own, and stops the CLI gently once nobody reads that.
//!
//! Without us the CLI would die of SIGPIPE at the line that it could not print, before the work that the line
//! announces. We learn of it a moment later, when that work has begun, so the same death would lose state.

use std::io;

use os::pipe::{self, Stream};
use os::supervise::GROUP_DELIVERY;

use super::running_cli::RunningCli;
use crate::messages::say;

/// What both CLIs print at their first interrupt, without and with `-json`. A value or a provisioner's output that has
/// these words has something before them.
const INTERRUPT_WORDS: [&str; 2] = ["\nInterrupt received.", r#""@message":"\nInterrupt received."#];

pub struct Forwarder {
    cli: RunningCli,
    stream: Stream,
    reader_has_left: bool,
}

impl Forwarder {
    pub fn new(cli: RunningCli, stream: Stream) -> Self {
        Self { cli, stream, reader_has_left: false }
    }

    pub fn reader_has_left(&self) -> bool {
        self.reader_has_left
    }
}

impl pipe::Sink for Forwarder {
    fn take(&mut self, bytes: &[u8]) {
        if self.reader_has_left {
            return;
        }
        if INTERRUPT_WORDS.iter().any(|words| memchr::memmem::find(bytes, words.as_bytes()).is_some()) {
            self.cli.note_acknowledgement();
        }
        if self.stream.write(bytes).is_err_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            self.reader_has_left = true;
            // The reader may have died of a Ctrl-C that is still on its way to us and to the CLI.
            std::thread::sleep(GROUP_DELIVERY);
            self.cli.ask_to_stop();
            say("the reader of the output went away, so the command is asked to finish what it has begun and to save \
                 its state. Let it end: Ctrl-C would now make it quit at once");
        }
    }
}
