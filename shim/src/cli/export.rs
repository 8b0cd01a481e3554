//! `tfshim export`.

use std::io::{IsTerminal as _, Write as _};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use analysis::model::Run;
use export::batch::batches;
use export::collector::Collector;
use export::destination::{Configured, Destination};
use export::spans::Builder;
use export::tree::Tree;
use export::{ExportError, files};
use os::threads;

use super::{CliError, Context, output};
use crate::messages::say;

/// Together their pauses come to about 4 s.
const RETRIES: usize = 6;

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(help = super::RUN_HELP)]
    run: Option<String>,
    /// Write the trace in this format instead of sending it
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Write to this file instead of standard output
    #[arg(long, short, value_name = "FILE", requires = "format")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    OtlpJson,
    /// For the upload button of Jaeger's UI
    JaegerJson,
}

pub fn run(context: &Context, arguments: &Arguments) -> Result<(), CliError> {
    let opened = context.open(arguments.run.as_deref())?;
    let run = opened.run;
    let Some(format) = arguments.format else { return send(&run) };
    let mut counter = SpanCounter::new(&run);
    Ok(output::write(arguments.output.as_deref(), |out| match format {
        Format::OtlpJson => files::write_otlp(&run, out, |spans| counter.add(spans)),
        Format::JaegerJson => files::write_jaeger(&run, out, |spans| counter.add(spans)),
    })?)
}

fn send(run: &Run) -> Result<(), CliError> {
    let Configured { destinations, warnings } = Configured::read();
    warnings.into_iter().for_each(say);
    if destinations.is_empty() {
        return Err(CliError::NoCollector);
    }
    let runtime = threads::runtime().map_err(CliError::Runtime)?;
    for destination in destinations {
        let spans = runtime.block_on(send_to(run, &destination))?;
        say(format!("sent {spans} spans of trace {} to {destination}", run.start.trace_id.0));
    }
    Ok(())
}

/// Gives the number of spans.
async fn send_to(run: &Run, destination: &Destination) -> Result<usize, CliError> {
    let failed = |failure| CliError::Send { destination: destination.to_string(), failure };
    let collector = Collector::new(destination).map_err(failed)?;
    let mut counter = SpanCounter::new(run);
    let mut rejected = 0;
    let mut last_reason = None;
    let builder = Builder::new(Tree::of(run));
    for batch in batches(&builder, builder.tree.parts()) {
        match collector.send(&batch, RETRIES).await {
            Ok(()) => {}
            Err(error @ ExportError::Rejected { spans, .. }) => {
                rejected += spans.min(batch.spans.len());
                last_reason = Some(error.reason());
            }
            Err(failure) => return Err(failed(failure)),
        }
        counter.add(batch.spans.len());
    }
    match last_reason {
        Some(reason) => {
            Err(CliError::Rejected { rejected, total: counter.done, destination: destination.to_string(), reason })
        }
        None => Ok(counter.done),
    }
}

/// Silent for a short export. On a terminal it keeps to one line.
struct SpanCounter {
    done: usize,
    total: usize,
    next_word: Instant,
    on_screen: bool,
}

impl SpanCounter {
    fn new(run: &Run) -> Self {
        Self {
            done: 0,
            total: Tree::without_critical_path(run).parts().count(),
            next_word: Instant::now() + Duration::from_secs(1),
            on_screen: false,
        }
    }

    fn add(&mut self, spans: usize) {
        self.done += spans;
        if Instant::now() >= self.next_word {
            self.on_screen = std::io::stderr().is_terminal();
            let (end, pause) = if self.on_screen { ('\r', 100) } else { ('\n', 5000) };
            let _ = write!(std::io::stderr(), "tfshim: {} of {} spans{end}", self.done, self.total);
            self.next_word = Instant::now() + Duration::from_millis(pause);
        }
    }
}

impl Drop for SpanCounter {
    fn drop(&mut self) {
        if self.on_screen {
            let _ = write!(std::io::stderr(), "\x1b[K");
        }
    }
}
