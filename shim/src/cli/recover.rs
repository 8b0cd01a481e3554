//! `tfshim recover`.

use std::path::Path;
use std::time::{Duration, Instant};

use analysis::model::{self, Command, Run};
use journal::ids::RunId;
use journal::protection::Key;
use journal::{Home, InUse, StoredRun};
use os::exit::Exit;
use recover::report::Report;
use recover::{Apply, Examined, RecoverError, Written};
use text::describe;
use text::token::TokenKey;
use text::units::count;

use super::output::{self, Format};
use super::{CliError, Context, TROUBLE, working_directory};
use crate::messages::say;
use crate::session::real_cli::find_real;
use crate::session::unfinished_applies::UnfinishedApplies;

/// The processes of a run that has just been killed need a moment to go.
const TIME_TO_END: Duration = Duration::from_secs(3);
const LOOK_EVERY: Duration = Duration::from_millis(100);

const EXAMPLES: &str = "\
Examples:
  tfshim recover                          List what the killed apply lost
  tfshim recover --write                  Put back what --protect kept
  tfshim recover protected.results --write
                                          The same, with the file from a CI job";

#[derive(clap::Args)]
#[command(before_help = EXAMPLES)]
pub struct Arguments {
    /// A run's id, the start of one, or a file that --protect wrote [default: this directory's newest unfinished run]
    run: Option<String>,
    /// Add the lost results to the state, after keeping a backup. The run must have had --protect
    #[arg(long)]
    write: bool,
    /// How to print it
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
}

pub fn run(context: &Context, arguments: &Arguments) -> Result<Exit, CliError> {
    let home = context.home()?;
    let users_key = Key::from_environment().map_err(RecoverError::from)?;
    let began = Instant::now();
    let applies = loop {
        match find_applies(&home, arguments, users_key.as_ref()) {
            Err(CliError::Recover(RecoverError::StillRunning)) if began.elapsed() < TIME_TO_END => {
                std::thread::sleep(LOOK_EVERY)
            }
            found => break found?,
        }
    };
    let has_several = applies.len() > 1;
    let (mut examined, mut notes, mut has_trouble) = (Vec::new(), Vec::new(), false);
    for apply in applies {
        let place = if has_several { format!("in {}: ", apply.directory.display()) } else { String::new() };
        let done = examine(apply).and_then(|mut one| {
            if arguments.write {
                write(&mut one, &home, users_key.as_ref(), &mut notes)?;
                has_trouble |= one.has_lost_changes();
            }
            examined.push(one);
            Ok(())
        });
        // One directory's trouble does not keep the others from being recovered.
        if let Err(error) = done {
            say(format!("{place}{}", describe(&error)));
            has_trouble = true;
        }
    }
    let here = working_directory()?;
    let others = unfinished_runs(&home, &here).into_iter().filter(|id| examined.iter().all(|it| it.apply.run != *id));
    notes.extend(
        others.map(|id| format!("Run {id} did not end in order either. `tfshim recover {id}` lists its changes.")),
    );
    if !examined.is_empty() || !has_trouble {
        let report = Report::of(&examined, notes, &here);
        match arguments.format {
            Format::Json => output::write_json(None, &report)?,
            Format::Text => output::write_styled(None, &report.to_text())?,
        }
    }
    Ok(Exit::code(if has_trouble { TROUBLE } else { 0 }))
}

