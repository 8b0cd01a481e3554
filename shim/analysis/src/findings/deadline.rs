//! `--deadline` or a cancelled job ended the run. The finding has each call that was cut off, and why it was slow.
//! You see: `execution halted`, or `tfshim cut this call off`.

use journal::Outcome;
use journal::event::{Preparation, TimeLimit};
use os::exit::Exit;
use os::signal::Signal;
use protocol::{Change, Rpc};
use text::units::{count, duration};

use super::{Finder, Finding, Level, Rule, Unexplained, account, injection};
use crate::model::{Call, Command, Run, changes};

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
    let finding = Finding::new(format!("tfshim ended the run {why}, and {outcome}."))
        .because_of_all(cut.iter().map(|call| about_call(unexplained, call)))
        .because_of_all(ended.iter().flat_map(|command| about_command(run, command)))
        .because_if(run.time_limit.is_some(), format!("`{}` was still running, and was ended.", run.start.command))
        .advising(advice(run, &ended, &cut))
        .explaining(&cut);
    vec![ended.into_iter().fold(finding, Finding::in_command)]
}

fn advice(run: &Run, ended: &[&Command], cut: &[&Call]) -> String {
    let mut steps = Vec::new();
    if ended.iter().any(|command| was_killed(command)) {
        steps.push("release the lock with `force-unlock`".to_owned());
    }
    if cut.iter().any(|call| call.rpc == Rpc::ApplyResourceChange) || ended.iter().any(|it| may_lack(run, it) > 0) {
        steps.push(format!("run `tfshim recover {}`, which says what to do about each change", run.id));
    }
    if ended.iter().any(|command| was_at_prompt(command)) {
        steps.push("give the command its answers, as with -var and -auto-approve".to_owned());
    }
    if ended.iter().any(|command| waited_for_lock(command)) {
        steps.push("see who holds the state's lock".to_owned());
    }
    steps.push(if steps.is_empty() { "run the command again." } else { "only then run it again." }.to_owned());
    steps.join(", and ")
}

fn was_at_prompt(command: &Command) -> bool {
    let Some((at, _)) = command.time_limit else { return false };
    command.prompts.iter().any(|&(from, until)| from <= at && until.is_none_or(|until| until >= at))
}

fn waited_for_lock(command: &Command) -> bool {
    matches!(command.unfinished_preparation(), Some((_, Preparation::LocksState)))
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

/// A save that a killed CLI had begun may not have ended.
fn may_lack(run: &Run, command: &Command) -> usize {
    let finished = changes::of(run, command).filter(|call| call.outcome == Outcome::Ok);
    let is_unsaved = |call: &&Call| command.last_save.is_some() && !changes::was_saved(command, call);
    finished.filter(|call| was_killed(command) || is_unsaved(call)).count()
}

fn was_killed(command: &Command) -> bool {
    command.life.exit == Some(Exit::signal(Signal::SIGKILL))
}

fn about_command(run: &Run, command: &Command) -> Vec<String> {
    let name = command.name();
    let mut lines = Vec::new();
    if command.pid.is_none() {
        lines.push(format!("`{name}` was not started."));
    }
    if was_at_prompt(command) {
        lines.push(format!("`{name}` was waiting for an answer at its prompt."));
    }
    if waited_for_lock(command) {
        lines.push(format!("`{name}` was still waiting for the state's lock."));
    }
    if was_killed(command) {
        lines.push(format!("`{name}` did not end when it was asked to, and was killed. It may still hold its lock."));
    }
    if let finished @ 1.. = may_lack(run, command) {
        lines.push(format!("The state may lack {} of `{name}`.", count(finished, "finished change")));
    }
    lines
}
