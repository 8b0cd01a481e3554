//! A stream on Terraform's connection to the provider was cut short.

use facts::event::{Abort, Party};
use facts::units::size;

use super::{Finding, Level, Unexplained, evidence};
use crate::model::stats::group_by;
use crate::model::{Call, Outcome};

pub(super) fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let cut = unexplained.failures().filter(|call| matches!(call.outcome, Outcome::Reset | Outcome::Lost));
    let cut = cut.filter_map(|call| Some((call, call.abort()?)));
    group_by(cut, |(_, abort)| abort.to_string()).into_values().map(|group| explain(&group)).collect()
}

fn explain(group: &[(&Call, Abort)]) -> Finding {
    let ((call, abort), calls): (_, Vec<_>) = (group[0], group.iter().map(|(call, _)| *call).collect());
    let [sent, received] = [call.request(), call.response()].map(|traffic| size(traffic.unwrap_or_default().bytes));
    let advice = match abort.by() {
        Party::Terraform => "look in Terraform's own log (TF_LOG_CORE=debug) for why it gave the call up.",
        _ => {
            "run again with GODEBUG=http2debug=1 and TF_LOG_PROVIDER=debug for the provider's side, and try another version of it."
        }
    };
    let is_retried = matches!(abort, Abort::Refused { .. } | Abort::Reset { code: 7, .. });
    Finding::new(
        "rpc-stream-reset",
        Level::error_if(!is_retried),
        format!("Terraform's connection to the provider cut off {}: {abort}.", evidence::calls(&calls)),
    )
    .because([format!("By then {sent} of the request and {received} of the response had been sent.")])
    .because(is_retried.then(|| "Terraform sends a call that was refused in this way once more by itself.".to_owned()))
    .because(evidence::affected(&calls))
    .advising(advice)
    .explaining(&calls)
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
        (run.start.faults, run.calls[0].faults) = (vec!["reset=2".into()], vec![0]);
        assert_found(&run, &["rpc-stream-reset"], &["Injected: ", "The fault reset=2 was injected"]);
    }

    #[test]
    fn terraforms_cancellation_is_not_a_fault() {
        assert_quiet(reset(8, Party::Terraform).shuts_down(30));
    }
}
