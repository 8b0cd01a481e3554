//! One try: a new process of the provider, and the calls that lead up to the one that failed.

use std::cell::Cell;
use std::path::Path;
use std::time::Duration;

use protocol::Rpc;
use protocol::editable::EditableMessage;
use protocol::message::Side;
use protocol::rpc::Carries;
use protocol::value::Value;
use proxy::provider::{Network, StandaloneSettings, StartError};

use super::failed_call::FailedCall;
use super::ledger::Ledger;
use super::mode::Mode;
use super::setting::Setting;
use super::{Job, ShrinkError, requests};
use crate::replay::failure::Failure;
use crate::replay::running_provider::{Answer, Obstacle, RunningProvider};
use crate::replay::secrets::CallMask;

const USUAL_TIMEOUT: Duration = Duration::from_secs(120);
/// For a call that hung, where each failing try takes all of it.
const HANG_TIMEOUT: Duration = Duration::from_secs(15);
/// A create or a delete that is cut off leaves an object behind.
const CHANGE_TIMEOUT: Duration = Duration::from_secs(60 * 60);

/// The first call that failed.
pub struct Failed {
    pub rpc: Rpc,
    pub failure: Failure,
}

pub struct Trial<'a> {
    pub subject: &'a FailedCall<'a>,
    pub setting: &'a Setting,
    /// Off for a recorded request that this build's validation refuses, as it may a bundle's stand-ins.
    pub validates: bool,
    /// From when a real create is sent until its object is destroyed.
    pub has_object: Cell<bool>,
    binary: &'a Path,
    mask: &'a CallMask<'a>,
    needs_schema_call: bool,
    timeout: Option<Duration>,
}

impl<'a> Trial<'a> {
    pub fn new(job: &Job<'a>, subject: &'a FailedCall<'a>, setting: &'a Setting, needs_schema_call: bool) -> Self {
        Self {
            subject,
            setting,
            validates: true,
            has_object: Cell::new(false),
            binary: job.binary,
            mask: job.mask,
            needs_schema_call,
            timeout: job.timeout.map(Duration::from_micros),
        }
    }

    pub fn creates_for_real(&self) -> bool {
        self.subject.creates() && self.setting.mode == Mode::Throwaway
    }

    /// Each try has a process of its own, so that none is affected by what an earlier one left in memory.
    pub async fn run(&self, number: usize, value: &Value, ledger: &mut Ledger) -> Result<Option<Failed>, ShrinkError> {
        if let Network::Recorded(api) = &self.setting.restrained.network {
            api.rewind();
            api.begin_call(self.subject.call.id);
        }
        let provider = match self.start(&self.setting.restrained).await {
            Err(StartError::StartedAProgram) => {
                return Ok(Some(Failed {
                    rpc: Rpc::GetProviderSchema,
                    failure: Failure::Obstructed(Obstacle::Program),
                }));
            }
            started => started?,
        };
        let result = match self.lead_up(&provider, value).await {
            Ok(body) if self.creates_for_real() => self.create(&provider, body, number, value, ledger).await,
            Ok(body) => Ok(self.ask(&provider, self.subject.call.rpc, body).await.err()),
            Err(failed) => Ok(Some(failed)),
        };
        provider.close().await;
        result
    }

    async fn start(&self, settings: &StandaloneSettings) -> Result<RunningProvider, StartError> {
        let mut provider = RunningProvider::start(self.binary, settings).await?;
        self.subject.failure.words().clone_into(&mut provider.recorded_error);
        if self.needs_schema_call {
            provider.schema().await;
        }
        Ok(provider)
    }

