//! `tfshim doctor`.

use analysis::report;
use os::exit::Exit;

use super::options::{Options, parse_choice};
use super::{CliError, Context, output, working_directory};
use crate::doctor;
use crate::session::settings::Choice;

#[derive(clap::Args)]
pub struct Arguments {
    /// Check only this provider; with a path, that binary. Repeatable
    #[arg(long, value_name = "ADDRESS[=BINARY]", value_parser = parse_choice)]
    provider: Vec<Choice>,
}

pub fn run(context: &Context, arguments: Arguments) -> Result<Exit, CliError> {
    let settings = Options::for_providers(arguments.provider).into_settings().map_err(CliError::Usage)?;
    let mut healthy = true;
    for check in doctor::checks(context.home(), settings, working_directory()?) {
        healthy &= check.result.is_ok();
        output::write_styled(None, &report::text::check(check.subject, &check.result))?;
    }
    Ok(Exit::code(i32::from(!healthy)))
}
