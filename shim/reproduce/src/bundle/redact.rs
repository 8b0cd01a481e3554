//! Decides what in a recorded value may leave the machine.

use std::collections::HashSet;

use analysis::model::Run;
use journal::api_exchange::Message;
use journal::event::Event;
use journal::masking::events::LONGEST_DETAIL;
use journal::masking::{mask, words};
use protocol::message::{FieldKind, MessageField};
use protocol::schema::Shape;
use protocol::value::{self, Value};
use serde_json::Value as Json;

use super::forms::{Forms, Origin};
use super::kept::Kept;
use super::public_words::PublicWords;
use super::source_paths::without_folders;
use super::stand_ins::StandIns;
use super::{redact_event, redact_exchange};

pub struct Redactor<'a> {
    pub kept: Kept<'a>,
    /// Present for a run with API exchanges, whose replay needs stand-ins that keep their forms.
    pub words: Option<PublicWords>,
    stand_ins: StandIns,
    /// Those of the diagnostics in the journal.
    journals_words: HashSet<String>,
    /// Of what is being redacted.
    origin: Origin,
}

impl<'a> Redactor<'a> {
    pub fn new(keep: &'a [String], words: Option<PublicWords>) -> Self {
        Self {
            kept: Kept::new(keep),
            words,
            stand_ins: StandIns::default(),
            journals_words: HashSet::new(),
            origin: Origin::Answer,
        }
    }

    fn forms(&mut self) -> Option<Forms<'_, 'a>> {
        Some(Forms {
            origin: self.origin,
            words: self.words.as_mut()?,
            stand_ins: &mut self.stand_ins,
            kept: &mut self.kept,
        })
    }

    pub fn api_message(&mut self, message: &Message) -> Message {
        self.origin = if message.head.status.is_some() { Origin::Answer } else { Origin::ApiRequest };
        self.forms().map(|mut forms| redact_exchange::message(message, &mut forms)).unwrap_or_default()
    }

    fn text(&mut self, original: &str, secret: bool) -> String {
        if let Some(mut forms) = self.forms() {
            forms.text(original);
        }
        let fresh = self.stand_ins.hide(original);
        // That a password is a word which the bundle has elsewhere is a secret too.
        if secret && fresh == original { "x".repeat(original.len()) } else { fresh }
    }

    pub fn part(&mut self, type_name: Option<&str>, part: &mut MessageField) {
        self.origin = if part.label == "config" { Origin::Configuration } else { Origin::Answer };
        match part.kind {
            FieldKind::Name | FieldKind::Flag => {}
            FieldKind::Prose => part.value = self.prose(part.value.as_str().unwrap_or_default()).into(),
            FieldKind::Value if part.label.ends_with("identity") => {
                self.identity(&mut part.value, type_name.unwrap_or_default());
            }
            FieldKind::Value => self.value(&mut part.value, &part.shape, type_name.unwrap_or("provider"), false),
            FieldKind::Blob => {
                part.value = Value::Binary(self.blob(part.value.as_slice().unwrap_or_default()).into_bytes())
            }
        }
    }

    /// A recording has an error as the provider gave it. The journal's copy is masked, also of secrets that are in no
    /// call, so a word stays only if that has it too.
    fn prose(&mut self, recorded: &str) -> String {
        let by_shape = mask(recorded, [], &Default::default());
        let cleared = self.stand_ins.clear(&without_folders(&text::clip_middle(&by_shape, LONGEST_DETAIL)));
        let masked_words: HashSet<_> = words(recorded).filter(|word| !self.journals_words.contains(*word)).collect();
        let mut prose = String::new();
        for piece in cleared.split_inclusive(is_between_words) {
            let word = piece.trim_end_matches(is_between_words);
            prose += &if masked_words.contains(word) { self.stand_ins.of(word.as_bytes()) } else { word.to_owned() };
            prose += &piece[word.len()..];
        }
        prose
    }

    /// It is always an object, so its keys are the provider's own names, without which that would refuse it.
    fn identity(&mut self, identity: &mut Value, type_name: &str) {
        let Value::Map(members) = identity else { return self.value(identity, &Shape::Unknown, type_name, false) };
        for (name, member) in members {
            let path = format!("{type_name}.{}", name.as_str().unwrap_or_default());
            if !self.kept.keeps_attribute(&path, member) {
                self.value(member, &Shape::Unknown, &path, false);
            }
        }
    }