    /// Makes the calls that Terraform would make first, and gives the request of the one that failed.
    async fn lead_up(&self, provider: &RunningProvider, value: &Value) -> Result<Vec<u8>, Failed> {
        let subject = self.subject;
        if subject.call.rpc.reaches_outside() && subject.call.rpc.carries() != Carries::ProviderConfig {
            self.configure(provider).await?;
        }
        self.setting.gate.begin_call();
        if let Some((rpc, body)) = requests::validation(subject, value).filter(|_| self.validates) {
            self.ask(provider, rpc, body).await?;
        }
        if !subject.creates() {
            return Ok(requests::changed(subject, value).to_body());
        }
        let rpc = Rpc::PlanResourceChange;
        let plan = self.ask(provider, rpc, requests::plan_of_create(subject, value).unwrap_or_default()).await?;
        let unreadable = || Failed { rpc, failure: Failure::Error("its plan cannot be read".into()) };
        Ok(requests::create(subject, value, &plan.ok_or_else(unreadable)?))
    }

    async fn configure(&self, provider: &RunningProvider) -> Result<(), Failed> {
        let Some(body) = &self.subject.configure else { return Ok(()) };
        self.ask(provider, Rpc::ConfigureProvider, body.clone()).await.map(drop)
    }

    async fn ask(
        &self,
        provider: &RunningProvider,
        rpc: Rpc,
        body: Vec<u8>,
    ) -> Result<Option<EditableMessage>, Failed> {
        let answer = provider.ask(rpc, body, self.timeout_of(rpc)).await;
        match Failure::of_answer(rpc, &answer, self.mask) {
            Some(failure) => Err(Failed { rpc, failure }),
            None => Ok(response(rpc, &answer)),
        }
    }

    fn timeout_of(&self, rpc: Rpc) -> Duration {
        self.timeout.unwrap_or(match self.subject.failure {
            _ if rpc.changes_things() && self.creates_for_real() => CHANGE_TIMEOUT,
            Failure::Hang if rpc == self.subject.call.rpc => HANG_TIMEOUT,
            _ => USUAL_TIMEOUT,
        })
    }

    async fn create(
        &self,
        provider: &RunningProvider,
        body: Vec<u8>,
        number: usize,
        config: &Value,
        ledger: &mut Ledger,
    ) -> Result<Option<Failed>, ShrinkError> {
        let rpc = Rpc::ApplyResourceChange;
        ledger.begin(number, self.subject, config, self.mask)?;
        self.has_object.set(true);
        let answer = provider.ask(rpc, body, self.timeout_of(rpc)).await;
        let failure = Failure::of_answer(rpc, &answer, self.mask);
        // A create that fails halfway gives its object too.
        let created = response(rpc, &answer).and_then(|it| Some((it.value("new_state").filter(Value::is_map)?, it)));
        match (created, &failure) {
            (Some((state, response)), _) => {
                // The object is destroyed even if the list cannot be written.
                let noted = ledger.note_created(self.subject, &state);
                match self.destroy(requests::delete(self.subject, &response, &state)).await {
                    Ok(()) => ledger.strike()?,
                    Err(reason) => ledger.note_error(reason)?,
                }
                noted?;
            }
            (None, Some(failure)) if !failure.leaves_outcome_open() => ledger.strike()?,
            (None, Some(failure)) => ledger.note_error(failure.to_string())?,
            (None, None) => ledger.note_error("the provider gave no object".to_owned())?,
        }
        self.has_object.set(false);
        Ok(failure.map(|failure| Failed { rpc, failure }))
    }

    /// By a process that no fault is injected into, and that the create cannot have upset.
    async fn destroy(&self, body: Vec<u8>) -> Result<(), String> {
        let provider = self.start(&self.setting.plain).await.map_err(|error| error.to_failure().message)?;
        let deletion = async {
            self.configure(&provider).await?;
            self.ask(&provider, Rpc::ApplyResourceChange, body).await
        };
        let result = deletion.await;
        provider.close().await;
        result.map(drop).map_err(|failed| failed.failure.to_string())
    }
}

fn response(rpc: Rpc, answer: &Answer) -> Option<EditableMessage> {
    let Answer::Reply(reply) = answer else { return None };
    EditableMessage::read(rpc, Side::Response, &reply.body)
}
