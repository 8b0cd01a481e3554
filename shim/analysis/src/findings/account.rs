//! The few lines that stand out about a failed or stuck call, for a person to reason from where no cause is known.

use std::collections::{BTreeMap, BTreeSet};

use journal::event::{Goroutines, Inspection};
use os::go_program::Frame;
use protocol::go_code;
use text::units::{count, duration};

use super::signals::{Company, Failure, Profile};
use super::{evidence, inside};
use crate::model::inspection::{Wait, own_frames};
use crate::model::stats::group_by;
use crate::model::{ApiRequest, Call, Run};

const MOST_STEPS: usize = 6;
const MOST_STAYS: usize = 3;
const MOST_WARNINGS: usize = 2;
/// Fewer connections to one peer are no more than any client keeps.
const MANY_CONNECTIONS: usize = 4;
const MOST_NAMES: usize = 5;

pub struct Account {
    pub lines: Vec<String>,
    /// False if it has no more than the one request or server that an error would name anyway.
    pub has_news: bool,
}

pub fn of(run: &Run, call: &Call) -> Account {
    let company = Company { run, call };
    let passed = company.passed();
    let requests = Vec::from_iter(run.requests_of(call));
    let mut news = time(run, call);
    news.extend(refusal_in_configuration(&company));
    news.extend(neighbour(&company, &passed));
    news.extend(differences(&company, &passed));
    news.extend(configuration(&company, &passed));
    news.extend(crowded_peer(run, call));
    news.extend(warnings(&company));
    let has_news = !news.is_empty() || requests.len() > 1;
    Account { lines: steps(&requests).or_else(|| peers(run, call)).into_iter().chain(news).collect(), has_news }
}

/// Its requests in order, with repeats folded. Of many, the first, the last, and those that went wrong are kept.
pub fn steps(requests: &[&ApiRequest]) -> Option<String> {
    let rows: Vec<_> =
        requests.chunk_by(|one, next| step(one) == step(next) && one.result() == next.result()).collect();
    let mut kept = Vec::from_iter(0..rows.len());
    let is_ordinary = |row: usize| !rows[row][0].is_error() && !rows[row][0].is_unanswered();
    kept.sort_by_key(|&row| (row != 0 && row + 1 != rows.len(), is_ordinary(row), std::cmp::Reverse(row)));
    kept.truncate(MOST_STEPS);
    kept.sort_unstable();
    let mut words = Vec::new();
    for (position, &row) in kept.iter().enumerate() {
        if position > 0 && kept[position - 1] + 1 < row {
            words.push("…".to_owned());
        }
        let times = if rows[row].len() > 1 { format!(", {}", count(rows[row].len(), "time")) } else { String::new() };
        words.push(format!("{} ({}{times})", step(rows[row][0]), rows[row][0].result()));
    }
    (!words.is_empty()).then(|| format!("It sent {}.", words.join(", then ")))
}

/// The path is known only under `--api`.
fn step(request: &ApiRequest) -> String {
    let path = request.start.path.as_deref().filter(|_| request.start.operation.is_none());
    request.name() + &text::clip_middle(path.unwrap_or_default(), 60)
}

/// A server that has no HTTP, such as a database, has few places for clients.
fn crowded_peer(run: &Run, call: &Call) -> Option<String> {
    let seen = run.launch_of(call).files_held.iter().filter_map(|held| held.commonest_peer);
    let (peer, connections) = seen.max_by_key(|&(_, connections)| connections)?;
    let is_its_peer = Failure::of(run, call).heard_from().any(|connection| connection.socket.peer == peer);
    (is_its_peer && connections >= MANY_CONNECTIONS && call.requests.is_empty())
        .then(|| format!("The provider had up to {connections} connections to {peer} at once."))
}

/// The newest, with repeats folded. One that its error has too is no news.
pub fn warnings(company: &Company) -> Vec<String> {
    let said = evidence::complaint(company.call);
    let is_news = |text: &str| text.split('…').any(|part| !said.contains(part.trim()));
    let mut texts = Vec::<(&str, usize)>::new();
    for warning in company.warnings().filter(|warning| is_news(&warning.text)) {
        let times = texts.extract_if(.., |(text, _)| *text == warning.text).next().map_or(0, |(_, times)| times);
        texts.push((&warning.text, times + 1));
    }
    let line = |&(text, times): &(&str, usize)| {
        let often = if times > 1 { " more than once" } else { "" };
        format!("Meanwhile the provider warned{often}: {}", text::clip_middle(text, 200))
    };
    texts[texts.len().saturating_sub(MOST_WARNINGS)..].iter().map(line).collect()
}

/// For a provider that logs no request, or speaks no HTTP.
fn peers(run: &Run, call: &Call) -> Option<String> {
    let mut peers: Vec<_> = Failure::of(run, call).heard_from().map(inside::peer).collect();
    peers.sort();
    peers.dedup();
    (!peers.is_empty()).then(|| format!("While it was open, the provider heard from {}.", names(&peers)))
}

pub fn time(run: &Run, call: &Call) -> Vec<String> {
    let samples = run.launch_of(call).inspections_within(call.interval());
    let profile = Profile::of(call, samples);
    let mut lines = Vec::new();
    for stay in profile.0.iter().take(MOST_STAYS).filter(|stay| stay.time >= profile.sampled() / 10) {
        let (time, sampled) = (duration(stay.time), duration(profile.sampled()));
        lines.push(format!(
            "For {time} of {sampled} it waited {} in {}{}.",
            stay.wait.words(),
            library(stay.stack).unwrap_or_default(),
            inside::place(stay.stack)
        ));
    }
    let Some(last) = samples.last() else { return lines };
    lines.extend(last.connections().first().map(inside::connection));
    lines.extend(last.children.last().map(|child| format!("It had the child process `{}`.", child.program)));
    lines.extend(inside::why_no_stacks(last));
    lines.extend(inside::files_near_limit(last));
    lines
}

