//! The span of each part of a run. Ids follow from the run's, so a second export gives the same trace.

use opentelemetry::trace::{Event, SpanContext, SpanId, SpanKind, Status, TraceFlags, TraceId, TraceState};
use opentelemetry::{InstrumentationScope, KeyValue, Value};
use opentelemetry_sdk::trace::{SpanData, SpanEvents, SpanLinks};

use crate::base::clock::{self, Micros};
use crate::base::{fingerprint, text_variable};
use crate::journal::event::{Exit, Severity, Traffic};
use crate::model::stats::Interval;
use crate::model::{Call, Command, Launch, Life, Outcome, Run};
use crate::protocol::{Method, codes};

/// A part of a run that has a span. Numbers are positions in the run's lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    Root,
    Command(usize),
    Launch(usize),
    StartUp(usize),
    Call(usize),
}

pub struct Span {
    pub service: String,
    pub data: SpanData,
}

/// Every part, parents first.
pub fn parts(run: &Run) -> impl Iterator<Item = Part> {
    let commands = (0..run.commands.len()).filter(|&position| !is_root(run, &run.commands[position]));
    let launches = (0..run.launches.len()).flat_map(|position| [Part::Launch(position), Part::StartUp(position)]);
    let calls = (0..run.calls.len()).filter(|&position| run.calls[position].is_shown());
    [Part::Root].into_iter().chain(commands.map(Part::Command)).chain(launches).chain(calls.map(Part::Call))
}

/// When the run's command is the CLI itself, the two share a span.
fn is_root(run: &Run, command: &Command) -> bool {
    run.start.direct && command.number == 1
}

pub struct Builder<'a> {
    run: &'a Run,
    trace: TraceId,
    root_service: String,
    scope: InstrumentationScope,
}

/// A span before it has been given ids.
#[derive(Default)]
struct Draft {
    name: String,
    interval: Interval,
    attributes: Vec<KeyValue>,
    events: Vec<Event>,
    /// The `error.type`, and a description.
    error: Option<(String, String)>,
}

impl Draft {
    fn new(name: impl Into<String>, interval: Interval) -> Self {
        Self { name: name.into(), interval, ..Self::default() }
    }

    fn set(&mut self, key: &'static str, value: impl Into<Value>) {
        self.attributes.push(KeyValue::new(key, value));
    }

    fn set_known(&mut self, key: &'static str, value: Option<impl Into<Value>>) {
        self.attributes.extend(value.map(|value| KeyValue::new(key, value)));
    }

    fn event<const N: usize>(&mut self, name: &'static str, at: Micros, attributes: [(&'static str, String); N]) {
        let attributes = attributes.into_iter().filter(|(_, value)| !value.is_empty());
        let attributes = attributes.map(|(key, value)| KeyValue::new(key, value)).collect();
        self.events.push(Event::new(name, clock::system_time(at), attributes, 0));
    }

    fn set_life(&mut self, life: Life, exit: Option<Exit>) {
        self.set_known("process.exit.code", exit.and_then(|exit| exit.code).map(i64::from));
        self.set_known("tfshim.exit.signal", exit.and_then(Exit::signal_name));
        self.set_known("tfshim.unfinished", (!life.ended).then_some(true));
    }
}

impl<'a> Builder<'a> {
    pub fn new(run: &'a Run) -> Self {
        let trace = TraceId::from_hex(&run.start.trace_id).or_else(|_| TraceId::from_hex(&fingerprint(&run.id, 16)));
        let program = run.commands.first().map_or("tfshim", |command| &command.start.program);
        Self {
            run,
            trace: trace.unwrap_or(TraceId::INVALID),
            root_service: text_variable("OTEL_SERVICE_NAME").unwrap_or_else(|| program.to_owned()),
            scope: InstrumentationScope::builder("tfshim").with_version(env!("CARGO_PKG_VERSION")).build(),
        }
    }

