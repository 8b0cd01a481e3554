//! What a reader must know about the tracing itself: what was not traced, and what was lost.

use std::collections::HashSet;

use journal::ids::ApiSource;
use protocol::Rpc;
use text::units::{count, duration};

use super::savings;
use crate::findings::Finding;
use crate::model::parallelism::{self, Estimate};
use crate::model::wall_time::parallelism_limit;
use crate::model::{Command, Run};

pub fn all(run: &Run) -> Vec<String> {
    let mut notes = Vec::from_iter(super::state_at_risk::line(run));
    if let Some(loss) = loss_line(run) {
        notes.push(loss);
    }
    notes.extend(tracing_notes(run));
    notes.extend(skipped_checks(run));
    notes.extend(time_notes(run));
    notes
}

pub fn tracing_notes(run: &Run) -> Vec<String> {
    let mut notes: Vec<_> = run.commands.iter().flat_map(|command| command_notes(run, command)).collect();
    for reason in run.launches.iter().filter_map(|launch| launch.unchecked.as_ref()) {
        notes.push(format!("Not checked: {reason}. An override switches the CLI's own check off."));
    }
    let mended: std::collections::BTreeSet<_> = run.launches.iter().flat_map(|launch| &launch.lock_file_note).collect();
    notes.extend(mended.into_iter().map(|outcome| format!("Lock file: {outcome}.")));
    if notes.is_empty() && run.launches.is_empty() && !run.life.live && run.events_lost() == 0 {
        notes.extend(why_no_launch(run).map(|reason| format!("No provider was traced: {reason}.")));
    }
    if let Some(id) = &run.start.replay_of {
        notes.push(format!("This is a replay of run {id}: no provider ran, and no real state was touched."));
    }
    for reason in run.commands.iter().flat_map(|command| &command.not_kept) {
        notes.push(format!("The recording is incomplete: {reason}."));
    }
    let unprotected = run.commands.iter().flat_map(|command| &command.unprotected);
    for reason in unprotected.chain(run.launches.iter().flat_map(|launch| &launch.unprotected)) {
        notes.push(format!("Not protected: {reason}."));
    }
    if run.launches.iter().any(|launch| launch.turns_stopped) {
        notes.push("Some calls may lack their address: the CLI's log was not as tfshim knows it.".to_owned());
    }
    notes.extend(api_notes(run));
    let mut seen = HashSet::new();
    notes.retain(|note| seen.insert(note.clone()));
    notes
}

pub fn skipped_checks(run: &Run) -> Option<String> {
    let skipped = usize::try_from(run.checks_skipped()).ok().filter(|&calls| calls > 0)?;
    Some(format!("The values of {} were not checked in full, to stay within tfshim's memory.", count(skipped, "call")))
}

fn command_notes(run: &Run, command: &Command) -> Vec<String> {
    let name = command.name();
    let mut notes = Vec::new();
    let launches = run.launches_of(command);
    let configured = launches.flat_map(|launch| run.calls_of(launch)).any(|call| call.rpc == Rpc::ConfigureProvider);
    if command.start.remote_backend && !configured && !command.life.live {
        notes.push(format!(
            "`{name}` uses a remote backend, and configured no provider here. Under remote execution the providers run \
             on another machine, so nothing local can be traced; set the workspace's execution mode to local."
        ));
    }
    if command.life.live && !run.life.live {
        notes.push(format!(
            "`{name}` is still running: the script that started it has ended, and did not stop it. \
             `tfshim report {}` follows it.",
            run.id
        ));
    }
    if command.left_running {
        notes.push(format!(
            "`{name}` ended before the CLI that it had started, which went on. `tfshim report {}` follows that.",
            run.id
        ));
    }
    notes.extend(command.untraced.iter().map(|reason| format!("Not traced: {reason}.")));
    notes
}

