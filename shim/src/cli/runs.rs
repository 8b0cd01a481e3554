//! `tfshim runs`.

use analysis::report::table::Table;
use journal::StoredRun;
use os::{clock, scratch};
use serde_json::json;
use text::units;

use super::output::{self, Format};
use super::{CliError, Context};
use crate::messages::say;

#[derive(clap::Args)]
pub struct Arguments {
    /// Remove all but the newest runs. Those still running stay
    #[arg(long)]
    prune: bool,
    /// How many runs --prune keeps
    #[arg(long, value_name = "N", default_value_t = 10, requires = "prune")]
    keep: usize,
    /// How to print it
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
}

pub fn run(context: &Context, arguments: &Arguments) -> Result<(), CliError> {
    let home = context.home()?;
    if arguments.prune {
        scratch::sweep();
        say(format!("removed {}", units::count(home.prune(arguments.keep), "run")));
    }
    let runs = home.runs();
    match arguments.format {
        Format::Json => output::write_json(None, &runs.iter().map(as_json).collect::<Vec<_>>())?,
        Format::Text if runs.is_empty() => say(journal::StoreError::Empty(home.path().to_owned())),
        Format::Text => {
            let table =
                Table::new(&["Run", "Started", "Command", "Directory"], &["Time", "Exit"], runs.iter().map(as_row));
            output::write_styled(None, &table.to_unwrapped_text())?;
        }
    }
    Ok(())
}

fn as_row(run: &StoredRun) -> Vec<String> {
    let exit = match run.ended {
        None if run.live => "running".to_owned(),
        None => "killed".to_owned(),
        Some(_) => run.exit_code().map_or_else(|| "?".to_owned(), |code| code.to_string()),
    };
    let duration = run.duration().map_or_else(|| "?".to_owned(), units::duration);
    vec![
        run.id.to_string(),
        clock::rfc3339(run.started_at),
        run.start.command.clone(),
        run.start.directory.clone(),
        duration,
        exit,
    ]
}

fn as_json(run: &StoredRun) -> serde_json::Value {
    json!({
        "id": run.id,
        "trace_id": run.start.trace_id,
        "command": run.start.command,
        "directory": run.start.directory,
        "started": clock::rfc3339(run.started_at),
        "duration_ms": run.duration().map(clock::millis),
        "exit_code": run.exit_code(),
        "complete": run.ended.is_some(),
        "running": run.live,
        "bytes": run.bytes(),
    })
}
