//! Shortens the request's strings, and finds the exact size at which one begins to fail.

use journal::api_exchange::tokens::{Role, Syntax};
use protocol::schema::Shape;
use protocol::value::Value;
use serde_json::Value as Json;
use text::units::exact;

use super::dropping::FEW;
use super::{Limit, Search, Verdict};
use crate::shrink::Stop;
use crate::shrink::naming::Reach;
use crate::shrink::needs::Reason;
use crate::shrink::place::Place;

/// Base64 is valid only at multiples of this, so the search takes them first.
const STEP: usize = 4;
/// Under this length, another error more likely comes from a rule about the content than from a limit.
const SHORTEST_SURE_LIMIT: usize = 256;

/// Gives a string any size, by putting filler between two parts that stay.
#[derive(Default)]
struct Ends {
    head: String,
    tail: String,
}

impl Ends {
    /// Around the longest string in a JSON document, so that the rest stays valid.
    fn in_json(document: &str, longest_name: usize) -> Option<Self> {
        Self::around_longest_text(document, Syntax::Json, longest_name)
    }

    /// Around the longest value in its query, so that the server and the path stay.
    fn in_url(url: &str, longest_name: usize) -> Option<Self> {
        let (address, query) = url.split_once('?')?;
        let Self { head, tail } = Self::around_longest_text(query, Syntax::Form, longest_name)?;
        Some(Self { head: format!("{address}?{head}"), tail })
    }

    fn around_longest_text(document: &str, syntax: Syntax, longest_name: usize) -> Option<Self> {
        let texts = syntax.tokens(document)?.into_iter().filter(|token| token.role == Role::Text);
        let place = texts.map(|token| token.place).max_by_key(|place| place.len())?;
        let frame = Self { head: document[..place.start].to_owned(), tail: document[place.end..].to_owned() };
        (place.len() > longest_name).then_some(frame)
    }

    /// That an empty string passes says nothing about size, and to an API it can mean "all".
    fn least(&self) -> usize {
        self.head.len() + 1 + self.tail.len()
    }

    fn filled_to(&self, size: usize) -> String {
        format!("{}{}{}", self.head, "x".repeat(size.saturating_sub(self.head.len() + self.tail.len())), self.tail)
    }
}

