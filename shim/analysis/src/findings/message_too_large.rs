//! A gRPC message was over someone's limit.

use facts::units::size;

use super::{Finding, Level, Unexplained, evidence};
use crate::model::Call;
use crate::model::stats::group_by;

const TERRAFORMS_SCHEMA_LIMIT: u64 = 64 * 1024 * 1024;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Limit {
    ProviderReceives,
    ProviderSends,
    TerraformReceives,
    /// On a connection of the provider's own.
    Beyond,
}

pub(super) fn find(unexplained: &Unexplained) -> Vec<Finding> {
    // Terraform refuses a schema on its side, after a call that may have looked fine.
    let schemas = unexplained.run.calls.iter().filter(|call| call.rpc == "GetProviderSchema").filter_map(|call| {
        let bytes = call.response()?.largest_message;
        (bytes > TERRAFORMS_SCHEMA_LIMIT).then_some((call, Limit::TerraformReceives, bytes, TERRAFORMS_SCHEMA_LIMIT))
    });
    let refused = unexplained.failures().filter_map(refusal).chain(schemas);
    group_by(refused, |&(call, whose, ..)| (&call.rpc, whose))
        .into_values()
        .map(|group| explain(unexplained, &group))
        .collect()
}

/// grpc-go words it as `… message larger than max (SIZE vs. LIMIT)`.
fn refusal(call: &Call) -> Option<(&Call, Limit, u64, u64)> {
    let status = call.end.as_ref()?.grpc_message.clone();
    let text = status.clone().unwrap_or_else(|| evidence::error_text(call));
    let (before, figures) = text.split_once("larger than max")?;
    let mut numbers = figures.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok());
    let whose = match status {
        None => Limit::Beyond,
        Some(_) if before.contains("send") => Limit::ProviderSends,
        Some(_) => Limit::ProviderReceives,
    };
    Some((call, whose, numbers.next()?, numbers.next()?))
}

fn explain(unexplained: &Unexplained, group: &[(&Call, Limit, u64, u64)]) -> Finding {
    let ((call, whose, bytes, limit), calls): (_, Vec<_>) = (group[0], group.iter().map(|(call, ..)| *call).collect());
    let (message, rule, advice) = match whose {
        Limit::ProviderReceives => (
            "The request",
            "the provider accepts",
            "upgrade the provider, as newer ones accept 256 MiB, or pass the value as a file's path instead of its content.",
        ),
        Limit::ProviderSends => (
            "The response",
            "the provider sends",
            "make the provider read less: filter the data source, or keep large content out of the state.",
        ),
        Limit::TerraformReceives => {
            ("The response", "Terraform accepts for a schema", "use a version of the provider with a smaller schema.")
        }
        Limit::Beyond => (
            "A message",
            "is allowed between the provider and its API",
            "send or fetch less at a time; Terraform's connection is not the limit.",
        ),
    };
    let copies = match &*call.rpc {
        "PlanResourceChange" => Some(
            "A plan request holds each value twice, as configuration and as proposed state, and a third time if there is a prior state.",
        ),
        "ApplyResourceChange" => Some(
            "An apply request holds each value twice, as configuration and as planned state, and a third time if there is a prior state.",
        ),
        _ => None,
    };
    Finding::new(
        "message-too-large",
        Level::Error,
        format!("{message} of {} was {}, over the {} that {rule}.", evidence::calls(&calls), size(bytes), size(limit)),
    )
    .because([format!("{bytes} bytes against a limit of {limit}, with {}.", unexplained.run.launch_of(call).title())])
    .because(copies.filter(|_| whose == Limit::ProviderReceives).map(String::from))
    .because(evidence::largest_attribute(&calls))
    .because(evidence::affected(&calls))
    .advising(advice)
    .explaining(&calls)
}

#[cfg(test)]
mod tests {
    use crate::findings::testing::*;

    fn failing(end: CallEnd) -> crate::model::Run {
        Story::launched().call("PlanResourceChange", 11..20, end).shuts_down(30).finish()
    }

    #[test]
    fn each_sides_limit_is_told_apart() {
        let large = ["message-too-large"];
        assert_found(
            &failing(status(8, "grpc: received message larger than max (6291456 vs. 4194304)")),
            &large,
            &["6.0 MiB, over the 4.0 MiB that the provider accepts", "twice"],
        );
        assert_found(
            &failing(status(8, "grpc: trying to send message larger than max (9 vs. 8)")),
            &large,
            &["the provider sends"],
        );
        assert_found(&failing(error("rpc error: received message larger than max (9 vs. 8)")), &large, &["its API"]);
    }

    #[test]
    fn another_exhausted_resource_is_not_a_size() {
        assert_eq!(kinds(&failing(status(8, "out of workers"))), ["rpc-error"]);
    }
}
