//! Which spans of a running run can no longer change. Only those are sent, so that a later export gives the same tree.

use std::collections::HashSet;

use analysis::model::critical_path::chain_of_visits;
use analysis::model::{Call, Command, Launch, Phase, PhaseIndex, Run, VisitIndex};
use os::clock::{Micros, SECOND, Timestamp};
use protocol::rpc::Carries;

use super::tree::Node;

/// A span waits this long for facts that come after its end.
const SETTLING_TIME: Micros = SECOND;

pub struct Settled<'a> {
    run: &'a Run,
    phases: HashSet<PhaseIndex>,
    /// Whether these are on the critical path depends on which of the run's commands ends last.
    may_be_critical: HashSet<VisitIndex>,
}

impl<'a> Settled<'a> {
    pub fn in_run(run: &'a Run) -> Self {
        let mut settled = Self { run, phases: HashSet::new(), may_be_critical: HashSet::new() };
        for phase in &run.phases {
            if settled.is_over(phase) {
                settled.phases.insert(phase.index);
                settled.may_be_critical.extend(chain_of_visits(run, phase).iter().map(|visit| visit.index));
            }
        }
        settled
    }

    pub fn includes(&self, part: Node) -> bool {
        let run = self.run;
        match part {
            Node::Root | Node::Command(_) => false,
            Node::Phase(phase) => self.phases.contains(&phase),
            Node::Visit(visit) => {
                self.phases.contains(&run.visits[visit].phase) && !self.may_be_critical.contains(&visit)
            }
            Node::Block(call) => self.has_settled_phase(&run.calls[call]),
            Node::Launch(launch) => self.includes_launch(&run.launches[launch]),
            Node::StartUp(launch) => run.launches[launch].handshake_at.is_some() || !run.launches[launch].life.live,
            Node::Call(call) => self.includes_call(&run.calls[call]),
            Node::Api(request) => {
                let request = &run.api_requests[request];
                // Its call is certain only once the calls that it could belong to have ended.
                self.is_long_ago(request.until)
                    && request.end.is_some()
                    && (request.call.is_some() || !run.launches[request.launch].life.live)
            }
        }
    }

    /// Its calls say whether it served one phase or several.
    fn includes_launch(&self, launch: &Launch) -> bool {
        let mut calls = self.run.provider_calls_of(launch).peekable();
        let is_placed = match calls.peek() {
            Some(_) => calls.all(|call| self.has_its_place(call)),
            None => launch.phase.is_some() || self.log_says_no_more(launch),
        };
        !launch.life.live && is_placed
    }

    fn includes_call(&self, call: &Call) -> bool {
        if call.may_be_tolerated() || !self.is_long_ago(call.until) || !self.has_its_place(call) {
            return false;
        }
        // A later call can still show whose this one was.
        let is_for_a_resource =
            matches!(call.rpc.carries(), Carries::Resource | Carries::DataSource | Carries::Ephemeral | Carries::List);
        !is_for_a_resource || call.visit.is_some() || call.phase.is_none() || self.has_settled_phase(call)
    }

    /// Whether it has its phase, or will never get one.
    fn has_its_place(&self, call: &Call) -> bool {
        let launch = self.run.launch_of(call);
        let is_read = self.run.command_of(launch).is_some_and(|command| call.log <= command.log_read);
        (call.phase.is_some() && is_read) || self.log_says_no_more(launch)
    }

    fn log_says_no_more(&self, launch: &Launch) -> bool {
        self.run.command_of(launch).is_none_or(|command| command.log_read.is_none() || self.has_ended(command))
    }

    fn has_settled_phase(&self, call: &Call) -> bool {
        call.phase.is_some_and(|phase| self.phases.contains(&phase))
    }

    fn is_over(&self, phase: &Phase) -> bool {
        let command = &self.run.commands[phase.command];
        let next = self.run.phases_of(command).find(|other| other.number > phase.number);
        next.is_some_and(|next| self.is_long_ago(next.started_at)) || self.has_ended(command)
    }

    fn has_ended(&self, command: &Command) -> bool {
        !command.life.live && self.is_long_ago(command.life.until)
    }

    fn is_long_ago(&self, at: Timestamp) -> bool {
        at < self.run.life.until - SETTLING_TIME
    }
}
