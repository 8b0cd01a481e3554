//! Runs a command as our child so that, to anyone who signals us, we are that command.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io;
use std::process::{Child, Command};
use std::sync::LazyLock;
use std::time::Duration;

use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{Pid, getpgid, getpgrp};
use signal_hook::iterator::Signals;

use crate::exit::Exit;
use crate::group_signals::GroupSignals;
use crate::platform::KillOnExit;
use crate::signal::{self, RELAYED};
use crate::spawn;

/// A signal to a group reaches its members one after another. By this time our helper has had its own.
pub const GROUP_DELIVERY: Duration = Duration::from_millis(25);

/// Read before our first handlers, which outlast the command that they were set for.
static IGNORED_AT_START: LazyLock<SigSet> =
    LazyLock::new(|| RELAYED.into_iter().filter(|&signal| signal::is_ignored(signal)).collect());

#[derive(Debug, thiserror::Error)]
#[error("cannot run `{program}`{}", remedy(source))]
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
    Supervised::start(command)?.wait(|| true, None)
}

pub struct Supervised {
    program: OsString,
    child: Child,
    signals: Signals,
    on_hangup: Option<Box<dyn Fn()>>,
    _tie: Option<KillOnExit>,
}

impl Supervised {
    /// The child is killed if we are.
    pub fn start(command: Command) -> Result<Self, SpawnError> {
        Self::start_by(command, |command| {
            let (child, tie) = spawn::tied(command)?;
            Ok((child, Some(tie)))
        })
    }

    /// The child lives on if we are killed.
    pub fn start_untied(command: Command) -> Result<Self, SpawnError> {
        Self::start_by(command, |command| Ok((command.spawn()?, None)))
    }

    /// Like [`Self::start_untied`], and the child lives through SIGHUP, at which `on_hangup` is called. Under `nohup`
    /// it never is.
    pub fn start_safe_from_hangup(mut command: Command, on_hangup: impl Fn() + 'static) -> Result<Self, SpawnError> {
        spawn::with_signals_ignored(&mut command, SigSet::from(Signal::SIGHUP));
        let mut started = Self::start_untied(command)?;
        if !IGNORED_AT_START.contains(Signal::SIGHUP) {
            started.on_hangup = Some(Box::new(on_hangup));
        }
        Ok(started)
    }

    fn start_by(
        mut command: Command,
        start: impl FnOnce(&mut Command) -> io::Result<(Child, Option<KillOnExit>)>,
    ) -> Result<Self, SpawnError> {
        let program = command.get_program().to_owned();
        let failed = |source| SpawnError::new(&program, source);
        // An ignored signal is relayed too: a shell ignores interrupts for a background job, and Terraform does not.
        spawn::with_signals_ignored(&mut command, *IGNORED_AT_START);
        let caught = RELAYED.into_iter().chain([Signal::SIGCHLD]);
        let signals = Signals::new(caught.map(|signal| signal as i32)).map_err(failed)?;
        let (child, tie) = start(&mut command).map_err(failed)?;
        Ok(Self { program, child, signals, on_hangup: None, _tie: tie })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// `may_interrupt` is asked as soon as SIGINT or SIGTERM arrives, and can keep it from being passed on.
    /// `has_just_had_one` is for a child that shows when it gets an interrupt of its own, and may wait for that.
    pub fn wait(
        mut self,
        may_interrupt: impl Fn() -> bool,
        mut has_just_had_one: Option<&dyn Fn() -> bool>,
    ) -> Result<Exit, SpawnError> {
        let mut group = GroupSignals::start();
        loop {
            if let Some(status) = self.child.try_wait().map_err(|source| SpawnError::new(&self.program, source))? {
                return Ok(status.into());
            }
            let mut arrived: BTreeSet<_> = self.signals.wait().filter_map(relayed).collect();
            if arrived.iter().any(is_interrupt) && !may_interrupt() {
                arrived.retain(|signal| !is_interrupt(signal));
            }
            if !arrived.is_empty() {
                std::thread::sleep(GROUP_DELIVERY);
                arrived.extend(self.signals.pending().filter_map(relayed));
            }
            if let Some(on_hangup) = &self.on_hangup
                && arrived.remove(&Signal::SIGHUP)
            {
                on_hangup();
            }
            // Only the first interrupt must not be doubled. A later one is an order to quit either way.
            let has_had_one = has_just_had_one.take_if(|_| arrived.iter().any(is_interrupt));
            arrived.retain(|&signal| !self.came_through_group(signal, group.as_mut()));
            if let Some(has_had_one) = has_had_one
                && arrived.iter().any(is_interrupt)
            {
                let is_acknowledged = has_had_one();
                // A tfshim in front of us may have passed on its own copy meanwhile.
                arrived.extend(self.signals.pending().filter_map(relayed));
                arrived.retain(|&signal| {
                    let came_late = group.as_mut().and_then(|group| group.has_had(signal)) == Some(true);
                    !(came_late && self.is_in_our_group() || is_acknowledged && is_interrupt(&signal))
                });
            }
            arrived.into_iter().for_each(|signal| signal::send(self.child.id(), signal));
        }
    }

    /// A signal that the child has had must not be repeated: Terraform takes a second interrupt as the order to quit
    /// without waiting for its state.
    fn came_through_group(&self, signal: Signal, group: Option<&mut GroupSignals>) -> bool {
        // With no helper to ask, an interrupt most likely came from the terminal, which signals the whole group.
        let sent_to_group = group.and_then(|group| group.has_had(signal)).unwrap_or(signal == Signal::SIGINT);
        tracing::debug!(%signal, sent_to_group, "a signal arrived");
        sent_to_group && self.is_in_our_group()
    }

    fn is_in_our_group(&self) -> bool {
        getpgid(Some(Pid::from_raw(self.child.id().cast_signed()))) == Ok(getpgrp())
    }
}

fn relayed(number: i32) -> Option<Signal> {
    Signal::try_from(number).ok().filter(|signal| RELAYED.contains(signal))
}

fn is_interrupt(signal: &Signal) -> bool {
    matches!(signal, Signal::SIGINT | Signal::SIGTERM)
}

fn remedy(error: &io::Error) -> &'static str {
    if error.kind() == io::ErrorKind::NotFound { ", which must be installed and on PATH" } else { "" }
}
