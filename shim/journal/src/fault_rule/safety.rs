//! Tells the rules that can lose state from those that cannot.

use protocol::Rpc;
use protocol::rpc::Carries;

use super::{Action, Channel, Rule};

#[derive(Debug, thiserror::Error)]
#[error(
    "the fault {rule} is refused: {danger}. The change would be made without Terraform's state knowing of it. \
     Add --allow-lost-state if this infrastructure is disposable"
)]
pub struct Unsafe {
    rule: String,
    danger: &'static str,
}

/// `may_apply` is false for a command that is known to change nothing.
pub fn check(rule: &Rule, may_apply: bool) -> Result<(), Unsafe> {
    let selects_changes = rule.selected_rpcs().any(Rpc::changes_things) || !rule.selects_a_known_call();
    let beside_changes = selects_changes || (may_apply && !rule.selected_rpcs().all(precedes_changes));
    let danger = match (rule.action, rule.on) {
        _ if !can_cut_off_a_change(rule) => return Ok(()),
        (Action::Kill(_), _) if beside_changes => "it kills the provider, which may have begun other changes",
        (Action::GoAway(_) | Action::Drop, _) if beside_changes => {
            "it closes the connection, on which other changes may have begun"
        }
        _ if !rule.waits_for_response() || !selects_changes => return Ok(()),
        (_, Channel::Rpc) => "it can cut off the provider's answer to a change that it has begun",
        (_, Channel::Api) => "it can cut off the API's answer to a change that it has begun",
    };
    Err(Unsafe { rule: rule.text.clone(), danger })
}

/// Whether the rule would be refused for a call that changes things.
pub fn can_cut_off_a_change(rule: &Rule) -> bool {
    let ends_other_calls = matches!(rule.action, Action::Kill(_) | Action::GoAway(_) | Action::Drop);
    !rule.action.only_slows() && (ends_other_calls || rule.waits_for_response())
}

/// A provider's process gets these before any call that changes things, and never beside one.
fn precedes_changes(rpc: Rpc) -> bool {
    rpc.describes_provider() || rpc.carries() == Carries::ProviderConfig
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_rules_that_can_cut_off_a_change_are_refused() {
        let safe = |text: &str, may_apply| check(&Rule::parse(text).unwrap(), may_apply).is_ok();
        for text in [
            "reset=2",
            "hang,at=headers",
            "status=500,on=api",
            "delay=1s,at=body",
            "reset=2,at=body,rpc=Read*",
            "kill=KILL,rpc=ValidateProviderConfig",
        ] {
            assert!(safe(text, true), "{text}");
        }
        for text in [
            "reset=2,at=body",
            "hang,response-over=1,rpc=Apply*",
            "reset=2,at=body,on=api",
            "drop",
            "goaway=2,on=api",
            "kill=KILL,rpc=Plan*",
            "reset=2,at=body,rpc=Zzz",
        ] {
            assert!(!safe(text, true), "{text}");
        }
        assert!(safe("kill=KILL,rpc=Plan*", false));
    }
}
