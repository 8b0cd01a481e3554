//! Finds the smallest request with which a real provider fails as a recorded call did.
//!
//! `search` decides what to try and knows no provider. `tester` judges each try, and `trial` carries one out.

pub mod configuration;
mod existing;
mod interrupts;
pub mod ledger;
mod naming;
mod needs;
mod place;
pub mod report;
mod requests;
mod search;
mod setting;
pub mod subject;
mod tester;
mod trial;

use std::io;
use std::path::{Path, PathBuf};

use analysis::model::{Call, Run};
use analysis::recording::Recording;
use facts::journal::Home;
use facts::protocol::schema::{self, Schemas};
use facts::protocol::value::Value;
use facts::recording_file::RecordingError;
use os::clock::Micros;
use os::signal::Signal;
use proxy::provider::StartError;

use crate::messages::say;
use crate::replay::connection::Connection;
use crate::replay::secrets::CallMask;
use existing::Existing;
use ledger::Ledger;
use needs::Need;
use search::Search;
use setting::Setting;
use subject::Subject;
use tester::Tester;
use trial::Trial;

pub struct Job<'a> {
    pub run: &'a Run,
    pub folder: &'a Path,
    pub call: &'a Call,
    pub binary: &'a Path,
    pub is_bundle: bool,
    pub mask: &'a CallMask<'a>,
    pub home: &'a Home,
    /// For each answer.
    pub timeout: Option<Micros>,
}

#[derive(Debug, thiserror::Error)]
pub enum ShrinkError {
    #[error("{call} cannot be shrunk: {reason}")]
    Refused { call: String, reason: String },
    #[error(transparent)]
    Recording(#[from] RecordingError),
    #[error("{}", .0.to_failure().message)]
    Start(#[from] StartError),
    #[error("cannot write {}, and nothing is created that is not listed there first", path.display())]
    Ledger { path: PathBuf, source: io::Error },
    #[error("cannot set up the provider's scratch folder; check TMPDIR")]
    Io(#[from] io::Error),
}

impl ShrinkError {
    fn refused(call: &Call, reason: impl Into<String>) -> Self {
        Self::Refused { call: format!("{} ({})", call.id, call.title()), reason: reason.into() }
    }
}

/// Why a search ended early.
#[derive(Debug)]
pub enum Stop {
    Interrupted(Signal),
    TooManyTries,
    /// An object could not be destroyed, or was one that had been there before.
    Leftover,
    Trouble(ShrinkError),
}

#[derive(Debug)]
pub enum Conclusion {
    Shrunk,
    /// The recorded request itself did not fail so each time.
    DoesNotRepeat,
    /// A smaller request failed once, and not when it was sent again, or the other way round.
    Unsteady,
    NotTheRequest,
    Stopped(Stop),
}

pub struct Shrunk<'a> {
    pub subject: Subject<'a>,
    pub conclusion: Conclusion,
    /// The smallest value that has failed the same way. Absent if none has.
    pub smallest: Option<Value>,
    pub needs: Vec<Need>,
    pub tries: usize,
    /// What came of the last one, in words.
    pub last_try: String,
    pub ledger: Ledger,
    /// The rules that were injected into each try.
    pub faults: Vec<String>,
}

impl Shrunk<'_> {
    /// Whether there is a request that is worth showing as the failure's cause.
    pub fn has_request(&self) -> bool {
        self.smallest.is_some() && matches!(self.conclusion, Conclusion::Shrunk | Conclusion::Stopped(_))
    }
}

pub fn shrink<'a>(job: &Job<'a>) -> Result<Shrunk<'a>, ShrinkError> {
    let provider = &job.run.launch_of(job.call).start.provider;
    let recording = Recording::read(job.folder, job.run, |call| job.run.launch_of(call).start.provider == *provider)?;
    let setting = Setting::prepare(job)?;
    let runtime = os::threads::runtime()?;
    let (schemas, needs_schema_call) = runtime.block_on(read_schemas(job, &setting))?;
    let subject = Subject::read(job, &recording, &schemas)?;
    let existing = Existing::find(job, &recording, &subject, &setting)?;
    if let Some(conflict) = existing.conflict_of_recorded() {
        return Err(ShrinkError::refused(job.call, conflict));
    }

    let mut ledger = Ledger::new(job);
    say(format!("shrinking {} {}, which failed with: {}", job.call.id, job.call.title(), subject.failure));
    if job.is_bundle {
        say(
            "a bundle's strings are stand-ins unless its author kept them with --keep, and the tries send them as they are",
        );
    }
    if subject.creates() {
        say(format!("what a try creates is destroyed at once, and is listed in {} until then", ledger.path.display()));
    }
    let trial = Trial::new(job, &subject, &setting, &existing, needs_schema_call);
    let mut tester = Tester::new(&runtime, trial, &mut ledger, job.is_bundle)?;
    let mut search = Search::new(&subject.shape, subject.value.clone(), subject.caution(), &mut tester);
    let conclusion = search.run(subject.failure.may_lie_outside());
    let needs = search.needs();
    let smallest = search.into_smallest();
    let (tries, last_try) = tester.finish();
    let faults = setting.with_faults.faults.iter().map(|rule| rule.text.clone()).collect();
    Ok(Shrunk { subject, conclusion, smallest, needs, tries, last_try, ledger, faults })
}

/// Also says whether each process of this provider must be asked for them before it works.
async fn read_schemas(job: &Job<'_>, setting: &Setting) -> Result<(Schemas, bool), StartError> {
    let connection = Connection::start(job.binary, &setting.without_faults).await?;
    let message = connection.schema().await;
    let schemas = Schemas::read(&message, connection.protocol);
    connection.close().await;
    Ok((schemas, !schema::is_optional(&message)))
}
