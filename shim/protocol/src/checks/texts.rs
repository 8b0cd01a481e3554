//! Says how one text differs from another, in terms that give neither away.

use serde_json::Value as Json;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use crate::checks::How;

/// Parsed, a larger text could take too much memory.
const LARGEST_PARSED: usize = 64 * 1024;
const MASK_WORDS: [&str; 6] = ["encrypted", "hidden", "masked", "redacted", "removed", "sensitive"];
/// Short texts lie within others by chance.
const SHORTEST_PART: usize = 3;

/// The two are not equal.
pub fn how_they_differ(wanted: &str, got: &str) -> How {
    let visible = |text| str::chars(text).filter(|character| !character.is_whitespace());
    let is_small = wanted.len().max(got.len()) <= LARGEST_PARSED;
    if is_small && let Some(how) = as_json(wanted, got) {
        how
    } else if visible(wanted).eq(visible(got)) {
        How::WhiteSpace
    } else if wanted.chars().flat_map(char::to_lowercase).eq(got.chars().flat_map(char::to_lowercase)) {
        How::LetterCase
    } else if without_punctuation(wanted) == without_punctuation(got) {
        How::Punctuation
    } else if is_mask(got) && !is_mask(wanted) {
        How::Mask
    } else if is_small && have_the_same_amount(wanted, got) {
        How::Notation
    } else if is_small && sorted_items(wanted) == sorted_items(got) {
        How::Order
    } else if wanted.len() >= SHORTEST_PART && got.contains(wanted) {
        How::Longer
    } else if got.len() >= SHORTEST_PART && wanted.contains(got) {
        How::Shorter
    } else {
        How::Other
    }
}

fn as_json(wanted: &str, got: &str) -> Option<How> {
    let parse = |text| serde_json::from_str::<Json>(text).ok().filter(|json| json.is_object() || json.is_array());
    let wanted = parse(wanted)?;
    let got = parse(got)?;
    if wanted == got {
        return Some(How::EqualJson);
    }
    if is_within(&wanted, &got) {
        return Some(How::MoreElements);
    }
    if is_within(&got, &wanted) {
        return Some(How::FewerElements);
    }
    (in_order(wanted) == in_order(got)).then_some(How::Order)
}

/// Whether the whole has all that the part has, and differs only by more members of its objects.
fn is_within(part: &Json, whole: &Json) -> bool {
    match (part, whole) {
        (Json::Object(part), Json::Object(whole)) => {
            part.iter().all(|(key, member)| whole.get(key).is_some_and(|other| is_within(member, other)))
        }
        (Json::Array(part), Json::Array(whole)) => {
            part.len() == whole.len() && part.iter().zip(whole).all(|(item, other)| is_within(item, other))
        }
        _ => part == whole,
    }
}

fn in_order(json: Json) -> Json {
    match json {
        Json::Object(members) => members.into_iter().map(|(key, member)| (key, in_order(member))).collect(),
        Json::Array(items) => {
            let mut items: Vec<_> = items.into_iter().map(in_order).collect();
            items.sort_by_cached_key(Json::to_string);
            Json::Array(items)
        }
        other => other,
    }
}

fn without_punctuation(text: &str) -> &str {
    text.trim_matches('"').trim_end_matches(['.', '/'])
}

/// A mask may leave a few characters of the secret at either end.
fn is_mask(text: &str) -> bool {
    let has_a_run = ["***", "•••", "●●●", "xxxxx", "XXXXX"].iter().any(|run| text.contains(run));
    let word = text.trim_matches(|character: char| !character.is_alphabetic()).split([' ', '_']).next();
    let is_a_word = MASK_WORDS.iter().any(|mask| word.is_some_and(|word| word.eq_ignore_ascii_case(mask)));
    text.len() <= 128 && (has_a_run || is_a_word)
}

fn have_the_same_amount(one: &str, other: &str) -> bool {
    fn are_equal<T: PartialEq>(one: Option<T>, other: Option<T>) -> bool {
        one.is_some() && one == other
    }
    // Longer ones may be ids, which as numbers could look equal.
    let number = |text: &str| text.parse::<f64>().ok().filter(|_| text.len() <= 15);
    let moment = |text| OffsetDateTime::parse(text, &Rfc3339).ok();
    let duration = |text| humantime::parse_duration(text).ok();
    are_equal(number(one), number(other))
        || are_equal(moment(one), moment(other))
        || are_equal(duration(one), duration(other))
}

fn sorted_items(text: &str) -> Vec<&str> {
    let mut items: Vec<_> = text.split([',', ';', '\n']).map(str::trim).collect();
    items.sort_unstable();
    items
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::How::*;

    #[test]
    fn each_kind_of_difference_is_told_apart() {
        for (wanted, got, how) in [
            ("TCP-É", "tcp-é", LetterCase),
            ("a\r\nb\n", "a\nb", WhiteSpace),
            (r#"{"b": 1, "a": [2]}"#, r#"{"a":[2],"b":1}"#, EqualJson),
            (r#"{"a":"x y"}"#, r#"{"a":"z"}"#, Other),
            (r#"{"a":[1,2]}"#, r#"{"a":[2,1]}"#, Order),
            (r#"{"a":1}"#, r#"{"a":1,"b":2}"#, MoreElements),
            ("a.test", "a.test.", Punctuation),
            ("hunter2", "hu****", Mask),
            ("hunter2", "[REDACTED]", Mask),
            ("1h", "1h0m0s", Notation),
            ("1.50", "1.5", Notation),
            ("2030-01-01T01:00:00+01:00", "2030-01-01T00:00:00.000Z", Notation),
            ("a, b", "b,a", Order),
            ("main", "projects/p/main", Longer),
            ("small", "large", Other),
        ] {
            assert_eq!(how_they_differ(wanted, got), how, "{wanted} against {got}");
        }
    }
}
