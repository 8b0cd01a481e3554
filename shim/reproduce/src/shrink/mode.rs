//! How far the tries of a search may reach. No schema says which attribute chooses a target, so any may.

use analysis::model::Call;
use os::confinement::{Confinement, Unavailable};
use protocol::Rpc;

use crate::replay::permission::POWERS_OF_A_BUNDLE;

/// The user's word.
#[derive(Clone, Copy, PartialEq)]
pub enum Consent {
    None,
    /// `--allow-changes`
    Changes,
    /// `--throwaway-account`
    Throwaway,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// The provider is shut in with its recorded API, so no try can act.
    Offline(Confinement),
    /// It is shut in, and its only way out is a gate to the real API.
    Gated,
    /// It is free, so a try changes nothing but the body of a request.
    FillerOnly,
    /// It is free, and its call is one that the protocol forbids to change anything.
    CannotAct,
    Throwaway,
}

/// Each is for the case that the recorded request does not get through in the one before. An error is a refusal.
pub fn choose(
    call: &Call,
    is_bundle: bool,
    consent: Consent,
    check: impl Fn(Confinement) -> Result<(), Unavailable>,
) -> Result<Vec<Mode>, String> {
    let confinement = if is_bundle { Confinement::Sealed } else { Confinement::ReadOnly };
    let unavailable = check(confinement).err();
    match (&unavailable, consent) {
        (None, _) if is_bundle => return Ok(vec![Mode::Offline(confinement)]),
        _ if !call.rpc.reaches_outside() => return Ok(vec![Mode::CannotAct]),
        (_, Consent::Throwaway) => return Ok(vec![Mode::Throwaway]),
        (Some(cause), _) if is_bundle => {
            return Err(format!(
                "the provider cannot be shut in, as {cause}. Add --throwaway-account, which implies --allow-changes, \
                 only if you trust its author: {POWERS_OF_A_BUNDLE}"
            ));
        }
        (_, Consent::None) => {
            return Err(
                "a try can reach the outside, with your credentials; add --allow-changes if that is safe".into()
            );
        }
        (_, Consent::Changes) => {}
    }
    let shut_in = if call.rpc == Rpc::ApplyResourceChange { Mode::Offline(confinement) } else { Mode::Gated };
    let free = match call.rpc {
        Rpc::ReadDataSource => Some(Mode::FillerOnly),
        Rpc::PlanResourceChange => Some(Mode::CannotAct),
        _ => None,
    };
    match unavailable {
        None => Ok([shut_in].into_iter().chain(free).collect()),
        Some(cause) => free
            .map(|mode| vec![mode])
            .ok_or_else(|| needs_throwaway(call, &format!("the provider cannot be shut in, as {cause}"))),
    }
}

/// The refusal for a call that cannot be shrunk safely, for this cause.
pub fn needs_throwaway(call: &Call, cause: &str) -> String {
    let danger = match call.rpc {
        Rpc::ApplyResourceChange => {
            "A real create could overwrite an object that exists, which would then be destroyed"
        }
        _ => "A try with other arguments could act on another target, or run another command",
    };
    format!("{cause}. {danger}. Add --throwaway-account if tries may change anything in this account")
}
