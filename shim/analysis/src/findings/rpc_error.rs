//! A call ended with a gRPC status other than OK.
//! You see: Another `Plugin error`.

use journal::Outcome;
use journal::event::Refused;
use protocol::codes;

use super::{Finding, Level, Rule, Unexplained, evidence, injection};
use crate::findings::Finder;
use crate::model::stats::group_by;
use crate::model::{Call, Run};

pub(super) const RULE: Rule =
    Rule { name: "rpc-error", severity: Level::Error, find: Finder::InRun(find), cause: injection::by_status };

fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let failed = unexplained.failures().filter(|call| call.outcome == Outcome::Status);
    group_by(failed, |call| (call.grpc_status(), refused(call)))
        .values()
        .map(|calls| explain(unexplained.run, calls))
        .collect()
}

fn refused(call: &Call) -> Option<Refused> {
    call.end.as_ref()?.refused
}

fn explain(run: &Run, calls: &[&Call]) -> Finding {
    let first = calls[0];
    let complaint = evidence::complaint(first);
    let advice = match refused(first) {
        Some(Refused::NotRecorded) => {
            "give the replay the same command and variables as the recording, or record again."
        }
        Some(Refused::TypeEmptied) => "run the command again, or without --fast.",
        Some(Refused::CutOff) => "give the run a later --deadline.",
        None if first.grpc_status() == Some(codes::UNIMPLEMENTED) => {
            "this version of the provider lacks the feature; upgrade it."
        }
        None => {
            "providers report their usual errors as diagnostics, so this is likely a bug in it; try another version."
        }
    };
    let provider = run.launch_of(first).title();
    Finding::new(format!("{} ended with the gRPC error {complaint}", evidence::calls(calls)))
        .because(format!("It came from the launch of {provider}, whose connection stayed open."))
        .because(evidence::affected(calls))
        .advising(advice)
        .with_no_cause()
        .explaining(calls)
}

#[cfg(test)]
mod tests {
    use crate::findings::testing::*;

    #[test]
    fn a_status_is_quoted() {
        assert_found(
            &Story::launched().call(APPLY, 11..20, status(12, "no")).shuts_down(30).finish(),
            &["rpc-error"],
            &["UNIMPLEMENTED: no", "upgrade"],
        );
    }

    #[test]
    fn the_unimplemented_that_terraform_expects_is_not_an_error() {
        assert_quiet(Story::launched().call("GetResourceIdentitySchemas", 11..20, status(12, "no")).shuts_down(30));
    }
}
