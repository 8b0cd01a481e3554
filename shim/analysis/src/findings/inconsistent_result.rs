//! The provider applied something other than what it had planned. Known only with a recording.

use super::{Finding, Level, Unexplained, evidence};
use crate::model::Call;
use crate::model::stats::group_by;

pub(super) fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let differing = unexplained.run.calls.iter().filter_map(|call| {
        Some((call, &call.attributes.as_ref()?.inconsistent)).filter(|(_, names)| !names.is_empty())
    });
    let explain = |group: Vec<(&Call, &Vec<String>)>| {
        let ((first, names), calls): (_, Vec<_>) = (group[0], group.iter().map(|(call, _)| *call).collect());
        Finding::new("inconsistent-result", Level::Error, format!("{} returned a value that differs from its plan: {}.", evidence::calls(&calls), names.join(", ")))
            .because([format!("Terraform allows a result to differ only where the plan was unknown, so this is a bug in {}.", unexplained.run.launch_of(first).title())])
            .because(evidence::affected(&calls))
            .advising(format!("see both values with `tfshim show {} --call {}`, write the argument as the provider returns it, and try a newer version.", unexplained.run.id, first.id))
            .explaining(&calls)
    };
    group_by(differing, |&(call, names)| (&call.subject.type_name, names)).into_values().map(explain).collect()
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
