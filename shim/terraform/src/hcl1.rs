//! Reads HCL 1 and its JSON form, the syntax of CLI configuration files, and writes HCL 1.
//!
//! HCL 2 parsers cannot do this: they reject the quoted keys of `dev_overrides`, and repeated keys.

use std::fmt::Write as _;

const DEEPEST: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    /// The name, then any labels.
    pub keys: Vec<String>,
    pub value: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Text(String),
    /// A number or a boolean, as written.
    Bare(String),
    List(Vec<Value>),
    Block(Vec<Item>),
}

impl Item {
    pub fn new(name: impl Into<String>, value: Value) -> Self {
        Self { keys: vec![name.into()], value }
    }

    pub fn name(&self) -> &str {
        self.keys.first().map_or("", String::as_str)
    }
}

/// Never quotes the file, which may hold tokens.
#[derive(Debug, PartialEq)]
pub struct SyntaxError {
    pub line: usize,
    pub problem: &'static str,
}

pub fn parse(text: &str) -> Result<Vec<Item>, SyntaxError> {
    let json = text.trim_start().starts_with('{');
    let mut parser = Parser { rest: text, json, depth: 0 };
    parser.file().map_err(|problem| {
        let read = &text[..text.len() - parser.rest.len()];
        let read = if parser.rest.is_empty() { read.trim_end() } else { read };
        SyntaxError { line: read.matches('\n').count() + 1, problem }
    })
}

struct Parser<'a> {
    rest: &'a str,
    json: bool,
    depth: usize,
}

type Parsed<T> = Result<T, &'static str>;

impl<'a> Parser<'a> {
    fn file(&mut self) -> Parsed<Vec<Item>> {
        let braced = self.json && self.skip_if('{')?;
        let items = self.items(braced)?;
        self.skip_blanks()?;
        if self.rest.is_empty() { Ok(items) } else { Err("there is more text after the last closing brace") }
    }

    fn skip_blanks(&mut self) -> Parsed<()> {
        loop {
            self.rest = self.rest.trim_start();
            if self.rest.starts_with('#') || self.rest.starts_with("//") {
                self.take_while(|c| c != '\n');
            } else if let Some(comment) = self.rest.strip_prefix("/*") {
                self.rest = comment.split_once("*/").ok_or("this comment is never closed")?.1;
            } else {
                return Ok(());
            }
        }
    }

