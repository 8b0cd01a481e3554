//! The rules of the source tree that the compiler does not hold by itself.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use tfshim_tests::{files_under, repository};

const CRATES: [&str; 10] = [
    "shim",
    "shim/analysis",
    "shim/export",
    "shim/journal",
    "shim/os",
    "shim/protocol",
    "shim/proxy",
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

/// The first name of each path that follows `crate::`, also within braces.
fn modules_named_in(source: &str) -> Vec<&str> {
    let first_name = |path| str::split(path, |c: char| !c.is_alphanumeric() && c != '_').next().unwrap();
    let mut names = Vec::new();
    for rest in source.split("crate::").skip(1) {
        match rest.strip_prefix('{') {
            Some(list) => names.extend(list.split('}').next().unwrap().split(',').map(|path| first_name(path.trim()))),
            None => names.push(first_name(rest)),
        }
    }
    names
}

#[test]
fn no_module_of_a_crate_imports_one_that_imports_it() {
    for crate_folder in CRATES {
        let sources = sources(crate_folder);
        let mut imports = BTreeMap::<&str, BTreeSet<&str>>::new();
        for (path, source) in &sources {
            let module = path.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
            imports
                .entry(module)
                .or_default()
                .extend(modules_named_in(source).into_iter().filter(|name| *name != module));
        }
        // Taking away each module that imports none of those that are left leaves only cycles.
        while let Some((&leaf, _)) =
            imports.iter().find(|(_, used)| used.iter().all(|name| !imports.contains_key(name)))
        {
            imports.remove(leaf);
        }
        assert!(imports.is_empty(), "there is a cycle among these modules of {crate_folder}: {imports:#?}");
    }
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
