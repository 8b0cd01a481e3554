//! An argument of the provider is unknown until the apply. The finding has the argument, and what the provider fell
//! back to.
//! You see: `connection refused` to `localhost`, or any other error, in a plan.

use journal::Outcome;
use journal::event::ServerSource;
use protocol::Rpc;

use crate::findings::errors::Failure;
use crate::findings::finding::Slowness;
use crate::findings::{Finding, Level, Rule, Unexplained, evidence, injection, stuck};
use crate::model::stats::group_by;
use crate::model::{Call, Launch, Run};

pub(in crate::findings) const RULE: Rule =
    Rule { name: "unknown-provider-config", severity: Level::Error, rank: 50, find, cause: injection::by_status };

const ADVICE: &str = "first create what those values come from, with -target or in a configuration of its own.";

fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let run = unexplained.run;
    let with_unknowns = run.launches.iter().filter(|launch| !unknown_arguments(run, launch).is_empty());
    let launches: Vec<_> = with_unknowns.map(|launch| launch.index).collect();
    let in_launches = |call: &&Call| launches.contains(&call.launch);
    let failed = unexplained.provider_errors().filter(in_launches).filter(|call| may_have_failed_of_it(run, call));
    let slow = unexplained.calls().filter(in_launches).filter(|call| is_stuck(run, call));
    let absent = unexplained.calls().filter(in_launches).filter(|call| call.checked().is_absent);
    let by_launch = group_by(failed.chain(slow).chain(absent), |call| call.launch);
    by_launch.into_values().map(|calls| explain(run, &calls)).collect()
}

fn unknown_arguments<'a>(run: &'a Run, launch: &'a Launch) -> &'a [String] {
    let configure = run.calls_of(launch).find(|call| call.rpc == Rpc::ConfigureProvider);
    configure.map_or(&[], |call| &call.checked().unknown_arguments)
}

/// Not if the API accepted one of its requests, or the call names its server itself.
fn may_have_failed_of_it(run: &Run, call: &Call) -> bool {
    let needs_configuration =
        call.rpc.reaches_outside() || matches!(call.rpc, Rpc::ConfigureProvider | Rpc::PlanResourceChange);
    let has_its_own_server = matches!(call.checked().server_source, Some(ServerSource::Argument(_)));
    let was_accepted = run.requests_of(call).any(|request| matches!(request.status(), Some(200..300)));
    needs_configuration && !has_its_own_server && !was_accepted && !run.was_tolerated(call)
}

fn is_stuck(run: &Run, call: &Call) -> bool {
    let is_unfinished = call.outcome == Outcome::Open || run.was_interrupted(call);
    is_unfinished && stuck::is_worth_a_look(run, call) && may_have_failed_of_it(run, call)
}

fn explain(run: &Run, calls: &[&Call]) -> Finding {
    let call = calls[0];
    let launch = run.launch_of(call);
    let names = unknown_arguments(run, launch);
    let failure = Failure::of(run, call);
    let source = call.checked().server_source.as_ref();
    let has_fallen_back = matches!(source, Some(ServerSource::Variable(_) | ServerSource::Elsewhere));
    let what_it_did = match failure.server() {
        Some(server) if has_fallen_back => format!("so it fell back to {server}"),
        Some(server) => format!("and it went to {server} all the same"),
        None => "and it went on all the same".to_owned(),
    };
    let summary = format!(
        "{} was configured with {}, which {} unknown until the apply, {what_it_did}.",
        launch.title(),
        names.join(", "),
        if names.len() == 1 { "is" } else { "are" }
    );
    let result = match call.outcome {
        _ if call.checked().is_absent => "took an object to be gone, so the plan would create it again",
        _ if is_stuck(run, call) => "got stuck",
        _ => "failed",
    };
    let certainty = if has_fallen_back { "That is why" } else { "That is likely why" };
    let finding = Finding::new(summary)
        .only_a_warning_if(call.checked().is_absent || (call.outcome == Outcome::Open && launch.life.live))
        .because(format!("{certainty} {} {result}.", evidence::calls(calls)))
        .because(failure.source_of_server())
        .because(evidence::said(call))
        .because(evidence::affected(calls))
        .advising(ADVICE);
    // Where the cause is only likely, a later rule may have more to say of the error.
    let finding = if has_fallen_back { finding.explaining(calls) } else { finding.quoting(calls) };
    finding.with_slowness(if has_fallen_back { Slowness::Explained } else { Slowness::PartlyExplained })
}
