//! What a rule is given: the run, less what earlier rules have explained.

use std::collections::{HashMap, HashSet};

use journal::Outcome;

use super::finding::{Explains, Finding, Level, Slowness};
use crate::model::{Call, CallIndex, Command, CommandIndex, Launch, LaunchIndex, Run};

pub struct Unexplained<'a> {
    pub run: &'a Run,
    explained_calls: HashSet<CallIndex>,
    explained_launches: HashSet<LaunchIndex>,
    quoted_calls: HashSet<CallIndex>,
    commands_with_error: HashSet<CommandIndex>,
    has_error: bool,
    slowness: HashMap<CallIndex, Slowness>,
    causes_of_slowness: HashMap<CallIndex, String>,
}

impl<'a> Unexplained<'a> {
    pub fn all_of(run: &'a Run) -> Self {
        Self {
            run,
            explained_calls: HashSet::new(),
            explained_launches: HashSet::new(),
            quoted_calls: HashSet::new(),
            commands_with_error: HashSet::new(),
            has_error: false,
            slowness: HashMap::new(),
            causes_of_slowness: HashMap::new(),
        }
    }

    pub fn remove_explained_by(&mut self, finding: &Finding) {
        for &call in &finding.calls {
            let known = self.slowness.entry(call).or_default();
            *known = finding.slowness.max(*known);
            if let Some(cause) = &finding.cause_of_slowness {
                self.causes_of_slowness.entry(call).or_insert_with(|| cause.clone());
            }
        }
        match finding.explains {
            Explains::Nothing => {}
            Explains::OnlyTheirErrors => self.quoted_calls.extend(&finding.calls),
            Explains::Calls | Explains::Launches => self.explained_calls.extend(&finding.calls),
        }
        if finding.explains == Explains::Launches {
            self.explained_launches.extend(&finding.launches);
        }
        if finding.level == Level::Error {
            self.has_error = true;
            self.commands_with_error.extend(finding.all_commands(self.run).map(|command| command.index));
        }
    }

    /// Whether any finding so far is an error.
    pub fn has_error(&self) -> bool {
        self.has_error
    }

    pub fn failed_commands(&self) -> impl Iterator<Item = &'a Command> {
        self.run
            .commands
            .iter()
            .filter(|command| command.failed() && !self.commands_with_error.contains(&command.index))
    }

    /// Failed or not.
    pub fn calls(&self) -> impl Iterator<Item = &'a Call> {
        self.run.calls.iter().filter(|call| !self.explained_calls.contains(&call.index))
    }

    /// The failures in which the provider gave an error of its own.
    pub fn provider_errors(&self) -> impl Iterator<Item = &'a Call> {
        self.failures().filter(|call| call.outcome == Outcome::Diagnostics && !self.run.was_cut_off(call))
    }

    /// Why it was slow, in words that can end a sentence.
    pub fn cause_of(&self, call: &Call) -> Option<&str> {
        self.causes_of_slowness.get(&call.index).map(String::as_str)
    }

    pub(super) fn slowness(&self, call: &Call) -> Slowness {
        self.slowness.get(&call.index).copied().unwrap_or_default()
    }

    /// Whether an earlier finding has already given its error.
    pub fn is_quoted(&self, call: &Call) -> bool {
        self.quoted_calls.contains(&call.index)
    }

    pub fn launches(&self) -> impl Iterator<Item = &'a Launch> {
        self.run.launches.iter().filter(|launch| !self.explained_launches.contains(&launch.index))
    }

    pub fn failures(&self) -> impl Iterator<Item = &'a Call> {
        self.calls().filter(|call| self.needs_explaining(call))
    }

    fn needs_explaining(&self, call: &Call) -> bool {
        let launch = self.run.launch_of(call);
        if !call.failed() || launch.start_failure.is_some() {
            return false;
        }
        if call.rpc.is_go_plugins() && call.faults.is_empty() {
            return false;
        }
        // What fails once Terraform has told a provider to stop is the interrupt's doing.
        let stopped_at = launch.interrupted_at.or(launch.shutdown_at);
        stopped_at.is_none_or(|at| at > call.until)
    }
}
