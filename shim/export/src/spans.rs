//! The parts of a run as spans. Ids follow from the run's, so a second export gives the same trace.

use analysis::model::{Command, Launch, Run};
use journal::ids::{CommandNumber, RunId};
use opentelemetry::InstrumentationScope;
use opentelemetry::trace::{SpanContext, SpanId, SpanKind, Status, TraceFlags, TraceId, TraceState};
use opentelemetry_sdk::trace::{SpanData, SpanEvents, SpanLinks};
use os::clock;
use text::token::fingerprint;

use super::resource::chosen_service;
use super::span_content::{SpanContent, api_request, call, command, launch, root, start_up};
use super::tree::{Node, Tree};
use super::walk_spans::{block, phase, visit};

const ROOT: &str = "run";

pub struct Span {
    pub service: String,
    pub data: SpanData,
}

pub struct Builder<'a> {
    run: &'a Run,
    pub tree: Tree<'a>,
    trace: TraceId,
    root_service: String,
    scope: InstrumentationScope,
}

impl<'a> Builder<'a> {
    pub fn new(tree: Tree<'a>) -> Self {
        let run = tree.run;
        let trace =
            TraceId::from_hex(&run.start.trace_id.0).or_else(|_| TraceId::from_hex(&fingerprint(&run.id.0, 16)));
        let program = run.commands.first().map_or("tfshim", |command| &command.start.program);
        Self {
            run,
            tree,
            trace: trace.unwrap_or(TraceId::INVALID),
            root_service: chosen_service().unwrap_or_else(|| program.to_owned()),
            scope: InstrumentationScope::builder("tfshim").with_version(env!("CARGO_PKG_VERSION")).build(),
        }
    }

    pub fn span(&self, part: Node) -> Span {
        let service = match self.launch_of(part) {
            Some(launch) => service(launch),
            None => self.root_service.clone(),
        };
        Span { service, data: self.data(part) }
    }

    fn launch_of(&self, part: Node) -> Option<&Launch> {
        let launch = match part {
            Node::Root | Node::Command(_) | Node::Phase(_) | Node::Visit(_) | Node::Block(_) => return None,
            Node::Launch(launch) | Node::StartUp(launch) => launch,
            Node::Call(call) => self.run.calls[call].launch,
            Node::Api(request) => self.run.api_requests[request].launch,
        };
        Some(&self.run.launches[launch])
    }

    fn content(&self, part: Node) -> SpanContent {
        let run = self.run;
        match part {
            Node::Root => root(run),
            Node::Command(index) => command(&run.commands[index]),
            Node::Phase(index) => phase(run, &run.phases[index]),
            Node::Visit(index) => visit(&self.tree, &run.visits[index]),
            Node::Block(index) => block(&self.tree, &run.calls[index]),
            Node::Launch(index) => launch(&run.launches[index]),
            Node::StartUp(index) => start_up(run, &run.launches[index]),
            Node::Call(index) => call(run, &run.calls[index]),
            Node::Api(index) => api_request(run, &run.api_requests[index]),
        }
    }

    fn command_of(&self, part: Node) -> Option<&Command> {
        let run = self.run;
        match part {
            Node::Root => run.commands.iter().find(|command| super::tree::is_root(run, command)),
            Node::Command(index) => Some(&run.commands[index]),
            Node::Phase(index) => Some(&run.commands[run.phases[index].command]),
            Node::Visit(_) | Node::Block(_) => self.command_of(self.tree.parent(part)?),
            _ => run.command_of(self.launch_of(part)?),
        }
    }

    fn parent_id(&self, part: Node) -> SpanId {
        match self.tree.parent(part) {
            Some(parent) => self.id(parent),
            None => SpanId::from_hex(self.run.start.parent_span_id.as_deref().unwrap_or_default())
                .unwrap_or(SpanId::INVALID),
        }
    }

    fn id(&self, part: Node) -> SpanId {
        span_id(&self.run.id, &self.unique_name(part))
    }

    /// It does not depend on the order in which the journals were read.
    fn unique_name(&self, part: Node) -> String {
        let run = self.run;
        match part {
            Node::Root => ROOT.to_owned(),
            Node::Command(index) => run.commands[index].id(),
            Node::Phase(index) => {
                format!("{} phase {}", run.commands[run.phases[index].command].id(), run.phases[index].number.0)
            }
            Node::Visit(index) => {
                let visit = &run.visits[index];
                format!("{} {} {}", self.unique_name(Node::Phase(visit.phase)), visit.address, visit.ready.position.0)
            }
            Node::Block(index) => {
                let phase = self.tree.parent(part).map(|phase| self.unique_name(phase));
                format!("{} {}", phase.unwrap_or_default(), run.calls[index].target().unwrap_or_default())
            }
            Node::Launch(index) => run.launches[index].id(),
            Node::StartUp(index) => format!("{} start-up", run.launches[index].id()),
            Node::Call(index) => run.calls[index].id.to_string(),
            Node::Api(index) => run.api_requests[index].id.to_string(),
        }
    }

    fn data(&self, part: Node) -> SpanData {
        let mut content = self.content(part);
        let directory = self.command_of(part).map_or(&self.run.start.directory, |command| &command.start.directory);
        content.set("tfshim.directory", directory.clone());
        if let Node::Command(index) = part {
            content.set_flag("tfshim.critical_path", self.tree.is_critical(index));
        }
        let parent = self.parent_id(part);
        let (error_type, description) = content.error.take().unzip();
        content.set_known("error.type", error_type);
        let mut events = SpanEvents::default();
        events.events = content.events;
        SpanData {
            span_context: SpanContext::new(self.trace, self.id(part), TraceFlags::SAMPLED, false, TraceState::NONE),
            parent_span_id: parent,
            parent_span_is_remote: part == Node::Root && parent != SpanId::INVALID,
            span_kind: match part {
                Node::Call(_) => SpanKind::Server,
                Node::Api(_) => SpanKind::Client,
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

/// That of a command's span, or else of the run's own. It is known before the command starts.
pub fn id_of_process(run: &RunId, command: Option<CommandNumber>) -> SpanId {
    span_id(run, &command.map_or_else(|| ROOT.to_owned(), |number| number.to_string()))
}

fn span_id(run: &RunId, unique_name: &str) -> SpanId {
    SpanId::from_hex(&fingerprint(format!("{run} {unique_name}"), 8)).unwrap_or(SpanId::INVALID)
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
