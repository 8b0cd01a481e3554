//! The file to which all the processes of a command append.
//!
//! Each line is a checksum and one JSON value, and is written in one piece with a line end on either side. So a torn
//! line costs only itself, and files can be joined with `cat`.

use std::fs::{File, TryLockError};
use std::io::{self, Write as _};
use std::path::{Path, PathBuf};

use age::pq;
use age::secrecy::ExposeSecret as _;
use os::{files, stored_path};
use serde::{Deserialize, Serialize};
use text::token::fingerprint;

use super::key::{Key, KeyError};
use super::record::{Beginning, Blob, Record};
use crate::ids::{CommandNumber, RunId};

/// The version that this build writes, and the newest that it reads.
const FORMAT: u32 = 1;
const CHECKSUM_BYTES: usize = 4;

#[derive(Debug, thiserror::Error)]
pub enum ProtectionError {
    #[error("cannot write {}", path.display())]
    Write { path: PathBuf, source: io::Error },
    #[error("cannot read {}", path.display())]
    Read { path: PathBuf, source: io::Error },
    #[error("cannot open {}", path.display())]
    Key { path: PathBuf, source: KeyError },
    #[error("{} is not a file that --protect wrote, or its start is damaged", .0.display())]
    NotOurs(PathBuf),
    #[error("{} is in format {format}, which is newer than this tfshim; upgrade it", path.display())]
    Newer { path: PathBuf, format: u32 },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
    /// `key` is made for this one command, and encrypted to the user's. A passphrase is too slow to use on each line.
    Header {
        format: u32,
        run: RunId,
        command: CommandNumber,
        key: Option<Blob>,
    },
    Clear(Vec<Record>),
    Encrypted(Blob),
}

/// All that a writer needs to know. It is not enough to read the file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Destination {
    #[serde(with = "stored_path")]
    pub path: PathBuf,
    public_key: Option<String>,
}

/// Makes the file, and has its beginning on the disk.
pub fn create(
    path: &Path,
    (run, command): (RunId, CommandNumber),
    users_key: Option<&Key>,
    beginning: Beginning,
) -> Result<Destination, ProtectionError> {
    let own_key = users_key.map(|_| pq::Identity::generate());
    let key =
        users_key.zip(own_key.as_ref()).map(|(users, own)| users.encrypt(own.to_string().expose_secret().as_bytes()));
    let key = key.transpose().map_err(|source| ProtectionError::Key { path: path.to_owned(), source })?;
    let public_key = own_key.as_ref().map(pq::Identity::to_public);
    let write = || {
        let header = encode(&Line::Header { format: FORMAT, run, command, key: key.map(Blob) })?;
        let first = line_of(vec![Record::Began(Box::new(beginning))], public_key.as_ref())?;
        files::ensure_folder(path.parent().unwrap_or(path))?;
        files::replace_durably(path, &[header, first].concat())
    };
    write().map_err(|source| ProtectionError::Write { path: path.to_owned(), source })?;
    Ok(Destination { path: path.to_owned(), public_key: public_key.map(|key| key.to_string()) })
}

pub struct Appender {
    file: File,
    public_key: Option<pq::Recipient>,
}

impl Appender {
    pub fn open(destination: &Destination) -> io::Result<Self> {
        let public_key = destination.public_key.as_deref().map(str::parse).transpose().map_err(io::Error::other)?;
        let file = files::private().append(true).open(&destination.path)?;
        // It only tells a reader to wait, so a file system with no locks does without.
        let _ = file.try_lock_shared();
        Ok(Self { file, public_key })
    }

    /// The records then outlast this process, and after anybody's [`Self::sync`] the machine.
    pub fn append(&self, records: Vec<Record>) -> io::Result<()> {
        (&self.file).write_all(&line_of(records, self.public_key.as_ref())?)
    }

    pub fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }
}

fn line_of(records: Vec<Record>, public_key: Option<&pq::Recipient>) -> io::Result<Vec<u8>> {
    let Some(key) = public_key else { return encode(&Line::Clear(records)) };
    let encrypted = age::encrypt(key, &serde_json::to_vec(&records)?).map_err(io::Error::other)?;
    encode(&Line::Encrypted(Blob(encrypted)))
}

fn encode(line: &Line) -> io::Result<Vec<u8>> {
    let json = serde_json::to_string(line)?;
    Ok(format!("\n{} {json}\n", fingerprint(&json, CHECKSUM_BYTES)).into_bytes())
}

fn decode(line: &str) -> Option<Line> {
    let (_, json) = line.split_once(' ').filter(|(sum, json)| *sum == fingerprint(json, CHECKSUM_BYTES))?;
    serde_json::from_str(json).ok()
}

pub fn is_being_written(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
}

/// What was kept of one command.
#[derive(Debug, PartialEq)]
pub struct Kept {
    pub run: RunId,
    pub command: CommandNumber,
    pub records: Vec<Record>,
    pub damaged_lines: usize,
}

