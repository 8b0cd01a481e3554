//! The text that a configuration marks as sensitive. A provider gets it with no such mark.

use std::collections::HashSet;
use std::path::Path;

use facts::protocol::value;
use hcl_edit::expr::{Expression, FuncCall};
use hcl_edit::structure::{Block, Body};
use hcl_edit::visit::{self, Visit};
use hcl_edit::{Decorated, Spanned};
use os::files;
use serde_json::Value as Json;

use super::{StartingPoint, within};
use crate::terraform::parse_hcl2;

pub struct Sensitive {
    /// The strings in the values of sensitive variables, and those that are written within `sensitive(…)`.
    pub texts: Vec<String>,
    /// Present if the value of a sensitive variable is not known. Only these strings, which are written out, are safe.
    pub only_public: Option<HashSet<String>>,
}

/// A saved plan brings values of its own.
pub fn find(start: &StartingPoint, unpacked: &Path, applies_saved_plan: bool) -> Sensitive {
    let place = |path: &str| within(unpacked, &start.directory.join(path));
    let mut found = Found::default();
    for folder in ["."].into_iter().chain(start.module_folders()) {
        for path in files::entries(&place(folder)) {
            let name = files::name(&path).trim_end_matches(".json");
            if [".tf", ".tofu", ".tfvars"].iter().any(|ending| name.ends_with(ending)) {
                found.add_file(&path);
            }
        }
    }
    for (option, value) in &start.options {
        match value.split_once('=') {
            _ if option == "var-file" => found.add_file(&place(value)),
            Some((name, value)) => found.add_given(name, value),
            None => {}
        }
    }
    for (name, value) in &start.variables {
        found.add_given(name.trim_start_matches("TF_VAR_"), value);
    }
    let Found { sensitive_names, assignments, marked, written } = found;
    let is_known = |name: &String| !applies_saved_plan && assignments.iter().any(|(assigned, _)| assigned == name);
    let only_public = (!sensitive_names.iter().all(is_known)).then_some(written);
    let assigned = assignments.into_iter().filter(|(name, _)| sensitive_names.contains(name));
    Sensitive { texts: assigned.flat_map(|(_, texts)| texts).chain(marked).collect(), only_public }
}

#[derive(Default)]
struct Found {
    /// Of variables, in any module.
    sensitive_names: HashSet<String>,
    /// A variable's name, and the strings in a value that it may have.
    assignments: Vec<(String, Vec<String>)>,
    marked: Vec<String>,
    written: HashSet<String>,
}

impl Found {
    fn add_file(&mut self, path: &Path) {
        let text = files::read_text(path).unwrap_or_default();
        if let Ok(json) = serde_json::from_str(&text) {
            self.add_json(&json);
        } else if let Ok(body) = parse_hcl2(path, &text) {
            self.add_assignments(&body);
            self.visit_body(&body);
        }
    }

    /// The value is text, or for a variable of another type an expression.
    fn add_given(&mut self, name: &str, value: &str) {
        self.assignments.push((name.to_owned(), vec![value.to_owned()]));
        if let Ok(body) = parse_hcl2(Path::new(name), &format!("{name} = {value}")) {
            self.add_assignments(&body);
        }
    }

    fn add_assignments(&mut self, body: &Body) {
        let assignments = body.attributes().map(|it| (it.key.as_str().to_owned(), strings_in(&it.value)));
        self.assignments.extend(assignments);
    }

    fn add_json(&mut self, file: &Json) {
        for (name, value) in file.as_object().into_iter().flatten() {
            self.assignments.push((name.clone(), strings_in_json(value)));
        }
        for (name, declaration) in file["variable"].as_object().into_iter().flatten() {
            self.assignments.extend(declaration.get("default").map(|value| (name.clone(), strings_in_json(value))));
            if declaration["sensitive"] == true {
                self.sensitive_names.insert(name.clone());
            }
        }
    }
}

impl Visit for Found {
    fn visit_block(&mut self, block: &Block) {
        let argument = |name| block.body.get_attribute(name).map(|attribute| &attribute.value);
        match (block.ident.as_str(), block.labels.first()) {
            ("variable", Some(name)) => {
                self.assignments.extend(argument("default").map(|value| (name.as_str().into(), strings_in(value))));
                if ["sensitive", "ephemeral"].iter().any(|&it| argument(it).and_then(Expression::as_bool) == Some(true))
                {
                    self.sensitive_names.insert(name.as_str().to_owned());
                }
            }
            ("module", _) => self.add_assignments(&block.body),
            _ => {}
        }
        visit::visit_block(self, block);
    }

    fn visit_string(&mut self, text: &Decorated<String>) {
        self.written.insert(text.as_str().to_owned());
    }

    fn visit_func_call(&mut self, call: &FuncCall) {
        if call.name.name.as_str() == "sensitive" {
            self.marked.extend(call.args.iter().flat_map(strings_in));
        }
        visit::visit_func_call(self, call);
    }
}

fn strings_in(expression: &Expression) -> Vec<String> {
    struct Strings(Vec<String>);
    impl Visit for Strings {
        fn visit_string(&mut self, text: &Decorated<String>) {
            self.0.push(text.as_str().to_owned());
        }

        fn visit_literal(&mut self, text: &Spanned<String>) {
            self.0.push(text.trim().to_owned());
        }
    }
    let mut strings = Strings(Vec::new());
    strings.visit_expr(expression);
    strings.0
}

fn strings_in_json(json: &Json) -> Vec<String> {
    value::strings(&value::from_json(json)).map(String::from).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_sensitive_variable_is_found_wherever_it_gets_its_value() {
        let unpacked = tempfile::tempdir().unwrap();
        let directory = within(unpacked.path(), Path::new("/work"));
        std::fs::create_dir_all(directory.join("child")).unwrap();
        let configuration = r#"
            variable "secret" {
              sensitive = true
              default   = "default"
            }
            variable "plain" { default = "PLAIN" }
            module "child" { inner = "argument" }
            locals { a = upper(sensitive("marked")) }"#;
        for (name, text) in [
            ("main.tf", configuration),
            ("child/main.tf.json", r#"{"variable": {"inner": {"sensitive": true}}}"#),
            ("a.auto.tfvars.json", r#"{"secret": ["json"], "plain": "PLAIN"}"#),
            ("production", "secret = <<EOT\nfile\nEOT\nplain = \"PLAIN\"\n"),
        ] {
            std::fs::write(directory.join(name), text).unwrap();
        }
        let start = json!({
            "format": 1, "directory": "/work", "workspace": "default", "state": null,
            "variables": { "TF_VAR_secret": "environment", "TF_VAR_plain": "PLAIN" },
            "options": [["var", r#"secret=["option"]"#], ["var-file", "production"]],
            "module_manifest": { "Modules": [{ "Dir": "child" }] },
        });
        let start = serde_json::from_value(start).unwrap();
        assert!(find(&start, unpacked.path(), true).only_public.unwrap().contains("PLAIN"));
        let Sensitive { texts: mut found, only_public } = find(&start, unpacked.path(), false);
        assert!(only_public.is_none());
        found.sort();
        assert_eq!(found, [r#"["option"]"#, "argument", "default", "environment", "file", "json", "marked", "option"]);
    }
}
