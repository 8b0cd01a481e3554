//! Reads a Go crash report.

use protocol::go_code;

pub struct CrashFrame<'a> {
    pub function: &'a str,
    /// The file and line.
    pub place: &'a str,
}

/// The line that says what went wrong. Go may print others before it.
pub fn message(crash: &str) -> &str {
    let said = crash.lines().find(|line| line.starts_with("panic: ") || line.starts_with("fatal error: "));
    said.or(crash.lines().next()).unwrap_or_default()
}

/// The signal that made Go print this report, if another process or the terminal sent it.
pub fn signal_from_outside(crash: &str) -> Option<&str> {
    let mut lines = crash.lines();
    let (signal, _) = lines.next()?.split_once(": ")?;
    // Code 0 is kill(2). A fault or abort(3) in the program itself has another, and no program quits itself.
    let was_sent = lines.next()?.split(' ').any(|word| word == "sigcode=0");
    (signal == "SIGQUIT" || (signal.starts_with("SIG") && was_sent)).then_some(signal)
}

/// The frames of the goroutine that crashed, innermost first.
pub fn frames(crash: &str) -> Vec<CrashFrame<'_>> {
    let is_header = |line: &str| line.starts_with("goroutine ") && line.ends_with("]:");
    let after_header = crash.lines().skip_while(|line| !is_header(line)).skip(1);
    let lines: Vec<_> = after_header.take_while(|line| !line.is_empty()).collect();
    let mut frames = Vec::new();
    for [call, next] in lines.array_windows() {
        if let Some(place) = next.strip_prefix('\t') {
            frames.push(CrashFrame { function: function(call), place: before(place, " +0x") });
        }
    }
    frames
}

fn before<'a>(text: &'a str, marker: &str) -> &'a str {
    text.split_once(marker).map_or(text, |(before, _)| before)
}

/// A frame's first line without its arguments.
pub fn function(line: &str) -> &str {
    let call = match line.strip_prefix("created by ") {
        Some(creator) => before(creator, " in goroutine"),
        None => line,
    };
    match call.rsplit_once('(') {
        Some((function, _arguments)) if call.ends_with(')') => function,
        _ => call,
    }
}

/// The first frame in a module that is named as providers are, or else the first outside Go and the frameworks.
pub fn first_own<'a>(frames: &'a [CrashFrame<'a>]) -> Option<&'a CrashFrame<'a>> {
    let first = |is_wanted: fn(&str) -> bool| frames.iter().find(|frame| is_wanted(frame.function));
    first(go_code::is_providers).or_else(|| first(go_code::is_third_party))
}

impl std::fmt::Display for CrashFrame<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let [function, file] = [self.function, self.place].map(|path| path.rsplit('/').next().unwrap_or(path));
        write!(f, "{function} at {file}")
    }
}
