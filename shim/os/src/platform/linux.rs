//! Linux: `/proc`, `prctl` and the XDG folders.

use std::ffi::{CStr, OsString};
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStringExt as _;
use std::os::unix::process::CommandExt as _;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::{fs, io};

use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::{getpid, getppid};
use procfs::process::{Stat, StatM};
use procfs::sys::kernel::random::boot_id;
use procfs::{FromRead as _, page_size, ticks_per_second};

use super::Usage;
use crate::clock::SECOND;
use crate::environment::variable;

/// `getrusage` counts in KiB here.
pub(crate) const MAX_RSS_UNIT: u64 = 1024;
pub const OPENER: &str = "xdg-open";

/// The kernel holds the tie, so there is nothing to keep.
pub struct KillOnExit;

impl KillOnExit {
    /// For when the child has been reaped, and its id may become another's.
    pub fn release(self) {}
}

/// Starts a child that is killed if this process is. The tie is to the calling thread, so call it from the main one.
/// `last` may add a step that runs after the tie is made.
pub(crate) fn spawn_tied(
    command: &mut Command,
    last: impl FnOnce(&mut Command) -> io::Result<()>,
) -> io::Result<(Child, KillOnExit)> {
    let parent = getpid();
    let tie = move || {
        prctl::set_pdeathsig(Signal::SIGKILL)?;
        if getppid() == parent { Ok(()) } else { Err(io::ErrorKind::Interrupted.into()) }
    };
    #[expect(unsafe_code, reason = "the tie must be made between fork and exec")]
    // SAFETY: the closure makes two system calls, and neither allocates nor locks.
    unsafe {
        command.pre_exec(tie);
    }
    last(command)?;
    Ok((command.spawn()?, KillOnExit))
}

/// Sets the name that `killall` goes by, so that it does not signal both a process and one that stands in for it.
pub fn set_process_name(name: &CStr) {
    let _ = prctl::set_name(name);
}

/// Lets a writer go on while the reader gathers its output.
pub(crate) fn widen_pipe(pipe: BorrowedFd, bytes: i32) {
    let _ = fcntl(pipe, FcntlArg::F_SETPIPE_SZ(bytes));
}

pub fn is_on_noexec_mount(path: &Path) -> bool {
    statvfs(path).is_ok_and(|mount| mount.flags().contains(FsFlags::ST_NOEXEC))
}

/// Absent once the process has ended.
fn live_stat(pid: u32) -> Option<Stat> {
    Stat::from_file(format!("/proc/{pid}/stat")).ok().filter(|stat| !matches!(stat.state, 'Z' | 'X'))
}

pub fn usage(pid: u32) -> Option<Usage> {
    let stat = live_stat(pid)?;
    // Of the process, and of the children that it has waited for.
    let ticks = stat.utime + stat.stime + (stat.cutime + stat.cstime).unsigned_abs();
    let pages = StatM::from_file(format!("/proc/{pid}/statm")).ok()?;
    Some(Usage {
        cpu: (ticks * SECOND).checked_div(ticks_per_second())?,
        rss_bytes: pages.resident * page_size(),
        shared_bytes: pages.shared * page_size(),
    })
}

/// Tells a live process from any other that has had its id.
pub(crate) fn process_start(pid: u32) -> Option<String> {
    Some(format!("{} {}", boot_id().unwrap_or_default().trim(), live_stat(pid)?.starttime))
}

pub fn command_line(pid: u32) -> Vec<OsString> {
    let content = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    let Some(words) = content.strip_suffix(&[0]) else { return Vec::new() };
    words.split(|&byte| byte == 0).map(|word| OsString::from_vec(word.to_vec())).collect()
}

/// Writing to it never waits. Absent for a socket, and for a file unless the system lets us share the process's handle.
pub fn stderr_of(pid: u32) -> Option<fs::File> {
    use std::os::unix::fs::OpenOptionsExt as _;

    use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
    let path = PathBuf::from(format!("/proc/{pid}/fd/2"));
    if path.is_file() {
        // With a position of its own, the process would write over our line.
        let process = pidfd_open(Pid::from_raw(pid.cast_signed())?, PidfdFlags::empty()).ok()?;
        return pidfd_getfd(process, 2, PidfdGetfdFlags::empty()).ok().map(fs::File::from);
    }
    let flags = nix::fcntl::OFlag::O_NONBLOCK | nix::fcntl::OFlag::O_NOCTTY;
    fs::OpenOptions::new().write(true).custom_flags(flags.bits()).open(&path).ok()
}

/// Whether another process that we may look at was started with this path in one of its variables.
pub fn is_in_an_environment(path: &Path) -> bool {
    let Ok(processes) = fs::read_dir("/proc") else { return false };
    let finder = memchr::memmem::Finder::new(path.as_os_str().as_encoded_bytes());
    for process in processes.flatten() {
        let pid = process.file_name().to_string_lossy().parse::<u32>();
        if pid.is_ok_and(|pid| pid != std::process::id())
            && let Ok(variables) = fs::read(process.path().join("environ"))
            && finder.find(&variables).is_some()
        {
            return true;
        }
    }
    false
}

pub fn state_folder() -> Option<PathBuf> {
    variable("XDG_STATE_HOME").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".local/state")))
}

/// The platform's folders in which Terraform looks for a local mirror of providers.
pub fn terraform_data_folders() -> Vec<PathBuf> {
    let own = variable("XDG_DATA_HOME").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".local/share")));
    let shared = variable("XDG_DATA_DIRS").unwrap_or_else(|| "/usr/local/share:/usr/share".into());
    own.into_iter().chain(std::env::split_paths(&shared)).map(|folder| folder.join("terraform")).collect()
}

/// glibc hands free memory back to the kernel as soon as 128 KiB has gathered, and a relay then faults it in again for
/// each window of a large message. Freeing one larger block raises that threshold, and touches no page.
pub fn keep_freed_buffers() {
    drop(std::hint::black_box(Vec::<u8>::with_capacity(1024 * 1024)));
}

pub(crate) mod memory_file {
    use std::fs::{self, File};
    use std::io;
    use std::os::fd::AsRawFd as _;
    use std::path::{Path, PathBuf};

    use nix::fcntl::{FallocateFlags, FcntlArg, SealFlag, fallocate, fcntl};
    use nix::sys::memfd::{MFdFlags, memfd_create};

    pub fn create() -> io::Result<File> {
        Ok(memfd_create("tfshim", MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING)?.into())
    }

    /// `/proc` is asked for our id, because it may belong to another namespace than we do.
    pub fn path_for_others(file: &File) -> io::Result<PathBuf> {
        let own_id = fs::read_link("/proc/self")?;
        Ok(Path::new("/proc").join(own_id).join("fd").join(file.as_raw_fd().to_string()))
    }

    pub fn check(file: &File) -> io::Result<()> {
        let name = fs::read_link(path_for_others(file)?)?;
        if name == Path::new("/memfd:tfshim (deleted)") { Ok(()) } else { Err(io::ErrorKind::NotFound.into()) }
    }

    pub fn free_before(file: &File, offset: u64) {
        let hole = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
        let _ = fallocate(file, hole, 0, offset.try_into().unwrap_or(0));
    }

    pub fn forbid_growth(file: &File) {
        let _ = fcntl(file, FcntlArg::F_ADD_SEALS(SealFlag::F_SEAL_GROW));
    }
}
