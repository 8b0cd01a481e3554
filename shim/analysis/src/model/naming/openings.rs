//! Where in the CLI's log a visit may have made a call, and of which kind.
//!
//! An opening too many only leaves a call without a name. One too few could give it a wrong one.

use journal::event::{PlannedAction, Step, Task};
use journal::ids::LogPosition;
use protocol::{Change, Rpc};
use terraform::resource::Mode;

use crate::model::{Call, Visit, VisitIndex};

/// An RPC, and for a plan or an apply the change that it is about.
pub type CallKind = (Rpc, Option<Change>);

const PLAN_CREATE: CallKind = (Rpc::PlanResourceChange, Some(Change::Create));
const PLAN_UPDATE: CallKind = (Rpc::PlanResourceChange, Some(Change::Update));
const PLAN_DELETE: CallKind = (Rpc::PlanResourceChange, Some(Change::Delete));

/// Room for one call, which began after `from` and was answered before `until`.
pub struct Opening {
    pub visit: VisitIndex,
    /// The calls of a visit are made in this order.
    pub order: usize,
    pub kind: CallKind,
    pub from: LogPosition,
    pub until: LogPosition,
}

pub fn kind_of(call: &Call) -> CallKind {
    (call.rpc, call.subject.proposed.or(call.subject.change))
}

pub fn of(visit: &Visit) -> Vec<Opening> {
    let still_open = LogPosition(u64::MAX);
    let end = visit.end.map_or(still_open, |end| end.position);
    let mut openings = Vec::new();
    let mut stretch = Stretch { task: visit.task, mode: visit.mode(), next: None, may_have_state: true };
    for (mark, next) in visit.stretches() {
        match mark.step {
            Step::Ready(task) if task != Task::Instance => stretch.task = task,
            Step::HasNoState => stretch.may_have_state = visit.is_shared,
            Step::Imported => stretch.may_have_state = true,
            _ => {}
        }
        // In a shared visit, the next line may be the other node's.
        let next = next.filter(|_| !visit.is_shared);
        stretch.next = next.map(|next| next.step);
        for kind in stretch.calls_after(mark.step) {
            let until = match next {
                Some(next) if kind.0 != Rpc::GenerateResourceConfig => next.position,
                _ => end,
            };
            openings.push(Opening { visit: visit.index, order: openings.len(), kind, from: mark.position, until });
        }
    }
    openings
}

/// What is known of the time between two lines of a visit.
struct Stretch {
    task: Task,
    mode: Mode,
    /// The step that ends it.
    next: Option<Step>,
    may_have_state: bool,
}

impl Stretch {
    fn calls_after(&self, step: Step) -> Vec<CallKind> {
        if self.next == Some(Step::HasNoState) {
            return Vec::new();
        }
        let mut kinds: Vec<_> = self.rpcs_after(step).iter().map(|&rpc| (rpc, None)).collect();
        match step {
            Step::Plans => kinds.extend(self.plans()),
            Step::Applies(change) => kinds.push((Rpc::ApplyResourceChange, change)),
            Step::ReadsState | Step::WritesState if self.may_plan_a_removal() => kinds.push(PLAN_DELETE),
            _ => {}
        }
        kinds
    }

    fn rpcs_after(&self, step: Step) -> &'static [Rpc] {
        use Rpc::*;
        match (step, self.mode) {
            (Step::Ready(Task::ValidateBlock), _) if self.next == Some(Step::Began) => &[],
            (Step::Ready(Task::ValidateBlock), mode) => validation_of(mode),
            (Step::Began, mode) if self.task == Task::ValidateBlock => validation_of(mode),
            (Step::Ready(Task::CloseBlock), _) => &[CloseEphemeralResource],
            (Step::Ready(_), Mode::List) => &[ValidateListResourceConfig, ListResource],
            (Step::Ready(_), Mode::Managed) if self.is_open_ended() => &[ImportResourceState],
            (_, Mode::Managed) if self.next == Some(Step::Imported) => &[ImportResourceState],
            (Step::Imported, _) => &[GenerateResourceConfig],
            (Step::ReadsState, Mode::Managed) => &[MoveResourceState, UpgradeResourceState, UpgradeResourceIdentity],
            (Step::Refreshes, Mode::Managed) => &[ReadResource],
            (Step::Plans, _) => &[ValidateResourceConfig],
            (Step::ValidatesData, _) => &[ValidateDataResourceConfig],
            (Step::ReadsData, _) => &[ReadDataSource],
            (Step::OpensEphemeral, _) => &[ValidateEphemeralResourceConfig, OpenEphemeralResource],
            _ => &[],
        }
    }

    /// Whether it may have ended anywhere.
    fn is_open_ended(&self) -> bool {
        matches!(self.next, None | Some(Step::Failed))
    }

    /// A replacement is planned twice: as an update, and then as a create.
    fn plans(&self) -> &'static [CallKind] {
        match self.next {
            Some(Step::Planned(PlannedAction::Keep) | Step::Applies(Some(Change::Update))) => &[PLAN_UPDATE],
            Some(Step::Planned(PlannedAction::Create)) => &[PLAN_CREATE],
            _ if self.may_have_state => &[PLAN_UPDATE, PLAN_CREATE],
            _ => &[PLAN_CREATE],
        }
    }

    /// No line announces this call.
    fn may_plan_a_removal(&self) -> bool {
        match (self.task, self.next) {
            (_, Some(Step::Planned(PlannedAction::Delete))) => true,
            (Task::DeposedRemoval, Some(Step::Applies(_) | Step::Provisions)) => true,
            (Task::Removal | Task::DeposedRemoval, _) => self.is_open_ended(),
            _ => false,
        }
    }
}

fn validation_of(mode: Mode) -> &'static [Rpc] {
    match mode {
        Mode::Managed => &[Rpc::ValidateResourceConfig],
        Mode::Data => &[Rpc::ValidateDataResourceConfig],
        Mode::Ephemeral => &[Rpc::ValidateEphemeralResourceConfig],
        Mode::List => &[Rpc::ValidateListResourceConfig],
    }
}
