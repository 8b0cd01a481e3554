//! A signal from outside ended the provider, with no sign of memory trouble.
//! You see: `Plugin did not respond`, `Request cancelled`.

use super::{Finding, Level, Rule, Unexplained, evidence, injection};
use crate::findings::Finder;
use crate::model::{Launch, Run};

pub(super) const RULE: Rule =
    Rule { name: "killed", severity: Level::Error, find: Finder::InRun(find), cause: injection::by_kill };

const SIGINT: i32 = 2;
const ADVICE: &str = "look for what sends signals here: a CI timeout or cancellation, a supervisor, security software, \
    or a script that the provider runs.";

fn find(unexplained: &Unexplained) -> Vec<Finding> {
    unexplained.launches().filter_map(|launch| explain(unexplained.run, launch)).collect()
}

fn explain(run: &Run, launch: &Launch) -> Option<Finding> {
    if launch.shutdown_at.is_some() || evidence::died_with_terraform(run, launch) {
        return None;
    }
    let signal = signal(run, launch)?;
    let open = evidence::cut_off_with(run, launch);
    let stack = match launch.crash {
        Some(_) => "Go prints its stacks on that signal, so they show no bug. Terraform had not asked it to stop.",
        None => "It left no stack, and Terraform had not asked it to stop.",
    };
    let oom_kills = match launch.oom_kills {
        Some(0) => "Its control group counted no OOM kill, so it was not the kernel's doing.",
        _ => "Whether the kernel killed it for memory is not known; `dmesg` would say.",
    };
    let summary = format!("{} was killed by {signal} from outside{}.", launch.title(), evidence::during(&open));
    let finding = Finding::new(summary)
        .because(stack.to_owned())
        .because_if(signal == "SIGKILL", oom_kills)
        .because(evidence::memory_sentence(launch))
        .because(evidence::died_with_it(&open))
        .advising(ADVICE);
    Some(finding.explaining_end(run, launch))
}

fn signal(run: &Run, launch: &Launch) -> Option<String> {
    if let Some(signal) = evidence::dumped_on_signal(run, launch) {
        return Some(signal.to_owned());
    }
    if let Some(exit) = launch.provider_exit() {
        // Ctrl-C ends a provider that has not yet begun to ignore it.
        return if launch.outside_signal()? == SIGINT { None } else { exit.exit.signal_name() };
    }
    // Only SIGKILL ends the shim without a word, and the provider goes with it. A journal with gaps proves nothing.
    let shim_was_killed = launch.life.was_cut_short() && launch.pid.is_some() && run.losses.is_empty();
    let terraform = run.command_of(launch)?.life;
    let terraform_lived_on = terraform.live || terraform.exit.is_some_and(|exit| exit.code.is_some());
    (shim_was_killed && terraform_lived_on).then(|| "SIGKILL".to_owned())
}

#[cfg(test)]
mod tests {
    use crate::findings::testing::*;

    #[test]
    fn a_signal_in_mid_call_is_a_kill() {
        let run = Story::launched().call(APPLY, 11..30, lost()).exits(30, signal(15)).finish();
        assert_found(&run, &["killed"], &["by SIGTERM from outside during ApplyResourceChange of demo_thing"]);
        assert_eq!(kinds(&Story::launched().then(1, Event::Spawned { pid: 1 }).open(APPLY, 11).finish()), ["killed"]);
    }

    #[test]
    fn stacks_that_a_signal_from_outside_caused_are_no_panic() {
        let ended_by = |crash| Story::launched().call(APPLY, 11..30, lost()).crashes(30, crash).finish();
        assert_found(&ended_by("SIGQUIT: quit\nPC=0x1 m=0 sigcode=128"), &["killed"], &["by SIGQUIT from outside"]);
        assert_found(&ended_by("SIGABRT: abort\nPC=0x1 m=0 sigcode=0"), &["killed"], &["by SIGABRT from outside"]);
        assert_eq!(kinds(&ended_by("SIGABRT: abort\nPC=0x1 m=0 sigcode=18446744073709551610")), ["panic"]);
    }

    #[test]
    fn a_shutdown_that_came_too_late_does_not_excuse_it() {
        assert_eq!(
            kinds(&Story::launched().call(APPLY, 11..30, lost()).then(31, shutdown()).exits(32, signal(9)).finish()),
            ["killed"]
        );
    }

    #[test]
    fn terraforms_own_kill_and_ctrl_c_are_not() {
        assert_quiet(Story::launched().then(20, shutdown()).exits(2020, signal(9)));
        assert_quiet(Story::begun().starting(0).exits(5, signal(2)));
    }
}
