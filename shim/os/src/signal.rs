//! Sending signals, and waiting for them.

use std::io;
use std::sync::Arc;

use nix::libc;
pub use nix::sys::signal::Signal;
use nix::sys::signal::{kill, killpg};
use nix::unistd::Pid;
use tokio::signal::unix::SignalKind;

/// The signals that would end us, apart from SIGKILL and those that report a fault of our own.
pub const RELAYED: [Signal; 12] = [
    Signal::SIGINT,
    Signal::SIGTERM,
    Signal::SIGHUP,
    Signal::SIGQUIT,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGABRT,
    Signal::SIGALRM,
    Signal::SIGVTALRM,
    Signal::SIGPROF,
    Signal::SIGIO,
    Signal::SIGXCPU,
];

/// A process that has already gone is no error.
pub fn send(pid: u32, signal: Signal) {
    tracing::debug!(pid, %signal, "sending a signal");
    let _ = kill(Pid::from_raw(pid.cast_signed()), signal);
}

/// Also kills the rest of its group, if it has made one of its own.
pub fn kill_with_own_group(pid: u32) {
    let process = Pid::from_raw(pid.cast_signed());
    if nix::unistd::getpgid(Some(process)) == Ok(process) {
        send_to_group(pid, Signal::SIGKILL);
    }
    send(pid, Signal::SIGKILL);
}

pub fn send_to_group(leader: u32, signal: Signal) {
    let _ = killpg(Pid::from_raw(leader.cast_signed()), signal);
}

/// Whether the signal is being ignored, as under `nohup`. A handler would end that for our children too.
#[expect(unsafe_code, reason = "no safe wrapper reads a signal's action without changing it")]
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
        let _ = signal_hook::flag::register(signal as i32, Arc::default());
    }
}

/// The arrivals of one signal, which from now on no longer ends this process. Needs a runtime.
pub struct Arrivals(tokio::signal::unix::Signal);

impl Arrivals {
    pub fn of(signal: Signal) -> io::Result<Self> {
        tokio::signal::unix::signal(SignalKind::from_raw(signal as i32)).map(Self)
    }

    pub async fn next(&mut self) -> Option<()> {
        self.0.recv().await
    }
}
