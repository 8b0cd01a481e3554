//! Sentences and selections that several rules share.

use std::collections::BTreeSet;

use journal::Outcome;
use journal::event::ProviderExit;
use os::clock::SECOND;
use text::clip_middle;
use text::units::{count, duration, size};

use super::signals::{Phrase, Prose};
use crate::model::inspection::Inspected;
use crate::model::stats::Interval;
use crate::model::{ApiRequest, Call, Launch, Run};

/// The calls that were open when the launch ended.
pub fn cut_off_with<'a>(run: &'a Run, launch: &'a Launch) -> Vec<&'a Call> {
    let was_cut_off = |call: &&Call| matches!(call.outcome, Outcome::Open | Outcome::Cancelled | Outcome::Lost);
    run.provider_calls_of(launch).filter(was_cut_off).collect()
}

/// Each once, where it is known.
pub fn calls_of_requests<'a>(run: &'a Run, requests: &[&ApiRequest]) -> Vec<&'a Call> {
    let calls: BTreeSet<_> = requests.iter().filter_map(|request| request.call).collect();
    calls.into_iter().map(|call| &run.calls[call]).collect()
}

/// Of one signal to their whole group, as when a terminal hangs up.
pub fn died_with_terraform(run: &Run, launch: &Launch) -> bool {
    let Some((at, ProviderExit { exit, .. })) = launch.exit else { return false };
    let Some(command) = run.command_of(launch) else { return false };
    let Some(terraforms) = command.life.exit else { return false };
    let same_signal = exit.signal.is_some() && exit.signal == terraforms.signal;
    // Terraform is a Go program too, so such a signal ends it with the same code.
    let both_dumped = dumped_on_signal(run, launch).is_some() && terraforms == exit;
    (same_signal || both_dumped) && at.abs_diff(command.life.until) < 2 * SECOND
}

/// The signal from outside on which the provider printed its stacks and exited. A fault's signal stands for a crash.
pub fn dumped_on_signal<'a>(run: &Run, launch: &'a Launch) -> Option<&'a str> {
    let signal = super::stack::signal_from_outside(launch.crash.as_ref()?)?;
    if run.was_killed_by_a_fault(launch) { None } else { Some(signal) }
}

/// For failed or open calls that have no address: those that they may have.
pub fn candidates(calls: &[&Call]) -> Option<String> {
    let addresses: BTreeSet<_> = calls.iter().flat_map(|call| &*call.possible_addresses).map(String::as_str).collect();
    let addresses = Vec::from_iter(addresses);
    if addresses.is_empty() {
        return None;
    }
    let names = &addresses[..addresses.len().min(10)];
    let more = if addresses.len() > names.len() { ", …" } else { "" };
    Some(format!("A call that has no address is that of one of these: {}{more}.", names.join(", ")))
}

/// Such as `ApplyResourceChange of a.b and 2 other calls`.
pub fn calls(calls: &[&Call]) -> String {
    match calls {
        [] => "no call".to_owned(),
        [only] => only.title(),
        [first, others @ ..] => format!("{} and {}", first.title(), count(others.len(), "other call")),
    }
}

/// Such as `a.b and 2 others`, where there are so many in all.
pub fn and_others(first: &str, in_all: usize) -> String {
    if in_all > 1 { format!("{first} and {}", count(in_all - 1, "other")) } else { first.to_owned() }
}

/// Names each resource, up to a few.
pub fn list(calls: &[&Call]) -> String {
    list_of_up_to(4, calls)
}

pub fn list_of_up_to(most: usize, calls: &[&Call]) -> String {
    let name = |call: &&Call| format!("{} ({})", call.target().unwrap_or(call.rpc_name()), call.id);
    let mut list = calls.iter().take(most).map(name).collect::<Vec<_>>().join(", ");
    if calls.len() > most {
        list += &format!(" and {} more", calls.len() - most);
    }
    list
}

pub fn affected(calls: &[&Call]) -> Option<String> {
    (calls.len() > 1).then(|| format!("Affected: {}.", list(calls)))
}

pub fn died_with_it(calls: &[&Call]) -> Option<String> {
    (!calls.is_empty()).then(|| format!("{} died with it: {}.", count(calls.len(), "call"), list(calls)))
}

/// Such as ` during ApplyResourceChange of a.b`, or nothing.
pub fn during(open: &[&Call]) -> String {
    if open.is_empty() { String::new() } else { format!(" during {}", calls(open)) }
}

/// Such as `peaked at 20.0 MiB of a limit of 1.0 GiB`.
pub fn memory(launch: &Launch) -> Option<String> {
    let peak = size(launch.peak_rss()?);
    Some(match launch.memory_limit() {
        Some(limit) if launch.limits.memory == Some(limit) => format!("peaked at {peak} of a limit of {}", size(limit)),
        Some(limit) => format!("peaked at {peak} of the machine's {}", size(limit)),
        None => format!("peaked at {peak}"),
    })
}

