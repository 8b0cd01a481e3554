//! One conclusion, and the steps in which a rule builds it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::evidence;
use crate::model::{ApiRequest, Call, CallIndex, Command, CommandIndex, Launch, LaunchIndex, RequestIndex, Run};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Error,
    Warning,
    Note,
}

impl Level {
    pub fn key(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Note => "note",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Confidence {
    Measured,
    Likely,
}

#[derive(Debug)]
pub struct Finding {
    /// The name of its rule.
    pub kind: &'static str,
    pub level: Level,
    /// Absent if it states no cause.
    pub confidence: Option<Confidence>,
    /// It tells the user nothing that the CLI did not, or nothing that matters, so a terminal leaves it out.
    pub is_minor: bool,
    /// The cause, in one sentence.
    pub summary: String,
    /// The measured facts that show it.
    pub evidence: Vec<String>,
    /// Follows "Try: ". It is empty where none would fit.
    pub advice: String,
    /// Those that it is about without being about one of their launches.
    pub commands: Vec<CommandIndex>,
    pub launches: Vec<LaunchIndex>,
    pub calls: Vec<CallIndex>,
    pub requests: Vec<RequestIndex>,
    pub limit: Option<SizeLimit>,
    /// Whether a fault rule caused it.
    pub injected: bool,
    /// It is about how its launches began, and so about any fault in that.
    pub(super) is_about_start: bool,
    pub(super) explains: Explains,
    pub(super) slowness: Slowness,
    /// The words that give the cause of that, from "because" on.
    pub(super) cause_of_slowness: Option<String>,
}

/// A size of request at which calls or API requests begin to fail.
#[derive(Debug, Default)]
pub struct SizeLimit {
    pub passes: u64,
    pub fails: u64,
    /// All that were compared, whether they passed or failed. One of the two lists is empty.
    pub calls: Vec<CallIndex>,
    pub requests: Vec<RequestIndex>,
}

impl SizeLimit {
    pub(super) fn among_calls<'a>(self, calls: impl IntoIterator<Item = &'a Call>) -> Self {
        Self { calls: calls.into_iter().map(|call| call.index).collect(), ..self }
    }

    pub(super) fn among_requests(self, requests: &[&ApiRequest]) -> Self {
        Self { requests: requests.iter().map(|request| request.index).collect(), ..self }
    }

    /// Absent unless each that failed is larger than each that passed.
    pub(super) fn between(passed: &[u64], failed: &[u64]) -> Option<Self> {
        let passes = *passed.iter().max()?;
        let fails = *failed.iter().min()?;
        (passes < fails).then(|| Self { passes, fails, ..Self::default() })
    }
}

/// Whether it is known why a call is slow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Slowness {
    #[default]
    Unexplained,
    /// A cause is known for some of several calls, and not for which.
    PartlyExplained,
    Explained,
}

/// What later rules are to leave alone.
#[derive(Debug, PartialEq)]
pub(super) enum Explains {
    Nothing,
    /// It quotes the errors of its calls. A later rule may still find their cause.
    OnlyTheirErrors,
    Calls,
    /// The end of its launches, and so every call that failed with them.
    Launches,
}

