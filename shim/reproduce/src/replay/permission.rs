//! Which calls a replay may send, and how its provider is confined for them.

use analysis::model::{Call, Run};
use journal::ids::ApiSource;
use os::confinement::{Confinement, Unavailable};
use protocol::Rpc;
use protocol::rpc::Effect;

pub const POWERS_OF_A_BUNDLE: &str =
    "the bundle could run any program, change any file and reach any server that you can, with your credentials";

/// What the user has asked for.
#[derive(Clone, Copy)]
pub struct Request {
    pub is_bundle: bool,
    pub is_offline: bool,
    pub is_attached: bool,
    pub allows_changes: bool,
}

#[derive(Debug, PartialEq)]
pub struct Permission {
    pub confinement: Option<Confinement>,
    pub is_offline: bool,
    /// Refreshes, plans and the provider's configuration, which the protocol forbids to change anything.
    reads: Permit,
    /// A data source may do anything.
    data_sources: Permit,
    changes: Permit,
    /// For the user, where less is confined than usual.
    pub notice: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Permit {
    Never,
    /// Any other call may work on this machine's files, which no recording stands in for.
    IfItUsedApi,
    /// To a process of its own, which is shut in and can send only requests that read.
    IfItOnlyReads,
    Always,
}

impl Permission {
    /// `check` says whether the system offers a confinement. An error is the reason to send nothing.
    pub fn decide(request: Request, check: impl Fn(Confinement) -> Result<(), Unavailable>) -> Result<Self, String> {
        let Request { is_bundle, is_attached, allows_changes, .. } = request;
        if !is_bundle {
            return Ok(Self::for_own_run(request, check));
        }
        let hindrance = match is_attached {
            true => "it is already running".to_owned(),
            false => match check(Confinement::Sealed) {
                Ok(()) => return Ok(Self::shut_in(Confinement::Sealed, allows_changes)),
                Err(unavailable) => unavailable.to_string(),
            },
        };
        let not_shut_in = format!("the provider cannot be shut in, as {hindrance}");
        if allows_changes {
            let notice = Some(format!("{not_shut_in}, so with --allow-changes {POWERS_OF_A_BUNDLE}"));
            return Ok(Self { notice, ..Self::for_own_run(request, check) });
        }
        let remedy = format!("Add --allow-changes only if you trust its author: {POWERS_OF_A_BUNDLE}");
        if is_attached {
            return Err(format!("no call of a bundle is sent, since {not_shut_in}. {remedy}"));
        }
        let notice = Some(format!("only validations are sent, since {not_shut_in}. {remedy}"));
        Ok(Self { is_offline: true, reads: Permit::Never, notice, ..Self::unconfined(Permit::Never) })
    }

    fn for_own_run(request: Request, check: impl Fn(Confinement) -> Result<(), Unavailable>) -> Self {
        let Request { is_offline, is_attached, allows_changes, .. } = request;
        let can_shut_in = !allows_changes && !is_attached && check(Confinement::ReadOnly).is_ok();
        let asked_for = Self::unconfined(if allows_changes { Permit::Always } else { Permit::Never });
        match (is_offline, can_shut_in) {
            (false, true) => return Self { data_sources: Permit::IfItOnlyReads, ..asked_for },
            (false, false) => return asked_for,
            (true, true) => return Self::shut_in(Confinement::ReadOnly, false),
            (true, false) => {}
        }
        let through_api = if allows_changes { Permit::Always } else { Permit::IfItUsedApi };
        match check(Confinement::Network) {
            Ok(()) => Self { confinement: Some(Confinement::Network), is_offline, ..Self::unconfined(through_api) },
            Err(unavailable) => {
                let notice = Some(format!(
                    "the provider cannot be cut off from the network, as {unavailable}. Its proxy variables point at \
                     the recording, but a connection that ignores them would be a real one"
                ));
                Self { is_offline, data_sources: through_api, notice, ..asked_for }
            }
        }
    }

    fn unconfined(acting: Permit) -> Self {
        let reads = Permit::Always;
        Self { confinement: None, is_offline: false, reads, data_sources: acting, changes: acting, notice: None }
    }

    fn shut_in(confinement: Confinement, allows_changes: bool) -> Self {
        let changes = if allows_changes { Permit::Always } else { Permit::IfItUsedApi };
        Self { confinement: Some(confinement), is_offline: true, changes, ..Self::unconfined(Permit::Always) }
    }

    pub fn permit(&self, rpc: Rpc) -> Permit {
        match rpc.effect() {
            Effect::Describes | Effect::Validates | Effect::Controls => Permit::Always,
            Effect::Reads if rpc == Rpc::ReadDataSource => self.data_sources,
            Effect::Reads => self.reads,
            Effect::Leases | Effect::Changes => self.changes,
        }
    }

    /// Whether the other reads pass the proxy too, which holds back a request that may act. A provider on macOS may not
    /// accept that proxy, so there it takes a run that has shown it to.
    pub fn watches_reads(&self, run: &Run) -> bool {
        let can_use_proxy = self.data_sources == Permit::IfItOnlyReads || run.start.intercepts_api;
        can_use_proxy && !self.is_offline && self.changes == Permit::Never
    }

    pub fn reason_to_skip(&self, run: &Run, call: &Call) -> Option<&'static str> {
        let is_allowed = match self.permit(call.rpc) {
            Permit::Never => false,
            Permit::IfItUsedApi => used_api(run, call),
            Permit::IfItOnlyReads | Permit::Always => true,
        };
        (!is_allowed).then_some(match call.rpc.effect() {
            _ if self.reads == Permit::Never => "the provider cannot be shut in; --allow-changes sends it",
            Effect::Reads => "a data source may act; --allow-changes sends it",
            _ => "it can change infrastructure; --allow-changes sends it",
        })
    }
}

pub fn used_api(run: &Run, call: &Call) -> bool {
    run.api().any(|request| request.id.source == ApiSource::Proxy && request.may_belong_to(call))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_may_act_is_sent_unconfined_without_the_option() {
        for case in 0..32 {
            let [is_bundle, is_offline, is_attached, has_network, has_all] =
                [1, 2, 4, 8, 16].map(|bit| case & bit != 0);
            let check = |confinement| match has_all || (has_network && confinement == Confinement::Network) {
                true => Ok(()),
                false => Err(Unavailable("lacks it".into())),
            };
            let request = Request { is_bundle, is_offline, is_attached, allows_changes: false };
            let Ok(permission) = Permission::decide(request, check) else {
                assert!(is_bundle && is_attached, "{case}");
                continue;
            };
            let needed = if is_bundle { Confinement::Sealed } else { Confinement::ReadOnly };
            for &rpc in Rpc::KNOWN.iter().filter(|rpc| rpc.reaches_outside()) {
                let is_harmless = match permission.permit(rpc) {
                    Permit::Never => true,
                    _ if permission.confinement == Some(needed) => permission.is_offline,
                    _ if is_bundle => false,
                    Permit::IfItOnlyReads => has_all && !is_attached,
                    Permit::IfItUsedApi => permission.is_offline,
                    Permit::Always => rpc.effect() == Effect::Reads && rpc != Rpc::ReadDataSource,
                };
                assert!(is_harmless, "{case} {rpc:?} {permission:?}");
            }
        }
    }
}
