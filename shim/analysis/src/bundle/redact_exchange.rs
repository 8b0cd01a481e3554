//! Decides what in an API exchange may leave the machine.

use facts::api_exchange::tokens::Syntax;
use facts::api_exchange::{Head, Headers, Message};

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
    let path = forms.text(path);
    if query.is_empty() {
        return path;
    }
    format!("{path}?{}", forms.document(Syntax::Form, query, Syntax::Form.tokens(query).unwrap_or_default()))
}

fn headers(headers: &Headers, forms: &mut Forms) -> Headers {
    let mut redacted = Headers::new();
    for (name, value) in headers.iter().filter(|(name, _)| !DROPPED_HEADERS.iter().any(|part| name.contains(part))) {
        redacted.push(match name.as_str() {
            known if KEPT_HEADERS.contains(&known) => (name.clone(), value.clone()),
            "content-type" => (name.clone(), content_type(value, forms)),
            _ => (forms.header_name(name), forms.field(name, value)),
        });
    }
    redacted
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
    use super::super::kept::Kept;
    use super::super::public_words::PublicWords;
    use super::super::stand_ins::StandIns;
    use super::*;
    use crate::model::Run;

    fn redacted(original: &Message, keep: &[String]) -> Message {
        let program = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&program, "Items Status AVAILABLE Action GetThing Tags member Key when link size region")
            .unwrap();
        let mut words = PublicWords::of(&Run::default());
        let redact = |words: &mut PublicWords| {
            message(original, &mut Forms { stand_ins: &mut StandIns::default(), words, kept: &mut Kept::new(keep) })
        };
        redact(&mut words);
        words.search(program.path()).unwrap();
        redact(&mut words)
    }

    fn with_body(content_type: &str, body: &str) -> Message {
        let headers = vec![("content-type".into(), content_type.into()), ("x-secret".into(), "a=SECRET".into())];
        let target = "/SECRET/a%20SECRET?SECRET&Key=SECRET%2F".into();
        Message { head: Head { target, headers, ..Head::default() }, body: body.into(), trailers: Vec::new() }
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
    fn a_field_is_kept_only_by_a_pattern_for_the_api() {
        let original = with_body("", r#"{"region": "north"}"#);
        assert_eq!(redacted(&original, &["api.region".into()]).body, original.body);
        assert_ne!(redacted(&original, &["*".into(), "region".into()]).body, original.body);
    }
}
