//! Why a state cannot be compared with a run, or written.

use std::path::PathBuf;

use journal::protection::{KEY_VARIABLE, KeyError, ProtectionError};
use terraform::own_commands::CommandError;
use terraform::state::StateError;

#[derive(Debug, thiserror::Error)]
pub enum RecoverError {
    #[error(transparent)]
    File(#[from] ProtectionError),
    #[error(transparent)]
    Key(#[from] KeyError),
    #[error(transparent)]
    State(#[from] StateError),
    #[error("the state cannot be read; run this where `init` has been run, with the backend's credentials")]
    Pull(#[source] CommandError),
    #[error(
        "nothing was written. If the state is locked, make sure that its holder is dead, release the lock with \
         `force-unlock` and its ID, and run this again; tfshim never unlocks a state"
    )]
    Push(#[source] CommandError),
    #[error("the providers' schemas are needed to write a state; run `init` here first")]
    Schemas(#[source] CommandError),
    #[error("`{0}` printed something other than the JSON that tfshim knows")]
    Output(&'static str),
    #[error(
        "the configuration has `moved` blocks, and only a plan shows what they move. Give the plan its credentials, and \
         any missing variable as TF_VAR_NAME, and run this again"
    )]
    MovesUnknown(#[source] Box<RecoverError>),
    #[error("the run's plan cannot be made again")]
    Plan(#[source] CommandError),
    #[error(
        "{from} is to become {to}, and only its provider can convert it. Do that with `apply -refresh-only`, and run \
         this again"
    )]
    MoveToOtherType { from: String, to: String },
    #[error("the apply is still running; let it end, or stop it, and run this again")]
    StillRunning,
    #[error(
        "this is not the state that the run worked on: its lineage is {found}, and the run's was {expected}. Select \
         the run's backend, or put the state back from the backend's history"
    )]
    OtherLineage { expected: String, found: String },
    #[error(
        "the run began with no state, and this one, of lineage {0}, has other resources and none of the run's. Select \
         the run's backend, or import what `tfshim recover` lists"
    )]
    UnknownLineage(String),
    #[error("the run's backend had another `{0}`, so this may not be its state; run `init` with the run's backend")]
    OtherBackend(String),
    #[error("the run used {provider} {then}, and the lock file now has another version; go back to that one first")]
    OtherVersion { provider: String, then: String },
    #[error("this state is encrypted, so its backup must be; set {KEY_VARIABLE}")]
    KeyRequired,
    #[error("nothing was written, because {} cannot be; make room there", path.display())]
    Backup { path: PathBuf, source: std::io::Error },
    #[error("cannot use a temporary folder; check TMPDIR")]
    Scratch(#[source] std::io::Error),
}
