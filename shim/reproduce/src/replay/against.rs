//! Sends a recording's requests to a real provider, with no Terraform, and compares its answers.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use analysis::model::{Call, Launch, Run};
use analysis::recording::Recording;
use journal::Outcome;
use journal::ids::CallId;
use os::clock::{self, Micros};
use os::confinement::Confinement;
use protocol::message::{self, FieldKind, MessageField, Side};
use protocol::rpc::Effect;
use protocol::schema::{Schemas, Shape};
use protocol::value::Value;
use protocol::{Rpc, codes, content, framing, value};
use proxy::provider::{Network, Provider, Reply, StandaloneSettings, StartError};
use serde::Serialize;
use text::units;

use super::failure::Failure;
use super::permission::{Permission, Permit};
use super::recipient::{Connected, Recipient};
use super::reproduction::Replayed;
use super::running_provider::{self, Answer, Obstacle, RunningProvider};
use super::secrets::{CallMask, RecordedSecrets};
use super::wording::Wording;

pub enum Target {
    Binary(PathBuf),
    /// One that is waiting in a debugger.
    Attached(Provider),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Agreement {
    Same,
    Different,
    Crashed,
    Skipped,
}

#[derive(Serialize)]
pub struct CallVerdict<'a> {
    pub call: CallId,
    pub rpc: &'a str,
    pub target: Option<&'a str>,
    pub result: Agreement,
    /// The attributes that differ.
    pub differences: Vec<String>,
    pub detail: Option<String>,
    pub crash: Option<String>,
    /// Under `--offline`, a sentence for each API request that had no match.
    pub unanswered: Vec<String>,
}

impl<'a> CallVerdict<'a> {
    fn new(call: &'a Call, result: Agreement, detail: Option<String>) -> Self {
        Self {
            call: call.id,
            rpc: call.rpc_name(),
            target: call.target(),
            result,
            differences: Vec::new(),
            detail,
            crash: None,
            unanswered: Vec::new(),
        }
    }
}

impl Agreement {
    fn same_if(is_same: bool) -> Self {
        if is_same { Self::Same } else { Self::Different }
    }
}

/// The replay of one launch.
pub struct LaunchReplay<'a, 'b> {
    pub run: &'a Run,
    pub launch: &'a Launch,
    pub recording: &'b Recording,
    pub secrets: &'b RecordedSecrets,
    pub target: &'b Target,
    pub settings: StandaloneSettings,
    pub permission: &'b Permission,
    /// Only this call is sent, after the provider's configuration.
    pub only: Option<&'a Call>,
    pub has_stand_ins: bool,
    /// For each call.
    pub timeout: Micros,
}

/// Both lists have an item for each call.
#[derive(Default)]
pub struct Results<'a> {
    pub verdicts: Vec<CallVerdict<'a>>,
    pub calls: Vec<Replayed>,
}

