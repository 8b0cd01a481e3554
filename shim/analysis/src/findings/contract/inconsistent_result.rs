//! The provider applied something other than what it had planned. The finding has the attribute, and how it differs.
//! You see: `Provider produced inconsistent result`.

use protocol::Rpc;

use super::{differences, resources, way_around};
use crate::findings::{Finder, Finding, Level, Rule, Unexplained, evidence, injection};
use crate::model::{Call, Run};

pub(in crate::findings) const RULE: Rule =
    Rule { name: "inconsistent-result", severity: Level::Error, find: Finder::InRun(find), cause: injection::never };

fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let groups = super::refused(unexplained, Rpc::ApplyResourceChange);
    groups.iter().map(|calls| explain(unexplained.run, calls)).collect()
}

fn explain(run: &Run, calls: &[&Call]) -> Finding {
    let first = calls[0];
    let broken = &first.checked().broken;
    let provider = run.launch_of(first).title();
    let summary =
        format!("{provider} broke its plan for {}: in its result, {}.", resources(calls), differences(broken));
    let mut advice = format!("{}, and report the bug to the provider.", way_around(&broken[0]));
    if run.start.recorded {
        advice += &format!(" `tfshim show {} --call {}` has both values.", run.id, first.id);
    }
    Finding::new(summary).because(evidence::affected(calls)).advising(advice).explaining(calls)
}
