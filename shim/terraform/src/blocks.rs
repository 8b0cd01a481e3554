//! A few facts about a configuration that neither the protocol nor the CLI's log shows.

use std::path::Path;

use hcl_edit::expr::Expression;
use hcl_edit::structure::Body;
use os::environment::variable;
use os::files;
use serde_json::{Map, Value as Json, json};

use crate::parsed::Parsed;
use crate::resource::Instance;
use crate::{modules, workdir};

/// Each file of each module in the form of the JSON syntax, with the module's key. It is null if it cannot be read.
pub struct Blocks(Vec<(String, Json)>);

impl Blocks {
    pub fn of_root(directory: &Path) -> Self {
        Self(files_of(directory).map(|file| (String::new(), file)).collect())
    }

    pub fn of_all_modules(directory: &Path) -> Self {
        let mut blocks = Self::of_root(directory);
        let installed = modules::installed(&workdir::data_folder(directory)).unwrap_or_default();
        for (key, folder) in installed.into_iter().filter(|(key, _)| !key.is_empty()) {
            blocks.0.extend(files_of(&directory.join(folder)).map(|file| (key.clone(), file)));
        }
        blocks
    }

    /// OpenTofu's `state pull` prints an encrypted state in clear, and gives no sign of it.
    pub fn encrypts_state(&self) -> bool {
        variable("TF_ENCRYPTION").is_some() || !self.at("", &["terraform", "encryption"]).is_empty()
    }

    pub fn is_ephemeral(&self, variable: &str) -> bool {
        self.at("", &["variable", variable, "ephemeral"]).iter().any(|value| **value != false && **value != "false")
    }

    pub fn may_move_objects(&self) -> bool {
        self.0.iter().any(|(_, file)| file.is_null() || !under(vec![file], "moved").is_empty())
    }

    /// False also if its block cannot be found.
    pub fn provisions_only_at_destroy(&self, instance: &Instance) -> bool {
        let path = ["resource", &instance.type_name, &instance.name, "provisioner"];
        let by_kind = self.at(&instance.module_key(), &path).into_iter().filter_map(Json::as_object);
        let provisioners: Vec<_> = by_kind.flat_map(Map::values).flat_map(each).collect();
        !provisioners.is_empty() && provisioners.iter().all(|provisioner| provisioner["when"] == "destroy")
    }

    fn at(&self, module: &str, path: &[&str]) -> Vec<&Json> {
        let files = self.0.iter().filter(|(key, _)| key == module).map(|(_, file)| file);
        path.iter().fold(files.collect(), |found, name| under(found, name))
    }
}

fn under<'a>(parents: Vec<&'a Json>, name: &str) -> Vec<&'a Json> {
    parents.into_iter().filter_map(|parent| parent.get(name)).flat_map(each).collect()
}

/// A block may be written alone, or in a list with others of its name.
fn each(json: &Json) -> &[Json] {
    json.as_array().map_or(std::slice::from_ref(json), Vec::as_slice)
}

fn files_of(folder: &Path) -> impl Iterator<Item = Json> + use<> {
    let is_configuration =
        |name: &str| matches!(name.trim_end_matches(".json").rsplit_once('.'), Some((_, "tf" | "tofu")));
    let paths = files::entries(folder).into_iter().filter(move |path| is_configuration(files::name(path)));
    paths.map(|path| match Parsed::of(&path) {
        Some(Parsed::Json(file)) => file,
        Some(Parsed::Native(body)) => as_json(&body),
        None => Json::Null,
    })
}

/// Of the arguments, it keeps only those that are a single word.
fn as_json(body: &Body) -> Json {
    let mut members = Map::new();
    for argument in body.attributes() {
        let word = match &argument.value {
            Expression::Bool(flag) => json!(*flag.value()),
            Expression::String(text) => json!(text.as_str()),
            Expression::Variable(name) => json!(name.as_str()),
            _ => Json::Null,
        };
        members.insert(argument.key.as_str().to_owned(), word);
    }
    for block in body.blocks() {
        let labelled =
            block.labels.iter().rev().fold(as_json(&block.body), |inner, label| json!({ label.as_str(): inner }));
        if let Json::Array(blocks) = members.entry(block.ident.as_str()).or_insert(json!([])) {
            blocks.push(labelled);
        }
    }
    Json::Object(members)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn either_syntax_says_the_same_and_a_word_in_a_text_says_nothing() {
        let native = r#"
            variable "token" { ephemeral = true }
            variable "name" { description = "ephemeral = true; moved {}" }
            resource "t" "late" {
              provisioner "local-exec" { when = destroy }
            }
            resource "t" "both" {
              provisioner "local-exec" { when = destroy }
              provisioner "local-exec" {}
            }"#;
        let (late, early) = (json!({ "local-exec": { "when": "destroy" } }), json!({ "local-exec": {} }));
        let written = json!({
            "variable": { "token": { "ephemeral": true }, "name": { "ephemeral": false } },
            "resource": { "t": { "late": { "provisioner": late }, "both": { "provisioner": [late, early] } } },
        });
        for (name, content) in [("main.tf", native.to_owned()), ("main.tf.json", written.to_string())] {
            let folder = tempfile::tempdir().unwrap();
            std::fs::write(folder.path().join(name), content).unwrap();
            let blocks = Blocks::of_all_modules(folder.path());
            assert_eq!(["token", "name"].map(|name| blocks.is_ephemeral(name)), [true, false]);
            let only_late = |address| blocks.provisions_only_at_destroy(&Instance::parse(address).unwrap());
            assert_eq!(["t.late[0]", "t.both", "t.gone"].map(only_late), [true, false, false]);
            assert!(!blocks.may_move_objects());
        }
    }
}
