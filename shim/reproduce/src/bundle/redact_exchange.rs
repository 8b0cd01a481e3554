//! Decides what in an API exchange may leave the machine.

use std::sync::LazyLock;

use journal::api_exchange::tokens::Syntax;
use journal::api_exchange::{Head, Headers, Message};
use regex_lite::Regex;
use text::pattern;

use super::forms::Forms;

/// These say how the message is sent, and nothing about what it is.
const KEPT_HEADERS: [&str; 8] = [
    "accept-encoding",
    "connection",
    "content-length",
    "date",
    "expect",
    "grpc-status",
    "retry-after",
    "transfer-encoding",
];
/// A client would hold the redacted body against these, which is neither compressed nor what was summed.
const DROPPED_HEADERS: [&str; 6] = ["content-encoding", "checksum", "crc32", "md5", "digest", "x-goog-hash"];

/// A compressed body comes back unpacked, at the size of its content.
pub fn message(message: &Message, forms: &mut Forms) -> Message {
    let body = body(message, forms);
    let mut headers = headers(&message.head.headers, forms);
    if message.head.declared_bytes() == Some(message.body.len()) {
        for (_, length) in headers.iter_mut().filter(|(name, _)| name == "content-length") {
            *length = body.len().to_string();
        }
    }
    let Head { method, status, target: _, headers: _ } = &message.head;
    let head = Head { method: method.clone(), target: target(&message.head, forms), status: *status, headers };
    Message { head, body, trailers: self::headers(&message.trailers, forms) }
}

fn target(head: &Head, forms: &mut Forms) -> String {
    let (path, query) = head.path_and_query();
    let path = forms.path(path);
    if query.is_empty() {
        return path;
    }
    format!("{path}?{}", forms.document(Syntax::Form, query, Syntax::Form.tokens(query).unwrap_or_default()))
}

fn headers(headers: &Headers, forms: &mut Forms) -> Headers {
    let mut redacted = Headers::new();
    for (name, value) in headers.iter().filter(|(name, _)| !DROPPED_HEADERS.iter().any(|part| name.contains(part))) {
        redacted.push(match name.as_str() {
            known if KEPT_HEADERS.contains(&known) && is_standard(value) => (name.clone(), value.clone()),
            "content-type" => (name.clone(), content_type(value, forms)),
            _ => (forms.header_name(name), forms.field(name, value)),
        });
    }
    redacted
}

/// A number, a date or HTTP's own words, which is all that such a header should hold.
fn is_standard(value: &str) -> bool {
    static STANDARD: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"(?i)^(\d+|\w{3}, \d\d \w{3} \d{4} \d\d:\d\d:\d\d GMT",
            r"|((gzip|deflate|br|zstd|identity|chunked|close|keep-alive|100-continue)(, ?|$))+)$",
        ))
    });
    STANDARD.is_match(value)
}

/// The type stays, and of its parameters only the character set.
fn content_type(value: &str, forms: &mut Forms) -> String {
    let mut parts = Vec::new();
    for (position, part) in value.split(';').enumerate() {
        let is_kept = position == 0 || part.trim().eq_ignore_ascii_case("charset=utf-8");
        parts.push(if is_kept { part.to_owned() } else { forms.text(part) });
    }
    parts.join(";")
}

fn body(message: &Message, forms: &mut Forms) -> Vec<u8> {
    let content = message.content();
    let Ok(text) = std::str::from_utf8(&content) else { return forms.stand_ins.of(&content).into_bytes() };
    match message.tokens(text) {
        Some((syntax, tokens)) => forms.document(syntax, text, tokens).into_bytes(),
        None => forms.text(text).into_bytes(),
    }
}

#[cfg(test)]
mod tests {
    use analysis::model::Run;

    use super::super::forms::Origin;
    use super::super::kept::Kept;
    use super::super::public_words::PublicWords;
    use super::super::stand_ins::StandIns;
    use super::*;

