//! Where the names and the values are in JSON, XML and forms, so that they can be compared, or replaced in place.

use std::ops::Range;

use serde::de::IgnoredAny;
use xmlparser::{ElementEnd, Reference, StrSpan, Stream};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Syntax {
    Json,
    Xml,
    /// Also that of a URL's query.
    Form,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Name,
    Text,
    /// A number, `true`, `false` or `null` of JSON.
    Literal,
}

#[derive(Debug)]
pub struct Token {
    pub role: Role,
    /// Without its quotes. All of a document that is in no token is punctuation or space.
    pub place: Range<usize>,
    /// With its escapes read.
    pub text: String,
    /// The name that a value stands under.
    pub name: String,
}

impl Syntax {
    /// Absent if the document is not of this syntax.
    pub fn tokens(self, document: &str) -> Option<Vec<Token>> {
        match self {
            Self::Json => json(document),
            Self::Xml => xml(document),
            Self::Form => Some(form(document)),
        }
    }

    pub fn escape(self, text: &str) -> String {
        match self {
            Self::Json => {
                let quoted = serde_json::Value::from(text).to_string();
                quoted[1..quoted.len() - 1].to_owned()
            }
            Self::Xml => text.replace('&', "&amp;").replace('<', "&lt;"),
            Self::Form => form_urlencoded::byte_serialize(text.as_bytes()).collect(),
        }
    }

    /// What can be added to a document's end without changing its meaning.
    pub fn padding(self) -> &'static str {
        if self == Self::Form { "&" } else { " " }
    }
}

fn json(document: &str) -> Option<Vec<Token>> {
    if !document.trim_start().starts_with(['{', '[']) {
        return None;
    }
    serde_json::from_str::<IgnoredAny>(document).ok()?;
    let mut tokens = Vec::new();
    let mut name = String::new();
    let mut outer_names = Vec::new();
    let mut at = 0;
    while let Some(byte) = document.as_bytes().get(at) {
        let mut length = 1;
        match byte {
            b'{' | b'[' => outer_names.push(name.clone()),
            b'}' | b']' => name = outer_names.pop()?,
            b'"' => {
                let mut strings = serde_json::Deserializer::from_str(&document[at..]).into_iter::<String>();
                let text = strings.next()?.ok()?;
                length = strings.byte_offset();
                let role = if document[at + length..].trim_start().starts_with(':') { Role::Name } else { Role::Text };
                if role == Role::Name {
                    name = text.clone();
                }
                tokens.push(Token { role, place: at + 1..at + length - 1, text, name: name.clone() });
            }
            b',' | b':' | b' ' | b'\t' | b'\r' | b'\n' => {}
            _ => {
                length = document[at..].find([',', '}', ']', ' ', '\t', '\r', '\n'])?;
                let text = document[at..at + length].to_owned();
                tokens.push(Token { role: Role::Literal, place: at..at + length, text, name: name.clone() });
            }
        }
        at += length;
    }
    Some(tokens)
}

fn xml(document: &str) -> Option<Vec<Token>> {
    use xmlparser::Token as Xml;
    if !document.trim_start().starts_with('<') {
        return None;
    }
    let name = |span: StrSpan| Token { role: Role::Name, place: span.range(), text: span.to_string(), name: "".into() };
    let value = |span: StrSpan, text: String, name: &str| Token {
        role: Role::Text,
        place: span.range(),
        text,
        name: name.to_owned(),
    };
    let mut tokens = Vec::new();
    let mut element = "";
    for token in xmlparser::Tokenizer::from(document) {
        match token.ok()? {
            Xml::ElementStart { prefix, local, .. } => {
                element = local.as_str();
                tokens.extend([name(prefix), name(local)]);
            }
            Xml::ElementEnd { end: ElementEnd::Close(prefix, local), .. } => tokens.extend([name(prefix), name(local)]),
            Xml::Attribute { prefix, local, value: span, .. } => {
                tokens.extend([name(prefix), name(local), value(span, without_entities(&span)?, &local)]);
            }
            Xml::Text { text } if text.trim().is_empty() => {}
            Xml::Text { text } => tokens.push(value(text, without_entities(&text)?, element)),
            Xml::Cdata { text, .. } | Xml::Comment { text, .. } => tokens.push(value(text, text.to_string(), element)),
            Xml::ElementEnd { .. } | Xml::Declaration { .. } => {}
            // APIs send no DTD and no instruction, and those could hold anything.
            _ => return None,
        }
    }
    tokens.retain(|token| !token.place.is_empty());
    Some(tokens)
}

