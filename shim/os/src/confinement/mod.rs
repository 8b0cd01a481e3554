//! Starts a program shut in, so that nothing it is told to do can reach the outside.
//!
//! A helper process confines itself and then becomes the program. Its network is a loopback of its own, on which it
//! opens one port and hands that to us.

#[cfg(target_os = "linux")]
mod linux;
mod plan;
mod port;

use std::convert::Infallible;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

#[cfg(target_os = "linux")]
use linux::enter;
#[cfg(target_os = "linux")]
pub use linux::failed_connections;
pub use plan::Confinement;
use plan::Plan;
pub use port::InnerPort;

use crate::exit::Exit;
use crate::scratch::Scratch;
use crate::signal::Signal;
use crate::{files, spawn};

/// The name under which this program is the helper.
pub const ROLE: &str = "confined-provider";
const PLAN: &str = "_TFSHIM_CONFINEMENT";

/// What is to be started.
pub struct Confined<'a> {
    pub confinement: Confinement,
    pub program: &'a Path,
    /// Private to this process, which may write there.
    pub folder: &'a Path,
    /// Another place in which it may write.
    pub workplace: Option<&'a Path>,
}

#[derive(Debug, thiserror::Error)]
#[error("this system {0}")]
pub struct Unavailable(pub String);

impl Confinement {
    /// Some systems allow a namespace and then refuse to set it up, so a helper tries all of it.
    pub fn check(self) -> Result<(), Unavailable> {
        let probe = || {
            let folder = Scratch::new()?;
            let plan = Plan { confinement: self, program: None, folder: folder.path().into(), workplace: None };
            let mut helper = spawn::own_program_as(ROLE)?;
            helper.env(PLAN, serde_json::to_string(&plan)?).current_dir(folder.path()).stdin(Stdio::null()).output()
        };
        match probe() {
            Ok(output) if output.status.success() => Ok(()),
            Ok(output) if output.stderr.is_empty() => Err(Unavailable(format!("ends it with {}", output.status))),
            Ok(output) => Err(Unavailable(String::from_utf8_lossy(&output.stderr).trim().to_owned())),
            Err(error) => Err(Unavailable(format!("starts no helper for it ({error})"))),
        }
    }

    /// Whether a program that ended so was stopped for starting another.
    pub fn has_stopped(self, exit: Exit) -> bool {
        self != Self::Network && exit == Exit::signal(Signal::SIGSYS)
    }
}

impl Confined<'_> {
    /// Needs a runtime.
    pub fn command(&self) -> io::Result<(Command, InnerPort)> {
        let helper = self.folder.join(ROLE);
        files::link_to_own_program(&helper)?;
        let mut command = Command::new(helper);
        if self.confinement == Confinement::Sealed {
            for (name, _) in std::env::vars_os() {
                command.env_remove(name);
            }
            command.env("HOME", self.folder).env("PATH", "/usr/bin:/bin").current_dir(self.folder);
        }
        if self.confinement != Confinement::Network {
            command.env("TMPDIR", self.folder);
        }
        let plan = Plan {
            confinement: self.confinement,
            program: Some(self.program.into()),
            folder: self.folder.into(),
            workplace: self.workplace.map(OsString::from),
        };
        let (port, helpers_end) = InnerPort::expect()?;
        command.env(PLAN, serde_json::to_string(&plan)?).stdin(helpers_end);
        Ok((command, port))
    }
}

/// Plays the helper. An error is the end of a sentence about this system, or about the program.
pub fn serve() -> Result<(), String> {
    let plan = std::env::var(PLAN).ok().and_then(|text| serde_json::from_str::<Plan>(&text).ok());
    let plan = plan.ok_or("only tfshim can start this")?;
    let Some(program) = &plan.program else { return enter(&plan, None).map(drop) };
    let cannot_run = |error: io::Error| format!("cannot run {}: {error}", program.display());
    let real_program = Path::new(program).canonicalize().map_err(cannot_run)?;
    let listener = enter(&plan, Some(&real_program))?;
    let Err(error) = port::hand_over(listener).and_then(|()| become_program(real_program));
    Err(cannot_run(error))
}

fn become_program(program: PathBuf) -> io::Result<Infallible> {
    Err(spawn::replace_this_process(Command::new(program).env_remove(PLAN).stdin(Stdio::null())))
}

#[cfg(not(target_os = "linux"))]
fn enter(_: &Plan, _: Option<&Path>) -> Result<std::net::TcpListener, String> {
    Err("is not Linux".to_owned())
}

#[cfg(not(target_os = "linux"))]
pub fn failed_connections(_: u32) -> u64 {
    0
}
