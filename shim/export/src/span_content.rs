//! What the span of each part of a run says. Span and attribute names are promised to stay.

use analysis::findings::{self, Finding};
use analysis::model::stats::Interval;
use analysis::model::{ApiRequest, Call, Command, Launch, Lifetime, Phase, Run};
use journal::Outcome;
use journal::event::{Abort, ApiStart, Traffic};
use journal::ids::ApiSource;
use opentelemetry::trace::Event;
use opentelemetry::{KeyValue, Value};
use os::clock::{self, Timestamp};
use os::exit::Exit;
use protocol::{Rpc, Severity, codes};

use super::tree::is_root;

/// A span before it has been given ids.
#[derive(Default)]
pub struct SpanContent {
    pub name: String,
    pub interval: Interval,
    pub attributes: Vec<KeyValue>,
    pub events: Vec<Event>,
    /// The `error.type`, and a description.
    pub error: Option<(String, String)>,
}

impl SpanContent {
    pub fn new(name: impl Into<String>, interval: Interval) -> Self {
        Self { name: name.into(), interval, ..Self::default() }
    }

    pub fn set(&mut self, key: &'static str, value: impl Into<Value>) {
        self.attributes.push(KeyValue::new(key, value));
    }

    pub fn set_known(&mut self, key: &'static str, value: Option<impl Into<Value>>) {
        if let Some(value) = value {
            self.set(key, value);
        }
    }

    /// A flag that is false is left out.
    pub fn set_flag(&mut self, key: &'static str, is_set: bool) {
        if is_set {
            self.set(key, true);
        }
    }

    fn event<const N: usize>(&mut self, name: &'static str, at: Timestamp, attributes: [(&'static str, String); N]) {
        let attributes = attributes.into_iter().filter(|(_, value)| !value.is_empty());
        let attributes = attributes.map(|(key, value)| KeyValue::new(key, value)).collect();
        self.events.push(Event::new(name, clock::system_time(at), attributes, 0));
    }

    fn set_faults(&mut self, rules: &[&str]) {
        self.set_flag("tfshim.injected", !rules.is_empty());
        for &rule in rules {
            self.event("fault injected", self.interval.0, [("rule", rule.to_owned())]);
        }
    }

    fn set_abort(&mut self, abort: Option<Abort>) {
        let Some(abort) = abort else { return };
        let Some((frame, code)) = abort.frame() else { return };
        let fields = [
            ("frame", frame.to_owned()),
            ("code", codes::http2_name(code).into_owned()),
            ("by", abort.by().key().to_owned()),
        ];
        self.event("reset", self.interval.1, fields);
    }

    fn set_life(&mut self, life: Lifetime, exit: Option<Exit>) {
        self.set_known("process.exit.code", exit.and_then(|exit| exit.code).map(i64::from));
        self.set_known("tfshim.exit.signal", exit.and_then(Exit::signal_name));
        self.set_flag("tfshim.unfinished", !life.ended);
    }
}

