//! Sends a recording's requests to a real provider, with no Terraform, and compares its answers.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use analysis::model::{Call, Launch, Run};
use analysis::recording::Recording;
use facts::ids::{ApiSource, CallId};
use facts::protocol::message::{self, Kind, Part, Side};
use facts::protocol::rpc::Effect;
use facts::protocol::schema::{Schemas, Shape};
use facts::protocol::{Outcome, Rpc, content, framing, value};
use facts::{codes, units};
use os::clock::{self, Micros};
use proxy::provider::{Network, Provider, Reply, StandaloneSettings, StartError};
use serde::Serialize;

use super::connection::{self, Answer, Connection};
use super::failure::Failure;
use super::reproduction::Replayed;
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
pub struct Verdict<'a> {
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

impl<'a> Verdict<'a> {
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

/// Which of the calls that can change things are sent.
#[derive(Clone, Copy, PartialEq)]
pub enum Changes {
    None,
    /// Those that worked through an API, for a provider that can reach only the recording of it.
    ThroughRecordedApi,
    All,
}

/// The replay of one launch.
pub struct Comparison<'a, 'b> {
    pub run: &'a Run,
    pub launch: &'a Launch,
    pub recording: &'b Recording,
    pub secrets: &'b RecordedSecrets,
    pub target: &'b Target,
    pub settings: StandaloneSettings,
    pub changes: Changes,
    /// Only this call is sent, after the provider's configuration.
    pub only: Option<&'a Call>,
    pub has_stand_ins: bool,
    /// For each call.
    pub timeout: Micros,
}

/// Both lists have an item for each call.
#[derive(Default)]
pub struct Results<'a> {
    pub verdicts: Vec<Verdict<'a>>,
    pub calls: Vec<Replayed>,
}

struct Connected {
    connection: Connection,
    schemas: Schemas,
}