pub fn memory_sentence(launch: &Launch) -> Option<String> {
    Some(format!("Its memory {}.", memory(launch)?))
}

pub fn first_own_frame(launch: &Launch) -> Option<String> {
    let frames = super::stack::frames(launch.crash.as_ref()?);
    Some(format!("The first frame in its own code is {}.", super::stack::first_own(&frames)?))
}

/// Whether the provider was busy or waiting.
pub fn activity(launch: &Launch, interval: Interval) -> Option<String> {
    let activity = launch.activity(interval)?;
    let state = match (activity.is_throttled(), activity.is_busy()) {
        (true, _) => format!("held back by its CPU limit for {}", duration(activity.throttled.unwrap_or(0))),
        _ if activity.is_starved() => "starved of CPU".to_owned(),
        (false, true) => "busy".to_owned(),
        (false, false) => "waiting, not working".to_owned(),
    };
    Some(format!("The provider was {state}: {} of CPU in {}.", duration(activity.cpu), duration(activity.elapsed)))
}

/// Only of the call's own requests.
pub fn api_activity(run: &Run, call: &Call) -> String {
    let requests: Vec<_> = run.requests_of(call).collect();
    if let Some(last) = requests.iter().max_by_key(|request| request.from) {
        let made = count(requests.len(), "API request");
        let when = duration(last.from - call.from);
        return format!("It made {made}. Its last API request, {when} in: {} ({}).", last.name(), last.result());
    }
    let unclaimed = run.api().filter(|request| request.launch == call.launch && request.call.is_none());
    match unclaimed.filter(|request| call.was_open_at(request.from)).count() {
        0 if run.start.intercepts_api => {
            "No request of its passed through --api, which some connections avoid.".to_owned()
        }
        0 => "No API request was seen; --api shows those that a provider does not log.".to_owned(),
        some => format!("Meanwhile the provider made {}, for this call or for others.", count(some, "API request")),
    }
}

/// For calls that failed or took long, and may well have spoken HTTP, in a run that shows no request of their
/// provider's.
pub fn advice_on_provider_log(run: &Run, calls: &[&Call]) -> Option<&'static str> {
    const ADVICE: &str = "run with --provider-log: this provider logged no API request, and many do only then.";
    let call = calls.first().filter(|call| call.rpc.reaches_outside())?;
    let launch = run.launch_of(call);
    let inspections = launch.inspections_within(call.interval());
    let mut frames = inspections.iter().flat_map(Inspected::stacks).flat_map(|stack| &stack.frames);
    // The packages of Go's client, and of those that retry with it, end alike. A waiter polls an API.
    let asks_an_api = frames.any(|frame| frame.function.contains("http.") || frame.function.contains("WaitForState"));
    let has_no_stacks = inspections.last().is_some_and(|inspected| inspected.goroutines.is_err());
    let words = Prose::of(call);
    let is_of_use = asks_an_api
        || has_no_stacks
        || words.speaks_of_an_answer()
        || words.speaks_of_a_wait()
        || words.has(Phrase::Undecodable);
    let has_logged = || run.api().any(|request| run.launches[request.launch].provider() == launch.provider());
    (is_of_use && !run.start.raises_provider_log && !run.start.intercepts_api && !has_logged()).then_some(ADVICE)
}

/// Nothing if the provider gave no error.
pub fn said(call: &Call) -> Option<String> {
    call.errors().next().map(|_| format!("The provider said: {}", complaint(call)))
}

/// The provider's own words for a failure, on one line.
pub fn complaint(call: &Call) -> String {
    let words = match call.errors().next() {
        Some(error) if begins_alike(&error.detail, &error.summary) => error.detail.clone(),
        Some(error) if error.summary.contains(error.detail.trim()) => error.summary.clone(),
        Some(error) => format!("{}: {}", error.summary, error.detail),
        None => call.failure().unwrap_or_default(),
    };
    clip_middle(text::on_one_line(&words).trim_end_matches(':'), 400).into_owned()
}

/// Many providers repeat an error's summary at the start of its detail.
fn begins_alike(detail: &str, summary: &str) -> bool {
    detail.trim_start().to_lowercase().starts_with(&summary.trim().trim_end_matches(['.', ':']).to_lowercase())
}

/// The error's summary without the ids and names that differ from one resource to the next.
pub fn common_words(call: &Call) -> String {
    let summary = call.errors().next().map_or("", |error| &error.summary);
    let is_plain = |word: &&str| word.trim_end_matches([':', ',', '.']).chars().all(char::is_alphabetic);
    summary.split_whitespace().filter(is_plain).collect::<Vec<_>>().join(" ")
}
