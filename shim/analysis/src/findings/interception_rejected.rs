//! The provider trusts only an authority of its own.
//! You see: `x509: certificate signed by unknown authority`, under `--api`.

use text::shell_word;

use super::signals::{Phrase, Prose};
use super::{Finding, Level, Rule, Unexplained, evidence, injection};
use crate::findings::Finder;
use crate::model::Launch;
use crate::model::stats::group_by;

pub(super) const RULE: Rule =
    Rule { name: "interception-rejected", severity: Level::Error, find: Finder::InRun(find), cause: injection::never };

struct Rejection<'a> {
    launch: &'a Launch,
    host: &'a str,
    reason: &'a str,
}

fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let mut rejections = Vec::new();
    for launch in &unexplained.run.launches {
        rejections.extend(launch.rejections.iter().map(|(host, reason)| Rejection { launch, host, reason }));
    }
    group_by(rejections, |rejection| rejection.host).values().map(|group| explain(unexplained, group)).collect()
}

fn explain(unexplained: &Unexplained, rejections: &[Rejection]) -> Finding {
    let Rejection { launch, host, reason } = rejections[0];
    let launches: Vec<_> = rejections.iter().map(|rejection| rejection.launch).collect();
    let in_launches = unexplained.failures().filter(|call| launches.iter().any(|launch| launch.index == call.launch));
    let failed: Vec<_> = in_launches.filter(|call| Prose::of(call).has(Phrase::Certificate)).collect();
    let summary = format!(
        "{} rejected tfshim's certificate for {host}{}. That is the doing of --api, not of the server.",
        launch.title(),
        evidence::during(&failed)
    );
    Finding::new(summary)
        .only_a_warning_if(failed.is_empty())
        .because(format!("It likely trusts only an authority of its own. The TLS handshake ended with: {reason}."))
        .advising(format!("add --tunnel {} to pass that host through unread, or run without --api.", shell_word(host)))
        .in_launches(&launches)
        .explaining(&failed)
}

#[cfg(test)]
mod tests {
    use crate::findings::testing::*;

    #[test]
    fn a_certificate_error_is_ours_only_if_the_proxy_was_rejected() {
        let story = || Story::launched().call(APPLY, 11..20, error("x509: certificate signed by unknown authority"));
        let rejected = Event::InterceptionRejected { host: "api.test".into(), reason: "BadCertificate".into() };
        assert_found(
            &story().then(15, rejected).shuts_down(30).finish(),
            &["interception-rejected"],
            &["--tunnel api.test"],
        );
        assert_eq!(kinds(&story().shuts_down(30).finish()), ["certificate-refused"]);
    }
}
