//! What a text shows by its form alone: where a credential stands in it, and which server it names.

use std::ops::Range;
use std::sync::LazyLock;

use regex_lite::Regex;
use text::pattern;

/// Of a user's name and password together.
const LONGEST_LOGIN: usize = 256;

pub fn secrets(text: &str) -> Vec<Range<usize>> {
    // The last three are how Go's parser of URLs quotes the start of a password that has a `#` or a `%`.
    static NAMED: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r#"(?i)\b(?:password|passwd|pwd)=('[^'\n]*'|[^\s"';&]+)|\b(?:bearer|basic) ([\w.+/=~-]*[\d=][\w.+/=~-]*)"#,
            r#"|invalid port ":((?:\\.|[^"])+)"|invalid URL escape "((?:\\.|[^"])+)"|parse "\w+://[^\s"/:@]+:([^"@/]+)""#,
        ))
    });
    let mut found = logins(text);
    if text.contains(['?', '#']) {
        found.extend(parameters(text));
    }
    if text.contains(['=', '"']) || text.contains("earer ") || text.contains("asic ") {
        let groups = NAMED.captures_iter(text).filter_map(|named| named.iter().skip(1).flatten().next());
        found.extend(groups.map(|group| group.range()));
    }
    found.retain(|place| !place.is_empty());
    found
}

/// Those of its URLs and connection strings.
pub fn passwords(text: &str) -> impl Iterator<Item = &str> {
    logins(text).into_iter().map(|login| text[login.clone()].split_once(':').map_or(&text[login], |(_, rest)| rest))
}

/// What comes before the `@` of a URL, or of a connection string such as `user:password@tcp(host)/db`.
fn logins(text: &str) -> Vec<Range<usize>> {
    static WITH_NO_SCHEME: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r#"([\w.%-]+:[^\s/](?:\\.|[^"\n]){0,80}?)@(?:tcp[46]?|unix)\("#,
            r#"|([\w.%-]+:[^\s/]\S*)@(?:(?:tcp[46]?|unix)\(|/|[\w.-]+:\d{2,5}\b)"#,
        ))
    });
    if !text.contains('@') {
        return Vec::new();
    }
    let mut found = Vec::new();
    for (at, separator) in text.match_indices("://") {
        let is_quoted = text[..at].trim_end_matches(|it: char| it.is_ascii_alphanumeric() || it == '+').ends_with('"');
        let start = at + separator.len();
        found.extend(length_of_login(rest_of_url(&text[start..], is_quoted)).map(|length| start..start + length));
    }
    let groups = WITH_NO_SCHEME.captures_iter(text).filter_map(|login| login.get(1).or(login.get(2)));
    let is_in_a_url = |place: &Range<usize>| text[..place.start].ends_with("://");
    found.extend(groups.map(|group| group.range()).filter(|place| !is_in_a_url(place)));
    found
}

/// As far as a URL with a space in its password could go.
fn rest_of_url(rest: &str, is_quoted: bool) -> &str {
    let rest = &rest[..rest.floor_char_boundary(LONGEST_LOGIN)];
    let closing = rest.match_indices('"').map(|(at, _)| at).find(|&at| is_quoted && !rest[..at].ends_with('\\'));
    let end = [closing, rest.find('\n'), rest.find("://")].into_iter().flatten().min();
    &rest[..end.unwrap_or(rest.len())]
}

/// A password may hold any character, so the login reaches to the last `@` of its word.
fn length_of_login(url: &str) -> Option<usize> {
    let end_of_word = |from: usize| url[from..].find(char::is_whitespace).map_or(url.len(), |length| from + length);
    let first_word = &url[..end_of_word(0)];
    let authority = first_word.split('/').next()?;
    let Some((user, after_colon)) = authority.split_once(':').filter(|(user, _)| !user.contains(['@', '['])) else {
        return authority.rfind('@');
    };
    let after_digits = after_colon.trim_start_matches(|it: char| it.is_ascii_digit());
    let may_be_port = after_digits.len() < after_colon.len() && !after_digits.starts_with(char::is_alphabetic);
    let is_a_host = user.contains('.') || user == "localhost";
    if (may_be_port && is_a_host && !authority.contains('@')) || first_word.len() == user.len() + 1 {
        return None;
    }
    let may_have_spaces = !may_be_port && !is_a_host;
    let first_at = if may_have_spaces { url } else { first_word }.find('@')?;
    url[..end_of_word(first_at)].rfind('@')
}

/// The values in the query and the fragment of each URL.
fn parameters(text: &str) -> Vec<Range<usize>> {
    static PARAMETERS: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"(?:/[^\s"<>?]*\?[^\s"<>,)}]|[?#][\w.%\[\]-]+=)[^\s"<>]*"#));
    let mut found = Vec::new();
    for url in PARAMETERS.find_iter(text) {
        let Some(mark) = url.as_str().find(['?', '#']) else { continue };
        let mut start = url.start() + mark + 1;
        for pair in text[start..url.end()].split('&') {
            found.push(start + pair.find('=').map_or(0, |at| at + 1)..start + pair.len());
            start += pair.len() + 1;
        }
    }
    found
}

/// A place that says which server something went to.
pub struct ServerPart {
    pub place: Range<usize>,
    /// The rest is the text around it, such as `https://` or `dial tcp `.
    pub is_host: bool,
}

/// In the order of their places.
pub fn server_parts(text: &str) -> Vec<ServerPart> {
    static SERVER: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r#"(https?://)(?:[^\s"/]*(@))?((?:[\w.-]+|\[[\da-f:]+\])(?::\d{1,5}\b)?/?)"#,
            r"|\b(dial (?:tcp|udp)[46]?:? (?:lookup )?)([\w.:\[\]-]+)",
        ))
    });
    const HOSTS: [usize; 2] = [3, 5];
    let mut parts = Vec::new();
    for server in SERVER.captures_iter(text) {
        for (number, group) in server.iter().enumerate().skip(1) {
            parts.extend(group.map(|group| ServerPart { place: group.range(), is_host: HOSTS.contains(&number) }));
        }
    }
    parts
}

/// The errors of Go's runtime, and of its HTTP and gRPC libraries, that hold only numbers and codes.
pub fn library_errors(text: &str) -> Vec<&str> {
    static ERROR: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"stream error: stream ID \d+; [A-Z_]{1,20}|RST_STREAM with error code: [A-Z_]{1,20}",
            r"|http2: server sent GOAWAY and closed the connection; LastStreamID=\d+, ErrCode=[A-Z_]{1,20}",
            r"|(grpc: )?(received|trying to send) message larger than max \(\d+ vs\. \d+\)",
            r"|connection reset by peer|broken pipe|unexpected EOF|context deadline exceeded|context canceled",
            r"|^(panic: (runtime error: invalid memory address or nil pointer dereference)?|SIG[A-Z]{3,6}: )",
            r"|fatal error: (runtime: )?(out of memory|cannot allocate memory|stack overflow|concurrent map [a-z ]{1,30})?",
        ))
    });
    ERROR.find_iter(text).map(|found| found.as_str()).collect()
}