    /// Most blobs are JSON, and a provider gives up on one that no longer is. Spaces keep its length.
    fn blob(&mut self, bytes: &[u8]) -> String {
        let Ok(json) = serde_json::from_slice::<Json>(bytes) else { return self.stand_ins.of(bytes) };
        let mut content = value::from_json(&json);
        self.value(&mut content, &Shape::Unknown, "", true);
        let width = bytes.len().min(usize::from(u16::MAX));
        format!("{:width$}", value::to_json(&content).to_string())
    }

    /// `path` is the type's name and the attributes' names, without indexes and keys.
    fn value(&mut self, value: &mut Value, shape: &Shape, path: &str, secret: bool) {
        // A number that is too large for msgpack comes as a string.
        if value.is_number() || (value.is_str() && *shape == Shape::Number) {
            if secret || *shape == Shape::Unknown {
                self.number(value);
            }
            return;
        }
        match value {
            Value::Nil | Value::Boolean(_) => {}
            // A refined unknown can hold the start of a string.
            Value::Ext(..) => *value = Value::Ext(0, vec![0]),
            Value::Array(items) => {
                let (item_shape, _) = shape.child(None);
                for item in items {
                    self.value(item, item_shape, path, secret);
                }
            }
            Value::Map(members) => {
                for (key, member) in members {
                    self.member(key, member, shape, path, secret);
                }
            }
            Value::Binary(bytes) => match serde_json::from_slice(bytes) {
                Ok(mut written) if matches!(shape, Shape::Dynamic | Shape::Unknown) => {
                    self.type_of_dynamic(&mut written);
                    *bytes = written.to_string().into_bytes();
                }
                _ => *bytes = self.stand_ins.of(bytes).into_bytes(),
            },
            _ => *value = self.text(&String::from_utf8_lossy(value.as_slice().unwrap_or_default()), secret).into(),
        }
    }

    fn number(&mut self, value: &mut Value) {
        let digits = value.as_str().map_or_else(|| value.to_string(), String::from);
        // Clearing every 0 and 1 from prose would hide nothing.
        if digits.len() > 3 {
            self.stand_ins.hide(&digits);
        }
        *value = 0.into();
    }

    fn member(&mut self, key: &mut Value, member: &mut Value, shape: &Shape, path: &str, secret: bool) {
        let name = key.as_str().unwrap_or_default().to_owned();
        let (inner, is_marked) = shape.child(Some(&name));
        if !matches!(shape, Shape::Object(attributes) if attributes.contains_key(&name)) {
            *key = self.stand_ins.hide(&name).into();
            return self.value(member, inner, path, secret);
        }
        let path = format!("{path}.{name}");
        if !self.kept.keeps_attribute(&path, member) {
            self.value(member, inner, &path, secret || is_marked);
        }
    }

    /// A dynamic value's type repeats its keys, and must go on matching it.
    fn type_of_dynamic(&mut self, written: &mut Json) {
        const WORDS: [&str; 9] = ["string", "number", "bool", "dynamic", "list", "set", "map", "object", "tuple"];
        match written {
            Json::String(word) if !WORDS.contains(&word.as_str()) => *word = self.stand_ins.hide(word),
            Json::Array(items) => items.iter_mut().for_each(|item| self.type_of_dynamic(item)),
            Json::Object(members) => {
                for (key, mut member) in std::mem::take(members) {
                    self.type_of_dynamic(&mut member);
                    members.insert(self.stand_ins.hide(&key), member);
                }
            }
            _ => {}
        }
    }

    /// Folders hold the names of users and projects.
    pub fn learn_places(&mut self, run: &Run) {
        let home = std::env::home_dir().unwrap_or_default();
        let mut folders = vec![home.to_str().unwrap_or_default(), &run.start.directory];
        folders.extend(run.commands.iter().map(|command| command.start.directory.as_str()));
        for binary in run.launches.iter().filter_map(|launch| launch.start.binary.as_ref()) {
            let (folder, _name) = binary.rsplit_once('/').unwrap_or_default();
            folders.push(folder);
        }
        for folder in folders.into_iter().filter(|folder| folder.len() > 1) {
            self.stand_ins.hide(folder);
        }
    }