impl<'a> Comparison<'a, '_> {
    /// The launch gets a process of its own, and a new one after a crash.
    pub async fn replay(&self, results: &mut Results<'a>) -> Result<(), StartError> {
        let mut connected: Option<Connected> = None;
        let mut configuration = None;
        for call in self.run.calls_of(self.launch).filter(|call| self.is_wanted(call)) {
            if let Some(reason) = self.reason_to_skip(call) {
                results.verdicts.push(Verdict::new(call, Agreement::Skipped, Some(reason.to_owned())));
                results.calls.push(Replayed {
                    obstacle: Some(format!("it was skipped, as {reason}")),
                    ..self.as_recorded(call)
                });
                continue;
            }
            let provider = match connected.take() {
                Some(provider) => provider,
                None => self.connect(configuration).await?,
            };
            let started = clock::now();
            let answer = self.send(&provider, call).await;
            self.judge(call, &answer, clock::now().saturating_sub(started), &provider.schemas, results);
            if !answer.leaves_provider_usable() {
                provider.connection.close().await;
                if matches!(self.target, Target::Attached(_)) {
                    break;
                }
                continue;
            }
            connected = Some(provider);
            // A configuration that ended the provider is not given to the next one.
            if call.rpc == Rpc::ConfigureProvider {
                configuration.get_or_insert(call);
            }
        }
        if let Some(provider) = connected {
            provider.connection.close().await;
        }
        Ok(())
    }

    fn is_wanted(&self, call: &Call) -> bool {
        match self.only {
            _ if matches!(call.rpc.effect(), Effect::Describes | Effect::Controls) => false,
            Some(only) => call.index == only.index || (call.rpc == Rpc::ConfigureProvider && call.from < only.from),
            None => true,
        }
    }

    fn reason_to_skip(&self, call: &Call) -> Option<&'static str> {
        let is_allowed = match self.changes {
            Changes::None => false,
            Changes::ThroughRecordedApi => self.used_api(call),
            Changes::All => true,
        };
        if matches!(call.rpc.effect(), Effect::Changes | Effect::Leases) && !is_allowed {
            return Some("it can change infrastructure; --allow-changes sends it");
        }
        if framing::messages(self.recording.request(call)).next().is_none() {
            return Some("its request is not in the recording");
        }
        None
    }

    /// A call that did not may work on this machine's files, which no recording stands in for.
    fn used_api(&self, call: &Call) -> bool {
        self.run.api().any(|request| request.id.source == ApiSource::Proxy && request.may_belong_to(call))
    }

    async fn connect(&self, configuration: Option<&Call>) -> Result<Connected, StartError> {
        let connection = match self.target {
            Target::Binary(path) => Connection::start(path, &self.settings).await?,
            Target::Attached(provider) => Connection::attach(provider).await?,
        };
        let schemas = Schemas::read(&connection.schema().await, connection.protocol);
        let connected = Connected { connection, schemas };
        if let Some(call) = configuration {
            self.send(&connected, call).await;
        }
        Ok(connected)
    }

    async fn send(&self, provider: &Connected, call: &Call) -> Answer {
        if let Network::Recorded(api) = &self.settings.network {
            api.begin_call(call.id);
        }
        let body = connection::fitted_request(self.recording, call, &provider.schemas);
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
                if is_same_error { Verdict::new(call, Agreement::Same, None) } else { verdict }
            }
            Answer::Reset(abort) => Verdict::new(call, Agreement::same_if(call.abort() == Some(*abort)), detail),
            Answer::Lost(_) => Verdict::new(call, Agreement::Crashed, detail),
            Answer::Ended { .. } => {
                let crash = if let Some(Failure::Crash(crash)) = &replayed.now { Some(crash.clone()) } else { None };
                Verdict { crash, ..Verdict::new(call, Agreement::Crashed, detail) }
            }
            Answer::Silence => {
                let never_answered = call.outcome == Outcome::Open || matches!(replayed.then, Some(Failure::Hang));
                let detail = format!("no answer within {}", units::duration(self.timeout));
                Verdict::new(call, Agreement::same_if(never_answered), Some(detail))
            }
        };
        results.verdicts.push(Verdict { unanswered, ..verdict });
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
        leaves.into_iter().find(|leaf| leaf.value.as_str().is_some_and(is_quoted)).map(|leaf| leaf.path)
    }

    fn compare(&self, call: &'a Call, reply: &Reply, mask: &CallMask) -> Verdict<'a> {
        let now =
            comparable(message::parts(call.rpc, Side::Response, &reply.body, &self.recording.shapes(self.run, call)));
        let words = now.iter().find(|part| part.kind == Kind::Prose).and_then(|part| part.value.as_str());
        let says = words.map(|words| format!("it now says: {}", mask.text(words)));
        if call.grpc_status() != reply.status {
            let then = call.grpc_status().map_or("no answer".into(), codes::grpc_name);
            let status = reply.status.map_or("with no status".into(), codes::grpc_name);
            let now = says.unwrap_or_else(|| format!("it now answers {status}"));
            return Verdict::new(call, Agreement::Different, Some(format!("the recording has {then}; {now}")));
        }
        let then = comparable(self.recording.parts(self.run, call, Side::Response));
        let mut names = BTreeSet::new();
        for difference in content::differences(&then, &now) {
            let is_diagnostic = matches!(&*difference.path, "summary" | "detail" | "text");
            names.insert(if is_diagnostic { "diagnostics".to_owned() } else { difference.path });
        }
        if names.is_empty() {
            return Verdict::new(call, Agreement::Same, None);
        }
        Verdict { differences: names.into_iter().collect(), ..Verdict::new(call, Agreement::Different, says) }
    }
}

fn comparable(mut parts: Vec<Part>) -> Vec<Part> {
    parts.retain(|part| matches!(part.kind, Kind::Value | Kind::Prose) && part.label != "prepared_config");
    parts
}
