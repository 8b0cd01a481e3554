//! Stand-ins that have the form of what they replace, so that a provider can still read them: a number for a number,
//! a date for a date, a URL for a URL, and a document with the same structure.

use std::sync::LazyLock;

use journal::api_exchange::names_operation;
use journal::api_exchange::tokens::{Role, Syntax, Token};
use regex_lite::Regex;
use text::pattern;

use super::kept::Kept;
use super::public_words::PublicWords;
use super::stand_ins::{DISTINCTIVE, StandIns};

/// Far ahead, so that nothing has expired.
const TIME_DIGITS: &str = "20990101";
const HTTP_TIME: &str = "Thu, 01 Jan 2099 00:00:00 GMT";

/// Who chose a text.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Configuration,
    ApiRequest,
    /// An API's answer, or a state, which repeats one.
    Answer,
}

pub struct Forms<'a, 'b> {
    pub origin: Origin,
    pub stand_ins: &'a mut StandIns,
    pub words: &'a mut PublicWords,
    pub kept: &'a mut Kept<'b>,
}

impl Forms<'_, '_> {
    /// Of the same length, and the same for the same text.
    pub fn text(&mut self, original: &str) -> String {
        if self.origin == Origin::Configuration {
            self.words.note_users(original);
        }
        if !self.stand_ins.has_one_for(original)
            && let Some(formed) = self.whole(original).or_else(|| self.composed(original))
        {
            self.stand_ins.assign(original, formed);
        }
        // An API has many short values, which are also the words of any message.
        if original.len() < DISTINCTIVE {
            self.stand_ins.of(original.as_bytes())
        } else {
            self.stand_ins.hide(original)
        }
    }

