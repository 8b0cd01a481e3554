//! A run's events folded into commands, launches and calls.

pub mod addresses;
mod api_request;
mod attribution;
mod builder;
mod call;
mod reader;
pub mod stats;
#[cfg(test)]
pub mod testing;
mod usage;
pub mod wall_time;

pub use api_request::ApiRequest;
pub use call::{AttributeFacts, Call, Outcome};
#[cfg(feature = "fuzzing")]
pub use reader::from_one_journal;
pub use reader::{RunReader, load};

use facts::event::{CommandStart, LaunchStart, Party, ProgressLine, ProviderExit, RunStart, Sample, StartFailure};
use facts::journal::Source;
use os::cgroup::Limits;
use os::clock::Micros;
use os::exit::Exit;

#[derive(Debug, Default)]
pub struct Run {
    pub id: String,
    pub start: RunStart,
    pub life: Lifetime,
    pub commands: Vec<Command>,
    pub launches: Vec<Launch>,
    pub calls: Vec<Call>,
    pub api_requests: Vec<ApiRequest>,
    /// Numbers of events, each with the reason that they were lost.
    pub losses: Vec<(u64, String)>,
}

/// The span of time that a journal covers, and how it ends.
#[derive(Clone, Copy, Debug, Default)]
pub struct Lifetime {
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
    pub life: Lifetime,
    pub untraced: Vec<String>,
    pub progress: Vec<(Micros, ProgressLine)>,
    pub not_kept: Vec<String>,
    pub at_prompt: bool,
    /// It ended while the CLI that it had started was still running.
    pub left_running: bool,
}

#[derive(Debug, Default)]
pub struct Launch {
    pub position: usize,
    pub number: u32,
    pub start: LaunchStart,
    pub life: Lifetime,
    pub pid: Option<u32>,
    pub spawned_at: Option<Micros>,
    /// The provider's own.
    pub handshake_at: Option<Micros>,
    /// When the shim gave the handshake in its place.
    pub stood_in_at: Option<Micros>,
    /// What a start took when the schema cache was filled.
    pub saved: Option<Micros>,
    pub protocol: Option<u32>,
    pub tls: bool,
    pub start_failure: Option<StartFailure>,
    /// Why it ran without one of the checks that the CLI would have made.
    pub unchecked: Option<String>,
    pub connection_failures: Vec<(Party, String)>,
    /// When Terraform asked it to shut down.
    pub shutdown_at: Option<Micros>,
    pub exit: Option<(Micros, ProviderExit)>,
    pub crash: Option<String>,
    /// When Terraform asked it to stop its work, which it does on an interrupt.
    pub interrupted_at: Option<Micros>,
    /// When the provider was done with the call behind each group of logged requests.
    pub served: std::collections::HashMap<String, Micros>,
    pub limits: Limits,
    pub samples: Vec<(Micros, Sample)>,
    pub oom_kills: Option<u64>,
    /// Hosts for which the provider refused the proxy's certificate, each with its reason.
    pub rejections: Vec<(String, String)>,
    /// Positions of the rules that struck its start.
    pub faults: Vec<usize>,
    /// Positions in [`Run::calls`], in the order of their starts.
    pub calls: Vec<usize>,
}

/// What Terraform used a launch for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Schema,
    Validation,
    Work,
}

impl Lifetime {
    pub fn duration(self) -> Micros {
        self.until.saturating_sub(self.from)
    }

    pub fn failed(self) -> bool {
        self.exit.is_some_and(|exit| !exit.is_success())
    }
}

impl Run {
    /// Works out what no single event says: the addresses of calls, and the calls of API requests.
    fn connect(&mut self) {
        addresses::name_calls(self);
        attribution::attribute(self);
    }

    /// Each API request once.
    pub fn api(&self) -> impl Iterator<Item = &ApiRequest> {
        self.api_requests.iter().filter(|request| !request.duplicate)
    }

    /// Each fault rule, with how often it struck.
    pub fn faults(&self) -> Vec<(&str, usize)> {
        let mut counts: Vec<_> = self.start.faults.iter().map(|rule| (rule.as_str(), 0)).collect();
        let struck = self.launches.iter().map(|each| &each.faults).chain(self.calls.iter().map(|each| &each.faults));
        for &rule in struck.chain(self.api_requests.iter().map(|each| &each.faults)).flatten() {
            counts.get_mut(rule).into_iter().for_each(|(_, count)| *count += 1);
        }
        counts
    }

    /// The text of the rules at these positions.
    pub fn rules(&self, positions: &[usize]) -> Vec<&str> {
        positions.iter().filter_map(|&position| self.start.faults.get(position)).map(String::as_str).collect()
    }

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

    pub fn purpose(&self, launch: &Launch) -> Purpose {
        let mut asked = self
            .calls_of(launch)
            .filter(|call| !call.is_go_plugins() && !facts::protocol::describes_provider(&call.rpc))
            .peekable();
        if asked.peek().is_none() {
            Purpose::Schema
        } else if asked.all(|call| call.rpc.starts_with("Validate") || call.rpc == "StopProvider") {
            Purpose::Validation
        } else {
            Purpose::Work
        }
    }

    /// Whether its command succeeded despite its error, as it does under `try`, `can` or a `check` block.
    pub fn was_tolerated(&self, call: &Call) -> bool {
        let command = self.command_of(self.launch_of(call));
        call.may_be_tolerated() && command.is_some_and(|command| command.life.exit.is_some() && !command.failed())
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

    /// Such as `hashicorp/local 2.9.0`.
    pub fn title(&self) -> String {
        format!("{} {}", self.provider(), self.start.version.as_deref().unwrap_or_default()).trim_end().to_owned()
    }

    /// From Terraform's exec to the handshake, or for as long as it has been trying. A late start counts from its spawn.
    pub fn start_up(&self) -> (Micros, Micros) {
        match (self.stood_in_at, self.spawned_at) {
            (Some(ready), None) => (self.life.from, ready),
            (Some(_), Some(late)) => {
                (late, self.handshake_at.unwrap_or(self.exit.map_or(self.life.until, |(at, _)| at)))
            }
            (None, _) => (self.life.from, self.handshake_at.unwrap_or(self.life.until)),
        }
    }

    pub fn time_to_handshake(&self) -> Option<Micros> {
        self.handshake_at.or(self.stood_in_at).map(|_| self.start_up().1.saturating_sub(self.start_up().0))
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
