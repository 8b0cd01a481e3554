//! One call in full, with its values if they were recorded.

use facts::protocol::message::{Kind, Part};
use facts::protocol::value::{self, Leaf};
use facts::units::{duration, size};
use serde_json::{Value as Json, json};

use super::table::Table;
use super::text;
use crate::model::{Call, Run};

const LONGEST_VALUE: usize = 120;

pub struct Shown<'a> {
    pub run: &'a Run,
    pub call: &'a Call,
    /// Of the request, then of the response. Absent with no recording.
    pub parts: Option<[Vec<Part>; 2]>,
    pub reveal: bool,
}

impl Shown<'_> {
    fn values(&self) -> impl Iterator<Item = (&'static str, &Part, Vec<Leaf<'_>>)> {
        let sides = self.parts.iter().flat_map(|parts| ["request", "response"].into_iter().zip(parts));
        let parts = sides.flat_map(|(side, parts)| parts.iter().map(move |part| (side, part)));
        let is_telling = |part: &Part| {
            matches!(part.kind, Kind::Value | Kind::Blob) && !(part.label == "provider_meta" && part.value.is_nil())
        };
        parts
            .filter(move |(_, part)| is_telling(part))
            .map(|(side, part)| (side, part, value::leaves(&part.value, &part.shape, self.reveal)))
    }

    pub fn text(&self) -> String {
        let (call, limit) = (self.call, if self.reveal { usize::MAX } else { LONGEST_VALUE });
        let outcome = call.failure().unwrap_or_else(|| call.outcome.key().to_owned());
        let opening = format!(
            "{} {}, by {}: {}, {outcome}",
            call.id,
            call.title(),
            self.run.launch_of(call).title(),
            duration(call.duration())
        );
        let traffic =
            [("Request", call.request()), ("Response", call.response())].into_iter().filter_map(|(side, traffic)| {
                let traffic = traffic?;
                Some(vec![
                    side.to_owned(),
                    size(traffic.bytes),
                    traffic.messages.to_string(),
                    traffic.frames.to_string(),
                    size(traffic.largest_frame),
                    duration(traffic.stalled),
                ])
            });
        let diagnostics = call
            .diagnostics()
            .iter()
            .map(|each| vec![format!("{:?}", each.severity), format!("{}: {}", each.summary, each.detail)]);
        let requests = self
            .run
            .api()
            .filter(|request| request.call == Some(call.position))
            .map(|request| vec![request.name(), request.result(), duration(request.duration())]);
        let mut page = text::with_tables(
            &opening,
            [
                Table::new(&["On the wire"], &["Bytes", "Messages", "Frames", "Largest", "Stalled"], traffic),
                Table::new(&["Diagnostic", "Text"], &[], diagnostics),
                Table::new(&["API request", "Ending"], &["Time"], requests),
            ],
        );
        for (side, part, leaves) in self.values() {
            let title = format!("{} ({side}, {})", part.label, size(value::encode(&part.value).len() as u64));
            let nulls = leaves
                .iter()
                .filter(|leaf| leaf.value.is_nil() && !leaf.path.is_empty())
                .map(|leaf| leaf.path.as_str())
                .collect::<Vec<_>>()
                .join(", ");
            let rows = leaves.iter().filter(|leaf| !leaf.value.is_nil() || leaf.path.is_empty()).map(|leaf| {
                let bytes = if leaf.value.is_ext() || leaf.value.is_nil() { String::new() } else { size(leaf.bytes()) };
                vec![
                    if leaf.path.is_empty() { "(all)".to_owned() } else { leaf.path.clone() },
                    leaf.show(self.reveal, limit),
                    bytes,
                ]
            });
            let rows = rows.chain((!nulls.is_empty()).then(|| vec!["(null)".to_owned(), nulls.clone(), String::new()]));
            page += &format!(
                "\n{}{}",
                text::with_tables(&title, []),
                Table::new(&["Attribute", "Value"], &["Size"], rows).to_text(2)
            );
        }
        if self.parts.is_none() {
            page += "\nIts values were not recorded; trace the run again with --record.\n";
        }
        page
    }

    /// Its field names are promised to stay.
    pub fn json(&self) -> Json {
        let attribute = |leaf: &Leaf| {
            let is_masked = leaf.secret && !self.reveal && !leaf.value.is_nil() && !leaf.value.is_ext();
            let value = if is_masked { Json::Null } else { value::to_json(leaf.value) };
            json!({ "path": leaf.path, "value": value, "bytes": leaf.bytes(), "unknown": leaf.value.is_ext(), "masked": is_masked })
        };
        let values = self.values().map(|(side, part, leaves)| json!({ "side": side, "name": part.label, "attributes": leaves.iter().map(attribute).collect::<Json>() }));
        json!({ "format": 1, "call": super::json::call(self.run, self.call), "values": self.parts.as_ref().map(|_| values.collect::<Json>()) })
    }
}
