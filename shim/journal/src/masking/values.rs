//! The values that a text may quote, each with the name that takes its place.

use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use protocol::message::{self, FieldKind, Shapes, Side};
use protocol::rpc::Carries;
use protocol::schema::Shape;
use protocol::{Rpc, value};

use super::{WINDOW, shapes, words};

/// A character or two give nothing away, and are in any text.
const SHORTEST: usize = 3;
/// Only a value up to this size is looked at for parts that may be quoted alone.
const LARGEST_TAKEN_APART: usize = 64 * 1024;
/// The short words of a longer value, such as a script, are too many to mean anything.
const LARGEST_WITH_WORDS: usize = 1024;
/// The Base64 of a value up to this size is too short to be taken for that.
const LONGEST_TINY: usize = 5;
/// A smaller number is more likely a status, a port or a count than a quotation.
const SHORTEST_NUMBER: usize = 6;

/// The most secret comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Secrecy {
    Secret,
    /// No schema says whether it is one, so the configuration cannot show it to be public.
    Unknown,
    /// It is public if the configuration spells it out.
    Unmarked,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Value {
    pub text: String,
    pub secrecy: Secrecy,
    /// Of the attribute or the variable.
    pub name: String,
}

#[derive(Default)]
pub struct Values(Vec<Value>);

impl std::ops::Deref for Values {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.0
    }
}

impl Values {
    /// Those in both bodies of a call. A request that cannot be taken apart counts as one value.
    pub fn of_call(rpc: Rpc, [request, response]: [&[u8]; 2], shapes: &Shapes) -> Self {
        let mut values = Self::default();
        let mut parts = message::parts(rpc, Side::Request, request, shapes);
        if parts.is_empty() {
            values.add("request", &String::from_utf8_lossy(request), Secrecy::Unknown);
        }
        parts.extend(message::parts(rpc, Side::Response, response, shapes));
        for part in parts.iter().filter(|part| matches!(part.kind, FieldKind::Value | FieldKind::Blob)) {
            // A function has no schema that could mark an argument.
            let shape = if rpc.carries() == Carries::Function { &Shape::Dynamic } else { &part.shape };
            let members = part.value.as_map().filter(|_| *shape != Shape::Dynamic);
            let Some(members) = members else {
                values.add_all(&part.label, &part.value, shape, Secrecy::Unmarked);
                continue;
            };
            let owner = if rpc.carries() == Carries::ProviderConfig { "provider." } else { "" };
            for (name, member) in members {
                let (inner, is_marked) = shape.child(name.as_str());
                let name = format!("{owner}{}", name.as_str().unwrap_or_default());
                values.add_all(&name, member, inner, if is_marked { Secrecy::Secret } else { Secrecy::Unmarked });
            }
        }
        // A request has the same value up to three times.
        values.0.sort();
        values.0.dedup_by(|later, earlier| later.text == earlier.text);
        values
    }

    fn add_all(&mut self, name: &str, whole: &value::Value, shape: &Shape, secrecy: Secrecy) {
        let secrecy = if *shape == Shape::Unknown { secrecy.min(Secrecy::Unknown) } else { secrecy };
        match value::untyped(whole) {
            value::Value::Array(items) => {
                items.iter().for_each(|item| self.add_all(name, item, shape.child(None).0, secrecy));
            }
            value::Value::Map(members) => {
                for (key, member) in members {
                    let key = key.as_str().unwrap_or_default();
                    let (inner, is_marked) = shape.child(Some(key));
                    if matches!(shape, Shape::Object(_)) && *inner != Shape::Unknown {
                        let secrecy = if is_marked { Secrecy::Secret } else { secrecy };
                        self.add_all(&format!("{name}.{key}"), member, inner, secrecy);
                    } else {
                        // The keys of a secret map are words such as `password`, which any error may have.
                        if !words::is_plain(key) || key.len() > LONGEST_TINY {
                            self.add(name, key, secrecy.max(Secrecy::Unknown));
                        }
                        self.add_all(name, member, inner, secrecy);
                    }
                }
            }
            number if number.is_number() => {
                let digits = number.to_string();
                if secrecy == Secrecy::Secret || digits.len() >= SHORTEST_NUMBER {
                    self.add(name, &digits, secrecy);
                }
            }
            other => self.add(name, &String::from_utf8_lossy(other.as_slice().unwrap_or_default()), secrecy),
        }
    }

    /// Also adds those of its parts and forms that a search for the whole would miss.
    pub fn add(&mut self, name: &str, text: &str, secrecy: Secrecy) {
        self.push(name, text, secrecy);
        if text.len() > LARGEST_TAKEN_APART {
            return;
        }
        for password in shapes::passwords(text) {
            self.push(name, password, Secrecy::Secret);
            self.push(name, &percent_encoding::percent_decode_str(password).decode_utf8_lossy(), Secrecy::Secret);
        }
        // A longer word is found as a part of the whole.
        if text.len() <= LARGEST_WITH_WORDS {
            let is_short_key = |word: &&str| word.len() < WINDOW && !words::is_plain(word) && !words::is_number(word);
            let keys =
                words::words(text).filter(is_short_key).filter(|word| word.len() > SHORTEST && word.len() < text.len());
            keys.for_each(|word| self.push(name, word, secrecy));
        }
        if text.trim_start().starts_with(['{', '['])
            && let Ok(document) = serde_json::from_str(text)
        {
            let document = value::from_json(&document);
            value::strings(&document).for_each(|member| self.push(name, member, secrecy.max(Secrecy::Unknown)));
        }
        if secrecy == Secrecy::Secret {
            if (SHORTEST..=LONGEST_TINY).contains(&text.len()) {
                self.push(name, &STANDARD_NO_PAD.encode(text), secrecy);
            }
            if let Some(decoded) = STANDARD.decode(text).ok().and_then(|bytes| String::from_utf8(bytes).ok()) {
                self.push(name, &decoded, secrecy);
            }
        }
    }

    fn push(&mut self, name: &str, text: &str, secrecy: Secrecy) {
        // A provider trims the line end that a file leaves.
        let text = text.trim();
        if text.len() >= SHORTEST {
            self.0.push(Value { text: text.to_owned(), secrecy, name: name.to_owned() });
        }
    }

    pub fn secrets(&self) -> impl Iterator<Item = &Value> {
        self.iter().filter(|value| value.secrecy == Secrecy::Secret)
    }
}

impl Extend<Value> for Values {
    fn extend<T: IntoIterator<Item = Value>>(&mut self, values: T) {
        self.0.extend(values);
    }
}