fn int(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

pub fn root(run: &Run) -> SpanContent {
    let mut content = match run.commands.iter().find(|command| is_root(run, command)) {
        Some(only) => command(only),
        None => {
            let mut content = process(run.start.command.clone(), run.life, run.life.failed());
            content.set_known("process.executable.name", run.start.command.split(' ').next().map(String::from));
            content.set_known("process.pid", run.pid.map(i64::from));
            content
        }
    };
    content.interval = run.life.interval();
    content.set("tfshim.run.id", run.id.to_string());
    if run.events_lost() > 0 {
        content.set("tfshim.events_lost", int(run.events_lost()));
    }
    for finding in findings::of(run) {
        let directories = finding.directories(run).join("\n");
        let Finding { kind, level, summary, evidence, advice, .. } = finding;
        let fields = [
            ("kind", kind.to_string()),
            ("severity", level.key().to_owned()),
            ("summary", summary),
            ("evidence", evidence.join("\n")),
            ("advice", advice),
            ("directories", directories),
        ];
        content.event("finding", run.life.until, fields);
    }
    content
}

fn process(name: String, life: Lifetime, failed: bool) -> SpanContent {
    let mut content = SpanContent::new(name, life.interval());
    content.set_life(life, life.exit);
    if failed && let Some(exit) = life.exit {
        content.error = Some(("exit".to_owned(), format!("ended with {exit}")));
    }
    content
}

pub fn command(command: &Command) -> SpanContent {
    let mut content = process(command.name(), command.life, command.failed());
    content.set("process.executable.name", command.start.program.clone());
    content.set_known("process.pid", command.pid.map(i64::from));
    content.set("process.command_line", command.start.line.clone());
    content.set("process.working_directory", command.start.directory.clone());
    content
}

pub fn launch(launch: &Launch) -> SpanContent {
    let mut content = SpanContent::new(format!("launch {}", launch.provider()), launch.life.interval());
    let exit = launch.provider_exit();
    content.set("tfshim.launch.id", launch.id());
    content.set("tfshim.provider", launch.start.provider.clone());
    content.set_known("tfshim.provider.version", launch.start.version.clone());
    content.set_known("tfshim.protocol", launch.protocol.map(i64::from));
    let program = launch.start.binary.as_deref().map(|path| os::files::name(path.as_ref()).to_owned());
    content.set_known("process.executable.name", program);
    content.set_known("process.pid", launch.pid.map(i64::from));
    content.set_known("tfshim.cpu_ms", launch.cpu().map(clock::millis));
    content.set_known("tfshim.peak_rss_bytes", launch.peak_rss().map(int));
    content.set_life(launch.life, exit.map(|exit| exit.exit));
    content.error = launch.failure().map(|failure| ("provider".to_owned(), failure));
    if let Some(crash) = &launch.crash {
        let message = crash.lines().next().unwrap_or_default().to_owned();
        let at = launch.provider_until();
        content.event("exception", at, [("exception.message", message), ("exception.stacktrace", crash.clone())]);
    }
    content
}

pub fn start_up(run: &Run, launch: &Launch) -> SpanContent {
    let mut content = SpanContent::new("start-up", launch.start_up());
    content.set_faults(&run.rules(&launch.faults));
    content.set_known("tfshim.binary.bytes", launch.start.binary_bytes.map(int));
    if launch.protocol.is_none() {
        content.error = launch.failure().map(|failure| ("start".to_owned(), failure));
    }
    content
}

pub fn call(run: &Run, call: &Call) -> SpanContent {
    let name = match call.type_name() {
        Some(type_name) => format!("{} {type_name}", call.rpc_name()),
        None => call.rpc_name().to_owned(),
    };
    let mut content = SpanContent::new(name, call.interval());
    let method = call.method.trim_start_matches('/').to_owned();
    content.set("rpc.system.name", "grpc");
    if call.rpc != Rpc::Unknown {
        content.set("rpc.method", method);
    } else {
        content.set("rpc.method", "_OTHER");
        content.set("rpc.method_original", method);
    }
    content.set_known("rpc.response.status_code", call.grpc_status().map(codes::grpc_name));
    content.set("tfshim.call.id", call.id.to_string());
    content.set("tfshim.outcome", call.outcome.key());
    content.set_flag("tfshim.cached", call.cached.is_some());
    content.set_known("tfshim.resource.type", call.subject.type_name.clone());
    content.set_known("tfshim.resource.address", call.address.clone());
    content.set_known("tfshim.resource.block", call.resource.clone());
    content.set_known("tfshim.phase", run.phase_of(call).and_then(Phase::name));
    content.set("tfshim.launch.id", run.launch_of(call).id());
    content.set_flag("tfshim.interrupted", run.was_interrupted(call));
    if let Some(end) = &call.end {
        content.set_known("tfshim.first_byte_ms", end.first_byte.map(clock::millis));
        if end.held > 0 {
            content.set("tfshim.held_ms", clock::millis(end.held));
        }
        set_traffic(&mut content, "request", end.request);
        set_traffic(&mut content, "response", end.response);
    }
    for diagnostic in call.diagnostics() {
        let severity = if diagnostic.severity == Severity::Error { "error" } else { "warning" };
        let fields = [
            ("severity", severity.to_owned()),
            ("summary", diagnostic.summary.clone()),
            ("detail", diagnostic.detail.clone()),
        ];
        content.event("diagnostic", call.until, fields);
    }
    content.set_abort(call.abort());
    content.set_faults(&run.rules(&call.faults));
    let error_type = match call.grpc_status() {
        Some(status) if call.outcome == Outcome::Status => codes::grpc_name(status),
        _ => call.outcome.key().into(),
    };
    if !run.was_tolerated(call) {
        content.error = call.failure().map(|failure| (error_type.into_owned(), failure));
    }
    content
}

pub fn api_request(run: &Run, request: &ApiRequest) -> SpanContent {
    let mut content = SpanContent::new(request.name(), request.interval());
    let start = &request.start;
    content.set("tfshim.api.id", request.id.to_string());
    content.set("tfshim.api.source", if start.source == ApiSource::Proxy { "proxy" } else { "log" });
    content.set("http.request.method", start.method.clone());
    content.set("server.address", start.host.clone());
    let usual_port = start.has_tls.map(usual_port);
    content.set_known("server.port", start.port.or(usual_port).map(i64::from));
    content.set_known("url.full", url(start));
    content.set_known("url.path", start.path.clone());
    content
        .set_known("network.protocol.version", start.protocol.as_ref().map(|protocol| protocol.replace("HTTP/", "")));
    content.set_known(
        "http.request.resend_count",
        start.attempt.filter(|&attempt| attempt > 1).map(|attempt| i64::from(attempt - 1)),
    );
    content.set_known("http.response.status_code", request.status().map(i64::from));
    content.set_known("http.request.body.size", request.request_bytes().map(int));
    content.set_known("http.response.body.size", request.response_bytes().map(int));
    content.set_known("tfshim.api.tunnelled", start.tunnelled.clone());
    content.set_known("tfshim.connect_ms", start.connect.map(clock::millis));
    content.set_known("tfshim.tls_ms", start.tls.map(clock::millis));
    content.set_known("tfshim.first_byte_ms", request.end.as_ref().and_then(|end| end.first_byte).map(clock::millis));
    content.set_abort(request.abort());
    content.set_faults(&run.rules(&request.faults));
    let error_type = match request.status() {
        Some(status) if !request.was_cut_off() => status.to_string(),
        _ => "connection".to_owned(),
    };
    content.error = request.failure().map(|failure| (error_type, failure));
    content
}

fn usual_port(has_tls: bool) -> u16 {
    if has_tls { 443 } else { 80 }
}

/// With no query, and with a path only where that is kept. Absent if the scheme is not known.
fn url(start: &ApiStart) -> Option<String> {
    let has_tls = start.has_tls.filter(|_| !start.host.is_empty())?;
    let scheme = if has_tls { "https" } else { "http" };
    let host = if start.host.contains(':') { format!("[{}]", start.host) } else { start.host.clone() };
    let port = start.port.filter(|&port| port != usual_port(has_tls)).map(|port| format!(":{port}"));
    Some(format!("{scheme}://{host}{}{}", port.unwrap_or_default(), start.path.as_deref().unwrap_or_default()))
}

fn set_traffic(content: &mut SpanContent, direction: &str, traffic: Traffic) {
    let counts = [
        ("messages", traffic.messages),
        ("bytes", traffic.bytes),
        ("frames", traffic.frames),
        ("largest_frame", traffic.largest_frame),
    ];
    content
        .attributes
        .extend(counts.map(|(name, count)| KeyValue::new(format!("tfshim.{direction}.{name}"), int(count))));
    if traffic.stalled > 0 {
        content
            .attributes
            .push(KeyValue::new(format!("tfshim.{direction}.stalled_ms"), clock::millis(traffic.stalled)));
    }
}
