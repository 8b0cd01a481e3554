//! Reads a rule, and points at the part that is wrong.

use std::fmt;

use os::signal::Signal;
use protocol::{Rpc, codes};
use text::{nearest, units};

use super::{Action, Channel, Moment, Rule};

pub const HELP: &str = "\
Inject a fault: an action, then selectors, separated by commas. Repeatable

Actions: reset=CODE goaway=CODE status=CODE delay=DURATION throttle=RATE
         hang drop kill=SIGNAL start-delay=DURATION
Where:   on=rpc (Terraform to provider; default) or on=api (provider to its API)
Which:   provider= rpc= type= host= (patterns with * and ?)
         over=SIZE response-over=SIZE nth=N times=N chance=P
When:    at=request (default), at=headers, or at=body (mid-response)";

const ACTIONS: [&str; 9] = ["reset", "goaway", "status", "delay", "throttle", "hang", "drop", "kill", "start-delay"];
const SELECTORS: [&str; 11] =
    ["on", "at", "provider", "rpc", "type", "host", "over", "response-over", "nth", "times", "chance"];
/// The signals that a Go program does not carry on after.
const SIGNALS: [&str; 11] = ["KILL", "TERM", "SEGV", "ABRT", "QUIT", "HUP", "BUS", "ILL", "FPE", "TRAP", "STOP"];

#[derive(Debug, thiserror::Error)]
pub struct RuleError {
    before: String,
    part: String,
    after: String,
    problem: String,
}

impl fmt::Display for RuleError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [before, part, after] = [&self.before, &self.part, &self.after].map(|piece| text::printable(piece));
        let gap = " ".repeat(before.chars().count());
        let marks = "^".repeat(part.chars().count().max(1));
        write!(f, "bad fault rule: {}\n  {before}{part}{after}\n  {gap}{marks}", self.problem)
    }
}

struct Clause<'a> {
    offset: usize,
    whole: &'a str,
    key: String,
    value: &'a str,
}

impl Rule {
    pub fn parse(text: &str) -> Result<Self, RuleError> {
        let text = text.trim().trim_end_matches(',');
        let parts = split(text);
        let blame = |part: &Clause, problem| RuleError {
            before: text[..part.offset].to_owned(),
            part: part.whole.to_owned(),
            after: text[part.offset + part.whole.len()..].to_owned(),
            problem,
        };
        let mut rule = Self { text: text.to_owned(), ..Self::default() };
        // The action comes last, because what a status means depends on the connection.
        for (index, part) in parts.iter().enumerate().skip(1) {
            let repeated = parts[..index].iter().any(|earlier| earlier.key == part.key);
            let read = if repeated { Err(format!("`{}` is given twice", part.key)) } else { rule.select(part) };
            read.map_err(|problem| match action(&parts[0], rule.on) {
                Err(first) if !ACTIONS.contains(&&*parts[0].key) => blame(&parts[0], first),
                _ => blame(part, problem),
            })?;
        }
        rule.action = action(&parts[0], rule.on).map_err(|problem| blame(&parts[0], problem))?;
        for part in &parts[1..] {
            rule.check(part).map_err(|problem| blame(part, problem))?;
        }
        Ok(rule)
    }

    fn select(&mut self, Clause { key, value, .. }: &Clause) -> Result<(), String> {
        let pattern = || Some((*value).to_owned());
        let size = || units::parse_size(value).map(Some).map_err(|error| error.to_string());
        let count = || match value.parse() {
            Ok(count @ 1..) => Ok(Some(count)),
            _ => Err(format!("`{key}` takes a whole number from 1")),
        };
        match &**key {
            key if ACTIONS.contains(&key) => {
                return Err("a rule has one action; give a second --fault for another".into());
            }
            key if !SELECTORS.contains(&key) => return Err(unknown("a selector", key, &SELECTORS)),
            _ if value.is_empty() => return Err(format!("`{key}` needs a value")),
            "on" => self.on = [Channel::Rpc, Channel::Api][choose("a connection", value, &["rpc", "api"])?],
            "at" => {
                self.at = [Moment::Request, Moment::Headers, Moment::Body]
                    [choose("a moment", value, &["request", "headers", "body"])?]
            }
            "provider" => self.provider = pattern(),
            "rpc" => self.rpc = pattern(),
            "type" => self.type_name = pattern(),
            "host" => self.host = pattern(),
            "over" => self.over = size()?,
            "response-over" => self.response_over = size()?,
            "nth" => self.nth = count()?,
            "times" => self.times = count()?,
            _ => self.chance = Some(chance(value).ok_or("`chance` takes a number from 0 to 1, or a percentage")?),
        }
        Ok(())
    }

