//! `.terraform.lock.hcl`: which version of each provider was chosen, and its checksums.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use facts::address::Address;
use facts::cli::Cli;
use hcl_edit::Span as _;
use hcl_edit::structure::{Block, Body};
use os::files;

use super::{FileError, parse_hcl2, read_optional};

pub const NAME: &str = ".terraform.lock.hcl";

pub type Locks = BTreeMap<Address, Lock>;

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Lock {
    pub version: String,
    pub hashes: Vec<String>,
}

/// `None` if the directory has no lock file.
pub fn read(directory: &Path) -> Result<Option<Locks>, FileError> {
    let path = directory.join(NAME);
    read_optional(&path)?.map(|text| parse(&path, &text)).transpose()
}

fn parse(path: &Path, text: &str) -> Result<Locks, FileError> {
    let body = parse_hcl2(path, text)?;
    let entries = body.get_blocks("provider").map(|block| {
        entry(block).map_err(|problem| FileError::Malformed {
            path: path.to_owned(),
            line: text.bytes().take(block.span().map_or(0, |span| span.start)).filter(|&b| b == b'\n').count() + 1,
            problem: problem.to_owned(),
        })
    });
    entries.collect()
}

fn entry(block: &Block) -> Result<(Address, Lock), &'static str> {
    let address = block.labels.first().and_then(|label| Address::parse(label, Cli::Terraform));
    let value = |name| block.body.get_attribute(name).map(|attribute| &attribute.value);
    let version = value("version").and_then(|value| value.as_str()).filter(|text| semver::Version::parse(text).is_ok());
    let hashes = match value("hashes") {
        None => Some(Vec::new()),
        Some(list) => {
            list.as_array().and_then(|list| list.iter().map(|hash| hash.as_str().map(String::from)).collect())
        }
    };
    let lock = Lock {
        version: version.ok_or("this provider has no `version` such as \"1.2.3\"")?.to_owned(),
        hashes: hashes.ok_or("this provider's `hashes` is not a list of strings")?,
    };
    Ok((address.ok_or("this block's label is not a provider's address")?, lock))
}

/// The lock file as it was before a command.
///
/// A script in the CLI's place may run `init` first, which sees our overrides. Terraform 1.15 then drops their entries.
pub struct Saved {
    path: PathBuf,
    text: String,
}

impl Saved {
    pub fn read(directory: &Path) -> Option<Self> {
        let path = directory.join(NAME);
        let text = files::read_text(&path).ok()?;
        Some(Self { path, text })
    }

    /// A file that cannot be parsed is left as it is.
    pub fn restore_dropped_entries(self) -> io::Result<()> {
        let Ok(text) = files::read_text(&self.path) else { return Ok(()) };
        let Ok(before) = parse_hcl2(&self.path, &self.text) else { return Ok(()) };
        let Ok(after) = parse_hcl2(&self.path, &text) else { return Ok(()) };
        let mut entries = entry_texts(&before, &self.text);
        let kept = entry_texts(&after, &text);
        if entries.keys().all(|provider| kept.contains_key(provider)) {
            return Ok(());
        }
        entries.extend(kept);
        let first_entry = before.blocks().find_map(Block::span).map_or(0, |span| span.start);
        let entries: Vec<_> = entries.into_values().collect();
        // In place, so that its permissions and any link to it stay.
        std::fs::write(&self.path, format!("{}{}\n", &self.text[..first_entry], entries.join("\n\n")))
    }
}

/// The text of each block, by its provider.
fn entry_texts<'a>(body: &'a Body, text: &'a str) -> BTreeMap<&'a str, &'a str> {
    let entry = |block: &'a Block| Some((block.labels.first()?.as_str(), text.get(block.span()?)?));
    body.get_blocks("provider").filter_map(entry).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use os::files::decode_text;

    #[test]
    fn every_way_of_saving_gives_the_same_locks() {
        let clean = "provider \"h.test/a/b\" {\n  version = \"1.2.3\"\n  hashes = [\n    \"h1:x=\",\n  ]\n}\n";
        let lock = Lock { version: "1.2.3".into(), hashes: vec!["h1:x=".into()] };
        let expected = Locks::from([(Address::parse("h.test/a/b", Cli::Tofu).unwrap(), lock)]);
        let commented = format!("# one\n// two\n/* three */\n{}", clean.replace(",\n", ", # linux\n"));
        for saved in [clean, &format!("\u{feff}{}", clean.replace('\n', "\r\n")), &commented, clean.trim_end()] {
            assert_eq!(parse(Path::new(NAME), &decode_text(saved.as_bytes())).unwrap(), expected, "{saved}");
        }
        assert_eq!(parse(Path::new(NAME), "provider \"h.test/a/b\" { version = \"1.2.3\" }").unwrap().len(), 1);
    }

    #[test]
    fn a_problem_names_its_line() {
        for (text, line) in
            [("\n\nprovider \"a/b\" {\n}\n", 3), ("provider \"a/b\" {\n<<<<<<< HEAD\n}", 2), (&"[".repeat(9999), 1)]
        {
            let message = parse(Path::new(NAME), text).unwrap_err().to_string();
            assert!(message.starts_with(&format!("{NAME}, line {line}: ")), "{message}");
        }
    }
}