impl Search<'_> {
    /// The longest comes first, as the likeliest cause.
    pub(super) fn shorten_all(&mut self) -> Result<(), Stop> {
        let mut places = self.root.leaves(&self.smallest);
        places.retain(|place| !self.limits.iter().any(|limit| place.steps.starts_with(&limit.steps)));
        places.sort_by_key(|place| std::cmp::Reverse(self.text_at(place).len()));
        for place in places {
            self.shorten(&place)?;
        }
        Ok(())
    }

    fn text_at(&self, place: &Place) -> String {
        place.get(&self.smallest).as_str().unwrap_or_default().to_owned()
    }

    fn may_shorten(&self, place: &Place) -> bool {
        self.text_at(place).len() > self.caution.longest_name && *place.shape != Shape::Number
    }

    fn shorten(&mut self, place: &Place) -> Result<(), Stop> {
        if !self.may_shorten(place) {
            return Ok(());
        }
        let text = self.text_at(place);
        let is_url = text.contains("://") && !text.contains(|it: char| it.is_whitespace() || it == '"');
        if is_url && self.caution.reach != Reach::Nothing {
            let Some(frame) = Ends::in_url(&text, self.caution.longest_name) else { return Ok(()) };
            return self.resize(place, &frame).map(drop);
        }
        if self.is_destination(place) {
            return Ok(());
        }
        if let Some(frame) = Ends::in_json(&text, self.caution.longest_name) {
            self.resize(place, &frame)?;
        }
        if self.limit_at(place).is_some() || !self.may_shorten(place) || self.resize(place, &Ends::default())? {
            return Ok(());
        }
        // Nobody could give a variable a part of a secret.
        if place.is_secret {
            return Ok(());
        }
        match serde_json::from_str(&self.text_at(place)) {
            Ok(document) => self.cut_longest_list(place, &document),
            Err(_) => self.trim(place),
        }
    }

    /// No part of a JSON document is valid, but a list in it can lose elements.
    fn cut_longest_list(&mut self, place: &Place, document: &Json) -> Result<(), Stop> {
        let Some((length, pointer)) = longest_list(document, "").filter(|&(length, _)| length > FEW) else {
            return Ok(());
        };
        let whole = self.smallest.clone();
        let request = |length: usize| {
            let mut copy = document.clone();
            if let Some(Json::Array(list)) = copy.pointer_mut(&pointer) {
                list.truncate(length);
            }
            (place.with_text(&whole, &copy.to_string()), format!("`{}` with {length} elements in a list", place.path))
        };
        let fails = self.bisect(0..length, 1, &request)?;
        if fails > FEW {
            let (below, _) = request(fails - 1);
            self.note_count_limit(place, below, fails);
        }
        Ok(())
    }

    /// Says whether the failure stays with filler in place of the content.
    fn resize(&mut self, place: &Place, frame: &Ends) -> Result<bool, Stop> {
        let whole = self.smallest.clone();
        let request = |size| sized_request(place, &whole, &frame.filled_to(size), "of filler");
        let mut fails = self.text_at(place).len();
        let (filled, change) = request(fails);
        if !self.adopt(filled.clone(), &change)? {
            if self.known(&filled) == Some(Verdict::Passes) {
                self.needed_texts.push(place.steps.clone());
            }
            return Ok(false);
        }
        // Where several strings share one limit, the first has been cut to it, and the others cannot lose a byte.
        let (one_less, change) = request(fails - 1);
        if self.limits.is_empty() || self.adopt(one_less, &change)? {
            fails = self.bisect(frame.least()..self.text_at(place).len(), STEP, &request)?;
            fails = self.bisect(frame.least().max(fails.saturating_sub(STEP - 1))..fails, 1, &request)?;
        }
        let just_under = (frame.least().max(fails.saturating_sub(STEP))..fails).rev();
        let tried = just_under.filter_map(|size| self.boundary(&request(size).0, size, fails));
        let nearest = tried.min_by_key(|boundary| boundary.fails_otherwise_below);
        if let Some(boundary) = nearest.filter(|it| !it.fails_otherwise_below || fails > SHORTEST_SURE_LIMIT) {
            let (below, _) = request(boundary.passes);
            self.limits.push(Limit { steps: place.steps.clone(), reason: Reason::Size(boundary), below });
        }
        Ok(true)
    }

    /// For a string whose content matters: its shortest start that fails, and then the shortest end of that.
    fn trim(&mut self, place: &Place) -> Result<(), Stop> {
        let whole = self.smallest.clone();
        let text = self.text_at(place);
        let start = |size| sized_request(place, &whole, &text[..text.floor_char_boundary(size)], "from its start");
        self.bisect(0..text.len(), 1, &start)?;
        if self.find_limit_at_end(place)? {
            return Ok(());
        }
        let text = self.text_at(place);
        let end = |size| sized_request(place, &whole, &text[text.ceil_char_boundary(text.len() - size)..], "of it");
        self.bisect(0..text.len(), 1, &end).map(drop)
    }

    /// If the last character is needed, and any other would do, then size is the cause.
    fn find_limit_at_end(&mut self, place: &Place) -> Result<bool, Stop> {
        // As long as the longest escape, in case the provider sent that character as one.
        const OTHER_END: &str = "xyzxyz";
        let cut = self.smallest.clone();
        let text = self.text_at(place);
        let shorter = &text[..text.floor_char_boundary(text.len().saturating_sub(1))];
        let below = place.with_text(&cut, shorter);
        let boundary = self.boundary(&below, shorter.len(), text.len()).filter(|it| it.fails > SHORTEST_SURE_LIMIT);
        let Some(boundary) = boundary else { return Ok(false) };
        let changed = place.with_text(&cut, &format!("{shorter}{OTHER_END}"));
        let is_limit = self.adopt(changed, &format!("`{}` with another end", place.path))?;
        self.smallest = cut;
        if is_limit {
            self.limits.push(Limit { steps: place.steps.clone(), reason: Reason::Size(boundary), below });
        }
        Ok(is_limit)
    }
}

/// Its length, and a JSON pointer to it. `pointer` is that of `json`.
fn longest_list(json: &Json, pointer: &str) -> Option<(usize, String)> {
    let members: Vec<_> = match json {
        Json::Array(items) => items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect(),
        Json::Object(members) => {
            members.iter().map(|(key, it)| (key.replace('~', "~0").replace('/', "~1"), it)).collect()
        }
        _ => return None,
    };
    let own = json.is_array().then(|| (members.len(), pointer.to_owned()));
    members.iter().filter_map(|(key, member)| longest_list(member, &format!("{pointer}/{key}"))).chain(own).max()
}

fn sized_request(place: &Place, whole: &Value, text: &str, kind: &str) -> (Value, String) {
    (place.with_text(whole, text), format!("`{}` with {} bytes {kind}", place.path, exact(text.len())))
}
