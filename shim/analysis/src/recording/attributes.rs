//! Adds to a run's model what only its recording can tell.

use facts::event::Change;
use facts::journal::ReadError;
use facts::protocol::message::{Kind, Part, Side};
use facts::protocol::value::{self, Unknowns};

use super::Recording;
use crate::model::{AttributeFacts, Call, Outcome, Run, RunReader};

/// Reads a run to its end. A recording that cannot be read adds nothing.
pub fn finish(reader: RunReader) -> Result<Run, ReadError> {
    let folder = reader.folder().to_owned();
    let mut run = reader.finish()?;
    // Terraform fails on a result that differs from its plan, so a command that succeeded had none.
    let is_suspect =
        |call: &Call| call.outcome == Outcome::Ok && call.subject.change.is_some_and(|change| change != Change::Delete);
    let may_have_failed = |call: &Call| {
        run.command_of(run.launch_of(call)).is_none_or(|command| command.life.exit.is_none() || command.failed())
    };
    let wanted = |call: &Call| !call.is_go_plugins() && (call.failed() || (is_suspect(call) && may_have_failed(call)));
    if run.start.recorded
        && run.calls.iter().any(wanted)
        && let Ok(recording) = Recording::read(&folder, &run, wanted)
    {
        let found: Vec<_> = run
            .calls
            .iter()
            .filter(|call| wanted(call))
            .map(|call| (call.position, inspect(&recording, &run, call)))
            .collect();
        found.into_iter().for_each(|(call, attributes)| run.calls[call].attributes = Some(Box::new(attributes)));
    }
    Ok(run)
}

fn inspect(recording: &Recording, run: &Run, call: &Call) -> AttributeFacts {
    let [request, response] = [Side::Request, Side::Response].map(|side| recording.parts(run, call, side));
    let values = request
        .iter()
        .chain(&response)
        .filter(|part| part.kind == Kind::Value && matches!(part.shape, facts::protocol::schema::Shape::Object(_)));
    let sizes =
        values.flat_map(|part| value::attributes(&part.value, &part.shape)).map(|leaf| (leaf.bytes(), leaf.path));
    AttributeFacts {
        largest_attribute: sizes
            .max()
            .map(|(bytes, path)| (path, bytes))
            .or_else(|| facts::protocol::msgpack_scan::cut_attribute(recording.request(call))),
        inconsistent: inconsistent(&request, &response).filter(|_| !call.failed()).unwrap_or_default(),
    }
}

fn inconsistent(request: &[Part], response: &[Part]) -> Option<Vec<String>> {
    let (planned, applied) = (
        request.iter().find(|part| part.label == "planned_state")?,
        response.iter().find(|part| part.label == "new_state")?,
    );
    // Terraform forgives the older SDK everything but a resource that is not there at all.
    if response.iter().any(|part| part.label == "legacy_type_system") && !applied.value.is_nil() {
        return None;
    }
    let differences =
        value::differences([&planned.value, &applied.value], &planned.shape, Unknowns::MatchAnything).into_iter();
    // The key of a map is a value too, and a finding is exported.
    let mut names: Vec<_> = differences
        .map(|[leaf, _]| {
            leaf.path.split("[\"").next().filter(|name| !name.is_empty()).unwrap_or("the whole resource").to_owned()
        })
        .collect();
    names.dedup();
    Some(names)
}
