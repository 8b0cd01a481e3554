//! The parts of a run as a tree of spans. Ids follow from the run's, so a second export gives the same trace.

use facts::ids::CommandNumber;
use facts::token::fingerprint;
use opentelemetry::InstrumentationScope;
use opentelemetry::trace::{SpanContext, SpanId, SpanKind, Status, TraceFlags, TraceId, TraceState};
use opentelemetry_sdk::trace::{SpanData, SpanEvents, SpanLinks};
use os::clock;

use super::batch::chosen_service;
use super::span_content::{SpanContent, api_request, call, command, launch, root, start_up};
use crate::model::{CallIndex, Command, CommandIndex, Launch, LaunchIndex, RequestIndex, Run};

/// A part of a run that has a span.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    Root,
    Command(CommandIndex),
    Launch(LaunchIndex),
    StartUp(LaunchIndex),
    Call(CallIndex),
    Api(RequestIndex),
}

pub struct Span {
    pub service: String,
    pub data: SpanData,
}

/// Every part, parents first.
pub fn parts(run: &Run) -> impl Iterator<Item = Part> {
    let commands = run.commands.iter().filter(|command| !is_root(run, command));
    let commands = commands.map(|command| Part::Command(command.index));
    let launches = run.launches.iter().flat_map(|launch| [Part::Launch(launch.index), Part::StartUp(launch.index)]);
    let calls = run.shown_calls().map(|call| Part::Call(call.index));
    let requests = run.api().map(|request| Part::Api(request.index));
    std::iter::once(Part::Root).chain(commands).chain(launches).chain(calls).chain(requests)
}

/// When the run's command is the CLI itself, the two share a span.
pub(super) fn is_root(run: &Run, command: &Command) -> bool {
    run.start.direct && command.number == CommandNumber::FIRST
}

pub struct Builder<'a> {
    run: &'a Run,
    trace: TraceId,
    root_service: String,
    scope: InstrumentationScope,
}

impl<'a> Builder<'a> {
    pub fn new(run: &'a Run) -> Self {
        let trace =
            TraceId::from_hex(&run.start.trace_id.0).or_else(|_| TraceId::from_hex(&fingerprint(&run.id.0, 16)));
        let program = run.commands.first().map_or("tfshim", |command| &command.start.program);
        Self {
            run,
            trace: trace.unwrap_or(TraceId::INVALID),
            root_service: chosen_service().unwrap_or_else(|| program.to_owned()),
            scope: InstrumentationScope::builder("tfshim").with_version(env!("CARGO_PKG_VERSION")).build(),
        }
    }

    pub fn span(&self, part: Part) -> Span {
        let service = match self.launch_of(part) {
            Some(launch) => service(launch),
            None => self.root_service.clone(),
        };
        Span { service, data: self.data(part) }
    }

    fn launch_of(&self, part: Part) -> Option<&Launch> {
        let launch = match part {
            Part::Root | Part::Command(_) => return None,
            Part::Launch(launch) | Part::StartUp(launch) => launch,
            Part::Call(call) => self.run.calls[call].launch,
            Part::Api(request) => self.run.api_requests[request].launch,
        };
        Some(&self.run.launches[launch])
    }

    fn content(&self, part: Part) -> SpanContent {
        let run = self.run;
        match part {
            Part::Root => root(run),
            Part::Command(index) => command(&run.commands[index]),
            Part::Launch(index) => launch(&run.launches[index]),
            Part::StartUp(index) => start_up(run, &run.launches[index]),
            Part::Call(index) => call(run, &run.calls[index]),
            Part::Api(index) => api_request(run, &run.api_requests[index]),
        }
    }

    fn parent_id(&self, part: Part) -> SpanId {
        let run = self.run;
        let parent = match part {
            Part::Root => {
                let incoming = run.start.parent_span_id.as_deref().unwrap_or_default();
                return SpanId::from_hex(incoming).unwrap_or(SpanId::INVALID);
            }
            Part::Command(_) => Part::Root,
            Part::Launch(index) => match run.command_of(&run.launches[index]) {
                Some(command) if !is_root(run, command) => Part::Command(command.index),
                _ => Part::Root,
            },
            Part::StartUp(index) => Part::Launch(index),
            Part::Call(index) => Part::Launch(run.calls[index].launch),
            Part::Api(index) => {
                let request = &run.api_requests[index];
                request.call.map_or(Part::Launch(request.launch), Part::Call)
            }
        };
        self.id(parent)
    }

    fn id(&self, part: Part) -> SpanId {
        let run = self.run;
        let name = match part {
            Part::Root => "run".to_owned(),
            Part::Command(index) => run.commands[index].id(),
            Part::Launch(index) => run.launches[index].id(),
            Part::StartUp(index) => format!("{} start-up", run.launches[index].id()),
            Part::Call(index) => run.calls[index].id.to_string(),
            Part::Api(index) => run.api_requests[index].id.to_string(),
        };
        SpanId::from_hex(&fingerprint(format!("{} {name}", run.id), 8)).unwrap_or(SpanId::INVALID)
    }

    fn data(&self, part: Part) -> SpanData {
        let mut content = self.content(part);
        let parent = self.parent_id(part);
        let (error_type, description) = content.error.take().unzip();
        content.set_known("error.type", error_type);
        let mut events = SpanEvents::default();
        events.events = content.events;
        SpanData {
            span_context: SpanContext::new(self.trace, self.id(part), TraceFlags::SAMPLED, false, TraceState::NONE),
            parent_span_id: parent,
            parent_span_is_remote: part == Part::Root && parent != SpanId::INVALID,
            span_kind: match part {
                Part::Call(_) => SpanKind::Server,
                Part::Api(_) => SpanKind::Client,
                _ => SpanKind::Internal,
            },
            name: content.name.into(),
            start_time: clock::system_time(content.interval.0),
            end_time: clock::system_time(content.interval.1.max(content.interval.0)),
            attributes: content.attributes,
            dropped_attributes_count: 0,
            events,
            links: SpanLinks::default(),
            status: description.map_or(Status::Unset, Status::error),
            instrumentation_scope: self.scope.clone(),
        }
    }
}

/// Short, because Jaeger puts it in front of each span's name. Two providers of one type can differ only in their
/// namespace.
fn service(launch: &Launch) -> String {
    match launch.provider().split_once('/') {
        Some(("hashicorp", name)) => format!("provider-{name}"),
        Some((namespace, name)) => format!("provider-{name}.{namespace}"),
        None => "provider".to_owned(),
    }
}
