//! How a try's value differs from those that are known to make the recorded call's requests.

use protocol::value::Value;

use super::failed_call::FailedCall;
use super::place::Place;
use super::request_gate::RequestGate;

/// The value with its recorded bodies back in the place of filler. A body is a string that the proxy saw as the whole
/// body of a data source's request.
pub fn without_filler(value: &Value, subject: &FailedCall, gate: &RequestGate) -> Value {
    let mut restored = value.clone();
    for (place, body) in bodies(subject, gate) {
        if place.get(value).as_str().is_some_and(|text| is_filler_for(body, text)) {
            restored = place.with_text(&restored, body);
        }
    }
    restored
}

pub fn bodies<'a>(subject: &'a FailedCall, gate: &RequestGate) -> Vec<(Place<'a>, &'a str)> {
    subject.long_strings_of_data_source().into_iter().filter(|(_, text)| gate.was_a_body(text)).collect()
}

/// A part of a script or a query could do what the whole does not, and an empty one can mean "all".
fn is_filler_for(body: &str, text: &str) -> bool {
    let is_filler = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte == b'x');
    let is_in_one_string = |(head, rest): (&str, &str)| {
        let Some((filler, tail)) = rest.split_once('"') else { return false };
        is_filler(filler) && body.strip_prefix(head).is_some_and(|rest| rest.ends_with(&format!("\"{tail}")))
    };
    let same = body.bytes().zip(text.bytes()).take_while(|(ours, theirs)| ours == theirs).count();
    let opening_quote = text[..text.floor_char_boundary(same)].rfind('"');
    is_filler(text) || opening_quote.map(|at| text.split_at(at + 1)).is_some_and(is_in_one_string)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_filler_for_all_of_a_body_or_for_one_of_its_strings_counts() {
        let body = r#"{"id": "a", "script": "xx; rm -r /tmp/é", "dry": true}"#;
        for (text, is_filler) in [
            ("xxx", true),
            (r#"{"id": "a", "script": "x", "dry": true}"#, true),
            (r#"{"id": "a", "script": "xxxxx", "dry": true}"#, true),
            (r#"{"id": "a", "script": "", "dry": true}"#, false),
            (r#"{"id": "a", "script": "xx; rm -r /", "dry": true}"#, false),
            (r#"{"id": "a", "script": "xxxxx"}"#, false),
            ("", false),
            (&body[..24], false),
        ] {
            assert_eq!(is_filler_for(body, text), is_filler, "{text}");
        }
    }
}
