//! Takes secrets out of other people's text: first by their values, and then by their shapes.
//!
//! A provider is not told which of its values are sensitive, and an expression can make anything of one. So a value
//! that a text quotes stays only if the configuration shows it to be public.

mod environment;
pub mod escapes;
pub mod events;
mod places;
mod quotes;
mod shapes;
mod values;
mod words;

pub use environment::{in_environment, is_named_like_a_credential};
use places::{WINDOW, joined};
pub use values::{Secrecy, Value, Values};
pub use words::{PublicWords, words};

const NO_NAME: &str = "***";

/// What the user's files and command line say of values.
#[derive(Default)]
pub struct Declared {
    pub values: Values,
    pub public: PublicWords,
}

/// Puts the name of each value, as `<name>`, in the place of what the text quotes from it.
pub fn mask<'a>(text: &str, values: impl IntoIterator<Item = &'a Value>, public: &PublicWords) -> String {
    let text = text::clip_middle(text, text::LONGEST_READ);
    let by_shape = shapes::secrets(&text);
    let by_value = quotes::to_hide(&text, values, public);
    let mut places: Vec<_> = by_shape.iter().cloned().chain(by_value.iter().map(|(place, _)| place.clone())).collect();
    places.sort_by_key(|place| place.start);

    let mut masked = String::new();
    let mut done = 0;
    for place in joined(places) {
        let start = text.floor_char_boundary(place.start).max(done);
        masked += &text[done..start];
        done = text.ceil_char_boundary(place.end);
        let within = by_value.iter().filter(|(quote, _)| place.contains(&quote.start));
        let likeliest = within.min_by_key(|(quote, value)| (value.secrecy, std::cmp::Reverse(quote.len())));
        match likeliest {
            Some((_, value)) if !by_shape.contains(&place) => masked += &format!("<{}>", value.name),
            _ => masked += NO_NAME,
        }
    }
    masked + &text[done..]
}

/// For a text that no call's values bear on.
pub fn mask_alone(text: &str) -> String {
    mask(text, in_environment(), &PublicWords::default())
}

/// For a text whose values cannot be searched. Only the errors of Go's own libraries stay, which quote none.
pub fn withhold(text: &str) -> String {
    if text.is_empty() {
        return String::new();
    }
    let mut parts = shapes::library_errors(text);
    parts.push("(text withheld, as it could not be searched for secrets)");
    parts.join(" … ")
}

#[cfg(test)]
mod tests;
