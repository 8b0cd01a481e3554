//! What an expression spells out, and which variables and locals it refers to.

use std::sync::LazyLock;

use hcl_edit::expr::{Expression, FuncCall, ObjectKey, Traversal, TraversalOperator};
use hcl_edit::structure::Attribute;
use hcl_edit::visit::{self, Visit};
use hcl_edit::{Decorated, Formatted, Number, Spanned};
use protocol::value;
use regex_lite::Regex;
use serde_json::Value as Json;
use text::pattern;

/// What `each` refers to in a module call, whose arguments are all taken for variables.
const FOR_EACH: &str = "var.for_each";

/// What an expression is made of.
#[derive(Default, PartialEq)]
pub struct Content {
    pub strings: Vec<String>,
    /// The names of its members and arguments, and each `true` and `false`.
    pub words: Vec<String>,
    /// Its strings are only parts of its value.
    pub is_computed: bool,
    /// The variable or local that is all of it.
    pub alias_of: Option<String>,
    /// The variables and locals that it refers to.
    pub references: Vec<String>,
}

pub fn marks_its_argument(call: &FuncCall) -> bool {
    call.name.name.as_str() == "sensitive"
}

pub fn alias_of(expression: &Expression) -> Option<String> {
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

#[derive(Default)]
pub struct ContentReader {
    pub content: Content,
    pub marked: Vec<Expression>,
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

    fn visit_bool(&mut self, flag: &Decorated<bool>) {
        self.content.words.push(flag.value().to_string());
    }

    fn visit_attr(&mut self, argument: &Attribute) {
        self.content.words.push(argument.key.as_str().to_owned());
        visit::visit_attr(self, argument);
    }

    fn visit_object_key(&mut self, key: &ObjectKey) {
        self.content.words.extend(key.as_ident().map(|name| name.as_str().to_owned()));
        visit::visit_object_key(self, key);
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
    pub fn of_json(json: &Json) -> Self {
        let whole = value::from_json(json);
        let strings = value::strings(&whole).filter(|text| !text.contains("sensitive(")).map(String::from);
        static REFERENCE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b(var|local|each)\.([\w-]+)"));
        let templates = value::strings(&whole).filter(|text| text.contains("${"));
        let references =
            templates.flat_map(|text| REFERENCE.captures_iter(text)).filter_map(|it| name_of(&it[1], &it[2]));
        Self {
            strings: strings.chain(json.as_number().map(ToString::to_string)).collect(),
            references: references.collect(),
            words: words_in(json),
            ..Self::default()
        }
    }
}

/// With its numbers.
fn words_in(json: &Json) -> Vec<String> {
    match json {
        Json::Object(members) => members.keys().cloned().chain(members.values().flat_map(words_in)).collect(),
        Json::Array(items) => items.iter().flat_map(words_in).collect(),
        Json::Bool(_) | Json::Number(_) => vec![json.to_string()],
        Json::Null | Json::String(_) => Vec::new(),
    }
}

pub fn members(json: &Json) -> impl Iterator<Item = (&String, &Json)> {
    json.as_object().into_iter().flatten()
}
