//! `tfshim doctor`.

use analysis::report;
use os::exit::Exit;

use super::options::{self, Options};
use super::{CliError, Context, output, working_directory};
use crate::doctor;

#[derive(clap::Args)]
pub struct Arguments {
    /// Check only this provider; with a path, that binary. Repeatable
    #[arg(long, value_name = "ADDRESS[=BINARY]", value_parser = options::checked_provider)]
    provider: Vec<std::ffi::OsString>,
}

pub fn run(context: &Context, arguments: Arguments) -> Result<Exit, CliError> {
    let settings = Options::for_providers(arguments.provider).into_settings(true).map_err(CliError::Usage)?;
    let mut healthy = true;
    doctor::run_checks(context.home(), &settings, &working_directory()?, |subject, result| {
        healthy &= result.is_ok();
        output::write_styled(None, &report::terminal::check(subject, &result))
    })?;
    Ok(Exit::code(i32::from(!healthy)))
}
