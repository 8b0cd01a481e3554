//! JSON that also escapes the characters that JSON allows as they are, and that terminals obey.

use std::io::{self, Write};

use crate::is_unprintable;

pub fn write(out: impl Write, value: &impl serde::Serialize) -> io::Result<()> {
    Ok(value.serialize(&mut serde_json::Serializer::with_formatter(out, Inert))?)
}

struct Inert;

impl serde_json::ser::Formatter for Inert {
    fn write_string_fragment<W: ?Sized + Write>(&mut self, writer: &mut W, fragment: &str) -> io::Result<()> {
        for part in fragment.split_inclusive(is_unprintable) {
            match part.char_indices().next_back() {
                Some((at, last)) if is_unprintable(last) => {
                    write!(writer, "{}\\u{:04x}", &part[..at], u32::from(last))?
                }
                _ => writer.write_all(part.as_bytes())?,
            }
        }
        Ok(())
    }
}
