//! Terraform, or the whole run, was killed with work in hand.

use super::{Case, Finding, Level, evidence};
use crate::base::units::duration;
use crate::journal::event::KillReason;
use crate::model::Launch;

pub(super) fn find(case: &Case) -> Vec<Finding> {
    let run = case.run;
    let was_cut_off = |launch: &&Launch| match launch.exit {
        Some((_, exit)) => exit.killed_because == Some(KillReason::TerraformGone),
        None => !launch.life.live && !launch.life.ended && run.losses.is_empty(),
    };
    let launches: Vec<_> =
        case.unexplained_launches().filter(|launch| launch.shutdown_at.is_none()).filter(was_cut_off).collect();
    let open: Vec<_> = launches.iter().flat_map(|launch| evidence::casualties(run, launch)).collect();
    let Some(longest) = open.iter().max_by_key(|call| call.duration()) else { return Vec::new() };
    let changing = open.iter().any(|call| crate::protocol::changes_things(&call.rpc));
    let finding = Finding::new(
        "run-killed",
        Level::Error,
        format!("Terraform ended without stopping its providers{}: it was likely killed.", evidence::during(&open)),
    )
    .because([format!("{} had been open for {}.", longest.title(), duration(longest.duration()))])
    .because(evidence::affected(&open))
    .because(changing.then(|| "Changes were under way, so the state may lack resources that now exist.".to_owned()))
    .advising("look for a CI timeout, and have it send SIGINT or SIGTERM first: Terraform then saves its state.");
    vec![finding.explaining(&open)]
}

#[cfg(test)]
mod tests {
    use crate::findings::testing::*;

    #[test]
    fn a_journal_that_stops_in_mid_call_names_the_call() {
        assert_found(
            &Story::launched().open(APPLY, 10).sample(9010, 1, 1).cut_off(),
            &["run-killed"],
            &["had been open for 9.0 s", "the state may lack"],
        );
    }

    #[test]
    fn a_run_killed_at_its_prompt_lost_nothing() {
        assert_found(&Story::launched().call(APPLY, 11..20, ok()).shuts_down(30).cut_off(), &[], &[]);
    }
}
