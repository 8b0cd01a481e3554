//! The provider exited by itself.
//! You see: `Plugin did not respond`, `Request cancelled`.

use super::{Finding, Level, Rule, Unexplained, evidence, injection};
use crate::findings::Finder;
use crate::model::{Launch, Run};

pub(super) const RULE: Rule =
    Rule { name: "exited", severity: Level::Error, find: Finder::InRun(find), cause: injection::by_kill };

fn find(unexplained: &Unexplained) -> Vec<Finding> {
    unexplained.launches().filter_map(|launch| explain(unexplained.run, launch)).collect()
}

fn explain(run: &Run, launch: &Launch) -> Option<Finding> {
    if launch.shutdown_at.is_some() || launch.crash.is_some() {
        return None;
    }
    let code = launch.provider_exit()?.exit.code?;
    let open = evidence::cut_off_with(run, launch);
    if code == 0 && open.is_empty() {
        return None;
    }
    let summary = format!("{} exited by itself with code {code}{}.", launch.title(), evidence::during(&open));
    let silence = "It printed no Go crash report and got no signal, so its code likely called os.Exit or log.Fatal.";
    let finding = Finding::new(summary)
        .because(silence.to_owned())
        .because(evidence::died_with_it(&open))
        .advising("run again with TF_LOG_PROVIDER=debug: the provider's last lines should give its reason.");
    Some(finding.explaining_end(run, launch))
}

#[cfg(test)]
mod tests {
    use crate::findings::testing::*;

    #[test]
    fn even_code_0_is_a_failure_in_mid_call() {
        assert_found(
            &Story::launched().call(APPLY, 11..30, lost()).exits(30, Exit::code(0)).finish(),
            &["exited"],
            &["code 0 during"],
        );
    }

    #[test]
    fn an_exit_on_request_is_not() {
        assert_quiet(Story::launched().call(APPLY, 11..30, ok()).shuts_down(40));
    }
}
