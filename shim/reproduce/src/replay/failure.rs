//! How a call failed, and whether two failures are the same one.

use std::fmt;

use analysis::findings::{self, stack};
use analysis::model::{Call, Run};
use analysis::recording::Recording;
use journal::event::Abort;
use journal::{Outcome, masking};
use os::exit::Exit;
use protocol::editable::EditableMessage;
use protocol::message::Side;
use protocol::{Rpc, codes, error_text, go_code};

use super::running_provider::{Answer, Obstacle};
use super::secrets::CallMask;
use super::wording::{self, Wording};

const LONGEST_SHOWN: usize = 300;

#[derive(Clone, Debug)]
pub enum Failure {
    /// With Go's report.
    Crash(String),
    Exit(Exit),
    /// On the connection to the provider.
    CutOff(Abort),
    Status(Option<u32>, String),
    /// The words of its diagnostics.
    Error(Words),
    Hang,
    /// Not one of its own: it is shut in.
    Obstructed(Obstacle),
}

/// They are judged as the provider gave them, and shown masked.
#[derive(Clone, Debug)]
pub struct Words {
    given: String,
    shown: String,
}

impl From<&str> for Words {
    fn from(given: &str) -> Self {
        Self { given: given.to_owned(), shown: masking::mask_alone(given) }
    }
}

impl std::ops::Deref for Words {
    type Target = str;

    fn deref(&self) -> &str {
        &self.given
    }
}

impl Failure {
    /// Absent if the call succeeded, or if Terraform expected its error.
    pub fn of_recorded(run: &Run, recording: &Recording, call: &Call, mask: &CallMask) -> Option<Self> {
        Some(Self::unmasked(run, recording, call)?.masked(mask))
    }

    fn unmasked(run: &Run, recording: &Recording, call: &Call) -> Option<Self> {
        if !has_failed(run, call) {
            return None;
        }
        let launch = run.launch_of(call);
        if let Some(exit) = launch.exit_during(call) {
            return Some(launch.crash.clone().map_or(Self::Exit(exit), Self::Crash));
        }
        if never_ended(run, call) {
            return Some(Self::Hang);
        }
        if let Some(abort) = call.abort() {
            return Some(Self::CutOff(abort));
        }
        if call.outcome == Outcome::Status {
            let message = call.end.as_ref()?.grpc_message.clone();
            return Some(Self::Status(call.grpc_status(), message.unwrap_or_default()));
        }
        Self::in_response(call.rpc, recording.response(run, call))
            .or(call.failure().map(|words| Self::Error(words.as_str().into())))
    }

    pub fn of_answer(rpc: Rpc, answer: &Answer, mask: &CallMask) -> Option<Self> {
        let failure = match answer {
            Answer::Reply(reply) if reply.status == Some(0) => Self::in_response(rpc, &reply.body)?,
            Answer::Reply(reply) => Self::Status(reply.status, reply.message.clone()),
            Answer::Reset(abort) | Answer::Lost(abort) => Self::CutOff(*abort),
            Answer::Ended { exit, crash } => crash.clone().map_or(Self::Exit(*exit), Self::Crash),
            Answer::Silence => Self::Hang,
            Answer::Obstructed(obstacle) => Self::Obstructed(*obstacle),
        };
        Some(failure.masked(mask))
    }

    /// Of a crash and a status, a run has only the journal's masked copy, with which a new one is compared.
    fn masked(self, mask: &CallMask) -> Self {
        match self {
            Self::Crash(crash) => Self::Crash(go_code::with_prose_of_crash(&crash, |prose| mask.text(prose))),
            Self::Status(code, message) => Self::Status(code, mask.text(&message)),
            Self::Error(Words { given, .. }) => Self::Error(Words { shown: mask.text(&given), given }),
            other => other,
        }
    }

    fn in_response(rpc: Rpc, body: &[u8]) -> Option<Self> {
        let errors = EditableMessage::read(rpc, Side::Response, body)?.errors();
        (!errors.is_empty()).then(|| Self::Error(errors.join("\n").as_str().into()))
    }

    /// It holds across builds, in which a line can have another number.
    pub fn is_like(&self, other: &Self, wording: &Wording) -> bool {
        match (self, other) {
            (Self::Crash(one), Self::Crash(other)) => {
                let function = |crash| site(crash).map(|(function, _)| function);
                function(one) == function(other) && wording.is_same(stack::message(one), stack::message(other))
            }
            (Self::Exit(one), Self::Exit(other)) => one == other,
            (Self::CutOff(one), Self::CutOff(other)) => one.frame() == other.frame(),
            (Self::Status(code, one), Self::Status(other_code, other)) => {
                code == other_code && wording.is_same(one, other)
            }
            // The words around a reset depend on whether the client had read the headers when it came.
            (Self::Error(one), Self::Error(other)) => match (error_text::reset(one), error_text::reset(other)) {
                (None, None) => wording.is_same(one, other),
                (one, other) => one == other,
            },
            (Self::Hang, Self::Hang) => true,
            _ => false,
        }
    }

    /// For two failures of one build.
    pub fn is_same(&self, other: &Self, wording: &Wording) -> bool {
        let is_same_site = match (self, other) {
            (Self::Crash(one), Self::Crash(other)) => site(one) == site(other),
            _ => true,
        };
        is_same_site && self.is_like(other, wording)
    }

    /// Empty unless it is an error.
    pub fn words(&self) -> &str {
        if let Self::Error(words) = self { words } else { "" }
    }

    /// Whether the provider gave an answer that says what went wrong.
    pub fn is_orderly(&self) -> bool {
        matches!(self, Self::Error(_) | Self::Status(..))
    }

