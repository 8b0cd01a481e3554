//! Brings an event of an earlier release up to date as it is read, so that nothing else knows of those releases.

use protocol::dial_failure::DialReason;

use crate::event::{Event, Refused, Unreached};

/// Raised when a fact gets a field that earlier journals held in another way. Earlier releases ignore it.
pub const REVISION: u32 = 1;

pub fn migrate(event: &mut Event, revision: u32) {
    if revision >= 1 {
        return;
    }
    // These two facts were only in tfshim's sentences.
    match event {
        Event::CallEnded(end) if end.grpc_message.as_ref().is_some_and(|text| text.starts_with("tfshim replay: ")) => {
            end.refused = Some(Refused::NotRecorded);
        }
        Event::ApiEnded(end) => end.unreached = end.error.as_deref().and_then(unreached),
        _ => {}
    }
}

fn unreached(error: &str) -> Option<Unreached> {
    if error.starts_with("through your proxy ") {
        return Some(Unreached::Proxy);
    }
    DialReason::in_error(error).map(Unreached::Server)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Parser;

    fn facts(header: &str) -> (Vec<Option<Refused>>, Vec<Option<Unreached>>) {
        let events = r#"
{"at":1,"event":{"call_ended":{"call":1,"grpc_status":9,"grpc_message":"tfshim replay: no such request"}}}
{"at":1,"event":{"call_ended":{"call":2,"grpc_status":9,"grpc_message":"no file named tfshim replay: a"}}}
{"at":1,"event":{"api_ended":{"error":"through your proxy http://p.test/: Connection refused (os error 111)"}}}
{"at":1,"event":{"api_ended":{"error":"failed to lookup address information: Name or service not known"}}}
"#;
        let (mut refused, mut unreached) = (Vec::new(), Vec::new());
        Parser::default().feed(format!("{header}{events}").as_bytes(), |entry| match entry.event {
            Event::CallEnded(end) => refused.push(end.refused),
            Event::ApiEnded(end) => unreached.push(end.unreached),
            other => panic!("{other:?}"),
        });
        (refused, unreached)
    }

    #[test]
    fn only_an_earlier_journal_has_its_sentences_read() {
        let unreached = vec![Some(Unreached::Proxy), Some(Unreached::Server(DialReason::NameNotFound))];
        assert_eq!(facts(r#"{"format":1}"#), (vec![Some(Refused::NotRecorded), None], unreached));
        assert_eq!(facts(r#"{"format":1,"revision":1}"#), (vec![None; 2], vec![None; 2]));
    }
}
