//! A process whose only job is to be in our process group.
//!
//! A signal does not say whether it was sent to one process or to its group. But nobody knows the witness's id, so a
//! signal that it got too was sent to the group.

use std::io::{self, Read as _, Write as _};
use std::os::unix::process::CommandExt as _;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::sys::signal::{SigSet, Signal};

use crate::platform;

pub const ROLE: &str = "signal-witness";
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

pub struct Witness(Child);

impl Witness {
    pub fn start() -> Option<Self> {
        let mut command = Command::new(std::env::current_exe().ok()?);
        command.arg0(ROLE).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        platform::unix::start_blocked(&mut command, SigSet::from_iter(RELAYED));
        command.spawn().ok().map(Self)
    }

    /// Whether it has had this signal since it was last asked.
    pub fn saw(&mut self, signal: Signal) -> Option<bool> {
        let mut answer = [0];
        self.0.stdin.as_mut()?.write_all(&[signal as u8]).ok()?;
        self.0.stdout.as_mut()?.read_exact(&mut answer).ok()?;
        Some(answer == [1])
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Answers until its parent closes the pipe.
pub fn serve() -> io::Result<()> {
    platform::set_process_name(c"signal-witness");
    let seen = RELAYED.map(|signal| (signal, Arc::new(AtomicBool::new(false))));
    for (signal, flag) in &seen {
        signal_hook::flag::register(*signal as i32, flag.clone())?;
    }
    SigSet::from_iter(RELAYED).thread_unblock()?;
    for asked in io::stdin().lock().bytes() {
        let asked = asked?;
        let saw = seen.iter().any(|(signal, flag)| *signal as u8 == asked && flag.swap(false, Ordering::SeqCst));
        io::stdout().write_all(&[u8::from(saw)])?;
        io::stdout().flush()?;
    }
    Ok(())
}
