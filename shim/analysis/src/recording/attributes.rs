//! Adds to a run's model what only its recording can tell.

use std::path::Path;

use facts::event::Change;
use facts::journal::ReadError;
use facts::protocol::message::{Kind, Part, Side};
use facts::protocol::schema::Shape;
use facts::protocol::value::{self, Unknowns};
use facts::protocol::{Outcome, msgpack_scan};

use super::Recording;
use crate::model::{AttributeFacts, Call, CallIndex, Command, Run, RunReader};

/// Reads a run to its end. A recording that cannot be read adds nothing.
pub fn finish(reader: RunReader) -> Result<Run, ReadError> {
    let folder = reader.folder().to_owned();
    let mut run = reader.finish()?;
    for (call, attributes) in inspect_calls(&folder, &run) {
        run.calls[call].attributes = Some(Box::new(attributes));
    }
    Ok(run)
}

fn inspect_calls(folder: &Path, run: &Run) -> Vec<(CallIndex, AttributeFacts)> {
    let is_wanted = |call: &Call| is_worth_inspecting(run, call);
    if !run.start.recorded || !run.calls.iter().any(is_wanted) {
        return Vec::new();
    }
    let Ok(recording) = Recording::read(folder, run, is_wanted) else { return Vec::new() };
    let wanted = run.calls.iter().filter(|call| is_wanted(call));
    wanted.map(|call| (call.index, inspect(&recording, run, call))).collect()
}

fn is_worth_inspecting(run: &Run, call: &Call) -> bool {
    if call.failed() {
        return !call.rpc.is_go_plugins();
    }
    let has_result =
        call.outcome == Outcome::Ok && matches!(call.subject.change, Some(Change::Create | Change::Update));
    // Terraform fails on a result that differs from its plan, so a command that succeeded had none.
    has_result && !run.command_of(run.launch_of(call)).is_some_and(Command::succeeded)
}

fn inspect(recording: &Recording, run: &Run, call: &Call) -> AttributeFacts {
    let request = recording.parts(run, call, Side::Request);
    let response = recording.parts(run, call, Side::Response);
    let largest = largest_attribute(request.iter().chain(&response));
    AttributeFacts {
        largest_attribute: largest.or_else(|| msgpack_scan::cut_attribute(recording.request(call))),
        inconsistent: if call.failed() { Vec::new() } else { inconsistent(&request, &response) },
    }
}

fn largest_attribute<'a>(parts: impl Iterator<Item = &'a Part>) -> Option<(String, u64)> {
    let objects = parts.filter(|part| part.kind == Kind::Value && matches!(part.shape, Shape::Object(_)));
    let attributes = objects.flat_map(|part| value::attributes(&part.value, &part.shape));
    let (bytes, path) = attributes.map(|leaf| (leaf.bytes(), leaf.path)).max()?;
    Some((path, bytes))
}

fn inconsistent(request: &[Part], response: &[Part]) -> Vec<String> {
    let Some(planned) = request.iter().find(|part| part.label == "planned_state") else { return Vec::new() };
    let Some(applied) = response.iter().find(|part| part.label == "new_state") else { return Vec::new() };
    // Terraform forgives the older SDK everything but a resource that is not there at all.
    if response.iter().any(|part| part.label == "legacy_type_system") && !applied.value.is_nil() {
        return Vec::new();
    }
    let mut names = Vec::new();
    for [leaf, _] in value::differences([&planned.value, &applied.value], &planned.shape, Unknowns::MatchAnything) {
        // The key of a map is a value too, and a finding is exported.
        let name = leaf.path.split("[\"").next().unwrap_or_default();
        names.push(if name.is_empty() { "the whole resource" } else { name }.to_owned());
    }
    names.dedup();
    names
}
