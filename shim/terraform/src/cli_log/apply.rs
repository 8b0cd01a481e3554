//! What the log of an apply says that a state needs, and the protocol does not carry.

use journal::event::{PhaseKind, Step};
use journal::ids::LogPosition;
use journal::protection::Note;
use memchr::memmem;
use os::memory_file::MemoryFile;
use text::lines::Lines;

use super::phrases::{self, Message, unquote};
use super::reader::{LONGEST_LINE, split_head};
use crate::resource::Resource;

const APPLIES: &str = ": applying the planned ";
const WALKS: &str = "] Starting graph walk: ";
const PIECE_BYTES: u64 = 256 * 1024;

/// What comes before an address, and what must follow it.
const FLAGS: [(&str, &str, Note); 5] = [
    ("DiffTransformer: found CreateThenDelete change for ", "", Note::OutlivesItsReplacement),
    ("maybeTainted: ", " encountered an error during creation", Note::Tainted),
    ("taintState: ", " encountered an error during creation", Note::Tainted),
    ("evalApply: ", " is tainted", Note::Tainted),
    ("evalApplyProvisioners: ", " is tainted", Note::Tainted),
];

/// Reads the whole log, in order.
pub struct NoteReader {
    lines: Lines,
    is_in_apply: bool,
    /// The graph of the apply has been built, so all that is said of it has been read.
    pub is_walking: bool,
}

impl Default for NoteReader {
    fn default() -> Self {
        Self { lines: Lines::new(LONGEST_LINE), is_in_apply: false, is_walking: false }
    }
}

impl NoteReader {
    pub fn feed(&mut self, bytes: &[u8], mut each: impl FnMut(String, Note)) {
        self.lines.feed_with_offsets(bytes, |offset, line| {
            let Some((_, message)) = split_head(line) else { return };
            match phrases::phase(message) {
                Some(Message::BuildsGraph(kind)) => self.is_in_apply = kind == PhaseKind::Apply,
                Some(_) => self.is_walking |= self.is_in_apply,
                None if self.is_in_apply => {
                    let note = of_graph(message).or_else(|| of_walk(message, LogPosition(offset)));
                    note.into_iter().for_each(|(address, note)| each(address, note));
                }
                None => {}
            }
        });
    }
}

fn of_graph(message: &str) -> Option<(String, Note)> {
    if let Some(quoted) = message.strip_prefix("ProviderTransformer: ") {
        let (node, rest) = unquote(quoted)?;
        return with_address(&node, "", Note::Provider(rest.split_once(") needs ")?.1.to_owned()));
    }
    if let Some(rest) = message.strip_prefix("ForcedCBDTransformer: ") {
        let (node, _) = match rest.strip_prefix("forcing create_before_destroy on for ") {
            Some(quoted) => unquote(quoted)?,
            None => unquote(rest.strip_suffix(" already has create_before_destroy set")?)?,
        };
        return with_address(&node, "", Note::CreatesBeforeDestroy);
    }
    if let Some(rest) = message.strip_prefix("AttachSchemaTransformer: attaching provisioner ") {
        return with_address(rest.split_once(" config schema to ")?.1, "", Note::HasProvisioner);
    }
    let (resource, rest) = Resource::at_start_of(message.strip_prefix("AttachDependenciesTransformer: ")?)?;
    let blocks = rest.strip_prefix(" depends on [")?.strip_suffix(']')?.split_whitespace();
    Some((resource.address.to_owned(), Note::DependsOn(blocks.map(String::from).collect())))
}

/// The address must be all of the text before `after`, so that a node such as `a.b (destroy)` is passed over.
fn with_address(text: &str, after: &str, note: Note) -> Option<(String, Note)> {
    let (resource, rest) = Resource::at_start_of(text)?;
    let fits = if after.is_empty() { rest.is_empty() } else { rest.starts_with(after) };
    fits.then(|| (resource.address.to_owned(), note))
}

fn of_walk(message: &str, at: LogPosition) -> Option<(String, Note)> {
    if let Some(found) =
        FLAGS.into_iter().find_map(|(before, after, note)| with_address(message.strip_prefix(before)?, after, note))
    {
        return Some(found);
    }
    if let Some(rest) = message.strip_prefix("managedResourceExecute: prior object for ") {
        let (address, key) = rest.rsplit_once(" now deposed with key ")?;
        return with_address(address, "", Note::Deposed(Some(key).filter(|key| !key.is_empty())?.to_owned()));
    }
    if let Some(rest) = message.strip_prefix("Resolved provider key for ") {
        let (resource, rest) = Resource::at_start_of(rest)?;
        let key = rest.strip_prefix(" as ").filter(|key| key.starts_with('['))?;
        return Some((resource.address.to_owned(), Note::ProviderKey(key.to_owned())));
    }
    if let Some(serial) = serial_being_saved(message) {
        return Some((String::new(), Note::Saves { at, serial }));
    }
    match phrases::read(message)? {
        Message::Step(address, Step::WritesState) => Some((address, Note::Takes(at))),
        Message::Step(address, Step::Applies(Some(change))) => Some((address, Note::Applies(at, change))),
        Message::Done { node, failed } => with_address(&node, "", Note::Ended { at, failed }),
        _ => None,
    }
}

