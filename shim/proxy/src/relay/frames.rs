//! Follows the frames in one direction of an HTTP/2 connection (RFC 9113, section 4.1).

use protocol::framing::take;

pub const DATA: u8 = 0;
pub const HEADERS: u8 = 1;
pub const RST_STREAM: u8 = 3;
pub const GOAWAY: u8 = 7;
pub const CONTINUATION: u8 = 9;

const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;
const HEADER: usize = 9;
/// What a client sends before its first frame.
const PREFACE: usize = 24;
/// Enough for the error code and a line of debug text.
const KEPT_PAYLOAD: usize = 264;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Frame {
    pub length: u32,
    pub kind: u8,
    pub flags: u8,
    pub stream: u32,
    /// The start of the payload, for RST_STREAM and GOAWAY only.
    pub payload: Vec<u8>,
}

impl Frame {
    pub fn go_away(last_stream: u32, code: u32, debug: &[u8]) -> Self {
        let payload = [&last_stream.to_be_bytes(), &code.to_be_bytes(), debug].concat();
        Self { length: payload.len() as u32, kind: GOAWAY, flags: 0, stream: 0, payload }
    }

    pub fn encode(&self) -> Vec<u8> {
        [&self.length.to_be_bytes()[1..], &[self.kind, self.flags], &self.stream.to_be_bytes(), &self.payload].concat()
    }

    pub fn ends_stream(&self) -> bool {
        matches!(self.kind, DATA | HEADERS) && self.flags & END_STREAM != 0
    }

    pub fn is_header(&self) -> bool {
        matches!(self.kind, HEADERS | CONTINUATION)
    }

    pub fn ends_headers(&self) -> bool {
        self.is_header() && self.flags & END_HEADERS != 0
    }

    /// The error code of an RST_STREAM or a GOAWAY, and what follows it.
    pub fn error(&self) -> Option<(u32, &[u8])> {
        let code_at = if self.kind == GOAWAY { 4 } else { 0 };
        let (code, rest) = self.payload.get(code_at..)?.split_first_chunk()?;
        Some((u32::from_be_bytes(*code), rest))
    }
}

#[derive(Default)]
pub struct FrameParser {
    preface_left: usize,
    header: [u8; HEADER],
    header_filled: usize,
    frame: Frame,
    payload_left: usize,
    in_header_block: bool,
}

impl FrameParser {
    pub fn new(from_client: bool) -> Self {
        Self { preface_left: if from_client { PREFACE } else { 0 }, ..Self::default() }
    }

    /// Calls `each` for every frame that `bytes` completes.
    pub fn feed(&mut self, mut bytes: &[u8], mut each: impl FnMut(&Frame)) {
        self.preface_left -= take(&mut bytes, self.preface_left).len();
        while !bytes.is_empty() {
            if self.header_filled < HEADER {
                let part = take(&mut bytes, HEADER - self.header_filled);
                self.header[self.header_filled..][..part.len()].copy_from_slice(part);
                self.header_filled += part.len();
                if self.header_filled < HEADER {
                    return;
                }
                let [high, middle, low, kind, flags, stream @ ..] = self.header;
                let length = u32::from_be_bytes([0, high, middle, low]);
                let stream = u32::from_be_bytes(stream) & 0x7fff_ffff;
                self.frame = Frame { length, kind, flags, stream, payload: Vec::new() };
                self.payload_left = length as usize;
            }
            let part = take(&mut bytes, self.payload_left);
            self.payload_left -= part.len();
            if matches!(self.frame.kind, RST_STREAM | GOAWAY) {
                self.frame.payload.extend(part.iter().take(KEPT_PAYLOAD - self.frame.payload.len()));
            }
            if self.payload_left == 0 {
                self.header_filled = 0;
                self.in_header_block = self.frame.is_header() && !self.frame.ends_headers();
                each(&self.frame);
            }
        }
    }

    /// Whether another frame could be put in here without breaking the stream.
    pub fn is_between_frames(&self) -> bool {
        self.header_filled == 0 && !self.in_header_block
    }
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
        fn each_frame_is_seen_once(
            frames in vec((0..12u8, any::<u8>(), 0..1u32 << 31, vec(any::<u8>(), 0..400)), 0..10),
            from_client: bool,
            cuts in cuts(),
        ) {
            let mut frames: Vec<_> = frames
                .into_iter()
                .map(|(kind, flags, stream, payload)| {
                    Frame { length: payload.len() as u32, kind, flags, stream, payload }
                })
                .collect();
            let mut bytes = vec![b'P'; if from_client { PREFACE } else { 0 }];
            bytes.extend(frames.iter().flat_map(Frame::encode));

            let mut parser = FrameParser::new(from_client);
            let mut seen = Vec::new();
            for piece in pieces(&bytes, &cuts) {
                parser.feed(piece, |frame| seen.push(frame.clone()));
            }
            for frame in &mut frames {
                frame.payload.truncate(if matches!(frame.kind, RST_STREAM | GOAWAY) { KEPT_PAYLOAD } else { 0 });
            }
            prop_assert_eq!(seen, frames);
        }
    }
}
