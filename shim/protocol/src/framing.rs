//! Finds the messages in a gRPC body without holding them.

/// A flag for compression, then the length in four bytes.
pub const PREFIX: usize = 5;

#[derive(Debug, PartialEq)]
pub enum Piece<'a> {
    Start { length: u32, compressed: bool },
    Content(&'a [u8]),
    End,
}

#[derive(Default)]
pub struct Framing {
    prefix: [u8; PREFIX],
    prefix_filled: usize,
    remaining: usize,
}

impl Framing {
    pub fn feed(&mut self, mut bytes: &[u8], mut each: impl FnMut(Piece)) {
        while !bytes.is_empty() {
            if self.remaining > 0 {
                let content = take(&mut bytes, self.remaining);
                self.remaining -= content.len();
                each(Piece::Content(content));
            } else {
                let part = take(&mut bytes, PREFIX - self.prefix_filled);
                self.prefix[self.prefix_filled..][..part.len()].copy_from_slice(part);
                self.prefix_filled = (self.prefix_filled + part.len()) % PREFIX;
                if self.prefix_filled > 0 {
                    return;
                }
                let [flag, length @ ..] = self.prefix;
                let length = u32::from_be_bytes(length);
                self.remaining = length as usize;
                each(Piece::Start { length, compressed: flag != 0 });
            }
            if self.remaining == 0 {
                each(Piece::End);
            }
        }
    }
}

/// Splits at most `count` bytes off the front.
pub fn take<'a>(bytes: &mut &'a [u8], count: usize) -> &'a [u8] {
    let (taken, rest) = bytes.split_at(count.min(bytes.len()));
    *bytes = rest;
    taken
}

/// The whole messages of a body that is all in memory.
pub fn messages(mut body: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let ([0, length @ ..], rest) = body.split_first_chunk::<PREFIX>()? else { return None };
        body = rest;
        body.split_off(..u32::from_be_bytes(*length) as usize)
    })
}

/// That of the first message, which need not be there yet.
pub fn declared_length(body: &[u8]) -> Option<usize> {
    let ([_compressed, length @ ..], _) = body.split_first_chunk::<PREFIX>()?;
    Some(u32::from_be_bytes(*length) as usize)
}

/// Puts the prefix on a message.
pub fn frame(message: &[u8]) -> Vec<u8> {
    [&[0][..], &(message.len() as u32).to_be_bytes(), message].concat()
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use text::testing::{cuts, pieces, seeded};

    use super::*;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn messages_come_out_as_they_went_in(messages in vec(vec(any::<u8>(), 0..40), 0..6), cuts in cuts()) {
            let body: Vec<u8> = messages.iter().flat_map(|message| frame(message)).collect();
            let mut framing = Framing::default();
            let mut found = Vec::new();
            let mut current = Vec::new();
            for piece in pieces(&body, &cuts) {
                framing.feed(piece, |piece| match piece {
                    Piece::Start { length, .. } => assert_eq!(length as usize, messages[found.len()].len()),
                    Piece::Content(bytes) => current.extend_from_slice(bytes),
                    Piece::End => found.push(std::mem::take(&mut current)),
                });
            }
            prop_assert_eq!(found, messages);
        }
    }
}
