//! Decides what in a value or an event may leave the machine.

use std::collections::BTreeSet;

use facts::event::Event;
use facts::protocol::message::{Kind, Part};
use facts::protocol::schema::Shape;
use facts::protocol::summary::LONGEST_DETAIL;
use facts::protocol::value::{self, Value};
use facts::text;
use os::files;
use serde_json::Value as Json;
use wildmatch::WildMatch;

use super::source_paths::without_folders;
use super::stand_ins::StandIns;
use crate::model::Run;

pub struct Redactor<'a> {
    keep: &'a [String],
    /// Each pattern of `keep` with an attribute that it matched.
    kept: BTreeSet<(&'a str, String)>,
    stand_ins: StandIns,
}

impl<'a> Redactor<'a> {
    pub fn new(keep: &'a [String]) -> Self {
        Self { keep, kept: BTreeSet::new(), stand_ins: StandIns::default() }
    }

    pub fn kept(&self) -> Vec<String> {
        BTreeSet::from_iter(self.kept.iter().map(|(_, path)| path.clone())).into_iter().collect()
    }

    pub fn unused_keep(&self) -> Option<&str> {
        self.keep.iter().map(String::as_str).find(|pattern| !self.kept.iter().any(|(used, _)| used == pattern))
    }

    pub fn part(&mut self, type_name: Option<&str>, part: &mut Part) {
        match part.kind {
            Kind::Name | Kind::Flag => {}
            Kind::Prose => {
                // Masked and cut as the journal's copy is, which is the one that reports show.
                let shown = text::for_journal(part.value.as_str().unwrap_or_default(), LONGEST_DETAIL);
                part.value = self.stand_ins.clear(&without_folders(&shown)).into();
            }
            Kind::Value => self.value(&mut part.value, &part.shape, type_name.unwrap_or("provider"), false),
            // Most blobs are JSON, and a provider gives up on one that no longer is.
            Kind::Blob => {
                let bytes = part.value.as_slice().unwrap_or_default();
                part.value =
                    Value::Binary(match serde_json::from_slice::<Json>(bytes).map(|json| value::from_json(&json)) {
                        Ok(mut json) => {
                            self.value(&mut json, &Shape::Unknown, "", true);
                            format!(
                                "{:width$}",
                                value::to_json(&json).to_string(),
                                width = bytes.len().min(usize::from(u16::MAX))
                            )
                            .into_bytes()
                        }
                        Err(_) => self.stand_ins.of(bytes).into_bytes(),
                    });
            }
        }
    }

    /// `path` is the type's name and the attributes' names, without indexes and keys.
    fn value(&mut self, value: &mut Value, shape: &Shape, path: &str, secret: bool) {
        match value {
            Value::Nil | Value::Boolean(_) => {}
            // A refined unknown can hold the start of a string.
            Value::Ext(..) => *value = Value::Ext(0, vec![0]),
            Value::Integer(_) | Value::F32(_) | Value::F64(_) | Value::String(_)
                if *shape == Shape::Number || !value.is_str() && value.is_number() =>
            {
                if secret || *shape == Shape::Unknown {
                    // Clearing every 0 and 1 from prose would hide nothing.
                    let digits = value.as_str().map_or_else(|| value.to_string(), String::from);
                    (digits.len() > 3).then(|| self.stand_ins.hide(&digits));
                    *value = 0.into();
                }
            }
            Value::Array(items) => {
                items.iter_mut().for_each(|item| self.value(item, shape.child(None).0, path, secret))
            }
            Value::Map(members) => {
                members.iter_mut().for_each(|(key, member)| self.member(key, member, shape, path, secret))
            }
            Value::Binary(bytes) => match serde_json::from_slice(bytes) {
                Ok(mut written) if matches!(shape, Shape::Dynamic | Shape::Unknown) => {
                    self.type_of_dynamic(&mut written);
                    *bytes = written.to_string().into_bytes();
                }
                _ => *bytes = self.stand_ins.of(bytes).into_bytes(),
            },
            _ => *value = self.stand_ins.hide(&String::from_utf8_lossy(value.as_slice().unwrap_or_default())).into(),
        }
    }

    fn member(&mut self, key: &mut Value, member: &mut Value, shape: &Shape, path: &str, secret: bool) {
        let name = key.as_str().unwrap_or_default().to_owned();
        let (inner, is_marked) = shape.child(Some(&name));
        if !matches!(shape, Shape::Object(attributes) if attributes.contains_key(&name)) {
            *key = self.stand_ins.hide(&name).into();
            return self.value(member, inner, path, secret);
        }
        let path = format!("{path}.{name}");
        let is_meant = |pattern: &&String| {
            [&*path, path.split_once('.').map_or("", |(_, rest)| rest)]
                .iter()
                .any(|name| WildMatch::new(pattern).matches(name))
        };
        match self.keep.iter().find(is_meant) {
            Some(pattern) => drop(self.kept.insert((pattern, path))),
            None => self.value(member, inner, &path, secret || is_marked),
        }
    }

