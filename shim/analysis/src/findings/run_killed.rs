//! Terraform was killed with calls open or in the middle of an apply, so state may be missing.
//! You see: Nothing more, and the job ended.

use journal::event::KillReason;
use text::units::duration;

use super::{Finding, Level, Rule, Unexplained, evidence, injection};
use crate::findings::Finder;
use crate::model::{Launch, Run};

pub(super) const RULE: Rule =
    Rule { name: "run-killed", severity: Level::Error, find: Finder::InRun(find), cause: injection::never };

const ADVICE: &str = "look for a CI timeout or a terminal that was closed. Set --deadline a little before a \
    timeout, so that the run ends in order, and --protect, so that a kill loses no result.";

fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let run = unexplained.run;
    let launches: Vec<_> = unexplained.launches().filter(|launch| ended_with_terraform(run, launch)).collect();
    let open: Vec<_> = launches.iter().flat_map(|launch| evidence::cut_off_with(run, launch)).collect();
    // A change that was answered may not have been saved either.
    let was_changing = launches.iter().flat_map(|launch| run.calls_of(launch)).any(|call| call.rpc.changes_things());
    if open.is_empty() && !was_changing {
        return Vec::new();
    }
    let during = evidence::during(&open);
    let longest = open.iter().max_by_key(|call| call.duration());
    let summary = format!("Terraform ended without stopping its providers{during}: it was likely killed.");
    let finding = Finding::new(summary)
        .because(longest.map(|call| format!("{} had been open for {}.", call.title(), duration(call.duration()))))
        .because(evidence::affected(&open))
        .because_if(was_changing, "Changes were under way, so the state may lack resources that now exist.")
        .advising(ADVICE)
        .likely_if(Some("look at the end of the job's log, or at `dmesg`."));
    vec![finding.in_launches(&launches).explaining(&open)]
}

fn ended_with_terraform(run: &Run, launch: &Launch) -> bool {
    if launch.shutdown_at.is_some() {
        return false;
    }
    match launch.provider_exit() {
        Some(exit) => {
            exit.killed_because == Some(KillReason::TerraformGone) || evidence::died_with_terraform(run, launch)
        }
        None => launch.life.was_cut_short() && run.losses.is_empty(),
    }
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
    fn a_hang_up_of_the_whole_group_and_a_kill_between_changes_risk_the_state() {
        let mut run = Story::launched().call(APPLY, 11..30, lost()).exits(30, signal(1)).finish();
        run.commands[0].life.exit = Some(signal(1));
        assert_found(&run, &["run-killed"], &["the state may lack"]);
        run.commands[0].life.until.0 += 60_000_000;
        assert_eq!(kinds(&run), ["killed"]);
        assert_found(&Story::launched().call(APPLY, 11..20, ok()).cut_off(), &["run-killed"], &["the state may lack"]);
    }

    #[test]
    fn calls_that_cannot_be_told_apart_get_the_addresses_that_fit() {
        let story = ["t.a", "t.b", "t.c"].iter().fold(Story::launched(), |story, name| story.progress(10, name, None));
        let story = story.open(APPLY, 11).open(APPLY, 11).call(APPLY, 11..20, ok()).progress(21, "t.b", Some("1"));
        assert_found(&story.cut_off(), &["run-killed"], &["one of these: t.a, t.c."]);
    }

    #[test]
    fn a_run_killed_at_its_prompt_lost_nothing() {
        assert_found(&Story::launched().call(APPLY, 11..20, ok()).shuts_down(30).cut_off(), &[], &[]);
    }
}
