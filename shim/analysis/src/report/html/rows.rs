//! The long lists of the page: phases, resources, calls and API requests.
//!
//! A row is a flat list and not an object, and its texts are positions in `texts`, so that 100,000 are quick to parse.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use journal::Outcome;
use journal::event::CallEnd;
use os::clock::Micros;
use serde::Serialize;
use serde_json::{Value, json};
use text::units::{count, duration};

use crate::model::critical_path::PathStep;
use crate::model::time_split::{CallSplitter, Split};
use crate::model::work::{self, Work, WorkSplitter};
use crate::model::{ApiRequest, Call, CommandIndex, LaunchIndex, Phase, PhaseIndex, Run};
use crate::report::{inspection, notes, time_tables};

#[derive(Default, Serialize)]
pub struct Rows<'a> {
    texts: Texts<'a>,
    phases: Vec<Value>,
    resources: Vec<ResourceRow>,
    /// In the order of their starts.
    calls: Vec<CallRow>,
    requests: Vec<Value>,
}

/// Its phase, name, work, start, length, whether it failed, whether it is on the critical path, and its parts.
#[derive(Serialize)]
struct ResourceRow(usize, usize, usize, Micros, Micros, u8, u8, Vec<u64>);

/// Its number, launch, resource, RPC, type, outcome, start, length, figures, parts and remarks.
#[derive(Serialize)]
struct CallRow(
    u32,
    LaunchIndex,
    usize,
    usize,
    usize,
    usize,
    Micros,
    Micros,
    Option<[u64; 10]>,
    Vec<u64>,
    Option<Box<Value>>,
);

#[derive(Default, Serialize)]
#[serde(transparent)]
struct Texts<'a> {
    list: Vec<Cow<'a, str>>,
    #[serde(skip)]
    positions: HashMap<Cow<'a, str>, usize>,
}

impl<'a> Texts<'a> {
    fn position_of(&mut self, text: impl Into<Cow<'a, str>>) -> usize {
        *self.positions.entry(text.into()).or_insert_with_key(|text| {
            self.list.push(text.clone());
            self.list.len() - 1
        })
    }

    /// The words for each part and then its time, the largest part first.
    fn parts(&mut self, split: &Split) -> Vec<u64> {
        let parts = split.largest_first().into_iter();
        parts.flat_map(|(part, time)| [self.position_of(part.words()) as u64, time]).collect()
    }
}

impl<'a> Rows<'a> {
    pub fn of(run: &'a Run, path: &[PathStep]) -> Self {
        let mut rows = Self::default();
        let critical: HashSet<_> = path.iter().filter_map(|step| Some(step.visit?.index)).collect();
        let splitter = WorkSplitter::new(run);
        let mut phases = HashMap::<(Option<CommandIndex>, Option<PhaseIndex>), usize>::new();
        for phase in &run.phases {
            phases.insert(
                (Some(phase.command), Some(phase.index)),
                rows.add_phase(run, Some(phase.command), Some(phase)),
            );
        }
        let mut calls = Vec::new();
        for work in work::all(run) {
            let key = (work.command, work.phase.map(|phase| phase.index));
            let phase = *phases.entry(key).or_insert_with(|| rows.add_phase(run, work.command, None));
            calls.extend(work.calls.iter().map(|&call| (call, rows.resources.len())));
            let is_critical = work.visits.iter().any(|visit| critical.contains(&visit.index));
            rows.add_resource(run, &work, phase, is_critical, &splitter.of(&work));
        }
        calls.sort_by_key(|(call, _)| call.from);
        let splitter = CallSplitter::new(run, &run.launches);
        for (call, resource) in calls {
            rows.add_call(run, call, resource, &splitter.of_call(call));
        }
        rows.requests = run.api().map(|each| request(run, each)).collect();
        rows
    }

    /// With no phase it stands for the calls of a command whose phase is not known. Gives its position.
    fn add_phase(&mut self, run: &Run, command: Option<CommandIndex>, phase: Option<&Phase>) -> usize {
        let command = command.map(|command| &run.commands[command]);
        let (from, until) =
            phase.map(Phase::interval).or(command.map(|it| it.life.interval())).unwrap_or(run.life.interval());
        let name = phase.map_or("phase not known", |phase| phase.name().unwrap_or("parallel walks"));
        let mut id = command.map(|command| command.id()).unwrap_or_default();
        id += &format!(".P{}", phase.map_or(0, |phase| phase.number.0));
        let place = command.filter(|_| run.commands.len() > 1 || run.has_several_directories());
        self.phases.push(json!({
            "id": id,
            "name": name,
            "place": place.map(|command| command.name() + &notes::place_of(run, command)),
            "from": run.offset(from),
            "until": run.offset(until),
            "failed": phase.is_some_and(|phase| phase.failed),
        }));
        self.phases.len() - 1
    }

