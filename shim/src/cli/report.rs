//! `tfshim report`.

use std::io::IsTerminal as _;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use analysis::findings::{self, Level};
use analysis::report;
use journal::ids::RunId;
use os::exit::Exit;
use os::files;

use super::{CliError, Context, gate, output};
use crate::messages::say;

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(help = super::RUN_HELP)]
    run: Option<String>,
    /// How to print it [default: html with --open; otherwise by the ending of --output, or text]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Open the HTML page in a browser
    #[arg(long)]
    open: bool,
    /// Write to this file instead of standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Exit with 1 if there is a finding of this severity or worse. With no RUN, judge the newest plan, apply or failure
    /// that was started in this directory
    #[arg(long, value_enum, value_name = "SEVERITY")]
    fail_on: Option<FailOn>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FailOn {
    Error,
    Warning,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Markdown,
    /// One file, with a timeline
    Html,
}

pub fn run(context: &Context, arguments: &Arguments) -> Result<Exit, CliError> {
    let format = arguments.format.unwrap_or_else(|| implied_format(arguments));
    if arguments.open && format != Format::Html {
        return Err(CliError::Usage("--open needs --format html".into()));
    }
    let opened = match (&arguments.run, arguments.fail_on) {
        (None, Some(_)) => gate::open_run_to_judge(context)?,
        (run, _) => context.open(run.as_deref())?,
    };
    let run = opened.run;
    let path = arguments.output.as_deref();
    let findings = findings::of(&run);
    match format {
        Format::Text => output::write_styled(path, &report::terminal::report(&run, &findings))?,
        Format::Json => output::write_json(path, &report::json::Report::of(&run, &findings))?,
        Format::Markdown => output::write_styled(path, &report::markdown::report(&run, &findings))?,
        Format::Html => {
            // A page is of no use on a terminal.
            let needs_file = path.is_none() && (arguments.open || std::io::stdout().is_terminal());
            let kept = if needs_file { Some(place_for_page(context, &run.id)?) } else { None };
            let page = path.or(kept.as_deref());
            output::write(page, |out| report::html::write(&run, &findings, out))?;
            if let Some(kept) = &kept {
                say(format!("the page is {}", kept.display()));
            }
            if let Some(page) = page
                && arguments.open
            {
                open(page);
            }
        }
    }
    let threshold = arguments.fail_on.map(|level| match level {
        FailOn::Error => Level::Error,
        FailOn::Warning => Level::Warning,
    });
    Ok(Exit::code(findings.iter().any(|finding| Some(finding.level) <= threshold).into()))
}

fn implied_format(arguments: &Arguments) -> Format {
    if arguments.open {
        return Format::Html;
    }
    match arguments.output.as_ref().and_then(|path| path.extension()?.to_str()) {
        Some("html") => Format::Html,
        Some("json") => Format::Json,
        Some("md") => Format::Markdown,
        _ => Format::Text,
    }
}

fn place_for_page(context: &Context, run: &RunId) -> Result<PathBuf, CliError> {
    const KEPT_BYTES: u64 = 64 * 1024 * 1024;
    let folder = context.home()?.cache("pages");
    // If the folder cannot be made, writing the page says so.
    let _ = files::ensure_folder(&folder);
    files::trim_cache(&folder, KEPT_BYTES);
    Ok(folder.join(format!("{run}.html")))
}

fn open(page: &Path) {
    let opener = os::platform::OPENER;
    let started = std::path::absolute(page).and_then(|page| {
        Command::new(opener).arg(page).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
    });
    if let Err(error) = started {
        say(format!("cannot run {opener} ({}); open {} in a browser", error.kind(), page.display()));
    }
}
