//! The rules of the source tree that the compiler does not hold by itself.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use syn::visit::Visit;
use syn::{Item, ItemEnum, ItemStruct, UseTree};
use tfshim_tests::{files_under, repository};

const CRATES: [&str; 11] = [
    "shim",
    "shim/analysis",
    "shim/export",
    "shim/journal",
    "shim/os",
    "shim/protocol",
    "shim/proxy",
    "shim/recover",
    "shim/reproduce",
    "shim/terraform",
    "shim/text",
];

/// Each with its path from the crate's `src`.
fn sources(crate_folder: &str) -> Vec<(PathBuf, String)> {
    let root = repository().join(crate_folder).join("src");
    let mut sources = Vec::new();
    for (path, content) in files_under(&root) {
        if path.extension().is_some_and(|extension| extension == "rs") {
            sources.push((path.strip_prefix(&root).unwrap().to_owned(), String::from_utf8(content).unwrap()));
        }
    }
    assert!(!sources.is_empty(), "{crate_folder} has no source");
    sources
}

/// From the crate's root, which has no name.
type ModulePath = Vec<String>;

/// What one file declares, imports and mentions outside its tests.
#[derive(Default)]
struct Module {
    defined: BTreeSet<String>,
    imports: BTreeMap<String, Vec<String>>,
    /// The modules whose every item it imports.
    globs: Vec<Vec<String>>,
    /// The paths in its code. A re-export alone is none.
    mentions: Vec<Vec<String>>,
}

impl Module {
    fn parse(source: &str) -> Self {
        let mut module = Self::default();
        for item in syn::parse_file(source.split("#[cfg(test)]\nmod tests {").next().unwrap()).unwrap().items {
            match &item {
                Item::Use(import) => module.import(Vec::new(), &import.tree),
                Item::Struct(ItemStruct { ident, .. }) | Item::Enum(ItemEnum { ident, .. }) => {
                    module.defined.insert(ident.to_string());
                    module.visit_item(&item);
                }
                Item::Mod(_) => {}
                _ => module.visit_item(&item),
            }
        }
        module
    }

    fn import(&mut self, mut path: Vec<String>, tree: &UseTree) {
        let (name, alias) = match tree {
            UseTree::Path(step) => return self.import([path, vec![step.ident.to_string()]].concat(), &step.tree),
            UseTree::Group(group) => return group.items.iter().for_each(|tree| self.import(path.clone(), tree)),
            UseTree::Glob(_) => return self.globs.push(path),
            UseTree::Name(name) => (name.ident.to_string(), None),
            UseTree::Rename(rename) => (rename.ident.to_string(), Some(rename.rename.to_string())),
        };
        path.extend((name != "self").then_some(name));
        self.imports.insert(alias.unwrap_or(path.last().unwrap().clone()), path);
    }
}

impl Visit<'_> for Module {
    fn visit_path(&mut self, path: &syn::Path) {
        self.mentions.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        syn::visit::visit_path(self, path);
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}

/// The module that defines what this path names, through any re-exports. `None` if it is another crate's.
fn home_of(modules: &BTreeMap<ModulePath, Module>, mut at: ModulePath, path: &[String]) -> Option<ModulePath> {
    let Some((first, rest)) = path.split_first() else { return Some(at) };
    let module = modules.get(&at)?;
    let child = [at.clone(), vec![first.clone()]].concat();
    if first == "crate" {
        at.clear();
    } else if first == "super" {
        at.pop();
    } else if modules.contains_key(&child) {
        at = child;
    } else if let Some(imported) = module.imports.get(first).filter(|imported| imported[0] != *first) {
        return home_of(modules, at, &[imported, rest].concat());
    } else if rest.len() > 1 || first.starts_with(char::is_lowercase) && !rest.is_empty() {
        return None;
    } else {
        let mut globbed = module.globs.iter().filter_map(|glob| home_of(modules, at.clone(), glob));
        return globbed.find(|home| modules[home].defined.contains(first)).or(Some(at));
    }
    home_of(modules, at, rest)
}

#[test]
fn no_file_of_a_crate_imports_one_that_imports_it() {
    let mut cycles = Vec::new();
    for crate_folder in CRATES {
        let mut modules = BTreeMap::new();
        for (path, source) in sources(crate_folder) {
            let names = path.with_extension("");
            let names = names.iter().map(|name| name.to_str().unwrap().to_owned());
            let path: ModulePath = names.filter(|name| name != "mod" && name != "lib").collect();
            if !path.iter().any(|name| name == "tests" || name == "testing") {
                modules.insert(path, Module::parse(&source));
            }
        }
        let mut uses = BTreeMap::new();
        for (path, module) in &modules {
            // One word in lower case is a variable, though a child may have its name too.
            let mentions = module.mentions.iter().filter(|words| {
                words.len() > 1 || module.imports.contains_key(&words[0]) || !words[0].starts_with(char::is_lowercase)
            });
            let homes = mentions.filter_map(|mention| home_of(&modules, path.clone(), mention));
            uses.insert(path.clone(), homes.filter(|home| home != path).collect::<BTreeSet<_>>());
        }
        // Taking away each file that uses none of those that are left, or is used by none, leaves only cycles.
        while let Some(outside) = uses.keys().find(|&file| {
            !uses[file].iter().any(|used| uses.contains_key(used)) || !uses.values().any(|used| used.contains(file))
        }) {
            uses.remove(&outside.clone());
        }
        for (file, used) in &uses {
            let used: Vec<_> =
                used.iter().filter(|used| uses.contains_key(*used)).map(|used| used.join("::")).collect();
            cycles.push(format!("{crate_folder}: {} uses {used:?}", file.join("::")));
        }
    }
    assert!(cycles.is_empty(), "these files are in cycles:\n{}", cycles.join("\n"));
}

#[test]
fn only_the_crate_os_uses_unix_apis() {
    for crate_folder in CRATES.into_iter().filter(|folder| *folder != "shim/os") {
        for (path, source) in sources(crate_folder) {
            for sign in [
                "os::unix",
                "os::fd",
                "nix::",
                "libc::",
                "signal::unix",
                "UnixStream",
                "UnixListener",
                "cfg(unix",
                "target_os",
            ] {
                assert!(!source.contains(sign), "{crate_folder}/src/{} has `{sign}`", path.display());
            }
        }
    }
}