impl<'a> LaunchReplay<'a, '_> {
    pub async fn replay(&self, results: &mut Results<'a>) -> Result<(), StartError> {
        let mut usual = match self.permission.watches_reads(self.run) && matches!(self.target, Target::Binary(_)) {
            true => Recipient::that_only_reads(self.run, &self.settings, None),
            false => Recipient::new(self.settings.clone()),
        };
        let mut shut_in = Recipient::that_only_reads(self.run, &self.settings, Some(Confinement::ReadOnly));
        let mut configuration = None;
        for call in self.run.calls_of(self.launch).filter(|call| self.is_wanted(call)) {
            if let Some(obstacle) = usual.obstacle.as_ref().filter(|_| call.rpc.reaches_outside()) {
                self.skip(call, obstacle, results);
                continue;
            }
            let only_reads = self.permission.permit(call.rpc) == Permit::IfItOnlyReads;
            let recipient = if only_reads { &mut shut_in } else { &mut usual };
            let is_usable = self.replay_call(call, recipient, configuration, results).await?;
            if !is_usable && matches!(self.target, Target::Attached(_)) {
                break;
            }
            // A configuration that ended the provider is not given to the next one.
            if call.rpc == Rpc::ConfigureProvider && recipient.connected.is_some() && recipient.obstacle.is_none() {
                configuration.get_or_insert(call);
            }
        }
        for provider in [usual.connected, shut_in.connected].into_iter().flatten() {
            provider.connection.close().await;
        }
        Ok(())
    }

    /// Says whether the provider can take further calls.
    async fn replay_call(
        &self,
        call: &'a Call,
        recipient: &mut Recipient,
        configuration: Option<&Call>,
        results: &mut Results<'a>,
    ) -> Result<bool, StartError> {
        if let Some(reason) = self.reason_to_skip(call) {
            self.skip(call, reason, results);
            return Ok(true);
        }
        if recipient.connected.is_none() && (recipient.obstacle.is_none() || !call.rpc.reaches_outside()) {
            self.connect(recipient, configuration).await?;
        }
        let Some(mut provider) = recipient.connected.take() else {
            self.skip(call, recipient.obstacle.as_deref().unwrap_or_default(), results);
            return Ok(true);
        };
        let started = clock::now();
        let answer = self.send(recipient, &mut provider, call).await;
        match recipient.obstacle_to(&answer) {
            Some(obstacle) => {
                self.skip(call, &obstacle, results);
                if let Some(replayed) = results.calls.last_mut().filter(|_| self.permission.is_offline) {
                    replayed.now = Failure::of_answer(call.rpc, &answer, &self.secrets.for_call(self.run, call));
                }
            }
            None => self.judge(call, &answer, clock::now() - started, &provider.schemas, results),
        }
        if call.rpc == Rpc::ConfigureProvider {
            recipient.obstacle = self.obstacle_to_configuration(recipient, call, &answer);
        }
        match answer.leaves_provider_usable() {
            true => recipient.connected = Some(provider),
            false => provider.connection.close().await,
        }
        Ok(recipient.connected.is_some())
    }

    fn skip(&self, call: &'a Call, reason: &str, results: &mut Results<'a>) {
        results.verdicts.push(CallVerdict::new(call, Agreement::Skipped, Some(reason.to_owned())));
        results
            .calls
            .push(Replayed { obstacle: Some(format!("it was skipped, as {reason}")), ..self.as_recorded(call) });
    }

    fn is_wanted(&self, call: &Call) -> bool {
        match self.only {
            _ if matches!(call.rpc.effect(), Effect::Describes | Effect::Controls) => false,
            Some(only) => call.index == only.index || (call.rpc == Rpc::ConfigureProvider && call.from < only.from),
            None => true,
        }
    }

    fn reason_to_skip(&self, call: &Call) -> Option<&'static str> {
        let is_missing = framing::messages(self.recording.request(call)).next().is_none();
        self.permission.reason_to_skip(self.run, call).or(is_missing.then_some("its request is not in the recording"))
    }

    /// Leaves the recipient either connected or with an obstacle.
    async fn connect(&self, recipient: &mut Recipient, configuration: Option<&Call>) -> Result<(), StartError> {
        let connection = match self.target {
            Target::Binary(path) => RunningProvider::start(path, &recipient.settings).await,
            Target::Attached(provider) => RunningProvider::attach(provider).await,
        };
        // The other calls of the launch can still be sent.
        if !self.permission.is_offline && matches!(connection, Err(StartError::StartedAProgram)) {
            recipient.obstacle = Some(recipient.with_remedy(Obstacle::Program));
            return Ok(());
        }
        let connection = connection?;
        let schemas = Schemas::read(&connection.schema().await, connection.protocol);
        let mut provider = Connected { connection, schemas };
        if let Some(call) = configuration {
            let answer = self.send(recipient, &mut provider, call).await;
            recipient.obstacle = self.obstacle_to_configuration(recipient, call, &answer);
            if recipient.obstacle.is_some() {
                provider.connection.close().await;
                return Ok(());
            }
        }
        recipient.connected = Some(provider);
        Ok(())
    }

    /// Terraform sends such a provider nothing more, and it would crash on much.
    fn obstacle_to_configuration(&self, recipient: &Recipient, call: &Call, answer: &Answer) -> Option<String> {
        if let Some(obstacle) = recipient.obstacle_to(answer) {
            return Some(format!("to configure the provider, {obstacle}"));
        }
        let failure = Failure::of_answer(call.rpc, answer, &self.secrets.for_call(self.run, call));
        failure.map(|_| "the provider's configuration failed".to_owned())
    }

    async fn send(&self, recipient: &Recipient, provider: &mut Connected, call: &Call) -> Answer {
        let then = self.as_recorded(call).then;
        provider.connection.recorded_error = then.as_ref().map_or("", Failure::words).to_owned();
        if let Some(gate) = &recipient.gate {
            gate.begin_call(call.rpc == Rpc::ConfigureProvider);
        }
        if let Network::Recorded(api) = &self.settings.network {
            api.begin_call(call.id);
        }
        let body = running_provider::fitted_request(self.recording, call, &provider.schemas);
        provider.connection.ask_at(&call.method, body, Duration::from_micros(self.timeout)).await
    }

    fn as_recorded(&self, call: &Call) -> Replayed {
        Replayed {
            title: format!("{} {}", call.id, call.title()),
            rpc: call.rpc,
            then: Failure::of_recorded(self.run, self.recording, call, &self.secrets.for_call(self.run, call)),
            now: None,
            wording: Wording::new(self.has_stand_ins),
            obstacle: None,
            took_longer: false,
            quoted_attribute: None,
        }
    }

    fn judge(&self, call: &'a Call, answer: &Answer, took: Micros, schemas: &Schemas, results: &mut Results<'a>) {
        let mask = self.secrets.for_call(self.run, call);
        let unanswered = match &self.settings.network {
            Network::Recorded(api) => api.take_unanswered().iter().map(|sentence| mask.text(sentence)).collect(),
            _ => Vec::new(),
        };
        let now = Failure::of_answer(call.rpc, answer, &mask);
        let replayed = Replayed {
            quoted_attribute: now.as_ref().and_then(|failure| self.attribute_quoted_by(failure, call)),
            now,
            obstacle: self.missing_type(call, schemas).or(unanswered.first().cloned()),
            took_longer: took > call.duration(),
            ..self.as_recorded(call)
        };
        let detail = replayed.now.as_ref().map(Failure::to_string);
        let verdict = match answer {
            Answer::Reply(reply) => {
                let verdict = self.compare(call, reply, &mask);
                // Stand-ins make the words of one error differ.
                let is_same_error =
                    self.has_stand_ins && verdict.differences == ["diagnostics"] && replayed.repeated().is_some();
                if is_same_error { CallVerdict::new(call, Agreement::Same, None) } else { verdict }
            }
            Answer::Reset(abort) => CallVerdict::new(call, Agreement::same_if(call.abort() == Some(*abort)), detail),
            Answer::Obstructed(_) => CallVerdict::new(call, Agreement::Skipped, detail),
            Answer::Lost(_) => CallVerdict::new(call, Agreement::Crashed, detail),
            Answer::Ended { .. } => {
                let crash = if let Some(Failure::Crash(crash)) = &replayed.now { Some(crash.clone()) } else { None };
                CallVerdict { crash, ..CallVerdict::new(call, Agreement::Crashed, detail) }
            }
            Answer::Silence => {
                let never_answered = call.outcome == Outcome::Open || matches!(replayed.then, Some(Failure::Hang));
                let detail = format!("no answer within {}", units::duration(self.timeout));
                CallVerdict::new(call, Agreement::same_if(never_answered), Some(detail))
            }
        };
        results.verdicts.push(CallVerdict { unanswered, ..verdict });
        results.calls.push(replayed);
    }

    /// The error for an unknown type must not pass for a fix.
    fn missing_type(&self, call: &Call, schemas: &Schemas) -> Option<String> {
        let name = call.type_name()?;
        let was_there = self.recording.shapes(self.run, call).own != Shape::Unknown;
        (was_there && schemas.of(call.rpc, name) == Shape::Unknown).then(|| format!("this build has no {name}"))
    }

    /// It tells a bundle's author what to keep.
    fn attribute_quoted_by(&self, failure: &Failure, call: &Call) -> Option<String> {
        const SHORTEST_TELLING: usize = 4;
        if !self.has_stand_ins {
            return None;
        }
        let words = failure.to_string();
        let parts = self.recording.parts(self.run, call, Side::Request);
        let config = parts.iter().find(|part| part.label == "config")?;
        let is_quoted = |text: &str| text.len() >= SHORTEST_TELLING && words.contains(text);
        let leaves = value::leaves(&config.value, &config.shape, true);
        let quoted = leaves.into_iter().filter(|leaf| leaf.value.as_str().is_some_and(is_quoted));
        quoted.max_by_key(|leaf| leaf.bytes()).map(|leaf| leaf.path)
    }

    fn compare(&self, call: &'a Call, reply: &Reply, mask: &CallMask) -> CallVerdict<'a> {
        let now =
            comparable(message::parts(call.rpc, Side::Response, &reply.body, &self.recording.shapes(self.run, call)));
        let words = now.iter().find(|part| part.kind == FieldKind::Prose).and_then(|part| part.value.as_str());
        let says = words.map(|words| format!("it now says: {}", mask.text(words)));
        if call.grpc_status() != reply.status {
            let then = call.grpc_status().map_or("no answer".into(), codes::grpc_name);
            let status = reply.status.map_or("with no status".into(), codes::grpc_name);
            let now = says.unwrap_or_else(|| format!("it now answers {status}"));
            return CallVerdict::new(call, Agreement::Different, Some(format!("the recording has {then}; {now}")));
        }
        let then = comparable(self.recording.parts(self.run, call, Side::Response));
        let mut names = BTreeSet::new();
        for difference in content::differences(&then, &now) {
            let is_diagnostic = matches!(&*difference.path, "summary" | "detail" | "text");
            names.insert(if is_diagnostic { "diagnostics".to_owned() } else { difference.path });
        }
        if names.is_empty() {
            return CallVerdict::new(call, Agreement::Same, None);
        }
        let differences = Vec::from_iter(names);
        // A bundle's random text is not what the provider would work out, such as the Base64 of a body.
        if self.has_stand_ins && says.is_none() && outline_of(&then) == outline_of(&now) {
            let why = format!("apart from text that the bundle replaced, in {}", differences.join(", "));
            return CallVerdict::new(call, Agreement::Same, Some(why));
        }
        CallVerdict { differences, ..CallVerdict::new(call, Agreement::Different, says) }
    }
}

fn comparable(mut parts: Vec<MessageField>) -> Vec<MessageField> {
    parts.retain(|part| matches!(part.kind, FieldKind::Value | FieldKind::Prose) && part.label != "prepared_config");
    parts
}

fn outline_of(fields: &[MessageField]) -> Vec<(&str, Value)> {
    fields.iter().map(|field| (&*field.label, value::outline(&field.value, &field.shape))).collect()
}
