//! The command failed outside the providers. One line says where.
//! You see: `Error acquiring the state lock`, an error in the configuration, or any other.

use journal::event::{Preparation, Rejection};

use super::{Finding, Level, Rule, Unexplained, evidence, injection};
use crate::findings::Finder;
use crate::model::{Command, Run, Visit};

pub(super) const RULE: Rule =
    Rule { name: "command-failed", severity: Level::Error, find: Finder::InRun(find), cause: injection::never };

fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let run = unexplained.run;
    let mut findings = Vec::new();
    // A script may expect a command to fail, as in `workspace select x || workspace new x`.
    let has_run_succeeded = run.life.exit.is_some_and(|exit| exit.is_success());
    for command in unexplained.failed_commands().filter(|command| !was_interrupted(run, command)) {
        let summary = format!("`{}` {}.", command.name(), how_it_failed(run, command));
        findings.push(Finding::new(summary).with_no_cause().only_a_note_if(has_run_succeeded).in_command(command));
    }
    if findings.is_empty() && !unexplained.has_error() {
        findings.extend(failure_of_script(run));
    }
    findings
}

fn was_interrupted(run: &Run, command: &Command) -> bool {
    command.was_interrupted || run.launches_of(command).any(|launch| launch.interrupted_at.is_some())
}

fn failure_of_script(run: &Run) -> Option<Finding> {
    let exit = run.life.exit.filter(|exit| !exit.is_success())?;
    let is_a_commands_own = |command: &Command| command.life.exit == Some(exit) || was_interrupted(run, command);
    if run.was_stopped || run.commands.iter().any(is_a_commands_own) {
        return None;
    }
    let summary = format!("`{}` ended with {exit}, outside any Terraform command or provider.", run.start.command);
    Some(Finding::new(summary).with_no_cause())
}

fn how_it_failed(run: &Run, command: &Command) -> String {
    if command.pid.is_none() && !command.unprotected.is_empty() {
        return "was not started, because it could not be protected".to_owned();
    }
    if let Some(signal) = command.life.exit.and_then(|exit| exit.signal_name()) {
        return format!("was killed by {signal}");
    }
    if let Some((_, preparation)) = command.unfinished_preparation() {
        let what = match preparation {
            Preparation::OpensBackend => "could not open its backend",
            Preparation::LocksState => "could not get the state lock",
            Preparation::ReadsState => "could not read its state",
            Preparation::LoadsConfiguration => "failed as it loaded its configuration, variables and state",
        };
        return format!("{what}; no provider had a part in that");
    }
    let refused = command.rejections.iter().filter(|(_, it)| matches!(it, Rejection::Answer | Rejection::FinalPlan));
    if let Some((address, _)) = refused.clone().next() {
        return format!("refused its provider's answer for {}", evidence::and_others(address, refused.count()));
    }
    let visits = run.phases_of(command).flat_map(|phase| run.visits_of(phase));
    let failed: Vec<_> = visits.filter(|visit| visit.failed()).collect();
    let in_provisioner: Vec<&Visit> = failed.iter().copied().filter(|visit| visit.failed_in_provisioner(run)).collect();
    if let Some(first) = in_provisioner.first() {
        let resources = evidence::and_others(&first.address, in_provisioner.len());
        return format!("failed in a provisioner of {resources}; its provider had no part in that");
    }
    format!("failed{}; {}", place(run, command, &failed), part_of_providers(run, command))
}

fn place(run: &Run, command: &Command, failed: &[&Visit]) -> String {
    if let Some(first) = failed.first() {
        return format!(" at {}", evidence::and_others(&first.address, failed.len()));
    }
    match run.phases_of(command).last() {
        Some(phase) if phase.failed => format!(" in its {} phase", phase.name().unwrap_or("last")),
        Some(phase) if command.prompts.last().is_some_and(|&(asked, _)| asked >= phase.started_at) => {
            " at its prompt, where it got no approval".to_owned()
        }
        _ => String::new(),
    }
}

fn part_of_providers(run: &Run, command: &Command) -> &'static str {
    let is_traced = |provider: &str| run.launches_of(command).any(|launch| launch.start.provider == provider);
    let starts = command.provider_starts.iter().filter(|start| !start.provider.starts_with("terraform.io/builtin/"));
    if !command.untraced.is_empty() || starts.into_iter().any(|start| !is_traced(&start.provider)) {
        "no call to a traced provider failed"
    } else if run.launches_of(command).next().is_none() {
        "it had started no provider"
    } else {
        "no call to a provider failed"
    }
}
