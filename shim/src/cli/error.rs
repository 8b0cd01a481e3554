//! Why a command could not do what was asked.

use std::path::PathBuf;

use ::export::ExportError;
use analysis::comparison::stored_report::ReportError;
use journal::{ReadError, StoreError};

use super::output;
use crate::session::install::InstallError;

#[derive(Debug, thiserror::Error)]
pub enum CliError {
    #[error("{0}")]
    Usage(String),
    /// A provider's binary is missing, or does not start.
    #[error("{0}")]
    CannotStart(String),
    #[error("no run was started in {0}, so there is none to judge; name one from `tfshim runs`")]
    NoRunHere(String),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error(transparent)]
    Install(#[from] InstallError),
    #[error(
        "no collector is set; set OTEL_EXPORTER_OTLP_ENDPOINT or OTEL_EXPORTER_ZIPKIN_ENDPOINT, or write a file with \
         --format"
    )]
    NoCollector,
    #[error("{rejected} of {total} spans did not reach {destination} ({reason})")]
    Rejected { rejected: usize, total: usize, destination: String, reason: String },
    #[error(
        "cannot send to {destination}: {}; check that the collector is up and speaks this protocol there",
        failure.reason()
    )]
    Send { destination: String, failure: ExportError },
    #[error("cannot start the runtime")]
    Runtime(#[source] std::io::Error),
    #[error("there is no bundle or JSON report at {}", .0.display())]
    NoReport(PathBuf),
    #[error("cannot read {}", path.display())]
    Unreadable { path: PathBuf, source: std::io::Error },
    #[error("{} has more than 1 GiB, which is the most that tfshim reads of a report", .0.display())]
    ReportTooLarge(PathBuf),
    #[error("cannot compare {}", path.display())]
    Report { path: PathBuf, source: ReportError },
    #[error(transparent)]
    Output(#[from] output::OutputError),
    #[error(transparent)]
    Recording(#[from] journal::recording_file::RecordingError),
    #[error(transparent)]
    ScratchCopy(#[from] reproduce::replay::scratch_copy::CopyError),
    #[error(transparent)]
    Shrink(#[from] reproduce::shrink::ShrinkError),
    #[error(transparent)]
    Recover(#[from] ::recover::RecoverError),
    #[error(transparent)]
    Spawn(#[from] os::supervise::SpawnError),
    #[error(transparent)]
    OpenBundle(#[from] reproduce::bundle::OpenError),
    #[error(transparent)]
    WriteBundle(#[from] reproduce::bundle::WriteError),
    #[error("cannot write to the run's folder; run this as the user who started the run")]
    AskLaunches(#[source] std::io::Error),
    #[error("cannot tell the working directory")]
    Directory(#[source] std::io::Error),
}

/// The exit status for anything that tfshim itself refuses or cannot do.
pub const TROUBLE: i32 = 2;
