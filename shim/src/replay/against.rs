//! Sends a recording's requests to a real provider, with no Terraform, and compares its answers.

use std::path::PathBuf;
use std::time::Duration;

use analysis::findings::stack;
use analysis::model::{Call, Launch, Outcome, Run};
use analysis::recording::Recording;
use facts::event::{Abort, Party};
use facts::protocol::message::{self, Kind, Part, Shapes, Side};
use facts::protocol::schema::Schemas;
use facts::protocol::{self, content, framing, value};
use facts::{codes, units};
use http_body_util::BodyExt as _;
use os::clock::Micros;
use serde::Serialize;
use tower::ServiceExt as _;

use crate::plugin::provider::Provider;
use crate::plugin::start_error::StartError;
use crate::plugin::trial::StandaloneProvider;
use crate::relay::{Upstream, bodies};

/// For the process to be reaped and its last words read, once its connection has gone.
const DEATH_PATIENCE: Duration = Duration::from_secs(5);

pub enum Target {
    Binary(PathBuf),
    /// One that is waiting in a debugger.
    Attached(Provider),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Result {
    Same,
    Different,
    Crashed,
    Skipped,
}

#[derive(Serialize)]
pub struct Verdict<'a> {
    pub call: &'a str,
    pub rpc: &'a str,
    pub target: Option<&'a str>,
    pub result: Result,
    /// The attributes that differ.
    pub differences: Vec<String>,
    pub detail: Option<String>,
    pub crash: Option<String>,
}

pub struct Comparison<'a> {
    pub run: &'a Run,
    pub recording: &'a Recording,
    pub target: &'a Target,
    pub allow_changes: bool,
    /// For each call. A provider in a debugger has all the time that it wants.
    pub patience: Micros,
}

struct Connected {
    trial: Option<StandaloneProvider>,
    protocol: u32,
    upstream: Upstream,
    schemas: Schemas,
}

struct Answer {
    body: Vec<u8>,
    status: Option<u32>,
}

impl<'a> Comparison<'a> {
    /// Each recorded launch gets a process of its own, and a new one after a crash.
    pub async fn replay(
        &self,
        launch: &'a Launch,
        mut each: impl FnMut(Verdict<'a>),
    ) -> std::result::Result<(), StartError> {
        let (mut connected, mut configuration) = (None::<Connected>, None);
        for call in self.run.calls_of(launch).filter(|call| {
            !call.is_go_plugins() && !protocol::describes_provider(&call.rpc) && call.rpc != "StopProvider"
        }) {
            let verdict = |result, detail| Verdict {
                call: &call.id,
                rpc: &call.rpc,
                target: call.target(),
                result,
                differences: Vec::new(),
                detail,
                crash: None,
            };
            if let Some(reason) = self.reason_to_skip(call) {
                each(verdict(Result::Skipped, Some(reason.to_owned())));
                continue;
            }
            let provider = match connected.take() {
                Some(provider) => provider,
                None => self.connect(configuration).await?,
            };
            configuration = configuration.or((call.rpc == "ConfigureProvider").then_some(call));
            let patience = if provider.trial.is_some() { Duration::from_micros(self.patience) } else { Duration::MAX };
            let Ok(answer) = tokio::time::timeout(patience, self.send(&provider, call)).await else {
                let result = if call.outcome == Outcome::Open { Result::Same } else { Result::Different };
                each(verdict(result, Some(format!("no answer within {}", units::duration(self.patience)))));
                configuration = configuration.filter(|configured| configured.position != call.position);
                provider.stop().await;
                continue;
            };
            match answer {
                Ok(answer) => {
                    each(self.compare(call, &answer, verdict(Result::Same, None)));
                    connected = Some(provider);
                }
                Err(abort @ Abort::Reset { .. }) => {
                    each(verdict(
                        if call.abort() == Some(abort) { Result::Same } else { Result::Different },
                        Some(abort.to_string()),
                    ));
                    connected = Some(provider);
                }
                Err(abort) => {
                    let (detail, crash) = last_words(provider.trial, abort).await;
                    each(Verdict { crash, ..verdict(Result::Crashed, Some(detail)) });
                    configuration = configuration.filter(|configured| configured.position != call.position);
                    if matches!(self.target, Target::Attached(_)) {
                        break;
                    }
                }
            }
        }
        if let Some(provider) = connected {
            provider.stop().await;
        }
        Ok(())
    }

    fn reason_to_skip(&self, call: &Call) -> Option<&'static str> {
        // Opening an ephemeral resource can issue a credential, and closing one can revoke it.
        let changes = protocol::changes_things(&call.rpc)
            || protocol::Method::at(&call.method).is_none()
            || (call.rpc.contains("Ephemeral") && !call.rpc.starts_with("Validate"));
        if changes && !self.allow_changes {
            return Some("it can change infrastructure; --allow-changes sends it");
        }
        framing::messages(self.recording.request(call))
            .next()
            .is_none()
            .then_some("its request is not in the recording")
    }

