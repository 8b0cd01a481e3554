//! `.terraform.lock.hcl`: which version of each provider was chosen, and its checksums.

use std::collections::BTreeMap;
use std::io::{self, Write as _};
use std::ops::Range;
use std::path::Path;

use hcl_edit::Span as _;
use hcl_edit::structure::Block;
use protocol::address::Address;
use protocol::cli::Cli;

use super::{FileError, parse_hcl2, read_optional};

pub const NAME: &str = ".terraform.lock.hcl";

pub type Locks = BTreeMap<Address, Lock>;

#[derive(Clone, Debug, PartialEq)]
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

/// A lock file as it was saved, to the byte.
#[derive(Clone, PartialEq)]
pub struct Saved {
    text: String,
    entries: BTreeMap<Address, SavedEntry>,
}

#[derive(Clone, PartialEq)]
struct SavedEntry {
    lock: Lock,
    constraints: Option<String>,
    place: Range<usize>,
}

impl Saved {
    /// Absent for a file that is missing or cannot be parsed.
    pub fn read(path: &Path) -> Option<Self> {
        Self::parse(std::fs::read_to_string(path).ok()?)
    }

    fn parse(text: String) -> Option<Self> {
        // Spaces in the place of a byte-order mark keep the positions.
        let body = parse_hcl2(Path::new(NAME), &text.replacen('\u{feff}', "   ", 1)).ok()?;
        let saved_entry = |block: &Block| {
            let (provider, lock) = entry(block).ok()?;
            let constraints =
                block.body.get_attribute("constraints").and_then(|it| it.value.as_str().map(String::from));
            Some((provider, SavedEntry { lock, constraints, place: block.span()? }))
        };
        Some(Self { entries: body.get_blocks("provider").map(saved_entry).collect::<Option<_>>()?, text })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn lock(&self, provider: &Address) -> Option<&Lock> {
        self.entries.get(provider).map(|entry| &entry.lock)
    }

    /// The providers that this has, and a later version of the file lacks.
    pub fn dropped_from(&self, later: &Self) -> Vec<Address> {
        self.entries.keys().filter(|provider| !later.entries.contains_key(provider)).cloned().collect()
    }

    /// The later version with our entries for `providers`. If nothing else has changed, that is this very file.
    pub fn put_back(&self, providers: &[Address], later: &Self) -> String {
        let is_unchanged = |provider: &Address, ours: &SavedEntry| match later.entries.get(provider) {
            Some(theirs) => (&ours.lock, &ours.constraints) == (&theirs.lock, &theirs.constraints),
            None => providers.contains(provider),
        };
        let kept = self.entries.iter().filter(|(provider, ours)| is_unchanged(provider, ours));
        let kept: Vec<_> = kept.map(|(provider, ours)| (provider, &self.text[ours.place.clone()])).collect();
        let mut texts: BTreeMap<_, _> =
            later.entries.iter().map(|(provider, theirs)| (provider, &later.text[theirs.place.clone()])).collect();
        texts.extend(kept.iter().copied());
        if kept.len() == self.entries.len() && texts.len() == kept.len() {
            return self.text.clone();
        }
        let first_entry = self.entries.values().map(|entry| entry.place.start).min().unwrap_or(self.text.len());
        format!("{}{}\n", &self.text[..first_entry], Vec::from_iter(texts.into_values()).join("\n\n"))
    }
}

/// In place, so that its permissions and any link to it stay. It is never empty meanwhile, since other launches read it.
pub fn overwrite(path: &Path, text: &str) -> io::Result<()> {
    let mut file = std::fs::OpenOptions::new().write(true).open(path)?;
    file.write_all(text.as_bytes())?;
    file.set_len(text.len() as u64)
}

#[cfg(test)]
mod tests {
    use os::files::decode_text;

    use super::*;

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
    fn dropped_entries_come_back_as_they_were_saved() {
        let entry =
            |name: &str, version: &str| format!("provider \"h.test/a/{name}\" {{\n  version = \"{version}\"\n}}");
        let file = |entries: &[&str]| Saved::parse(format!("# head\n\n{}\n", entries.join("\n\n"))).unwrap();
        let (a, b, newer_b) = (entry("a", "1.0.0"), entry("b", "1.0.0"), entry("b", "2.0.0"));
        let odd = Saved::parse(format!("\u{feff}# mine\n{a}\n# why\n{b}").replace('\n', "\r\n")).unwrap();
        assert_eq!(odd.put_back(&odd.dropped_from(&file(&[&b])), &file(&[&b])), odd.text);

        let known = file(&[&a, &b]);
        let only_a = known.dropped_from(&file(&[&b]));
        assert_eq!(known.put_back(&only_a, &file(&[&newer_b])), file(&[&a, &newer_b]).text);
        assert_eq!(known.put_back(&only_a, &file(&[])), file(&[&a]).text);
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
