//! Confines the calling process, which must have one thread, by the means of Linux.

mod file_view;
mod network;
mod system_calls;

use std::fmt::Display;
use std::io;
use std::net::TcpListener;
use std::path::Path;

use file_view::FileView;
pub use network::failed_connections;
use nix::sched::{CloneFlags, unshare};
use nix::sys::resource::{Resource, setrlimit};
use nix::unistd::{getegid, geteuid};
use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities};

use super::{Confinement, Plan};

pub fn enter(plan: &Plan, program: Option<&Path>) -> Result<TcpListener, String> {
    let mut namespaces = CloneFlags::CLONE_NEWNET;
    if plan.confinement != Confinement::Network {
        namespaces |= CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWIPC;
    }
    enter_namespaces(namespaces).map_err(refuses("namespaces"))?;
    let listener = network::open_port().map_err(refuses("a network namespace"))?;
    if plan.confinement == Confinement::Network {
        return Ok(listener);
    }
    let view = FileView::of(plan, program);
    view.make_root().map_err(refuses("a mount namespace"))?;
    view.forbid_other_writes().map_err(refuses("Landlock"))?;
    drop_privileges().map_err(refuses("to drop privileges"))?;
    system_calls::restrict().map_err(refuses("seccomp"))?;
    Ok(listener)
}

fn refuses<E: Display>(means: &str) -> impl FnOnce(E) -> String {
    move |error| format!("refuses {means} ({error})")
}

fn enter_namespaces(namespaces: CloneFlags) -> io::Result<()> {
    // Only root may do this without a user namespace.
    if unshare(namespaces).is_ok() {
        return Ok(());
    }
    let user = geteuid();
    let group = getegid();
    unshare(CloneFlags::CLONE_NEWUSER | namespaces)?;
    std::fs::write("/proc/self/setgroups", "deny")?;
    std::fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    std::fs::write("/proc/self/gid_map", format!("{group} {group} 1"))
}

fn drop_privileges() -> io::Result<()> {
    // Without this, root would get them back by starting the program.
    nix::sys::prctl::set_no_new_privs()?;
    let none = CapabilitySet::empty();
    set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
    // The signal with which seccomp ends a process would dump its core.
    Ok(setrlimit(Resource::RLIMIT_CORE, 0, 0)?)
}
