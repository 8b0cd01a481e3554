//! One start of Terraform or OpenTofu within a run.

use std::collections::{BTreeMap, HashMap};

use journal::event::{CommandStart, Inspection, Preparation, ProgressLine, Rejection, TimeLimit, Work};
use journal::ids::{BlockNumber, CommandNumber, LogPosition, RunId};
use os::clock::{Micros, Timestamp};
use os::exit::Exit;

use super::Lifetime;
use super::index::{CommandIndex, PhaseIndex};

#[derive(Debug, Default)]
pub struct Command {
    pub index: CommandIndex,
    pub number: CommandNumber,
    pub start: CommandStart,
    pub life: Lifetime,
    pub pid: Option<u32>,
    pub untraced: Vec<String>,
    pub progress: Vec<(Timestamp, ProgressLine)>,
    /// For each kind of work and each address, when the CLI last printed that it was still going.
    pub last_seen_going: BTreeMap<Work, HashMap<String, Timestamp>>,
    pub not_kept: Vec<String>,
    /// When it began to wait for the user's answer, and when it ceased to.
    pub prompts: Vec<(Timestamp, Option<Timestamp>)>,
    pub preparations: Vec<(Timestamp, Preparation)>,
    pub phases: Vec<PhaseIndex>,
    /// All the lines of its log before this position are known.
    pub log_read: Option<LogPosition>,
    /// Each time that it started a provider, traced or not.
    pub provider_starts: Vec<ProviderStart>,
    pub blocks: HashMap<String, BlockNumber>,
    /// For each block, those that the graph puts before or after it.
    pub ordered: HashMap<BlockNumber, Vec<BlockNumber>>,
    /// The addresses that the CLI failed by itself, in order.
    pub rejections: Vec<(String, Rejection)>,
    /// Of the CLI itself, while it had nothing to log.
    pub inspections: Vec<(Timestamp, Inspection)>,
    /// Where its log last showed it saving its state.
    pub last_save: Option<LogPosition>,
    /// The addresses that it was about to create, and for which an earlier run may have left an object.
    pub created_earlier: BTreeMap<String, RunId>,
    pub is_protected: bool,
    pub unprotected: Vec<String>,
    pub time_limit: Option<(Timestamp, TimeLimit)>,
    pub was_interrupted: bool,
    /// It ended while the CLI that it had started was still running.
    pub left_running: bool,
}

#[derive(Debug)]
pub struct ProviderStart {
    pub provider: String,
    pub from: Timestamp,
    pub until: Option<Timestamp>,
}

impl Command {
    /// The plan's path is the only operand that an apply takes, and the journal has it masked.
    pub fn applies_saved_plan(&self) -> bool {
        self.start.subcommand == "apply" && self.start.line.ends_with(" ***")
    }

    pub fn is_at_prompt(&self) -> bool {
        matches!(self.prompts.last(), Some((_, None)))
    }

    /// What it was last seen to do and since when, if it got no further than to prepare.
    pub fn unfinished_preparation(&self) -> Option<(Timestamp, Preparation)> {
        self.preparations.last().copied().filter(|_| self.phases.is_empty())
    }

    /// The time from the start of a step of its preparation to that of the next.
    pub fn time_to(&self, wanted: Preparation) -> Micros {
        let steps = self.preparations.windows(2).filter(|pair| pair[0].1 == wanted);
        steps.map(|pair| pair[1].0 - pair[0].0).sum()
    }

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
