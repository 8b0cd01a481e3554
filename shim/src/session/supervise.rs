//! Runs a command as our child so that, to anyone who signals us, we are that command.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io;
use std::process::{Child, Command};
use std::sync::LazyLock;
use std::time::Duration;

use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::unistd::{Pid, getpgid, getpgrp};
use signal_hook::iterator::Signals;

use super::witness::{RELAYED, Witness};
use crate::journal::event::Exit;
use crate::platform::{self, Lifeline};

/// A signal to a group reaches its members one after another. By this time the witness has had its own.
pub const GROUP_DELIVERY: Duration = Duration::from_millis(25);

/// Read before our first handlers, which outlast the command that they were set for.
static IGNORED_AT_START: LazyLock<SigSet> =
    LazyLock::new(|| RELAYED.into_iter().filter(|&signal| platform::unix::is_ignored(signal)).collect());

#[derive(Debug, thiserror::Error)]
#[error("cannot run `{program}`{}", if source.kind() == io::ErrorKind::NotFound { ", which must be installed and on PATH" } else { "" })]
pub struct SpawnError {
    program: String,
    source: io::Error,
}

impl SpawnError {
    pub fn new(program: &OsStr, source: io::Error) -> Self {
        Self { program: program.to_string_lossy().into_owned(), source }
    }

    /// What a shell would exit with.
    pub fn exit(&self) -> Exit {
        Exit::code(if self.source.kind() == io::ErrorKind::NotFound { 127 } else { 126 })
    }
}

pub fn run(command: Command) -> Result<Exit, SpawnError> {
    Supervised::start(command)?.wait(|| {})
}

pub struct Supervised {
    program: OsString,
    child: Child,
    signals: Signals,
    _lifeline: Option<Lifeline>,
}

impl Supervised {
    /// The child is killed if we are.
    pub fn start(command: Command) -> Result<Self, SpawnError> {
        Self::start_by(command, |command| {
            let (child, lifeline) = platform::spawn_tied(command, |_| Ok(()))?;
            Ok((child, Some(lifeline)))
        })
    }

    /// The child lives on if we are killed.
    pub fn start_untied(command: Command) -> Result<Self, SpawnError> {
        Self::start_by(command, |command| Ok((command.spawn()?, None)))
    }

    fn start_by(
        mut command: Command,
        spawn: impl FnOnce(&mut Command) -> io::Result<(Child, Option<Lifeline>)>,
    ) -> Result<Self, SpawnError> {
        let program = command.get_program().to_owned();
        let failed = |source| SpawnError::new(&program, source);
        // An ignored signal is relayed too: a shell ignores interrupts for a background job, and Terraform does not.
        platform::unix::start_ignoring(&mut command, *IGNORED_AT_START);
        let caught = RELAYED.into_iter().chain([Signal::SIGCHLD]);
        let signals = Signals::new(caught.map(|signal| signal as i32)).map_err(failed)?;
        let (child, lifeline) = spawn(&mut command).map_err(failed)?;
        Ok(Self { program, child, signals, _lifeline: lifeline })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// `interrupted` is called as soon as a signal arrives that asks the CLI to stop.
    pub fn wait(mut self, interrupted: impl Fn()) -> Result<Exit, SpawnError> {
        let relayed = |number: i32| Signal::try_from(number).ok().filter(|signal| RELAYED.contains(signal));
        let mut witness = Witness::start();
        loop {
            if let Some(status) = self.child.try_wait().map_err(|source| SpawnError::new(&self.program, source))? {
                return Ok(status.into());
            }
            let mut arrived: BTreeSet<_> = self.signals.wait().filter_map(relayed).collect();
            if arrived.contains(&Signal::SIGINT) || arrived.contains(&Signal::SIGTERM) {
                interrupted();
            }
            if !arrived.is_empty() {
                std::thread::sleep(GROUP_DELIVERY);
                arrived.extend(self.signals.pending().filter_map(relayed));
            }
            for signal in arrived {
                relay(signal, &self.child, witness.as_mut());
            }
        }
    }
}

/// Passes on a signal that was sent to us alone. One that the child has had already must not be repeated: Terraform
/// takes a second interrupt as the order to quit without waiting for its state.
fn relay(signal: Signal, child: &Child, witness: Option<&mut Witness>) {
    let pid = Pid::from_raw(child.id().cast_signed());
    // With no witness to ask, an interrupt most likely came from the terminal, which signals the whole group.
    let sent_to_group = witness.and_then(|witness| witness.saw(signal)).unwrap_or(signal == Signal::SIGINT);
    if !sent_to_group || getpgid(Some(pid)) != Ok(getpgrp()) {
        let _ = kill(pid, signal);
    }
}

/// Ends as the child did. A shell stops a script when its child died of Ctrl-C, but not when it merely exited.
pub fn repeat(exit: Exit) -> std::process::ExitCode {
    if let Some(signal) = exit.signal {
        // A core dump of ours would overwrite the child's.
        let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
        let _ = signal_hook::low_level::emulate_default_handler(signal);
    }
    exit.shell_code().and_then(|code| u8::try_from(code).ok()).unwrap_or(1).into()
}
