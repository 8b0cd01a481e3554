//! How two API requests differ, apart from what changes each time that one is sent.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::sync::LazyLock;

use journal::api_exchange::tokens::{Role, Syntax, Token};
use journal::api_exchange::{Message, names_operation};
use regex_lite::Regex;
use text::pattern;
use text::token::fingerprint;

/// A longer value is compared whole.
const LONGEST_SEARCHED: usize = 4096;
const MOST_NAMED: usize = 6;

/// Each name and value with how often it occurs, since clients list the members of a map in any order.
type Fields = HashMap<(String, String), usize>;

pub struct Content {
    /// Such as `POST api.example.com/things`.
    pub title: String,
    /// What tells one kind of request from another, each with the words for it.
    kind: [(&'static str, String); 4],
    body_bytes: usize,
    /// Its server ended it before it had been sent in full.
    is_cut: bool,
    in_head: Values,
    in_body: Values,
}

#[derive(Default)]
struct Values {
    exact: Fields,
    /// Without signatures, dates and tokens.
    steady: Fields,
}

impl Content {
    pub fn of(host: &str, request: &Message) -> Self {
        let head = &request.head;
        let (path, query) = head.path_and_query();
        let mut in_head = Values::default();
        for (position, segment) in path.split('/').enumerate() {
            in_head.add("the path", &format!("{position} {segment}"));
        }
        in_head.add_tokens(Syntax::Form.tokens(query).unwrap_or_default());
        for (name, value) in head.headers.iter().filter(|(name, _)| names_operation(name) || name == "range") {
            in_head.add(name, value);
        }
        let content = request.content();
        let in_body = Values::of_body(request, &content);
        let fields = in_head.exact.keys().chain(in_body.exact.keys());
        let operation = fields.filter(|(name, _)| names_operation(name)).map(|(_, value)| value.clone()).min();
        let operation = operation.unwrap_or_default();
        let declared_bytes = head.declared_bytes().filter(|&declared| declared > request.body.len());
        Self {
            title: text::clip(format!("{} {host}{path} {operation}", head.method).trim_end(), 200).into_owned(),
            kind: [
                ("the host", host.to_owned()),
                ("the method", head.method.clone()),
                ("the path", path.matches('/').count().to_string()),
                ("the operation", operation),
            ],
            body_bytes: declared_bytes.unwrap_or(content.len()),
            is_cut: declared_bytes.is_some(),
            in_head,
            in_body,
        }
    }
}

impl Values {
    fn of_body(request: &Message, content: &[u8]) -> Self {
        let mut values = Self::default();
        let mut text = String::from_utf8_lossy(content);
        // A client draws a new boundary for each request.
        if let Some((_, boundary)) = request.head.header("content-type").and_then(|kind| kind.split_once("boundary=")) {
            text = text.replace(boundary.trim_matches('"'), "").into();
        }
        match request.tokens(&text) {
            Some((_, tokens)) => values.add_tokens(tokens),
            None => values.add("the body", &text),
        }
        values
    }

    fn add_tokens(&mut self, tokens: Vec<Token>) {
        for token in tokens.into_iter().filter(|token| token.role != Role::Name) {
            // A form numbers the members of a map, as in `Tags.member.2.Key`.
            let parts: Vec<_> = token.name.split('.').filter(|part| part.parse::<u32>().is_err()).collect();
            self.add(&parts.join("."), &token.text);
        }
    }

    fn add(&mut self, name: &str, value: &str) {
        let is_long = value.len() > LONGEST_SEARCHED;
        let exact = if is_long { fingerprint(value, 16) } else { value.to_owned() };
        if !changes_each_time(name) {
            let steady = if is_long { exact.clone() } else { without_times_and_uuids(value) };
            *self.steady.entry((name.to_owned(), steady)).or_default() += 1;
        }
        *self.exact.entry((name.to_owned(), exact)).or_default() += 1;
    }
}

fn changes_each_time(name: &str) -> bool {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            "(?i)signature|idempoten|nonce|timestamp|caller.?reference|request.?id|assertion",
            "|(token|expires|credential|accesskeyid|client.?secret)$|^(x-\\w+-)?date$|^(sig|se|st)$",
        ))
    });
    NAME.is_match(name)
}

fn without_times_and_uuids(value: &str) -> String {
    static CHANGING: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
            r"|20\d\d-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?",
            // Also the names that the plugin SDK makes up, which begin with the time.
            r"|20\d{6}T?\d{6}[0-9a-f]*",
            r"|\b1\d{9}(\d{3}|\.\d+)?\b",
        ))
    });
    CHANGING.replace_all(value, "*").into_owned()
}

pub struct Difference {
    /// What makes them two kinds of request.
    in_kind: Vec<&'static str>,
    /// The names of what must be equal, and is not.
    names: BTreeSet<String>,
    /// How many values differ, also among those that may.
    pub tolerated: usize,
}

