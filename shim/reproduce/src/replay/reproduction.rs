//! Whether a replay against a provider showed the recording's failure again.

use protocol::Rpc;
use serde::{Deserialize, Serialize};

use super::failure::Failure;
use super::wording::Wording;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "outcome", content = "reason")]
pub enum Reproduction {
    FailsAsRecorded(String),
    Passes(String),
    CannotTell(String),
}

/// What one call did then and now.
pub struct Replayed {
    /// Such as `L2.5 ReadDataSource of data.http.a`.
    pub title: String,
    pub rpc: Rpc,
    pub then: Option<Failure>,
    pub now: Option<Failure>,
    pub wording: Wording,
    /// It was not sent, or the recording did not have what it asked its API for.
    pub obstacle: Option<String>,
    /// Whether it took longer than the recorded call had been open.
    pub took_longer: bool,
    /// An attribute whose stand-in is in the words of the failure now.
    pub quoted_attribute: Option<String>,
}

impl Reproduction {
    pub fn of(calls: &[Replayed]) -> Self {
        if let Some((call, failure)) = calls.iter().find_map(|call| Some((call, call.repeated()?))) {
            return Self::FailsAsRecorded(format!("{}: {failure}", call.title));
        }
        let failed: Vec<_> = calls.iter().filter(|call| call.then.is_some()).collect();
        // After a configuration that failed, every call fails for that reason.
        let matters = |call: &&Replayed| failed.is_empty() || call.then.is_some() || call.rpc == Rpc::ConfigureProvider;
        for call in calls.iter().filter(matters) {
            if let Some(doubt) = call.doubt() {
                return Self::CannotTell(format!("{}: {doubt}", call.title));
            }
        }
        Self::Passes(match failed.first() {
            Some(call) => format!("{} no longer fails as it did", call.title),
            None => "no call failed, in the recording or now".to_owned(),
        })
    }

    /// As `git bisect run` reads it.
    pub fn bisect_status(&self) -> i32 {
        match self {
            Self::Passes(_) => 0,
            Self::FailsAsRecorded(_) => 1,
            Self::CannotTell(_) => 125,
        }
    }
}

impl Replayed {
    pub fn repeated(&self) -> Option<&Failure> {
        let then = self.then.as_ref()?;
        self.now.as_ref().filter(|now| then.is_like(now, &self.wording))
    }

    /// Why it cannot be said to pass.
    fn doubt(&self) -> Option<String> {
        let was_tried = self.now.is_some() || self.then.is_some();
        if let Some(obstacle) = self.obstacle.as_ref().filter(|_| was_tried) {
            return Some(obstacle.clone());
        }
        let now = self.now.as_ref()?;
        let is_mended = match &self.then {
            // The provider may only have given up, after a wait that the recorded run did not sit out.
            Some(Failure::Hang) => now.is_orderly() && !self.took_longer,
            // A crash is usually mended by an error in its place.
            Some(Failure::Crash(_) | Failure::Exit(_)) => now.is_orderly(),
            _ => false,
        };
        let cause = self.quoted_attribute.as_ref().map(|path| format!(", over the stand-in for `{path}`"));
        (!is_mended).then(|| format!("it fails in another way{}: {now}", cause.unwrap_or_default()))
    }
}

impl std::fmt::Display for Reproduction {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::FailsAsRecorded(reason) => write!(f, "Fails as recorded: {reason}"),
            Self::Passes(reason) => write!(f, "Passes: {reason}"),
            Self::CannotTell(reason) => write!(f, "Cannot tell: {reason}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call(rpc: Rpc, then: Option<Failure>, now: Option<Failure>) -> Replayed {
        Replayed {
            title: "a".into(),
            rpc,
            then,
            now,
            wording: Wording::default(),
            obstacle: None,
            took_longer: false,
            quoted_attribute: None,
        }
    }

    #[test]
    fn only_the_recorded_failure_is_bad_and_only_its_absence_is_good() {
        let error = |words: &str| Some(Failure::Error(words.into()));
        let crash = || Some(Failure::Crash("panic: boom".into()));
        let read = |then, now| call(Rpc::ReadResource, then, now);
        let skipped = |then| Replayed { obstacle: Some("skipped".into()), ..read(then, None) };
        for (calls, status) in [
            (vec![read(crash(), None), read(crash(), crash())], 1),
            (vec![read(error("denied"), None), read(None, crash()), skipped(None)], 0),
            (vec![read(crash(), error("invalid key"))], 0),
            (vec![read(error("denied"), error("not found"))], 125),
            (vec![read(error("denied"), crash())], 125),
            (vec![skipped(crash())], 125),
            (vec![call(Rpc::ConfigureProvider, None, error("denied")), read(crash(), error("no client"))], 125),
            (vec![Replayed { took_longer: true, ..read(Some(Failure::Hang), error("timed out")) }], 125),
        ] {
            let reproduction = Reproduction::of(&calls);
            assert_eq!(reproduction.bisect_status(), status, "{reproduction}");
        }
    }
}
