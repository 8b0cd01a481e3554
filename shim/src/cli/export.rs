//! `tfshim export`.

use std::io::{IsTerminal as _, Write as _};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::{CliError, Context, output};
use crate::base::say;
use crate::export::collector::{Collector, ExportError, batches};
use crate::export::destination::{Destination, DestinationError};
use crate::export::live::send_with_retries;
use crate::export::{files, spans};
use crate::model::Run;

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
        "no collector is set; set OTEL_EXPORTER_OTLP_ENDPOINT or OTEL_EXPORTER_ZIPKIN_ENDPOINT, or write a file with --format"
    )]
    NoCollector,
    #[error(transparent)]
    Destination(#[from] DestinationError),
    #[error("cannot send to {destination}: {}; check that the collector is up and speaks this protocol there", failure.reason())]
    Send { destination: Destination, failure: ExportError },
    #[error("cannot start the runtime")]
    Runtime(#[from] std::io::Error),
}

pub fn run(context: &Context, arguments: &Arguments) -> Result<(), CliError> {
    let run = context.load(arguments.run.as_deref())?;
    let Some(format) = arguments.format else { return Ok(send(&run)?) };
    let mut progress = Progress::new(&run);
    Ok(output::write(arguments.output.as_deref(), |out| match format {
        Format::OtlpJson => files::write_otlp(&run, out, |spans| progress.add(spans)),
        Format::JaegerJson => files::write_jaeger(&run, out, |spans| progress.add(spans)),
    })?)
}

fn send(run: &Run) -> Result<(), Error> {
    let destinations = Some(Destination::configured()?).filter(|all| !all.is_empty()).ok_or(Error::NoCollector)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    for destination in destinations {
        let sending = async {
            let (mut collector, mut progress) = (Collector::new(&destination)?, Progress::new(run));
            for batch in batches(run, spans::parts(run)) {
                send_with_retries(&mut collector, &batch, |_| true).await?;
                progress.add(batch.spans.len());
            }
            Ok(progress.done)
        };
        match runtime.block_on(sending) {
            Ok(spans) => say(format!("sent {spans} spans of trace {} to {destination}", run.start.trace_id)),
            Err(failure) => return Err(Error::Send { destination, failure }),
        }
    }
    Ok(())
}

/// Silent for a short export. On a terminal it keeps to one line.
struct Progress {
    done: usize,
    total: usize,
    next_word: Instant,
    on_screen: bool,
}

impl Progress {
    fn new(run: &Run) -> Self {
        Self {
            done: 0,
            total: spans::parts(run).count(),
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

impl Drop for Progress {
    fn drop(&mut self) {
        if self.on_screen {
            let _ = write!(std::io::stderr(), "\x1b[K");
        }
    }
}
