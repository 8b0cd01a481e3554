//! The provider does not accept its server's certificate. The finding has the host and the fault: an unknown authority,
//! an empty trust store, a date, another name, or no client certificate.
//! You see: `x509: …`, `tls: bad certificate`.

use protocol::error_text::CertificateFault;
use text::units::{count, duration};

use crate::findings::diagnosis::Diagnosis;
use crate::findings::signals::Failure;
use crate::findings::{Finder, Level, Rule, injection};

pub(in crate::findings) const RULE: Rule = Rule {
    name: "certificate-refused",
    severity: Level::Error,
    find: Finder::WhyFailed(diagnose),
    cause: injection::never,
};

fn diagnose(failure: &Failure) -> Option<Diagnosis> {
    let fault = failure.words.certificate_fault().filter(|_| !failure.was_refused_by_server())?;
    let server = failure.tls_peer();
    let subject = format!("the certificate of {server}");
    let is_unknown = fault == CertificateFault::UnknownAuthority;
    let reason = match fault {
        CertificateFault::UnknownAuthority => unknown_authority(failure, &subject),
        CertificateFault::Expired(since) => {
            let when = since.map(|since| format!(" {} ago, by this machine's clock", duration(since)));
            let advice = "have it renewed, unless it is this machine's clock that is wrong.";
            Diagnosis::new(format!("{subject} expired{}", when.unwrap_or_default()), advice).under(subject)
        }
        CertificateFault::NotYetValid(until) => {
            let when = until.map_or("yet".to_owned(), |until| format!("for another {}", duration(until)));
            let cause = format!("{subject} is not valid {when}, by this machine's clock");
            Diagnosis::new(cause, super::clock_skew::ADVICE).under(subject)
        }
        CertificateFault::OtherName => {
            let advice = "use a name that the certificate is for, or have this one added to it.";
            Diagnosis::new(format!("{subject} is not for that name"), advice).because(failure.source_of_server())
        }
        CertificateFault::ClientRefused => {
            let advice = "give the provider a client certificate from an authority that the server trusts.";
            Diagnosis::new(format!("{server} wants a client certificate, and got none that it trusts"), advice)
        }
    };
    let has_no_authority = failure.launch.trust_store.as_ref().is_some_and(|store| store.certificates == 0);
    let step = "ask the same URL with `curl -v` on this machine, which shows the certificate.";
    Some(reason.because(failure.proxy_on_the_way()).likely_unless(has_no_authority && is_unknown, step))
}

fn unknown_authority(failure: &Failure, subject: &str) -> Diagnosis {
    let store = failure.launch.trust_store.as_ref();
    let place = store.and_then(|store| store.variable.as_ref());
    let place =
        place.map_or("the system's trust store".to_owned(), |name| format!("the trust store that {name} names"));
    if store.is_some_and(|store| store.certificates == 0) {
        let advice = "install the ca-certificates package, or point SSL_CERT_FILE at a file that has the authorities.";
        return Diagnosis::new(format!("{subject} cannot be trusted: {place} is empty"), advice);
    }
    let advice = "get the certificate of that private authority, or of the proxy that inspects TLS here. Add it to \
        the trust store, or give it to the provider in its argument for a CA.";
    let size = store.map(|store| count(store.certificates, "certificate"));
    Diagnosis::new(format!("{subject} comes from an authority that the provider does not trust"), advice)
        .because(size.map(|size| format!("Unless it is given a CA of its own, it uses {place}, which has {size}.")))
}
