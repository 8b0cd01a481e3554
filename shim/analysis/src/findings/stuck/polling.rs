//! The provider waits for a state that does not come. What shows it is the same request with pauses, the state that the
//! waiter wants, and the state in the answers.
//! You see: `Still creating...`.

use std::collections::BTreeSet;

use os::clock::Timestamp;
use text::units::{count, duration};

use super::inside;
use crate::findings::diagnosis::Diagnosis;
use crate::findings::signals::Case;
use crate::findings::{Finder, Level, Rule, injection};
use crate::model::ApiRequest;
use crate::model::inspection::Wait;
use crate::model::stats::total;

pub(in crate::findings) const RULE: Rule =
    Rule { name: "polling", severity: Level::Error, find: Finder::WhySlow(diagnose), cause: injection::never };

const ADVICE: &str = "look at this object on the service's side, which knows why it does not get on. If it is only slow, \
    raise the resource's `timeouts`.";

fn diagnose(case: &Case) -> Option<Diagnosis> {
    let Some(series) = case.series(|request| request.status().is_some() && !request.is_error()) else {
        return with_no_requests(case);
    };
    let has_pauses = total(series.requests.iter().map(|request| request.duration())) < series.duration() / 2;
    if !has_pauses {
        return None;
    }
    let wanted = wanted_states(case, series.requests[1].from);
    let seen = series.requests.iter().rev().find_map(|request| state_of(request, wanted));
    let cause = match (wanted.join(" or "), seen) {
        (wanted, Some(seen)) if wanted.is_empty() => format!("it waits for an object to leave the state {seen}"),
        (wanted, None) if wanted.is_empty() => format!("it polls {} and waits for a change", series.last().name()),
        (wanted, Some(seen)) => format!("it waits for the state {wanted}, and the API keeps saying {seen}"),
        (wanted, None) => format!("it waits for the state {wanted}"),
    };
    let polls = count(series.requests.len(), "time");
    let asked = format!("It has asked {} {polls} in {}.", series.last().name(), duration(series.duration()));
    let diagnosis =
        Diagnosis::new(cause, ADVICE).because(asked).because(held_back_by(&series.requests)).may_be_healthy();
    Some(diagnosis.shown_by(&series.requests).certain_if(case.requests_are_its_own))
}

/// What a Kubernetes object last said of itself.
fn held_back_by(requests: &[&ApiRequest]) -> Option<String> {
    let object = requests.iter().rev().find_map(|request| request.end.as_ref()?.object.as_ref())?;
    let parts = [("Its conditions give the reasons", &object.reasons), ("It has the finalizers", &object.finalizers)];
    let sentences = parts
        .iter()
        .filter(|(_, names)| !names.is_empty())
        .map(|(words, names)| format!("{words} {}.", names.join(", ")));
    Some(sentences.collect::<Vec<_>>().join(" "))
}

/// A provider that logs no request still logs what its waiter wants.
fn with_no_requests(case: &Case) -> Option<Diagnosis> {
    let wanted = wanted_states(case, case.until);
    let is_waiter = |function: &str| function.contains("WaitForState");
    let mut stacks = case.last()?.stacks_serving(case.call.rpc_name());
    let stack = stacks.find(|stack| stack.frames.iter().any(|frame| is_waiter(&frame.function)))?;
    if wanted.is_empty() || !case.stacks_waiting(&[Wait::Peer, Wait::Connection]).is_empty() {
        return None;
    }
    let diagnosis = Diagnosis::new(format!("it waits for the state {}", wanted.join(" or ")), ADVICE);
    Some(diagnosis.because(inside::stack(stack)).may_be_healthy().certain_if(case.surely_waits(&[Wait::of(stack)])))
}

/// The line does not say whose waiter it is. So it counts only if those that could be this call's all want the same.
fn wanted_states<'a>(case: &Case<'a>, polled_at: Timestamp) -> &'a [String] {
    let polled = case.requests.iter().rfind(|request| request.from <= polled_at).map(|request| request.name());
    let before_polls = case.requests.iter().rfind(|request| request.from < polled_at && Some(request.name()) != polled);
    let since = before_polls.map_or(case.call.from, |request| request.from);
    let begun = case.launch.wanted_states.iter().filter(|(at, _)| (since..=polled_at).contains(at));
    match Vec::from_iter(begun.map(|(_, states)| states).collect::<BTreeSet<_>>())[..] {
        [only] => only,
        _ => &[],
    }
}

/// An answer may also name the states of an object's parts. One that speaks of work going on is the likelier.
fn state_of<'a>(request: &'a ApiRequest, wanted: &[String]) -> Option<&'a String> {
    let others = || request.states().iter().filter(|state| !wanted.iter().any(|it| it.eq_ignore_ascii_case(state)));
    let is_passing = |state: &&String| ["ing", "progress"].iter().any(|part| state.to_lowercase().contains(part));
    others().find(is_passing).or_else(|| others().next())
}
