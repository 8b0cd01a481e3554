//! A provider on the legacy SDK broke its plan, and the CLI let that pass in silence.
//! You see: Nothing.

use protocol::Rpc;
use protocol::checks::{How, Mismatch};
use text::units::count;

use super::{differences, resources};
use crate::findings::{Finder, Finding, Level, Rule, Unexplained, injection};
use crate::model::stats::group_by;
use crate::model::{Call, Run};

pub(in crate::findings) const RULE: Rule =
    Rule { name: "tolerated-inconsistency", severity: Level::Note, find: Finder::InRun(find), cause: injection::never };

const MOST_LINES: usize = 8;
const ADVICE: &str = "nothing, unless one of these comes back as a change in the next plan, or another resource \
    uses it.";

fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let run = unexplained.run;
    let forgiven = unexplained.calls().filter(|call| call.checked().is_forgiven && !worth_saying(call).is_empty());
    group_by(forgiven, |call| run.launch_of(call).provider()).into_values().map(|calls| explain(run, &calls)).collect()
}

/// That SDK cannot tell null from empty, so nearly every result has some of those.
fn worth_saying(call: &Call) -> Vec<&Mismatch> {
    call.checked().broken.iter().filter(|mismatch| mismatch.how != How::NullAgainstEmpty).collect()
}

fn explain(run: &Run, calls: &[&Call]) -> Finding {
    let is_a_plan = |call: &Call| call.rpc == Rpc::PlanResourceChange;
    let alike = group_by(calls.iter().copied(), |&call| (is_a_plan(call), call.type_name(), worth_saying(call)));
    let mut lines = Vec::new();
    for ((is_a_plan, _, mismatches), calls) in alike {
        let place =
            if is_a_plan { "against its configuration, in the plan" } else { "against its plan, in the result" };
        let resources = resources(&super::one_for_each_resource(&calls));
        lines.push(format!("{resources}: {place}, {}.", differences(mismatches)));
    }
    if lines.len() > MOST_LINES {
        let rest = lines.split_off(MOST_LINES);
        lines.push(format!("There are {}.", count(rest.len(), "more difference")));
    }
    let provider = run.launch_of(calls[0]).title();
    let summary = format!("{provider} gave inconsistent answers, which the CLI tolerates from the legacy plugin SDK.");
    Finding::new(summary).because_of_all(lines).advising(ADVICE).minor_if(true).about(calls)
}
