//! Checks the recorded calls that were not checked as they went by: those of an older release, and very large ones.

use std::path::Path;

use journal::event::Check;
use journal::{Outcome, ReadError};
use protocol::checks::{self, CallValues};
use protocol::{Change, msgpack_scan};

use super::Recording;
use crate::model::{Call, CallIndex, Command, Run, RunReader};

/// In the values of one call.
const MOST_ELEMENTS: u64 = 2_000_000;

/// Reads a run to its end. A recording that cannot be read adds nothing.
pub fn finish(reader: RunReader) -> Result<Run, ReadError> {
    let folder = reader.folder().to_owned();
    let mut run = reader.finish()?;
    for (call, check) in check_calls(&folder, &run) {
        run.calls[call].check = Some(Box::new(check));
    }
    Ok(run)
}

fn check_calls(folder: &Path, run: &Run) -> Vec<(CallIndex, Check)> {
    let is_wanted = |call: &Call| is_worth_checking(run, call);
    if !run.start.recorded || !run.calls.iter().any(is_wanted) {
        return Vec::new();
    }
    let Ok(recording) = Recording::read(folder, run, is_wanted) else { return Vec::new() };
    let wanted = run.calls.iter().filter(|call| is_wanted(call));
    wanted.map(|call| (call.index, check(&recording, run, call))).collect()
}

fn is_worth_checking(run: &Run, call: &Call) -> bool {
    let launch = run.launch_of(call);
    if call.check.is_some() && launch.checks_skipped == 0 {
        return false;
    }
    if call.failed() {
        return !call.rpc.is_go_plugins();
    }
    // Terraform fails on a result that differs from its plan, so a command that succeeded had none.
    has_result(call) && !run.command_of(launch).is_some_and(Command::succeeded)
}

fn has_result(call: &Call) -> bool {
    call.outcome == Outcome::Ok && matches!(call.subject.change, Some(Change::Create | Change::Update))
}

fn check(recording: &Recording, run: &Run, call: &Call) -> Check {
    let request = recording.request(call);
    let values = CallValues::decode(call.rpc, request, recording.response(run, call), MOST_ELEMENTS);
    let values = values.unwrap_or_default();
    let mut check = call.checked().clone();
    match &values.config {
        Some(config) => check.large = checks::large_arguments(call.rpc, config),
        None if check.large.is_empty() => check.large.extend(msgpack_scan::cut_attribute(request)),
        None => {}
    }
    if has_result(call)
        && let (Some(planned), Some(result)) = (&values.planned, &values.result)
    {
        check.is_absent = result.is_nil();
        if !check.is_absent {
            let broken = checks::mismatches_of_result(planned, result, &recording.shapes(run, call).own);
            check.broken = checks::distinct(&broken.unwrap_or_default());
            check.is_forgiven = values.is_from_older_sdk;
        }
    }
    check
}
