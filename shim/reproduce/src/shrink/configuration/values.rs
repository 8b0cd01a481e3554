//! Values in Terraform's language, with variables in place of those that are secret.

use std::sync::LazyLock;

use protocol::schema::Shape;
use protocol::value::{self, Value};
use regex_lite::{Captures, Regex};
use text::{is_unprintable, pattern};

use super::secrets::{LONGEST_WRITTEN_FILLER, Secrets, is_filler};
use crate::shrink::place::Place;

const UNKNOWN: &str = "jsondecode(terraform_data.unknown.id)";

pub struct Writer {
    secrets: Secrets,
    /// Each name with its declaration.
    variables: Vec<(String, String)>,
    has_unknown: bool,
}

impl Writer {
    pub fn new(secrets: Secrets) -> Self {
        Self { secrets, variables: Vec::new(), has_unknown: false }
    }

    /// A path has the keys of maps, which are values.
    pub fn without_hidden_keys(&self, text: &str) -> String {
        static KEY: LazyLock<Regex> = LazyLock::new(|| pattern(r#"\[("(?:[^"\\]|\\.)*")\]"#));
        let shown = KEY.replace_all(text, |found: &Captures| {
            let key: String = serde_json::from_str(&found[1]).unwrap_or_default();
            if self.secrets.may_write(&key) { found[0].to_owned() } else { "[(sensitive)]".to_owned() }
        });
        shown.into_owned()
    }

    pub fn variable_names(&self) -> Vec<String> {
        self.variables.iter().map(|(name, _)| name.clone()).collect()
    }

    /// Of what the values so far refer to.
    pub fn declarations(&self) -> Vec<String> {
        let mut all: Vec<_> = self.variables.iter().map(|(_, declaration)| declaration.clone()).collect();
        if self.has_unknown {
            all.push(
                "# Gives a value that is not known during the plan.\nresource \"terraform_data\" \"unknown\" {}\n"
                    .into(),
            );
        }
        all
    }

    /// The lines within a block's braces.
    pub fn body(&mut self, block: &Place, root: &Value, depth: usize) -> String {
        let indent = "  ".repeat(depth);
        let (blocks, attributes): (Vec<_>, Vec<_>) = block.children(root).into_iter().partition(Place::is_block);
        let width = attributes.iter().map(|attribute| attribute.name().len()).max().unwrap_or_default();
        let mut lines = String::new();
        for attribute in &attributes {
            lines += &format!("{indent}{:width$} = {}\n", attribute.name(), self.expression(attribute, root));
        }
        for nested in &blocks {
            let elements = if nested.is_collection() { nested.children(root) } else { vec![nested.clone()] };
            for (position, element) in elements.into_iter().enumerate() {
                let has_label = matches!(nested.shape, Shape::Map(_));
                let label = match has_label {
                    true if self.secrets.may_write(element.name()) => format!(" {}", quoted(element.name())),
                    // A label cannot be a variable.
                    true => format!(" \"hidden_{position}\""),
                    false => String::new(),
                };
                let body = self.body(&element, root, depth + 1);
                lines += &format!("{indent}{}{label} {{\n{body}{indent}}}\n", nested.name());
            }
        }
        lines
    }

    fn expression(&mut self, place: &Place, root: &Value) -> String {
        match place.get(root) {
            Value::Nil => "null".to_owned(),
            Value::Ext(..) => {
                self.has_unknown = true;
                UNKNOWN.to_owned()
            }
            _ if self.secrets.include(place, root) => self.variable(&place.path, place.get(root).as_str()),
            Value::String(text) => self.string(&place.path, text.as_str().unwrap_or_default()),
            Value::Array(_) => {
                let items: Vec<_> = place.children(root).iter().map(|item| self.expression(item, root)).collect();
                format!("[{}]", items.join(", "))
            }
            Value::Map(_) => self.object(place, root),
            other => value::to_json(other).to_string(),
        }
    }

    fn object(&mut self, place: &Place, root: &Value) -> String {
        let mut members = Vec::new();
        let set = place.children(root);
        for member in &set {
            members.push(format!("{} = {}", quoted(member.name()), self.expression(member, root)));
        }
        // An object's type asks for each of its attributes.
        if let Shape::Object(attributes) = place.shape {
            let unset = attributes.keys().filter(|&name| !set.iter().any(|member| member.name() == name));
            members.extend(unset.map(|name| format!("{} = null", quoted(name))));
        }
        format!("{{ {} }}", members.join(", "))
    }

    /// A JSON document is written out around its secrets.
    fn string(&mut self, path: &str, text: &str) -> String {
        let mut written = String::new();
        let mut done = 0;
        for secret in self.secrets.within(text) {
            let variable = self.variable(&format!("{path}.{}", secret.name), Some(&text[secret.place.clone()]));
            written += &format!("{}${{{variable}}}", template(&text[done..secret.place.start]));
            done = secret.place.end;
        }
        if done == 0 { quoted(text) } else { format!("\"{written}{}\"", template(&text[done..])) }
    }

    /// `text` is absent for a value of another type.
    fn variable(&mut self, path: &str, text: Option<&str>) -> String {
        let path = self.without_hidden_keys(path);
        let words = path.split(|character: char| !character.is_ascii_alphanumeric());
        let mut name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_").to_lowercase();
        let is_reserved = ["source", "version", "providers", "count", "lifecycle", "locals"].contains(&name.as_str());
        if is_reserved || self.variables.iter().any(|(taken, _)| *taken == name) {
            name = format!("{name}_{}", self.variables.len() + 1);
        }
        let (kind, description) = match text {
            Some(text) => ("string", format!("{path}, of {} bytes", text.len())),
            None => ("any", path),
        };
        let settings =
            format!("  description = {}\n  type        = {kind}\n  sensitive   = true\n", quoted(&description));
        self.variables.push((name.clone(), format!("variable \"{name}\" {{\n{settings}}}\n")));
        format!("var.{name}")
    }
}

/// A string that Terraform reads back unchanged.
pub fn quoted(text: &str) -> String {
    let is_all_filler = text.len() > LONGEST_WRITTEN_FILLER && is_filler(text);
    if is_all_filler { filler(text.len()) } else { format!("\"{}\"", template(text)) }
}

/// What goes between the quotes.
fn template(text: &str) -> String {
    let long_filler = "x".repeat(LONGEST_WRITTEN_FILLER + 1);
    let mut written = String::new();
    let mut rest = text;
    while let Some(start) = rest.find(&long_filler) {
        let after = rest[start..].trim_start_matches('x');
        written += &format!("{}${{{}}}", escaped(&rest[..start]), filler(rest.len() - start - after.len()));
        rest = after;
    }
    written + &escaped(rest)
}

fn filler(length: usize) -> String {
    format!(r#"replace(format("%{length}s", ""), " ", "x")"#)
}

fn escaped(text: &str) -> String {
    let mut written = String::new();
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        let may_begin_template =
            matches!(character, '$' | '%') && matches!(characters.peek(), None | Some('{' | '$' | '%'));
        match character {
            '"' | '\\' | '\n' | '\r' | '\t' => written.extend(character.escape_default()),
            _ if may_begin_template || is_unprintable(character) => {
                written += &format!("\\u{:04x}", u32::from(character))
            }
            _ => written.push(character),
        }
    }
    written
}

#[cfg(test)]
mod tests {
    use protocol::schema::testing::shape;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_is_a_variable_whether_the_schema_marks_it_or_not() {
        let shape = shape(json!({
            "secret_map": ["map", "string"], "access_key": "string", "headers": ["map", "string"], "url": "string",
            "secret_filler": "string", "name": "string",
        }));
        let value = value::from_json(&json!({
            "secret_map": { "HIDDEN": "HIDDEN" }, "access_key": "HIDDEN", "url": "https://a.test/?X-Signature=HIDDEN",
            "headers": { "Authorization": "HIDDEN", "Accept": "a/b", "X-Team": "a HIDDEN7", "X-Auth-Key": "HIDDEN" },
            "secret_filler": "x".repeat(99), "name": r#"{"id": "a", "password": "HIDDEN"}"#,
        }));
        let keys = ["Authorization", "Accept", "X-Team", "X-Auth-Key"];
        let literals = value::strings(&value).chain(keys).map(String::from).collect();
        let mut writer = Writer::new(Secrets { texts: ["HIDDEN7".to_owned()].into(), literals, ..Secrets::default() });
        let text = writer.body(&Place::root(&shape), &value, 0) + &writer.declarations().concat();
        assert!(!text.contains("HIDDEN") && text.contains(r#""Accept" = "a/b""#) && text.contains("%99s"), "{text}");
        assert!(text.contains(r#""{\"id\": \"a\", \"password\": \"${var.name_password}\"}""#), "{text}");
        let mut names = writer.variable_names();
        names.sort();
        assert_eq!(
            names,
            [
                "access_key",
                "headers_authorization",
                "headers_x_auth_key",
                "headers_x_team",
                "name_password",
                "secret_map",
                "url"
            ]
        );
    }

    #[test]
    fn whatever_the_block_does_not_spell_out_is_a_variable() {
        let shape = shape(json!({
            "plain": "string", "made": "string", "cut": "string", "pin": "number", "port": "number", "on": "bool",
            "tags": ["map", "string"], "document": "string", "keyed": "string",
        }));
        let value = value::from_json(&json!({
            "plain": "a literal", "made": "a literal HIDDEN", "cut": "a lit", "pin": 4711, "port": -1, "on": true,
            "tags": { "HIDDEN": "a literal" }, "document": r#"{"k": ["HIDDEN", 4711, "xx", 1]}"#,
            "keyed": r#"{"HIDDEN": 1}"#,
        }));
        let literals = ["a literal", "1", "k"].map(String::from).into();
        let mut writer = Writer::new(Secrets { literals, recorded: ["a literal".into()].into(), ..Secrets::default() });
        let text = writer.body(&Place::root(&shape), &value, 0) + &writer.declarations().concat();
        assert!(!text.contains("HIDDEN") && !text.contains("4711") && !text.contains("= true\npin"), "{text}");
        let mut names = writer.variable_names();
        names.sort();
        assert_eq!(names, ["document_k", "document_k_2", "keyed", "made", "on", "pin", "tags"]);
        assert_eq!(writer.without_hidden_keys(r#"`a["k"].b["H\"I"]`"#), r#"`a["k"].b[(sensitive)]`"#);
    }
}
