//! Calls that every Unix has and that no safe wrapper offers.
#![expect(unsafe_code, reason = "each block says why the operating system demands it")]

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr};
use std::io;
use std::os::fd::{AsFd, AsRawFd as _, BorrowedFd};
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::process::CommandExt as _;
use std::process::Command;

use nix::libc;
use nix::pty::Winsize;
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use nix::sys::socket::{setsockopt, sockopt::SndBuf};

/// Whether the signal is being ignored, as under `nohup`. A handler would end that for our children too.
pub fn is_ignored(signal: Signal) -> bool {
    // SAFETY: all zeroes is a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal as libc::c_int, std::ptr::null(), &raw mut current) == 0
            && current.sa_sigaction == libc::SIG_IGN
    }
}

/// Makes the signal harmless to this process. Unlike ignoring it, this is not inherited by a program that we start.
pub fn survive(signal: Signal) {
    if !is_ignored(signal) {
        let _ = signal_hook::flag::register(signal as i32, std::sync::Arc::default());
    }
}

/// Starts the command with these signals ignored, although we have handlers for them.
pub fn start_ignoring(command: &mut Command, signals: SigSet) {
    // SAFETY: the closure installs no handler, and neither allocates nor locks.
    unsafe {
        command.pre_exec(move || Ok(signals.iter().try_for_each(|each| signal(each, SigHandler::SigIgn).map(drop))?));
    }
}

/// Starts the command with these signals blocked, so that none is fatal before it has set up its handlers.
pub fn start_blocked(command: &mut Command, signals: SigSet) {
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe {
        command.pre_exec(move || Ok(signals.thread_block()?));
    }
}

/// Makes a command with no arguments fail with `ENOEXEC` if it is not a program. The standard library uses `execvp`,
/// which would hand such a file (an HTML error page, say) to the shell.
pub fn exec_without_shell(command: &mut Command) -> io::Result<()> {
    let mut environment: BTreeMap<_, _> = std::env::vars_os().collect();
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => environment.insert(name.to_owned(), value.to_owned()),
            None => environment.remove(name),
        };
    }
    let c_string = |parts: &[&OsStr]| CString::new(parts.join(OsStr::new("=")).as_bytes());
    let program = c_string(&[command.get_program()])?;
    let variables = environment.iter().map(|(name, value)| c_string(&[name, value])).collect::<Result<Vec<_>, _>>()?;
    let addresses: Vec<usize> = variables.iter().map(|text| text.as_ptr().expose_provenance()).chain([0]).collect();
    // SAFETY: the closure allocates nothing. It owns the strings, and both arrays end in a null pointer.
    unsafe {
        command.pre_exec(move || {
            let _owned = &variables;
            libc::execve(program.as_ptr(), [program.as_ptr(), std::ptr::null()].as_ptr(), addresses.as_ptr().cast());
            Err(io::Error::last_os_error())
        });
    }
    Ok(())
}

pub fn window_size(terminal: BorrowedFd) -> Option<Winsize> {
    let mut size = Winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: this request writes one `winsize` through the pointer.
    (unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCGWINSZ, &raw mut size) } == 0).then_some(size)
}

pub fn set_window_size(terminal: BorrowedFd, size: Winsize) {
    // SAFETY: this request reads one `winsize` through the pointer.
    unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCSWINSZ, &raw const size) };
}

/// Lets a whole HTTP/2 window wait in the kernel, which spares both ends most of their wake-ups on a large message.
pub fn widen_socket<S: AsFd>(socket: S) -> S {
    let _ = setsockopt(&socket, SndBuf, &(1024 * 1024));
    socket
}