/// Gives one for each of the files that were joined to make this one.
pub fn read(path: &Path, users_key: Option<&Key>) -> Result<Vec<Kept>, ProtectionError> {
    let text = files::read_text(path).map_err(|source| ProtectionError::Read { path: path.to_owned(), source })?;
    let mut all: Vec<Kept> = Vec::new();
    let mut own_key = None;
    for line in text.lines().filter(|line| !line.is_empty()) {
        let records = match decode(line) {
            Some(Line::Header { format, .. }) if format > FORMAT => {
                return Err(ProtectionError::Newer { path: path.to_owned(), format });
            }
            Some(Line::Header { run, command, key, .. }) => {
                let opened = key.map(|key| open_own_key(&key, users_key)).transpose();
                own_key = opened.map_err(|source| ProtectionError::Key { path: path.to_owned(), source })?;
                all.push(Kept { run, command, records: Vec::new(), damaged_lines: 0 });
                continue;
            }
            Some(Line::Clear(records)) => own_key.is_none().then_some(records),
            Some(Line::Encrypted(Blob(encrypted))) => {
                own_key.as_ref().and_then(|key| serde_json::from_slice(&age::decrypt(key, &encrypted).ok()?).ok())
            }
            None => None,
        };
        let kept = all.last_mut().ok_or_else(|| ProtectionError::NotOurs(path.to_owned()))?;
        match records {
            Some(records) => kept.records.extend(records),
            None => kept.damaged_lines += 1,
        }
    }
    // A second beginning is that of a command whose header is damaged, and its results belong to another state.
    let beginnings = |kept: &Kept| kept.records.iter().filter(|record| matches!(record, Record::Began(_))).count();
    if all.is_empty() || all.iter().any(|kept| beginnings(kept) != 1) {
        return Err(ProtectionError::NotOurs(path.to_owned()));
    }
    Ok(all)
}

fn open_own_key(encrypted: &Blob, users_key: Option<&Key>) -> Result<pq::Identity, KeyError> {
    let clear = users_key.ok_or(KeyError::Missing)?.decrypt(&encrypted.0)?;
    clear.parse().map_err(|_| KeyError::Wrong)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use protocol::cli::Cli;
    use text::testing::seeded;

    use super::super::{Note, Planning};
    use super::*;

    fn note(number: usize) -> Record {
        Record::Noted(format!("SECRET.n{number}"), Note::Tainted)
    }

    fn begin(folder: &Path, key: Option<&Key>) -> (PathBuf, Appender) {
        let beginning = Beginning {
            cli: Cli::Tofu,
            directory: "SECRET".into(),
            relative_directory: String::new(),
            workspace: String::new(),
            backend: Default::default(),
            state: String::new(),
            provider_versions: Default::default(),
            planning: Planning::Saved(Blob::default()),
        };
        let destination = create(&folder.join("kept"), Default::default(), key, beginning).unwrap();
        let appender = Appender::open(&destination).unwrap();
        (destination.path, appender)
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_torn_line_costs_only_itself(torn in 0..3_usize, cut: prop::sample::Index) {
            let folder = tempfile::tempdir().unwrap();
            let (path, appender) = begin(folder.path(), None);
            for number in 0..3 {
                let line = line_of(vec![note(number)], None).unwrap();
                let length = if number == torn { 2 + cut.index(line.len() - 3) } else { line.len() };
                (&appender.file).write_all(&line[..length]).unwrap();
            }
            let kept = read(&path, None).unwrap().remove(0);
            prop_assert_eq!(&kept.records[1..], Vec::from_iter((0..3).filter(|&number| number != torn).map(note)));
            prop_assert_eq!(kept.damaged_lines, 1);
        }
    }

    #[test]
    fn only_the_secret_key_opens_what_a_public_one_encrypted() {
        let folder = tempfile::tempdir().unwrap();
        let identity = pq::Identity::generate();
        let public = Key::parse(&format!("{}\n", identity.to_public())).unwrap();
        let (path, appender) = begin(folder.path(), Some(&public));
        appender.append(vec![note(1)]).unwrap();
        assert!(is_being_written(&path));
        assert!(!files::read_text(&path).unwrap().contains("SECRET"));

        let saved = format!("\u{feff}# public key: age1x\r\n{}\r\n", identity.to_string().expose_secret());
        assert_eq!(read(&path, Some(&Key::parse(&saved).unwrap())).unwrap()[0].records[1], note(1));
        let other = Key::parse(pq::Identity::generate().to_string().expose_secret()).unwrap();
        for (key, words) in [(None, "it is encrypted"), (Some(&public), "only encrypts"), (Some(&other), "not the key")]
        {
            assert!(text::describe(&read(&path, key).unwrap_err()).contains(words));
        }
        assert!(matches!(Key::parse("AGE-SECRET-KEY-1CUT"), Err(KeyError::Malformed(_))));
    }
}
