//! The provider did not accept the certificate that `--api` showed it.

use facts::text::shell_word;

use super::{Finding, Level, Unexplained, evidence};
use crate::model::stats::group_by;

pub(super) fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let rejections = unexplained
        .run
        .launches
        .iter()
        .flat_map(|launch| launch.rejections.iter().map(move |(host, reason)| (launch, host, reason)));
    let explain = |(host, group): (&String, Vec<(&crate::model::Launch, &String, &String)>)| {
        let in_these = |call: &&crate::model::Call| group.iter().any(|(launch, ..)| launch.position == call.launch);
        let failed: Vec<_> = unexplained
            .failures()
            .filter(in_these)
            .filter(|call| evidence::error_text(call).contains("certificate"))
            .collect();
        let summary = format!(
            "{} rejected tfshim's certificate for {host}{}. That is the doing of --api, not of the server.",
            group[0].0.title(),
            evidence::during(&failed)
        );
        Finding::new("interception-rejected", Level::error_if(!failed.is_empty()), summary)
            .because([format!(
                "It likely trusts only an authority of its own. The TLS handshake ended with: {}.",
                group[0].2
            )])
            .advising(format!(
                "add --tunnel {} to pass that host through unread, or run without --api.",
                shell_word(host)
            ))
            .in_launches(group.iter().map(|(launch, ..)| *launch))
            .explaining(&failed)
    };
    group_by(rejections, |&(_, host, _)| host).into_iter().map(explain).collect()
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
        assert_eq!(kinds(&story().shuts_down(30).finish()), ["provider-error"]);
    }
}