    /// A dynamic value's type repeats its keys, and must go on matching it.
    fn type_of_dynamic(&mut self, written: &mut Json) {
        const WORDS: [&str; 9] = ["string", "number", "bool", "dynamic", "list", "set", "map", "object", "tuple"];
        match written {
            Json::String(word) if !WORDS.contains(&word.as_str()) => *word = self.stand_ins.hide(word),
            Json::Array(items) => items.iter_mut().for_each(|item| self.type_of_dynamic(item)),
            Json::Object(members) => {
                members.values_mut().for_each(|member| self.type_of_dynamic(member));
                *members = std::mem::take(members)
                    .into_iter()
                    .map(|(key, member)| (self.stand_ins.hide(&key), member))
                    .collect();
            }
            _ => {}
        }
    }

    /// Folders hold the names of users and projects.
    pub fn learn_places(&mut self, run: &Run) {
        let folders = run.launches.iter().filter_map(|launch| Some(launch.start.binary.as_ref()?.rsplit_once('/')?.0));
        let home = std::env::home_dir().unwrap_or_default();
        for folder in folders
            .chain(home.to_str())
            .chain(run.commands.iter().map(|command| &*command.start.directory))
            .chain([&*run.start.directory])
            .filter(|folder| folder.len() > 1)
        {
            self.stand_ins.hide(folder);
        }
    }

    /// Once the values are known, so that one search of the long ones serves all of the run's messages.
    pub fn foresee_prose(&mut self, run: &Run) {
        let diagnostics =
            run.calls.iter().flat_map(|call| call.diagnostics()).flat_map(|each| [&each.summary, &each.detail]);
        let statuses = run.calls.iter().filter_map(|call| call.end.as_ref()?.grpc_message.as_ref());
        let api_errors = run.api().filter_map(|request| request.end.as_ref()?.error.as_ref());
        let crashes = run.launches.iter().filter_map(|launch| launch.crash.as_ref()).flat_map(|crash| crash.lines());
        diagnostics
            .chain(statuses)
            .chain(api_errors)
            .map(String::as_str)
            .chain(crashes)
            .for_each(|prose| self.stand_ins.foresee(prose));
    }

    /// Every kind of event is listed, so that a new one must be thought about.
    pub fn event(&mut self, event: &mut Event) {
        let stand_ins = &mut self.stand_ins;
        let mut clear = |text: &mut String| *text = stand_ins.clear(&without_folders(text));

        match event {
            Event::RunStarted(start) => {
                (start.command, start.directory, start.watched) =
                    (without_paths(&start.command), "(withheld)".into(), None)
            }
            Event::CommandStarted(start) => {
                (start.line, start.directory) =
                    (without_paths(&start.line), self.stand_ins.of(start.directory.as_bytes()))
            }
            Event::LaunchStarted(start) => {
                start.binary = start.binary.as_ref().map(|path| files::name(path.as_ref()).to_owned())
            }
            Event::Progress(line) => line.address = self.without_keys(&line.address),
            Event::CallEnded(end) => {
                end.grpc_message.iter_mut().for_each(&mut clear);
                end.diagnostics.iter_mut().flat_map(|each| [&mut each.summary, &mut each.detail]).for_each(clear);
            }
            Event::Crash { text } => *text = self.crash(&without_folders(text)),
            Event::ApiStarted(start) => {
                let segments = |path: &String| {
                    path.split('/').map(|segment| self.stand_ins.of(segment.as_bytes())).collect::<Vec<_>>().join("/")
                };
                start.path = start.path.as_ref().map(segments);
            }
            Event::ApiEnded(end) => end.error.iter_mut().for_each(clear),
            Event::StartFailed(failure) => clear(&mut failure.message),
            Event::Untraced { reason }
            | Event::NotKept { reason }
            | Event::Unchecked { reason }
            | Event::ConnectionFailed { reason, .. }
            | Event::InterceptionRejected { reason, .. } => clear(reason),
            Event::Prompt { .. }
            | Event::LeftRunning
            | Event::Limits(_)
            | Event::Sample(_)
            | Event::OomKills { .. }
            | Event::Spawned { .. }
            | Event::Handshake { .. }
            | Event::StoodIn { .. }
            | Event::Cached { .. }
            | Event::ApiServed { .. }
            | Event::CallStarted { .. }
            | Event::CallDescribed { .. }
            | Event::FaultInjected { .. }
            | Event::ProviderExited(_)
            | Event::Lost { .. }
            | Event::Ended { .. } => {}
        }
    }

