//! `tfshim report`.

use std::path::PathBuf;

use super::{CliError, Context, output};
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
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

pub fn run(context: &Context, arguments: &Arguments) -> Result<Exit, CliError> {
    let (run, path) = (context.load(arguments.run.as_deref())?, arguments.output.as_deref());
    match arguments.format {
        Format::Text => output::write_styled(path, &report::text::report(&run))?,
        Format::Json => output::write_json(path, &report::json::Report::of(&run))?,
    }
    Ok(Exit::code(0))
}
