//! Which answers take turns, and what shows that a resource has moved on.
//!
//! The answer to a change never waits, since a crash in that moment would lose its state. An apply is named by holding
//! the answer before it, and so is a refresh. Any other answer waits only if it could be for either of two blocks.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher as _, RandomState};

use facts::event::{Change, Step, Task};
use facts::protocol::Rpc;
use facts::protocol::rpc::Carries;
use facts::resource::{Resource, block_of};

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
    /// The phase is a plan, where no apply can follow.
    is_planning: bool,
    ids_by_type: HashMap<String, Ids>,
    hasher: RandomState,
    /// By type and then by address, the resources that cannot go on without an answer.
    waiting: HashMap<String, HashMap<String, Waiting>>,
    /// The addresses that have read their planned change, and will apply it.
    applying: HashSet<String>,
    turn: Turn,
}

struct Waiting {
    block: String,
    /// Its next call is a refresh or an apply.
    precedes_work: bool,
}

#[derive(Default)]
struct Turn {
    /// It is to name the very call that is answered, and not only the one after it.
    is_exact: bool,
    /// The addresses that, in this turn, have had their answer and announced their next call.
    about_to_call: HashSet<String>,
}

/// Those of the resources that have been refreshed.
#[derive(Default)]
struct Ids {
    hashes: HashSet<u64>,
    one_is_missing_or_repeated: bool,
}

/// Whether the call belongs to one visit. Some are made between visits, or beside them.
pub fn is_part_of_a_visit(rpc: Rpc) -> bool {
    use Rpc::*;
    matches!(rpc.carries(), Carries::Resource | Carries::DataSource | Carries::Ephemeral)
        && !matches!(rpc, MoveResourceState | RenewEphemeralResource | CloseEphemeralResource)
}

impl Policy {
    pub fn new(naming: Naming) -> Self {
        Self {
            naming,
            is_planning: false,
            ids_by_type: HashMap::new(),
            hasher: RandomState::new(),
            waiting: HashMap::new(),
            applying: HashSet::new(),
            turn: Turn::default(),
        }
    }

    /// Says whether the next answer must wait for a move. It need not if the lines that we rely on are missing.
    pub fn begin_turn(&mut self, rpc: Rpc, type_name: &str) -> bool {
        let waiting = || self.waiting.get(type_name).into_iter().flat_map(HashMap::values);
        let has_several_blocks = waiting().zip(waiting().skip(1)).any(|(one, next)| one.block != next.block);
        let is_exact = self.naming == Naming::Exact || has_several_blocks;
        let names_work = self.may_name_work(rpc, type_name) && waiting().any(|resource| resource.precedes_work);
        self.turn = Turn { is_exact, ..Turn::default() };
        is_exact || names_work
    }

    /// Whether a turn for this answer could name an apply or a refresh that nothing else names.
    fn may_name_work(&self, rpc: Rpc, type_name: &str) -> bool {
        match rpc {
            Rpc::UpgradeResourceState | Rpc::UpgradeResourceIdentity => {
                !self.is_planning || !self.output_tells_refreshes_apart(type_name)
            }
            Rpc::PlanResourceChange => !self.is_planning,
            _ => false,
        }
    }