fn serial_being_saved(message: &str) -> Option<u64> {
    let local = "statemgr.Filesystem: state has changed since last snapshot, so incrementing serial to ";
    match message.strip_prefix(local) {
        Some(serial) => serial.parse().ok(),
        None => {
            let (_, last) =
                message.strip_prefix("states/remote: state read serial is: ")?.split_once("; serial is: ")?;
            last.parse::<u64>().ok()?.checked_add(1)
        }
    }
}

/// The changes that the CLI has announced between two positions, as far as those lines have not been freed.
pub fn announced(log: &MemoryFile, from: LogPosition, until: LogPosition) -> Vec<(String, Note)> {
    let mut found = Vec::new();
    search_backwards(log, (from.0, until.0), APPLIES, |position, message| {
        found.extend(of_walk(message, position).filter(|(_, note)| matches!(note, Note::Applies(..))));
        true
    });
    found
}

/// The position itself, unless the CLI was in the middle of a line just then.
pub fn next_line_start(log: &MemoryFile, position: LogPosition) -> LogPosition {
    let before = position.0.saturating_sub(1);
    let end = memchr::memchr(b'\n', log.read_at(before, &mut [0; 4096]));
    end.map_or(position, |end| LogPosition(before + end as u64 + 1))
}

/// Whether the newest walk is an apply. False also if its first line has been freed.
pub fn has_just_begun(log: &MemoryFile) -> bool {
    let mut newest = None;
    search_backwards(log, (0, log.size()), WALKS, |_, message| {
        newest = phrases::phase(message).map(|walk| walk == Message::WalksGraph(PhaseKind::Apply));
        newest.is_none()
    });
    newest == Some(true)
}

/// Gives each line that has these words, the newest first, for as long as `each` says true. Freed lines read as zeros.
fn search_backwards(
    log: &MemoryFile,
    (from, mut until): (u64, u64),
    words: &str,
    mut each: impl FnMut(LogPosition, &str) -> bool,
) {
    while until > from {
        let start = until.saturating_sub(PIECE_BYTES).max(from);
        let mut buffer = vec![0; (until - start) as usize];
        let piece = log.read_at(start, &mut buffer);
        // A piece may begin within a line, which the next piece then has whole.
        let first_whole = if start == from { 0 } else { memchr::memchr2(b'\n', 0, piece).map_or(0, |end| end + 1) };
        for hit in memmem::rfind_iter(piece, words).take_while(|&hit| hit >= first_whole) {
            let line_start = memchr::memrchr2(b'\n', 0, &piece[..hit]).map_or(0, |end| end + 1);
            let line = memchr::memchr(b'\n', &piece[hit..]).and_then(|end| split_head(&piece[line_start..hit + end]));
            if line.is_some_and(|(_, message)| !each(LogPosition(start + line_start as u64), message)) {
                return;
            }
        }
        if piece.first().is_none_or(|&byte| byte == 0) {
            return;
        }
        until = (start + first_whole as u64).min(until - 1);
    }
}

#[cfg(test)]
mod tests {
    use protocol::Change;

    use super::*;

    fn log_of(messages: &[&str]) -> String {
        messages.iter().map(|message| format!("2026-01-01T00:00:00.000Z [TRACE] {message}\n")).collect()
    }

    #[test]
    fn only_the_applys_own_lines_about_whole_addresses_are_noted() {
        let log = log_of(&[
            "Building and walking plan graph for NormalMode",
            "AttachDependenciesTransformer: t.early depends on []",
            "Building and walking apply graph for NormalMode plan",
            r#"ProviderTransformer: "t.a[\"k\"]" (*tofu.NodeApplyableResourceInstance) needs provider["r/n/t"].west"#,
            r#"ProviderTransformer: "t.a (destroy)" (*tofu.NodeDestroyResourceInstance) needs provider["r/n/t"]"#,
            "AttachDependenciesTransformer: t.a depends on [data.t.b module.m.t.c]",
            "Starting graph walk: walkApply",
            "Resolved provider key for t.a as %!s(<nil>)",
            "provider.t: t.fake: applying the planned Create change",
            r#"vertex "t.a (destroy)": visit complete"#,
        ]);
        let (mut reader, mut notes) = (NoteReader::default(), Vec::new());
        reader.feed(log.as_bytes(), |address, note| notes.push(format!("{address} {note:?}")));
        assert!(reader.is_walking);
        let provider = r#"t.a["k"] Provider("provider[\"r/n/t\"].west")"#;
        assert_eq!(notes, [provider, r#"t.a DependsOn(["data.t.b", "module.m.t.c"])"#]);
    }

    #[test]
    fn an_announcement_is_found_once_wherever_the_pieces_meet() {
        let folder = tempfile::tempdir().unwrap();
        let log = MemoryFile::create().unwrap();
        log.link_at(&folder.path().join("log")).unwrap();
        let line = log_of(&["t.a: applying the planned Create change"]);
        let walk = log_of(&["Starting graph walk: walkApply"]);
        std::fs::write(folder.path().join("log"), walk.clone() + &line.repeat(10_000)).unwrap();
        let position = |number: usize| LogPosition((walk.len() + number * line.len()) as u64);
        let expected =
            |first| (first..9_000).rev().map(|it| ("t.a".to_owned(), Note::Applies(position(it), Change::Create)));
        assert!(announced(&log, position(5), position(9_000)).into_iter().eq(expected(5)));
        assert!(has_just_begun(&log));
        log.free_before(position(100).0);
        assert!(announced(&log, position(5), position(9_000)).into_iter().eq(expected(100)));
        assert!(!has_just_begun(&log));
    }
}
