//! Sentences and selections that several rules share.

use facts::event::Abort;
use facts::text::clip;
use facts::units::{count, duration, size};
use os::clock::SECOND;

use crate::model::stats::Interval;
use crate::model::{ApiRequest, Call, Launch, Outcome, Run};

/// The calls that were open when the launch ended.
pub fn cut_off_with<'a>(run: &'a Run, launch: &'a Launch) -> Vec<&'a Call> {
    let died = |call: &&Call| {
        matches!(call.outcome, Outcome::Open | Outcome::Cancelled) || matches!(call.abort(), Some(Abort::Lost { .. }))
    };
    run.calls_of(launch).filter(|call| !call.is_go_plugins()).filter(died).collect()
}

/// Of one signal to their whole group, as when a terminal hangs up.
pub fn died_with_terraform(run: &Run, launch: &Launch) -> bool {
    launch.exit.zip(run.command_of(launch)).is_some_and(|((at, own), command)| {
        let is_same = own.exit.signal.is_some() && own.exit.signal == command.life.exit.and_then(|exit| exit.signal);
        // Terraform is a Go program too, so such a signal ends it with the same code.
        let both_dumped = dumped_on_signal(run, launch).is_some() && command.life.exit == Some(own.exit);
        (is_same || both_dumped) && at.abs_diff(command.life.until) < 2 * SECOND
    })
}

/// The signal from outside on which the provider printed its stacks and exited. A fault's signal stands for a crash.
pub fn dumped_on_signal<'a>(run: &Run, launch: &'a Launch) -> Option<&'a str> {
    let signal = super::stack::signal_from_outside(launch.crash.as_ref()?)?;
    (!super::injection::has_killed(run, launch)).then_some(signal)
}

/// For failed or open calls that have no address: the resources of their kind that were begun and never finished.
pub fn candidates(run: &Run, calls: &[&Call]) -> Option<String> {
    let call = calls.iter().find(|call| call.address.is_none() && call.outcome != Outcome::Ok)?;
    let addresses = crate::model::addresses::unfinished(run, call);
    let names: Vec<_> = addresses.iter().take(10).copied().collect();
    let more = if addresses.len() > names.len() { ", …" } else { "" };
    (!names.is_empty()).then(|| format!("Begun and not finished: {}{more}.", names.join(", ")))
}

/// Such as `ApplyResourceChange of a.b and 2 other calls`.
pub fn calls(calls: &[&Call]) -> String {
    match calls {
        [] => "no call".to_owned(),
        [only] => only.title(),
        [first, others @ ..] => format!("{} and {}", first.title(), count(others.len(), "other call")),
    }
}

/// Names each resource, up to a few.
pub fn list(calls: &[&Call]) -> String {
    const MOST: usize = 4;
    let names: Vec<_> =
        calls.iter().take(MOST).map(|call| format!("{} ({})", call.target().unwrap_or(&call.rpc), call.id)).collect();
    let more = calls.len().checked_sub(MOST).filter(|&more| more > 0).map(|more| format!(" and {more} more"));
    names.join(", ") + &more.unwrap_or_default()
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
    let room = launch.memory_limit().map(|limit| match launch.limits.memory {
        Some(own) if own == limit => format!(" of a limit of {}", size(limit)),
        _ => format!(" of the machine's {}", size(limit)),
    });
    Some(format!("peaked at {}{}", size(launch.peak_rss()?), room.unwrap_or_default()))
}

/// Whether the provider was busy or waiting.
pub fn activity(launch: &Launch, interval: Interval) -> Option<String> {
    let activity = launch.activity(interval)?;
    let state = match (activity.is_throttled(), activity.is_busy()) {
        (true, _) => format!("held back by its CPU limit for {}", duration(activity.throttled.unwrap_or(0))),
        (false, true) => "busy".to_owned(),
        (false, false) => "waiting, not working".to_owned(),
    };
    Some(format!("The provider was {state}: {} of CPU in {}.", duration(activity.cpu), duration(activity.elapsed)))
}

/// The call's own requests where those are known, and otherwise those of its launch in its time.
pub fn api_activity(run: &Run, call: &Call) -> String {
    let own: Vec<_> = run.api().filter(|request| request.call == Some(call.position)).collect();
    let overlaps = |request: &&ApiRequest| {
        request.launch == call.launch && request.call.is_none() && (call.from..=call.until).contains(&request.from)
    };
    let (whose, requests) =
        if own.is_empty() { ("Meanwhile the provider", run.api().filter(overlaps).collect()) } else { ("It", own) };
    let Some(last) = requests.iter().max_by_key(|request| request.from) else {
        let hint = if run.start.intercepts_api { "" } else { "; --api shows those that a provider does not log" };
        return format!("No API request was seen{hint}.");
    };
    let repeats = requests.iter().filter(|request| request.name() == last.name()).count();
    let polling =
        if repeats >= 5 { format!(", {repeats} times the same one, so it is likely polling") } else { String::new() };
    let when = duration(last.from.saturating_sub(call.from));
    format!(
        "{whose} made {}{polling}. Its last API request, {when} in: {} ({}).",
        count(requests.len(), "API request"),
        last.name(),
        last.result()
    )
}

/// Known only with a recording.
pub fn largest_attribute(calls: &[&Call]) -> Option<String> {
    let (name, bytes) = calls.iter().find_map(|call| call.attributes.as_ref()?.largest_attribute.as_ref())?;
    Some(format!("The largest attribute is {name}, at {}.", size(*bytes)))
}

/// The provider's own words for a failure, on one line.
pub fn complaint(call: &Call) -> String {
    let words = call.errors().next().map(|error| format!("{}: {}", error.summary, error.detail));
    let words = words.or_else(|| call.failure()).unwrap_or_default();
    clip(words.split_whitespace().collect::<Vec<_>>().join(" ").trim_end_matches(':'), 400).into_owned()
}

/// All the text of a call's errors, to search in.
pub fn error_text(call: &Call) -> String {
    call.errors().map(|error| format!("{}\n{}\n", error.summary, error.detail)).collect()
}
