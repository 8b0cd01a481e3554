//! The version constraints in a configuration, which Terraform does not check for an overridden provider.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use hcl_edit::expr::{Expression, ObjectKey};
use semver::Version;
use serde_json::Value;

use super::address::Address;
use super::{Cli, parse_hcl2};
use crate::base::files;

#[derive(Debug, PartialEq)]
pub struct Requirement {
    pub provider: Address,
    pub constraint: String,
    pub file: PathBuf,
}

/// What one file says about one of its module's local provider names.
#[derive(Clone, Default)]
struct Declared {
    source: Option<String>,
    version: Option<String>,
    file: PathBuf,
}

#[derive(Default)]
struct Module {
    required: BTreeMap<String, Declared>,
    /// The older `version` argument of `provider` blocks.
    configured: Vec<(String, Declared)>,
}

/// The constraints of the root module and of the installed ones. A file that cannot be read is Terraform's to report.
pub fn read(directory: &Path, data_folder: &Path, cli: Cli) -> Vec<Requirement> {
    let manifest = read_json(&data_folder.join("modules/modules.json")).unwrap_or_default();
    let installed = manifest["Modules"].as_array().into_iter().flatten();
    // The modules of test files have keys such as `test.main.setup`, and a plan does not load them.
    let installed = installed.filter(|module| module["Key"].as_str().is_some_and(|key| !key.starts_with("test.")));
    let mut folders: Vec<_> = installed.filter_map(|module| module["Dir"].as_str()).chain(["."]).collect();
    folders.sort_unstable();
    folders.dedup();
    folders.into_iter().flat_map(|folder| Module::read(&directory.join(folder), cli).requirements(cli)).collect()
}

impl Module {
    fn read(folder: &Path, cli: Cli) -> Self {
        let mut sources: Vec<_> =
            files::entries(folder).into_iter().filter_map(|path| source_file(path, cli)).collect();
        // Override files come last, and replace what others declared.
        sources.sort_by_key(|(stem, _)| stem == "override" || stem.ends_with("_override"));
        let mut module = Self::default();
        for (_, path) in sources {
            if files::name(&path).ends_with(".json") {
                module.add_json(&path);
            } else {
                module.add_native(&path);
            }
        }
        module
    }

    fn add_native(&mut self, path: &Path) {
        // Most files declare nothing, and are not worth parsing.
        let declares = |text: &String| {
            text.contains("required_providers") || (text.contains("provider \"") && text.contains("version"))
        };
        let text = files::read_text(path).ok().filter(declares);
        let Some(body) = text.and_then(|text| parse_hcl2(path, &text).ok()) else { return };
        let blocks = body.get_blocks("terraform").flat_map(|block| block.body.get_blocks("required_providers"));
        for attribute in blocks.flat_map(|block| block.body.attributes()) {
            let (source, version) = (member(&attribute.value, "source"), member(&attribute.value, "version"));
            let declared = Declared::new(source, version.or(attribute.value.as_str()), path);
            self.required.insert(attribute.key.to_string().trim().to_owned(), declared);
        }
        for block in body.get_blocks("provider") {
            let version = block.body.get_attribute("version").and_then(|attribute| attribute.value.as_str());
            self.configured.extend(
                block.labels.first().map(|name| (name.as_str().to_owned(), Declared::new(None, version, path))),
            );
        }
    }

    fn add_json(&mut self, path: &Path) {
        let root = read_json(path).unwrap_or_default();
        for (name, value) in blocks(&root["terraform"]).flat_map(|block| members(&block["required_providers"])) {
            let declared = Declared::new(value["source"].as_str(), value["version"].as_str().or(value.as_str()), path);
            self.required.insert(name.clone(), declared);
        }
        for (name, value) in members(&root["provider"]) {
            let versions = blocks(value).map(|block| Declared::new(None, block["version"].as_str(), path));
            self.configured.extend(versions.map(|declared| (name.clone(), declared)));
        }
    }

    fn requirements(self, cli: Cli) -> Vec<Requirement> {
        let all = self.required.clone().into_iter().chain(self.configured);
        all.filter_map(|(name, declared)| {
            let source = self.required.get(&name).and_then(|required| required.source.as_ref()).unwrap_or(&name);
            Some(Requirement {
                provider: Address::parse(source, cli)?,
                constraint: declared.version?,
                file: declared.file,
            })
        })
        .collect()
    }
}

impl Declared {
    fn new(source: Option<&str>, version: Option<&str>, file: &Path) -> Self {
        Self { source: source.map(String::from), version: version.map(String::from), file: file.to_owned() }
    }
}

