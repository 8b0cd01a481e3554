//! What a killed run may have cost its state. It comes before all else, since the next apply can make it worse.

use text::units::count;

use crate::model::changes::AtRisk;
use crate::model::{Command, Run};

/// Absent for a run whose applies all ended by themselves, or had nothing unsaved.
pub fn line(run: &Run) -> Option<String> {
    let killed: Vec<_> = run.commands.iter().filter(|command| was_killed(run, command)).collect();
    let mut at_risk = AtRisk::default();
    killed.iter().for_each(|command| at_risk.add(run, command));
    let unsaved = count(at_risk.unsaved.len(), "finished change");
    let unanswered = count(at_risk.unanswered.len(), "open change");
    let counts = match (at_risk.unsaved.is_empty(), at_risk.unanswered.is_empty()) {
        (true, true) => return None,
        (false, true) => format!("The state likely lacks {unsaved}"),
        (true, false) => format!("{unanswered} may have taken effect outside the state"),
        (false, false) => format!("The state likely lacks {unsaved}, and {unanswered} may have taken effect"),
    };
    Some(match killed.iter().any(|command| command.is_protected) && !at_risk.unsaved.is_empty() {
        true => format!("{counts}. `tfshim recover {} --write` puts the finished ones back.", run.id),
        false => format!("{counts}. `tfshim recover {}` says what to do about each.", run.id),
    })
}

/// A CLI that ends by itself, well or not, first shuts its providers down. One whose tfshim was killed still does.
fn was_killed(run: &Run, command: &Command) -> bool {
    let is_apply = matches!(command.start.subcommand.as_str(), "apply" | "destroy") && run.start.replay_of.is_none();
    let is_over = !command.life.live && run.launches_of(command).all(|launch| !launch.life.live);
    let ended_by_itself = match command.life.exit {
        Some(exit) if exit.signal.is_some() => false,
        Some(exit) if exit.is_success() || !command.was_interrupted => true,
        _ => run.launches_of(command).all(|launch| launch.shutdown_at.is_some() || launch.pid.is_none()),
    };
    is_apply && is_over && !ended_by_itself
}
