//! A message was over a limit. The finding says whose limit, and which message.
//! You see: `ResourceExhausted … larger than max`.

use protocol::Rpc;
use text::units::size;

use super::signals::Prose;
use super::{Finding, Level, Rule, SizeLimit, Unexplained, evidence, injection, sizes};
use crate::findings::Finder;
use crate::model::stats::group_by;
use crate::model::{Call, Run};

pub(super) const RULE: Rule =
    Rule { name: "message-too-large", severity: Level::Error, find: Finder::InRun(find), cause: injection::by_status };

const TERRAFORMS_SCHEMA_LIMIT: u64 = 64 * 1024 * 1024;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Limit {
    ProviderReceives,
    ProviderSends,
    TerraformReceives,
    /// On a connection of the provider's own.
    Beyond,
}

struct Oversized<'a> {
    call: &'a Call,
    limit: Limit,
    bytes: u64,
    allowed_bytes: u64,
}

fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let quoted = unexplained.failures().filter_map(quoted_refusal);
    let schemas = unexplained.run.calls.iter().filter_map(refused_schema);
    let groups = group_by(quoted.chain(schemas), |refusal| (refusal.call.rpc_name(), refusal.limit));
    groups.values().map(|refusals| explain(unexplained.run, refusals)).collect()
}

fn quoted_refusal(call: &Call) -> Option<Oversized<'_>> {
    let status = &call.end.as_ref()?.grpc_message;
    let words = status.as_ref().map_or_else(|| Prose::of(call), |message| Prose::new(message, Vec::new()));
    let (was_to_be_sent, bytes, allowed_bytes) = words.oversized_message()?;
    let limit = match status {
        None => Limit::Beyond,
        Some(_) if was_to_be_sent => Limit::ProviderSends,
        Some(_) => Limit::ProviderReceives,
    };
    Some(Oversized { call, limit, bytes, allowed_bytes })
}

/// Terraform refuses a schema on its side, after a call that may have looked fine.
fn refused_schema(call: &Call) -> Option<Oversized<'_>> {
    let bytes = call.response()?.largest_message;
    if call.rpc != Rpc::GetProviderSchema || bytes <= TERRAFORMS_SCHEMA_LIMIT {
        return None;
    }
    Some(Oversized { call, limit: Limit::TerraformReceives, bytes, allowed_bytes: TERRAFORMS_SCHEMA_LIMIT })
}

fn explain(run: &Run, refusals: &[Oversized]) -> Finding {
    let Oversized { call, limit, bytes, allowed_bytes } = refusals[0];
    let calls: Vec<_> = refusals.iter().map(|refusal| refusal.call).collect();
    let (message, whose) = match limit {
        Limit::ProviderReceives => ("The request", "the provider accepts"),
        Limit::ProviderSends => ("The response", "the provider sends"),
        Limit::TerraformReceives => ("The response", "Terraform accepts for a schema"),
        Limit::Beyond => ("A message", "is allowed between the provider and its API"),
    };
    let likely = if limit == Limit::Beyond { "likely " } else { "" };
    let subject = evidence::calls(&calls);
    let summary =
        format!("{message} of {subject} was {}, {likely}over the {} that {whose}.", size(bytes), size(allowed_bytes));
    let alike = run.calls_of(run.launch_of(call)).filter(|other| other.rpc == call.rpc);
    let on_requests = SizeLimit::between(&[allowed_bytes], &[allowed_bytes.saturating_add(1)]);
    let on_requests = on_requests.filter(|_| limit == Limit::ProviderReceives);
    Finding::new(summary)
        .with_limit(on_requests.map(|limit| limit.among_calls(alike)))
        .because(format!("{bytes} bytes against a limit of {allowed_bytes}, with {}.", run.launch_of(call).title()))
        .because(if limit == Limit::ProviderReceives { copies_in_request(call.rpc) } else { None })
        .because_of_all(sizes::evidence(run, &calls))
        .advising(advice(limit))
        .likely_if((limit == Limit::Beyond).then_some("try it once with less."))
        .explaining(&calls)
}

fn copies_in_request(rpc: Rpc) -> Option<String> {
    let (request, state) = match rpc {
        Rpc::PlanResourceChange => ("A plan request", "proposed"),
        Rpc::ApplyResourceChange => ("An apply request", "planned"),
        _ => return None,
    };
    Some(format!(
        "{request} holds each value twice, as configuration and as {state} state, and a third time if there is a \
         prior state."
    ))
}

fn advice(limit: Limit) -> &'static str {
    match limit {
        Limit::ProviderReceives => {
            "upgrade the provider, as newer ones accept 256 MiB, or pass the value as a file's path instead of its \
             content."
        }
        Limit::ProviderSends => {
            "make the provider read less: filter the data source, or keep large content out of the state."
        }
        Limit::TerraformReceives => "use a version of the provider with a smaller schema.",
        Limit::Beyond => "send or fetch less at a time; Terraform's connection is not the limit.",
    }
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
