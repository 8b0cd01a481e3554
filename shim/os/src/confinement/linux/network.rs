//! The loopback of a new network namespace.

use std::io;
use std::net::TcpListener;
use std::os::fd::AsRawFd as _;

use nix::libc;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};

use crate::confinement::InnerPort;
use crate::inspect;

pub fn open_port() -> io::Result<TcpListener> {
    start_loopback()?;
    TcpListener::bind(InnerPort::ADDRESS)
}

/// How often a confined process has tried to reach something other than its port.
pub fn failed_connections(pid: u32) -> u64 {
    let counters = inspect::network_counters(&pid.to_string()).unwrap_or_default();
    ["Ip:OutNoRoutes", "Tcp:AttemptFails", "Udp:NoPorts"].iter().filter_map(|&name| counters.get(name)).sum()
}

#[expect(unsafe_code, reason = "no safe wrapper sets an interface's flags")]
fn start_loopback() -> io::Result<()> {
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
