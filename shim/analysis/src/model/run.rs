//! A run, and what can be asked of it.

use std::collections::BTreeSet;
use std::ops::{Index, IndexMut};
use std::path::Path;

use journal::Loss;
use journal::event::{RunStart, TimeLimit};
use journal::fault_rule::{self, Action};
use journal::ids::{RuleIndex, RunId};
use os::clock::{Micros, Timestamp};
use protocol::rpc::Effect;

use super::api_request::ApiRequest;
use super::call::Call;
use super::command::Command;
use super::index::{CallIndex, CommandIndex, LaunchIndex, PhaseIndex, RequestIndex, VisitIndex};
use super::launch::{Launch, Purpose};
use super::lifetime::Lifetime;
use super::phase::Phase;
use super::stats;
use super::visit::Visit;

#[derive(Debug, Default)]
pub struct Run {
    pub id: RunId,
    pub start: RunStart,
    pub life: Lifetime,
    pub commands: Vec<Command>,
    pub phases: Vec<Phase>,
    pub visits: Vec<Visit>,
    pub launches: Vec<Launch>,
    pub calls: Vec<Call>,
    pub api_requests: Vec<ApiRequest>,
    pub losses: Vec<Loss>,
    /// Of its script.
    pub pid: Option<u32>,
    /// Its script was sent SIGINT or SIGTERM.
    pub was_stopped: bool,
    /// Its script was ended because the time was up.
    pub time_limit: Option<TimeLimit>,
}

impl Run {
    /// Each API request once.
    pub fn api(&self) -> impl Iterator<Item = &ApiRequest> {
        self.api_requests.iter().filter(|request| !request.duplicate)
    }

    /// Those that are certain to be its own.
    pub fn requests_of<'a>(&'a self, call: &'a Call) -> impl Iterator<Item = &'a ApiRequest> {
        call.requests.iter().map(|&request| &self.api_requests[request])
    }

    /// Each fault rule, with how often it fired.
    pub fn faults(&self) -> Vec<(&str, usize)> {
        let in_starts = self.launches.iter().flat_map(|launch| &launch.faults);
        let in_calls = self.calls.iter().flat_map(|call| &call.faults);
        let in_requests = self.api_requests.iter().flat_map(|request| &request.faults);
        let mut counts: Vec<_> = self.start.faults.iter().map(|rule| (rule.as_str(), 0)).collect();
        for rule in in_starts.chain(in_calls).chain(in_requests) {
            if let Some((_, count)) = counts.get_mut(rule.0) {
                *count += 1;
            }
        }
        counts
    }

    /// The text of these fault rules.
    pub fn rules(&self, rules: &[RuleIndex]) -> Vec<&str> {
        rules.iter().filter_map(|rule| self.start.faults.get(rule.0)).map(String::as_str).collect()
    }

    /// A journal keeps each rule as it was typed.
    pub fn parsed_rules(&self, rules: &[RuleIndex]) -> Vec<fault_rule::Rule> {
        self.rules(rules).into_iter().filter_map(|text| fault_rule::Rule::parse(text).ok()).collect()
    }

    pub fn was_killed_by_a_fault(&self, launch: &Launch) -> bool {
        let in_calls = self.calls_of(launch).map(|call| &call.faults);
        let in_requests = self.api().filter(|request| request.launch == launch.index).map(|request| &request.faults);
        let mut fired = in_calls.chain(in_requests).flat_map(|rules| self.parsed_rules(rules));
        fired.any(|rule| matches!(rule.action, Action::Kill(_)))
    }

    pub fn events_lost(&self) -> u64 {
        stats::total(self.losses.iter().map(|loss| loss.events))
    }

    /// How many calls were too large, or came too fast, for their values to be checked.
    pub fn checks_skipped(&self) -> u64 {
        stats::total(self.launches.iter().map(|launch| launch.checks_skipped))
    }

    /// The calls that summaries and traces show.
    pub fn shown_calls(&self) -> impl Iterator<Item = &Call> {
        self.calls.iter().filter(|call| call.is_shown())
    }

    /// All but go-plugin's own.
    pub fn provider_calls(&self) -> impl Iterator<Item = &Call> {
        self.calls.iter().filter(|call| !call.rpc.is_go_plugins())
    }

    pub fn calls_of<'a>(&'a self, launch: &'a Launch) -> impl Iterator<Item = &'a Call> {
        launch.calls.iter().map(|&call| &self.calls[call])
    }

    pub fn provider_calls_of<'a>(&'a self, launch: &'a Launch) -> impl Iterator<Item = &'a Call> {
        self.calls_of(launch).filter(|call| !call.rpc.is_go_plugins())
    }

    pub fn purpose(&self, launch: &Launch) -> Purpose {
        let mut purpose = Purpose::Schema;
        for call in self.provider_calls_of(launch) {
            match call.rpc.effect() {
                Effect::Describes => {}
                Effect::Validates | Effect::Controls => purpose = Purpose::Validation,
                Effect::Reads | Effect::Leases | Effect::Changes => return Purpose::Work,
            }
        }
        purpose
    }