impl Difference {
    pub fn between(recorded: &Content, asked: &Content, is_redacted: bool) -> Self {
        let kinds = recorded.kind.iter().zip(&asked.kind);
        let unequal_kinds = kinds.filter(|(ours, theirs)| ours != theirs).map(|((words, _), _)| *words);
        let mut difference = Self { in_kind: unequal_kinds.collect(), names: BTreeSet::new(), tolerated: 0 };
        let mut compared = vec![(&recorded.in_head, &asked.in_head)];
        if recorded.is_cut {
            // The name of its operation may have been in what was not sent.
            difference.in_kind.retain(|&words| words != "the operation" || !recorded.kind[3].1.is_empty());
        } else {
            compared.push((&recorded.in_body, &asked.in_body));
        }
        for (ours, theirs) in compared {
            difference.tolerated += unequal(&ours.exact, &theirs.exact).count();
            if !is_redacted {
                difference.names.extend(unequal(&ours.steady, &theirs.steady).cloned());
            }
        }
        // Where values cannot be compared, the size stands for them. Escapes make it differ somewhat.
        let slack = if is_redacted { recorded.body_bytes / 4 + 64 } else { 0 };
        if (is_redacted || recorded.is_cut) && recorded.body_bytes.abs_diff(asked.body_bytes) > slack {
            difference.names.insert("the body's size".to_owned());
        }
        difference
    }

    pub fn is_tolerable(&self) -> bool {
        self.in_kind.is_empty() && self.names.is_empty()
    }

    pub fn distance(&self) -> (usize, usize, usize) {
        (self.in_kind.len(), self.names.len(), self.tolerated)
    }
}

/// The name of each field that the two do not have equally often.
fn unequal<'a>(ours: &'a Fields, theirs: &'a Fields) -> impl Iterator<Item = &'a String> {
    let all = ours.keys().chain(theirs.keys());
    all.filter(|&field| ours.get(field) != theirs.get(field)).map(|(name, _)| name)
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut named = self.in_kind.clone();
        if named.is_empty() {
            named.extend(self.names.iter().map(|name| if name.is_empty() { "the body" } else { name }));
        }
        let more = named.len().saturating_sub(MOST_NAMED);
        named.truncate(MOST_NAMED);
        f.write_str(&text::clip(&named.join(", "), 400))?;
        if more > 0 { write!(f, " and {more} more") } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use journal::api_exchange::Head;

    use super::*;

    fn post(target: &str, body: &str) -> Content {
        let headers = vec![("content-type".into(), "application/x-www-form-urlencoded".into())];
        let head = Head { method: "POST".into(), target: target.into(), status: None, headers };
        Content::of("h", &Message { head, body: body.into(), trailers: Vec::new() })
    }

    fn differs_in(one: [&str; 2], other: [&str; 2], is_redacted: bool) -> String {
        Difference::between(&post(one[0], one[1]), &post(other[0], other[1]), is_redacted).to_string()
    }

    #[test]
    fn signatures_dates_tokens_and_order_make_no_difference() {
        for (one, other) in [
            (["/?X-Amz-Signature=a&X-Amz-Date=1&b=1", ""], ["/?b=1&X-Amz-Signature=b&X-Amz-Date=2", ""]),
            (["/", "Tag.1.Key=a&Tag.2.Key=b&ClientToken=x"], ["/", "ClientToken=y&Tag.1.Key=b&Tag.2.Key=a"]),
            (["/", r#"{"a": 1, "at": "2026-01-02T03:04:05Z"}"#], ["/", r#"{"at":"2027-11-12T13:14:15.5Z","a":1}"#]),
            (
                ["/r/11111111-2222-3333-4444-555555555555", "<a>terraform-20260102030405123400000001</a>"],
                ["/r/aaaaaaaa-2222-3333-4444-555555555555", "<a>terraform-2027010203040599990000000a</a>"],
            ),
        ] {
            assert_eq!(differs_in(one, other, false), "");
        }
    }

    #[test]
    fn another_value_or_operation_is_named() {
        assert_eq!(differs_in(["/", r#"{"update": 1}"#], ["/", r#"{"update": 2}"#], false), "update");
        assert_eq!(differs_in(["/a", ""], ["/b", ""], false), "the path");
        assert_eq!(differs_in(["/", "Action=Get"], ["/", "Action=Put"], true), "the operation");
    }

    #[test]
    fn among_stand_ins_only_the_size_tells_requests_apart() {
        assert_eq!(differs_in(["/a", "b=c"], ["/x", "y=z"], true), "");
        assert_eq!(differs_in(["/a", &"b".repeat(7000)], ["/a", &"b".repeat(18_000)], true), "the body's size");
    }
}