    /// Refuses a selector with which the rule could never fire, or which would be ignored.
    fn check(&self, Clause { key, value, .. }: &Clause) -> Result<(), String> {
        match (&**key, self.action) {
            ("provider" | "nth" | "times" | "chance", _) => Ok(()),
            (_, Action::StartDelay(_)) => Err("start-delay takes only provider, nth, times and chance".into()),
            ("host", _) if self.on == Channel::Rpc => Err("`host` needs on=api".into()),
            ("at", Action::Status(_)) if self.on == Channel::Api && self.at == Moment::Body => {
                Err("an HTTP status cannot come in the middle of a response".into())
            }
            ("rpc", _) if !self.selects_a_known_call() => {
                match nearest(value, Rpc::KNOWN.iter().filter_map(|rpc| rpc.name())) {
                    Some(name) => Err(format!("no call is named `{value}`; did you mean {name}?")),
                    // It may be a call that is newer than this build.
                    None => Ok(()),
                }
            }
            _ => Ok(()),
        }
    }
}

fn split(text: &str) -> Vec<Clause<'_>> {
    let mut parts = Vec::new();
    let mut offset = 0;
    for whole in text.split(',') {
        let (key, value) = whole.split_once('=').unwrap_or((whole, ""));
        parts.push(Clause { offset, whole, key: key.trim().to_lowercase(), value: value.trim() });
        offset += whole.len() + 1;
    }
    parts
}

fn action(Clause { key, value, .. }: &Clause, on: Channel) -> Result<Action, String> {
    let duration = || units::parse_duration(value).map_err(|error| error.to_string());
    Ok(match &**key {
        key if SELECTORS.contains(&key) => {
            return Err(format!("a rule starts with its action: {}", ACTIONS.join(", ")));
        }
        key if !ACTIONS.contains(&key) => return Err(unknown("an action", key, &ACTIONS)),
        "hang" | "drop" if !value.is_empty() => return Err(format!("`{key}` takes no value")),
        "hang" => Action::Hang,
        "drop" => Action::Drop,
        _ if value.is_empty() => return Err(format!("`{key}` needs a value; `tfshim run --help` shows them")),
        "reset" => Action::Reset(code("an HTTP/2 error code", value, codes::HTTP2)?),
        "goaway" => Action::GoAway(code("an HTTP/2 error code", value, codes::HTTP2)?),
        "status" if on == Channel::Api => match value.parse() {
            Ok(status @ 200..600) => Action::Status(status),
            _ => return Err("on=api takes an HTTP status from 200 to 599".into()),
        },
        "status" => match code("a gRPC status", value, codes::GRPC)? {
            0 => return Err("OK is no failure; use a status such as UNAVAILABLE".into()),
            100.. => return Err(format!("{value} is not a gRPC status; add on=api for an HTTP status")),
            status => Action::Status(status),
        },
        "delay" => Action::Delay(duration()?),
        "start-delay" => Action::StartDelay(duration()?),
        "throttle" => {
            let rate = units::parse_size(value.trim_end_matches("/s")).ok().filter(|&rate| rate > 0);
            Action::Throttle(rate.ok_or(format!("`{value}` is not a rate; write one such as 64KiB/s"))?)
        }
        _ => Action::Kill(signal(value)?),
    })
}

fn signal(value: &str) -> Result<i32, String> {
    let numbered = value.parse::<i32>().ok().and_then(|number| Signal::try_from(number).ok());
    let name = numbered.map_or_else(|| value.to_uppercase(), |signal| signal.to_string());
    let position = choose("a signal that stops a provider", name.trim_start_matches("SIG"), &SIGNALS)?;
    format!("SIG{}", SIGNALS[position]).parse::<Signal>().map(|signal| signal as i32).map_err(|error| error.to_string())
}

