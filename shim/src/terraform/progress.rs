//! Reads the lines in which the CLI says what it is doing to which resource, plain or as JSON.

use facts::event::{ProgressLine, Work};
use facts::lines::Lines;
use facts::resource::Resource;
use serde::Deserialize;

const LONGEST_LINE: usize = 16 * 1024;
const PROMPT: &[u8] = b"Enter a value:";
/// How a line goes on after the address, the work that it is about, and whether that is done.
const PHRASES: [(&str, Work, bool); 9] = [
    ("Refreshing state...", Work::Refresh, false),
    ("Reading...", Work::Read, false),
    ("Read complete after", Work::Read, true),
    ("Creating...", Work::Create, false),
    ("Creation complete after", Work::Create, true),
    ("Modifying...", Work::Update, false),
    ("Modifications complete after", Work::Update, true),
    ("Destroying...", Work::Delete, false),
    ("Destruction complete after", Work::Delete, true),
];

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
    /// The id in what `each` gets is still in clear.
    pub fn feed(&mut self, bytes: &[u8], mut each: impl FnMut(ProgressLine)) {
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

fn from_text(line: &str) -> Option<ProgressLine> {
    let (resource, rest) = Resource::at_start_of(line)?;
    let (remark, rest) = rest.split_once(": ")?;
    if !remark.is_empty() && !remark.starts_with(" (deposed object ") {
        return None;
    }
    let &(_, work, done) = PHRASES.iter().find(|(phrase, ..)| rest.starts_with(phrase))?;
    let id = rest.split_once(" [").and_then(|(_, id)| id.strip_suffix(']')?.split_once('='));
    let id = id.map(|(_, id)| id.to_owned());
    Some(ProgressLine {
        address: resource.address.to_owned(),
        type_name: resource.type_name.to_owned(),
        work,
        done,
        id,
        late: false,
    })
}

fn from_json(line: &str) -> Option<ProgressLine> {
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
    let work = match (&*r#type, hook.action.as_deref()) {
        ("refresh_start", _) => Work::Refresh,
        ("apply_start" | "apply_complete", Some(action)) => match action {
            "read" => Work::Read,
            "create" => Work::Create,
            "update" => Work::Update,
            "delete" => Work::Delete,
            _ => return None,
        },
        _ => return None,
    };
    let Resource { addr: address, resource_type: type_name } = hook.resource;
    Some(ProgressLine { address, type_name, work, done: r#type == "apply_complete", id: hook.id_value, late: false })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use facts::testing::cuts;
    use facts::testing::pieces;
    use facts::testing::seeded;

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
                reader.feed(piece, |ProgressLine { address, type_name, work, done, id, .. }| {
                    read.push(format!("{address} {type_name} {work:?} {done} {}", id.unwrap()));
                });
            }
            prop_assert_eq!(read, [
                r#"module.db["a.b: Creating..."].aws_x.web["q\"]"] aws_x Refresh false a [b]=c"#,
                "data.http.é http Read true u",
                "x_y.a[3] x_y Delete false n",
                "x_y.j x_y Create true 7",
            ]);
            prop_assert!(reader.is_at_prompt());
        }
    }
}
