//! Whose code a Go function is, by its name.

use std::sync::LazyLock;

use regex_lite::Regex;
use text::pattern;

/// The libraries that every provider is built on.
const FRAMEWORKS: [&str; 5] = [
    "github.com/hashicorp/terraform-plugin-",
    "github.com/hashicorp/go-plugin",
    "google.golang.org/grpc",
    "golang.org/x/",
    "github.com/zclconf/",
];

/// Go looks a name up in a goroutine of its own, in a method of this type.
pub const NAME_RESOLVER: &str = "net.(*Resolver)";

/// In a module that is named as providers are.
pub fn is_providers(function: &str) -> bool {
    (function.contains("terraform-provider-") && !function.contains("/vendor/")) || function.starts_with("main.")
}

/// Neither in Go's own packages, nor in the frameworks.
pub fn is_third_party(function: &str) -> bool {
    is_in_a_module(function) && !FRAMEWORKS.iter().any(|name| function.starts_with(name))
}

/// Go's own packages are in none.
pub fn is_in_a_module(function: &str) -> bool {
    function.split_once('/').is_some_and(|(host, _)| host.contains('.'))
}

pub fn is_named_for_a_rate_limit(function: &str) -> bool {
    let name = short_name(function).to_lowercase();
    name.contains("ratelimit") || name.contains("throttl")
}

/// Without the path of its package.
pub fn short_name(function: &str) -> &str {
    function.rsplit('/').next().unwrap_or(function)
}

/// A crash report in which each stretch that is no frame is what `replace` makes of it. Frames hold only names from
/// the provider's source, which a value such as `main` would garble.
pub fn with_prose_of_crash(crash: &str, mut replace: impl FnMut(&str) -> String) -> String {
    static PLACE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^\t[^\t:]*\.(go|s):\d+( \+0x[\da-f]+)?( (fp|sp|pc)=0x[\da-f]+)*$"));
    static FUNCTION: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^(\S+\([\da-fx?_{}., ]*\)|created by \S+( in goroutine \d+)?)$"));
    static GOROUTINE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^goroutine \d+ [\w= ]*\[[\w ,.()]*\]:$"));
    let lines: Vec<_> = crash.lines().collect();
    // A message of several lines is indented too, so a line counts only together with its neighbour.
    let starts_frame = |position: usize| {
        lines.get(position + 1).is_some_and(|next| PLACE.is_match(next)) && FUNCTION.is_match(lines[position])
    };
    let is_frame = |position: usize| {
        starts_frame(position)
            || position.checked_sub(1).is_some_and(starts_frame)
            || GOROUTINE.is_match(lines[position])
    };
    let marked: Vec<_> = lines.iter().enumerate().map(|(position, &line)| (is_frame(position), line)).collect();
    let stretches = marked.chunk_by(|one, next| one.0 == next.0).map(|stretch| {
        let text = stretch.iter().map(|&(_, line)| line).collect::<Vec<_>>().join("\n");
        if stretch[0].0 { text } else { replace(&text) }
    });
    stretches.collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_frames_are_spared_and_not_a_message_that_looks_like_one() {
        let message = "panic: login with KEY\n\tclient.go:42: bad KEY\ngoroutine KEY died\nsaid KEY\n\t/a/KEY.go:1";
        let frames = "goroutine 7 [running]:\nmain.(*KEY).F({0x1?, 0xc0}, ...)\n\t/a b/KEY.go:3 +0x1d\n\
            created by a/KEY.G in goroutine 1\n\t/a/KEY.s:9";
        let masked = with_prose_of_crash(&format!("{message}\n{frames}"), |prose| prose.replace("KEY", "***"));
        assert_eq!(masked, format!("{}\n{frames}", message.replace("KEY", "***")));
    }
}
