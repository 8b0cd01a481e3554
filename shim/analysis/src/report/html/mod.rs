//! The timeline: one file that needs no server and no network. Its script draws everything from the data here.

mod data;
mod rows;

use std::io::{self, Write};

use base64::Engine as _;
use serde::Serialize;
use serde_json::ser::{CharEscape, CompactFormatter, Formatter};
use text::is_unprintable;

use crate::findings::Finding;
use crate::model::Run;

const PAGE: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
/// Each after those that it imports.
const MODULES: [&str; 16] = [
    include_str!("format.js"),
    include_str!("elements.js"),
    include_str!("run.js"),
    include_str!("matching.js"),
    include_str!("state.js"),
    include_str!("history.js"),
    include_str!("findings.js"),
    include_str!("overview.js"),
    include_str!("details.js"),
    include_str!("search.js"),
    include_str!("tree_rows.js"),
    include_str!("tree.js"),
    include_str!("lanes.js"),
    include_str!("timeline.js"),
    include_str!("tables.js"),
    include_str!("plot.js"),
];

pub fn write(run: &Run, findings: &[Finding], out: &mut dyn Write) -> io::Result<()> {
    let script = script();
    let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, script.as_bytes());
    let page = PAGE
        .replace("{digest}", &base64::engine::general_purpose::STANDARD.encode(digest))
        .replace("/* style */", STYLE)
        .replace("/* script */", &script);
    let (before, after) = page.split_once("\"data\": null").unwrap_or_default();
    write!(out, "{before}\"data\": ")?;
    data::of(run, findings)
        .serialize(&mut serde_json::Serializer::with_formatter(io::BufWriter::new(&mut *out), InScript))?;
    out.write_all(after.as_bytes())
}

/// A page opened from a file cannot import modules, so they are joined into one.
fn script() -> String {
    let lines = MODULES.iter().flat_map(|module| module.lines()).filter(|line| !line.starts_with("import "));
    lines.flat_map(|line| [line.strip_prefix("export ").unwrap_or(line), "\n"]).collect()
}

/// With no `<` in it, no text can end the script element. What the text report spells out is spelled out here too.
struct InScript;

impl Formatter for InScript {
    fn write_string_fragment<W: ?Sized + Write>(&mut self, writer: &mut W, fragment: &str) -> io::Result<()> {
        for part in fragment.split_inclusive(|character| character == '<' || is_unprintable(character)) {
            match part.char_indices().next_back() {
                Some((at, '<')) => write!(writer, r"{}\u003c", &part[..at])?,
                Some((at, last)) if is_unprintable(last) => {
                    write!(writer, r"{}\{}", &part[..at], last.escape_unicode())?
                }
                _ => writer.write_all(part.as_bytes())?,
            }
        }
        Ok(())
    }

    fn write_char_escape<W: ?Sized + Write>(&mut self, writer: &mut W, escape: CharEscape) -> io::Result<()> {
        match escape {
            CharEscape::AsciiControl(code) => write!(writer, r"\{}", char::from(code).escape_unicode()),
            CharEscape::Backspace => writer.write_all(br"\\u{8}"),
            CharEscape::FormFeed => writer.write_all(br"\\u{c}"),
            other => CompactFormatter.write_char_escape(writer, other),
        }
    }
}
