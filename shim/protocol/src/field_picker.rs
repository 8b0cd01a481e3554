//! Picks the wanted top-level fields out of a protobuf message as it streams by, and skips the rest.

use super::framing::take;
use super::{Fields, Role};

/// The most that is kept of one field. A longer one is handed over cut.
pub const FIELD_LIMIT: usize = 1024 * 1024;

pub struct FieldPicker {
    wanted: Fields,
    state: State,
    varint: u64,
    shift: u32,
    kept: Vec<u8>,
}

#[derive(Clone, Copy)]
enum State {
    Tag,
    Number,
    Length(Option<Role>),
    Content {
        role: Option<Role>,
        remaining: u64,
    },
    /// The message is not protobuf, so nothing more is read from it.
    Broken,
}

impl FieldPicker {
    pub fn new(wanted: Fields) -> Self {
        Self { wanted, state: State::Tag, varint: 0, shift: 0, kept: Vec::new() }
    }

    pub fn feed(&mut self, mut bytes: &[u8], mut each: impl FnMut(Role, &[u8])) {
        loop {
            self.state = match self.state {
                State::Broken => return,
                State::Content { role, remaining } => {
                    let part = take(&mut bytes, usize::try_from(remaining).unwrap_or(usize::MAX));
                    if role.is_some() {
                        self.kept.extend_from_slice(&part[..part.len().min(FIELD_LIMIT - self.kept.len())]);
                    }
                    let remaining = remaining - part.len() as u64;
                    if remaining > 0 {
                        self.state = State::Content { role, remaining };
                        return;
                    }
                    if let Some(role) = role {
                        each(role, &std::mem::take(&mut self.kept));
                    }
                    State::Tag
                }
                state => {
                    let Some(value) = self.varint(&mut bytes) else { return };
                    match state {
                        State::Tag => self.after_tag(value),
                        State::Length(role) => State::Content { role, remaining: value },
                        _ => State::Tag,
                    }
                }
            };
        }
    }

    fn after_tag(&self, tag: u64) -> State {
        let role = self.wanted.iter().find(|(number, _)| u64::from(*number) == tag >> 3).map(|(_, role)| *role);
        match tag & 7 {
            0 => State::Number,
            1 => State::Content { role: None, remaining: 8 },
            2 => State::Length(role),
            5 => State::Content { role: None, remaining: 4 },
            _ => State::Broken,
        }
    }

    fn varint(&mut self, bytes: &mut &[u8]) -> Option<u64> {
        while let [byte] = *take(bytes, 1) {
            if self.shift >= u64::BITS {
                self.state = State::Broken;
                break;
            }
            self.varint |= u64::from(byte & 0x7f) << self.shift;
            self.shift += 7;
            if byte < 0x80 {
                self.shift = 0;
                return Some(std::mem::take(&mut self.varint));
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use prost::encoding;
    use text::testing::{cuts, pieces, seeded};

    use super::*;

    const WANTED: Fields = &[(1, Role::TypeName), (3, Role::Diagnostic)];

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn only_the_wanted_fields_come_out(
            fields in vec((1..40u32, vec(any::<u8>(), 0..200), any::<u64>()), 0..12),
            cuts in cuts(),
        ) {
            let mut message = Vec::new();
            let mut expected = Vec::new();
            for (number, content, filler) in &fields {
                encoding::uint64::encode(*number, filler, &mut message);
                encoding::fixed64::encode(*number, filler, &mut message);
                encoding::fixed32::encode(*number, &7, &mut message);
                encoding::bytes::encode(*number, content, &mut message);
                expected.extend(WANTED.iter().filter(|field| field.0 == *number).map(|field| (field.1, content.clone())));
            }
            let mut picker = FieldPicker::new(WANTED);
            let mut found = Vec::new();
            for piece in pieces(&message, &cuts) {
                picker.feed(piece, |role, content| found.push((role, content.to_vec())));
            }
            prop_assert_eq!(found, expected);
        }
    }

    #[test]
    fn a_huge_field_is_cut_and_the_next_is_still_found() {
        let mut message = Vec::new();
        encoding::bytes::encode(3, &vec![0; 3 * FIELD_LIMIT], &mut message);
        encoding::bytes::encode(1, &vec![1], &mut message);
        let mut lengths = Vec::new();
        FieldPicker::new(WANTED).feed(&message, |_, content| lengths.push(content.len()));
        assert_eq!(lengths, [FIELD_LIMIT, 1]);
    }
}
