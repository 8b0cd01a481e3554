//! Sizes, durations and counts, as people read and type them.

use os::clock::{self, MILLISECOND, Micros, SECOND};

pub fn duration(length: Micros) -> String {
    const DAY: u64 = 24 * 3600;
    let seconds = length / SECOND;
    match length {
        ..9_950 => format!("{:.1} ms", clock::millis(length)),
        9_950..999_500 => format!("{} ms", (length + MILLISECOND / 2) / MILLISECOND),
        _ if seconds < 120 => format!("{:.1} s", length as f64 / SECOND as f64),
        _ if seconds < 3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        _ if seconds < 3 * DAY => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
        _ => format!("{} days", seconds / DAY),
    }
}

pub fn size(bytes: u64) -> String {
    let mut amount = bytes as f64;
    for unit in ["KiB", "MiB", "GiB", "TiB"] {
        amount /= 1024.0;
        if bytes >= 1024 && amount < 1023.95 {
            return format!("{amount:.1} {unit}");
        }
    }
    format!("{bytes} B")
}

/// With its thousands marked: `16,384`.
pub fn exact(number: usize) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", exact(number / 1000), number % 1000),
    }
}

/// A number with its noun: `1 launch`, `2 launches`.
pub fn count(number: usize, noun: &str) -> String {
    match noun {
        _ if number == 1 => format!("1 {noun}"),
        _ if noun.ends_with("ch") || noun.ends_with('s') => format!("{number} {noun}es"),
        _ if let Some(stem) = noun.strip_suffix("ry") => format!("{number} {stem}ries"),
        _ => format!("{number} {noun}s"),
    }
}

#[derive(Debug, thiserror::Error, PartialEq)]
pub enum UnitError {
    #[error("`{0}` is not a duration; write a number with its unit, such as 500ms, 1.5s or 2m")]
    Duration(String),
    #[error("`{0}` is not a size; write one such as 512, 16KiB or 1.5MB")]
    Size(String),
}

/// A KiB is 1024 bytes and a KB is 1000, in either case of letters.
pub fn parse_size(text: &str) -> Result<u64, UnitError> {
    parse_size::parse_size(text.trim()).map_err(|_| UnitError::Size(text.to_owned()))
}

pub fn parse_duration(text: &str) -> Result<Micros, UnitError> {
    // To the parser a capital M is a month, which nobody means here.
    let parsed = humantime::parse_duration(&text.trim().to_lowercase());
    parsed.map(clock::micros).map_err(|_| UnitError::Duration(text.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_keep_two_or_three_digits() {
        let shown = [420, 9_990, 999_700, 31_240_000, 1_193_000_000, 7_500_000_000].map(duration);
        assert_eq!(shown, ["0.4 ms", "10 ms", "1.0 s", "31.2 s", "19m53s", "2h05m"]);
        assert_eq!([0, 1023, 18_432, 1_048_575].map(size), ["0 B", "1023 B", "18.0 KiB", "1.0 MiB"]);
    }

    #[test]
    fn sizes_are_read_as_typed() {
        assert_eq!(
            ["16KiB", "16kb", " 18 KB", "1.5mib", "7"].map(|typed| parse_size(typed).unwrap()),
            [16_384, 16_000, 18_000, 1_572_864, 7]
        );
        assert!(["", "-1", "16 KX", "99999999999999999999"].iter().all(|typed| parse_size(typed).is_err()));
    }

    #[test]
    fn durations_are_read_as_typed() {
        for (typed, millis) in [("1.5s", 1500), ("2m", 120_000), ("2M", 120_000), (" 250 ms", 250), ("1m30s", 90_000)] {
            assert_eq!(parse_duration(typed), Ok(millis * MILLISECOND), "{typed}");
        }
        assert_eq!(parse_duration("30"), Err(UnitError::Duration("30".into())));
    }
}
