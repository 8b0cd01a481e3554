//! `--deadline` or a cancelled job ended the run. The finding has each call that was cut off, and why it was slow.
//! You see: `execution halted`, or `tfshim cut this call off`.

use journal::event::TimeLimit;
use protocol::{Change, Rpc};
use text::units::{count, duration};

use super::{Finder, Finding, Level, Rule, Unexplained, account, injection};
use crate::model::changes::AtRisk;
use crate::model::{Call, Command, Run};

pub(super) const RULE: Rule =
    Rule { name: "deadline", severity: Level::Error, find: Finder::InRun(find), cause: injection::never };

fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let run = unexplained.run;
    let ended: Vec<_> = run.commands.iter().filter(|it| it.time_limit.is_some() && !it.succeeded()).collect();
    let Some(limit) = ended.iter().find_map(|command| Some(command.time_limit?.1)).or(run.time_limit) else {
        return Vec::new();
    };
    let cut: Vec<_> = run.provider_calls().filter(|call| run.was_cut_off(call)).collect();
    let why = match limit {
        TimeLimit::Deadline => "at its deadline",
        TimeLimit::Cancelled => "because its job was cancelled",
    };
    let outcome = match cut.len() {
        0 => "no call was cut off".to_owned(),
        1 => "1 call was cut off".to_owned(),
        calls => format!("{calls} calls were cut off"),
    };
    let advice = match cut.iter().any(|call| call.rpc == Rpc::ApplyResourceChange) {
        true => format!("run `tfshim recover {}` before you apply again. It says what to do about each.", run.id),
        false => "run the command again, which goes on from where it stopped.".to_owned(),
    };
    let finding = Finding::new(format!("tfshim ended the run {why}, and {outcome}."))
        .because_of_all(cut.iter().map(|call| about_call(unexplained, call)))
        .because_of_all(ended.iter().filter_map(|command| about_command(run, command)))
        .because_if(run.time_limit.is_some(), format!("`{}` was still running, and was ended.", run.start.command))
        .advising(advice)
        .explaining(&cut);
    vec![ended.into_iter().fold(finding, Finding::in_command)]
}

fn about_call(unexplained: &Unexplained, call: &Call) -> String {
    let why = match unexplained.cause_of(call) {
        Some(cause) => format!("It was held up{cause}."),
        None => {
            let seen = account::of(unexplained.run, call).lines.into_iter().take(2);
            Vec::from_iter(["tfshim does not know why it took so long.".to_owned()].into_iter().chain(seen)).join(" ")
        }
    };
    let left = match call.subject.change {
        Some(Change::Create) if call.checked().result.is_some() => "Its object exists, and is tainted in the state.",
        Some(Change::Create) => "Its object may exist, outside the state.",
        Some(Change::Update) => "Its object may have changed, and stays in the state.",
        Some(Change::Delete) => "Its object may be gone, and stays in the state.",
        None if call.rpc.changes_things() => "It may have taken effect.",
        None => "It was creating no object.",
    };
    format!("{} was cut off after {}. {why} {left}", call.title(), duration(call.duration()))
}

fn about_command(run: &Run, command: &Command) -> Option<String> {
    let mut at_risk = AtRisk::default();
    at_risk.add(run, command);
    let name = command.name();
    if command.pid.is_none() {
        Some(format!("`{name}` was not started."))
    } else if command.life.exit.is_some_and(|exit| exit.signal.is_some()) {
        Some(format!("`{name}` did not end when it was asked to, and was killed. It may still hold its lock."))
    } else if command.last_save.is_some() && !at_risk.unsaved.is_empty() {
        Some(format!("The state may lack {} of `{name}`.", count(at_risk.unsaved.len(), "finished change")))
    } else {
        None
    }
}
