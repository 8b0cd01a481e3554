//! Cuts this process, and all that it starts, off from every network but a loopback of its own.

use std::io;
use std::process::Stdio;

/// The name under which this program only tries [`leave_unchecked`], and exits with 0 if that worked.
pub const PROBE_ROLE: &str = "network-probe";

/// Some systems allow a namespace and then refuse to set it up, and there is no way back from one. So a child tries.
pub fn can_leave() -> io::Result<bool> {
    Ok(crate::spawn::own_program_as(PROBE_ROLE)?.stdin(Stdio::null()).status()?.success())
}

/// Call it before any thread has been started. If it fails, the process is as it was.
pub fn leave() -> io::Result<()> {
    if !can_leave()? {
        return Err(io::Error::other("this system gives it no network namespace"));
    }
    leave_unchecked()
}

#[cfg(not(target_os = "linux"))]
pub fn leave_unchecked() -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(target_os = "linux")]
pub fn leave_unchecked() -> io::Result<()> {
    use nix::sched::{CloneFlags, unshare};
    use nix::unistd::{getegid, geteuid};

    // Only root may do this without a user namespace.
    if unshare(CloneFlags::CLONE_NEWNET).is_err() {
        let user = geteuid();
        let group = getegid();
        unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNET)?;
        std::fs::write("/proc/self/setgroups", "deny")?;
        std::fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
        std::fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    }
    start_loopback()
}

#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "no safe wrapper sets an interface's flags")]
fn start_loopback() -> io::Result<()> {
    use std::os::fd::AsRawFd as _;

    use nix::libc;
    use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};

    let handle = socket(AddressFamily::Inet, SockType::Datagram, SockFlag::SOCK_CLOEXEC, None)?;
    // SAFETY: all zeroes is a valid `ifreq`.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
    request.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_LOOPBACK) as libc::c_short;
    // SAFETY: this request reads one `ifreq`, which outlives the call.
    let result = unsafe { libc::ioctl(handle.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request) };
    nix::errno::Errno::result(result)?;
    Ok(())
}
