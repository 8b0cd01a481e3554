//! Stands in the CLI's output, and records which resources it names.

use std::fs::{File, OpenOptions};
use std::io::{self, IsTerminal as _};
use std::os::fd::{AsFd as _, OwnedFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use nix::sys::stat::Mode;
use nix::sys::termios::{self, OutputFlags, SetArg};
use signal_hook::iterator::{Handle, Signals};

use super::forwarder::Forwarder;
use super::running_cli::RunningCli;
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
/// What the CLI can still print if every process of ours is killed. Linux allows no more by default.
const PIPE_BYTES: i32 = 1024 * 1024;

pub struct OutputTap {
    pump: Pump<OutputReader>,
    source: OwnedFd,
    resizing: Option<Handle>,
}

impl OutputTap {
    /// The CLI gets a terminal of the same size if our output is one, and otherwise a pipe made in `folder`.
    pub fn attach(command: &mut Command, folder: &Path, journal: &Journal, key: TokenKey) -> io::Result<Self> {
        let is_terminal = io::stdout().is_terminal();
        let (source, theirs) = if is_terminal { open_terminal()? } else { open_unbreakable_pipe(folder)? };
        let resizing = if is_terminal { Some(follow_size(theirs.try_clone()?)?) } else { None };
        // Where both streams go to one place, they must keep their order.
        let errors = if shares_destination() { Some(theirs.try_clone()?) } else { None };

        let cli = RunningCli::in_folder(folder);
        let reader = OutputReader {
            journal: journal.clone(),
            key,
            forwarder: Forwarder::new(cli.clone()),
            cli: Some(cli),
            lines: Some(progress::Reader::default()),
            at_prompt: false,
            late: false,
        };
        let pump = Pump::start(source.try_clone()?, GATHER, reader)?;
        command.stdout(theirs);
        if let Some(errors) = errors {
            command.stderr(errors);
        }
        Ok(Self { pump, source, resizing })
    }

    /// Another handle on the end that we read.
    pub fn source(&self) -> io::Result<OwnedFd> {
        self.source.try_clone()
    }

    /// Says whether the reader of our own output left before the end.
    pub fn finish(self) -> bool {
        let reader = self.pump.finish();
        if let Some(resizing) = self.resizing {
            resizing.close();
        }
        reader.is_some_and(|reader| reader.forwarder.reader_has_left())
    }
}

fn shares_destination() -> bool {
    let place = |stream| nix::sys::stat::fstat(stream).map(|file| (file.st_dev, file.st_ino));
    place(io::stdout().as_fd()) == place(io::stderr().as_fd())
}

/// The CLI's end is open for reading too. So the pipe always has a reader, and no death of ours can cause SIGPIPE.
fn open_unbreakable_pipe(folder: &Path) -> io::Result<(OwnedFd, OwnedFd)> {
    let path = folder.join("output");
    nix::unistd::mkfifo(&path, Mode::S_IRUSR | Mode::S_IWUSR)?;
    let theirs = OpenOptions::new().read(true).write(true).open(&path)?;
    let ours = File::open(&path)?;
    std::fs::remove_file(path)?;
    platform::widen_pipe(ours.as_fd(), PIPE_BYTES);
    Ok((ours.into(), theirs.into()))
}

/// A write to a terminal whose other end has gone fails, which the CLI ignores.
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

struct OutputReader {
    journal: Journal,
    key: TokenKey,
    forwarder: Forwarder,
    /// Taken at the first line about a resource.
    cli: Option<RunningCli>,
    /// Absent after a panic in it.
    lines: Option<progress::Reader>,
    at_prompt: bool,
    late: bool,
}

impl OutputReader {
    fn read(&mut self, bytes: &[u8]) {
        let Some(lines) = &mut self.lines else { return };
        lines.feed(bytes, |line| {
            // A launch has usually said so already, but `terraform_data` needs no launch.
            if let Some(cli) = self.cli.take() {
                cli.note_config_is_read();
            }
            let id = line.id.as_ref().map(|id| self.key.token(id.as_bytes()));
            self.journal.record(Event::Progress(Box::new(Progress { id, late: self.late, ..line })));
        });
        if lines.is_at_prompt() != self.at_prompt {
            self.at_prompt = !self.at_prompt;
            self.journal.record(Event::Prompt { waiting: self.at_prompt });
        }
    }
}

impl pump::Sink for OutputReader {
    fn take(&mut self, bytes: &[u8]) {
        if catch_unwind(AssertUnwindSafe(|| self.read(bytes))).is_err() {
            self.journal.lose("a bug in tfshim's reader of Terraform's output");
            self.lines = None;
        }
        let started = clock::now();
        self.forwarder.take(bytes);
        self.late |= clock::now() - started > SLOW_WRITE;
    }
}
