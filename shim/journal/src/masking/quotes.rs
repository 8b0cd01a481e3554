//! Finds where a text quotes values: whole or in part, and in any of the spellings that [`Reading`] undoes.

use std::collections::HashMap;
use std::ops::Range;

use super::WINDOW;
use super::escapes::Unescaped;
use super::shapes::{self, ServerPart};
use super::values::{Secrecy, Value};
use super::words::{self, PublicWords};

/// A shorter value is quoted only where it is a word of its own.
const DISTINCTIVE: usize = 6;
/// A longer value is a document, with ordinary words in it. It is sought only by its parts.
const LONGEST_SHORT: usize = 256;
/// No text has it, so nothing is found across two readings.
const SEPARATOR: u8 = 0xff;

struct Quote<'a> {
    place: Range<usize>,
    value: &'a Value,
    is_whole: bool,
}

/// The places that must not stay, each with its value.
pub fn to_hide<'a>(
    text: &str,
    values: impl IntoIterator<Item = &'a Value>,
    public: &PublicWords,
) -> Vec<(Range<usize>, &'a Value)> {
    let is_public = |value: &Value, part: &str| value.secrecy == Secrecy::Unmarked && public.make_up(part);
    let mut values: Vec<_> = values.into_iter().filter(|value| !is_public(value, &value.text)).collect();
    if values.is_empty() || text.is_empty() {
        return Vec::new();
    }
    values.sort_by_key(|value| value.secrecy);
    let readings = Readings::of(text);
    let mut quotes = readings.whole_quotes(&values);
    quotes.extend(readings.partial_quotes(&values));
    quotes.retain(|quote| !is_by_chance(text, quote));

    // The secrets come first, so that what is left of a URL around one is judged by itself.
    quotes.sort_by_key(|quote| (quote.value.secrecy, std::cmp::Reverse(quote.place.len()), !quote.is_whole));
    let servers = shapes::server_parts(text);
    let mut is_hidden = vec![false; text.len()];
    let mut hidden = Vec::new();
    for quote in quotes {
        for part in parts_to_judge(text, &quote, &servers, &is_hidden) {
            let with_words = &text[words::with_whole_words(text, &part)];
            let is_a_separator = part != quote.place && part.len() <= 3 && words::words(with_words).next().is_none();
            let is_secret = quote.value.secrecy == Secrecy::Secret;
            if is_secret || !(is_a_separator || is_public(quote.value, with_words)) {
                is_hidden[part.clone()].fill(true);
                hidden.push((part, quote.value));
            }
        }
    }
    hidden
}

/// A sentence has `certificate` in it whether or not some longer value does too.
fn is_by_chance(text: &str, quote: &Quote) -> bool {
    let Value { text: value, secrecy, .. } = quote.value;
    let may_be_a_word = match secrecy {
        Secrecy::Secret => value.len() > LONGEST_SHORT,
        _ => !quote.is_whole,
    };
    may_be_a_word && words::is_prose(text, &quote.place)
}

/// What is left of a quote without what is hidden already, and without the name of a server, which says whom the
/// provider asked. A secret that is no URL is hidden there too.
fn parts_to_judge(text: &str, quote: &Quote, servers: &[ServerPart], is_hidden: &[bool]) -> Vec<Range<usize>> {
    let Quote { place, value, is_whole } = quote;
    let hides_host = *is_whole && value.secrecy == Secrecy::Secret && !value.text.starts_with("http");
    let mut is_out = is_hidden[place.clone()].to_vec();
    for server in servers {
        let holds_all = server.place.start <= place.start && place.end <= server.place.end;
        let may_stay = match server.is_host {
            true => !hides_host && is_only_a_server(&text[server.place.clone()], value),
            false => !hides_host || holds_all,
        };
        if may_stay {
            let overlap = server.place.start.max(place.start)..server.place.end.min(place.end);
            overlap.for_each(|at| is_out[at - place.start] = true);
        }
    }
    super::joined(place.clone().filter(|at| !is_out[at - place.start]).map(|at| at..at + 1))
}

/// A login with a `#` or a `/` in it looks like a host, and some webhooks have their key in the host's name.
fn is_only_a_server(host: &str, value: &Value) -> bool {
    let name = host.split([':', '/']).next().unwrap_or_default();
    let is_a_login =
        value.text.split_once(name).is_some_and(|(before, after)| !before.contains('@') && after.contains('@'));
    let is_a_key = |label: &str| label.len() >= WINDOW && !words::is_plain(label);
    !(is_a_login || (value.secrecy == Secrecy::Secret && words::words(name).any(is_a_key)))
}

