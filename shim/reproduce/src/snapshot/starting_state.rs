//! The state with which a command begins. The CLI is asked for it, because it knows every backend.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Seek as _};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use os::signal::{self, Signal};
use os::{files, spawn};
use terraform::cli_config;

/// The user's command waits for us meanwhile.
const TIMEOUT: Duration = Duration::from_secs(30);
const LOOK_EVERY: Duration = Duration::from_millis(5);

#[derive(Debug, thiserror::Error)]
pub enum PullError {
    #[error("`state pull` failed")]
    Failed,
    #[error("`state pull` failed ({})", .0.kind())]
    Io(#[from] io::Error),
    #[error("`state pull` did not end within {} s", TIMEOUT.as_secs())]
    Timeout,
}

pub struct StateSource<'a> {
    pub directory: &'a Path,
    /// The value of `-state`.
    pub file: Option<&'a str>,
}

/// `buffer` is a path at which a file may be made for a moment.
pub fn read(cli: &OsStr, source: &StateSource, buffer: &Path) -> Result<String, PullError> {
    if let Some(path) = source.file {
        return Ok(files::read_text(&source.directory.join(path)).unwrap_or_default());
    }
    // Unlike a pipe, a file cannot be held open by a credential helper that the CLI leaves running.
    let mut output = files::private().read(true).create_new(true).open(buffer)?;
    std::fs::remove_file(buffer)?;
    let mut command = pull_command(cli, source.directory, output.try_clone()?)?;
    let (child, _tie) = spawn::tied(&mut command)?;
    wait(child)?;
    output.rewind()?;
    Ok(io::read_to_string(output)?.trim().to_owned())
}

fn pull_command(cli: &OsStr, directory: &Path, output: File) -> io::Result<Command> {
    let mut command = Command::new(std::path::absolute(cli)?);
    command.args(["state", "pull"]).current_dir(directory);
    spawn::in_own_group(&mut command);
    command.stdin(Stdio::null()).stdout(output).stderr(Stdio::null());
    cli_config::restore(&mut command);
    // The user's log and extra arguments are for the user's command.
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("TF_LOG") || name.starts_with("TF_CLI_ARGS")) {
            command.env_remove(name);
        }
    }
    Ok(command)
}

fn wait(mut child: Child) -> Result<(), PullError> {
    let deadline = Instant::now() + TIMEOUT;
    while Instant::now() < deadline {
        match child.try_wait()? {
            Some(status) if status.success() => return Ok(()),
            Some(_) => return Err(PullError::Failed),
            None => std::thread::sleep(LOOK_EVERY),
        }
    }
    // It takes no lock and changes nothing, so it is safe to kill.
    signal::send_to_group(child.id(), Signal::SIGKILL);
    child.wait()?;
    Err(PullError::Timeout)
}
