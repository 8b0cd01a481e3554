//! The CLI waits for the state lock or for its backend, or has asked nothing of a provider for `--long-call`.
//! You see: Nothing, for long.

use journal::Outcome;
use journal::event::Preparation;
use os::clock::Micros;
use text::units::duration;

use super::{Finding, Level, Rule, Unexplained, injection};
use crate::findings::Finder;
use crate::model::{Command, Run};

pub(super) const RULE: Rule =
    Rule { name: "cli-stuck", severity: Level::Error, find: Finder::InRun(find), cause: injection::never };

/// Others, such as `console`, may be waiting for their user.
const WORKING_SUBCOMMANDS: [&str; 5] = ["apply", "destroy", "import", "plan", "refresh"];

fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let run = unexplained.run;
    let unfinished = run.commands.iter().filter(|command| !command.succeeded());
    unfinished.filter_map(|command| explain(run, command)).collect()
}

pub fn explain(run: &Run, command: &Command) -> Option<Finding> {
    let time = duration(long_time_alone(run, command)?);
    let (cause, advice) = match command.unfinished_preparation().map(|(_, preparation)| preparation) {
        Some(Preparation::LocksState) => (
            "waiting for the state lock",
            "find the run that holds the lock. If that has died, release the lock with `force-unlock`.",
        ),
        Some(Preparation::OpensBackend | Preparation::ReadsState) => {
            ("waiting for its backend", "check that this machine can reach the backend, and the backend's credentials.")
        }
        _ => ("in the CLI itself", "run with TF_LOG_CORE=trace, whose last lines show what the CLI is doing."),
    };
    let verb = if command.life.live { "has been" } else { "was" };
    let summary = format!("`{}` {verb} stuck for {time} {cause}, with no provider at work.", command.name());
    let launches: Vec<_> = run.launches_of(command).collect();
    let finding = Finding::new(summary).only_a_warning_if(command.life.live);
    let finding = finding.because_of_all(super::account::of_cli(run, command.inspections.last().map(|(_, seen)| seen)));
    Some(finding.advising(advice).in_command(command).in_launches(&launches))
}

/// The time since it last waited for a provider, a provisioner or its user, if that is long.
pub fn long_time_alone(run: &Run, command: &Command) -> Option<Micros> {
    let works_here = WORKING_SUBCOMMANDS.contains(&command.start.subcommand.as_str()) && !command.start.remote_backend;
    if !works_here || command.preparations.is_empty() || command.is_at_prompt() {
        return None;
    }
    let mut signs: Vec<_> = command.prompts.iter().filter_map(|&(_, until)| until).collect();
    signs.extend(command.preparations.last().map(|&(at, _)| at));
    for start in &command.provider_starts {
        signs.push(start.until?);
    }
    for launch in run.launches_of(command) {
        if run.provider_calls_of(launch).any(|call| call.outcome == Outcome::Open) {
            return None;
        }
        signs.extend(run.provider_calls_of(launch).map(|call| call.until).max());
    }
    let visits = || run.phases_of(command).flat_map(|phase| run.visits_of(phase));
    if visits().any(|visit| visit.end.is_none() && visit.steps.last().is_some_and(|mark| mark.step.may_wait())) {
        return None;
    }
    signs.extend(visits().filter_map(|visit| visit.end.or(visit.steps.last().copied())).map(|mark| mark.at).max());
    let time = command.life.until - signs.into_iter().max()?;
    (time >= run.start.thresholds.long_call).then_some(time)
}