    /// Once the values are known, so that one search of the long ones serves all of the run's messages.
    pub fn prepare_for_prose(&mut self, run: &Run) {
        let diagnostics = run.calls.iter().flat_map(|call| call.diagnostics());
        let diagnostics = diagnostics.flat_map(|each| [&each.summary, &each.detail]);
        let statuses = run.calls.iter().filter_map(|call| call.end.as_ref()?.grpc_message.as_ref());
        let api_errors = run.api().filter_map(|request| request.end.as_ref()?.error.as_ref());
        for prose in diagnostics.chain(statuses).chain(api_errors) {
            self.stand_ins.prepare_for(prose);
            self.journals_words.extend(words(prose).map(String::from));
        }
        for crash in run.launches.iter().filter_map(|launch| launch.crash.as_ref()) {
            self.stand_ins.prepare_for(crash);
        }
    }

    pub fn event(&mut self, event: &mut Event) {
        redact_event::redact(event, &mut self.stand_ins);
    }
}

fn is_between_words(character: char) -> bool {
    !character.is_alphanumeric()
}

#[cfg(test)]
mod tests {
    use protocol::schema::testing::shape;
    use serde_json::json;

    use super::*;

    #[test]
    fn only_names_structure_plain_numbers_and_what_is_asked_for_stay() {
        let shape = shape(json!({
            "name": "string", "tags": ["map", "string"], "any": "dynamic", "n": "number", "secret_pin": "number",
            "region": "string", "later": "string",
        }));
        let mut value = value::from_json(&json!({
            "name": "SECRET", "tags": { "SECRET-key": "SECRET" }, "n": 7, "secret_pin": 4321, "region": "eu",
            "SECRET-old": 4321,
        }));
        let dynamic = Value::Array(vec![
            Value::Binary(br#"["object",{"SECRET-key":"string"}]"#.to_vec()),
            value::from_json(&json!({ "SECRET-key": "SECRET" })),
        ]);
        let Value::Map(members) = &mut value else { unreachable!() };
        members.extend([("any".into(), dynamic), ("later".into(), Value::Ext(12, b"SECRET".to_vec()))]);

        let keep = ["region".to_owned()];
        let mut part = MessageField { label: "config".into(), kind: FieldKind::Value, value, shape };
        let mut redactor = Redactor::new(&keep, None);
        redactor.part(Some("t"), &mut part);
        assert!(!String::from_utf8_lossy(&value::encode(&part.value)).contains("SECRET"));
        assert!(!value::to_json(&part.value).to_string().contains("4321"));
        let json = value::to_json(&part.value);
        let key = redactor.stand_ins.of(b"SECRET-key");
        assert_eq!((&json["tags"][&key], &json["any"][1][&key]), (&json["name"], &json["name"]));
        assert_eq!(json!([json["n"], json["secret_pin"], json["region"]]), json!([7, 0, "eu"]));
        assert!(
            part.value["later"].is_ext()
                && String::from_utf8_lossy(part.value["any"][0].as_slice().unwrap()).contains(&key)
        );
        let mut prose = MessageField {
            kind: FieldKind::Prose,
            value: "Get https://h.test/a?token=FROM-ENVIRONMENT".into(),
            ..part
        };
        redactor.journals_words.extend(words("Get https://h.test/a?token=***").map(String::from));
        redactor.part(None, &mut prose);
        assert_eq!(prose.value.as_str(), Some("Get https://h.test/a?token=***"));
        assert_eq!(redactor.kept.paths(), ["t.region"]);
    }

    #[test]
    fn an_identity_keeps_its_names_and_no_value() {
        let value = value::from_json(&json!({ "name": "SECRET", "account_id": 4321 }));
        let mut part =
            MessageField { label: "planned_identity".into(), kind: FieldKind::Value, value, shape: Shape::Unknown };
        let mut redactor = Redactor::new(&[], None);
        redactor.part(Some("t"), &mut part);
        assert_eq!(value::to_json(&part.value), json!({ "name": redactor.stand_ins.of(b"SECRET"), "account_id": 0 }));
    }
}
