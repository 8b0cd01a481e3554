//! One side of an API exchange in a recording: records of a kind in one byte, a length in four, and the content.

use super::{Head, Headers, Message};

const HEAD: u8 = 0;
const DATA: u8 = 1;
/// Ends a response however that ended, and so shows that the recording has all of it.
const END: u8 = 2;

pub fn head(head: &Head) -> Vec<u8> {
    record(HEAD, &serde_json::to_vec(head).unwrap_or_default())
}

pub fn data(bytes: &[u8]) -> Vec<u8> {
    record(DATA, bytes)
}

pub fn end(trailers: &Headers) -> Vec<u8> {
    record(END, &serde_json::to_vec(trailers).unwrap_or_default())
}

/// `message` is absent for a response that never began.
pub fn whole(message: Option<&Message>) -> Vec<u8> {
    match message {
        Some(message) => [head(&message.head), data(&message.body), end(&message.trailers)].concat(),
        None => end(&Headers::new()),
    }
}

fn record(kind: u8, content: &[u8]) -> Vec<u8> {
    [&[kind][..], &(content.len() as u32).to_le_bytes(), content].concat()
}

#[derive(Debug, Default, PartialEq)]
pub struct StoredSide {
    pub message: Option<Message>,
    pub has_end: bool,
}

/// Reads up to the end, or to a record that is cut off.
pub fn read(mut bytes: &[u8]) -> StoredSide {
    let mut side = StoredSide::default();
    while let Some((kind, content)) = next_record(&mut bytes) {
        side.has_end |= kind == END;
        match (kind, &mut side.message) {
            (HEAD, _) => {
                side.message = serde_json::from_slice(content).ok().map(|head| Message { head, ..Message::default() });
            }
            (DATA, Some(message)) => message.body.extend_from_slice(content),
            (END, Some(message)) => message.trailers = serde_json::from_slice(content).unwrap_or_default(),
            _ => {}
        }
    }
    side
}

fn next_record<'a>(bytes: &mut &'a [u8]) -> Option<(u8, &'a [u8])> {
    let ([kind, length @ ..], rest) = bytes.split_first_chunk::<5>()?;
    let (content, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    *bytes = rest;
    Some((*kind, content))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_side_reads_back_and_a_cut_one_has_no_end() {
        let head = Head { status: Some(200), headers: vec![("a".into(), "b".into())], ..Head::default() };
        let message = Message { head, body: vec![0, 1, 2], trailers: vec![("grpc-status".into(), "0".into())] };
        let bytes = whole(Some(&message));
        assert_eq!(read(&bytes), StoredSide { message: Some(message), has_end: true });
        assert!((0..bytes.len()).all(|cut| !read(&bytes[..cut]).has_end));
    }
}
