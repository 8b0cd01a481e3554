//! A lock or a rate limiter in the provider lets calls through one by one. What shows it is goroutines that wait at one
//! place, or requests that never overlap.
//! You see: `Still creating...`.

use std::collections::BTreeSet;

use journal::event::Goroutines;
use os::clock::{Micros, SECOND};
use text::units::{count, duration};

use super::finding::Slowness;
use super::stuck::{self, inside};
use super::{Finding, Level, Rule, Unexplained, evidence, injection};
use crate::findings::Finder;
use crate::model::inspection::Wait;
use crate::model::stats::{Interval, Union, covered, group_by, overlap, total};
use crate::model::{Call, Launch, Run};

pub(super) const RULE: Rule =
    Rule { name: "one-at-a-time", severity: Level::Warning, find: Finder::InRun(find), cause: injection::never };

const LOCK_ADVICE: &str = "a higher -parallelism cannot help. Look for a setting of the provider's that lifts the lock, or \
    spread these resources over provider aliases, each of which is a process of its own.";
const LIMITER_ADVICE: &str = "look for a setting of the provider's that allows more requests a second.";
/// A queue that costs less is only a note.
const NOTICEABLE: Micros = 10 * SECOND;

/// Calls that wait in a line.
struct Queue {
    /// Such as `a lock in main.create (a.go:3)`.
    obstacle: String,
    is_limiter: bool,
    /// The times at which it was seen.
    seen: Interval,
    /// `None` if it is not known.
    rpc: Option<String>,
    evidence: String,
}

struct Sighting<'a> {
    inspection: usize,
    stack: &'a Goroutines,
}

fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let run = unexplained.run;
    let queue = |launch| by_stacks(launch).or_else(|| by_log(launch)).or_else(|| by_requests(run, launch));
    run.launches.iter().filter_map(|launch| explain(unexplained, launch, &queue(launch)?)).collect()
}

fn explain(unexplained: &Unexplained, launch: &Launch, queue: &Queue) -> Option<Finding> {
    let run = unexplained.run;
    let is_of_its_rpc = |call: &&Call| queue.rpc.as_ref().is_none_or(|rpc| rpc == call.rpc_name());
    let open_in = |interval| {
        let calls = run.provider_calls_of(launch).filter(is_of_its_rpc);
        calls.filter(move |call| overlap(call.interval(), interval).is_some() && call.duration() >= SECOND / 2)
    };
    // Some were through before the first inspection.
    let began = open_in(queue.seen).map(|call| call.from).min()?;
    let in_line: Vec<_> = open_in((began, queue.seen.1)).collect();
    let mut waiting = in_line.clone();
    waiting.retain(|call| unexplained.slowness(call) != Slowness::Explained);
    if in_line.len() < 2 || waiting.is_empty() {
        return None;
    }
    let time = covered(in_line.iter().map(|call| call.interval()));
    // A queue moves. Calls that wait for one that is stuck, or for one load that they share, go on all together or never.
    let first_through = in_line.iter().filter(|call| stuck::succeeded(run, call)).map(|call| call.until).min()?;
    if in_line.iter().all(|call| call.until - first_through < time / 4) {
        return None;
    }
    let command_time = run.command_of(launch).map_or(time, |command| command.life.duration());
    let is_noticeable = time >= NOTICEABLE && time >= command_time / 2 && in_line.len() >= 4;
    let all_succeeded = waiting.iter().all(|call| stuck::succeeded(run, call));
    let how = if queue.is_limiter { "at its own pace" } else { "one at a time" };
    let summary = format!(
        "Terraform runs {} side by side, and {} lets them through {how}, which took {}.",
        count(in_line.len(), "call"),
        queue.obstacle,
        duration(time)
    );
    let finding = Finding::new(summary)
        .only_a_note_if(all_succeeded && !is_noticeable)
        .because(queue.evidence.clone())
        .because(evidence::affected(&in_line))
        .advising(if queue.is_limiter { LIMITER_ADVICE } else { LOCK_ADVICE });
    // One of them holds the lock, and if it is stuck, that has a cause of its own.
    let slowness =
        if all_succeeded || waiting.len() < in_line.len() { Slowness::Explained } else { Slowness::Unexplained };
    Some(finding.about(&waiting).with_slowness(slowness))
}

