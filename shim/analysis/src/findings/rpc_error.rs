//! A call ended with a gRPC status other than OK.

use facts::codes;

use super::{Finding, Level, Unexplained, evidence};
use crate::model::stats::group_by;
use crate::model::{Call, Outcome};

pub(super) fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let explain = |calls: Vec<&Call>| {
        let advice = match calls[0].grpc_status() {
            _ if evidence::complaint(calls[0]).contains("tfshim replay: ") => {
                "give the replay the same command and variables as the recording, or record again."
            }
            Some(codes::UNIMPLEMENTED) => "this version of the provider lacks the feature; upgrade it.",
            _ => {
                "providers report their usual errors as diagnostics, so this is likely a bug in it; try another version."
            }
        };
        Finding::new(
            "rpc-error",
            Level::Error,
            format!("{} ended with the gRPC error {}", evidence::calls(&calls), evidence::complaint(calls[0])),
        )
        .because([format!(
            "It came from the launch of {}, whose connection stayed open.",
            unexplained.run.launch_of(calls[0]).title()
        )])
        .because(evidence::affected(&calls))
        .advising(advice)
        .explaining(&calls)
    };
    let failed = unexplained.failures().filter(|call| call.outcome == Outcome::Status);
    group_by(failed, |call| call.grpc_status()).into_values().map(explain).collect()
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
