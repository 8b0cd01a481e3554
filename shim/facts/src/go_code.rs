//! Whose code a Go function is, by its name.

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

/// Without the path of its package.
pub fn short_name(function: &str) -> &str {
    function.rsplit('/').next().unwrap_or(function)
}

/// A crash report in which each stretch that is no frame is what `replace` makes of it. Frames hold only names from
/// the provider's source, which a value such as `main` would garble.
pub fn with_prose_of_crash(crash: &str, mut replace: impl FnMut(&str) -> String) -> String {
    let is_place = |line: &str| line.starts_with('\t') && (line.contains(".go:") || line.contains(".s:"));
    let lines: Vec<_> = crash.lines().collect();
    let is_frame = |position: usize| {
        let is_function = lines.get(position + 1).is_some_and(|next| is_place(next));
        is_function || is_place(lines[position]) || lines[position].starts_with("goroutine ")
    };
    let marked: Vec<_> = lines.iter().enumerate().map(|(position, &line)| (is_frame(position), line)).collect();
    let stretches = marked.chunk_by(|one, next| one.0 == next.0).map(|stretch| {
        let text = stretch.iter().map(|&(_, line)| line).collect::<Vec<_>>().join("\n");
        if stretch[0].0 { text } else { replace(&text) }
    });
    stretches.collect::<Vec<_>>().join("\n")
}
