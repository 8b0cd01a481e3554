//! One start of Terraform or OpenTofu within a run.

use facts::event::{CommandStart, ProgressLine};
use facts::ids::CommandNumber;
use os::clock::Micros;
use os::exit::Exit;

use super::Lifetime;
use super::index::CommandIndex;

#[derive(Debug, Default)]
pub struct Command {
    pub index: CommandIndex,
    pub number: CommandNumber,
    pub start: CommandStart,
    pub life: Lifetime,
    pub untraced: Vec<String>,
    pub progress: Vec<(Micros, ProgressLine)>,
    pub not_kept: Vec<String>,
    pub at_prompt: bool,
    /// It ended while the CLI that it had started was still running.
    pub left_running: bool,
}

impl Command {
    /// Such as `C1`.
    pub fn id(&self) -> String {
        self.number.to_string()
    }

    /// Such as `terraform apply`.
    pub fn name(&self) -> String {
        format!("{} {}", self.start.program, self.start.subcommand).trim_end().to_owned()
    }

    /// With `-detailed-exitcode`, 2 only says that there are changes.
    pub fn failed(&self) -> bool {
        let has_changes = self.life.exit == Some(Exit::code(2)) && self.start.line.contains(" -detailed-exitcode");
        self.life.failed() && !has_changes
    }

    pub fn succeeded(&self) -> bool {
        self.life.exit.is_some() && !self.failed()
    }
}