    fn skip_if(&mut self, wanted: char) -> Parsed<bool> {
        self.skip_blanks()?;
        let Some(rest) = self.rest.strip_prefix(wanted) else { return Ok(false) };
        self.rest = rest;
        Ok(true)
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.find(|c| !wanted(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn next(&mut self) -> Option<char> {
        let next = self.rest.chars().next()?;
        self.rest = &self.rest[next.len_utf8()..];
        Some(next)
    }

    fn items(&mut self, braced: bool) -> Parsed<Vec<Item>> {
        let mut items = Vec::new();
        while !(braced && self.skip_if('}')?) {
            self.skip_blanks()?;
            if self.rest.is_empty() {
                return if braced { Err("a closing brace is missing") } else { Ok(items) };
            }
            let keys = self.keys()?;
            match self.value()? {
                // In JSON, a list of objects is how a block repeats.
                Value::List(values) if self.json && matches!(values[..], [Value::Block(_), ..]) => {
                    items.extend(values.into_iter().map(|value| Item { keys: keys.clone(), value }));
                }
                value => items.push(Item { keys, value }),
            }
            self.skip_if(',')?;
        }
        Ok(items)
    }

    fn keys(&mut self) -> Parsed<Vec<String>> {
        let mut keys = Vec::new();
        loop {
            let key = if self.skip_if('"')? {
                self.string()?
            } else {
                self.word().ok_or("a name is expected here")?.to_owned()
            };
            keys.push(key);
            if keys.len() == 1 && self.skip_if(if self.json { ':' } else { '=' })? {
                return Ok(keys);
            }
            let after_key = self.rest;
            self.skip_blanks()?;
            if self.rest.starts_with('{') && !self.json {
                return Ok(keys);
            }
            if self.json || !self.rest.starts_with(|c: char| c == '"' || c.is_alphabetic()) {
                self.rest = after_key;
                return Err(if self.json {
                    "a `:` is expected after this name"
                } else {
                    "a `=` or a `{` is expected after this name"
                });
            }
        }
    }

    fn word(&mut self) -> Option<&'a str> {
        let word = self.take_while(|c| c.is_alphanumeric() || "_-.+".contains(c));
        (!word.is_empty()).then_some(word)
    }

    fn value(&mut self) -> Parsed<Value> {
        self.depth += 1;
        let value = if self.depth > DEEPEST {
            return Err("blocks and lists are nested more than 32 deep");
        } else if self.skip_if('"')? {
            Value::Text(self.string()?)
        } else if self.skip_if('{')? {
            Value::Block(self.items(true)?)
        } else if self.skip_if('[')? {
            let mut values = Vec::new();
            while !self.skip_if(']')? {
                values.push(self.value()?);
                self.skip_if(',')?;
            }
            Value::List(values)
        } else if self.rest.starts_with("<<") {
            Value::Text(self.heredoc()?)
        } else {
            match self.word() {
                Some("null") if self.json => Value::Text(String::new()),
                Some(word @ ("true" | "false")) => Value::Bare(word.to_owned()),
                Some(word) if word.trim_start_matches('-').starts_with(|c: char| c.is_ascii_digit()) => {
                    Value::Bare(word.to_owned())
                }
                _ => return Err("a value is expected here; text needs double quotes"),
            }
        };
        self.depth -= 1;
        Ok(value)
    }

    /// After the opening quote. Within `${…}` HCL takes everything literally, quotes too.
    fn string(&mut self) -> Parsed<String> {
        let start = self.rest;
        let mut text = String::new();
        let mut braces = 0;
        loop {
            match self.next() {
                None | Some('\n') => {
                    self.rest = start;
                    return Err("this string has no closing quote");
                }
                Some('"') if braces == 0 => return Ok(text),
                Some('\\') if braces == 0 => {
                    text.push(self.escape().ok_or("this is no escape sequence; write `\\\\` for a backslash")?)
                }
                Some('$') if braces == 0 && !self.json && self.rest.starts_with('{') => {
                    self.next();
                    text.push_str("${");
                    braces = 1;
                }
                Some(other) => {
                    match other {
                        '{' if braces > 0 => braces += 1,
                        '}' if braces > 0 => braces -= 1,
                        _ => {}
                    }
                    text.push(other);
                }
            }
        }
    }

    fn escape(&mut self) -> Option<char> {
        if self.rest.starts_with(|c: char| c.is_digit(8)) {
            return char::from_u32(self.number(3, 8)?);
        }
        match self.next()? {
            'x' => char::from_u32(self.number(2, 16)?),
            'U' => char::from_u32(self.number(8, 16)?),
            'u' => match self.number(4, 16)? {
                high @ 0xd800..0xdc00 => {
                    self.rest = self.rest.strip_prefix("\\u")?;
                    char::decode_utf16([high as u16, self.number(4, 16)? as u16]).next()?.ok()
                }
                code => char::from_u32(code),
            },
            'a' => Some('\x07'),
            'b' => Some('\x08'),
            'f' => Some('\x0c'),
            'n' => Some('\n'),
            'r' => Some('\r'),
            't' => Some('\t'),
            'v' => Some('\x0b'),
            itself @ ('\\' | '"' | '/') => Some(itself),
            _ => None,
        }
    }

    fn number(&mut self, digits: usize, radix: u32) -> Option<u32> {
        let (number, rest) = self.rest.split_at_checked(digits)?;
        self.rest = rest;
        u32::from_str_radix(number, radix).ok()
    }

    fn heredoc(&mut self) -> Parsed<String> {
        const UNCLOSED: &str = "this heredoc is never closed";
        let (opening, body) = self.rest[2..].split_once('\n').ok_or(UNCLOSED)?;
        let marker = opening.trim_start_matches('-').trim();
        let lines: Vec<_> = body.split_inclusive('\n').take_while(|line| line.trim() != marker).collect();
        let closing = body.split_inclusive('\n').nth(lines.len()).ok_or(UNCLOSED)?;
        self.rest = &body[lines.iter().map(|line| line.len()).sum::<usize>() + closing.len()..];
        let indent = if opening.starts_with('-') { &closing[..closing.len() - closing.trim_start().len()] } else { "" };
        Ok(lines.iter().map(|line| line.strip_prefix(indent).unwrap_or(line)).collect())
    }
}

pub fn render(items: &[Item]) -> String {
    let mut text = String::new();
    write_items(&mut text, items, 0);
    text
}

fn write_items(out: &mut String, items: &[Item], depth: usize) {
    for item in items {
        out.push_str(&"  ".repeat(depth));
        for (index, key) in item.keys.iter().enumerate() {
            let plain =
                !matches!(&**key, "" | "true" | "false") && key.bytes().all(|b| b.is_ascii_lowercase() || b == b'_');
            if index == 0 && plain {
                out.push_str(key)
            } else {
                write_text(out, key)
            }
            out.push(' ');
        }
        if !matches!(item.value, Value::Block(_)) {
            out.push_str("= ");
        }
        write_value(out, &item.value, depth);
        out.push('\n');
    }
}

fn write_value(out: &mut String, value: &Value, depth: usize) {
    match value {
        Value::Text(text) => write_text(out, text),
        Value::Bare(word) => out.push_str(word),
        Value::List(values) => {
            out.push('[');
            for (index, value) in values.iter().enumerate() {
                out.push_str(if index == 0 { "" } else { ", " });
                write_value(out, value, depth);
            }
            out.push(']');
        }
        Value::Block(items) => {
            out.push_str("{\n");
            write_items(out, items, depth + 1);
            out.push_str(&"  ".repeat(depth));
            out.push('}');
        }
    }
}

fn write_text(out: &mut String, text: &str) {
    out.push('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => out.extend(['\\', character]),
            // An escaped `$` cannot open a `${…}`, inside which escapes would not be undone.
            _ if character == '$' || character.is_control() => _ = write!(out, "\\u{:04x}", u32::from(character)),
            _ => out.push(character),
        }
    }
    out.push('"');
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use text::testing::seeded;

    use super::*;

    fn values() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof!["(?s).{0,12}|\\$\\{\"".prop_map(Value::Text), "true|-?[0-9]{1,4}".prop_map(Value::Bare)];
        leaf.prop_recursive(4, 24, 4, |inner| {
            let item = (any::<String>(), inner.clone()).prop_map(|(name, value)| Item::new(name, value));
            prop_oneof![vec(inner, 0..4).prop_map(Value::List), vec(item, 0..4).prop_map(Value::Block)]
        })
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn what_is_written_reads_back_and_any_cut_is_survived(value in values(), cut: prop::sample::Index) {
            let items = vec![Item::new("name", value)];
            let text = render(&items);
            prop_assert_eq!(parse(&text), Ok(items));
            let cut = &text[..text.floor_char_boundary(cut.index(text.len()))];
            prop_assert!(parse(cut).err().is_none_or(|error| error.line <= cut.lines().count()));
        }
    }

    #[test]
    fn native_and_json_forms_agree() {
        let native = "# a\nouter { inner { \"a/b\" = \"${x(\"y\")}\" } // b\n \
            /* c */ m { p = [1, true,] }, m {} }\nt = <<-E\n  é\n  E\n";
        let json = r#"{"outer": {"inner": {"a/b": "${x(\"y\")}"}, "m": [{"p": [1, true]}, {}]}, "t": "\u00e9\n"}"#;
        assert_eq!(parse(native).unwrap(), parse(json).unwrap());
    }

    #[test]
    fn a_problem_names_its_line() {
        for (text, line) in
            [("a = 1\nb = \"open\nc = 2", 2), ("a {\n b = bare\n}", 2), ("a {\n b = 1\n\n", 2), ("{\n\"a\" 1}", 2)]
        {
            assert_eq!(parse(text).unwrap_err().line, line, "{text}");
        }
        assert!(parse(&"a {".repeat(100_000)).unwrap_err().problem.contains("nested"));
    }
}
