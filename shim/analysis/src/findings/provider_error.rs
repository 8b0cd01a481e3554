//! The provider gave an error, and tfshim knows no cause. The finding has an account of the call, if anything stands out.
//! It is a note if the command succeeded, as when `try()` catches a provider function's error.
//! You see: Any other error of the provider's.

use super::injection::{Cause, Injections};
use super::sizes::{self, Sizes};
use super::{Finding, Level, Rule, Unexplained, account, evidence};
use crate::findings::Finder;
use crate::model::stats::group_by;
use crate::model::{ApiRequest, Call, Run};

pub(super) const RULE: Rule = Rule { name: "provider-error", severity: Level::Error, find: Finder::InRun(find), cause };

const MOST: usize = 20;

fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let run = unexplained.run;
    let failed = unexplained.provider_errors().filter(|call| !unexplained.is_quoted(call));
    let alike = group_by(failed, |call| (run.launch_of(call).provider(), evidence::common_words(call)));
    let mut groups: Vec<_> = alike.into_values().collect();
    groups.sort_by_key(|calls| calls[0].until);
    if groups.len() > MOST {
        let rest = groups.split_off(MOST - 1).concat();
        groups.push(rest);
    }
    groups.iter().map(|calls| explain(run, calls)).collect()
}

fn explain(run: &Run, calls: &[&Call]) -> Finding {
    let first = calls[0];
    let was_tolerated = calls.iter().all(|call| run.was_tolerated(call));
    let may_be_for_size = Sizes::of(run, calls).is_some_and(|sizes| sizes.has_a_wide_gap());
    let more = if may_be_for_size { sizes::evidence(run, calls) } else { Vec::from_iter(evidence::affected(calls)) };
    let account = account::of(run, first);
    // The CLI does not say in which of several directories it ran.
    let is_news = may_be_for_size || account.has_news || was_tolerated || run.has_several_directories();
    Finding::new(format!("{} failed: {}", evidence::calls(calls), evidence::complaint(first)))
        .only_a_note_if(was_tolerated)
        .with_no_cause()
        .minor_if(!is_news)
        .because_if(is_news, "tfshim knows no cause beyond that message.")
        .because_of_all(account.lines)
        .because_if(was_tolerated, "The command succeeded all the same.")
        .because_of_all(more)
        .explaining(calls)
}

/// Each call must have ended on a request that a fault made fail.
fn cause(injections: &Injections) -> Cause {
    let run = injections.run;
    let mut requests: Vec<_> = run.api().collect();
    requests.sort_by_key(|request| (request.launch, request.from));
    let was_made_to_fail =
        |request: &&ApiRequest| run.parsed_rules(&request.faults).iter().any(|rule| !rule.action.only_slows());
    for &call in &injections.finding.calls {
        let last = possibly_last_requests(&run.calls[call], &requests);
        if last.is_empty() || !last.iter().all(was_made_to_fail) {
            return Cause::Real;
        }
    }
    Cause::Injected
}

/// The last that is certain to be the call's, and each later one that could be. `sorted` is by launch and start.
fn possibly_last_requests<'a>(call: &Call, sorted: &[&'a ApiRequest]) -> Vec<&'a ApiRequest> {
    let first = sorted.partition_point(|request| (request.launch, request.from) < (call.launch, call.from));
    let during =
        sorted[first..].iter().take_while(|request| request.launch == call.launch && request.from <= call.until);
    let mut last = Vec::new();
    for &request in during {
        match request.call {
            Some(own) if own == call.index => last = vec![request],
            Some(_) => {}
            None => last.push(request),
        }
    }
    last
}

#[cfg(test)]
mod tests {
    use protocol::{Diagnostic, Severity};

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
    fn the_providers_log_is_advised_only_where_it_could_show_more() {
        let advice = |words: &str, is_raised, has_logged| {
            let mut story = Story::launched();
            if has_logged {
                story = story.api(5..6, ApiStart::default(), answered(200));
            }
            let mut run = story.call(APPLY, 11..20, error(words)).shuts_down(30).finish();
            run.start.raises_provider_log = is_raised;
            crate::findings::of(&run)[0].advice.contains("--provider-log")
        };
        assert!(advice("googleapi: Error 409: it exists", false, false));
        assert!(!advice("googleapi: Error 409: it exists", true, false));
        assert!(!advice("googleapi: Error 409: it exists", false, true));
        assert!(!advice("open 409.txt: not a directory", false, false));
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
