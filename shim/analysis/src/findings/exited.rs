//! The provider exited by itself before Terraform asked it to.

use super::{Finding, Level, Unexplained, evidence};
use crate::model::Launch;

pub(super) fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let explain = |launch: &Launch| {
        let (code, open) = (launch.exit?.1.exit.code?, evidence::cut_off_with(unexplained.run, launch));
        let finding = Finding::new(
            "exited",
            Level::Error,
            format!("{} exited by itself with code {code}{}.", launch.title(), evidence::during(&open)),
        )
        .because(["It printed no Go crash report and got no signal, so its code likely called os.Exit or log.Fatal."
            .to_owned()])
        .because(evidence::died_with_it(&open))
        .advising("run again with TF_LOG_PROVIDER=debug: the provider's last lines should give its reason.");
        (code != 0 || !open.is_empty()).then(|| finding.explaining_end(unexplained.run, launch))
    };
    let unasked = |launch: &&Launch| launch.shutdown_at.is_none() && launch.crash.is_none();
    unexplained.launches().filter(unasked).filter_map(explain).collect()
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
