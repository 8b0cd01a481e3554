//! One call in full, with its values if they were recorded.

use protocol::Diagnostic;
use protocol::message::{FieldKind, MessageField};
use protocol::value::{self, Leaf};
use serde_json::{Value as Json, json};
use text::LONGEST_READ;
use text::units::{duration, size};

use super::table::Table;
use super::terminal;
use crate::model::{ApiRequest, Call, Phase, Run};

const LONGEST_VALUE: usize = 120;

pub struct Shown<'a> {
    pub run: &'a Run,
    pub call: &'a Call,
    /// Of the request, then of the response. Absent with no recording.
    pub parts: Option<[Vec<MessageField>; 2]>,
    pub reveal: bool,
    /// For the secrets within a text that the schema does not mark.
    pub mask: &'a dyn Fn(&str) -> String,
}

impl Shown<'_> {
    /// The parts that hold values, each with its side.
    fn values(&self) -> Vec<(&'static str, &MessageField)> {
        let Some([request, response]) = &self.parts else { return Vec::new() };
        let mut values = Vec::new();
        for (side, parts) in [("request", request), ("response", response)] {
            for part in parts {
                let is_unused = part.label == "provider_meta" && part.value.is_nil();
                if matches!(part.kind, FieldKind::Value | FieldKind::Blob) && !is_unused {
                    values.push((side, part));
                }
            }
        }
        values
    }

    pub fn text(&self) -> String {
        let call = self.call;
        let ending = if self.run.was_interrupted(call) { "interrupted" } else { call.outcome.key() };
        let outcome = call.failure().unwrap_or_else(|| ending.to_owned());
        let provider = self.run.launch_of(call).title();
        let phase =
            self.run.phase_of(call).and_then(Phase::name).map(|name| format!(" during {name}")).unwrap_or_default();
        let command = self.run.command_of(self.run.launch_of(call));
        let place = command.map(|command| super::notes::place_of(self.run, command)).unwrap_or_default();
        let time = duration(call.duration());
        let opening = format!("{} {}{place}{phase}, by {provider}: {time}, {outcome}", call.id, call.title());
        let possible = call.possible_addresses.iter().map(|address| vec![address.clone()]);
        let possible = Table::new(&["It is for one of"], &[], possible);
        let tables = [possible, self.traffic_table(), self.diagnostics_table(), self.api_table()];
        let mut page = terminal::with_tables(&opening, tables);
        for (side, part) in self.values() {
            let title = format!("{} ({side}, {})", part.label, size(value::encode(&part.value).len() as u64));
            page.push('\n');
            page += &terminal::with_tables(&title, []);
            page += &self.attributes_table(part).to_text(2);
        }
        if self.parts.is_none() {
            page += "\nIts values were not recorded; trace the run again with --record.\n";
        }
        page
    }

    fn traffic_table(&self) -> Table {
        let mut rows = Vec::new();
        for (side, traffic) in [("Request", self.call.request()), ("Response", self.call.response())] {
            let Some(traffic) = traffic else { continue };
            rows.push(vec![
                side.to_owned(),
                size(traffic.bytes),
                traffic.messages.to_string(),
                traffic.frames.to_string(),
                size(traffic.largest_frame),
                duration(traffic.stalled),
            ]);
        }
        Table::new(&["On the wire"], &["Bytes", "Messages", "Frames", "Largest", "Stalled"], rows)
    }

    fn diagnostics_table(&self) -> Table {
        let row =
            |each: &Diagnostic| vec![format!("{:?}", each.severity), format!("{}: {}", each.summary, each.detail)];
        Table::new(&["Diagnostic", "Text"], &[], self.call.diagnostics().iter().map(row))
    }

    fn api_table(&self) -> Table {
        let row = |request: &ApiRequest| vec![request.name(), request.result(), duration(request.duration())];
        Table::new(&["API request", "Ending"], &["Time"], self.run.requests_of(self.call).map(row))
    }

    /// The attributes that are null share the last row.
    fn attributes_table(&self, part: &MessageField) -> Table {
        let limit = if self.reveal { usize::MAX } else { LONGEST_VALUE };
        let mut rows = Vec::new();
        let mut nulls = Vec::new();
        for leaf in value::leaves(&part.value, &part.shape, self.reveal) {
            if leaf.value.is_nil() && !leaf.path.is_empty() {
                nulls.push(leaf.path);
                continue;
            }
            let name = if leaf.path.is_empty() { "(all)" } else { &leaf.path };
            let bytes = if has_content(&leaf) { size(leaf.bytes()) } else { String::new() };
            let masked = self.masked(&leaf);
            let shown = Leaf { value: masked.as_ref().unwrap_or(leaf.value), ..leaf.clone() };
            rows.push(vec![name.to_owned(), shown.show(self.reveal, limit), bytes]);
        }
        if !nulls.is_empty() {
            rows.push(vec!["(null)".to_owned(), nulls.join(", "), String::new()]);
        }
        Table::new(&["Attribute", "Value"], &["Size"], rows)
    }

    /// Its field names are promised to stay.
    pub fn json(&self) -> Json {
        let mut values = Vec::new();
        for (side, part) in self.values() {
            let leaves = value::leaves(&part.value, &part.shape, self.reveal);
            let attributes: Json = leaves.iter().map(|leaf| self.attribute_json(leaf)).collect();
            values.push(json!({ "side": side, "name": part.label, "attributes": attributes }));
        }
        let values = if self.parts.is_some() { values.into() } else { Json::Null };
        json!({ "format": 1, "call": super::json::call(self.run, self.call), "values": values })
    }

    /// Present if the leaf is not marked, and holds a secret all the same.
    fn masked(&self, leaf: &Leaf) -> Option<value::Value> {
        let number = leaf.value.is_number().then(|| leaf.value.to_string());
        let text = leaf.value.as_str().or(number.as_deref()).filter(|_| !self.reveal && !leaf.secret)?;
        // In pieces, since only so much of one text is read.
        let starts = (0..text.len()).step_by(LONGEST_READ / 2).map(|start| text.floor_char_boundary(start));
        let mut pieces = starts.map(|start| &text[start..text.floor_char_boundary(start + LONGEST_READ)]);
        pieces.any(|piece| (self.mask)(piece) != piece).then(|| (self.mask)(text).into())
    }

    fn attribute_json(&self, leaf: &Leaf) -> Json {
        let is_masked = (leaf.secret && !self.reveal && has_content(leaf)) || self.masked(leaf).is_some();
        json!({
            "path": leaf.path,
            "value": if is_masked { Json::Null } else { value::to_json(leaf.value) },
            "bytes": leaf.bytes(),
            "unknown": leaf.value.is_ext(),
            "masked": is_masked,
        })
    }
}

/// Neither null nor unknown.
fn has_content(leaf: &Leaf) -> bool {
    !leaf.value.is_nil() && !leaf.value.is_ext()
}