fn api_notes(run: &Run) -> Vec<String> {
    const NO_REQUEST: &str = "--api saw no request. That does not prove that there was none: Go sends nothing for a \
        loopback address through a proxy, and a provider may ignore proxy settings.";
    const ONLY_LOGGED: &str = "The providers' requests did not pass through --api, so they are known only from the \
        providers' logs. Go sends nothing for a loopback address through a proxy, and a provider may ignore proxy settings.";
    let mut notes = Vec::new();
    for request in run.api() {
        if let Some(reason) = &request.start.tunnelled {
            let host = &request.start.host;
            notes.push(format!("{host} was tunnelled, so only its timing and bytes are known: {reason}."));
        }
    }
    let could_have_seen_one = run.start.intercepts_api && !run.life.live && !run.launches.is_empty();
    if could_have_seen_one && run.api().all(|request| request.start.source == ApiSource::Log) {
        notes.push(if run.api().next().is_some() { ONLY_LOGGED } else { NO_REQUEST }.to_owned());
    }
    notes
}

/// A finding's own, and before it the directories that it is about where a run has several.
pub fn evidence(run: &Run, finding: &Finding) -> Vec<String> {
    const MOST: usize = 5;
    let directories = finding.directories(run);
    if directories.is_empty() || !run.has_several_directories() {
        return finding.evidence.clone();
    }
    let shown: Vec<_> = directories.iter().take(MOST).map(|directory| run.short_directory(directory)).collect();
    let more = if directories.len() > MOST { format!(" and {} more", directories.len() - MOST) } else { String::new() };
    let mut lines = vec![format!("Directory: {}{more}", shown.join(", "))];
    lines.extend_from_slice(&finding.evidence);
    lines
}

/// Such as ` in network`, or nothing where the run has one directory.
pub fn place_of(run: &Run, command: &Command) -> String {
    if !run.has_several_directories() {
        return String::new();
    }
    format!(" in {}", run.short_directory(&command.start.directory))
}

/// What goes with the tables of time.
pub fn time_notes(run: &Run) -> Vec<String> {
    let mut notes: Vec<_> = run.commands.iter().filter_map(|command| parallelism_note(run, command)).collect();
    // With no graph, all that can be said is that calls had to wait.
    if run.phases.is_empty()
        && let Some((limit, time)) = parallelism_limit(run)
    {
        let time = duration(time);
        notes.push(format!("-parallelism={limit} was the limit for {time}; a higher one may shorten the run."));
    }
    notes.extend(savings::lines(run));
    notes
}

fn parallelism_note(run: &Run, command: &Command) -> Option<String> {
    let limit = command.start.parallelism?;
    let estimates = parallelism::estimates(run, command);
    if estimates.is_empty() {
        return None;
    }
    let words = |each: &Estimate| format!("{} would save about {}", each.parallelism, duration(each.saves));
    let clauses: Vec<_> = estimates.iter().map(words).collect();
    Some(format!(
        "-parallelism={limit} was the limit{}. Of {}, {}, if the API answers as fast.",
        place_of(run, command),
        duration(command.life.duration()),
        clauses.join(", and "),
    ))
}

/// Absent where a finding says it.
fn why_no_launch(run: &Run) -> Option<String> {
    let Some(last) = run.commands.iter().rfind(|command| command.start.starts_providers).or(run.commands.last()) else {
        return Some(format!(
            "`{}` started no terraform or tofu that it found on PATH. If it calls one by its full path, or sets PATH \
             itself, put `tfshim run --` in front of that call",
            run.start.command
        ));
    };
    match last.start.starts_providers {
        _ if last.failed() && !last.was_interrupted => None,
        false => Some(format!("`{}` starts no providers", last.name())),
        true if last.was_interrupted => Some(format!("`{}` was interrupted before it started one", last.name())),
        true => Some(format!("`{}` needed none", last.name())),
    }
}

pub fn loss_line(run: &Run) -> Option<String> {
    let reason = &run.losses.first()?.reason;
    let events = count(usize::try_from(run.events_lost()).unwrap_or(usize::MAX), "event");
    Some(format!("{events} could not be kept ({reason}), so this report is incomplete; the command was not affected"))
}
