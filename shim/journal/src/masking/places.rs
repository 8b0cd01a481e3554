//! Stretches of a text.

use std::ops::Range;

/// So many bytes in a row, in either letter case, show that a text quotes a part of a value.
pub const WINDOW: usize = 8;

/// `places` are in the order of their starts.
pub fn joined(places: impl IntoIterator<Item = Range<usize>>) -> Vec<Range<usize>> {
    let mut joined = Vec::<Range<usize>>::new();
    for place in places {
        match joined.last_mut() {
            Some(last) if place.start <= last.end => last.end = last.end.max(place.end),
            _ => joined.push(place),
        }
    }
    joined
}
