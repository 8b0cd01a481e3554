//! Which answers take turns, and what shows that a resource has moved on.

use std::collections::HashSet;

use journal::event::{Step, Task};
use protocol::Rpc;
use protocol::rpc::Carries;
use terraform::resource::Resource;

/// Whether the call belongs to one visit. Some are made between visits, or beside them.
pub fn is_part_of_a_visit(rpc: Rpc) -> bool {
    use Rpc::*;
    matches!(rpc.carries(), Carries::Resource | Carries::DataSource | Carries::Ephemeral)
        && !matches!(rpc, MoveResourceState | RenewEphemeralResource | CloseEphemeralResource)
}

/// Whether only a resource whose answer has had its turn can make this call.
pub fn shows_a_move(rpc: Rpc) -> bool {
    use Rpc::*;
    matches!(
        rpc,
        UpgradeResourceIdentity
            | ReadResource
            | GenerateResourceConfig
            | PlanResourceChange
            | ApplyResourceChange
            | ReadDataSource
            | OpenEphemeralResource
    )
}

pub fn type_of(address: &str) -> &str {
    Resource::at_start_of(address).map_or("", |(resource, _)| resource.type_name)
}

/// Finds in the CLI's log the moves that no call will show.
#[derive(Default)]
pub struct Moves {
    /// The addresses that cannot go on without an answer.
    waiting: HashSet<String>,
    /// The addresses that, in this turn, have had their answer and announced their next call.
    about_to_call: HashSet<String>,
}

impl Moves {
    pub fn begin_turn(&mut self) {
        self.about_to_call.clear();
    }

    /// Says whether the step is such a move. A mocked resource makes no call after `Refreshes`.
    pub fn note_step(&mut self, address: &str, step: Step) -> bool {
        use Step::*;
        // A validation follows `Plans`, which could also be the first call of a resource that is new.
        let needs_no_call = matches!(step, Plans | Provisions | Done | Failed);
        let is_a_move = needs_no_call && (self.waiting.contains(address) || self.about_to_call.contains(address));

        if matches!(step, Refreshes | Applies(_)) && self.waiting.remove(address) {
            self.about_to_call.insert(address.to_owned());
        }
        match step {
            ReadsState
            | Refreshes
            | Plans
            | Imported
            | ValidatesData
            | ReadsData
            | OpensEphemeral
            | Ready(Task::ValidateBlock) => drop(self.waiting.insert(address.to_owned())),
            HasNoState | Provisions => drop(self.waiting.remove(address)),
            Done | Failed => {
                self.waiting.remove(address);
                self.about_to_call.remove(address);
            }
            Ready(_) | Began | ReadsPlan | Planned(_) | Applies(_) | WritesState => {}
        }
        is_a_move
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moves(steps: &[Step]) -> Vec<bool> {
        let mut moves = Moves::default();
        steps.iter().map(|&step| moves.note_step("t.a", step)).collect()
    }

    #[test]
    fn a_refresh_that_makes_no_call_moves_when_it_plans() {
        assert_eq!(moves(&[Step::ReadsState, Step::Refreshes, Step::Plans]), [false, false, true]);
    }

    #[test]
    fn a_new_resource_that_begins_to_plan_is_no_move() {
        assert_eq!(moves(&[Step::ReadsState, Step::HasNoState, Step::Plans]), [false; 3]);
    }
}