    fn whole(&self, original: &str) -> Option<String> {
        static NUMBER: LazyLock<Regex> = LazyLock::new(|| pattern(r"^-?\d+(\.\d+)?([eE][+-]?\d{1,3})?$"));
        static TIME: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:?\d\d)?)?$"));
        let is_one_digit = original.len() == 1 && original.starts_with(|it: char| it.is_ascii_digit());
        if is_one_digit || self.words.is_in_journal(original) {
            Some(original.to_owned())
        } else if NUMBER.is_match(original) {
            Some(other_number(original))
        } else if TIME.is_match(original) {
            Some(with_digits(original, TIME_DIGITS.chars().chain(std::iter::repeat('0'))))
        } else {
            (original.len() == HTTP_TIME.len() && original.ends_with(" GMT")).then(|| HTTP_TIME.to_owned())
        }
    }

    fn composed(&mut self, original: &str) -> Option<String> {
        if let Some(tokens) = Syntax::Json.tokens(original) {
            return Some(self.document(Syntax::Json, original, tokens)).filter(|fresh| fresh.len() == original.len());
        }
        if original.starts_with("%7B") {
            return self.encoded_document(original);
        }
        let has_parts = ["http://", "https://", "arn:", "/"].iter().any(|start| original.starts_with(start));
        (has_parts && !original.contains(char::is_whitespace)).then(|| self.parts(original, "/?&=:@", Self::text))
    }

    /// JSON with a URL's escapes, as IAM gives a policy. A `+` is a space there, and keeps the length.
    fn encoded_document(&mut self, original: &str) -> Option<String> {
        let decoded = percent_encoding::percent_decode_str(original).decode_utf8().ok()?;
        let fresh = Syntax::Form.escape(&self.document(Syntax::Json, &decoded, Syntax::Json.tokens(&decoded)?));
        Some(format!("{fresh}{}", "+".repeat(original.len().checked_sub(fresh.len())?)))
    }

    /// Keeps the separators.
    fn parts(&mut self, original: &str, separators: &str, replace: fn(&mut Self, &str) -> String) -> String {
        let is_separator = |character| separators.contains(character);
        let mut fresh = String::new();
        for piece in original.split_inclusive(is_separator) {
            let part = piece.strip_suffix(is_separator).unwrap_or(piece);
            fresh += &replace(self, part);
            fresh += &piece[part.len()..];
        }
        fresh
    }

    /// It is padded to its size, which escapes that are no longer needed would lessen.
    pub fn document(&mut self, syntax: Syntax, original: &str, tokens: Vec<Token>) -> String {
        let mut fresh = String::new();
        let mut done = 0;
        for token in tokens {
            let text = match token.role {
                Role::Name if syntax == Syntax::Form => self.parts(&token.text, ".[]", Self::name_or_position),
                Role::Name => self.name(&token.text),
                Role::Literal => self.literal(&token),
                Role::Text => self.field(&token.name, &token.text),
            };
            if text != token.text {
                fresh += &original[done..token.place.start];
                fresh += &syntax.escape(&text);
                done = token.place.end;
            }
        }
        fresh += &original[done..];
        let missing = original.len().saturating_sub(fresh.len());
        fresh + &syntax.padding().repeat(missing)
    }

    /// The name of a field can also be a map's key, which is a value.
    fn name(&mut self, name: &str) -> String {
        if self.words.is_in_program(name) { name.to_owned() } else { self.text(name) }
    }

    pub fn header_name(&mut self, name: &str) -> String {
        if self.words.is_header_in_program(name) { name.to_owned() } else { self.text(name) }
    }

    fn name_or_position(&mut self, part: &str) -> String {
        if part.parse::<u8>().is_ok() { part.to_owned() } else { self.name(part) }
    }

    /// Unlike a string, it must stay a number even if the same digits were given letters elsewhere.
    fn literal(&mut self, token: &Token) -> String {
        let fresh = self.field(&token.name, &token.text);
        let is_number = fresh.parse::<serde_json::Number>().is_ok();
        if is_number { fresh } else { self.whole(&token.text).unwrap_or_else(|| other_number(&token.text)) }
    }

    pub fn field(&mut self, name: &str, text: &str) -> String {
        if self.kept.keeps_api_field(name, text) {
            return text.to_owned();
        }
        let is_decisive = match self.origin {
            Origin::Configuration => false,
            Origin::ApiRequest => names_operation(name),
            Origin::Answer => holds_constants(name),
        };
        if self.origin == Origin::ApiRequest && !is_decisive {
            self.words.note_users(text);
        }
        if is_decisive && self.is_constant(text) {
            return text.to_owned();
        }
        // Such as `com.amazonaws.dynamodb.v20120810#ResourceNotFoundException`, of which a client reads the end.
        if let Some((_, code)) = text.split_once('#').filter(|&(_, code)| is_decisive && self.is_constant(code)) {
            return format!("{}#{code}", self.text(&text[..text.len() - code.len() - 1]));
        }
        self.text(text)
    }

    /// The provider's own words stay, so that its requests for different things can be told apart.
    pub fn path(&mut self, path: &str) -> String {
        self.parts(path, "/:", |forms, segment| {
            let is_kept = forms.kept.keeps_text(segment) || forms.is_constant(segment);
            if is_kept { segment.to_owned() } else { forms.text(segment) }
        })
    }

    /// Such as `AmazonSSM.PutParameter` or `InvalidVpcID.NotFound`.
    fn is_constant(&mut self, text: &str) -> bool {
        const SHORTEST_WORD: usize = 3;
        let words = text.split(['.', ':', ';']).filter(|word| !word.is_empty());
        let unknown = words.filter(|word| word.len() < SHORTEST_WORD || !self.words.is_in_program(word)).count();
        text.len() > SHORTEST_WORD && unknown == 0 && !self.words.is_users(text)
    }
}

/// Whether a provider decides by this field what an answer means.
fn holds_constants(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let endings = ["status", "state", "errorcode", "error_code", "errortype", "query-error"];
    matches!(&*name, "code" | "__type") || endings.iter().any(|end| name.ends_with(end))
}

/// It begins with 1, so that it fits the type that the original did. An exponent stays.
fn other_number(original: &str) -> String {
    let (digits, exponent) = original.split_at(original.find(['e', 'E']).unwrap_or(original.len()));
    let random = std::iter::repeat_with(|| fastrand::digit(10));
    with_digits(digits, std::iter::once('1').chain(random)) + exponent
}

fn with_digits(original: &str, mut digits: impl Iterator<Item = char>) -> String {
    original
        .chars()
        .filter_map(|character| if character.is_ascii_digit() { digits.next() } else { Some(character) })
        .collect()
}