fn without_entities(text: &str) -> Option<String> {
    let mut plain = String::new();
    let mut rest = text;
    while let Some(start) = rest.find('&') {
        let mut stream = Stream::from(&rest[start..]);
        let Reference::Char(character) = stream.consume_reference().ok()? else { return None };
        plain += &rest[..start];
        plain.push(character);
        rest = &rest[start + stream.pos()..];
    }
    Some(plain + rest)
}

fn form(document: &str) -> Vec<Token> {
    let mut tokens = Vec::new();
    let mut at = 0;
    for pair in document.split('&') {
        if let Some((name, text)) = form_urlencoded::parse(pair.as_bytes()).next() {
            let end = at + pair.len();
            let name_end = pair.find('=').map_or(end, |position| at + position);
            tokens.push(Token { role: Role::Name, place: at..name_end, text: name.to_string(), name: "".into() });
            let place = end.min(name_end + 1)..end;
            tokens.push(Token { role: Role::Text, place, text: text.into_owned(), name: name.into_owned() });
        }
        at += pair.len() + 1;
    }
    tokens
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(syntax: Syntax, document: &str) -> Vec<String> {
        let tokens = syntax.tokens(document).unwrap().into_iter().filter(|token| token.role != Role::Name);
        tokens.map(|token| format!("{}={} in {}", token.name, token.text, &document[token.place])).collect()
    }

    #[test]
    fn each_value_has_its_name_its_text_and_its_place() {
        assert_eq!(
            values(Syntax::Json, r#" {"a": [{"b" : "x\"y"}, -1.5], "c": null}"#),
            [r#"b=x"y in x\"y"#, "a=-1.5 in -1.5", "c=null in null"]
        );
        assert_eq!(
            values(Syntax::Xml, "<?xml version=\"1.0\"?>\n<n:a k='v'> <b>1&amp;&#50;</b><c><![CDATA[<]]></c></n:a>"),
            ["k=v in v", "b=1&2 in 1&amp;&#50;", "c=< in <"]
        );
        assert_eq!(values(Syntax::Form, "a.1=x+%2F&&b"), ["a.1=x / in x+%2F", "b= in "]);
    }

    #[test]
    fn what_is_broken_or_could_hide_text_has_no_tokens() {
        for document in
            ["{\"a\": 1", "\"text\"", "<!DOCTYPE a [<!ENTITY b \"c\">]><a/>", "<a>&b;</a>", "<a><?b c?></a>"]
        {
            assert!(Syntax::Json.tokens(document).is_none() && Syntax::Xml.tokens(document).is_none(), "{document}");
        }
    }

    proptest::proptest! {
        #![proptest_config(text::testing::seeded())]
        #[test]
        fn places_are_in_order_and_within_any_document(document in r#"[<{\[]([<>{}\[\]"':,=&;/ a1é\\%]|"a":|<a>|</a>){0,20}"#) {
            for tokens in [Syntax::Json, Syntax::Xml, Syntax::Form].into_iter().filter_map(|it| it.tokens(&document)) {
                assert!(tokens.iter().all(|token| document.get(token.place.clone()).is_some()));
                assert!(tokens.array_windows().all(|[one, next]| one.place.end <= next.place.start));
            }
        }
    }
}