    fn redacted(original: &Message, keep: &[String]) -> Message {
        let program = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(
            &program,
            "Items Status AVAILABLE Action GetThing Tags member Key when link size region GivenWord things",
        )
        .unwrap();
        let mut words = PublicWords::of(&Run::default());
        let origin = if original.head.status.is_some() { Origin::Answer } else { Origin::ApiRequest };
        let redact = |words: &mut PublicWords| {
            let kept = &mut Kept::new(keep);
            message(original, &mut Forms { origin, stand_ins: &mut StandIns::default(), words, kept })
        };
        words.note_users("GivenWord");
        redact(&mut words);
        words.search(program.path()).unwrap();
        redact(&mut words)
    }

    fn with_body(content_type: &str, body: &str) -> Message {
        let headers = vec![
            ("content-type".into(), content_type.into()),
            ("x-secret".into(), "a=SECRET".into()),
            ("retry-after".into(), "SECRET".into()),
        ];
        let target = "/SECRET/a%20SECRET?SECRET&Key=SECRET%2F".into();
        let status = (!body.starts_with("Action")).then_some(200);
        Message { head: Head { target, headers, status, ..Head::default() }, body: body.into(), trailers: Vec::new() }
    }

    #[test]
    fn structure_sizes_and_the_providers_own_words_stay_and_no_value_does() {
        let json = r#"{"Items": [{"Status": "AVAILABLE", "SECRET": "\"SECRET", "size": 987654, "Key": "AVAILABLE"}],
            "when": "1987-06-05T04:03:02Z", "link": "https://SECRET.test/a?sig=SECRET", "code": "SECRET"}"#;
        for (content_type, body, kept) in [
            ("application/json", json, r#"{"Items": [{"Status": "AVAILABLE", ""#),
            ("text/xml", "<Items SECRET='SECRET'><Status>AVAILABLE</Status>a&amp;SECRET</Items>", "<Status>AVAILABLE<"),
            (
                "application/x-www-form-urlencoded",
                "Action=GetThing&Tags.member.1.Key=SECRET%21",
                "=GetThing&Tags.member.1.",
            ),
            ("text/xml", "<Key>%7B%22Status%22%3A%20%22SECRET%2F%22%7D</Key>", "<Key>%7B%22Status%22%3A+%22"),
            ("multipart/form-data; boundary=SECRET", "--SECRET\r\nSECRET", ""),
        ] {
            let original = with_body(content_type, body);
            let copy = redacted(&original, &[]);
            let text = String::from_utf8(copy.body.clone()).unwrap();
            let all = format!("{:?} {text}", copy.head).to_uppercase();
            assert!(!all.contains("SECRET") && !all.contains("987654") && text.contains(kept), "{all}");
            assert_eq!((text.len(), copy.head.target.len()), (body.len(), original.head.target.len()));
            assert_eq!(copy.tokens(&text).map(|(_, all)| all.len()), original.tokens(body).map(|(_, all)| all.len()));
        }
        let copy: serde_json::Value = serde_json::from_slice(&redacted(&with_body("", json), &[]).body).unwrap();
        assert_eq!(copy["when"], "2099-01-01T00:00:00Z");
        assert!(copy["link"].as_str().unwrap().starts_with("https://") && copy["Items"][0]["size"].is_u64());
        assert_ne!(copy["Items"][0]["Key"], "AVAILABLE");
    }

    #[test]
    fn a_word_of_the_program_stays_only_where_the_provider_or_its_api_chose_it() {
        let body = |message: &Message| String::from_utf8(redacted(message, &[]).body).unwrap();
        let answer = body(&with_body("", r#"{"state": "GivenWord", "status": "de:ad:be", "__type": "a.v2#GetThing"}"#));
        assert!(!answer.contains("GivenWord") && !answer.contains("de:ad") && answer.contains("#GetThing"), "{answer}");
        let mut request = with_body("application/x-www-form-urlencoded", "Action=GetThing&Status=AVAILABLE");
        assert!(!body(&request).contains("AVAILABLE"));
        request.head.target = "/things/GivenWord".into();
        let target = redacted(&request, &[]).head.target;
        assert!(target.starts_with("/things/") && !target.contains("GivenWord"), "{target}");
    }

    #[test]
    fn a_field_is_kept_only_by_a_pattern_for_the_api() {
        let original = with_body("", r#"{"region": "north"}"#);
        assert_eq!(redacted(&original, &["api.region".into()]).body, original.body);
        assert_ne!(redacted(&original, &["*".into(), "region".into()]).body, original.body);
    }
}
