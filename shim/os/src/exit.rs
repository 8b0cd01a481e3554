//! How a process ended.

use std::fmt;
use std::os::unix::process::ExitStatusExt as _;
use std::process::{ExitCode, ExitStatus};

use nix::sys::resource::{Resource, setrlimit};
use serde::{Deserialize, Serialize};

use crate::signal::Signal;

/// Journals store this type.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exit {
    pub code: Option<i32>,
    pub signal: Option<i32>,
}

impl Exit {
    pub fn code(code: i32) -> Self {
        Self { code: Some(code), signal: None }
    }

    pub fn signal(signal: Signal) -> Self {
        Self { code: None, signal: Some(signal as i32) }
    }

    pub fn is_success(self) -> bool {
        self.code == Some(0)
    }

    pub fn shell_code(self) -> Option<i32> {
        self.code.or(self.signal.map(|signal| signal.saturating_add(128)))
    }

    pub fn signal_name(self) -> Option<String> {
        let number = self.signal?;
        match Signal::try_from(number) {
            Ok(signal) => Some(signal.as_str().to_owned()),
            Err(_) => Some(format!("signal {number}")),
        }
    }

    /// Ends this process in the same way. A shell stops a script when its child died of Ctrl-C, but not when it
    /// merely exited.
    pub fn repeat(self) -> ExitCode {
        if let Some(signal) = self.signal {
            // A core dump of ours would overwrite the child's.
            let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
        let code = self.shell_code().and_then(|code| u8::try_from(code).ok());
        code.unwrap_or(1).into()
    }
}

impl From<ExitStatus> for Exit {
    fn from(status: ExitStatus) -> Self {
        Self { code: status.code(), signal: status.signal() }
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.code, self.signal_name()) {
            (Some(code), _) => write!(f, "exit code {code}"),
            (None, Some(signal)) => f.write_str(&signal),
            (None, None) => f.write_str("an unknown status"),
        }
    }
}
