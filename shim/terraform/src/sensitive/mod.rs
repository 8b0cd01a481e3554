//! The text that a configuration marks as sensitive, and the text that it spells out. A provider gets neither mark.

mod content;

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use content::{Content, ContentReader, alias_of, marks_its_argument, members};
use hcl_edit::expr::{Expression, FuncCall};
use hcl_edit::structure::{Block, Body};
use hcl_edit::visit::{self, Visit};
use hcl_edit::{Decorated, Formatted, Ident, Number, Spanned};
use journal::masking::{Declared, Secrecy};
use os::files;
use serde_json::Value as Json;

use super::parse_hcl2;
use super::parsed::Parsed;

/// Where a command's values come from.
#[derive(Default)]
pub struct Inputs {
    pub module_folders: Vec<PathBuf>,
    pub variable_files: Vec<PathBuf>,
    /// By `-var` or `TF_VAR_`: each variable's name with its value.
    pub given: Vec<(String, String)>,
}

impl Inputs {
    /// `options` are each `-var` and `-var-file`, and `place` says where a path of the command's is.
    pub fn new<'a>(
        module_folders: impl IntoIterator<Item = &'a Path>,
        options: &[(String, String)],
        environment: impl IntoIterator<Item = (String, String)>,
        place: impl Fn(&Path) -> PathBuf,
    ) -> Self {
        let folders: HashSet<_> = module_folders.into_iter().chain([Path::new(".")]).map(&place).collect();
        let mut inputs = Self { module_folders: folders.into_iter().collect(), ..Self::default() };
        for (option, value) in options {
            match value.split_once('=') {
                _ if option == "var-file" => inputs.variable_files.push(place(value.as_ref())),
                Some((name, value)) => inputs.given.push((name.to_owned(), value.to_owned())),
                None => {}
            }
        }
        for (name, value) in environment {
            inputs.given.extend(name.strip_prefix("TF_VAR_").map(|name| (name.to_owned(), value)));
        }
        inputs
    }
}

#[derive(Default)]
pub struct Sensitive {
    /// Of variables and locals, in any module, such as `var.password`.
    names: HashSet<String>,
    /// Those, and all that their expressions refer to, of which any part may end up in them.
    sources: BTreeSet<String>,
    definitions: Vec<Definition>,
    /// All other blocks, by their kind and labels, such as `data.http.a` or `provider.aws`.
    blocks: Vec<Definition>,
    /// The names of blocks and arguments, and the strings in all other blocks.
    written: HashSet<String>,
}

/// A value that a variable, a local or a sensitive output may have, or one that `sensitive(…)` is given.
#[derive(PartialEq)]
struct Definition {
    name: String,
    content: Content,
    /// It is in a module's own files, and not in a file of variables or on a command line.
    is_in_configuration: bool,
}

/// The name of the definitions that are sensitive by themselves.
const MARKED: &str = "sensitive";

impl Sensitive {
    pub fn read(inputs: &Inputs) -> Self {
        let mut found = Self { names: HashSet::from([MARKED.to_owned()]), ..Self::default() };
        for path in inputs.module_folders.iter().flat_map(|folder| files::entries(folder)) {
            match files::name(&path).trim_end_matches(".json").rsplit_once('.') {
                Some((_, "tf" | "tofu")) => found.add_configuration(&path),
                Some((_, "tfvars")) => found.add_variable_file(&path),
                _ => {}
            }
        }
        inputs.variable_files.iter().for_each(|path| found.add_variable_file(path));
        inputs.given.iter().for_each(|(name, value)| found.add_given(name, value));
        while let Some(alias) = found.next_alias() {
            found.names.insert(alias);
        }
        found.sources = found.with_all_behind(found.names.clone());
        found
    }

    /// These names, and those of the variables and locals from which their values are made.
    fn with_all_behind(&self, names: impl IntoIterator<Item = String>) -> BTreeSet<String> {
        let mut found = BTreeSet::new();
        let mut waiting = Vec::from_iter(names);
        while let Some(name) = waiting.pop() {
            if found.insert(name.clone()) {
                waiting.extend(self.named(&name).flat_map(|definition| definition.content.references.clone()));
            }
        }
        found
    }

    fn named(&self, name: &str) -> impl Iterator<Item = &Definition> {
        self.definitions.iter().chain(&self.blocks).filter(move |definition| definition.name == name)
    }

    /// What a block spells out, by itself or through variables and locals that feed no sensitive value. What reaches it
    /// through an output or another block is not among it. Of several blocks of one name, it is what all spell out.
    pub fn literals_of(&self, block: &str) -> HashSet<String> {
        let of_one = |own: &Definition| -> HashSet<String> {
            let names = self.with_all_behind(own.content.references.clone());
            let behind = names.difference(&self.sources).flat_map(|name| self.named(name));
            let contents = behind.chain([own]).filter(|it| it.is_in_configuration).map(|it| &it.content);
            contents.flat_map(|content| content.strings.iter().chain(&content.words)).cloned().collect()
        };
        self.named(block).map(of_one).reduce(|common, next| &common & &next).unwrap_or_default()
    }

