//! The provider applied something other than what it had planned. Known only with a recording.

use super::{Finding, Kind, Level, Rule, Unexplained, evidence, injection};
use crate::model::stats::group_by;
use crate::model::{Call, Run};

pub(super) const RULE: Rule =
    Rule { name: "inconsistent-result", severity: Level::Error, rank: 150, find, cause: injection::never };

fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let differing = unexplained.run.calls.iter().filter(|call| !differing_attributes(call).is_empty());
    let groups = group_by(differing, |&call| (call.type_name(), differing_attributes(call)));
    groups.values().map(|calls| explain(unexplained.run, calls)).collect()
}

fn differing_attributes(call: &Call) -> &[String] {
    call.attributes.as_ref().map_or(&[], |attributes| &attributes.inconsistent)
}

fn explain(run: &Run, calls: &[&Call]) -> Finding {
    let first = calls[0];
    let names = differing_attributes(first).join(", ");
    let provider = run.launch_of(first).title();
    Finding::new(
        Kind::InconsistentResult,
        format!("{} returned a value that differs from its plan: {names}.", evidence::calls(calls)),
    )
    .because(format!(
        "Terraform allows a result to differ only where the plan was unknown, so this is a bug in {provider}."
    ))
    .because(evidence::affected(calls))
    .advising(format!(
        "see both values with `tfshim show {} --call {}`, write the argument as the provider returns it, and try \
             a newer version.",
        run.id, first.id
    ))
    .explaining(calls)
}

#[cfg(test)]
mod tests {
    use crate::findings::testing::*;
    use crate::model::AttributeFacts;

    #[test]
    fn only_a_recorded_difference_is_reported() {
        let mut run = Story::launched().call(APPLY, 11..20, ok()).shuts_down(30).finish();
        run.calls[0].attributes = Some(Box::default());
        assert_found(&run, &[], &[]);
        run.calls[0].attributes =
            Some(Box::new(AttributeFacts { inconsistent: vec!["result".into()], ..AttributeFacts::default() }));
        assert_found(&run, &["inconsistent-result"], &["differs from its plan: result."]);
    }
}
