//! The system calls that a confined program may not make.

use std::collections::BTreeMap;

use nix::libc;
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

/// Each system call with the cases in which it is meant. With none, it is meant always.
type Calls = BTreeMap<i64, Vec<SeccompRule>>;

/// The bits of a socket's type that are not flags.
const SOCKET_TYPE: u64 = 0xf;

pub fn restrict() -> Result<(), seccompiler::Error> {
    // The signal tells us for certain what it tried. An error might be taken for the provider's own.
    apply(new_processes()?, SeccompAction::KillProcess)?;
    // No filter can read the flags of `clone3`. After this error, the C library uses `clone`.
    apply([(libc::SYS_clone3, Vec::new())].into(), SeccompAction::Errno(libc::ENOSYS as u32))?;
    apply(ways_out()?, SeccompAction::Errno(libc::EPERM as u32))
}

/// `execve` stays, since the helper needs it, and so does a script that only hands over to the provider.
fn new_processes() -> Result<Calls, BackendError> {
    let is_no_thread = case(&[(0, MaskedEq(libc::CLONE_THREAD as u64), 0)])?;
    Ok(Calls::from([
        (libc::SYS_clone, vec![is_no_thread]),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_fork, Vec::new()),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_vfork, Vec::new()),
    ]))
}

fn ways_out() -> Result<Calls, BackendError> {
    // Other families, such as that of virtual machines, know no namespace.
    let other_family = case(&[libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK].map(|it| (0, Ne, it)))?;
    // A datagram reaches a Unix socket with no `connect`.
    let unix_datagrams = case(&[(0, Eq, libc::AF_UNIX), (1, MaskedEq(SOCKET_TYPE), libc::SOCK_DGRAM)])?;
    let not_ipv4 = case(&[(2, Ne, size_of::<libc::sockaddr_in>() as i32)])?;
    let other_process = case(&[(0, Ne, nix::unistd::getpid().as_raw())])?;
    let mut calls = Calls::from([
        (libc::SYS_socket, vec![other_family, unix_datagrams.clone()]),
        (libc::SYS_socketpair, vec![unix_datagrams]),
        (libc::SYS_connect, vec![not_ipv4]),
        (libc::SYS_kill, vec![other_process.clone()]),
        (libc::SYS_tgkill, vec![other_process]),
    ]);
    let never = [
        libc::SYS_add_key,
        libc::SYS_io_uring_setup,
        libc::SYS_keyctl,
        libc::SYS_pidfd_open,
        libc::SYS_ptrace,
        libc::SYS_request_key,
        libc::SYS_setns,
        libc::SYS_unshare,
    ];
    calls.extend(never.map(|call| (call, Vec::new())));
    Ok(calls)
}

/// Each condition compares the argument at a position with a number.
fn case(conditions: &[(u8, SeccompCmpOp, i32)]) -> Result<SeccompRule, BackendError> {
    let condition = |(position, comparison, number): (u8, SeccompCmpOp, i32)| {
        SeccompCondition::new(position, SeccompCmpArgLen::Dword, comparison, number as u64)
    };
    SeccompRule::new(conditions.iter().cloned().map(condition).collect::<Result<_, _>>()?)
}

fn apply(calls: Calls, action: SeccompAction) -> Result<(), seccompiler::Error> {
    let filter = SeccompFilter::new(calls, SeccompAction::Allow, action, std::env::consts::ARCH.try_into()?)?;
    seccompiler::apply_filter(&BpfProgram::try_from(filter)?)
}
