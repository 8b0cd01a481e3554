//! A fault rule matched nothing.
//! You see: Nothing.

use text::units::{count, size};

use super::{Finding, Level, Rule, Unexplained, injection};
use crate::findings::Finder;
use crate::model::Run;

pub(super) const RULE: Rule =
    Rule { name: "fault-not-fired", severity: Level::Note, find: Finder::InRun(find), cause: injection::never };

fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let run = unexplained.run;
    if run.life.live {
        return Vec::new();
    }
    let unused = run.faults().into_iter().filter(|(_, fired)| *fired == 0);
    unused.map(|(rule, _)| explain(run, rule)).collect()
}

fn explain(run: &Run, rule: &str) -> Finding {
    let calls: Vec<_> = run.shown_calls().filter_map(|call| Some(call.request()?.bytes)).collect();
    let requests: Vec<_> = run.api().filter_map(|request| request.request_bytes()).collect();
    Finding::new(format!("The fault {rule} never fired."))
        .because(format!("The run had {}.", count_with_largest(&calls, "call")))
        .because_if(run.start.intercepts_api, format!("It had {}.", count_with_largest(&requests, "API request")))
        .advising("compare the rule's selectors with the calls in `tfshim report`.")
}

fn count_with_largest(sizes: &[u64], noun: &str) -> String {
    match sizes.iter().max() {
        Some(&largest) => format!("{}, the largest with a request of {}", count(sizes.len(), noun), size(largest)),
        None => count(0, noun),
    }
}

#[cfg(test)]
mod tests {
    use crate::findings::testing::*;

    #[test]
    fn only_the_rule_that_struck_nothing_is_reported() {
        let mut run = Story::launched().call(APPLY, 11..20, sized(900, ok())).shuts_down(30).finish();
        run.start.faults = vec!["delay=1ms".into(), "hang,over=1MB".into()];
        run.calls[0].faults = vec![RuleIndex(0)];
        assert_found(&run, &["fault-not-fired"], &["hang,over=1MB never fired", "900 B"]);
    }
}
