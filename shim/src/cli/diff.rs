//! `tfshim diff`.

use std::fs::File;
use std::io::{self, Read as _};
use std::path::{Path, PathBuf};

use analysis::comparison::slowdowns::Regression;
use analysis::comparison::stored_report::{self};
use analysis::comparison::{Outline, compare};
use analysis::report::diff;
use os::exit::Exit;
use os::files;
use os::threads::side_by_side;

use super::{CliError, Context, gate, output};

/// About ten times the report of 100,000 calls.
const LARGEST_REPORT: u64 = 1 << 30;

const EXAMPLES: &str = "\
Examples:
  tfshim diff 156add49eb78
  tfshim diff baseline.json --fail-on slower=20%";

#[derive(clap::Args)]
#[command(before_help = EXAMPLES)]
pub struct Arguments {
    /// The run to compare with: an id, the start of one, a bundle, or a JSON report
    a: String,
    /// The other run [default: the newest run; with --fail-on, the newest plan or apply in this directory]
    b: Option<String>,
    /// How to print it
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// Write to this file instead of standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Exit with 1 if the second run is slower by more than this, and by more than noise
    #[arg(long, value_name = "slower=PERCENT%", value_parser = parse_limit)]
    fail_on: Option<f64>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Markdown,
}

pub fn run(context: &Context, arguments: &Arguments) -> Result<Exit, CliError> {
    let second = || match (&arguments.b, arguments.fail_on) {
        (None, Some(_)) => gate::open_run_to_judge(context).map(|opened| Outline::of(&opened.run)),
        (b, _) => outline(context, b.as_deref()),
    };
    let (a, b) = side_by_side(|| outline(context, Some(&arguments.a)), second);
    let [a, b] = [a?, b?];
    if arguments.b.is_none() && a.id == b.id {
        return Err(CliError::Usage(format!(
            "{} is itself the newest run; name a second run, from `tfshim runs`",
            a.id
        )));
    }
    let comparison = compare([&a, &b], arguments.fail_on);
    let path = arguments.output.as_deref();
    match arguments.format {
        Format::Text => output::write_styled(path, &diff::text(&comparison)),
        Format::Json => output::write_json(path, &diff::json(&comparison)),
        Format::Markdown => output::write_styled(path, &diff::markdown(&comparison)),
    }?;
    Ok(Exit::code(comparison.regression.as_ref().is_some_and(Regression::fails).into()))
}

fn outline(context: &Context, side: Option<&str>) -> Result<Outline, CliError> {
    let is_a_file = |path: &&Path| path.extension().is_some() || path.components().count() > 1 || path.is_file();
    match side.map(Path::new).filter(is_a_file) {
        Some(path) if !reproduce::bundle::is_bundle(path) => Ok(read_report(path)?),
        _ => Ok(Outline::of(&context.open(side)?.run)),
    }
}

fn read_report(path: &Path) -> Result<Outline, CliError> {
    let unreadable = |source: io::Error| match source.kind() {
        io::ErrorKind::NotFound => CliError::NoReport(path.to_owned()),
        _ => CliError::Unreadable { path: path.to_owned(), source },
    };
    let file = File::open(path).map_err(unreadable)?;
    if file.metadata().map_err(unreadable)?.len() > LARGEST_REPORT {
        return Err(CliError::ReportTooLarge(path.to_owned()));
    }
    let mut bytes = Vec::new();
    file.take(LARGEST_REPORT).read_to_end(&mut bytes).map_err(unreadable)?;
    stored_report::read(&files::decode_text(&bytes))
        .map_err(|source| CliError::Report { path: path.to_owned(), source })
}

fn parse_limit(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().strip_prefix("slower=").and_then(|rest| rest.strip_suffix('%'));
    match number.map(|number| number.trim().parse::<f64>()) {
        Some(Ok(percent)) if percent.is_finite() && percent >= 0.0 => Ok(percent),
        _ => Err("write a percentage, such as slower=20%"),
    }
}
