//! What a rule is given: the run, less what earlier rules have explained.

use std::collections::{HashMap, HashSet};

use super::finding::{Explains, Finding, Slowness};
use crate::model::{Call, CallIndex, Launch, LaunchIndex, Run};

pub struct Unexplained<'a> {
    pub run: &'a Run,
    explained_calls: HashSet<CallIndex>,
    explained_launches: HashSet<LaunchIndex>,
    quoted_calls: HashSet<CallIndex>,
    slowness: HashMap<CallIndex, Slowness>,
}

impl<'a> Unexplained<'a> {
    pub fn all_of(run: &'a Run) -> Self {
        Self {
            run,
            explained_calls: HashSet::new(),
            explained_launches: HashSet::new(),
            quoted_calls: HashSet::new(),
            slowness: HashMap::new(),
        }
    }

    pub fn remove_explained_by(&mut self, finding: &Finding) {
        for &call in &finding.calls {
            let known = self.slowness.entry(call).or_default();
            *known = finding.slowness.max(*known);
        }
        match finding.explains {
            Explains::Nothing => {}
            Explains::OnlyTheirErrors => self.quoted_calls.extend(&finding.calls),
            Explains::Calls | Explains::Launches => self.explained_calls.extend(&finding.calls),
        }
        if finding.explains == Explains::Launches {
            self.explained_launches.extend(&finding.launches);
        }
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
        self.run.calls.iter().filter(|call| self.needs_explaining(call) && !self.explained_calls.contains(&call.index))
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
