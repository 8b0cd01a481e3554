//! A plan changed during the apply. The finding has the resource that is really at fault.
//! You see: `Provider produced inconsistent final plan`.

use std::collections::{BTreeSet, HashMap};

use journal::event::Rejection;
use protocol::Rpc;
use protocol::checks::{How, Mismatch, PlanTokens};
use terraform::resource::block_of;

use super::{differences, resources};
use crate::findings::{Finder, Finding, Level, Rule, Unexplained, evidence, injection};
use crate::model::stats::group_by;
use crate::model::{Call, Command, Run};

pub(in crate::findings) const RULE: Rule = Rule {
    name: "inconsistent-final-plan",
    severity: Level::Error,
    find: Finder::InRun(find),
    cause: injection::never,
};

const MOST_CULPRITS: usize = 3;

/// The attributes in which a resource's two plans differ.
#[derive(Default)]
struct Changes<'a> {
    configured: BTreeSet<&'a str>,
    computed: BTreeSet<&'a str>,
    /// Arguments that were not wholly known at first, so that a change in them does not show.
    were_unknown: BTreeSet<&'a str>,
}

fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let run = unexplained.run;
    run.commands.iter().flat_map(|command| in_command(run, command)).collect()
}

fn in_command(run: &Run, command: &Command) -> Vec<Finding> {
    let rejected = command.rejections.iter().filter(|(_, rejection)| *rejection == Rejection::FinalPlan);
    let by_block = group_by(rejected.map(|(address, _)| address.as_str()), |address| block_of(address));
    if by_block.is_empty() {
        return Vec::new();
    }
    let calls: Vec<_> = run.launches_of(command).flat_map(|launch| run.calls_of(launch)).collect();
    let mut plans = HashMap::<&str, Vec<&Call>>::new();
    for call in calls.iter().filter(|call| call.rpc == Rpc::PlanResourceChange) {
        plans.entry(call.address.as_deref().unwrap_or_default()).or_default().push(call);
    }
    let mut findings = Vec::new();
    for (block, addresses) in by_block {
        let own_plans = plans.get(addresses[0]).map_or(&[][..], Vec::as_slice);
        let last_plans: Vec<_> = addresses.iter().filter_map(|address| plans.get(address)?.last().copied()).collect();
        let blamed = evidence::and_others(addresses[0], addresses.len());
        let culprits = culprits(command, &calls, &block, own_plans.last().copied());
        if let Some(finding) = explain(run, &blamed, own_plans, &culprits) {
            findings.push(finding.in_command(command).about(&last_plans));
        }
    }
    findings
}

/// The applies that it depends on and whose broken plan was forgiven, the likeliest first.
fn culprits<'a>(command: &Command, calls: &[&'a Call], block: &str, final_plan: Option<&Call>) -> Vec<&'a Call> {
    let ordered = command.blocks.get(block).and_then(|block| command.ordered.get(block));
    let is_ordered = |call: &Call| {
        let other = call.resource.as_ref().and_then(|other| command.blocks.get(other));
        ordered.zip(other).is_some_and(|(ordered, other)| ordered.contains(other))
    };
    let forgiven =
        calls.iter().copied().filter(|call| call.rpc == Rpc::ApplyResourceChange && call.checked().is_forgiven);
    let earlier = forgiven.filter(|call| final_plan.is_none_or(|plan| call.until <= plan.from));
    let mut culprits: Vec<_> = earlier.filter(|call| is_ordered(call)).collect();
    let is_plain = |call: &&Call| call.checked().broken.iter().any(|mismatch| mismatch.how != How::NullAgainstEmpty);
    if culprits.iter().any(is_plain) {
        culprits.retain(is_plain);
    }
    culprits.sort_by_key(|call| std::cmp::Reverse(call.until));
    culprits
}

fn explain(run: &Run, blamed: &str, own_plans: &[&Call], culprits: &[&Call]) -> Option<Finding> {
    let changes = changes(own_plans).unwrap_or_default();
    if changes.configured.is_empty() && !changes.computed.is_empty() {
        return Some(blame_its_provider(run, blamed, own_plans.last()?, &changes));
    }
    if !culprits.is_empty() {
        return Some(blame_others(run, blamed, culprits, &changes));
    }
    if changes.configured.is_empty() {
        return None;
    }
    let names = joined(&changes.configured);
    let summary =
        format!("The configuration of {blamed} gave {names} another value during the apply than in the plan.");
    let finding = Finding::new(summary)
        .because("No traced resource that it depends on broke its plan.".to_owned())
        .advising(format!(
            "look at what {names} is made from: a file that the apply itself changes, a function whose result varies, \
             or a resource whose provider is not traced."
        ));
    Some(finding)
}