/// A file that the CLI loads, with its name up to the extension. For OpenTofu, `x.tofu` hides `x.tf`.
fn source_file(path: PathBuf, cli: Cli) -> Option<(String, PathBuf)> {
    let name = files::name(&path);
    let (native, json) = name.strip_suffix(".json").map_or((name, ""), |native| (native, ".json"));
    let (stem, extension) = native.rsplit_once('.')?;
    let loaded = match extension {
        "tf" => cli == Cli::Terraform || !path.with_file_name(format!("{stem}.tofu{json}")).exists(),
        "tofu" => cli == Cli::Tofu,
        _ => false,
    };
    (loaded && !name.starts_with('.')).then(|| (stem.to_owned(), path.clone()))
}

fn member<'a>(object: &'a Expression, name: &str) -> Option<&'a str> {
    let (_, value) = object.as_object()?.iter().find(|(key, _)| match key {
        ObjectKey::Ident(key) => key.as_str() == name,
        ObjectKey::Expression(key) => key.as_str() == Some(name),
    })?;
    value.expr().as_str()
}

pub(super) fn read_json(path: &Path) -> Option<Value> {
    serde_json::from_str(&files::read_text(path).ok()?).ok()
}

/// In JSON, a block is an object, or a list of objects where it repeats.
fn blocks(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter()
}

fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    blocks(value).filter_map(Value::as_object).flatten()
}

impl Requirement {
    /// A constraint that cannot be understood rules nothing out.
    pub fn rules_out(&self, version: &str) -> bool {
        Version::parse(version)
            .is_ok_and(|version| self.constraint.split(',').any(|term| allows(term, &version) == Some(false)))
    }
}

fn allows(term: &str, version: &Version) -> Option<bool> {
    let (operator, bound) = term.split_at(term.find(|c: char| c.is_ascii_digit())?);
    let bound = bound.trim();
    let digits = bound.split(['-', '+']).next()?.split('.').count();
    let bound = Version::parse(&format!("{bound}{}", ".0".repeat(3usize.checked_sub(digits)?))).ok()?;
    let order = version.cmp_precedence(&bound);
    Some(match operator.trim() {
        "" | "=" => order.is_eq(),
        "!=" => order.is_ne(),
        ">" => order.is_gt(),
        ">=" => order.is_ge(),
        "<" => order.is_lt(),
        "<=" => order.is_le(),
        "~>" => order.is_ge() && version.major == bound.major && (digits < 3 || version.minor == bound.minor),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn constraints_mean_what_they_do_to_terraform() {
        let rules_out = |constraint: &&str| {
            let provider = Address::parse("a", Cli::Tofu).unwrap();
            Requirement { provider, constraint: constraint.to_string(), file: PathBuf::new() }.rules_out("3.9.0")
        };
        let allowing = ["3.9.0", "= 3.9", "~> 3.1", "~> 3", "~>3.9.0", ">= 2, < 4", "!= 3.8.0", "nonsense", ""];
        assert_eq!(allowing.into_iter().find(rules_out), None);
        let forbidding = ["3.8.0", "~> 4.0", "~> 3.8.0", "~> 2.0", ">= 2, < 3.9", "!= 3.9.0", "> 3.9.0", "3.9.0-beta1"];
        assert_eq!(forbidding.into_iter().find(|constraint| !rules_out(constraint)), None);
    }

    #[test]
    fn modules_json_and_overrides_all_count() {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in [
            (
                "main.tf",
                "terraform {\n required_providers {\n  r = { source = \"acme/a\", version = \"1.0.0\" }\n }\n}\n",
            ),
            (
                "a_override.tf",
                "terraform {\n required_providers {\n  r = { source = \"acme/a\", version = \"2.0.0\" }\n }\n}\n",
            ),
            ("only.tofu", "provider \"hidden\" { version = \"9.0.0\" }\n"),
            ("m/main.tf.json", r#"{"provider": {"b": [{"version": "~> 3.0"}]}}"#),
            ("data/modules/modules.json", r#"{"Modules": [{"Key": "", "Dir": "."}, {"Key": "m", "Dir": "m"}]}"#),
        ] {
            let path = root.path().join(name);
            files::ensure_folder(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let found = read(root.path(), &root.path().join("data"), Cli::Terraform);
        let found: Vec<_> = found.iter().map(|each| format!("{} {}", each.provider, each.constraint)).collect();
        assert_eq!(found, ["registry.terraform.io/acme/a 2.0.0", "registry.terraform.io/hashicorp/b ~> 3.0"]);
    }
}
