//! Picks Go's report of a crash out of a provider's stderr.
//!
//! A logged body can hold lines that look like one. So only the last report is kept, without the log entries in it.

const LONGEST: usize = 64 * 1024;
/// Other threads log for a moment after a crash. A provider that logs more than this did not crash.
const MOST_LOGS_AFTER: usize = 100;
/// How Go begins a crash report. Some of these come a few lines before the `fatal error:` that they explain.
const OPENINGS: [&str; 14] = [
    "panic: ",
    "fatal error: ",
    "runtime: ",
    "runtime/cgo: ",
    "unexpected fault address",
    "SIGSEGV: ",
    "SIGABRT: ",
    "SIGILL: ",
    "SIGQUIT: ",
    "SIGBUS: ",
    "SIGFPE: ",
    "SIGTRAP: ",
    "SIGSYS: ",
    "SIGSTKFLT: ",
];

#[derive(Default)]
pub struct CrashText {
    text: Vec<u8>,
    logs_since_opening: usize,
    /// The last line was an opening or a part of a stack, so that another opening is more of the same crash.
    may_go_on: bool,
    /// An entry in plain text may have many lines, and only its first shows what it is.
    is_within_entry: bool,
}

impl CrashText {
    pub fn read(&mut self, line: &[u8]) {
        if is_log(line) {
            return self.pass_over_log(line);
        }
        let is_opening = OPENINGS.iter().any(|opening| line.starts_with(opening.as_bytes()));
        if is_opening && !self.may_go_on {
            self.text.clear();
            self.logs_since_opening = 0;
        }
        let is_gos = is_opening || is_part_of_stack(line);
        if (self.text.is_empty() && !is_opening) || (self.is_within_entry && !is_gos) {
            return;
        }
        self.is_within_entry = false;
        if !line.is_empty() {
            self.may_go_on = is_gos;
        }
        let room = (LONGEST + 1).saturating_sub(self.text.len());
        self.text.extend(line.iter().chain(b"\n").take(room));
    }

    fn pass_over_log(&mut self, line: &[u8]) {
        self.may_go_on = false;
        self.is_within_entry |= !line.starts_with(b"{");
        self.logs_since_opening += 1;
        if self.logs_since_opening > MOST_LOGS_AFTER {
            self.text.clear();
        }
    }

    pub fn finish(self) -> Option<String> {
        let text = text::clip(String::from_utf8_lossy(&self.text).trim_end(), LONGEST).into_owned();
        (!text.is_empty()).then_some(text)
    }
}

fn is_part_of_stack(line: &[u8]) -> bool {
    let starts = ["goroutine ", "created by ", "[signal "].iter().any(|start| line.starts_with(start.as_bytes()));
    let is_place = line.starts_with(b"\t") && line.contains(&b':');
    let is_function = line.ends_with(b")") && line.split(|&byte| byte == b'(').next().is_some_and(is_a_name);
    starts || is_place || is_function
}

fn is_a_name(text: &[u8]) -> bool {
    !text.is_empty() && !text.contains(&b' ')
}

/// JSON, a `[LEVEL]` tag or a date: the three ways in which providers begin a log line.
pub fn is_log(line: &[u8]) -> bool {
    match line {
        [b'{', ..] | [b'2', _, _, _, b'/' | b'-', ..] => true,
        [b'[', first, ..] => first.is_ascii_uppercase(),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STACK: &str = "\n\ngoroutine 1 [running]:\nmain.(*a).f(0x1)\n\t/a.go:1 +0x1";

    fn crash_in(stderr: &str) -> String {
        let mut crash = CrashText::default();
        stderr.lines().for_each(|line| crash.read(line.as_bytes()));
        crash.finish().unwrap_or_default()
    }

    #[test]
    fn a_logged_body_brings_nothing_into_a_later_crash() {
        for real in ["panic: real", "fatal error: real", "runtime: out of memory\nfatal error: real", "SIGQUIT: quit"] {
            for body in ["panic: a\nSECRET", "runtime: go\nSECRET", &format!("panic: SECRET{STACK}\n-----")] {
                let real = format!("{real}{STACK}");
                assert_eq!(crash_in(&format!("[DEBUG] Request Details:\n{body}\n{real}")), real);
            }
        }
    }

    #[test]
    fn an_entry_that_is_logged_during_a_crash_is_left_out_whole() {
        let stderr =
            format!("panic: real\n[DEBUG] Request Details:\nAuthorization: SECRET\n\n{{SECRET}}\nSECRET{STACK}");
        assert_eq!(crash_in(&stderr), format!("panic: real{}", &STACK[1..]));
    }

    #[test]
    fn two_goroutines_that_panic_at_once_are_one_crash() {
        let both = format!("panic: one\n\tpanic: again{STACK}\npanic: two{STACK}");
        assert_eq!(crash_in(&both), both);
    }

    #[test]
    fn text_that_only_looked_like_a_crash_is_forgotten() {
        assert_eq!(crash_in(&format!("panic: in a logged body\nsecret\n{}", "{}\n".repeat(101))), "");
    }

    #[test]
    fn it_is_bounded() {
        let crash = crash_in(&format!("panic: deep\n{}", "main.f()\n".repeat(100_000)));
        assert!(crash.len() <= LONGEST && crash.ends_with('…'));
    }
}