    /// Whether an exchange with the provider or its API broke down, so that what came of it is not known.
    fn is_breakdown(&self) -> bool {
        const SIGNS: [&str; 6] = ["eof", "timeout", "timed out", "deadline", "connection reset", "broken pipe"];
        let Self::Error(words) = self else { return !self.is_orderly() };
        let has_server_error = wording::http_statuses(words).iter().any(|status| status.starts_with('5'));
        let has_sign = SIGNS.iter().any(|sign| words.to_lowercase().contains(sign));
        has_server_error || has_sign || error_text::reset(words).is_some()
    }

    /// Whether a request may have been carried out all the same. A status from 400 to 499 says that it was not.
    pub fn leaves_outcome_open(&self) -> bool {
        const SIGNS_OF_A_REQUEST: [&str; 5] = ["://", "attempt", "response", "server", "been created"];
        let Self::Error(words) = self else { return self.is_breakdown() };
        let was_sent = SIGNS_OF_A_REQUEST.iter().any(|sign| words.to_lowercase().contains(sign));
        self.is_breakdown() || (was_sent && wording::http_statuses(words).is_empty())
    }

    /// Whether its cause could as well be a connection, a server or the caller's rights as what was asked.
    pub fn may_lie_outside(&self) -> bool {
        const NOT_FOR_CONTENT: [&str; 5] = ["401", "403", "407", "408", "429"];
        match self {
            Self::Crash(_) => false,
            Self::Error(words) if !self.is_breakdown() => match wording::http_statuses(words).first() {
                Some(status) => NOT_FOR_CONTENT.contains(&status.as_str()),
                None => error_text::server(words).is_some(),
            },
            _ => true,
        }
    }
}

/// A call that never got its answer counts too.
pub fn has_failed(run: &Run, call: &Call) -> bool {
    let went_wrong = call.outcome == Outcome::Open || (call.failed() && !run.was_tolerated(call));
    went_wrong && !call.rpc.is_go_plugins()
}

/// By itself, that is.
pub fn never_ended(run: &Run, call: &Call) -> bool {
    matches!(call.outcome, Outcome::Open | Outcome::Cancelled) || run.was_interrupted(call)
}

/// The failed call that the first finding is about. For a crash, those that it cut off, any of which may have caused it.
pub fn likeliest_calls(run: &Run) -> Vec<&Call> {
    const MOST: usize = 10;
    let findings = findings::of(run);
    let named = findings.iter().flat_map(|finding| &finding.calls).map(|&call| &run.calls[call]);
    let mut failed = named.chain(&run.calls).filter(|call| has_failed(run, call));
    let Some(first) = failed.next() else { return Vec::new() };
    let mut calls = vec![first];
    let launch = run.launch_of(first);
    if launch.exit_during(first).is_some() {
        for call in failed.filter(|call| call.launch == first.launch && launch.exit_during(call).is_some()) {
            if calls.len() < MOST && !calls.iter().any(|known| known.index == call.index) {
                calls.push(call);
            }
        }
    }
    calls
}

/// The function, and the file with its line.
fn site(crash: &str) -> Option<(String, String)> {
    let frames = stack::frames(crash);
    stack::first_own(&frames).map(|frame| (frame.function.to_owned(), frame.place.to_owned()))
}

/// On one line.
impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let words = match self {
            Self::Crash(crash) => match stack::first_own(&stack::frames(crash)) {
                Some(frame) => format!("{}, in {frame}", stack::message(crash)),
                None => stack::message(crash).to_owned(),
            },
            Self::Exit(exit) => format!("it ended with {exit}"),
            Self::CutOff(abort) => abort.to_string(),
            Self::Status(Some(code), message) => format!("{}: {message}", codes::grpc_name(*code)),
            Self::Status(None, _) => "the response ended with no gRPC status".to_owned(),
            Self::Error(words) => text::on_one_line(&words.shown),
            Self::Hang => "no answer".to_owned(),
            Self::Obstructed(obstacle) => obstacle.to_string(),
        };
        f.write_str(&text::printable(&text::clip_middle(&words, LONGEST_SHOWN)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn crash(message: &str, function: &str, line: u32) -> Failure {
        let frame = format!("example.com/terraform-provider-a/a.{function}(0x1)\n\t/src/a.go:{line} +0x1");
        Failure::Crash(format!("panic: {message}\n\ngoroutine 7 [running]:\n{frame}\n"))
    }

    #[test]
    fn a_crash_is_known_by_its_site_and_a_reset_by_its_code() {
        let wording = Wording::default();
        let recorded = crash("index out of range [5] with length 3", "create", 10);
        let moved = crash("index out of range [1] with length 0", "create", 12);
        assert!(recorded.is_like(&moved, &wording) && !recorded.is_same(&moved, &wording));
        assert!(!recorded.is_like(&crash("index out of range [5] with length 3", "read", 10), &wording));
        assert!(!recorded.is_like(&crash("nil map", "create", 10), &wording));

        let reset = |words: &str, code: &str| {
            Failure::Error(format!("{words}: stream error: stream ID 3; {code}").as_str().into())
        };
        assert!(reset("Error reading", "INTERNAL_ERROR").is_same(&reset("Post", "INTERNAL_ERROR"), &wording));
        assert!(!reset("Post", "INTERNAL_ERROR").is_same(&reset("Post", "CANCEL"), &wording));
    }

    #[test]
    fn only_a_refusal_shows_that_nothing_was_created() {
        for (words, is_open) in [
            ("POST https://a.test/b giving up after 1 attempt(s)", true),
            ("unexpected response code '502'", true),
            ("unexpected EOF", true),
            ("POST https://a.test/b: unexpected response code '413'", false),
            ("open /a/b: not a directory", false),
        ] {
            assert_eq!(Failure::Error(words.into()).leaves_outcome_open(), is_open, "{words}");
        }
    }
}