    /// Whether its command succeeded despite its error, as it does under `try`, `can` or a `check` block.
    pub fn was_tolerated(&self, call: &Call) -> bool {
        call.may_be_tolerated() && self.command_of(self.launch_of(call)).is_some_and(Command::succeeded)
    }

    pub fn launch_of(&self, call: &Call) -> &Launch {
        &self.launches[call.launch]
    }

    pub fn command_of(&self, launch: &Launch) -> Option<&Command> {
        self.commands.iter().find(|command| Some(command.number) == launch.start.command)
    }

    pub fn launches_of(&self, command: &Command) -> impl Iterator<Item = &Launch> {
        self.launches.iter().filter(|launch| launch.start.command == Some(command.number))
    }

    pub fn phase_of(&self, call: &Call) -> Option<&Phase> {
        Some(&self.phases[call.phase?])
    }

    pub fn phases_of(&self, command: &Command) -> impl Iterator<Item = &Phase> {
        command.phases.iter().map(|&phase| &self.phases[phase])
    }

    pub fn visits_of<'a>(&'a self, phase: &'a Phase) -> impl Iterator<Item = &'a Visit> {
        phase.visits.iter().map(|&visit| &self.visits[visit])
    }

    /// Whether Terraform told the provider to stop while the call was open. It may then answer as if it were done.
    pub fn was_interrupted(&self, call: &Call) -> bool {
        let stopped_at = self.launch_of(call).interrupted_at;
        call.type_name().is_some() && stopped_at.is_some_and(|at| call.was_open_at(at))
    }

    /// Whether it did not finish because a deadline or a cancelled job left it no time.
    pub fn was_cut_off(&self, call: &Call) -> bool {
        let was_told_to_stop = self.was_interrupted(call) && call.is_open_or_failed();
        call.was_answered_at_deadline()
            || (was_told_to_stop && self.command_of(self.launch_of(call)).is_some_and(|it| it.time_limit.is_some()))
    }

    pub fn directory_of(&self, launch: LaunchIndex) -> Option<&str> {
        Some(&self.command_of(&self.launches[launch])?.start.directory)
    }

    /// Whether a reader needs to be told which directory something belongs to.
    pub fn has_several_directories(&self) -> bool {
        let Some(first) = self.commands.first() else { return false };
        let is_elsewhere = !self.start.direct && first.start.directory != self.start.directory;
        is_elsewhere || self.commands.iter().any(|command| command.start.directory != first.start.directory)
    }

    /// As the user knows it: seen from where the run began, and without the copy that Terragrunt works in.
    pub fn short_directory<'a>(&self, directory: &'a str) -> &'a str {
        short_directory(&self.start.directory, directory)
    }

    pub fn call_with_id(&self, typed: &str) -> Option<&Call> {
        self.calls.iter().find(|call| call.id.to_string().eq_ignore_ascii_case(typed.trim()))
    }

    /// Of tfshim, the CLI and each provider.
    pub fn versions(&self) -> Vec<String> {
        let clis: BTreeSet<_> = self.launches.iter().filter_map(|launch| self.cli_version(launch)).collect();
        let providers: BTreeSet<_> = self.launches.iter().map(Launch::title).collect();
        let mut versions = vec![format!("tfshim {} on {}", self.start.tfshim_version, self.start.platform)];
        versions.extend(clis);
        versions.extend(providers);
        versions
    }

    pub fn cli_version(&self, launch: &Launch) -> Option<String> {
        let version = self.calls_of(launch).find_map(|call| call.subject.cli_version.as_ref())?;
        Some(format!("{} {version}", self.command_of(launch)?.start.program))
    }

    /// Time since the run began.
    pub fn offset(&self, at: Timestamp) -> Micros {
        at - self.life.from
    }
}

pub fn short_directory<'a>(start: &str, directory: &'a str) -> &'a str {
    let (unit, _cache) = directory.split_once("/.terragrunt-cache/").unwrap_or((directory, ""));
    match Path::new(unit).strip_prefix(start).ok().and_then(Path::to_str) {
        Some("") => ".",
        Some(relative) => relative,
        None => unit,
    }
}

macro_rules! indexed_by {
    ($name:ident, $item:ty) => {
        impl Index<$name> for Vec<$item> {
            type Output = $item;

            fn index(&self, index: $name) -> &$item {
                &self[index.0]
            }
        }

        impl IndexMut<$name> for Vec<$item> {
            fn index_mut(&mut self, index: $name) -> &mut $item {
                &mut self[index.0]
            }
        }
    };
}

indexed_by!(CommandIndex, Command);
indexed_by!(PhaseIndex, Phase);
indexed_by!(VisitIndex, Visit);
indexed_by!(LaunchIndex, Launch);
indexed_by!(CallIndex, Call);
indexed_by!(RequestIndex, ApiRequest);
