//! A call was cut off on Terraform's connection to the provider.
//! You see: `Plugin error … RST_STREAM`.

use journal::Outcome;
use journal::event::{Abort, Party};
use text::units::size;

use super::{Finding, Level, Rule, Unexplained, evidence, injection, sizes};
use crate::findings::Finder;
use crate::model::stats::group_by;
use crate::model::{Call, Run};

pub(super) const RULE: Rule =
    Rule { name: "rpc-stream-reset", severity: Level::Error, find: Finder::InRun(find), cause: injection::by_cut };

const TERRAFORM_ADVICE: &str = "look in Terraform's own log (TF_LOG_CORE=debug) for why it gave the call up.";
const PROVIDER_ADVICE: &str = "run again with GODEBUG=http2debug=1 and TF_LOG_PROVIDER=debug for the provider's side, \
    and try another version of it.";

fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let cut_off = unexplained.failures().filter(|call| matches!(call.outcome, Outcome::Reset | Outcome::Lost));
    let by_ending = group_by(cut_off, |call| call.abort().map(|abort| abort.to_string()));
    by_ending.values().filter_map(|calls| explain(unexplained.run, calls)).collect()
}

fn explain(run: &Run, calls: &[&Call]) -> Option<Finding> {
    let first = calls[0];
    let abort = first.abort()?;
    let sent = size(first.request()?.bytes);
    let received = size(first.response()?.bytes);
    let is_retried = matches!(abort, Abort::Refused { .. } | Abort::Reset { code: Abort::REFUSED_STREAM, .. });
    let summary = format!("Terraform's connection to the provider cut off {}: {abort}.", evidence::calls(calls));
    let finding = Finding::new(summary)
        .only_a_warning_if(is_retried)
        .because(format!("By then {sent} of the request and {received} of the response had been sent."))
        .because_if(is_retried, "Terraform sends a call that was refused in this way once more by itself.")
        .because_of_all(sizes::evidence(run, calls))
        .advising(if abort.by() == Party::Terraform { TERRAFORM_ADVICE } else { PROVIDER_ADVICE });
    Some(finding.explaining(calls))
}

#[cfg(test)]
mod tests {
    use crate::findings::testing::*;

    fn reset(code: u32, by: Party) -> Story {
        Story::launched().call(APPLY, 11..20, sized(18_432, aborted(Abort::Reset { code, by })))
    }

    #[test]
    fn the_code_sender_and_bytes_are_given() {
        assert_found(
            &reset(2, Party::Provider).shuts_down(30).finish(),
            &["rpc-stream-reset"],
            &["RST_STREAM INTERNAL_ERROR from the provider", "18.0 KiB of the request"],
        );
    }

    #[test]
    fn an_injected_reset_is_named_as_such() {
        let mut run = reset(2, Party::Fault).shuts_down(30).finish();
        run.start.faults = vec!["reset=2".into()];
        run.calls[0].faults = vec![RuleIndex(0)];
        assert_found(&run, &["rpc-stream-reset"], &["Injected: ", "The fault reset=2 was injected"]);
    }

    #[test]
    fn terraforms_cancellation_is_not_a_fault() {
        assert_quiet(reset(8, Party::Terraform).shuts_down(30));
    }
}