fn by_stacks(launch: &Launch) -> Option<Queue> {
    let is_held_up = |stack: &Goroutines| {
        let sends = stack.frames.iter().any(|frame| frame.function == "runtime.chansend");
        stack.rpc.is_some() && (matches!(Wait::of(stack), Wait::Lock | Wait::RateLimiter) || sends)
    };
    let mut sightings = Vec::new();
    for (number, inspected) in launch.inspections.iter().enumerate() {
        let held_up = inspected.stacks().iter().filter(|stack| is_held_up(stack));
        sightings.extend(held_up.map(|stack| Sighting { inspection: number, stack }));
    }
    let by_place = group_by(sightings, |seen| (seen.stack.rpc.clone(), inside::place(seen.stack)));
    // A lock that is met now and then is no queue.
    let rows = by_place.values().flat_map(|seen| seen.chunk_by(|one, next| next.inspection <= one.inspection + 1));
    let row = rows.max_by_key(|row| row.iter().map(|seen| seen.stack.count).sum::<usize>())?;
    let [from, until] = [row.first()?, row.last()?].map(|seen| launch.inspections[seen.inspection].at);
    if from == until {
        return None;
    }
    let first = row.first()?.stack;
    let place = inside::place(first);
    let most = row.iter().map(|seen| seen.stack.count).max()?;
    let is_limiter = Wait::of(first) == Wait::RateLimiter;
    Some(Queue {
        obstacle: if is_limiter { "a rate limiter in the provider" } else { "a lock in the provider" }.to_owned(),
        is_limiter,
        seen: (from, until),
        rpc: first.rpc.clone(),
        evidence: format!("Up to {most} of them at once waited for it in {place}."),
    })
}

fn by_log(launch: &Launch) -> Option<Queue> {
    let waits = launch.lock_waits.iter().map(|wait| (wait.from, wait.until.unwrap_or(launch.life.until)));
    let long: Vec<_> = waits.filter(|&(from, until)| until - from >= 3 * SECOND).collect();
    let queues = Union::where_at_least(1, long.iter().copied());
    let seen = queues.near(launch.life.interval()).max_by_key(|(from, until)| *until - *from)?;
    let in_all = duration(total(long.iter().map(|&(from, until)| until - from)));
    let evidence = format!("Its log shows {} for a lock, of {in_all} in all.", count(long.len(), "long wait"));
    Some(Queue { obstacle: "a lock in the provider".to_owned(), is_limiter: false, seen, rpc: None, evidence })
}

/// Several calls are open and the API is kept busy, and yet never with two requests at once.
fn by_requests(run: &Run, launch: &Launch) -> Option<Queue> {
    let crowded = Union::where_at_least(4, run.provider_calls_of(launch).map(Call::interval));
    let seen = crowded.near(launch.life.interval()).reduce(|(from, _), (_, until)| (from, until))?;
    let requests = run.api().filter(|request| request.launch == launch.index && request.start.tunnelled.is_none());
    let requests: Vec<_> = requests.filter(|request| overlap(request.interval(), seen).is_some()).collect();
    let busy = covered(requests.iter().map(|request| request.interval()));
    let never_overlap = total(requests.iter().map(|request| request.duration())) <= busy.saturating_add(busy / 50);
    let callers: BTreeSet<_> = requests.iter().map(|request| request.call).collect();
    let are_of_several = callers.len() >= 4 || callers.contains(&None);
    if requests.len() < 4 || !never_overlap || !are_of_several || busy < (3 * SECOND).max((seen.1 - seen.0) / 2) {
        return None;
    }
    let evidence = format!("Their {} never overlapped.", count(requests.len(), "API request"));
    Some(Queue { obstacle: "something in the provider".to_owned(), is_limiter: false, seen, rpc: None, evidence })
}
