//! A signal from outside ended the provider.

use super::{Finding, Level, Unexplained, evidence};
use crate::model::{Launch, Run};

const SIGINT: i32 = 2;

pub(super) fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let explain = |launch: &Launch| {
        let (signal, open) = (signal(unexplained.run, launch)?, evidence::cut_off_with(unexplained.run, launch));
        let kills = match launch.oom_kills {
            _ if signal != "SIGKILL" => None,
            Some(0) => Some("Its control group counted no OOM kill, so it was not the kernel's doing."),
            _ => Some("Whether the kernel killed it for memory is not known; `dmesg` would say."),
        };
        let stack = match launch.crash {
            Some(_) => "Go prints its stacks on that signal, so they show no bug. Terraform had not asked it to stop.",
            None => "It left no stack, and Terraform had not asked it to stop.",
        };
        let finding = Finding::new("killed", Level::Error, format!("{} was killed by {signal} from outside{}.", launch.title(), evidence::during(&open)))
            .because([stack.to_owned()])
            .because(kills.map(String::from))
            .because(evidence::memory(launch).map(|memory| format!("Its memory {memory}.")))
            .because(evidence::died_with_it(&open))
            .advising("look for what sends signals here: a CI timeout or cancellation, a supervisor, security software, or a script that the provider runs.");
        Some(finding.explaining_end(unexplained.run, launch))
    };
    let alone =
        |launch: &&Launch| launch.shutdown_at.is_none() && !evidence::died_with_terraform(unexplained.run, launch);
    unexplained.launches().filter(alone).filter_map(explain).collect()
}

fn signal(run: &Run, launch: &Launch) -> Option<String> {
    if let Some(signal) = evidence::dumped_on_signal(run, launch) {
        return Some(signal.to_owned());
    }
    match launch.exit {
        // Ctrl-C ends a provider that has not yet begun to ignore it.
        Some((_, exit)) => {
            exit.exit.signal_name().filter(|_| exit.killed_because.is_none() && exit.exit.signal != Some(SIGINT))
        }
        // Only SIGKILL ends the shim without a word, and the provider goes with it. A journal with gaps proves nothing.
        None => {
            let terraform_lived_on = run
                .command_of(launch)
                .is_some_and(|command| command.life.live || command.life.exit.is_some_and(|exit| exit.code.is_some()));
            (!launch.life.live
                && !launch.life.ended
                && launch.pid.is_some()
                && terraform_lived_on
                && run.losses.is_empty())
            .then(|| "SIGKILL".to_owned())
        }
    }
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
        let shutdown = Event::CallStarted { call: 9, method: facts::protocol::SHUTDOWN.into() };
        assert_eq!(
            kinds(&Story::launched().call(APPLY, 11..30, lost()).then(31, shutdown).exits(32, signal(9)).finish()),
            ["killed"]
        );
    }

    #[test]
    fn terraforms_own_kill_and_ctrl_c_are_not() {
        let shutdown = Event::CallStarted { call: 9, method: facts::protocol::SHUTDOWN.into() };
        assert_quiet(Story::launched().then(20, shutdown).exits(2020, signal(9)));
        assert_quiet(Story::new().starting(0).exits(5, signal(2)));
    }
}
