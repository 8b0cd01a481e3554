//! Passes the CLI's output on unchanged, and records which resources it names.

use std::io::{self, IsTerminal as _};
use std::ops::ControlFlow;
use std::os::fd::{AsFd as _, OwnedFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::termios::{self, OutputFlags, SetArg};
use signal_hook::iterator::{Handle, Signals};

use crate::base::clock::{self, MILLISECOND, Micros};
use crate::base::pump::{self, Pump};
use crate::base::token::TokenKey;
use crate::journal::Journal;
use crate::journal::event::{Event, Progress};
use crate::platform;
use crate::terraform::progress;

/// Too short to see, and long enough to pass on many lines at once.
const GATHER: Duration = Duration::from_millis(5);
/// After a write that took this long, the next lines were printed some time before we read them.
const SLOW_WRITE: Micros = 200 * MILLISECOND;

pub struct OutputTap {
    pump: Pump<Passer>,
    resizing: Option<Handle>,
}

impl OutputTap {
    /// The CLI gets a terminal of the same size if our output is one, and otherwise a pipe.
    pub fn attach(command: &mut Command, journal: &Journal, key: TokenKey) -> io::Result<Self> {
        let (ours, theirs, resizing) = if io::stdout().is_terminal() {
            let (ours, theirs) = open_terminal()?;
            let resizing = follow_size(theirs.try_clone()?)?;
            (ours, theirs, Some(resizing))
        } else {
            let (ours, theirs) = io::pipe()?;
            platform::widen_pipe(ours.as_fd());
            (ours.into(), theirs.into(), None)
        };
        // Where both streams go to one place, they must keep their order.
        let errors = shares_destination().then(|| theirs.try_clone()).transpose()?;
        let passer = Passer {
            journal: journal.clone(),
            key,
            reader: Some(progress::Reader::default()),
            at_prompt: false,
            late: false,
        };
        let pump = Pump::start(ours, GATHER, passer)?;
        command.stdout(theirs);
        errors.map(|errors| command.stderr(errors));
        Ok(Self { pump, resizing })
    }

    pub fn finish(self) {
        self.pump.finish();
        self.resizing.iter().for_each(Handle::close);
    }
}

fn shares_destination() -> bool {
    let place = |stream| nix::sys::stat::fstat(stream).map(|file| (file.st_dev, file.st_ino));
    place(io::stdout().as_fd()) == place(io::stderr().as_fd())
}

fn open_terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    let opened = nix::pty::openpty(platform::unix::window_size(io::stdout().as_fd()).as_ref(), None)?;
    // The real terminal turns line ends into what it needs.
    let mut settings = termios::tcgetattr(&opened.slave)?;
    settings.output_flags.remove(OutputFlags::OPOST);
    termios::tcsetattr(&opened.slave, SetArg::TCSANOW, &settings)?;
    // The copies, unlike the originals, are closed on exec.
    Ok((opened.master.try_clone()?, opened.slave.try_clone()?))
}

fn follow_size(terminal: OwnedFd) -> io::Result<Handle> {
    let mut resizes = Signals::new([signal_hook::consts::SIGWINCH])?;
    let handle = resizes.handle();
    std::thread::Builder::new().name("resize".into()).spawn(move || {
        for size in resizes.forever().filter_map(|_| platform::unix::window_size(io::stdout().as_fd())) {
            platform::unix::set_window_size(terminal.as_fd(), size);
        }
    })?;
    Ok(handle)
}

struct Passer {
    journal: Journal,
    key: TokenKey,
    reader: Option<progress::Reader>,
    at_prompt: bool,
    late: bool,
}

impl Passer {
    fn read(&mut self, bytes: &[u8]) {
        let Some(reader) = &mut self.reader else { return };
        reader.feed(bytes, |line| {
            let id = line.id.as_ref().map(|id| self.key.token(id.as_bytes()));
            self.journal.record(Event::Progress(Box::new(Progress { id, late: self.late, ..line })));
        });
        if std::mem::replace(&mut self.at_prompt, reader.is_at_prompt()) != self.at_prompt {
            self.journal.record(Event::Prompt { waiting: self.at_prompt });
        }
    }
}

impl pump::Sink for Passer {
    fn take(&mut self, bytes: &[u8]) -> ControlFlow<()> {
        if catch_unwind(AssertUnwindSafe(|| self.read(bytes))).is_err() {
            self.journal.lose("a bug in tfshim's reader of Terraform's output");
            self.reader = None;
        }
        let started = clock::now();
        let written = pump::write_all(io::stdout().as_fd(), bytes);
        self.late |= clock::now() - started > SLOW_WRITE;
        // Only a reader that has left breaks the CLI's pipe, as it would have without us.
        if written == Err(Errno::EPIPE) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}
