//! A run's events folded into commands, launches and calls.

mod call;
mod fold;
mod load;
pub mod stats;

pub use call::{Call, Outcome};
pub use load::{Tail, load};

use crate::base::clock::Micros;
use crate::journal::Source;
use crate::journal::event::{CommandStart, Exit, LaunchStart, Party, ProviderExit, RunStart, StartFailure};

#[derive(Debug, Default)]
pub struct Run {
    pub id: String,
    pub start: RunStart,
    pub life: Life,
    pub commands: Vec<Command>,
    pub launches: Vec<Launch>,
    pub calls: Vec<Call>,
    /// Numbers of events, each with the reason that they were lost.
    pub losses: Vec<(u64, String)>,
}

/// The span of time that a journal covers, and how it ends.
#[derive(Clone, Copy, Debug, Default)]
pub struct Life {
    pub from: Micros,
    /// The end, or the present if it is live, or its last sign of life if it was killed.
    pub until: Micros,
    pub live: bool,
    /// Its journal was closed in good order.
    pub ended: bool,
    pub exit: Option<Exit>,
}

#[derive(Debug, Default)]
pub struct Command {
    pub number: u32,
    pub start: CommandStart,
    pub life: Life,
    pub untraced: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Launch {
    pub number: u32,
    pub start: LaunchStart,
    pub life: Life,
    pub pid: Option<u32>,
    pub handshake_at: Option<Micros>,
    pub protocol: Option<u32>,
    pub tls: bool,
    pub start_failure: Option<StartFailure>,
    pub connection_failures: Vec<(Party, String)>,
    /// When Terraform asked it to shut down.
    pub shutdown_at: Option<Micros>,
    pub exit: Option<(Micros, ProviderExit)>,
    pub crash: Option<String>,
    /// Positions in [`Run::calls`], in the order of their starts.
    pub calls: Vec<usize>,
}

impl Life {
    pub fn duration(self) -> Micros {
        self.until.saturating_sub(self.from)
    }

    pub fn failed(self) -> bool {
        self.exit.is_some_and(|exit| !exit.is_success())
    }
}

impl Run {
    pub fn events_lost(&self) -> u64 {
        self.losses.iter().fold(0, |sum, (events, _)| sum.saturating_add(*events))
    }

    /// The calls that summaries and traces show.
    pub fn shown_calls(&self) -> impl Iterator<Item = &Call> {
        self.calls.iter().filter(|call| call.is_shown())
    }

    pub fn calls_of<'a>(&'a self, launch: &'a Launch) -> impl Iterator<Item = &'a Call> {
        launch.calls.iter().map(|&position| &self.calls[position])
    }

    pub fn launch_of(&self, call: &Call) -> &Launch {
        &self.launches[call.launch]
    }

    pub fn command_of(&self, launch: &Launch) -> Option<&Command> {
        self.commands.iter().find(|command| Some(command.number) == launch.start.command)
    }

    /// Time since the run began.
    pub fn offset(&self, at: Micros) -> Micros {
        at.saturating_sub(self.life.from)
    }
}

impl Command {
    pub fn id(&self) -> String {
        Source::Command(self.number).to_string()
    }

    /// Such as `terraform apply`.
    pub fn name(&self) -> String {
        format!("{} {}", self.start.program, self.start.subcommand).trim_end().to_owned()
    }

    /// With `-detailed-exitcode`, 2 only says that there are changes.
    pub fn failed(&self) -> bool {
        self.life.failed()
            && !(self.life.exit == Some(Exit::code(2)) && self.start.line.contains(" -detailed-exitcode"))
    }
}

impl Launch {
    pub fn id(&self) -> String {
        Source::Launch(self.number).to_string()
    }

    /// The address without its registry, which differs between the two CLIs.
    pub fn provider(&self) -> &str {
        self.start.provider.split_once('/').map_or(&self.start.provider, |(_, rest)| rest)
    }

    /// From Terraform's exec to the handshake, or for as long as it has been trying.
    pub fn start_up(&self) -> (Micros, Micros) {
        (self.life.from, self.handshake_at.unwrap_or(self.life.until))
    }

    pub fn time_to_handshake(&self) -> Option<Micros> {
        self.handshake_at.map(|at| at.saturating_sub(self.life.from))
    }

    /// Why the launch counts as failed, if it does. Once Terraform has asked it to stop, any exit is fine.
    pub fn failure(&self) -> Option<String> {
        if let Some(failure) = &self.start_failure {
            return Some(failure.message.clone());
        }
        if let Some(crash) = &self.crash {
            return crash.lines().next().map(String::from);
        }
        match self.exit {
            _ if self.shutdown_at.is_some() => None,
            Some((_, exit)) if exit.killed_because.is_some() => {
                Some("Terraform ended without stopping the provider".into())
            }
            Some((_, exit)) => Some(format!("the provider ended with {} before Terraform asked it to", exit.exit)),
            None if self.life.live || self.life.ended => None,
            None if self.handshake_at.is_none() => Some("it was killed before its handshake".into()),
            None => Some("it was killed".into()),
        }
    }
}
