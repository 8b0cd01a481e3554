//! The provider cannot read the state. The finding has the two schema versions, or the attribute and its two types.
//! You see: `managed by newer provider version`, `Unable to Read Previously Saved State`, `unsupported attribute`.

use journal::event::{Rejection, StoredState};
use protocol::checks::{Misfit, ValueType};
use terraform::resource::Resource;

use super::resources;
use crate::findings::{Finder, Finding, Level, Rule, Unexplained, evidence, injection};
use crate::model::stats::group_by;
use crate::model::{Call, Command, Run};

pub(in crate::findings) const RULE: Rule =
    Rule { name: "unreadable-state", severity: Level::Error, find: Finder::InRun(find), cause: injection::never };

const NEWER_ADVICE: &str = "go back to the version of the provider that wrote the state, or a later one: correct its \
    constraint, and run `init -upgrade`.";
const OLDER_ADVICE: &str = "apply once with a version between the two, or take the resource out with `state rm` and \
    import it again.";
const MISFIT_ADVICE: &str = "go back to the version of the provider that wrote the state, or take the resource out \
    with `state rm` and import it again.";

fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let run = unexplained.run;
    let mut findings: Vec<_> = run.commands.iter().flat_map(|command| refused_by_cli(run, command)).collect();
    let failed = unexplained.provider_errors().filter_map(|call| Some((call, call.checked().stored_state.as_ref()?)));
    for group in group_by(failed, |&(call, state)| (call.type_name(), state.version, &state.misfit)).into_values() {
        let calls: Vec<_> = group.iter().map(|&(call, _)| call).collect();
        findings.extend(refused_by_provider(run, &calls, group[0].1));
    }
    findings
}

/// The CLI does not even ask the provider to read a state that is newer than its schema.
fn refused_by_cli(run: &Run, command: &Command) -> Vec<Finding> {
    let type_of = |address| Resource::at_start_of(address).map(|(resource, _)| resource.type_name);
    let alike = group_by(&command.rejections, |&(address, rejection)| (type_of(address), *rejection));
    let mut findings = Vec::new();
    for ((type_name, rejection), group) in alike {
        let (part, stored, known) = match rejection {
            Rejection::NewerState { stored, known } => ("schema", stored, known),
            Rejection::NewerIdentity { stored, known } => ("identity schema", stored, known),
            Rejection::FinalPlan | Rejection::Answer => continue,
        };
        let serving =
            run.launches_of(command).find(|launch| run.calls_of(launch).any(|it| it.type_name() == type_name));
        let summary = format!(
            "The state of {} has {part} version {stored}, and {} knows only up to version {known}.",
            evidence::and_others(&group[0].0, group.len()),
            serving.map_or_else(|| "its provider".to_owned(), |launch| launch.title())
        );
        findings.push(Finding::new(summary).advising(NEWER_ADVICE).in_command(command));
    }
    findings
}

fn refused_by_provider(run: &Run, calls: &[&Call], state: &StoredState) -> Option<Finding> {
    let provider = run.launch_of(calls[0]).title();
    let subject = resources(calls);
    let stored = state.version;
    let finding = match (state.providers_version.filter(|&known| known != stored), &state.misfit) {
        (Some(known), misfit) => {
            let summary =
                format!("{provider} cannot upgrade the state of {subject} from schema version {stored} to {known}.");
            Finding::new(summary)
                .because(misfit.as_ref().map(|misfit| format!("The state {}.", two_types(misfit))))
                .advising(if stored > known { NEWER_ADVICE } else { OLDER_ADVICE })
        }
        (None, Some(misfit)) => {
            let same_version = format!("Both have schema version {stored}, so the provider has no upgrade for that.");
            Finding::new(format!("{provider} cannot read the state of {subject}: it {}.", two_types(misfit)))
                .because_if(state.providers_version.is_some(), same_version)
                .advising(MISFIT_ADVICE)
        }
        (None, None) => return None,
    };
    Some(finding.because(evidence::said(calls[0])).because(evidence::affected(calls)).explaining(calls))
}

fn two_types(misfit: &Misfit) -> String {
    let name = |kind| match kind {
        ValueType::String => "a string",
        ValueType::Number => "a number",
        ValueType::Bool => "a bool",
        ValueType::List => "a list",
        ValueType::Set => "a set",
        ValueType::Map => "a map",
        ValueType::Object => "an object",
    };
    let Misfit { attribute, stored, declared } = misfit;
    format!("holds {attribute} as {}, where the schema has {}", name(*stored), name(*declared))
}
