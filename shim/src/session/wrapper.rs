//! The role of `terraform` and `tofu` on the `PATH` of a script that runs under `tfshim run`.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::Path;
use std::process::Command;

use os::environment::text_variable;
use os::exit::Exit;
use os::supervise::SpawnError;
use os::{files, spawn};
use protocol::cli::Cli;
use text::token::fingerprint;

use super::real_cli::{SESSION, find_real, is_ours, search_path};
use super::{ACTIVE_COMMAND, Session, WRAPPERS, command, remove_from_path};

/// Makes the links, and puts them first on the command's `PATH`.
pub fn offer(session: &Session, scratch: &Path, command: &mut Command) -> io::Result<()> {
    let folder = scratch.join(WRAPPERS);
    files::create_folder(&folder)?;
    files::replace(&folder.join(SESSION), &serde_json::to_vec(session)?)?;
    // Wrappers choose a CLI by which one they find, so only those that exist get a link.
    for cli in Cli::ALL.into_iter().filter(|cli| find_real(cli.program().as_ref()).is_some()) {
        files::link_to_own_program(&folder.join(cli.program()))?;
    }
    command.env("PATH", std::env::join_paths([folder].into_iter().chain(search_path())).map_err(io::Error::other)?);
    Ok(())
}

/// The real CLI's command, marked so that [`run`] can tell if it is asked for the very same again.
pub fn real_command(program: &OsStr, arguments: &[OsString]) -> Result<Command, SpawnError> {
    let real = find_real(program).ok_or_else(|| SpawnError::new(program, io::ErrorKind::NotFound.into()))?;
    let mut command = Command::new(real);
    command.args(arguments).env(ACTIVE_COMMAND, digest(arguments));
    Ok(command)
}

fn digest(arguments: &[OsString]) -> String {
    fingerprint(format!("{:?} {arguments:?}", std::env::current_dir().ok()), 8)
}

pub fn run(cli: Cli, link: &Path, arguments: &[OsString]) -> Result<Exit, SpawnError> {
    os::platform::set_process_name(c"tfshim");
    let mut command = real_command(cli.program().as_ref(), arguments)?;
    let mut folders = search_path();
    if let Some(own_folder) = link.parent() {
        folders.insert(0, own_folder.to_owned());
    }
    let Some(folder) = folders.into_iter().find(|folder| folder.is_absolute() && is_ours(folder)) else {
        return Err(become_command(command));
    };
    let session = std::fs::read(folder.join(SESSION)).ok().and_then(|text| serde_json::from_slice(&text).ok());
    match session {
        Some(session) if text_variable(ACTIVE_COMMAND) != Some(digest(arguments)) => {
            command::trace(&session, cli, command)
        }
        // A version manager's `terraform` looked for the next one on PATH and found us. Step out of its way.
        _ => {
            remove_from_path(&mut command, &folder);
            Err(become_command(command))
        }
    }
}

/// With nothing to record, no process of ours should stand between the CLI and its caller.
fn become_command(mut command: Command) -> SpawnError {
    let error = spawn::replace_this_process(&mut command);
    SpawnError::new(command.get_program(), error)
}
