//! What a reader must know about the tracing itself: what was not traced, and what was lost.

use facts::event::ApiSource;
use facts::units::{count, duration};

use crate::model::Run;
use crate::model::wall_time::parallelism_limit;

pub fn tracing_notes(run: &Run) -> Vec<String> {
    let mut notes: Vec<String> = Vec::new();
    for command in &run.commands {
        let launches = run.launches.iter().filter(|launch| launch.start.command == Some(command.number));
        let configured = launches.flat_map(|launch| run.calls_of(launch)).any(|call| call.rpc == "ConfigureProvider");
        if command.start.remote_backend && !configured && !command.life.live {
            notes.push(format!(
                "`{}` uses a remote backend, and configured no provider here. Under remote execution the providers run \
                 on another machine, so nothing local can be traced; set the workspace's execution mode to local.",
                command.name()
            ));
        }
        if command.life.live && !run.life.live {
            notes.push(format!("`{}` is still running: the script that started it has ended, and did not stop it. `tfshim report {}` follows it.", command.name(), run.id));
        }
        if command.left_running {
            notes.push(format!(
                "`{}` ended before the CLI that it had started, which went on. `tfshim report {}` follows that.",
                command.name(),
                run.id
            ));
        }
        notes.extend(command.untraced.iter().map(|reason| format!("Not traced: {reason}.")));
    }
    let unchecked = run.launches.iter().filter_map(|launch| launch.unchecked.as_ref());
    notes.extend(
        unchecked.map(|reason| format!("Not checked: {reason}. An override switches the CLI's own check off.")),
    );
    if notes.is_empty() && run.launches.is_empty() && !run.life.live && run.events_lost() == 0 {
        notes.push(format!("No provider was traced: {}.", why_no_launch(run)));
    }
    notes.extend(
        run.start
            .replay_of
            .iter()
            .map(|id| format!("This is a replay of run {id}: no provider ran, and no real state was touched.")),
    );
    notes.extend(
        run.commands
            .iter()
            .flat_map(|command| &command.not_kept)
            .map(|reason| format!("The recording is incomplete: {reason}.")),
    );
    let tunnelled = run.api().filter_map(|request| Some((&request.start.host, request.start.tunnelled.as_ref()?)));
    notes.extend(
        tunnelled
            .map(|(host, reason)| format!("{host} was tunnelled, so only its timing and bytes are known: {reason}.")),
    );
    if run.start.intercepts_api
        && !run.life.live
        && !run.launches.is_empty()
        && run.api().all(|request| request.start.source == ApiSource::Log)
    {
        notes.push("--api saw no request. That does not prove that there was none: Go sends nothing for a loopback address through a proxy, and a provider may ignore proxy settings.".to_owned());
    }
    let mut seen = std::collections::HashSet::new();
    notes.retain(|note| seen.insert(note.clone()));
    notes
}

/// What goes with the table of wall time.
pub fn time_notes(run: &Run) -> Vec<String> {
    let limit = parallelism_limit(run).map(|(limit, time)| {
        format!("-parallelism={limit} was the limit for {}; a higher one may shorten the run.", duration(time))
    });
    let answers: Vec<_> = run.calls.iter().filter_map(|call| call.cached).collect();
    let spared: Vec<_> =
        run.launches.iter().filter(|launch| launch.pid.is_none()).filter_map(|launch| launch.saved).collect();
    let saved = duration(crate::model::stats::total(answers.iter().chain(&spared).copied()));
    let cache = format!(
        "The schema cache answered {} and spared {}, which saved about {saved}.",
        count(answers.len(), "call"),
        count(spared.len(), "provider start")
    );
    limit.into_iter().chain((!answers.is_empty()).then_some(cache)).collect()
}

/// Of tfshim, the CLI and each provider.
pub fn versions(run: &Run) -> Vec<String> {
    let own = format!("tfshim {} on {}", run.start.tfshim_version, run.start.platform);
    let clis = run.launches.iter().filter_map(|launch| {
        let version = run.calls_of(launch).find_map(|call| call.subject.cli_version.as_ref())?;
        Some(format!("{} {version}", run.command_of(launch)?.start.program))
    });
    let sorted = |names: Vec<String>| std::collections::BTreeSet::from_iter(names);
    [own]
        .into_iter()
        .chain(sorted(clis.collect()))
        .chain(sorted(run.launches.iter().map(|launch| launch.title()).collect()))
        .collect()
}

fn why_no_launch(run: &Run) -> String {
    let Some(last) = run.commands.iter().rfind(|command| command.start.starts_providers).or(run.commands.last()) else {
        return format!(
            "`{}` started no terraform or tofu that it found on PATH. If it calls one by its full path, or sets PATH \
             itself, put `tfshim run --` in front of that call",
            run.start.command
        );
    };
    match (last.start.starts_providers, last.life.failed()) {
        (false, _) => format!("`{}` starts no providers", last.name()),
        (true, true) => format!("`{}` failed before it started one", last.name()),
        (true, false) => format!("`{}` needed none", last.name()),
    }
}

pub fn loss_line(run: &Run) -> Option<String> {
    let (_, reason) = run.losses.first()?;
    let events = count(usize::try_from(run.events_lost()).unwrap_or(usize::MAX), "event");
    Some(format!("{events} could not be kept ({reason}), so this report is incomplete; the command was not affected"))
}