/// All the readings of a text in one buffer, so that each value is gone through only once.
struct Readings {
    bytes: Vec<u8>,
    /// Each with where it begins in `bytes`.
    each: Vec<(usize, Unescaped)>,
}

impl Readings {
    fn of(text: &str) -> Self {
        let mut all = Self { bytes: Vec::new(), each: Vec::new() };
        for reading in Unescaped::all(text) {
            let start = all.bytes.len();
            all.bytes.extend(&reading.bytes);
            all.bytes.push(SEPARATOR);
            all.each.push((start, reading));
        }
        all
    }

    fn place_in_text(&self, found: Range<usize>) -> Range<usize> {
        let (start, reading) = &self.each[self.each.partition_point(|&(start, _)| start <= found.start) - 1];
        reading.source(found.start - start..found.end - start)
    }

    fn whole_quotes<'a>(&self, values: &[&'a Value]) -> Vec<Quote<'a>> {
        let mut quotes = Vec::new();
        for &value in values.iter().filter(|value| value.text.len() <= LONGEST_SHORT) {
            for start in memchr::memmem::find_iter(&self.bytes, &value.text) {
                let found = start..start + value.text.len();
                let beside = [self.bytes[..found.start].last(), self.bytes.get(found.end)];
                if found.len() >= DISTINCTIVE || !beside.into_iter().flatten().any(u8::is_ascii_alphanumeric) {
                    quotes.push(Quote { place: self.place_in_text(found), value, is_whole: true });
                }
            }
        }
        quotes
    }

    /// Of several values that hold a part, the first gets it.
    fn partial_quotes<'a>(&self, values: &[&'a Value]) -> Vec<Quote<'a>> {
        let mut windows = Windows::of(&self.bytes);
        values.iter().for_each(|value| windows.look_in(value));
        let mut runs = Vec::<(Range<usize>, &Value)>::new();
        for (start, &window) in self.bytes.array_windows().enumerate() {
            let Some(value) = windows.holder_of(window) else { continue };
            match runs.last_mut() {
                Some((run, holder)) if start < run.end && std::ptr::eq(*holder, value) => run.end = start + WINDOW,
                _ => runs.push((start..start + WINDOW, value)),
            }
        }
        runs.into_iter().map(|(run, value)| Quote { place: self.place_in_text(run), value, is_whole: false }).collect()
    }
}

/// The windows of a text, each with the first value that holds it.
struct Windows<'a> {
    holders: HashMap<u64, Option<&'a Value>>,
    /// A value can have megabytes, and this spares most of its windows the look-up.
    may_be_there: Vec<bool>,
}

impl<'a> Windows<'a> {
    const FILTER_BITS: u32 = 16;

    fn of(text: &[u8]) -> Self {
        let mut windows = Self { holders: HashMap::new(), may_be_there: vec![false; 1 << Self::FILTER_BITS] };
        for &window in text.array_windows().filter(|window| !window.contains(&SEPARATOR)) {
            windows.holders.insert(Self::key(window), None);
            windows.may_be_there[Self::slot(Self::key(window))] = true;
        }
        windows
    }

    fn look_in(&mut self, value: &'a Value) {
        let mut key = 0;
        for (position, byte) in value.text.bytes().enumerate() {
            let previous = key;
            key = key << 8 | u64::from(byte.to_ascii_lowercase());
            if position + 1 >= WINDOW
                && key != previous
                && self.may_be_there[Self::slot(key)]
                && let Some(holder) = self.holders.get_mut(&key)
            {
                holder.get_or_insert(value);
            }
        }
    }

    fn holder_of(&self, window: [u8; WINDOW]) -> Option<&'a Value> {
        *self.holders.get(&Self::key(window))?
    }

    fn key(mut window: [u8; WINDOW]) -> u64 {
        window.make_ascii_lowercase();
        u64::from_be_bytes(window)
    }

    fn slot(key: u64) -> usize {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        (key.wrapping_mul(GOLDEN_RATIO) >> (u64::BITS - Self::FILTER_BITS)) as usize
    }
}
