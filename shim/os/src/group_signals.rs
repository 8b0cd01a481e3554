//! Tells a signal to our process group from one to us alone, with a helper process that is in the group.
//!
//! A signal does not say which of the two it was. But nobody knows the helper's id, so a signal that it got too was
//! sent to the group.

use std::collections::HashMap;
use std::io::{self, Read as _, Write as _};
use std::process::{Child, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::sys::signal::{SigSet, Signal};

use crate::signal::RELAYED;
use crate::{platform, spawn};

pub const ROLE: &str = "group-signals";

pub struct GroupSignals(Child);

impl GroupSignals {
    pub fn start() -> Option<Self> {
        let mut command = spawn::own_program_as(ROLE).ok()?;
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        spawn::with_signals_blocked(&mut command);
        command.spawn().ok().map(Self)
    }

    /// Whether the group has had this signal since we last asked. `None` if the helper has gone.
    pub fn has_had(&mut self, signal: Signal) -> Option<bool> {
        let mut answer = [0];
        self.0.stdin.as_mut()?.write_all(&[signal as u8]).ok()?;
        self.0.stdout.as_mut()?.read_exact(&mut answer).ok()?;
        Some(answer == [1])
    }
}

impl Drop for GroupSignals {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The helper's own side. It answers until its parent closes the pipe.
pub fn serve() -> io::Result<()> {
    platform::set_process_name(c"group-signals");
    let mut has_arrived = HashMap::new();
    for signal in RELAYED {
        let flag = Arc::new(AtomicBool::new(false));
        signal_hook::flag::register(signal as i32, flag.clone())?;
        has_arrived.insert(signal as u8, flag);
    }
    SigSet::from_iter(RELAYED).thread_unblock()?;
    for asked in io::stdin().lock().bytes() {
        let answer = has_arrived.get(&asked?).is_some_and(|flag| flag.swap(false, Ordering::SeqCst));
        io::stdout().write_all(&[u8::from(answer)])?;
        io::stdout().flush()?;
    }
    Ok(())
}
