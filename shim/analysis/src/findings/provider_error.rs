//! Errors that the provider reported itself and that nothing else explains.

use super::{Finding, Level, Unexplained, evidence};
use crate::model::stats::{group_by, top};
use crate::model::{Call, Outcome, Run};

const MOST: usize = 20;

pub(super) fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let failed = unexplained.failures().filter(|call| call.outcome == Outcome::Diagnostics);
    let mut groups = top(
        group_by(failed, |call| (unexplained.run.launch_of(call).provider(), shape(call))).into_values(),
        usize::MAX,
        |calls| u64::MAX - calls[0].until,
    );
    if groups.len() > MOST {
        let rest = groups.split_off(MOST - 1).concat();
        groups.push(rest);
    }
    groups.iter().map(|calls| explain(unexplained.run, calls)).collect()
}

fn explain(run: &Run, calls: &[&Call]) -> Finding {
    let last_request = run.api().filter(|request| request.call == Some(calls[0].position)).last();
    let last_failure = last_request.filter(|request| request.failure().is_some() || request.status() >= Some(400));
    let level = if calls.iter().all(|call| run.was_tolerated(call)) { Level::Note } else { Level::Error };
    let (summary, provider) = (
        format!("{} failed: {}", evidence::calls(calls), evidence::complaint(calls[0])),
        run.launch_of(calls[0]).title(),
    );
    Finding::new("provider-error", level, summary)
        .because([format!("{provider} reported this itself; Terraform's connection to it was healthy.")])
        .because(
            last_failure.map(|request| format!("Its last API request was {} ({}).", request.name(), request.result())),
        )
        .because((level == Level::Note).then(|| "The command succeeded all the same.".to_owned()))
        .because(evidence::affected(calls))
        .advising(
            "follow the provider's message: the cause is likely in the configuration, the credentials or the service.",
        )
        .explaining(calls)
}

/// The summary without the ids and names that differ from one resource to the next.
fn shape(call: &Call) -> String {
    let summary = call.errors().next().map_or("", |error| &error.summary);
    summary
        .split_whitespace()
        .filter(|word| word.trim_end_matches([':', ',', '.']).chars().all(char::is_alphabetic))
        .collect::<Vec<_>>()
        .join(" ")
}

#[cfg(test)]
mod tests {
    use crate::findings::testing::*;

    #[test]
    fn errors_that_differ_only_in_ids_are_grouped() {
        let story = ["creating Thing (t-1): denied", "creating Thing (t-2): denied", "bad name"]
            .iter()
            .fold(Story::launched(), |story, words| story.call(APPLY, 11..20, error(words)));
        assert_found(
            &story.shuts_down(30).finish(),
            &["provider-error"; 2],
            &["and 1 other call failed: creating Thing (t-1)"],
        );
    }

    #[test]
    fn warnings_and_what_ctrl_c_cancels_are_not_errors() {
        let warning = Diagnostic { severity: Severity::Warning, summary: "old".into(), detail: String::new() };
        assert_quiet(
            Story::launched().call(APPLY, 11..20, CallEnd { diagnostics: vec![warning], ..ok() }).shuts_down(30),
        );
        assert_quiet(
            Story::launched()
                .call(APPLY, 11..20, error("context canceled"))
                .call("StopProvider", 15..16, ok())
                .shuts_down(30),
        );
    }
}