    pub fn span(&self, part: Part) -> Span {
        let run = self.run;
        let (draft, id, parent, launch) = match part {
            Part::Root => {
                let incoming = run.start.parent_span_id.as_ref().and_then(|id| SpanId::from_hex(id).ok());
                (root(run), self.id("run"), incoming.unwrap_or(SpanId::INVALID), None)
            }
            Part::Command(position) => {
                let of = &run.commands[position];
                (command(of), self.id(&of.id()), self.id("run"), None)
            }
            Part::Launch(position) => {
                let of = &run.launches[position];
                let parent = run.command_of(of).filter(|command| !is_root(run, command));
                (launch(of), self.id(&of.id()), self.id(&parent.map_or("run".to_owned(), Command::id)), Some(of))
            }
            Part::StartUp(position) => {
                let of = &run.launches[position];
                (start_up(of), self.id(&format!("{} start-up", of.id())), self.id(&of.id()), Some(of))
            }
            Part::Call(position) => {
                let of = &run.calls[position];
                (call(of), self.id(&of.id), self.id(&run.launch_of(of).id()), Some(run.launch_of(of)))
            }
        };
        Span {
            service: launch.map_or_else(|| self.root_service.clone(), service),
            data: self.finish(part, draft, id, parent),
        }
    }

    fn id(&self, name: &str) -> SpanId {
        SpanId::from_hex(&fingerprint(format!("{} {name}", self.run.id), 8)).unwrap_or(SpanId::INVALID)
    }

    fn finish(&self, part: Part, mut draft: Draft, id: SpanId, parent: SpanId) -> SpanData {
        let (error_type, description) = draft.error.take().unzip();
        draft.set_known("error.type", error_type);
        let mut events = SpanEvents::default();
        events.events = draft.events;
        SpanData {
            span_context: SpanContext::new(self.trace, id, TraceFlags::SAMPLED, false, TraceState::NONE),
            parent_span_id: parent,
            parent_span_is_remote: part == Part::Root && parent != SpanId::INVALID,
            span_kind: if matches!(part, Part::Call(_)) { SpanKind::Server } else { SpanKind::Internal },
            name: draft.name.into(),
            start_time: clock::system_time(draft.interval.0),
            end_time: clock::system_time(draft.interval.1.max(draft.interval.0)),
            attributes: draft.attributes,
            dropped_attributes_count: 0,
            events,
            links: SpanLinks::default(),
            status: description.map_or(Status::Unset, Status::error),
            instrumentation_scope: self.scope.clone(),
        }
    }
}

/// Two providers of one type can differ only in their namespace.
fn service(launch: &Launch) -> String {
    match launch.provider().split_once('/') {
        Some(("hashicorp", name)) => format!("terraform-provider-{name}"),
        Some((namespace, name)) => format!("terraform-provider-{name}.{namespace}"),
        None => "terraform-provider".to_owned(),
    }
}

