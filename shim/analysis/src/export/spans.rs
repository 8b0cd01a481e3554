//! The parts of a run as a tree of spans. Ids follow from the run's, so a second export gives the same trace.

use facts::token::fingerprint;
use opentelemetry::InstrumentationScope;
use opentelemetry::trace::{SpanContext, SpanId, SpanKind, Status, TraceFlags, TraceId, TraceState};
use opentelemetry_sdk::trace::{SpanData, SpanEvents, SpanLinks};
use os::clock;

use super::batch::chosen_service;
use super::span_content::{SpanContent, api_request, call, command, launch, root, start_up};
use crate::model::{Command, Launch, Run};

/// A part of a run that has a span. Numbers are positions in the run's lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    Root,
    Command(usize),
    Launch(usize),
    StartUp(usize),
    Call(usize),
    Api(usize),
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
    [Part::Root]
        .into_iter()
        .chain(commands.map(Part::Command))
        .chain(launches)
        .chain(calls.map(Part::Call))
        .chain(run.api().map(|request| Part::Api(request.position)))
}

/// When the run's command is the CLI itself, the two share a span.
pub(super) fn is_root(run: &Run, command: &Command) -> bool {
    run.start.direct && command.number == 1
}

pub struct Builder<'a> {
    run: &'a Run,
    trace: TraceId,
    root_service: String,
    scope: InstrumentationScope,
}

impl<'a> Builder<'a> {
    pub fn new(run: &'a Run) -> Self {
        let trace = TraceId::from_hex(&run.start.trace_id).or_else(|_| TraceId::from_hex(&fingerprint(&run.id, 16)));
        let program = run.commands.first().map_or("tfshim", |command| &command.start.program);
        Self {
            run,
            trace: trace.unwrap_or(TraceId::INVALID),
            root_service: chosen_service().unwrap_or_else(|| program.to_owned()),
            scope: InstrumentationScope::builder("tfshim").with_version(env!("CARGO_PKG_VERSION")).build(),
        }
    }

    pub fn span(&self, part: Part) -> Span {
        let run = self.run;
        let (content, id, parent, launch) = match part {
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
                (start_up(run, of), self.id(&format!("{} start-up", of.id())), self.id(&of.id()), Some(of))
            }
            Part::Call(position) => {
                let of = &run.calls[position];
                (call(run, of), self.id(&of.id), self.id(&run.launch_of(of).id()), Some(run.launch_of(of)))
            }
            Part::Api(position) => {
                let (of, launch) = (&run.api_requests[position], &run.launches[run.api_requests[position].launch]);
                let parent = of.call.map_or_else(|| launch.id(), |call| run.calls[call].id.clone());
                (api_request(run, of), self.id(&of.id), self.id(&parent), Some(launch))
            }
        };
        Span {
            service: launch.map_or_else(|| self.root_service.clone(), service),
            data: self.finish(part, content, id, parent),
        }
    }

    fn id(&self, name: &str) -> SpanId {
        SpanId::from_hex(&fingerprint(format!("{} {name}", self.run.id), 8)).unwrap_or(SpanId::INVALID)
    }

    fn finish(&self, part: Part, mut content: SpanContent, id: SpanId, parent: SpanId) -> SpanData {
        let (error_type, description) = content.error.take().unzip();
        content.set_known("error.type", error_type);
        let mut events = SpanEvents::default();
        events.events = content.events;
        SpanData {
            span_context: SpanContext::new(self.trace, id, TraceFlags::SAMPLED, false, TraceState::NONE),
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

/// Short, because Jaeger puts it in front of each span's name. Two providers of one type can differ only in their namespace.
fn service(launch: &Launch) -> String {
    match launch.provider().split_once('/') {
        Some(("hashicorp", name)) => format!("provider-{name}"),
        Some((namespace, name)) => format!("provider-{name}.{namespace}"),
        None => "provider".to_owned(),
    }
}
