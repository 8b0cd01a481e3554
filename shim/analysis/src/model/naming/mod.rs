//! Gives calls their addresses. A call that two addresses could fit gets none.

mod by_log;
mod by_output;
mod openings;

use terraform::resource::block_of;

use super::Run;

/// The CLI's output names a call by its id, and its log by its place among the lines. The log also says the block.
pub(super) fn name_calls(run: &mut Run) {
    by_output::name_calls(run);
    for call in &mut run.calls {
        let mut blocks = call.address.iter().chain(call.possible_addresses.iter()).map(|address| block_of(address));
        call.resource = blocks.next().filter(|first| blocks.all(|other| other == *first));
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
