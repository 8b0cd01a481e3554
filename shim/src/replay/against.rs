//! Sends a recording's requests to a real provider, with no Terraform, and compares its answers.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use analysis::findings::stack;
use analysis::model::{Call, Launch, Run};
use analysis::recording::Recording;
use facts::event::Abort;
use facts::ids::CallId;
use facts::protocol::message::{self, Kind, Part, Shapes, Side};
use facts::protocol::rpc::Effect;
use facts::protocol::schema::Schemas;
use facts::protocol::{Outcome, Rpc, content, framing, value};
use facts::{codes, units};
use os::clock::Micros;
use proxy::provider::{Client, Provider, Reply, StandaloneProvider, StartError};
use serde::Serialize;

/// For the process to be reaped and its last words read, once its connection has gone.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);
const SCHEMA_PATH: &str = "/tfplugin6.Provider/GetProviderSchema";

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
        }
    }
}

impl Agreement {
    fn same_if(is_same: bool) -> Self {
        if is_same { Self::Same } else { Self::Different }
    }
}

pub struct Comparison<'a> {
    pub run: &'a Run,
    pub recording: &'a Recording,
    pub target: &'a Target,
    pub allow_changes: bool,
    /// For each call. A provider in a debugger has all the time that it wants.
    pub timeout: Micros,
}

struct Connected {
    /// Absent for one in a debugger.
    process: Option<StandaloneProvider>,
    client: Client,
    schemas: Schemas,
}

impl<'a> Comparison<'a> {
    /// Each recorded launch gets a process of its own, and a new one after a crash.
    pub async fn replay(&self, launch: &'a Launch, verdicts: &mut Vec<Verdict<'a>>) -> Result<(), StartError> {
        let mut connected: Option<Connected> = None;
        let mut configuration = None;
        for call in self.run.calls_of(launch) {
            if matches!(call.rpc.effect(), Effect::Describes | Effect::Controls) {
                continue;
            }
            if let Some(reason) = self.reason_to_skip(call) {
                verdicts.push(Verdict::new(call, Agreement::Skipped, Some(reason.to_owned())));
                continue;
            }
            let provider = match connected.take() {
                Some(provider) => provider,
                None => self.connect(configuration).await?,
            };
            let verdict;
            (verdict, connected) = self.try_call(provider, call).await;
            verdicts.push(verdict);
            if connected.is_none() && matches!(self.target, Target::Attached(_)) {
                break;
            }
            // A configuration that ended the provider is not given to the next one.
            if connected.is_some() && call.rpc == Rpc::ConfigureProvider {
                configuration.get_or_insert(call);
            }
        }
        if let Some(provider) = connected {
            provider.stop().await;
        }
        Ok(())
    }

    fn reason_to_skip(&self, call: &Call) -> Option<&'static str> {
        if matches!(call.rpc.effect(), Effect::Changes | Effect::Leases) && !self.allow_changes {
            return Some("it can change infrastructure; --allow-changes sends it");
        }
        if framing::messages(self.recording.request(call)).next().is_none() {
            return Some("its request is not in the recording");
        }
        None
    }

    async fn connect(&self, configuration: Option<&Call>) -> Result<Connected, StartError> {
        let (provider, process) = match self.target {
            Target::Binary(path) => {
                let process = StandaloneProvider::start(path).await?;
                (process.provider.clone(), Some(process))
            }
            Target::Attached(provider) => (provider.clone(), None),
        };
        let client = Client::connect(&provider).await?;
        let schema = client.call(SCHEMA_PATH, framing::frame(&[])).await.map(|reply| reply.body).unwrap_or_default();
        let schemas = Schemas::read(framing::messages(&schema).next().unwrap_or_default(), provider.protocol);
        let connected = Connected { process, client, schemas };
        if let Some(call) = configuration {
            let _ = self.send(&connected, call).await;
        }
        Ok(connected)
    }

    /// Gives the provider back if it can take another call.
    async fn try_call(&self, provider: Connected, call: &'a Call) -> (Verdict<'a>, Option<Connected>) {
        let timeout = if provider.process.is_some() { Duration::from_micros(self.timeout) } else { Duration::MAX };
        match tokio::time::timeout(timeout, self.send(&provider, call)).await {
            Ok(Ok(reply)) => (self.compare(call, &reply), Some(provider)),
            Ok(Err(abort @ Abort::Reset { .. })) => {
                let result = Agreement::same_if(call.abort() == Some(abort));
                (Verdict::new(call, result, Some(abort.to_string())), Some(provider))
            }
            Ok(Err(abort)) => (crash_verdict(call, provider.process, abort).await, None),
            Err(_) => {
                provider.stop().await;
                let detail = format!("no answer within {}", units::duration(self.timeout));
                (Verdict::new(call, Agreement::same_if(call.outcome == Outcome::Open), Some(detail)), None)
            }
        }
    }

    /// The values are fitted to this build's schema, or it would refuse them before its own code saw them.
    async fn send(&self, provider: &Connected, call: &Call) -> Result<Reply, Abort> {
        let recorded = self.recording.request(call);
        let shapes = Shapes::new(&provider.schemas, call.rpc, call.type_name());
        let fit = |part: &mut Part| {
            if part.kind == Kind::Value && part.label != "raw_state" {
                value::conform(&mut part.value, &part.shape);
            }
        };
        let fitted = message::rewrite(call.rpc, Side::Request, recorded, &shapes, false, fit);
        provider.client.call(&call.method, fitted.unwrap_or_else(|| recorded.to_vec())).await
    }

    fn compare(&self, call: &'a Call, reply: &Reply) -> Verdict<'a> {
        let now =
            comparable(message::parts(call.rpc, Side::Response, &reply.body, &self.recording.shapes(self.run, call)));
        let words = now.iter().find(|part| part.kind == Kind::Prose).and_then(|part| part.value.as_str());
        let says = words.map(|words| format!("it now says: {words}"));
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

impl Connected {
    async fn stop(self) {
        if let Some(process) = self.process {
            process.stop().await;
        }
    }
}

fn comparable(mut parts: Vec<Part>) -> Vec<Part> {
    parts.retain(|part| matches!(part.kind, Kind::Value | Kind::Prose) && part.label != "prepared_config");
    parts
}

async fn crash_verdict(call: &Call, process: Option<StandaloneProvider>, abort: Abort) -> Verdict<'_> {
    let crashed = |detail| Verdict::new(call, Agreement::Crashed, Some(detail));
    let Some(standalone) = process else { return crashed(abort.to_string()) };
    let Ok(ended) = tokio::time::timeout(EXIT_TIMEOUT, standalone.process.ended()).await else {
        standalone.stop().await;
        return crashed(abort.to_string());
    };
    let Some(crash) = ended.crash else { return crashed(format!("it ended with {}", ended.exit)) };
    let mut detail = stack::message(&crash).to_owned();
    if let Some(frame) = stack::first_own(&stack::frames(&crash)) {
        detail += &format!(", in {frame}");
    }
    Verdict { crash: Some(crash), ..crashed(detail) }
}
