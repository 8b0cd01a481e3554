//! The files that a module reads by name, which may lie outside its folder.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use os::files;
use regex_lite::Regex;

/// The files whose relative paths are written out in calls of `file`, `templatefile` and their like.
pub fn of_module(module: &Path, root: &Path) -> Vec<PathBuf> {
    let is_source = |path: &PathBuf| [".tf", ".tofu", ".tf.json"].iter().any(|end| files::name(path).ends_with(end));
    let sources = files::entries(module).into_iter().filter(is_source).filter_map(|path| files::read_text(&path).ok());
    // The folder of a `fileset` can be a whole repository.
    sources.flat_map(|text| in_text(&text, module, root)).filter(|path| path.is_file()).collect()
}

fn in_text(text: &str, module: &Path, root: &Path) -> Vec<PathBuf> {
    static CALL: LazyLock<Regex> = LazyLock::new(|| {
        text::pattern(r#"\b(?:file\w*|templatefile)\(\s*\\?"(?:\$\{path\.(module|root|cwd)\}/)?([^"$/\\][^"$\\]*)\\?""#)
    });
    let resolve = |call: regex_lite::Captures| {
        let base = if call.get(1).is_some_and(|name| name.as_str() == "module") { module } else { root };
        path_clean::clean(base.join(&call[2]))
    };
    CALL.captures_iter(text).map(resolve).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_paths_that_are_relative_and_written_out_are_found() {
        let text = r#"
            a = file("../a.txt")
            b = templatefile( "${path.module}/../b.tpl", {})
            c = "${filebase64(\"${path.root}/../c\")}"
            d = [file("/etc/d"), file("../${var.d}"), file(var.d), profile("../d")]"#;
        let found = in_text(text, Path::new("/modules/m"), Path::new("/stacks/s"));
        assert_eq!(found, ["/stacks/a.txt", "/modules/b.tpl", "/stacks/c"].map(PathBuf::from));
    }
}