fn blame_its_provider(run: &Run, blamed: &str, final_plan: &Call, changes: &Changes) -> Finding {
    let provider = run.launch_of(final_plan).title();
    let names = joined(&changes.computed);
    let summary = format!("{provider} planned one value for {names} of {blamed}, and another during the apply.");
    let finding = Finding::new(summary);
    if changes.were_unknown.is_empty() {
        return finding
            .because("It computes that itself, and was given the same arguments both times.".to_owned())
            .advising("report the bug to the provider: it must plan such a value as unknown.");
    }
    let unknown = joined(&changes.were_unknown);
    finding
        .because(format!("It computes that itself, and planned it while {unknown} was still unknown."))
        .advising(format!("apply again, now that {unknown} is known, and report the bug to the provider."))
}

fn blame_others(run: &Run, blamed: &str, culprits: &[&Call], changes: &Changes) -> Finding {
    let mut groups: Vec<_> = group_by(culprits.iter().copied(), |&call| &call.resource).into_values().collect();
    groups.sort_by_key(|calls| std::cmp::Reverse(calls[0].until));
    let first = groups[0][0];
    let is_certain = groups.len() == 1 && !changes.configured.is_empty();
    let summary = format!(
        "{} {}broke its plan, and not {blamed}: in its result, {}.",
        resources(&groups[0]),
        if is_certain { "" } else { "likely " },
        differences(telling(first))
    );
    let uses = match changes.configured.is_empty() {
        true => format!("{blamed} only depends on it."),
        false => format!("{blamed} only depends on it, and got another value in {}.", joined(&changes.configured)),
    };
    let other = |calls: &Vec<&Call>| {
        format!("It also depends on {}, in whose result {}.", resources(calls), differences(telling(calls[0])))
    };
    let provider = run.launch_of(first).title();
    Finding::new(summary)
        .because(uses)
        .because(format!("The CLI let that pass in silence, since {provider} uses the legacy plugin SDK."))
        .because_of_all(groups.iter().take(MOST_CULPRITS).skip(1).map(other))
        .advising(format!("apply again, since the state now has the new value, and report the bug to {provider}."))
        .likely_if((!is_certain).then_some("apply that resource alone, with -target, and then the rest."))
        .explaining(culprits)
}

/// Null against empty counts only if there is nothing else.
fn telling(call: &Call) -> Vec<&Mismatch> {
    let (empty, others): (Vec<_>, Vec<_>) =
        call.checked().broken.iter().partition(|it| it.how == How::NullAgainstEmpty);
    if others.is_empty() { empty } else { others }
}

/// Absent if the approved plan was made by another command.
fn changes<'a>(own_plans: &[&'a Call]) -> Option<Changes<'a>> {
    let last = own_plans.last()?;
    let approved = own_plans.iter().rfind(|call| call.phase != last.phase)?;
    let before: &PlanTokens = approved.checked().plan.as_ref()?;
    let after: &PlanTokens = last.checked().plan.as_ref()?;
    let token = |plan: &'a PlanTokens, name: &str| plan.configured.get(name).or(plan.computed.get(name));
    let mut changes = Changes::default();
    for name in [before, after].into_iter().flat_map(|plan| plan.configured.keys().chain(plan.computed.keys())) {
        let is_configured = before.configured.contains_key(name) || after.configured.contains_key(name);
        let was_unknown = token(before, name).is_some_and(String::is_empty);
        let has_changed = token(before, name) != token(after, name);
        match (is_configured, was_unknown) {
            (true, true) => changes.were_unknown.insert(name),
            (true, false) if has_changed => changes.configured.insert(name),
            (false, false) if has_changed => changes.computed.insert(name),
            _ => continue,
        };
    }
    Some(changes)
}

fn joined(names: &BTreeSet<&str>) -> String {
    Vec::from_iter(names.iter().copied()).join(", ")
}