    fn add_resource(&mut self, run: &Run, work: &Work<'a>, phase: usize, is_critical: bool, split: &Split) {
        let (from, until) = work.interval(run);
        let done: Vec<_> = work.visits.iter().map(|visit| time_tables::work_of(run, visit)).collect();
        self.resources.push(ResourceRow(
            phase,
            self.texts.position_of(work.name),
            self.texts.position_of(done.join(", ")),
            run.offset(from),
            until - from,
            work.failed().into(),
            is_critical.into(),
            self.texts.parts(split),
        ));
    }

    fn add_call(&mut self, run: &Run, call: &'a Call, resource: usize, split: &Split) {
        let remarks = self.remarks(run, call);
        self.calls.push(CallRow(
            call.id.number.0,
            call.launch,
            resource,
            self.texts.position_of(call.rpc_name()),
            self.texts.position_of(call.type_name().unwrap_or_default()),
            self.texts.position_of(call.outcome.key()),
            run.offset(call.from),
            call.duration(),
            call.end.as_deref().map(figures),
            self.texts.parts(split),
            remarks,
        ));
    }

    /// Most calls have none.
    fn remarks(&mut self, run: &Run, call: &Call) -> Option<Box<Value>> {
        let was_interrupted = run.was_interrupted(call);
        let inside = self.inside(run, call);
        let is_plain = call.diagnostics().is_empty() && call.faults.is_empty() && call.cached.is_none();
        if is_plain && !call.failed() && !was_interrupted && inside.is_none() {
            return None;
        }
        Some(Box::new(json!({
            "failure": call.failure(),
            "diagnostics": call.diagnostics(),
            "injected": run.rules(&call.faults),
            "cached": call.cached.is_some(),
            "interrupted": was_interrupted,
            "inside": inside,
        })))
    }

    /// The last look inside the provider while the call was open. A short call that one happened to meet has none.
    fn inside(&mut self, run: &Run, call: &Call) -> Option<Value> {
        const SHORT: Micros = os::clock::SECOND;
        if call.duration() < SHORT && call.outcome != Outcome::Open {
            return None;
        }
        let inspected = run.launch_of(call).inspections_within(call.interval()).last()?;
        let mut stacks = Vec::new();
        for stack in inspected.stacks_serving(call.rpc_name()) {
            let texts = [inspection::stack_title(stack), inspection::frames(stack).join("\n")];
            stacks.push(texts.map(|text| self.texts.position_of(text)));
        }
        let goroutines: usize = inspected.stacks_serving(call.rpc_name()).map(|stack| stack.count).sum();
        let mut caption = format!(
            "Seen {} into the call. Connections are those of the whole provider.",
            duration(inspected.at - call.from)
        );
        if stacks.len() > 1 {
            caption += &format!(" Not all of the {} need be this call's.", count(goroutines, "goroutine"));
        }
        let sentences: Vec<_> =
            inspection::sentences(inspected).into_iter().map(|it| self.texts.position_of(it)).collect();
        Some(json!({ "caption": caption, "sentences": sentences, "stacks": stacks }))
    }
}

fn figures(CallEnd { request, response, first_byte, .. }: &CallEnd) -> [u64; 10] {
    [
        request.bytes,
        request.messages,
        request.frames,
        request.largest_frame,
        response.bytes,
        response.messages,
        response.frames,
        response.largest_frame,
        first_byte.unwrap_or(0),
        request.stalled.saturating_add(response.stalled),
    ]
}

fn request(run: &Run, request: &ApiRequest) -> Value {
    json!({
        "id": request.id,
        "launch": request.launch,
        "call": request.call.map(|call| run.calls[call].id),
        "name": request.name(),
        "server": request.server(),
        "path": request.start.path,
        "from": run.offset(request.from),
        "until": run.offset(request.until),
        "bytes": request.request_bytes(),
        "received": request.response_bytes(),
        "result": request.result(),
        "wasReset": request.was_cut_off() && request.abort().is_some_and(|abort| abort.frame().is_some()),
        "failed": request.failure().is_some(),
        "injected": run.rules(&request.faults),
    })
}
