//! Why a provider did not start, in words that Terraform will show to the user.
#![expect(clippy::disallowed_methods, reason = "no call is relayed once a start has failed")]

use std::io;
use std::path::{Path, PathBuf};

use journal::event::{StartCause, StartFailure};
use os::exit::Exit;
use os::platform::{self, go_platform};
use os::spawn;
use text::describe;

use super::program_file;
use crate::tls::TlsError;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// The lock file and the installed package do not allow a start.
    #[error(transparent)]
    Refused(Box<dyn std::error::Error + Send + Sync>),
    #[error("cannot run {}: {}", path.display(), spawn_reason(path, *cause, source))]
    Spawn { path: PathBuf, cause: StartCause, source: io::Error },
    #[error("the provider printed \"{0}\" instead of its handshake; nothing may write to stdout before it")]
    Output(String),
    #[error("the provider ended with {exit} before its handshake{}", after_colon(last_lines))]
    Exited { exit: Exit, last_lines: String },
    #[error("the provider speaks plugin protocol {0}, which this CLI does not; choose another version of the provider")]
    Protocol(u32),
    #[error("the provider offers no TLS certificate, though Terraform asks for one; choose a newer version of it")]
    NoCertificate,
    #[error("the provider printed no handshake within the 60 s that Terraform allows; give it more CPU or memory")]
    Timeout,
    #[error("the provider had printed no handshake when the time was up; give it more CPU, or a later --deadline")]
    TimeIsUp,
    #[error(
        "the provider is shut in, and was stopped for starting another program. If it is a script, name the program \
         behind it with --against"
    )]
    StartedAProgram,
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error(transparent)]
    Proxy(#[from] crate::api::ProxyError),
    #[error(transparent)]
    Replay(Box<dyn std::error::Error + Send + Sync>),
    #[error("cannot {step}")]
    System { step: &'static str, source: io::Error },
}

impl StartError {
    pub fn system(step: &'static str) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::System { step, source }
    }

    /// Looks at the file to tell apart the causes that share an error number.
    pub fn spawn(path: &Path, source: io::Error) -> Self {
        let cause = match source.kind() {
            _ if spawn::is_format_error(&source) && is_for_another_platform(path) => StartCause::OtherPlatform,
            _ if spawn::is_format_error(&source) => StartCause::NotAProgram,
            io::ErrorKind::PermissionDenied if platform::is_on_noexec_mount(path) => StartCause::NoexecMount,
            io::ErrorKind::PermissionDenied if path.is_file() => StartCause::NoRunBit,
            io::ErrorKind::NotFound if path.exists() => StartCause::MissingLoader,
            io::ErrorKind::ExecutableFileBusy => StartCause::FileBusy,
            _ => StartCause::Other,
        };
        Self::Spawn { path: path.to_owned(), cause, source }
    }

    pub fn to_failure(&self) -> StartFailure {
        let cause = match self {
            Self::Refused(_) => StartCause::Refused,
            Self::Spawn { cause, .. } => *cause,
            Self::Output(_) => StartCause::OutputBeforeHandshake,
            Self::Exited { last_lines, .. }
                if last_lines.contains("listen unix") && last_lines.contains("invalid argument") =>
            {
                StartCause::SocketPathTooLong
            }
            Self::Exited { .. } => StartCause::ExitedEarly,
            Self::Protocol(_) => StartCause::OldProtocol,
            Self::NoCertificate
            | Self::Timeout
            | Self::TimeIsUp
            | Self::StartedAProgram
            | Self::Tls(_)
            | Self::Proxy(_)
            | Self::Replay(_)
            | Self::System { .. } => StartCause::Other,
        };
        let message = if matches!(self, Self::Spawn { .. }) { self.to_string() } else { describe(self) };
        StartFailure { cause, message: text::clip(&message, 4096).into_owned() }
    }
}

/// Each starts with Go's wording, which is what people search for.
fn spawn_reason(path: &Path, cause: StartCause, error: &io::Error) -> String {
    match cause {
        StartCause::OtherPlatform => {
            let platform = program_file::platform(path).unwrap_or_default();
            format!(
                "exec format error: it is a program for another platform, {platform}, and this is {}",
                go_platform()
            )
        }
        StartCause::NotAProgram => "exec format error: the file is not a program, or not a whole one".to_owned(),
        StartCause::NoexecMount => "permission denied: its file system is mounted noexec".to_owned(),
        StartCause::NoRunBit => "permission denied: the file is not executable".to_owned(),
        StartCause::MissingLoader => format!("no such file or directory: {}", missing_interpreter(path)),
        StartCause::FileBusy => "text file busy: another process is still writing it".to_owned(),
        _ => error.to_string(),
    }
}

fn missing_interpreter(path: &Path) -> String {
    match program_file::interpreter(path) {
        Some(name) if name.ends_with('\r') => {
            format!("the script has CRLF line ends, so its interpreter {} is not found", name.trim_end())
        }
        Some(name) => format!("the file is there, but its loader or interpreter {name} is not"),
        None => "the file is there, but its loader or interpreter is not".to_owned(),
    }
}

fn is_for_another_platform(path: &Path) -> bool {
    program_file::platform(path).is_some_and(|platform| platform != go_platform())
}

fn after_colon(text: &str) -> String {
    if text.is_empty() { String::new() } else { format!(": {text}") }
}
