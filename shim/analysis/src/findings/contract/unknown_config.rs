//! An argument of the provider is unknown until the apply. The finding has the argument, and what the provider fell
//! back to.
//! You see: `connection refused` to `localhost`, or any other error, in a plan.

use journal::Outcome;
use journal::event::ServerSource;
use protocol::Rpc;

use crate::findings::finding::Slowness;
use crate::findings::signals::Failure;
use crate::findings::{Finder, Finding, Level, Rule, Unexplained, evidence, injection, stuck};
use crate::model::stats::group_by;
use crate::model::{Call, Launch, Run};

pub(in crate::findings) const RULE: Rule = Rule {
    name: "unknown-provider-config",
    severity: Level::Error,
    find: Finder::InRun(find),
    cause: injection::by_status,
};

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

/// Not if the provider has a server to go to, and that has answered: then what is unknown may well be harmless.
fn may_have_failed_of_it(run: &Run, call: &Call) -> bool {
    let needs_configuration =
        call.rpc.reaches_outside() || matches!(call.rpc, Rpc::ConfigureProvider | Rpc::PlanResourceChange);
    let has_a_server =
        matches!(call.checked().server_source, Some(ServerSource::Argument(_) | ServerSource::ProviderArgument(_)));
    let failure = Failure::of(run, call);
    let was_answered = run.requests_of(call).any(|request| request.status().is_some())
        || failure.words.speaks_of_an_answer()
        || failure.heard_from().next().is_some();
    needs_configuration && !has_a_server && !was_answered && !run.was_tolerated(call)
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
    let result = match call.outcome {
        _ if call.checked().is_absent => "took an object to be gone, which the plan would create again,",
        _ if is_stuck(run, call) => "got stuck",
        _ => "failed",
    };
    let what_it_did =
        failure.server().filter(|_| has_fallen_back).map(|server| format!(", so it fell back to {server}"));
    let summary = format!(
        "{} {result}{} because {} was configured with {}, which {} unknown until the apply{}.",
        evidence::calls(calls),
        if has_fallen_back { "" } else { ", likely" },
        launch.title(),
        names.join(", "),
        if names.len() == 1 { "is" } else { "are" },
        what_it_did.unwrap_or_default()
    );
    let finding = Finding::new(summary)
        .only_a_warning_if(call.checked().is_absent || (call.outcome == Outcome::Open && launch.life.live))
        .because(failure.source_of_server())
        .because(evidence::said(call))
        .because(evidence::affected(calls))
        .advising(ADVICE)
        .likely_if((!has_fallen_back).then_some("plan once with a fixed value in its place."));
    // Where the cause is only likely, a later rule may have more to say of the error.
    let finding = if has_fallen_back { finding.explaining(calls) } else { finding.quoting(calls) };
    finding.with_slowness(if has_fallen_back { Slowness::Explained } else { Slowness::PartlyExplained })
}
