//! `tfshim calls`.

use std::io::{self, IsTerminal as _, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use analysis::model::{Call, Run, RunReader};
use analysis::report::call_lines::{self, Filter, Listed};
use analysis::report::json;
use journal::ReadError;
use os::clock::{self, MILLISECOND, Micros, Timestamp};
use text::escaped_json;

use super::{CliError, Context, RUN_HELP, output, show};
use crate::messages::say;

const LOOK_EVERY: Duration = Duration::from_millis(100);
/// The lines of the CLI's log that name a call reach the journal a moment after the call does.
const TIME_TO_BE_NAMED: Micros = 300 * MILLISECOND;

const EXAMPLES: &str = "\
Examples:
  tfshim calls --follow
  tfshim calls --address 'module.db.*' --rpc 'Apply*'
  tfshim calls --failed --format json";

#[derive(clap::Args)]
#[command(before_help = EXAMPLES)]
pub struct Arguments {
    #[arg(help = RUN_HELP)]
    run: Option<String>,
    /// Go on listing calls as they begin and end, until the run is over
    #[arg(long, short)]
    follow: bool,
    /// Only calls for resources or blocks that match this, with * for any text
    #[arg(long, value_name = "GLOB")]
    address: Option<String>,
    /// Only calls whose name matches this, such as 'Read*'
    #[arg(long, value_name = "GLOB")]
    rpc: Option<String>,
    /// Only calls that failed
    #[arg(long)]
    failed: bool,
    /// JSON has one call of the JSON report on each line
    #[arg(long, value_enum, default_value_t)]
    format: output::Format,
}

#[derive(Clone, Copy, PartialEq)]
enum Layout {
    Terminal,
    Pipe,
    Json,
}

struct Listing {
    layout: Layout,
    filter: Filter,
    lines: usize,
}

pub fn run(context: &Context, arguments: &Arguments) -> Result<(), CliError> {
    let opened = context.open(arguments.run.as_deref())?;
    let layout = match arguments.format {
        output::Format::Json => Layout::Json,
        output::Format::Text if io::stdout().is_terminal() => Layout::Terminal,
        output::Format::Text => Layout::Pipe,
    };
    let Arguments { address, rpc, failed, .. } = arguments;
    let filter = Filter::new(address.as_deref(), rpc.as_deref(), *failed, layout == Layout::Json);
    let mut listing = Listing { layout, filter, lines: 0 };
    let mut followed = Ok(());
    output::write(None, |out| {
        if arguments.follow && is_going_on(&opened.run) {
            followed = listing.follow(&opened.folder, out)?;
            return Ok(());
        }
        let mut calls: Vec<_> = opened.run.calls.iter().filter(|call| listing.filter.passes(call)).collect();
        calls.sort_by_key(|call| call.from);
        listing.write(&opened.run, &calls, out)
    })?;
    followed?;
    if listing.lines == 0 {
        let hint = address.as_ref().map(|typed| show::hint_for(&opened.run, typed.trim_matches('*')));
        say(format!("run {} has no such call{}", opened.run.id, hint.flatten().unwrap_or_default()));
    }
    Ok(())
}

fn is_going_on(run: &Run) -> bool {
    run.life.live || run.commands.iter().any(|command| command.life.live)
}

impl Listing {
    fn follow(&mut self, folder: &Path, out: &mut dyn Write) -> io::Result<Result<(), ReadError>> {
        let mut reader = RunReader::new(folder);
        let mut listed = Listed::default();
        loop {
            let began = Instant::now();
            match reader.catch_up() {
                Ok(run) if is_going_on(run) => {}
                Ok(_) => break,
                Err(error) => return Ok(Err(error)),
            }
            let run = reader.connected();
            self.write(run, &listed.news(run, &self.filter, clock::now() - TIME_TO_BE_NAMED), out)?;
            // To watch a long run must not take a core from it.
            std::thread::sleep(LOOK_EVERY.max(began.elapsed() * 5));
        }
        match reader.finish() {
            Ok(run) => self.write(&run, &listed.news(&run, &self.filter, Timestamp::MAX), out).map(Ok),
            Err(error) => Ok(Err(error)),
        }
    }

    fn write(&mut self, run: &Run, calls: &[&Call], out: &mut dyn Write) -> io::Result<()> {
        for call in calls {
            self.lines += 1;
            match self.layout {
                Layout::Json => escaped_json::write(&mut *out, &json::call(run, call))?,
                Layout::Pipe => out.write_all(call_lines::for_pipe(run, call).as_bytes())?,
                Layout::Terminal => {
                    if self.lines == 1 {
                        writeln!(out, "{}", output::as_wanted(&call_lines::heading()))?;
                    }
                    write!(out, "{}", output::as_wanted(&call_lines::for_terminal(run, call)))?;
                }
            }
            out.write_all(b"\n")?;
        }
        out.flush()
    }
}
