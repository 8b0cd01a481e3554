//! `tfshim export`.

use std::io::{IsTerminal as _, Write as _};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use analysis::model::Run;
use export::batch::batches;
use export::collector::{Collector, ExportError};
use export::destination::{Configured, Destination};
use export::files;
use export::spans::Builder;
use export::tree::Tree;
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

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "no collector is set; set OTEL_EXPORTER_OTLP_ENDPOINT or OTEL_EXPORTER_ZIPKIN_ENDPOINT, or write a file with \
         --format"
    )]
    NoCollector,
    #[error("{rejected} of {total} spans did not reach {destination} ({reason})")]
    Rejected { rejected: usize, total: usize, destination: Destination, reason: String },
    #[error(
        "cannot send to {destination}: {}; check that the collector is up and speaks this protocol there",
        failure.reason()
    )]
    Send { destination: Destination, failure: ExportError },
    #[error("cannot start the runtime")]
    Runtime(#[from] std::io::Error),
}

pub fn run(context: &Context, arguments: &Arguments) -> Result<(), CliError> {
    let opened = context.open(arguments.run.as_deref())?;
    let run = opened.run;
    let Some(format) = arguments.format else { return Ok(send(&run)?) };
    let mut counter = SpanCounter::new(&run);
    Ok(output::write(arguments.output.as_deref(), |out| match format {
        Format::OtlpJson => files::write_otlp(&run, out, |spans| counter.add(spans)),
        Format::JaegerJson => files::write_jaeger(&run, out, |spans| counter.add(spans)),
    })?)
}

fn send(run: &Run) -> Result<(), Error> {
    let Configured { destinations, warnings } = Configured::read();
    warnings.into_iter().for_each(say);
    if destinations.is_empty() {
        return Err(Error::NoCollector);
    }
    let runtime = threads::runtime()?;
    for destination in destinations {
        let spans = runtime.block_on(send_to(run, &destination))?;
        say(format!("sent {spans} spans of trace {} to {destination}", run.start.trace_id.0));
    }
    Ok(())
}

/// Gives the number of spans.
async fn send_to(run: &Run, destination: &Destination) -> Result<usize, Error> {
    let failed = |failure| Error::Send { destination: destination.clone(), failure };
    let mut collector = Collector::new(destination, RETRIES).map_err(failed)?;
    let mut counter = SpanCounter::new(run);
    let mut rejected = 0;
    let mut last_reason = None;
    let builder = Builder::new(Tree::of(run));
    for batch in batches(&builder, builder.tree.parts()) {
        match collector.send(&batch).await {
            Ok(()) => {}
            Err(ExportError::Rejected { spans, reason }) => {
                rejected += spans.min(batch.spans.len());
                last_reason = Some(reason);
            }
            Err(failure) => return Err(failed(failure)),
        }
        counter.add(batch.spans.len());
    }
    match last_reason {
        Some(reason) => {
            Err(Error::Rejected { rejected, total: counter.done, destination: destination.clone(), reason })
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
