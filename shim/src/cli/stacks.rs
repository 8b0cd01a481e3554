//! `tfshim stacks`.

use std::path::Path;
use std::time::{Duration, Instant};

use analysis::model::{Launch, Run, RunReader};
use analysis::report::inspection;
use journal::INSPECTION_REQUEST;
use os::clock::{self, Timestamp};
use os::files;

use super::{CliError, Context, RUN_HELP, output};
use crate::messages::say;

const LONGEST_WAIT: Duration = Duration::from_secs(5);
const LOOK_EVERY: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(help = RUN_HELP)]
    run: Option<String>,
    /// How to print it
    #[arg(long, value_enum, default_value_t)]
    format: output::Format,
}

pub fn run(context: &Context, arguments: &Arguments) -> Result<(), CliError> {
    let opened = context.open(arguments.run.as_deref())?;
    let mut fresh = None;
    if opened.run.launches.iter().any(is_running) {
        fresh = Some(inspect_now(&opened.folder)?);
    }
    let run = fresh.as_ref().unwrap_or(&opened.run);
    let any_runs = run.launches.iter().any(is_running);
    let launches = run.launches.iter().filter(|launch| is_running(launch) || !any_runs);
    let newest: Vec<_> = launches.filter_map(|launch| Some((launch, launch.inspections.last()?))).collect();
    if newest.is_empty() {
        let id = &run.id;
        return Err(CliError::Usage(format!(
            "run {id} has no provider running, and no call was slow enough to keep stacks"
        )));
    }
    if !any_runs {
        say("no provider of this run is running; these are the last stacks that were read");
    }
    Ok(match arguments.format {
        output::Format::Text => {
            let pages: Vec<_> = newest.iter().map(|(launch, last)| inspection::text(run, launch, last)).collect();
            output::write_styled(None, &pages.join("\n"))
        }
        output::Format::Json => {
            let all: Vec<_> = newest.iter().map(|(launch, last)| inspection::json(run, launch, last)).collect();
            output::write_json(None, &all)
        }
    }?)
}

fn is_running(launch: &Launch) -> bool {
    launch.life.live && launch.handshake_at.is_some() && launch.exit.is_none()
}

/// Many systems let only a process's ancestors read its memory, so each launch is asked to do it.
fn inspect_now(folder: &Path) -> Result<Run, CliError> {
    let asked_at = clock::now();
    files::replace(&folder.join(INSPECTION_REQUEST), b"").map_err(CliError::AskLaunches)?;
    let deadline = Instant::now() + LONGEST_WAIT;
    let mut reader = RunReader::new(folder);
    while !all_have_answered(reader.catch_up()?, asked_at) {
        if Instant::now() >= deadline {
            say("not every launch has answered; the time of each reading is given");
            break;
        }
        std::thread::sleep(LOOK_EVERY);
    }
    Ok(reader.finish()?)
}

fn all_have_answered(run: &Run, asked_at: Timestamp) -> bool {
    let has_answered = |launch: &Launch| launch.inspections.last().is_some_and(|last| last.at >= asked_at);
    run.launches.iter().filter(|launch| is_running(launch)).all(has_answered)
}