    fn output_tells_refreshes_apart(&self, type_name: &str) -> bool {
        let are_unique = |ids: &Ids| ids.hashes.len() >= TRIAL_REFRESHES && !ids.one_is_missing_or_repeated;
        self.naming == Naming::Usual { output_has_ids: true } && self.ids_by_type.get(type_name).is_some_and(are_unique)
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
            PlanResourceChange => self.turn.is_exact || proposed == Some(Change::Delete),
            UpgradeResourceIdentity | ReadResource | GenerateResourceConfig | ApplyResourceChange => true,
            ReadDataSource | OpenEphemeralResource => true,
            _ => false,
        }
    }

    /// Whether a resource has moved on in a way that no call will show. A mocked one makes none after `Refreshes`.
    pub fn is_a_move(&self, address: &str, step: Step) -> bool {
        let waiting = self.waiting.get(type_of(address)).and_then(|of_type| of_type.get(address));
        let was_held = waiting.is_some_and(|waiting| waiting.precedes_work || self.turn.is_exact);
        // A validation follows `Plans`, which could also be the first call of a resource that is new.
        let needs_no_call = matches!(step, Step::Plans | Step::Provisions | Step::Done | Step::Failed);
        needs_no_call && (was_held || self.turn.about_to_call.contains(address))
    }

    /// In a test, one launch may serve several.
    pub fn note_new_phase(&mut self) {
        self.is_planning = false;
        self.ids_by_type.clear();
    }

    pub fn note_step(&mut self, address: &str, step: Step) {
        use Step::*;
        self.is_planning |= matches!(step, Refreshes | Planned(_));
        if matches!(step, Refreshes | Applies(_)) && self.stop_waiting(address) {
            self.turn.about_to_call.insert(address.to_owned());
        }
        match step {
            ReadsPlan => drop(self.applying.insert(address.to_owned())),
            ReadsState => self.start_waiting(address, true),
            Plans => self.start_waiting(address, self.applying.contains(address)),
            Refreshes | Imported | ValidatesData | ReadsData | OpensEphemeral | Ready(Task::ValidateBlock) => {
                self.start_waiting(address, false);
            }
            HasNoState | Provisions => drop(self.stop_waiting(address)),
            Done | Failed => {
                self.stop_waiting(address);
                self.applying.remove(address);
                self.turn.about_to_call.remove(address);
            }
            Ready(_) | Began | Planned(_) | Applies(_) | WritesState => {}
        }
    }

    fn start_waiting(&mut self, address: &str, precedes_work: bool) {
        let of_type = self.waiting.entry(type_of(address).to_owned()).or_default();
        of_type.insert(address.to_owned(), Waiting { block: block_of(address), precedes_work });
    }

    /// Says whether it was waiting.
    fn stop_waiting(&mut self, address: &str) -> bool {
        self.waiting.get_mut(type_of(address)).and_then(|of_type| of_type.remove(address)).is_some()
    }
}

pub fn type_of(address: &str) -> &str {
    Resource::at_start_of(address).map_or("", |(resource, _)| resource.type_name)
}

#[cfg(test)]
mod tests {
    use super::*;

    const USUAL: Naming = Naming::Usual { output_has_ids: true };
    const UPGRADE: Rpc = Rpc::UpgradeResourceState;
    const PLAN: Rpc = Rpc::PlanResourceChange;

    fn after(steps: &[(&str, Step)]) -> Policy {
        let mut policy = Policy::new(USUAL);
        steps.iter().for_each(|&(address, step)| policy.note_step(address, step));
        policy
    }

    #[test]
    fn plans_take_turns_only_before_an_apply_or_beside_another_block() {
        let mut policy = after(&[("apply.a", Step::ReadsPlan)]);
        for address in ["apply.a", "one.a[0]", "one.a[1]", "two.a", "two.b"] {
            policy.note_step(address, Step::Plans);
        }
        assert_eq!(["apply", "one", "two"].map(|name| policy.begin_turn(PLAN, name)), [true, false, true]);
    }

    #[test]
    fn a_refresh_that_makes_no_call_ends_only_its_own_turn() {
        let mut policy = after(&[("t.a", Step::ReadsState)]);
        policy.begin_turn(UPGRADE, "t");
        policy.note_step("t.a", Step::Refreshes);
        assert!(policy.is_a_move("t.a", Step::Plans));
        policy.begin_turn(UPGRADE, "t");
        assert!(!policy.is_a_move("t.a", Step::Plans));
    }

    #[test]
    fn a_new_resource_that_begins_to_plan_is_no_move() {
        assert!(!after(&[("t.a", Step::ReadsState), ("t.a", Step::HasNoState)]).is_a_move("t.a", Step::Plans));
    }

    #[test]
    fn in_a_plan_only_a_type_with_a_repeated_id_takes_turns() {
        let mut policy = after(&[("v.a", Step::Refreshes), ("t.a", Step::ReadsState), ("u.a", Step::ReadsState)]);
        for id in 0..30 {
            policy.note_request(Rpc::ReadResource, "t", Some(&[id]));
            policy.note_request(Rpc::ReadResource, "u", Some(&[id % 29]));
        }
        assert_eq!(["t", "u"].map(|name| policy.begin_turn(UPGRADE, name)), [false, true]);
        assert!(!policy.begin_turn(PLAN, "u"));
    }
}
