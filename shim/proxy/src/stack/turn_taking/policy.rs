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
    serves: Serves,
    ids_by_type: HashMap<String, Ids>,
    hasher: RandomState,
    /// The addresses that cannot go on without an answer that takes its turn.
    held: HashSet<String>,
    /// Those that, in this turn, have had their answer and announced their next call.
    about_to_call: HashSet<String>,
    /// Those that have read their planned change, and will apply it.
    applying: HashSet<String>,
}

/// Which of the CLI's phases the launch was made for.
#[derive(Clone, Copy, PartialEq)]
enum Serves {
    Unknown,
    /// So no apply can follow.
    OnePlan,
    /// As it may in a test.
    SeveralPhases,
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
            serves: Serves::Unknown,
            ids_by_type: HashMap::new(),
            hasher: RandomState::new(),
            held: HashSet::new(),
            about_to_call: HashSet::new(),
            applying: HashSet::new(),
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
        let may_apply = self.serves != Serves::OnePlan;
        match (self.naming, rpc) {
            _ if rpc.changes_things() => false,
            (Naming::Exact, _) => true,
            (Naming::Usual { output_has_ids }, Rpc::UpgradeResourceState | Rpc::UpgradeResourceIdentity) => {
                may_apply || !output_has_ids || !self.has_unique_ids(type_name)
            }
            (_, Rpc::PlanResourceChange) => may_apply,
            _ => false,
        }
    }

    /// Says whether a move can be expected in it. It cannot if the lines that we rely on are missing.
    pub fn begin_turn(&mut self, type_name: &str) -> bool {
        self.about_to_call.clear();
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

    /// Whether a resource has moved on in a way that no call will show. A mocked one makes none after `Refreshes`.
    pub fn is_a_move(&self, address: &str, step: Step) -> bool {
        let was_held = self.held.contains(address) || self.about_to_call.contains(address);
        // A validation follows `Plans`, which could also be the first call of a resource that is new.
        was_held && matches!(step, Step::Plans | Step::Provisions | Step::Done | Step::Failed)
    }

    pub fn note_new_phase(&mut self) {
        self.serves = Serves::SeveralPhases;
    }

    pub fn note_step(&mut self, address: &str, step: Step) {
        match step {
            Step::Refreshes | Step::Planned(_) if self.serves == Serves::Unknown => self.serves = Serves::OnePlan,
            Step::ReadsPlan => drop(self.applying.insert(address.to_owned())),
            Step::Done | Step::Failed => {
                self.applying.remove(address);
                self.about_to_call.remove(address);
            }
            _ => {}
        }
        if matches!(step, Step::Refreshes | Step::Applies(_)) && self.held.contains(address) {
            self.about_to_call.insert(address.to_owned());
        }
        if self.is_held_after(address, step) {
            self.held.insert(address.to_owned());
        } else {
            self.held.remove(address);
        }
    }

    fn is_held_after(&self, address: &str, step: Step) -> bool {
        use Step::*;
        let is_exact = self.naming == Naming::Exact;
        match step {
            ReadsState => true,
            Plans => is_exact || self.applying.contains(address),
            Refreshes | Imported | ValidatesData | ReadsData | OpensEphemeral | Ready(Task::ValidateBlock) => is_exact,
            HasNoState | Applies(_) | Provisions | Done | Failed => false,
            Ready(_) | Began | ReadsPlan | Planned(_) | WritesState => self.held.contains(address),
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
    fn a_plan_call_is_awaited_only_before_an_apply() {
        let mut policy = Policy::new(USUAL);
        policy.note_step("t.a", Step::Plans);
        policy.note_step("u.a", Step::ReadsPlan);
        policy.note_step("u.a", Step::Plans);
        assert_eq!(["t", "u"].map(|name| policy.begin_turn(name)), [false, true]);
    }

    #[test]
    fn a_refresh_that_makes_no_call_ends_only_its_own_turn() {
        let mut policy = Policy::new(USUAL);
        policy.note_step("t.a", Step::ReadsState);
        policy.begin_turn("t");
        policy.note_step("t.a", Step::Refreshes);
        assert!(policy.is_a_move("t.a", Step::Plans));
        policy.begin_turn("t");
        assert!(!policy.is_a_move("t.a", Step::Plans));
    }

    #[test]
    fn a_new_resource_that_begins_to_plan_is_no_move() {
        let mut policy = Policy::new(USUAL);
        policy.note_step("t.a", Step::ReadsState);
        policy.note_step("t.a", Step::HasNoState);
        assert!(!policy.is_a_move("t.a", Step::Plans));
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
