//! macOS, by means that any Unix has.

use std::ffi::{CStr, OsString};
use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::process::CommandExt as _;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use super::Usage;
use crate::clock::MILLISECOND;

/// `getrusage` counts in bytes here.
pub(crate) const MAX_RSS_UNIT: u64 = 1;
pub const OPENER: &str = "open";

/// A shell that kills the child when our end of its input closes. Dropping it cuts the tie.
pub struct KillOnExit(Option<Child>);

impl Drop for KillOnExit {
    fn drop(&mut self) {
        if let Some(shell) = &mut self.0 {
            let _ = shell.kill();
            let _ = shell.wait();
        }
    }
}

impl KillOnExit {
    /// For when the child has been reaped, and its id may become another's.
    pub fn release(self) {}
}

/// Starts a child that is killed if this process is. `last` may add a step that runs just before the exec.
pub(crate) fn spawn_tied(
    command: &mut Command,
    last: impl FnOnce(&mut Command) -> io::Result<()>,
) -> io::Result<(Child, KillOnExit)> {
    last(command)?;
    let child = command.spawn()?;
    let shell = Command::new("/bin/sh")
        .args(["-c", r#"read -r _; kill -KILL "$0""#, &child.id().to_string()])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn();
    Ok((child, KillOnExit(shell.ok())))
}

pub fn set_process_name(_name: &CStr) {}

pub(crate) fn widen_pipe(_pipe: BorrowedFd, _bytes: i32) {}

pub fn keep_freed_buffers() {}

pub fn is_on_noexec_mount(_path: &Path) -> bool {
    false
}

fn inspect<T>(pid: u32, wanted: ProcessRefreshKind, read: impl FnOnce(&Process) -> T) -> Option<T> {
    let pid = Pid::from_u32(pid);
    let mut system = System::new().ok()?;
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, wanted.without_tasks());
    system.process(pid).filter(|process| process.status() != ProcessStatus::Zombie).map(read)
}

pub fn usage(pid: u32) -> Option<Usage> {
    inspect(pid, ProcessRefreshKind::nothing().with_cpu().with_memory(), |process| Usage {
        cpu: process.accumulated_cpu_time() * MILLISECOND,
        rss_bytes: process.memory(),
        shared_bytes: 0,
    })
}

/// Tells a live process from any other that has had its id.
pub(crate) fn process_start(pid: u32) -> Option<String> {
    inspect(pid, ProcessRefreshKind::nothing(), |process| process.start_time().to_string())
}

pub fn command_line(pid: u32) -> Vec<OsString> {
    inspect(pid, ProcessRefreshKind::nothing().with_cmd(UpdateKind::Always), |process| process.cmd().to_vec())
        .unwrap_or_default()
}

/// Whether another process that we may look at was started with this path in one of its variables.
pub fn is_in_an_environment(path: &Path) -> bool {
    let Ok(mut system) = System::new() else { return false };
    let wanted = ProcessRefreshKind::nothing().with_environ(UpdateKind::Always).without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
    let finder = memchr::memmem::Finder::new(path.as_os_str().as_encoded_bytes());
    let others = system.processes().values().filter(|process| process.pid().as_u32() != std::process::id());
    others.flat_map(Process::environ).any(|variable| finder.find(variable.as_encoded_bytes()).is_some())
}

pub fn stderr_of(_pid: u32) -> Option<std::fs::File> {
    None
}

pub fn state_folder() -> Option<PathBuf> {
    Some(std::env::home_dir()?.join("Library/Application Support"))
}

/// The platform's folders in which Terraform looks for a local mirror of providers.
pub fn terraform_data_folders() -> Vec<PathBuf> {
    let folders = state_folder().into_iter().chain(["/Library/Application Support".into()]);
    folders.map(|folder| folder.join("io.terraform")).collect()
}

/// macOS has no file in memory that another process can open by a path.
pub(crate) mod memory_file {
    use std::fs::File;
    use std::io;
    use std::path::PathBuf;

    pub fn create() -> io::Result<File> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn path_for_others(_file: &File) -> io::Result<PathBuf> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn check(_file: &File) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn free_before(_file: &File, _offset: u64) {}

    pub fn forbid_growth(_file: &File) {}
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt as _;

    use super::*;

    #[test]
    fn the_child_dies_when_our_end_of_the_tie_closes() {
        let (mut child, mut tie) = spawn_tied(Command::new("sleep").arg("30"), |_| Ok(())).unwrap();
        drop(tie.0.as_mut().unwrap().stdin.take());
        assert_eq!(child.wait().unwrap().signal(), Some(9));
    }
}