    /// The first of the blocks of this name, or of their variables and locals, that says something which it did not say earlier.
    pub fn first_change(&self, earlier: &Self, block: &str) -> Option<String> {
        let is_new = |definition: &Definition| !earlier.named(&definition.name).any(|old| old == definition);
        self.with_all_behind([block.to_owned()]).into_iter().find(|name| self.named(name).any(is_new))
    }

    /// What is passed on as a sensitive value is one too.
    fn next_alias(&self) -> Option<String> {
        let mut aliases = self.sensitive().filter_map(|definition| definition.content.alias_of.as_ref());
        aliases.find(|alias| !self.names.contains(*alias)).cloned()
    }

    fn sensitive(&self) -> impl Iterator<Item = &Definition> {
        self.definitions.iter().filter(|definition| self.names.contains(&definition.name))
    }

    /// The strings in sensitive values, and in the expressions that make them.
    pub fn texts(&self) -> impl Iterator<Item = &String> {
        self.sensitive().flat_map(|definition| &definition.content.strings)
    }

    /// What the configuration spells out in places that are not sensitive.
    fn public(&self) -> impl Iterator<Item = &String> {
        let is_public = |it: &&Definition| it.is_in_configuration && !self.sources.contains(&it.name);
        self.definitions.iter().filter(is_public).flat_map(|it| &it.content.strings).chain(&self.written)
    }

    /// `is_what_runs` is false if the command may have another configuration, as with a saved plan.
    pub fn for_masking(&self, is_what_runs: bool) -> Declared {
        let mut declared = Declared::default();
        for Definition { name, content, is_in_configuration } in &self.definitions {
            let secrecy = match self.names.contains(name) && !content.is_computed {
                true => Secrecy::Secret,
                false if *is_in_configuration => continue,
                false => Secrecy::Unmarked,
            };
            content.strings.iter().for_each(|text| declared.values.add(name, text, secrecy));
        }
        if is_what_runs {
            self.public().for_each(|text| declared.public.add(text));
        }
        declared
    }

    fn define(&mut self, name: String, content: Content, is_in_configuration: bool) {
        self.definitions.push(Definition { name, content, is_in_configuration });
    }

    fn add_block(&mut self, name: String, content: Content) {
        self.blocks.push(Definition { name, content, is_in_configuration: true });
    }

    fn add_json_blocks(&mut self, kind: &str, label: &str, blocks: &Json) {
        if kind == "provider" {
            return self.add_block(format!("{kind}.{label}"), Content::of_json(blocks));
        }
        members(blocks)
            .for_each(|(name, block)| self.add_block(format!("{kind}.{label}.{name}"), Content::of_json(block)));
    }

    fn add_configuration(&mut self, path: &Path) {
        match Parsed::of(path) {
            Some(Parsed::Json(file)) => self.add_json_configuration(&file),
            Some(Parsed::Native(body)) => self.visit_body(&body),
            None => {}
        }
    }

    fn add_variable_file(&mut self, path: &Path) {
        match Parsed::of(path) {
            Some(Parsed::Json(file)) => {
                members(&file)
                    .for_each(|(name, value)| self.define(format!("var.{name}"), Content::of_json(value), false));
            }
            Some(Parsed::Native(body)) => self.add_arguments("var", &body, false),
            None => {}
        }
    }

    /// The value is text, or for a variable of another type an expression.
    fn add_given(&mut self, name: &str, value: &str) {
        self.define(format!("var.{name}"), Content { strings: vec![value.to_owned()], ..Content::default() }, false);
        if value.trim_start().starts_with(['[', '{', '"'])
            && let Ok(body) = parse_hcl2(Path::new(name), &format!("{name} = {value}"))
        {
            self.add_arguments("var", &body, false);
        }
    }

    fn add_arguments(&mut self, prefix: &str, body: &Body, is_in_configuration: bool) {
        for argument in body.attributes() {
            self.add_definition(format!("{prefix}.{}", argument.key.as_str()), &argument.value, is_in_configuration);
        }
    }

    fn add_definition(&mut self, name: String, expression: &Expression, is_in_configuration: bool) {
        let mut reader = ContentReader::default();
        reader.visit_expr(expression);
        reader.content.alias_of = alias_of(expression);
        self.define(name, reader.content, is_in_configuration);
        reader.marked.iter().for_each(|marked| self.add_definition(MARKED.to_owned(), marked, true));
    }

    fn add_json_configuration(&mut self, file: &Json) {
        for (kind, blocks) in members(file) {
            for (label, block) in members(blocks) {
                let is_marked = block["sensitive"] == true || block["ephemeral"] == true;
                match kind.as_str() {
                    "variable" => {
                        let name = format!("var.{label}");
                        self.names.extend(is_marked.then(|| name.clone()));
                        block
                            .get("default")
                            .into_iter()
                            .for_each(|it| self.define(name.clone(), Content::of_json(it), true));
                    }
                    "module" => {
                        members(block)
                            .for_each(|(name, it)| self.define(format!("var.{name}"), Content::of_json(it), true));
                    }
                    "locals" => self.define(format!("local.{label}"), Content::of_json(block), true),
                    "output" if is_marked => self.define(MARKED.to_owned(), Content::of_json(&block["value"]), true),
                    _ => {
                        self.written.extend(Content::of_json(block).strings);
                        self.add_json_blocks(kind, label, block);
                    }
                }
            }
        }
    }
}