    /// A `for_each` key is the key of a free-form map.
    fn without_keys(&mut self, address: &str) -> String {
        let (mut cleared, mut rest) = (String::new(), address);
        while let Some((before, quoted)) = rest.split_once("[\"") {
            let mut escaped = false;
            let closes = |character| {
                let closes = !escaped && character == '"';
                escaped = !escaped && character == '\\';
                closes
            };
            let end = quoted.find(closes).unwrap_or(quoted.len());
            cleared.extend([before, "[\"", &self.stand_ins.of(&quoted.as_bytes()[..end])]);
            rest = &quoted[end..];
        }
        cleared + rest
    }

    /// Frames hold only names from the provider's source, which a value such as "main" would garble.
    fn crash(&mut self, text: &str) -> String {
        let lines: Vec<_> = text.lines().collect();
        let is_place = |line: &str| line.starts_with('\t') && (line.contains(".go:") || line.contains(".s:"));
        let is_frame = |index: usize| {
            is_place(lines[index])
                || lines.get(index + 1).is_some_and(|next| is_place(next))
                || lines[index].starts_with("goroutine ")
        };
        let cleared = lines
            .iter()
            .enumerate()
            .map(|(index, line)| if is_frame(index) { (*line).to_owned() } else { self.stand_ins.clear(line) });
        cleared.collect::<Vec<_>>().join("\n")
    }
}

/// A command line has its paths quoted as a shell would.
fn without_paths(line: &str) -> String {
    let (mut is_quoted, mut last) = (false, ' ');
    let words = line.split(|character| {
        is_quoted ^= character == '\'' && (is_quoted || last != '\\');
        last = character;
        character == ' ' && !is_quoted
    });
    words.filter(|word| !word.starts_with("-chdir=") && !word.starts_with("-out=")).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use facts::protocol::schema::testing::shape;

    #[test]
    fn a_command_line_loses_its_paths_whole() {
        assert_eq!(without_paths(r"tofu -chdir='bob'\''s own app' plan -out=a -json"), "tofu plan -json");
    }

    #[test]
    fn only_names_structure_plain_numbers_and_what_is_asked_for_stay() {
        let shape = shape(
            json!({ "name": "string", "tags": ["map", "string"], "any": "dynamic", "n": "number", "secret_pin": "number", "region": "string", "later": "string" }),
        );
        let mut value = value::from_json(
            &json!({ "name": "SECRET", "tags": { "SECRET-key": "SECRET" }, "n": 7, "secret_pin": 4321, "region": "eu", "SECRET-old": 4321 }),
        );
        let dynamic = Value::Array(vec![
            Value::Binary(br#"["object",{"SECRET-key":"string"}]"#.to_vec()),
            value::from_json(&json!({ "SECRET-key": "SECRET" })),
        ]);
        let Value::Map(members) = &mut value else { unreachable!() };
        members.extend([("any".into(), dynamic), ("later".into(), Value::Ext(12, b"SECRET".to_vec()))]);

        let (keep, mut part) =
            (["region".to_owned()], Part { label: "config".into(), kind: Kind::Value, value, shape });
        let mut redactor = Redactor::new(&keep);
        redactor.part(Some("t"), &mut part);
        assert!(!String::from_utf8_lossy(&value::encode(&part.value)).contains("SECRET"));
        assert!(!value::to_json(&part.value).to_string().contains("4321"));
        let (json, key) = (value::to_json(&part.value), redactor.stand_ins.of(b"SECRET-key"));
        assert_eq!((&json["tags"][&key], &json["any"][1][&key]), (&json["name"], &json["name"]));
        assert_eq!(json!([json["n"], json["secret_pin"], json["region"]]), json!([7, 0, "eu"]));
        assert!(
            part.value["later"].is_ext()
                && String::from_utf8_lossy(part.value["any"][0].as_slice().unwrap()).contains(&key)
        );
        let mut prose = Part { kind: Kind::Prose, value: "Get https://h.test/a?token=FROM-ENVIRONMENT".into(), ..part };
        redactor.part(None, &mut prose);
        assert_eq!(prose.value.as_str(), Some("Get https://h.test/a?token=***"));
        assert_eq!(redactor.kept(), ["t.region"]);
        assert!(!redactor.without_keys(r#"module.m["SECRET\"]SECRET"].a.b["SECRET"]"#).contains("SECRET"));
    }
}