/// The function that blocks, where it is a library's and the kind of wait says little.
fn library(stack: &Goroutines) -> Option<String> {
    let is_go_itself =
        |frame: &&Frame| ["runtime.", "sync.", "internal/", "time."].iter().any(|it| frame.function.starts_with(it));
    let frame = stack.frames.iter().find(|frame| !is_go_itself(frame))?;
    let is_vague = matches!(Wait::of(stack), Wait::Event | Wait::Channel | Wait::Lock);
    (is_vague && !own_frames(stack).contains(&frame))
        .then(|| format!("{}, under ", go_code::short_name(&frame.function)))
}

/// A provider may swallow such a refusal, and go on with less than it should have.
fn refusal_in_configuration(company: &Company) -> Option<String> {
    let run = company.run;
    let configuration =
        company.configuration_of(run.launch_of(company.call)).filter(|it| it.index != company.call.index)?;
    let refused = run.requests_of(configuration).last().filter(|request| request.is_error())?;
    Some(format!("When its provider was configured, {} ended with {}.", refused.name(), refused.result()))
}

/// The programs and connections of the CLI itself, apart from its providers.
pub fn of_cli(run: &Run, seen: Option<&Inspection>) -> Vec<String> {
    let Some(seen) = seen else { return Vec::new() };
    let mut providers: Vec<_> = run.launches.iter().map(|launch| launch.start.shim_pid).collect();
    let mut programs = Vec::new();
    for child in &seen.children {
        match providers.contains(&child.pid) || providers.contains(&child.parent) {
            true => providers.push(child.pid),
            false => programs.push(format!(
                "`{}` (for {}, with {} of CPU)",
                child.program,
                duration(child.age),
                duration(child.cpu)
            )),
        }
    }
    let mut lines =
        Vec::from_iter((!programs.is_empty()).then(|| format!("The CLI was running {}.", names(&programs))));
    lines.extend(seen.connections.iter().flatten().take(2).map(inside::connection));
    lines
}

fn neighbour(company: &Company, passed: &[&Call]) -> Option<String> {
    let neighbours = company.neighbours();
    let nearest = neighbours.first()?;
    let when = match nearest.overlapped {
        true => "ran at the same time".to_owned(),
        false => format!("had ended {} before", duration(company.call.from - nearest.call.until)),
    };
    let mut line = format!("{} {when}, and has the same value as its {}.", nearest.call.title(), names(nearest.shared));
    if passed.len() > 1 && company.alone_had_company(passed) {
        line += &format!(" The {} that passed did not overlap each other.", count(passed.len(), "call"));
    }
    Some(line)
}

fn differences(company: &Company, passed: &[&Call]) -> Option<String> {
    let attributes = Vec::from_iter(company.differing_attributes());
    let like_it = count(passed.len(), "call");
    (!attributes.is_empty()).then(|| format!("{like_it} like it passed. It differs in {}.", names(&attributes)))
}

fn configuration(company: &Company, passed: &[&Call]) -> Option<String> {
    let run = company.run;
    if let unknown @ [_, ..] = company.unknown_arguments() {
        return Some(format!("Its provider was configured while {} was unknown.", names(unknown)));
    }
    let launch = run.launch_of(company.call);
    let other = run.launch_of(passed.first().filter(|_| passed.iter().all(|call| call.launch != launch.index))?);
    let mut line =
        format!("{} passed under another launch, {} of {}", evidence::calls(passed), other.id(), other.title());
    let mut contrasts = Vec::new();
    if let Some((ours, theirs)) = company.arguments_of(launch).zip(company.arguments_of(other)) {
        contrasts.extend(contrast(ours, theirs, ""));
    }
    if let Some((ours, theirs)) = run.command_of(launch).zip(run.command_of(other)) {
        contrasts.extend(contrast(&ours.start.environment, &theirs.start.environment, "$"));
    }
    if !contrasts.is_empty() {
        line += &format!(", which unlike its own {}", contrasts.join(", and "));
    }
    Some(line + ".")
}

/// How their settings differ from ours. Each map has tokens by name.
fn contrast(ours: &BTreeMap<String, String>, theirs: &BTreeMap<String, String>, prefix: &str) -> Vec<String> {
    let verb = |name: &&String| match (ours.get(*name), theirs.get(*name)) {
        (None, _) => Some("sets"),
        (_, None) => Some("does not set"),
        (our, their) => (our != their).then_some("has another"),
    };
    let all: BTreeSet<_> = ours.keys().chain(theirs.keys()).collect();
    let clause = |(verb, differing): (Option<&str>, Vec<&String>)| {
        Some(format!("{} {}", verb?, names(&Vec::from_iter(differing.iter().map(|name| format!("{prefix}{name}"))))))
    };
    group_by(all, verb).into_iter().filter_map(clause).collect()
}

pub fn names(names: &[impl AsRef<str>]) -> String {
    let shown: Vec<_> = names.iter().take(MOST_NAMES).map(AsRef::as_ref).collect();
    shown.join(", ") + if names.len() > MOST_NAMES { ", …" } else { "" }
}
