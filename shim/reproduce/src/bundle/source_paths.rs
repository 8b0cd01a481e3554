//! A Go stack names each source file by its path on the machine that built the provider, which is often the user's.

use std::sync::LazyLock;

use regex_lite::Regex;
use text::pattern;

/// Leaves each file's name and line. A path that begins with a module, as `-trimpath` gives, is public and stays.
pub fn without_folders(text: &str) -> String {
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        const FILE: &str = r"([^/\s]+\.(?:go|s|c):\d+)";
        const START: &str = r"(?:[A-Za-z]:|\.\.?)?/";
        // A frame has a line to itself, so there a folder's name may hold spaces.
        let in_frame = format!(r"(?m)^(\t){START}(?:.*/)?{FILE}");
        let in_prose = format!(r#"(^|[\s("'=\[]|\\t){START}(?:[^\s"'\\]*/)?{FILE}"#);
        [pattern(&in_frame), pattern(&in_prose)]
    });
    let [in_frame, in_prose] = &*PATTERNS;
    let text = in_frame.replace_all(text, "$1$2");
    in_prose.replace_all(&text, "$1$2").into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_file_and_line_of_a_local_path_stay() {
        for (text, cleared) in [
            ("main.f()\n\t/home/bob/My Client/x/a.go:12 +0x1d", "main.f()\n\ta.go:12 +0x1d"),
            ("\tC:/Users/bob/asm.s:3", "\tasm.s:3"),
            (r"failed (/home/bob/a.go:7) at \t/home/bob/b.go:8", r"failed (a.go:7) at \tb.go:8"),
            ("\tgithub.com/a/b@v1.2.3/c.go:9 +0x1", "\tgithub.com/a/b@v1.2.3/c.go:9 +0x1"),
        ] {
            assert_eq!(without_folders(text), cleared);
        }
    }
}
