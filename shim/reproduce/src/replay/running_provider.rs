//! A real provider to which calls are put with no Terraform, and the ways in which it can answer one.

use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use analysis::model::{Call, Run};
use analysis::recording::Recording;
use journal::event::Abort;
use os::confinement::{self, Confinement};
use os::exit::Exit;
use protocol::editable::EditableMessage;
use protocol::message::{self, FieldKind, MessageField, Shapes, Side};
use protocol::schema::Schemas;
use protocol::{Rpc, framing, value};
use proxy::api::ApiSettings;
use proxy::provider::{Client, Network, Provider, Reply, StandaloneProvider, StandaloneSettings, StartError};
use regex_lite::Regex;
use text::pattern;

/// For the process to be reaped and its last words read, once its connection has gone.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);
const SCHEMA_TIMEOUT: Duration = Duration::from_secs(120);

pub struct RunningProvider {
    /// Absent for one in a debugger.
    process: Option<StandaloneProvider>,
    /// Absent if it is kept from no more than the network.
    confinement: Option<Confinement>,
    client: Client,
    pub protocol: u32,
    /// The words with which the next call failed when it was recorded.
    pub recorded_error: String,
}

pub enum Answer {
    Reply(Reply),
    /// The provider can still take other calls.
    Reset(Abort),
    /// The connection has gone, and no process was seen to end.
    Lost(Abort),
    Ended {
        exit: Exit,
        crash: Option<String>,
    },
    /// None came in time.
    Silence,
    /// It failed at something that a confined provider cannot do, so its real answer is not known.
    Obstructed(Obstacle),
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Obstacle {
    #[error("it starts a program")]
    Program,
    #[error("it connects past tfshim's proxy")]
    Connection,
    #[error("it writes a file, or reads a protected one")]
    File,
}

impl Obstacle {
    /// By the errors of Go's own library. An API may pass such words on too, and then the recording has them as well.
    fn in_error(text: &str, recorded: &str, has_failed_to_connect: bool) -> Option<Self> {
        static DIAL: LazyLock<Regex> = LazyLock::new(|| pattern(r"\bdial (tcp|udp)"));
        static SOCKET: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b(connect|socket): operation not permitted"));
        static FILE: LazyLock<Regex> =
            LazyLock::new(|| pattern(r": read-only file system|\b(open|mkdir|remove) \S+: permission denied"));
        let is_new = |words: &Regex| words.is_match(text) && !words.is_match(recorded);
        if (has_failed_to_connect && DIAL.is_match(text)) || is_new(&SOCKET) {
            return Some(Self::Connection);
        }
        is_new(&FILE).then_some(Self::File)
    }
}

impl Answer {
    pub fn leaves_provider_usable(&self) -> bool {
        matches!(self, Self::Reply(_) | Self::Reset(_))
    }
}

impl RunningProvider {
    pub async fn start(binary: &Path, settings: &StandaloneSettings) -> Result<Self, StartError> {
        let process = StandaloneProvider::start(binary, settings).await?;
        let client = process.connect().await?;
        let confinement = settings.confinement.filter(|&confinement| confinement != Confinement::Network);
        Ok(Self {
            protocol: process.provider.protocol,
            process: Some(process),
            confinement,
            client,
            recorded_error: String::new(),
        })
    }

    pub async fn attach(provider: &Provider) -> Result<Self, StartError> {
        let client = Client::connect(provider).await?;
        Ok(Self {
            process: None,
            confinement: None,
            client,
            protocol: provider.protocol,
            recorded_error: String::new(),
        })
    }

    /// Its schema's message, which is empty if it gives none.
    pub async fn schema(&self) -> Vec<u8> {
        let Answer::Reply(reply) = self.ask(Rpc::GetProviderSchema, framing::frame(&[]), SCHEMA_TIMEOUT).await else {
            return Vec::new();
        };
        framing::messages(&reply.body).next().unwrap_or_default().to_vec()
    }

    pub async fn ask(&self, rpc: Rpc, body: Vec<u8>, timeout: Duration) -> Answer {
        self.ask_at(&format!("/tfplugin6.Provider/{}", rpc.name().unwrap_or_default()), body, timeout).await
    }

    /// A provider in a debugger has all the time that it wants.
    pub async fn ask_at(&self, path: &str, body: Vec<u8>, timeout: Duration) -> Answer {
        let timeout = if self.process.is_some() { timeout } else { Duration::MAX };
        let earlier_failures = self.failed_connections();
        let answer = match tokio::time::timeout(timeout, self.client.call(path, body)).await {
            Ok(Ok(reply)) => Answer::Reply(reply),
            Ok(Err(abort @ Abort::Reset { .. })) => Answer::Reset(abort),
            Ok(Err(abort)) => self.after_loss(abort).await,
            Err(_) => Answer::Silence,
        };
        self.obstacle(Rpc::at(path), &answer, earlier_failures).map_or(answer, Answer::Obstructed)
    }

    fn obstacle(&self, rpc: Rpc, answer: &Answer, earlier_failures: u64) -> Option<Obstacle> {
        let confinement = self.confinement?;
        let has_failed_to_connect = self.failed_connections() > earlier_failures;
        match answer {
            Answer::Ended { exit, .. } => confinement.has_stopped(*exit).then_some(Obstacle::Program),
            Answer::Silence => has_failed_to_connect.then_some(Obstacle::Connection),
            Answer::Reply(reply) => {
                let errors = EditableMessage::read(rpc, Side::Response, &reply.body)?.errors();
                errors.iter().find_map(|text| Obstacle::in_error(text, &self.recorded_error, has_failed_to_connect))
            }
            _ => None,
        }
    }

    fn failed_connections(&self) -> u64 {
        let confined = self.process.as_ref().filter(|_| self.confinement.is_some());
        confined.map_or(0, |standalone| confinement::failed_connections(standalone.process.pid))
    }

    async fn after_loss(&self, abort: Abort) -> Answer {
        let Some(standalone) = &self.process else { return Answer::Lost(abort) };
        match tokio::time::timeout(EXIT_TIMEOUT, standalone.process.ended()).await {
            Ok(ended) => Answer::Ended { exit: ended.exit, crash: ended.crash },
            Err(_) => Answer::Lost(abort),
        }
    }

    pub async fn close(self) {
        if let Some(process) = self.process {
            process.stop().await;
        }
    }
}

/// The proxy of `--api`, with the routes that it had in the run.
pub fn recorded_proxy(run: &Run) -> Network {
    Network::Proxied(ApiSettings { connect_to: run.start.connect_to.clone(), tunnelled: run.start.tunnelled.clone() })
}

/// The values are fitted to a build's schema, or it would refuse them before its own code saw them.
pub fn fitted_request(recording: &Recording, call: &Call, schemas: &Schemas) -> Vec<u8> {
    let recorded = recording.request(call);
    let shapes = Shapes::new(schemas, call.rpc, call.type_name());
    let fit = |part: &mut MessageField| {
        if part.kind == FieldKind::Value && part.label != "raw_state" {
            value::conform(&mut part.value, &part.shape);
        }
    };
    message::rewrite(call.rpc, Side::Request, recorded, &shapes, false, fit).unwrap_or_else(|| recorded.to_vec())
}