fn int(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

fn root(run: &Run) -> Draft {
    let mut draft = match run.commands.iter().find(|command| is_root(run, command)) {
        Some(only) => command(only),
        None => process(run.start.command.clone(), run.life, run.life.failed()),
    };
    draft.interval = (run.life.from, run.life.until);
    draft.set("tfshim.run.id", run.id.clone());
    draft.set_known("tfshim.events_lost", Some(int(run.events_lost())).filter(|&lost| lost > 0));
    draft
}

fn process(name: String, life: Life, failed: bool) -> Draft {
    let mut draft = Draft::new(name, (life.from, life.until));
    draft.set_life(life, life.exit);
    draft.error = life.exit.filter(|_| failed).map(|exit| ("exit".to_owned(), format!("ended with {exit}")));
    draft
}

fn command(command: &Command) -> Draft {
    let mut draft = process(command.name(), command.life, command.failed());
    draft.set("process.command_line", command.start.line.clone());
    draft.set("process.working_directory", command.start.directory.clone());
    draft
}

fn launch(launch: &Launch) -> Draft {
    let mut draft = Draft::new(format!("launch {}", launch.provider()), (launch.life.from, launch.life.until));
    let exit = launch.exit.map(|(_, exit)| exit);
    draft.set("tfshim.launch.id", launch.id());
    draft.set("tfshim.provider", launch.start.provider.clone());
    draft.set_known("tfshim.provider.version", launch.start.version.clone());
    draft.set_known("tfshim.protocol", launch.protocol.map(i64::from));
    draft.set_known("process.pid", launch.pid.map(i64::from));
    draft.set_known("tfshim.cpu_ms", exit.and_then(|exit| exit.cpu).map(clock::millis));
    draft.set_known("tfshim.peak_rss_bytes", exit.and_then(|exit| exit.peak_rss_bytes).map(int));
    draft.set_life(launch.life, exit.map(|exit| exit.exit));
    draft.error = launch.failure().map(|failure| ("provider".to_owned(), failure));
    if let Some(crash) = &launch.crash {
        let message = crash.lines().next().unwrap_or_default().to_owned();
        let at = launch.exit.map_or(launch.life.until, |(at, _)| at);
        draft.event("exception", at, [("exception.message", message), ("exception.stacktrace", crash.clone())]);
    }
    draft
}

fn start_up(launch: &Launch) -> Draft {
    let mut draft = Draft::new("start-up", launch.start_up());
    draft.set_known("tfshim.binary.bytes", launch.start.binary_bytes.map(int));
    draft.error = launch.failure().filter(|_| launch.protocol.is_none()).map(|failure| ("start".to_owned(), failure));
    draft
}

fn call(call: &Call) -> Draft {
    let name = call
        .subject
        .type_name
        .as_ref()
        .map_or_else(|| call.rpc.clone(), |type_name| format!("{} {type_name}", call.rpc));
    let mut draft = Draft::new(name, call.interval());
    let method = call.method.trim_start_matches('/').to_owned();
    draft.set("rpc.system.name", "grpc");
    if Method::at(&call.method).is_some() || call.is_plumbing() {
        draft.set("rpc.method", method);
    } else {
        draft.set("rpc.method", "_OTHER");
        draft.set("rpc.method_original", method);
    }
    draft.set_known("rpc.response.status_code", call.grpc_status().map(codes::grpc_name));
    draft.set("tfshim.call.id", call.id.clone());
    draft.set("tfshim.outcome", call.outcome.key());
    draft.set_known("tfshim.resource.type", call.subject.type_name.clone());
    draft.set_known("tfshim.resource.address", call.address.clone());
    if let Some(end) = &call.end {
        draft.set_known("tfshim.first_byte_ms", end.first_byte.map(clock::millis));
        set_traffic(&mut draft, "request", end.request);
        set_traffic(&mut draft, "response", end.response);
    }
    for diagnostic in call.diagnostics() {
        let severity = if diagnostic.severity == Severity::Error { "error" } else { "warning" };
        let (summary, detail) = (diagnostic.summary.clone(), diagnostic.detail.clone());
        draft.event(
            "diagnostic",
            call.until,
            [("severity", severity.to_owned()), ("summary", summary), ("detail", detail)],
        );
    }
    if let Some(abort) = call.abort()
        && let Some((frame, code)) = abort.frame()
    {
        let (code, by) = (codes::http2_name(code).into_owned(), abort.by().key().to_owned());
        draft.event("reset", call.until, [("frame", frame.to_owned()), ("code", code), ("by", by)]);
    }
    let error_type = match call.grpc_status() {
        Some(status) if call.outcome == Outcome::Status => codes::grpc_name(status),
        _ => call.outcome.key().into(),
    };
    draft.error = call.failure().map(|failure| (error_type.into_owned(), failure));
    draft
}

fn set_traffic(draft: &mut Draft, direction: &str, traffic: Traffic) {
    let counts = [
        ("messages", traffic.messages),
        ("bytes", traffic.bytes),
        ("frames", traffic.frames),
        ("largest_frame", traffic.largest_frame),
    ];
    draft
        .attributes
        .extend(counts.map(|(name, count)| KeyValue::new(format!("tfshim.{direction}.{name}"), int(count))));
    if traffic.stalled > 0 {
        draft.attributes.push(KeyValue::new(format!("tfshim.{direction}.stalled_ms"), clock::millis(traffic.stalled)));
    }
}
