//! What is kept of the CLI's own log: where its walk of the graph is. Nothing here holds a value.

use protocol::Change;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LogLine {
    Prepares(Preparation),
    /// The CLI begins to build a graph, which it will then walk.
    PhaseStarted(PhaseKind),
    /// The walk has reached the end of its graph. One with an error never does.
    PhaseEnded,
    /// Some part of the graph has failed.
    PhaseFailed,
    /// The CLI starts the provider with this address, to read its schema or to configure it.
    ProviderStarts(String),
    ProviderReady(String),
    Resource(String, Step),
    /// The CLI fails the resource with this address, though no call has failed.
    Rejects(String, Rejection),
    /// The CLI begins to write its state to the backend.
    SavesState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rejection {
    /// Its plan during the apply is not the one that was approved.
    FinalPlan,
    /// Any other answer of the provider's that breaks the protocol's rules.
    Answer,
    NewerState {
        stored: i64,
        known: i64,
    },
    NewerIdentity {
        stored: i64,
        known: i64,
    },
}

/// What the CLI does before its first phase, in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Preparation {
    OpensBackend,
    LocksState,
    ReadsState,
    LoadsConfiguration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PhaseKind {
    Validate,
    Plan,
    Apply,
    Import,
    Eval,
    #[serde(other)]
    Other,
}

impl PhaseKind {
    /// The name in reports and on spans.
    pub fn key(self) -> &'static str {
        match self {
            Self::Validate => "validate",
            Self::Plan => "plan",
            Self::Apply => "apply",
            Self::Import => "import",
            Self::Eval => "eval",
            Self::Other => "other",
        }
    }
}

/// Where the CLI is with one resource. It takes one step after the other, and waits for each call in between.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// All that it depends on is done. It may still have to wait for a slot.
    Ready(Task),
    /// It has its slot.
    Began,
    /// It reads its planned change, in order to apply it.
    ReadsPlan,
    ReadsState,
    /// So the step before leads to no call.
    HasNoState,
    Imported,
    Refreshes,
    Plans,
    Planned(PlannedAction),
    ValidatesData,
    ReadsData,
    OpensEphemeral,
    Applies(Option<Change>),
    Provisions,
    WritesState,
    Done,
    Failed,
}

impl Step {
    /// Whether a call or a provisioner may run from this step until the next.
    pub fn may_wait(self) -> bool {
        use Step::*;
        matches!(
            self,
            ReadsState | Refreshes | Plans | ValidatesData | ReadsData | OpensEphemeral | Applies(_) | Provisions
        )
    }
}

/// What the CLI visits a resource for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    /// To validate a block, before it has instances.
    ValidateBlock,
    /// To plan or apply an instance.
    Instance,
    /// To plan or apply an instance's removal.
    Removal,
    /// The same for an object that `create_before_destroy` has set aside.
    DeposedRemoval,
    /// To close all the instances of an ephemeral block.
    CloseBlock,
}

impl Task {
    pub fn is_for_a_block(self) -> bool {
        matches!(self, Self::ValidateBlock | Self::CloseBlock)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PlannedAction {
    Create,
    /// With or without a change.
    Keep,
    Delete,
    /// Such as a replacement.
    Other,
}
