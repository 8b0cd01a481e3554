//! Finds its way in a file that holds the body of an answer to `GetProviderSchema`, without decoding the whole.

use std::collections::HashSet;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::ops::Range;

use prost::encoding::{bytes, string};

use super::framing::PREFIX;
use super::rpc::Carries;
use super::schema::{self, Schemas};

const PROVIDER: u32 = 1;
/// The fields that have an entry for each type.
const RESOURCES: u32 = 2;
const DATA_SOURCES: u32 = 3;
const EPHEMERALS: u32 = 8;
const CAPABILITIES: u32 = 6;
/// The wire type of a field that has a length, as every field of this message does.
const WITH_LENGTH: u64 = 2;
/// The tag of the name at the start of an entry.
const NAME: u64 = 1 << 3 | WITH_LENGTH;
/// A schema whose block is empty.
const EMPTY_SCHEMA: [u8; 2] = [2 << 3 | 2, 0];
/// Decoded, a schema takes about ten times its bytes.
const LARGEST_ENTRY: u64 = 128 * 1024;
/// Room for the name at the start of an entry.
const BUFFER: usize = 256;

/// Where each field of the message is.
pub struct Outline {
    fields: Vec<Field>,
    /// Whether a process of this provider works without having been asked for its schema.
    pub is_optional: bool,
}

struct Field {
    number: u32,
    /// From its tag on.
    range: Range<u64>,
    type_name: Option<String>,
}

/// A part of a body that is made from the file.
pub enum Piece {
    Kept(Range<u64>),
    New(Vec<u8>),
}

impl Outline {
    pub fn read(mut file: impl Read + Seek) -> Option<Self> {
        let end = file.seek(SeekFrom::End(0)).ok()?;
        let mut fields = Vec::new();
        let mut start = PREFIX as u64;
        while start < end {
            let field = Field::at(start, &mut file).filter(|field| field.range.end <= end)?;
            start = field.range.end;
            fields.push(field);
        }
        let capabilities = fields.iter().rfind(|field| field.number == CAPABILITIES);
        let is_optional = capabilities.and_then(|field| field.read(file)).is_some_and(|it| schema::is_optional(&it));
        Some(Self { fields, is_optional })
    }

    /// The result knows this type of this kind, and perhaps no other.
    pub fn find(&self, mut file: impl Read + Seek, kind: Carries, type_name: &str, protocol: u32) -> Schemas {
        let is_wanted = |field: &&Field| match (kind, field.number) {
            // There are few of these.
            (Carries::ProviderConfig, PROVIDER) | (Carries::Ephemeral, EPHEMERALS) => true,
            (Carries::Resource, RESOURCES) | (Carries::DataSource, DATA_SOURCES) => {
                field.type_name.as_deref() == Some(type_name)
            }
            _ => false,
        };
        let fields = self.fields.iter().filter(is_wanted).filter_map(|field| field.read(&mut file));
        Schemas::read(&fields.flatten().collect::<Vec<_>>(), protocol)
    }

    /// Of resources and data sources.
    pub fn type_names(&self) -> HashSet<String> {
        self.fields.iter().filter_map(|field| field.type_name.clone()).collect()
    }

    pub fn bytes_in_types(&self) -> u64 {
        self.fields.iter().filter(|field| field.type_name.is_some()).map(Field::bytes).sum()
    }

    /// The body in which these types have no attributes. Their names stay, since the CLI suggests them for a typo.
    pub fn with_empty_types(&self, emptied: &HashSet<String>) -> Vec<Piece> {
        let mut kept = Vec::new();
        let mut empty_types = Vec::new();
        let mut length = 0;
        for field in &self.fields {
            if let Some(name) = field.type_name.as_ref().filter(|name| emptied.contains(*name)) {
                bytes::encode(field.number, &empty_entry(name), &mut empty_types);
            } else {
                length += field.bytes();
                kept.push(Piece::Kept(field.range.clone()));
            }
        }
        let length = u32::try_from(length + empty_types.len() as u64).unwrap_or(u32::MAX);
        let mut pieces = vec![Piece::New([&[0], &length.to_be_bytes()[..], &empty_types].concat())];
        pieces.append(&mut kept);
        pieces
    }
}

fn empty_entry(name: &String) -> Vec<u8> {
    let mut entry = Vec::new();
    string::encode(1, name, &mut entry);
    bytes::encode(2, &EMPTY_SCHEMA.to_vec(), &mut entry);
    entry
}

impl Field {
    fn at(start: u64, mut file: impl Read + Seek) -> Option<Self> {
        file.seek(SeekFrom::Start(start)).ok()?;
        let mut head = BufReader::with_capacity(BUFFER, file).take(BUFFER as u64);
        let tag = read_number(&mut head).filter(|tag| tag & 7 == WITH_LENGTH)?;
        let length = read_number(&mut head)?;
        let end = (start + BUFFER as u64 - head.limit()).checked_add(length)?;
        let number = u32::try_from(tag >> 3).ok()?;
        let type_name = if matches!(number, RESOURCES | DATA_SOURCES) { read_name(head.take(length)) } else { None };
        Some(Self { number, range: start..end, type_name })
    }

    fn bytes(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// As a message that has only this field.
    fn read(&self, mut file: impl Read + Seek) -> Option<Vec<u8>> {
        if self.bytes() > LARGEST_ENTRY {
            return None;
        }
        file.seek(SeekFrom::Start(self.range.start)).ok()?;
        let mut message = Vec::new();
        file.take(self.bytes()).read_to_end(&mut message).ok()?;
        Some(message)
    }
}

fn read_name(mut entry: impl Read) -> Option<String> {
    read_number(&mut entry).filter(|&tag| tag == NAME)?;
    let length = read_number(&mut entry)?;
    std::io::read_to_string(entry.take(length)).ok().filter(|name| name.len() as u64 == length)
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

    use prost::encoding::int64;

    use super::*;
    use crate::framing::frame;

    fn three_types() -> Vec<u8> {
        let mut message = Vec::new();
        for (field, name, version) in [(3, "a", 1), (2, "ab", 2), (2, "a", 3)] {
            let mut schema = Vec::new();
            int64::encode(1, &version, &mut schema);
            let mut entry = Vec::new();
            string::encode(1, &name.to_owned(), &mut entry);
            bytes::encode(2, &schema, &mut entry);
            bytes::encode(field, &entry, &mut message);
        }
        frame(&message)
    }

    fn version(body: &[u8], name: &str) -> Option<i64> {
        Outline::read(Cursor::new(body))?.find(Cursor::new(body), Carries::Resource, name, 6).version_of_resource(name)
    }

    #[test]
    fn an_emptied_type_keeps_its_name_and_the_others_keep_all() {
        let whole = three_types();
        let outline = Outline::read(Cursor::new(&whole)).unwrap();
        let mut body = Vec::new();
        for piece in outline.with_empty_types(&HashSet::from(["a".to_owned()])) {
            match piece {
                Piece::Kept(range) => body.extend(&whole[range.start as usize..range.end as usize]),
                Piece::New(data) => body.extend(data),
            }
        }
        assert_eq!(body, frame(&body[PREFIX..]));
        assert_eq!([version(&body, "a"), version(&body, "ab")], [Some(0), Some(2)]);
    }

    #[test]
    fn a_resource_is_not_taken_for_a_data_source_or_a_longer_name() {
        let body = three_types();
        assert_eq!([version(&body[..], "a"), version(&body[..], "b")], [Some(3), None]);
        assert_eq!(version(&body[..body.len() - 1], "a"), None);
    }
}
