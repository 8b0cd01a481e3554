//! `tfshim report`.

use std::path::PathBuf;

use super::{CliError, Context, output};
use crate::findings::{self, Level};
use crate::journal::event::Exit;
use crate::report;

#[derive(clap::Args)]
pub struct Arguments {
    /// A run's id, or the start of one [default: the newest run]
    run: Option<String>,
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// Write to this file instead of standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Exit with 1 if there is a finding of this severity or worse
    #[arg(long, value_enum, value_name = "SEVERITY")]
    fail_on: Option<FailOn>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FailOn {
    Error,
    Warning,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

pub fn run(context: &Context, arguments: &Arguments) -> Result<Exit, CliError> {
    let (run, path) = (context.load(arguments.run.as_deref())?, arguments.output.as_deref());
    let findings = findings::of(&run);
    match arguments.format {
        Format::Text => output::write_styled(path, &report::text::report(&run, &findings))?,
        Format::Json => output::write_json(path, &report::json::Report::of(&run, &findings))?,
    }
    let threshold = arguments.fail_on.map(|level| match level {
        FailOn::Error => Level::Error,
        FailOn::Warning => Level::Warning,
    });
    Ok(Exit::code(findings.iter().any(|finding| Some(finding.level) <= threshold).into()))
}
