//! Which run `--fail-on` judges when none is named.

use analysis::findings::{self, Level};
use analysis::model::Run;
use text::units;

use super::{CliError, Context, Opened, working_directory};
use crate::messages::say;

/// The newest run that was started in this directory. One that succeeded without planning or applying, such as a
/// `terraform output`, is judged only if there is no other.
pub fn open_run_to_judge(context: &Context) -> Result<Opened, CliError> {
    let here = working_directory()?.display().to_string();
    let mut passed_over = Vec::new();
    for stored in context.home()?.runs().into_iter().filter(|stored| stored.start.directory == here) {
        let opened = context.open(Some(&stored.id.0))?;
        if is_worth_judging(&opened.run) {
            return Ok(announced(opened, passed_over.len()));
        }
        passed_over.push(stored.id);
    }
    let newest = passed_over.first().ok_or(CliError::NoRunHere(here))?;
    Ok(announced(context.open(Some(&newest.0))?, 0))
}

fn is_worth_judging(run: &Run) -> bool {
    let plans_or_applies = run.commands.iter().any(|command| {
        let subcommands = ["plan", "apply", "destroy", "refresh", "import", "test"];
        command.start.starts_providers && subcommands.contains(&command.start.subcommand.as_str())
    });
    plans_or_applies || !has_succeeded(run)
}

fn has_succeeded(run: &Run) -> bool {
    match run.life.exit {
        Some(exit) => exit.is_success(),
        // Under an install or a link, nobody tells us the exit status.
        None => run.life.ended && findings::of(run).iter().all(|finding| finding.level != Level::Error),
    }
}

fn announced(opened: Opened, passed_over: usize) -> Opened {
    let Run { id, start, .. } = &opened.run;
    let mut message = format!("judging run {id}, `{}`", start.command);
    if passed_over > 0 {
        message += &format!("; {} neither planned nor applied", units::count(passed_over, "newer run"));
    }
    say(message);
    opened
}
