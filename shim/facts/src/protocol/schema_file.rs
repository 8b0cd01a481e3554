//! Finds one resource type in a file that holds a provider's whole schema, without reading the others.

use std::io::{BufReader, Read, Seek};

use super::framing::PREFIX;
use super::schema::Schemas;

/// The tag of field 2, which has an entry for each resource type.
const RESOURCE_ENTRY: u64 = 2 << 3 | 2;
/// Decoded, a schema takes about ten times its bytes.
const LARGEST_ENTRY: u64 = 128 * 1024;
/// Room for the name at the start of an entry.
const BUFFER: usize = 256;

/// The file has the body of an answer to `GetProviderSchema`. The result knows only this type.
pub fn find_resource(file: impl Read + Seek, type_name: &str, protocol: u32) -> Option<Schemas> {
    let mut key = Vec::new();
    prost::encoding::string::encode(1, &type_name.to_owned(), &mut key);
    let mut reader = BufReader::with_capacity(BUFFER, file);
    reader.seek_relative(PREFIX as i64).ok()?;
    loop {
        // Each field of this message is a message itself, and so has a length.
        let tag = read_number(&mut reader)?;
        let length = read_number(&mut reader)?;
        let mut entry = Vec::new();
        reader.by_ref().take(length.min(key.len() as u64)).read_to_end(&mut entry).ok()?;
        let rest = length - entry.len() as u64;
        if tag != RESOURCE_ENTRY || entry != key {
            reader.seek_relative(rest.try_into().ok()?).ok()?;
            continue;
        }
        if length > LARGEST_ENTRY {
            return None;
        }
        reader.take(rest).read_to_end(&mut entry).ok()?;
        let mut message = Vec::new();
        prost::encoding::bytes::encode(2, &entry, &mut message);
        return Some(Schemas::read(&message, protocol));
    }
}

fn read_number(reader: &mut impl Read) -> Option<u64> {
    let mut number = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let mut byte = [0];
        reader.read_exact(&mut byte).ok()?;
        number |= u64::from(byte[0] & 0x7f) << shift;
        if byte[0] < 0x80 {
            return Some(number);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use prost::encoding::{bytes, int64, string};

    use super::*;
    use crate::protocol::framing::frame;

    #[test]
    fn a_resource_is_not_taken_for_a_data_source_or_a_longer_name() {
        let mut message = Vec::new();
        for (field, name, version) in [(3, "a", 1), (2, "ab", 2), (2, "a", 3)] {
            let mut schema = Vec::new();
            int64::encode(1, &version, &mut schema);
            let mut entry = Vec::new();
            string::encode(1, &name.to_owned(), &mut entry);
            bytes::encode(2, &schema, &mut entry);
            bytes::encode(field, &entry, &mut message);
        }
        let body = frame(&message);
        let version = |body, name| find_resource(Cursor::new(body), name, 6)?.version_of_resource(name);
        assert_eq!([version(&body[..], "a"), version(&body[..], "b")], [Some(3), None]);
        assert_eq!(version(&body[..body.len() - 1], "a"), None);
    }
}