/// A name from the list, whose positions are the codes, or a number.
fn code(kind: &str, value: &str, names: &[&str]) -> Result<u32, String> {
    let number = value.strip_prefix("0x").map_or_else(|| value.parse(), |digits| u32::from_str_radix(digits, 16));
    number.or_else(|_| choose(kind, value, names).map(|position| position as u32))
}

/// Case and underscores do not count, so Go's `ResourceExhausted` is read too.
fn choose(kind: &str, value: &str, names: &[&str]) -> Result<usize, String> {
    let plain = |name: &str| name.replace(['_', '-'], "").to_lowercase();
    names.iter().position(|name| plain(name) == plain(value)).ok_or_else(|| unknown(kind, value, names))
}

fn unknown(kind: &str, word: &str, names: &[&str]) -> String {
    match nearest(word, names.iter().copied()) {
        Some(name) => format!("`{word}` is not {kind}; did you mean {name}?"),
        None => format!("`{word}` is not {kind}; use one of {}", names.join(", ")),
    }
}

fn chance(value: &str) -> Option<f64> {
    let (number, scale) = value.strip_suffix('%').map_or((value, 1.0), |percent| (percent.trim(), 100.0));
    number.parse::<f64>().ok().map(|number| number / scale).filter(|chance| (0.0..=1.0).contains(chance))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_action_is_read_as_people_type_it() {
        for (text, action) in [
            ("reset=INTERNAL_ERROR", Action::Reset(2)),
            (" Reset = internal_error , over = 18 KB ,", Action::Reset(2)),
            ("goaway=0xb", Action::GoAway(11)),
            ("status=ResourceExhausted", Action::Status(8)),
            ("status=429,on=api,host=*.test,chance=50%", Action::Status(429)),
            ("delay=1.5s,rpc=Configure", Action::Delay(1_500_000)),
            ("throttle=64KiB/s", Action::Throttle(65_536)),
            ("hang", Action::Hang),
            ("drop,nth=2,times=3", Action::Drop),
            ("kill=sigsegv", Action::Kill(11)),
            ("kill=9", Action::Kill(9)),
            ("start-delay=2m,provider=aws", Action::StartDelay(120_000_000)),
        ] {
            assert_eq!(Rule::parse(text).unwrap().action, action, "{text}");
        }
    }

    #[test]
    fn a_mistake_is_pointed_at() {
        for (text, part, problem) in [
            ("", "", "not an action"),
            ("rest=CANCEL,nth=1", "rest=CANCEL", "did you mean reset?"),
            ("reset=INTERNAL_EROR", "reset=INTERNAL_EROR", "did you mean INTERNAL_ERROR?"),
            ("over=1,hang", "over=1", "starts with its action"),
            ("hang,drop", "drop", "one action"),
            ("hang,ovre=1", "ovre=1", "did you mean over?"),
            ("hang,over=big,nth=1", "over=big", "not a size"),
            ("hang,nth=1,nth=2", "nth=2", "twice"),
            ("hang,nth=0", "nth=0", "from 1"),
            ("hang,chance=NaN", "chance=NaN", "from 0 to 1"),
            ("hang,host=é", "host=é", "needs on=api"),
            ("hang,rpc=ApplyResource", "rpc=ApplyResource", "did you mean ApplyResourceChange?"),
            ("status=429", "status=429", "add on=api"),
            ("status=OK", "status=OK", "no failure"),
            ("delay=5", "delay=5", "not a duration"),
            ("kill=INT", "kill=INT", "not a signal that stops"),
            ("start-delay=1s,rpc=*", "rpc=*", "takes only"),
        ] {
            let error = Rule::parse(text).unwrap_err();
            assert!(error.part == part && error.problem.contains(problem), "{text}: {error}");
        }
        assert!(Rule::parse("hang,at=end").unwrap_err().to_string().ends_with("\n  hang,at=end\n       ^^^^^^"));
    }
}
