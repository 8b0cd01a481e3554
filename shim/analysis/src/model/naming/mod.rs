//! Gives calls their addresses. A call that two addresses could fit gets none.

mod assignment;
mod by_log;
mod by_output;
mod openings;

use facts::resource::block_of;

use super::Run;

pub use by_output::unfinished;

/// The CLI's output names a call by its id, and its log by its place among the lines. The log also says the block.
pub(super) fn name_calls(run: &mut Run) {
    by_output::name_calls(run);
    for call in &mut run.calls {
        call.resource = call.address.as_deref().map(block_of);
        call.visit = None;
    }
    for visit in &mut run.visits {
        visit.calls.clear();
    }
    // Elimination is sound only if no line is missing.
    if run.losses.is_empty() {
        by_log::name_calls(run);
    }
}
