//! Which answers take turns, and what shows that a resource has moved on.
//!
//! The answer to a change never waits, since a crash in that moment would lose its state. An apply is named by holding
//! the answer before it, and so is a refresh.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher as _, RandomState};

use facts::event::{Change, Step, Task};
use facts::protocol::Rpc;
use facts::protocol::rpc::Carries;
use facts::resource::Resource;

/// A type's ids are trusted once this many of its refreshes have all had one of their own.
const TRIAL_REFRESHES: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Naming {
    /// Applies take turns, and refreshes do where the ids in the CLI's output cannot tell them apart.
    Usual { output_has_ids: bool },
    /// `--exact-addresses`
    Exact,
}

pub struct Policy {
    naming: Naming,
    /// The launch serves a plan, where no apply can follow.
    is_planning: bool,
    ids_by_type: HashMap<String, Ids>,
    hasher: RandomState,
    /// The addresses that cannot go on without an answer that takes its turn.
    held: HashSet<String>,
}

/// Those of the resources that have been refreshed.
#[derive(Default)]
struct Ids {
    hashes: HashSet<u64>,
    one_is_missing_or_repeated: bool,
}

impl Policy {
    pub fn new(naming: Naming) -> Self {
        Self {
            naming,
            is_planning: false,
            ids_by_type: HashMap::new(),
            hasher: RandomState::new(),
            held: HashSet::new(),
        }
    }

    pub fn concerns(&self, rpc: Rpc) -> bool {
        use Rpc::*;
        match (self.naming, rpc) {
            // These are made between visits, or beside them.
            (_, MoveResourceState | RenewEphemeralResource | CloseEphemeralResource) => false,
            (Naming::Exact, _) => matches!(rpc.carries(), Carries::Resource | Carries::DataSource | Carries::Ephemeral),
            (
                _,
                UpgradeResourceState
                | UpgradeResourceIdentity
                | ReadResource
                | PlanResourceChange
                | ApplyResourceChange,
            ) => true,
            _ => false,
        }
    }

    fn has_unique_ids(&self, type_name: &str) -> bool {
        let are_unique = |ids: &Ids| ids.hashes.len() >= TRIAL_REFRESHES && !ids.one_is_missing_or_repeated;
        self.ids_by_type.get(type_name).is_some_and(are_unique)
    }

    pub fn holds_answer_to(&self, rpc: Rpc, type_name: &str) -> bool {
        match (self.naming, rpc) {
            _ if rpc.changes_things() => false,
            (Naming::Exact, _) => true,
            (Naming::Usual { output_has_ids }, Rpc::UpgradeResourceState | Rpc::UpgradeResourceIdentity) => {
                !self.is_planning || !output_has_ids || !self.has_unique_ids(type_name)
            }
            (_, Rpc::PlanResourceChange) => !self.is_planning,
            _ => false,
        }
    }

    /// Whether a turn for this type can show anything. It cannot if the lines that we rely on are missing.
    pub fn expects_a_move(&self, type_name: &str) -> bool {
        self.naming == Naming::Exact || self.held.iter().any(|address| is_of_type(address, type_name))
    }

    pub fn note_request(&mut self, rpc: Rpc, type_name: &str, id: Option<&[u8]>) {
        if rpc == Rpc::ReadResource {
            let ids = self.ids_by_type.entry(type_name.to_owned()).or_default();
            ids.one_is_missing_or_repeated |= id.is_none() || !ids.hashes.insert(self.hasher.hash_one(id));
        }
    }

    /// Whether only a resource whose answer has had its turn can make this call.
    pub fn shows_a_move(&self, rpc: Rpc, proposed: Option<Change>) -> bool {
        use Rpc::*;
        match rpc {
            PlanResourceChange => self.naming == Naming::Exact || proposed == Some(Change::Delete),
            UpgradeResourceIdentity | ReadResource | GenerateResourceConfig | ApplyResourceChange => true,
            ReadDataSource | OpenEphemeralResource => true,
            _ => false,
        }
    }

    /// Says whether a resource has moved on in a way that no call will show.
    pub fn note_step(&mut self, address: &str, step: Step) -> bool {
        self.is_planning |= matches!(step, Step::Refreshes | Step::Planned(_));
        let was_held = self.held.contains(address);
        match self.is_held_after(step) {
            Some(true) => drop(self.held.insert(address.to_owned())),
            Some(false) => drop(self.held.remove(address)),
            None => {}
        }
        // A validation follows `Plans`, which could also be the first call of a resource that is new.
        was_held && matches!(step, Step::Plans | Step::Provisions | Step::Done | Step::Failed)
    }

    /// `None` for a step that changes nothing in that.
    fn is_held_after(&self, step: Step) -> Option<bool> {
        let is_exact = self.naming == Naming::Exact;
        match step {
            Step::ReadsState => Some(true),
            Step::Plans => Some(is_exact || !self.is_planning),
            Step::Refreshes | Step::Imported | Step::ValidatesData | Step::ReadsData | Step::OpensEphemeral => {
                Some(is_exact)
            }
            Step::Ready(Task::ValidateBlock) => Some(is_exact),
            Step::HasNoState | Step::Applies(_) | Step::Provisions | Step::Done | Step::Failed => Some(false),
            Step::Ready(_) | Step::Began | Step::Planned(_) | Step::WritesState => None,
        }
    }
}

pub fn is_of_type(address: &str, type_name: &str) -> bool {
    Resource::at_start_of(address).is_some_and(|(resource, _)| resource.type_name == type_name)
}

#[cfg(test)]
mod tests {
    use super::*;

    const USUAL: Naming = Naming::Usual { output_has_ids: true };

    #[test]
    fn the_answer_to_a_change_never_waits() {
        for naming in [USUAL, Naming::Exact] {
            assert!(!Policy::new(naming).holds_answer_to(Rpc::ApplyResourceChange, "t"));
        }
    }

    #[test]
    fn in_a_plan_only_a_type_with_a_repeated_id_takes_turns() {
        let mut policy = Policy::new(USUAL);
        policy.note_step("t.a", Step::Refreshes);
        for id in 0..30 {
            policy.note_request(Rpc::ReadResource, "t", Some(&[id]));
            policy.note_request(Rpc::ReadResource, "u", Some(&[id % 29]));
        }
        assert_eq!(["t", "u"].map(|name| policy.holds_answer_to(Rpc::UpgradeResourceState, name)), [false, true]);
        assert!(!policy.holds_answer_to(Rpc::PlanResourceChange, "u"));
    }
}
