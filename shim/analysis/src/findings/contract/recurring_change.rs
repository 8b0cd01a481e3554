//! The provider reads a value back in another form.
//! You see: The same change in every plan.

use journal::event::{Reading, Rewrite};
use protocol::checks::{How, Mismatch};

use super::{differences, name_of, resources, way_around};
use crate::findings::{Finder, Finding, Level, Rule, Unexplained, evidence, injection};
use crate::model::Call;
use crate::model::stats::group_by;

pub(in crate::findings) const RULE: Rule =
    Rule { name: "recurring-change", severity: Level::Warning, find: Finder::InRun(find), cause: injection::never };

const MOST_FINDINGS: usize = 10;

fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let plans = unexplained.run.calls.iter().filter(|call| !call.checked().rewritten.is_empty());
    let plans = super::one_for_each_resource(&plans.collect::<Vec<_>>());
    let alike = group_by(plans, |&call| (call.type_name(), &call.checked().rewritten));
    let mut findings: Vec<_> = alike.iter().map(|((_, rewrites), calls)| explain(rewrites, calls)).collect();
    findings.sort_by_key(|finding| finding.level);
    findings.truncate(MOST_FINDINGS);
    findings
}

fn explain(rewrites: &[Rewrite], calls: &[&Call]) -> Finding {
    let seen_in = rewrites.iter().filter_map(|rewrite| rewrite.seen_in).min();
    let as_sure = rewrites.iter().filter(|rewrite| rewrite.seen_in.is_some() == seen_in.is_some());
    let mismatches: Vec<_> = as_sure.map(|rewrite| &rewrite.mismatch).collect();
    let is_certain = seen_in.is_some() && mismatches.iter().all(|mismatch| mismatch.how.is_only_in_form());
    let summary = format!(
        "The change to {} will {}come back in every plan: as the provider reads it back, {}.",
        resources(calls),
        if is_certain { "" } else { "likely " },
        differences(mismatches.iter().copied())
    );
    let evidence = match seen_in {
        Some(Reading::Refresh) => "The state had it as it was applied, and this run's refresh changed it.",
        Some(Reading::EarlierApply) => {
            "In the last apply of this type that was traced here, the read after the write changed it in the same way."
        }
        None => {
            "No apply of this type was traced here, so it is not known what put that form in the state. If you have \
             just edited the value, this is an ordinary change."
        }
    };
    Finding::new(summary)
        .only_a_note_if(seen_in.is_none())
        .because(evidence.to_owned())
        .because(evidence::affected(calls))
        .advising(advice(mismatches[0]))
        .likely_if((!is_certain).then_some("apply it, and plan again."))
        .about(calls)
}

fn advice(mismatch: &Mismatch) -> String {
    match mismatch.how {
        How::Mask => format!("{}.", way_around(mismatch)),
        _ => format!("{}, or add {} to `ignore_changes`.", way_around(mismatch), name_of(mismatch)),
    }
}
