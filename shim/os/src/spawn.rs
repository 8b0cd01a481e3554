//! Ways to start a program that the standard library does not offer on every platform.
#![expect(unsafe_code, reason = "these steps must run between fork and exec")]

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::process::CommandExt as _;
use std::process::{Child, Command};

use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::{SigHandler, SigSet, signal};

use crate::platform::{self, KillOnExit};
use crate::signal::RELAYED;

/// This program again, under the name from which it takes its role.
pub fn own_program_as(role: &str) -> io::Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg0(role);
    Ok(command)
}

/// Keeps the terminal's Ctrl-C, and any other signal to our group, from the command.
pub fn in_own_group(command: &mut Command) {
    command.process_group(0);
}

/// Like [`in_own_group`]. A command that then opens the terminal gets an error, where it would have been stopped.
pub fn in_own_session(command: &mut Command) {
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(|| Ok(nix::unistd::setsid().map(drop)?)) };
}

/// Replaces this process with the command, and so returns only if that fails.
pub fn replace_this_process(command: &mut Command) -> io::Error {
    command.exec()
}

/// Starts a child that is killed if this process is. Call it from the main thread.
pub fn tied(command: &mut Command) -> io::Result<(Child, KillOnExit)> {
    platform::spawn_tied(command, |_| Ok(()))
}

/// Like [`tied`], for a command with no arguments, which fails if its file is not a program. The standard library
/// would hand such a file (an HTML error page, say) to the shell.
pub fn tied_without_shell(command: &mut Command) -> io::Result<(Child, KillOnExit)> {
    platform::spawn_tied(command, exec_without_shell)
}

/// Starts the command with these signals ignored, although we have handlers for them.
pub(crate) fn with_signals_ignored(command: &mut Command, signals: SigSet) {
    let ignore = move || {
        for each in &signals {
            // SAFETY: this installs no handler.
            unsafe { signal(each, SigHandler::SigIgn) }?;
        }
        Ok(())
    };
    // SAFETY: the closure neither allocates nor locks.
    unsafe { command.pre_exec(ignore) };
}

/// Starts the command with the relayed signals blocked, so that none is fatal before it has set up its handlers.
pub fn with_signals_blocked(command: &mut Command) {
    let signals = SigSet::from_iter(RELAYED);
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(move || Ok(signals.thread_block()?)) };
}

/// The variables that the command will get.
pub fn environment_of(command: &Command) -> BTreeMap<OsString, OsString> {
    let mut environment: BTreeMap<_, _> = std::env::vars_os().collect();
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => environment.insert(name.to_owned(), value.to_owned()),
            None => environment.remove(name),
        };
    }
    environment
}

/// Whether the kernel refused a file as no program that it can run.
pub fn is_format_error(error: &io::Error) -> bool {
    error.raw_os_error() == Some(Errno::ENOEXEC as i32)
}

fn exec_without_shell(command: &mut Command) -> io::Result<()> {
    let program = CString::new(command.get_program().as_bytes())?;
    let mut variables = Vec::new();
    for (name, value) in environment_of(command) {
        variables.push(CString::new([name, value].join(OsStr::new("=")).as_bytes())?);
    }
    // Kept as numbers, because the closure must be `Send`.
    let mut addresses: Vec<usize> = variables.iter().map(|text| text.as_ptr().expose_provenance()).collect();
    addresses.push(0);
    let exec = move || {
        let _owned = &variables;
        let arguments = [program.as_ptr(), std::ptr::null()];
        // SAFETY: the closure owns the strings, and both arrays end in a null pointer.
        unsafe { libc::execve(program.as_ptr(), arguments.as_ptr(), addresses.as_ptr().cast()) };
        Err(io::Error::last_os_error())
    };
    // SAFETY: the closure neither allocates nor locks.
    unsafe { command.pre_exec(exec) };
    Ok(())
}
