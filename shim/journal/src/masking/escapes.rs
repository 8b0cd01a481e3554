//! The ways in which a message may spell a value, undone, so that the value can be found in it.

use std::ops::Range;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD_NO_PAD;

/// Shorter runs of letters are words.
const SHORTEST_BASE64: usize = 8;

/// One way of reading a text.
#[derive(Default)]
pub struct Unescaped {
    pub bytes: Vec<u8>,
    /// For each byte, the part of the text that spells it.
    sources: Vec<Range<usize>>,
}

/// The length of the escape at the start of a text, and the bytes that it stands for.
type Meaning = Option<(usize, Vec<u8>)>;

const ESCAPES: [fn(&[u8]) -> Meaning; 4] = [backslash, percent, form, entity];

impl Unescaped {
    /// The text itself, and each reading that differs from it. Escapes can be two deep, as for JSON in a query, and
    /// Base64 can be under them, with JSON in it.
    pub fn all(text: &str) -> Vec<Self> {
        let mut all = vec![Self { bytes: text.into(), sources: (0..text.len()).map(|at| at..at + 1).collect() }];
        if text.contains(['\\', '%', '+', '&']) {
            for _ in 0..2 {
                Self::add_readings(&mut all, &ESCAPES);
            }
        }
        Self::add_readings(&mut all, &[0, 1, 2, 3].map(|skipped| move |text: &[u8]| base64(text, skipped)));
        Self::add_readings(&mut all, &[backslash]);
        all
    }

    /// Where these bytes, of which there is at least one, are in the text.
    pub fn source(&self, bytes: Range<usize>) -> Range<usize> {
        self.sources[bytes.start].start..self.sources[bytes.end - 1].end
    }

    /// Adds what each known reading says without each of `escapes`, where that is new.
    fn add_readings(all: &mut Vec<Self>, escapes: &[impl Fn(&[u8]) -> Meaning]) {
        for known in 0..all.len() {
            for escape in escapes {
                let reading = all[known].without(escape);
                if all.iter().all(|other| other.bytes != reading.bytes) {
                    all.push(reading);
                }
            }
        }
    }

    fn without(&self, escape: impl Fn(&[u8]) -> Meaning) -> Self {
        let mut read = Self::default();
        let mut at = 0;
        while at < self.bytes.len() {
            let Some((length, meaning)) = escape(&self.bytes[at..]) else {
                read.sources.push(self.sources[at].clone());
                read.bytes.push(self.bytes[at]);
                at += 1;
                continue;
            };
            read.sources.extend(std::iter::repeat_n(self.source(at..at + length), meaning.len()));
            read.bytes.extend(meaning);
            at += length;
        }
        read
    }
}

fn number(digits: &[u8], radix: u32) -> Option<u32> {
    u32::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()
}

fn character(code: u32) -> Option<Vec<u8>> {
    Some(char::from_u32(code)?.to_string().into())
}

/// As in JSON, and in Go's quoted strings.
fn backslash(text: &[u8]) -> Meaning {
    let hex = |digits: Range<usize>| number(text.get(digits)?, 16);
    Some(match text.strip_prefix(b"\\")?.first()? {
        b'u' => match hex(2..6)? {
            high @ 0xd800..0xdc00 => (12, character(0x10000 + ((high & 0x3ff) << 10 | hex(8..12)? & 0x3ff))?),
            code => (6, character(code)?),
        },
        b'x' => (4, vec![hex(2..4)?.try_into().ok()?]),
        b'U' => (10, character(hex(2..10)?)?),
        b'a' => (2, vec![0x07]),
        b'b' => (2, vec![0x08]),
        b't' => (2, vec![b'\t']),
        b'n' => (2, vec![b'\n']),
        b'v' => (2, vec![0x0b]),
        b'f' => (2, vec![0x0c]),
        b'r' => (2, vec![b'\r']),
        &other => (2, vec![other]),
    })
}

fn percent(text: &[u8]) -> Meaning {
    Some((3, hex::decode(text.strip_prefix(b"%")?.get(..2)?).ok()?))
}

fn form(text: &[u8]) -> Meaning {
    if text.starts_with(b"+") { Some((1, vec![b' '])) } else { percent(text) }
}

/// As in XML and HTML.
fn entity(text: &[u8]) -> Meaning {
    let rest = text.strip_prefix(b"&")?;
    let name = &rest[..rest.iter().take(10).position(|&byte| byte == b';')?];
    let code = match name {
        b"amp" => '&'.into(),
        b"lt" => '<'.into(),
        b"gt" => '>'.into(),
        b"quot" => '"'.into(),
        b"apos" => '\''.into(),
        [b'#', b'x' | b'X', digits @ ..] => number(digits, 16)?,
        _ => number(name.strip_prefix(b"#")?, 10)?,
    };
    Some((name.len() + 2, character(code)?))
}

/// A run stands or falls as a whole, since the rest of `user:password` is as secret as the part that is known.
/// What comes before it, such as a path, can join the run, so `skipped` characters bring it into step.
fn base64(text: &[u8], skipped: usize) -> Meaning {
    let standard = |&byte: &u8| match byte {
        b'-' => Some(b'+'),
        b'_' => Some(b'/'),
        _ => (byte.is_ascii_alphanumeric() || b"+/".contains(&byte)).then_some(byte),
    };
    if !text.get(..SHORTEST_BASE64)?.iter().all(|byte| standard(byte).is_some()) {
        return None;
    }
    let run: Vec<_> = text.iter().map_while(standard).collect();
    let digits = run.get(skipped..)?;
    // A run that was cut off is read as far as it goes.
    let decoded = STANDARD_NO_PAD.decode(digits).or_else(|_| STANDARD_NO_PAD.decode(&digits[..digits.len() / 4 * 4]));
    Some((run.len(), decoded.ok()?))
}
