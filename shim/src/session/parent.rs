//! The CLI that started a launch, as its command line shows it.

use std::path::{Path, PathBuf};

use os::environment::variable;
use os::platform;
use protocol::cli::Cli;
use terraform::invocation::Invocation;

use super::real_cli::likely_cli;

pub struct Parent {
    pub cli: Cli,
    pub invocation: Invocation,
}

impl Parent {
    pub fn inspect(pid: u32, directory: &Path) -> Self {
        let command_line = platform::command_line(pid);
        let named = command_line.first().and_then(|program| Cli::named(program.as_ref()));
        let cli = named.unwrap_or_else(|| likely_cli(directory));
        Self { cli, invocation: Self::invocation(pid) }
    }

    /// The CLI has followed its `-chdir` to `here`, and only the shell's variable still says from where.
    pub fn started_in(&self, here: &Path) -> PathBuf {
        let shells = variable("PWD").and_then(|path| Path::new(&path).canonicalize().ok());
        shells.filter(|start| self.invocation.directory(start.clone()) == here).unwrap_or_else(|| here.to_owned())
    }

    pub fn invocation(pid: u32) -> Invocation {
        Invocation::parse(platform::command_line(pid).get(1..).unwrap_or_default())
    }
}
