//! Finds the smallest request with which a real provider fails as a recorded call did.
//!
//! `search` decides what to try and knows no provider. `tester` judges each try, and `trial` carries one out.
//! `mode` and `clearance` say how far a try may reach, and `request_gate` holds it to that.

mod account;
mod clearance;
mod conclusion;
pub mod configuration;
pub mod failed_call;
mod interrupts;
mod job;
pub mod ledger;
pub mod mode;
mod naming;
mod needs;
mod outside_files;
mod place;
pub mod report;
mod request_gate;
mod requests;
mod search;
mod setting;
mod tester;
mod trial;
mod variation;

use analysis::recording::Recording;
pub use conclusion::{Conclusion, Stop};
use failed_call::FailedCall;
pub use job::{Job, ShrinkError};
use ledger::Ledger;
use mode::{Consent, Mode};
use needs::Need;
use os::confinement::Confinement;
use protocol::schema::{self, Schemas};
use protocol::value::Value;
use proxy::provider::StartError;
use search::Search;
use setting::{Setting, Workplace};
use tester::Tester;
use trial::Trial;

use crate::replay::permission::POWERS_OF_A_BUNDLE;
use crate::replay::running_provider::RunningProvider;

pub struct Shrunk<'a> {
    pub subject: FailedCall<'a>,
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
    /// With `--throwaway-account`, that is.
    pub could_reach_further: bool,
}

impl Shrunk<'_> {
    /// Whether there is a request that is worth showing as the failure's cause.
    pub fn has_request(&self) -> bool {
        self.smallest.is_some() && matches!(self.conclusion, Conclusion::Shrunk | Conclusion::Stopped(_))
    }
}

pub fn shrink<'a>(job: &Job<'a>) -> Result<Shrunk<'a>, ShrinkError> {
    let refuse = |reason| ShrinkError::refused(job.call, reason);
    let modes = mode::choose(job.call, job.is_bundle, job.consent, Confinement::check).map_err(refuse)?;
    let provider = &job.run.launch_of(job.call).start.provider;
    let recording = Recording::read(job.folder, job.run, |call| job.run.launch_of(call).start.provider == *provider)?;
    let workplace = Workplace::prepare(job)?;
    let mut settings: Vec<_> = modes.iter().map(|&it| Setting::new(job, it, &workplace)).collect::<Result<_, _>>()?;
    let runtime = os::threads::runtime()?;
    // The last is the freest.
    let (schemas, needs_schema_call) = runtime.block_on(read_schemas(job, &settings[settings.len() - 1]))?;
    let subject = FailedCall::read(job, &recording, &schemas)?;
    if !job.is_bundle && job.call.rpc.reaches_outside() {
        account::check(job, &subject, &workplace)?;
    }
    if subject.long_strings_of_data_source().is_empty() {
        settings.retain(|setting| setting.mode != Mode::FillerOnly);
    }
    let Some((first, others)) = settings.split_first() else {
        return Err(refuse(mode::needs_throwaway(job.call, "the provider cannot be shut in on this system")));
    };
    let trial = Trial::new(job, &subject, first, needs_schema_call);
    if trial.creates_for_real()
        && let Some(danger) = subject.risk_of_leftovers().or_else(|| outside_files::in_recorded(&subject, &workplace))
    {
        return Err(refuse(danger));
    }

    let mut ledger = Ledger::new(job);
    announce(job, &trial, &ledger);
    let mut tester = Tester::new(&runtime, trial, others, &workplace, &mut ledger, job)?;
    let mut search = Search::new(&subject.shape, subject.value.clone(), subject.caution(first.mode), &mut tester);
    let conclusion = match search.run(subject.failure.may_lie_outside()) {
        Conclusion::Stopped(Stop::Trouble(refusal @ ShrinkError::Refused { .. })) => return Err(refusal),
        conclusion => conclusion,
    };
    let needs = search.needs();
    let smallest = search.into_smallest();
    let (tries, last_try) = tester.finish();
    let faults = first.restrained.faults.iter().map(|rule| rule.text.clone()).collect();
    let could_reach_further = !job.is_bundle && !matches!(first.mode, Mode::Throwaway | Mode::CannotAct);
    Ok(Shrunk { subject, conclusion, smallest, needs, tries, last_try, ledger, faults, could_reach_further })
}

fn announce(job: &Job, trial: &Trial, ledger: &Ledger) {
    let say = job.say;
    say(format!("shrinking {} {}, which failed with: {}", job.call.id, job.call.title(), trial.subject.failure));
    if job.is_bundle {
        say("a bundle's strings are stand-ins, unless its author kept them with --keep".into());
    }
    match trial.setting.mode {
        Mode::Offline(_) => say("the provider is shut in with the recording, so no try can change anything".into()),
        Mode::Throwaway if job.is_bundle => say(format!("the provider cannot be shut in, so {POWERS_OF_A_BUNDLE}")),
        _ => {}
    }
    if trial.creates_for_real() {
        say(format!("what a try creates is destroyed at once, and is listed in {} until then", ledger.path.display()));
    }
}

/// Also says whether each process of this provider must be asked for them before it works.
async fn read_schemas(job: &Job<'_>, setting: &Setting) -> Result<(Schemas, bool), StartError> {
    let connection = RunningProvider::start(job.binary, &setting.plain).await?;
    let message = connection.schema().await;
    let schemas = Schemas::read(&message, connection.protocol);
    connection.close().await;
    Ok((schemas, !schema::is_optional(&message)))
}
