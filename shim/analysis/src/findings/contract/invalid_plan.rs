//! The provider planned something other than what is configured. The finding has the attribute, and how it differs.
//! You see: `Provider produced invalid plan`.

use protocol::Rpc;

use super::{differences, resources, way_around};
use crate::findings::{Finder, Finding, Level, Rule, Unexplained, evidence, injection};
use crate::model::{Call, Run};

pub(in crate::findings) const RULE: Rule =
    Rule { name: "invalid-plan", severity: Level::Error, find: Finder::InRun(find), cause: injection::never };

fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let groups = super::refused(unexplained, Rpc::PlanResourceChange);
    groups.iter().map(|calls| explain(unexplained.run, calls)).collect()
}

fn explain(run: &Run, calls: &[&Call]) -> Finding {
    let broken = &calls[0].checked().broken;
    let summary = format!(
        "{} planned {} against its configuration: in its plan, {}.",
        run.launch_of(calls[0]).title(),
        resources(calls),
        differences(broken)
    );
    Finding::new(summary)
        .because(evidence::affected(calls))
        .advising(format!("{}, and report the bug to the provider.", way_around(&broken[0])))
        .explaining(calls)
}
