//! Counts, judges and announces each try, and stops the search when it must.

use facts::protocol::rpc::Effect;
use facts::protocol::value::Value;
use tokio::runtime::Runtime;

use super::interrupts::Interrupts;
use super::ledger::Ledger;
use super::search::{Test, Verdict};
use super::trial::{Failed, Trial};
use super::{ShrinkError, Stop};
use crate::messages::say;
use crate::replay::failure::Failure;
use crate::replay::wording::Wording;

pub const MOST_TRIES: usize = 300;

pub struct Tester<'a> {
    runtime: &'a Runtime,
    trial: Trial<'a>,
    ledger: &'a mut Ledger,
    interrupts: Interrupts,
    /// For an error that quotes the recorded request.
    wording: Wording,
    /// How this build fails with the recorded request.
    own_failure: Option<Failure>,
    tries: usize,
    last_try: String,
}

impl<'a> Tester<'a> {
    pub fn new(
        runtime: &'a Runtime,
        trial: Trial<'a>,
        ledger: &'a mut Ledger,
        is_bundle: bool,
    ) -> Result<Self, ShrinkError> {
        let interrupts = runtime.block_on(async { Interrupts::watch() })?;
        let mut wording = Wording::new(is_bundle);
        wording.may_quote(&trial.subject.value);
        Ok(Self { runtime, trial, ledger, interrupts, wording, own_failure: None, tries: 0, last_try: String::new() })
    }

    /// Gives the number of tries, and what came of the last.
    pub fn finish(self) -> (usize, String) {
        (self.tries, self.last_try)
    }

    /// An interrupt ends a try at once, unless it may have created something. Then it takes a second one.
    fn carry_out(&mut self, value: &Value) -> Result<Option<Failed>, Stop> {
        let Self { runtime, trial, ledger, interrupts, tries, .. } = self;
        runtime.block_on(async {
            let mut work = std::pin::pin!(trial.run(*tries + 1, value, ledger));
            let signal = tokio::select! {
                biased;
                signal = interrupts.next() => signal,
                result = &mut work => return result.map_err(Stop::Trouble),
            };
            if trial.has_object.get() {
                say("stopping once this try's object is destroyed; interrupt again to leave it");
                tokio::select! {
                    _ = interrupts.next() => {}
                    result = work => drop(result.map_err(Stop::Trouble)?),
                }
            }
            Err(Stop::Interrupted(signal))
        })
    }

    fn judge(&mut self, value: &Value, failed: Option<&Failed>) -> Verdict {
        let Some(Failed { rpc, failure }) = failed else { return Verdict::Passes };
        let mut wording = self.wording.clone();
        wording.may_quote(value);
        let is_same = match &self.own_failure {
            Some(own) => own.is_same(failure, &wording),
            None => self.trial.subject.failure.is_like(failure, &wording),
        };
        if is_same {
            self.own_failure.get_or_insert_with(|| failure.clone());
            return Verdict::Same;
        }
        if *rpc == self.trial.subject.call.rpc { Verdict::FailsOtherwise } else { Verdict::Rejected }
    }
}

impl Test for Tester<'_> {
    fn test(&mut self, value: &Value, change: &str) -> Result<Verdict, Stop> {
        if self.ledger.has_leftover() {
            return Err(Stop::Leftover);
        }
        if self.tries >= MOST_TRIES {
            return Err(Stop::TooManyTries);
        }
        if let Some(conflict) = self.trial.existing.conflict(value) {
            say(format!("not trying it {change}: {conflict}"));
            return Ok(Verdict::Rejected);
        }
        let failed = self.carry_out(value)?;
        self.tries += 1;
        let verdict = self.judge(value, failed.as_ref());
        self.last_try = match (&failed, verdict) {
            (None, _) => "passes".to_owned(),
            (_, Verdict::Same) => "fails the same way".to_owned(),
            (Some(Failed { rpc, failure }), _) => format!("fails in {}: {failure}", rpc.name().unwrap_or_default()),
        };
        let shown = match verdict {
            Verdict::FailsOtherwise => "fails in another way",
            Verdict::Rejected => "is refused before that call",
            _ => &self.last_try,
        };
        say(format!("try {}, {change}: {shown}", self.tries));

        let is_invalid = verdict == Verdict::Rejected && failed.is_some_and(|it| it.rpc.effect() == Effect::Validates);
        if is_invalid && self.own_failure.is_none() && self.trial.validates {
            say("the recorded request is not valid for this provider, so no try is validated");
            self.trial.validates = false;
            return self.test(value, change);
        }
        Ok(verdict)
    }
}
