//! `tfshim diff`.

use analysis::comparison::compare;
use analysis::report::diff;
use os::threads::side_by_side;

use super::{CliError, Context, output};

#[derive(clap::Args)]
pub struct Arguments {
    /// The run to compare with: an id, the start of one, or a bundle
    a: String,
    /// The other run [default: the newest run]
    b: Option<String>,
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// Write to this file instead of standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<std::path::PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Markdown,
}

pub fn run(context: &Context, arguments: &Arguments) -> Result<(), CliError> {
    let (a, b) = side_by_side(|| context.open(Some(&arguments.a)), || context.open(arguments.b.as_deref()));
    let opened = [a?, b?];
    let [a, b] = opened.each_ref().map(|opened| &opened.run);
    if arguments.b.is_none() && a.id == b.id {
        return Err(CliError::Usage(format!(
            "{} is itself the newest run; name a second run, from `tfshim runs`",
            a.id
        )));
    }
    let comparison = compare([a, b]);
    let path = arguments.output.as_deref();
    Ok(match arguments.format {
        Format::Text => output::write_styled(path, &diff::text(&comparison)),
        Format::Json => output::write_json(path, &diff::json(&comparison)),
        Format::Markdown => output::write_styled(path, &diff::markdown(&comparison)),
    }?)
}
