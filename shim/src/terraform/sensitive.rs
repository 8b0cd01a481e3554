//! The text that a configuration marks as sensitive, and the text that it spells out. A provider gets neither mark.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use facts::masking::{Declared, Secrecy};
use facts::protocol::value;
use facts::text::pattern;
use hcl_edit::expr::{Expression, FuncCall, Traversal, TraversalOperator};
use hcl_edit::structure::{Block, Body};
use hcl_edit::visit::{self, Visit};
use hcl_edit::{Decorated, Formatted, Ident, Number, Spanned};
use os::files;
use regex_lite::Regex;
use serde_json::Value as Json;

use super::parse_hcl2;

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
    sources: HashSet<String>,
    definitions: Vec<Definition>,
    /// The names of blocks and arguments, and the strings in all other blocks.
    written: HashSet<String>,
}

/// A value that a variable, a local or a sensitive output may have, or one that `sensitive(…)` is given.
struct Definition {
    name: String,
    content: Content,
    /// It is in a module's own files, and not in a file of variables or on a command line.
    is_in_configuration: bool,
}

/// What an expression is made of.
#[derive(Default)]
struct Content {
    strings: Vec<String>,
    /// Its strings are only parts of its value.
    is_computed: bool,
    /// The variable or local that is all of it.
    alias_of: Option<String>,
    /// The variables and locals that it refers to.
    references: Vec<String>,
}

/// The name of the definitions that are sensitive by themselves.
const MARKED: &str = "sensitive";
/// What `each` refers to in a module call, whose arguments are all taken for variables.
const FOR_EACH: &str = "var.for_each";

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
        let mut waiting = Vec::from_iter(found.names.clone());
        while let Some(name) = waiting.pop() {
            if found.sources.insert(name.clone()) {
                let definitions = found.definitions.iter().filter(|definition| definition.name == name);
                waiting.extend(definitions.flat_map(|definition| definition.content.references.clone()));
            }
        }
        found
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

    pub fn knows_every_value(&self) -> bool {
        let is_defined = |name: &String| self.definitions.iter().any(|definition| definition.name == *name);
        self.names.iter().all(|name| name == MARKED || is_defined(name))
    }

    /// What the configuration spells out in places that are not sensitive.
    pub fn public(&self) -> impl Iterator<Item = &String> {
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
        let mut reader = ContentReader { content: Content::default(), marked: Vec::new() };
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
                    _ => self.written.extend(Content::of_json(block).strings),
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
            _ => visit::visit_block(self, block),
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

fn marks_its_argument(call: &FuncCall) -> bool {
    call.name.name.as_str() == "sensitive"
}

fn alias_of(expression: &Expression) -> Option<String> {
    let traversal = expression.as_traversal().filter(|traversal| traversal.operators.len() == 1)?;
    reference(traversal).filter(|name| name != FOR_EACH)
}

/// Such as `local.a` for `local.a.b[0]`.
fn reference(traversal: &Traversal) -> Option<String> {
    let TraversalOperator::GetAttr(name) = traversal.operators.first()?.value() else { return None };
    name_of(traversal.expr.as_variable()?.as_str(), name.as_str())
}

fn name_of(kind: &str, name: &str) -> Option<String> {
    match kind {
        "var" | "local" => Some(format!("{kind}.{name}")),
        "each" => Some(FOR_EACH.to_owned()),
        _ => None,
    }
}

struct ContentReader {
    content: Content,
    marked: Vec<Expression>,
}

impl Visit for ContentReader {
    fn visit_string(&mut self, text: &Decorated<String>) {
        self.content.strings.push(text.as_str().to_owned());
    }

    fn visit_literal(&mut self, text: &Spanned<String>) {
        self.content.strings.push(text.trim().to_owned());
    }

    fn visit_number(&mut self, number: &Formatted<Number>) {
        self.content.strings.push(number.value().to_string());
    }

    fn visit_traversal(&mut self, traversal: &Traversal) {
        self.content.is_computed = true;
        self.content.references.extend(reference(traversal));
        visit::visit_traversal(self, traversal);
    }

    fn visit_func_call(&mut self, call: &FuncCall) {
        self.content.is_computed = true;
        match marks_its_argument(call) {
            true => self.marked.extend(call.args.iter().cloned()),
            false => visit::visit_func_call(self, call),
        }
    }
}

impl Content {
    /// In a configuration, a string can be a template. One that calls `sensitive` is left out, and so is never public.
    fn of_json(json: &Json) -> Self {
        let whole = value::from_json(json);
        let strings = value::strings(&whole).filter(|text| !text.contains("sensitive(")).map(String::from);
        static REFERENCE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b(var|local|each)\.([\w-]+)"));
        let templates = value::strings(&whole).filter(|text| text.contains("${"));
        let references =
            templates.flat_map(|text| REFERENCE.captures_iter(text)).filter_map(|it| name_of(&it[1], &it[2]));
        Self {
            strings: strings.chain(json.as_number().map(ToString::to_string)).collect(),
            references: references.collect(),
            ..Self::default()
        }
    }
}

fn members(json: &Json) -> impl Iterator<Item = (&String, &Json)> {
    json.as_object().into_iter().flatten()
}

enum Parsed {
    Json(Json),
    Native(Body),
}

impl Parsed {
    /// A pipe, as in `-var-file=<(sops …)`, is left for the CLI to read.
    fn of(path: &Path) -> Option<Self> {
        let text = path.is_file().then(|| files::read_text(path).ok())??;
        serde_json::from_str(&text).map(Self::Json).ok().or_else(|| parse_hcl2(path, &text).ok().map(Self::Native))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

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
        assert!(public.contains("UNUSED") && public.contains("WRITTEN") && found.knows_every_value());
        assert!(
            expected.iter().chain(&["given", "half", "PLAIN", "iterated", "nested"]).all(|text| !public.contains(text)),
            "{public:?}"
        );
    }
}
