//! A fault rule matched nothing.

use facts::units::{count, size};

use super::{Finding, Level, Unexplained};

pub(super) fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let run = unexplained.run;
    let largest = |sizes: Vec<u64>, noun| {
        let most = sizes.iter().max().map(|&most| format!(", the largest with a request of {}", size(most)));
        count(sizes.len(), noun) + &most.unwrap_or_default()
    };
    let explain = |(rule, _)| {
        let calls = largest(run.shown_calls().filter_map(|call| Some(call.request()?.bytes)).collect(), "call");
        let requests = largest(run.api().filter_map(|request| request.request_bytes()).collect(), "API request");
        Finding::new("fault-not-fired", Level::Note, format!("The fault {rule} never fired."))
            .because([format!("The run had {calls}.")])
            .because(run.start.intercepts_api.then(|| format!("It had {requests}.")))
            .advising("compare the rule's selectors with the calls in `tfshim report`.")
    };
    run.faults().into_iter().filter(|(_, fired)| *fired == 0 && !run.life.live).map(explain).collect()
}

#[cfg(test)]
mod tests {
    use crate::findings::testing::*;

    #[test]
    fn only_the_rule_that_struck_nothing_is_reported() {
        let mut run = Story::launched().call(APPLY, 11..20, sized(900, ok())).shuts_down(30).finish();
        (run.start.faults, run.calls[0].faults) = (vec!["delay=1ms".into(), "hang,over=1MB".into()], vec![0]);
        assert_found(&run, &["fault-not-fired"], &["hang,over=1MB never fired", "900 B"]);
    }
}
