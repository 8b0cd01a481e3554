//! A run's events put together into commands, launches, calls and API requests.

pub mod addresses;
mod api_request;
mod attribution;
mod builder;
mod call;
mod command;
mod index;
mod launch;
mod lifetime;
mod matching;
mod reader;
pub mod stats;
#[cfg(test)]
pub mod testing;
mod usage;
pub mod wall_time;

pub use api_request::ApiRequest;
pub use call::{AttributeFacts, Call};
pub use command::Command;
pub use index::{CallIndex, CommandIndex, LaunchIndex, RequestIndex};
pub use launch::{Launch, Purpose};
pub use lifetime::Lifetime;
#[cfg(feature = "fuzzing")]
pub use reader::from_one_journal;
pub use reader::{RunReader, load};
pub use usage::is_near_limit;

use facts::event::RunStart;
use facts::ids::{RuleIndex, RunId};
use facts::journal::Loss;
use facts::protocol::rpc::Effect;
use os::clock::Micros;

#[derive(Debug, Default)]
pub struct Run {
    pub id: RunId,
    pub start: RunStart,
    pub life: Lifetime,
    pub commands: Vec<Command>,
    pub launches: Vec<Launch>,
    pub calls: Vec<Call>,
    pub api_requests: Vec<ApiRequest>,
    pub losses: Vec<Loss>,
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

    /// Those that are certain to be its own.
    pub fn requests_of(&self, call: &Call) -> impl Iterator<Item = &ApiRequest> {
        self.api().filter(|request| request.call == Some(call.index))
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

    pub fn events_lost(&self) -> u64 {
        stats::total(self.losses.iter().map(|loss| loss.events))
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

    /// Time since the run began.
    pub fn offset(&self, at: Micros) -> Micros {
        at.saturating_sub(self.life.from)
    }
}