impl Finding {
    /// Each once.
    pub fn directories<'a>(&self, run: &'a Run) -> Vec<&'a str> {
        let directories: BTreeSet<_> = self.all_commands(run).map(|command| &*command.start.directory).collect();
        directories.into_iter().collect()
    }

    pub(super) fn all_commands<'a>(&self, run: &'a Run) -> impl Iterator<Item = &'a Command> {
        let of_launches = self.launches.iter().filter_map(|&launch| run.command_of(&run.launches[launch]));
        self.commands.iter().map(|&command| &run.commands[command]).chain(of_launches)
    }

    /// It gets its kind from the rule that returns it, and is no more severe than that.
    pub(super) fn new(summary: String) -> Self {
        Self {
            kind: "",
            level: Level::Error,
            confidence: Some(Confidence::Measured),
            is_minor: false,
            summary,
            evidence: Vec::new(),
            advice: String::new(),
            commands: Vec::new(),
            launches: Vec::new(),
            calls: Vec::new(),
            requests: Vec::new(),
            limit: None,
            injected: false,
            is_about_start: false,
            explains: Explains::Nothing,
            slowness: Slowness::Unexplained,
            cause_of_slowness: None,
        }
    }

    /// With the one step that would settle it, which is added to the advice.
    pub(super) fn likely_if(self, settled_by: Option<&str>) -> Self {
        let Some(step) = settled_by else { return self };
        let advice = format!("{} To settle it, {step}", self.advice);
        Self { confidence: Some(Confidence::Likely), advice, ..self }
    }

    pub(super) fn with_no_cause(self) -> Self {
        Self { confidence: None, ..self }
    }

    pub(super) fn minor_if(self, is_minor: bool) -> Self {
        Self { is_minor, ..self }
    }

    pub(super) fn about_start(self) -> Self {
        Self { is_about_start: true, ..self }
    }

    pub(super) fn only_a_warning(self) -> Self {
        Self { level: Level::Warning, ..self }
    }

    pub(super) fn only_a_warning_if(self, is_mild: bool) -> Self {
        if is_mild { self.only_a_warning() } else { self }
    }

    pub(super) fn only_a_note(self) -> Self {
        Self { level: Level::Note, ..self }
    }

    pub(super) fn only_a_note_if(self, is_harmless: bool) -> Self {
        if is_harmless { self.only_a_note() } else { self }
    }

    /// Adds a line of evidence. `None` stands for one that is not known.
    pub(super) fn because(mut self, evidence: impl Into<Option<String>>) -> Self {
        if let Some(line) = evidence.into() {
            self.evidence.push(line);
        }
        self
    }

    pub(super) fn because_of_all(mut self, evidence: impl IntoIterator<Item = String>) -> Self {
        self.evidence.extend(evidence);
        self
    }

    pub(super) fn because_if(self, holds: bool, evidence: impl Into<String>) -> Self {
        if holds { self.because(evidence.into()) } else { self }
    }

    pub(super) fn advising(self, advice: impl Into<String>) -> Self {
        Self { advice: advice.into(), ..self }
    }

    pub(super) fn with_limit(self, limit: Option<SizeLimit>) -> Self {
        Self { limit, ..self }
    }

    pub(super) fn in_command(mut self, command: &Command) -> Self {
        self.commands.push(command.index);
        self
    }

    pub(super) fn in_launches(mut self, launches: &[&Launch]) -> Self {
        self.launches.extend(launches.iter().map(|launch| launch.index));
        self
    }

    /// Points at the calls, and leaves their failures for a later rule to explain.
    pub(super) fn about(mut self, calls: &[&Call]) -> Self {
        self.calls.extend(calls.iter().map(|call| call.index));
        self.launches.extend(calls.iter().map(|call| call.launch));
        self
    }

    pub(super) fn about_requests(mut self, requests: &[&ApiRequest]) -> Self {
        self.requests.extend(requests.iter().map(|request| request.index));
        self.launches.extend(requests.iter().map(|request| request.launch));
        self
    }

    /// Points at the calls, and keeps later rules from explaining their failures again.
    pub(super) fn explaining(self, calls: &[&Call]) -> Self {
        Self { explains: Explains::Calls, ..self.about(calls) }
    }

    /// Says that this is why its calls are slow.
    pub(super) fn with_slowness(self, slowness: Slowness) -> Self {
        Self { slowness, ..self }
    }

    pub(super) fn quoting(self, calls: &[&Call]) -> Self {
        Self { explains: Explains::OnlyTheirErrors, ..self.about(calls) }
    }

    /// Also explains the calls that were cut off with the launch.
    pub(super) fn explaining_end(self, run: &Run, launch: &Launch) -> Self {
        let finding = self.in_launches(&[launch]).about(&evidence::cut_off_with(run, launch));
        Self { explains: Explains::Launches, ..finding }
    }
}