impl Visit for Sensitive {
    fn visit_block(&mut self, block: &Block) {
        let argument = |name| block.body.get_attribute(name).map(|attribute| &attribute.value);
        let is_marked =
            ["sensitive", "ephemeral"].iter().any(|&it| argument(it).is_some_and(|it| it.as_bool() != Some(false)));
        match (block.ident.as_str(), block.labels.first()) {
            ("variable", Some(name)) => {
                let name = format!("var.{}", name.as_str());
                self.names.extend(is_marked.then(|| name.clone()));
                argument("default").into_iter().for_each(|value| self.add_definition(name.clone(), value, true));
            }
            ("module", Some(_)) => self.add_arguments("var", &block.body, true),
            ("locals", None) => self.add_arguments("local", &block.body, true),
            ("output", Some(_)) if is_marked => {
                argument("value").into_iter().for_each(|value| self.add_definition(MARKED.to_owned(), value, true));
            }
            (kind, _) => {
                let mut reader = ContentReader::default();
                reader.visit_body(&block.body);
                let labels: Vec<_> = block.labels.iter().map(|label| label.as_str()).collect();
                self.add_block(format!("{kind}.{}", labels.join(".")), reader.content);
                visit::visit_block(self, block);
            }
        }
    }

    fn visit_ident(&mut self, name: &Decorated<Ident>) {
        self.written.insert(name.as_str().to_owned());
    }

    fn visit_string(&mut self, text: &Decorated<String>) {
        self.written.insert(text.as_str().to_owned());
    }

    fn visit_literal(&mut self, text: &Spanned<String>) {
        self.written.insert(text.as_str().to_owned());
    }

    fn visit_number(&mut self, number: &Formatted<Number>) {
        self.written.insert(number.value().to_string());
    }

    fn visit_func_call(&mut self, call: &FuncCall) {
        match marks_its_argument(call) {
            true => call.args.iter().for_each(|marked| self.add_definition(MARKED.to_owned(), marked, true)),
            false => visit::visit_func_call(self, call),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sensitive_variable_is_found_wherever_it_gets_its_value() {
        let directory = tempfile::tempdir().unwrap();
        std::fs::create_dir(directory.path().join("child")).unwrap();
        let configuration = r#"
            variable "secret" {
              sensitive = true
              default   = "default"
            }
            variable "plain" { default = "PLAIN" }
            variable "passed_on" {}
            module "child" {
              inner = "argument"
              other = var.passed_on
            }
            module "many" {
              for_each = { a = { key = "iterated" } }
              inner    = each.value.key
              other    = trimspace(local.logins[0].key)
            }
            variable "unused" { default = "UNUSED" }
            locals { logins = [{ key = "nested" }] }
            locals {
              a = upper(sensitive("marked"))
              b = sensitive("half${var.plain}")
            }
            resource "a" "b" { c = "WRITTEN${sensitive("inline")}" }"#;
        for (name, text) in [
            ("main.tf", configuration),
            ("child/main.tf.json", r#"{"variable": {"inner": {"sensitive": true}, "other": {"ephemeral": true}}}"#),
            ("a.auto.tfvars.json", r#"{"secret": ["json"], "plain": "given"}"#),
            ("production", "secret = <<EOT\nfile\nEOT\npassed_on = 4321\n"),
        ] {
            std::fs::write(directory.path().join(name), text).unwrap();
        }
        let pair = |(name, value): (&str, &str)| (name.to_owned(), value.to_owned());
        let options = [("var", r#"secret=["option"]"#), ("var-file", "production")].map(pair);
        let environment = [("TF_VAR_secret", "environment"), ("secret", "other")].map(pair);
        let found =
            Sensitive::read(&Inputs::new([Path::new("child")], &options, environment, |it| directory.path().join(it)));

        let declared = found.for_masking(true);
        let secrets: BTreeSet<_> = declared.values.secrets().map(|value| value.text.as_str()).collect();
        let expected = ["4321", "argument", "default", "environment", "file", "inline", "json", "marked", "option"];
        assert!(expected.iter().all(|secret| secrets.contains(secret)), "{secrets:?}");
        assert!(["PLAIN", "given", "half", "other"].iter().all(|text| !secrets.contains(text)), "{secrets:?}");

        let public: BTreeSet<_> = found.public().map(String::as_str).collect();
        assert!(public.contains("UNUSED") && public.contains("WRITTEN"));
        assert!(
            expected.iter().chain(&["given", "half", "PLAIN", "iterated", "nested"]).all(|text| !public.contains(text)),
            "{public:?}"
        );
    }
}
