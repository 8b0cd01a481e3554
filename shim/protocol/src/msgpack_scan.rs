//! Looks for one attribute in a MessagePack value that may be cut short, and skips everything else.

use rmp::Marker;

/// The top-level `id`, or else `name`. The value may be cut short, or not be MessagePack at all.
pub fn id_of(mut value: &[u8]) -> Option<&[u8]> {
    let mut name = None;
    for _ in 0..rmp::decode::read_map_len(&mut value).ok()? {
        let key = text(&mut value)?;
        match (key, text(&mut &*value)) {
            (b"id", Some(id)) => return Some(id),
            (b"name", found) => name = found,
            _ => {}
        }
        skip(&mut value)?;
    }
    name
}

/// In a request that was cut off: the attribute whose text was under way, with its full length, if that is most of
/// the value. A provider refuses a message that is too large as soon as it has read the size.
pub fn cut_attribute(body: &[u8]) -> Option<(String, u64)> {
    let (mut rest, value_length) = cut_value(body.get(super::framing::PREFIX..)?)?;
    rmp::decode::read_map_len(&mut rest).ok()?;
    loop {
        let name = text(&mut rest)?;
        let length = rmp::decode::read_str_len(&mut &*rest).ok();
        if skip(&mut rest).is_some() {
            continue;
        }
        let length = length.filter(|&length| length as usize >= value_length / 2)?;
        return Some((String::from_utf8_lossy(name).into_owned(), length.into()));
    }
}

/// The start of the value in the first protobuf field that is not whole, and the length that it would have had.
fn cut_value(mut message: &[u8]) -> Option<(&[u8], usize)> {
    let is_short_tag_of_bytes = |tag: u8| tag & 0x87 == 2;
    loop {
        if !is_short_tag_of_bytes(*message.split_off_first()?) {
            return None;
        }
        let length = prost::decode_length_delimiter(&mut message).ok()?;
        if message.split_off(..length).is_none() {
            let _inner_tag = message.split_off_first()?;
            let value_length = prost::decode_length_delimiter(&mut message).ok()?;
            return Some((message, value_length));
        }
    }
}

fn text<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = rmp::decode::read_str_len(bytes).ok()?;
    bytes.split_off(..length as usize)
}

/// Counts the values still to come instead of recursing, so nesting needs no limit.
fn skip(bytes: &mut &[u8]) -> Option<u64> {
    let mut pending = 1u64;
    let mut skipped = 0;
    while pending > 0 {
        skipped += 1;
        let marker = Marker::from_u8(*bytes.split_off_first()?);
        let mut length =
            |width: usize| Some(bytes.split_off(..width)?.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte)));
        let (content, children) = match marker {
            Marker::FixPos(_) | Marker::FixNeg(_) | Marker::Null | Marker::True | Marker::False => (0, 0),
            Marker::U8 | Marker::I8 => (1, 0),
            Marker::U16 | Marker::I16 | Marker::FixExt1 => (2, 0),
            Marker::FixExt2 => (3, 0),
            Marker::U32 | Marker::I32 | Marker::F32 => (4, 0),
            Marker::FixExt4 => (5, 0),
            Marker::U64 | Marker::I64 | Marker::F64 => (8, 0),
            Marker::FixExt8 => (9, 0),
            Marker::FixExt16 => (17, 0),
            Marker::FixStr(count) => (count.into(), 0),
            Marker::Str8 | Marker::Bin8 => (length(1)?, 0),
            Marker::Str16 | Marker::Bin16 => (length(2)?, 0),
            Marker::Str32 | Marker::Bin32 => (length(4)?, 0),
            Marker::Ext8 => (length(1)? + 1, 0),
            Marker::Ext16 => (length(2)? + 1, 0),
            Marker::Ext32 => (length(4)? + 1, 0),
            Marker::FixArray(count) => (0, count.into()),
            Marker::Array16 => (0, length(2)?),
            Marker::Array32 => (0, length(4)?),
            Marker::FixMap(count) => (0, 2 * u64::from(count)),
            Marker::Map16 => (0, 2 * length(2)?),
            Marker::Map32 => (0, 2 * length(4)?),
            Marker::Reserved => return None,
        };
        bytes.split_off(..usize::try_from(content).ok()?)?;
        pending = (pending - 1).saturating_add(children);
    }
    Some(skipped)
}

/// The number of values in a whole one, itself included.
pub fn count(mut value: &[u8]) -> Option<u64> {
    skip(&mut value)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use rmpv::Value;
    use text::testing::{seeded, values};

    use super::*;
    use crate::value::encode;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn the_id_is_found_behind_any_value_and_never_invented(filler in values(), cut: prop::sample::Index) {
            let nested = Value::Map(vec![("id".into(), "inner".into())]);
            let object = |id: Value| encode(&Value::Map(vec![("a".into(), filler.clone()), ("b".into(), nested.clone()), ("id".into(), id), ("name".into(), "n".into())]));
            let with_id = object("x".into());
            let without = object(Value::Nil);
            prop_assert_eq!((id_of(&with_id), id_of(&without)), (Some(&b"x"[..]), Some(&b"n"[..])));
            prop_assert!(id_of(&with_id[..cut.index(with_id.len())]).is_none_or(|id| id == b"x"));
        }
    }
}