    async fn connect(&self, configuration: Option<&Call>) -> std::result::Result<Connected, StartError> {
        let (trial, provider) = match self.target {
            Target::Binary(path) => StandaloneProvider::start(path)
                .await
                .map(|trial| (trial.provider.clone(), trial))
                .map(|(provider, trial)| (Some(trial), provider))?,
            Target::Attached(provider) => (None, provider.clone()),
        };
        let failed = |error| StartError::system("connect to the provider")(error);
        let socket = provider.dial().await.map_err(failed)?;
        let upstream = Upstream::connect(socket, Party::Provider, tokio::sync::mpsc::unbounded_channel().0)
            .await
            .map_err(|abort| failed(std::io::Error::other(abort)))?;
        let mut connected = Connected { trial, protocol: provider.protocol, upstream, schemas: Schemas::default() };
        let schema =
            connected.ask("GetProviderSchema", framing::frame(&[])).await.map(|answer| answer.body).unwrap_or_default();
        connected.schemas = Schemas::read(framing::messages(&schema).next().unwrap_or_default(), provider.protocol);
        if let Some(call) = configuration {
            let _ = self.send(&connected, call).await;
        }
        Ok(connected)
    }

    /// The values are fitted to this build's schema, or it would refuse them before its own code saw them.
    async fn send(&self, provider: &Connected, call: &Call) -> std::result::Result<Answer, Abort> {
        let (recorded, shapes) = (
            self.recording.request(call),
            Shapes::new(&provider.schemas, &call.rpc, call.subject.type_name.as_deref()),
        );
        let fit = |part: &mut Part| {
            if part.kind == Kind::Value && part.label != "raw_state" {
                value::conform(&mut part.value, &part.shape);
            }
        };
        provider
            .ask(
                &call.rpc,
                message::rewrite(&call.rpc, Side::Request, recorded, &shapes, false, fit)
                    .unwrap_or_else(|| recorded.to_vec()),
            )
            .await
    }

    fn compare(&self, call: &Call, answer: &Answer, mut verdict: Verdict<'a>) -> Verdict<'a> {
        let telling = |parts: Vec<Part>| {
            parts
                .into_iter()
                .filter(|part| matches!(part.kind, Kind::Value | Kind::Prose) && part.label != "prepared_config")
                .collect::<Vec<_>>()
        };
        let now =
            telling(message::parts(&call.rpc, Side::Response, &answer.body, &self.recording.shapes(self.run, call)));
        let says = now
            .iter()
            .find(|part| part.kind == Kind::Prose)
            .and_then(|part| part.value.as_str())
            .map(|words| format!("it now says: {words}"));
        if call.grpc_status() != answer.status {
            let then = call.grpc_status().map_or_else(|| "no answer".into(), codes::grpc_name);
            let now = says.unwrap_or_else(|| {
                format!("it now answers {}", answer.status.map_or("with no status".into(), codes::grpc_name))
            });
            return Verdict {
                result: Result::Different,
                detail: Some(format!("the recording has {then}; {now}")),
                ..verdict
            };
        }
        let then = telling(self.recording.parts(self.run, call, Side::Response));
        let name = |path: String| {
            if matches!(&*path, "summary" | "detail" | "text") { "diagnostics".to_owned() } else { path }
        };
        verdict.differences = std::collections::BTreeSet::from_iter(
            content::differences(&then, &now).into_iter().map(|each| name(each.path)),
        )
        .into_iter()
        .collect();
        if !verdict.differences.is_empty() {
            (verdict.result, verdict.detail) = (Result::Different, says);
        }
        verdict
    }
}

impl Connected {
    async fn stop(self) {
        if let Some(trial) = self.trial {
            trial.stop().await;
        }
    }

    async fn ask(&self, rpc: &str, body: Vec<u8>) -> std::result::Result<Answer, Abort> {
        let (head, body) = self
            .upstream
            .clone()
            .oneshot(bodies::grpc_request(&protocol::path(rpc, self.protocol), body)?)
            .await?
            .into_parts();
        let body = body.collect().await?;
        let status = body
            .trailers()
            .unwrap_or(&head.headers)
            .get("grpc-status")
            .and_then(|status| status.to_str().ok()?.parse().ok());
        Ok(Answer { body: body.to_bytes().to_vec(), status })
    }
}

async fn last_words(trial: Option<StandaloneProvider>, abort: Abort) -> (String, Option<String>) {
    let Some(trial) = trial else { return (abort.to_string(), None) };
    let Ok(ended) = tokio::time::timeout(DEATH_PATIENCE, trial.process.ended()).await else {
        trial.stop().await;
        return (abort.to_string(), None);
    };
    let Some(crash) = ended.crash else { return (format!("it ended with {}", ended.exit), None) };
    let frame = stack::first_own(&stack::frames(&crash)).map(|frame| format!(", in {frame}")).unwrap_or_default();
    (format!("{}{frame}", stack::message(&crash)), Some(crash))
}
