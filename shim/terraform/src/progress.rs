//! Reads the lines in which the CLI says what it is doing to which resource, plain or as JSON.

use journal::event::Work;
use serde::Deserialize;
use text::lines::Lines;

use crate::resource::Resource;

const LONGEST_LINE: usize = 16 * 1024;
const PROMPT: &[u8] = b"Enter a value:";
/// How a line goes on after the address, the work that it is about, and how far that is.
const PHRASES: [(&str, Work, Stage); 13] = [
    ("Refreshing state...", Work::Refresh, Stage::Begun),
    ("Reading...", Work::Read, Stage::Begun),
    ("Still reading...", Work::Read, Stage::Going),
    ("Read complete after", Work::Read, Stage::Done),
    ("Creating...", Work::Create, Stage::Begun),
    ("Still creating...", Work::Create, Stage::Going),
    ("Creation complete after", Work::Create, Stage::Done),
    ("Modifying...", Work::Update, Stage::Begun),
    ("Still modifying...", Work::Update, Stage::Going),
    ("Modifications complete after", Work::Update, Stage::Done),
    ("Destroying...", Work::Delete, Stage::Begun),
    ("Still destroying...", Work::Delete, Stage::Going),
    ("Destruction complete after", Work::Delete, Stage::Done),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    Begun,
    Going,
    Done,
}

pub struct Progress {
    pub address: String,
    pub type_name: String,
    pub work: Work,
    pub stage: Stage,
    /// In clear, so it must not be recorded as it is.
    pub id: Option<String>,
}

pub struct Reader {
    lines: Lines,
    /// Output values come last, and can look like anything.
    in_outputs: bool,
}

impl Default for Reader {
    fn default() -> Self {
        Self { lines: Lines::new(LONGEST_LINE), in_outputs: false }
    }
}

impl Reader {
    pub fn feed(&mut self, bytes: &[u8], mut each: impl FnMut(Progress)) {
        self.lines.feed(bytes, |line| {
            // Most of a plan is indented.
            let unstyled = anstream::adapter::strip_bytes(line);
            if self.in_outputs || unstyled.clone().next().is_none_or(|start| start.starts_with(b" ")) {
                return;
            }
            let line = String::from_utf8_lossy(&unstyled.into_vec()).trim_end_matches('\r').to_owned();
            self.in_outputs = line == "Outputs:";
            let progress = if line.starts_with('{') { from_json(&line) } else { from_text(&line) };
            if let Some(progress) = progress {
                each(progress);
            }
        });
    }

    pub fn is_at_prompt(&self) -> bool {
        memchr::memmem::find(self.lines.unfinished(), PROMPT).is_some()
    }
}

fn from_text(line: &str) -> Option<Progress> {
    let (resource, rest) = Resource::at_start_of(line)?;
    let (remark, rest) = rest.split_once(": ")?;
    if !remark.is_empty() && !remark.starts_with(" (deposed object ") {
        return None;
    }
    let &(_, work, stage) = PHRASES.iter().find(|(phrase, ..)| rest.starts_with(phrase))?;
    let id = rest.split_once(" [").and_then(|(_, id)| id.strip_suffix(']')?.split_once('='));
    let id = id.map(|(_, id)| id.to_owned());
    Some(Progress { address: resource.address.to_owned(), type_name: resource.type_name.to_owned(), work, stage, id })
}

fn from_json(line: &str) -> Option<Progress> {
    #[derive(Deserialize)]
    struct Line {
        r#type: String,
        hook: Hook,
    }
    #[derive(Deserialize)]
    struct Hook {
        resource: Resource,
        action: Option<String>,
        id_value: Option<String>,
    }
    #[derive(Deserialize)]
    struct Resource {
        addr: String,
        resource_type: String,
    }
    let Line { r#type, hook } = serde_json::from_str(line).ok()?;
    let stage = match r#type.as_str() {
        "refresh_start" | "apply_start" => Stage::Begun,
        "apply_progress" => Stage::Going,
        "apply_complete" => Stage::Done,
        _ => return None,
    };
    let work = match hook.action.as_deref() {
        _ if r#type == "refresh_start" => Work::Refresh,
        Some("read") => Work::Read,
        Some("create") => Work::Create,
        Some("update") => Work::Update,
        Some("delete") => Work::Delete,
        _ => return None,
    };
    let Resource { addr: address, resource_type: type_name } = hook.resource;
    Some(Progress { address, type_name, work, stage, id: hook.id_value })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use text::testing::{cuts, pieces, seeded};

    use super::*;

    const OUTPUT: &str = "\x1b[0m\x1b[1mmodule.db[\"a.b: Creating...\"].aws_x.web[\"q\\\"]\"]: Refreshing state... [id=a [b]=c]\x1b[0m
data.http.é: Read complete after 0s [id=u]\r
x_y.a[3] (deposed object 1a2b): Destroying... [name=n]
x_y.a: Still creating... [10s elapsed]
x_y.a (local-exec): x_y.fake: Creating...
    x_y.fake: Creating...
{\"type\":\"apply_complete\",\"hook\":{\"resource\":{\"addr\":\"x_y.j\",\"resource_type\":\"x_y\"},\"action\":\"create\",\"id_value\":\"7\"}}
Outputs:
x_y.fake: Creating...
  Enter a value: ";

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn only_real_progress_lines_are_read(cuts in cuts()) {
            let mut reader = Reader::default();
            let mut read = Vec::new();
            for piece in pieces(OUTPUT.as_bytes(), &cuts) {
                reader.feed(piece, |Progress { address, type_name, work, stage, id }| {
                    read.push(format!("{address} {type_name} {work:?} {stage:?} {}", id.unwrap_or_default()));
                });
            }
            prop_assert_eq!(read, [
                r#"module.db["a.b: Creating..."].aws_x.web["q\"]"] aws_x Refresh Begun a [b]=c"#,
                "data.http.é http Read Done u",
                "x_y.a[3] x_y Delete Begun n",
                "x_y.a x_y Create Going ",
                "x_y.j x_y Create Done 7",
            ]);
            prop_assert!(reader.is_at_prompt());
        }
    }
}