fn find_applies(home: &Home, arguments: &Arguments, users_key: Option<&Key>) -> Result<Vec<Apply>, CliError> {
    let key = home.lasting_key().map_or_else(TokenKey::generate, Ok).map_err(RecoverError::Scratch)?;
    let here = working_directory()?;
    let mut applies = match arguments.run.as_deref().map(Path::new) {
        Some(path) if path.is_file() => Apply::all_in_file(path, &here, users_key, &key)?,
        Some(path) if path.extension().is_some() || path.components().count() > 1 => {
            return Err(CliError::Usage(format!("there is no file at {}", path.display())));
        }
        _ => {
            let folder = match arguments.run.as_deref() {
                Some(id) => home.find(Some(id))?,
                None => home.run_folder(&usual_run(home, &here)?),
            };
            let _in_use = InUse::mark(&folder);
            let run = model::load(&folder)?;
            let commands: Vec<_> = run.commands.iter().filter(|command| is_apply(&run, command)).collect();
            if commands.iter().any(|it| it.life.live || run.launches_of(it).any(|launch| launch.life.live)) {
                return Err(RecoverError::StillRunning.into());
            }
            let applies = commands.into_iter().map(|command| Apply::of_command(home, &run, command, users_key, &key));
            applies.collect::<Result<_, _>>()?
        }
    };
    if applies.iter().any(Apply::is_running) {
        return Err(RecoverError::StillRunning.into());
    }
    applies.retain(|apply| apply.has_changes() || apply.own_file.is_some());
    Ok(applies)
}

fn is_apply(run: &Run, command: &Command) -> bool {
    matches!(command.start.subcommand.as_str(), "apply" | "destroy") && run.start.replay_of.is_none()
}

/// The runs that began or applied here and did not end in order, the newest first.
fn unfinished_runs(home: &Home, here: &Path) -> Vec<RunId> {
    let is_unfinished =
        |run: &StoredRun| !home.protection_files(&run.id).is_empty() || UnfinishedApplies::has_any_of(home, &run.id);
    let applied_here = |run: Run| run.commands.iter().any(|command| Path::new(&command.start.directory) == here);
    let is_here =
        |run: &StoredRun| Path::new(&run.start.directory) == here || model::load(&run.folder).is_ok_and(applied_here);
    home.runs().into_iter().filter(|run| is_unfinished(run) && is_here(run)).map(|run| run.id).collect()
}

/// A plan that was made since must not hide the killed run, and a run of another directory is never meant.
fn usual_run(home: &Home, here: &Path) -> Result<RunId, CliError> {
    let is_here = |run: &StoredRun| Path::new(&run.start.directory) == here && run.start.replay_of.is_none();
    let newest = || home.runs().into_iter().find(is_here).map(|run| run.id);
    let chosen = unfinished_runs(home, here).into_iter().next().or_else(newest);
    chosen.ok_or_else(|| CliError::NoRunHere(here.display().to_string()))
}

fn examine(apply: Apply) -> Result<Examined, CliError> {
    let name = apply.cli.program();
    let program = find_real(name.as_ref());
    let program = program.ok_or_else(|| CliError::Usage(format!("`{name}` must be on PATH, to read the state")))?;
    Ok(apply.examine(program.as_os_str(), None)?)
}

fn write(
    examined: &mut Examined,
    home: &Home,
    users_key: Option<&Key>,
    notes: &mut Vec<String>,
) -> Result<(), CliError> {
    let Written { backup, was_truncated, marked_whole, no_plan } = examined.write(home, users_key)?;
    if was_truncated {
        notes.push(
            "The kill had left the state file empty, so the state from the run's start was put back too.".to_owned(),
        );
    }
    if marked_whole > 0 {
        notes.push(format!(
            "For {}, no plan says which values are sensitive, so all arguments are marked. The next apply corrects \
             that, with updates that call no provider. The reason is that {}",
            count(marked_whole, "object"),
            no_plan.map_or("the configuration no longer has those addresses.".to_owned(), |error| describe(&error))
        ));
    }
    notes.extend(
        backup.map(|path| format!("The earlier state is in {}. Delete it when you no longer need it.", path.display())),
    );
    match &examined.apply.own_file {
        _ if !examined.has_lost_changes() => examined.remove_own_file(home),
        Some(path) => notes.push(format!(
            "The run's results stay in {}. Delete it once you have dealt with the rest.",
            path.display()
        )),
        None if examined.apply.is_protected() => {}
        None => say("nothing was written, because only a run with --protect keeps its results"),
    }
    Ok(())
}
