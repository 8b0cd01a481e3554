//! What tfshim itself tells the user.

use std::io::Write as _;

/// On stderr. A closed stderr is no reason to stop.
pub fn say(message: impl std::fmt::Display) {
    let line = format!("tfshim: {}\n", text::printable_lines(&message.to_string()));
    let _ = std::io::stderr().write_all(line.as_bytes());
}

/// For a process that holds none of the command's streams.
pub fn say_on_terminal(message: String) {
    if let Ok(mut terminal) = std::fs::OpenOptions::new().write(true).open(os::platform::TERMINAL) {
        let _ = writeln!(terminal, "tfshim: {}", text::printable(&message));
    }
}

/// For a plugin, whose own stderr the CLI shows only in its log.
pub fn say_beside(cli: u32, message: String) {
    match os::platform::stderr_of(cli) {
        Some(mut stderr) => drop(stderr.write_all(format!("tfshim: {}\n", text::printable(&message)).as_bytes())),
        None => say_on_terminal(message),
    }
}
