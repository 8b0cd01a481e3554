//! Counts, judges and announces each try, and stops the search when it must.

use protocol::Rpc;
use protocol::rpc::Effect;
use protocol::value::Value;
use tokio::runtime::Runtime;

use super::clearance::Clearance;
use super::interrupts::Interrupts;
use super::ledger::Ledger;
use super::request_gate::Latitude;
use super::search::{Test, Verdict};
use super::setting::{Setting, Workplace};
use super::trial::{Failed, Trial};
use super::{Job, ShrinkError, Stop, outside_files};
use crate::replay::failure::Failure;
use crate::replay::running_provider::Obstacle;
use crate::replay::wording::Wording;

pub const MOST_TRIES: usize = 300;

pub struct Tester<'a> {
    runtime: &'a Runtime,
    trial: Trial<'a>,
    clearance: Clearance<'a>,
    /// For the case that the recorded request does not get through in the present setting.
    other_settings: &'a [Setting],
    workplace: &'a Workplace,
    ledger: &'a mut Ledger,
    interrupts: Interrupts,
    job: &'a Job<'a>,
    /// For an error that quotes the recorded request.
    wording: Wording,
    /// How this build fails with the recorded request.
    own_failure: Option<Failure>,
    tries: usize,
    /// Those that were not let out count only against the limit.
    attempts: usize,
    last_try: String,
}

impl<'a> Tester<'a> {
    pub fn new(
        runtime: &'a Runtime,
        trial: Trial<'a>,
        other_settings: &'a [Setting],
        workplace: &'a Workplace,
        ledger: &'a mut Ledger,
        job: &'a Job<'a>,
    ) -> Result<Self, ShrinkError> {
        let mut wording = Wording::new(job.is_bundle);
        wording.may_quote(&trial.subject.value);
        Ok(Self {
            runtime,
            clearance: Clearance::new(trial.subject, trial.setting),
            trial,
            other_settings,
            workplace,
            ledger,
            interrupts: runtime.block_on(async { Interrupts::watch() })?,
            job,
            wording,
            own_failure: None,
            tries: 0,
            attempts: 0,
            last_try: String::new(),
        })
    }

    /// Gives the number of tries, and what came of the last.
    pub fn finish(self) -> (usize, String) {
        (self.tries, self.last_try)
    }

    /// An interrupt ends a try at once, unless it may have created something. Then it takes a second one.
    fn carry_out(&mut self, value: &Value, latitude: Latitude) -> Result<Option<Failed>, Stop> {
        self.attempts += 1;
        self.trial.setting.gate.begin_try(latitude);
        let Self { job, runtime, trial, ledger, interrupts, tries, .. } = self;
        runtime.block_on(async {
            let mut work = std::pin::pin!(trial.run(*tries + 1, value, ledger));
            let signal = tokio::select! {
                biased;
                signal = interrupts.next() => signal,
                result = &mut work => return result.map_err(Stop::Trouble),
            };
            if trial.has_object.get() {
                (job.say)("stopping once this try's object is destroyed; interrupt again to leave it".into());
                tokio::select! {
                    _ = interrupts.next() => {}
                    result = work => drop(result.map_err(Stop::Trouble)?),
                }
            }
            Err(Stop::Interrupted(signal))
        })
    }

    fn judge(&self, value: &Value, failed: Option<&Failed>) -> Verdict {
        let Some(Failed { rpc, failure }) = failed else { return Verdict::Passes };
        let mut wording = self.wording.clone();
        wording.may_quote(value);
        let is_same = match &self.own_failure {
            Some(own) => own.is_same(failure, &wording),
            None => self.trial.subject.failure.is_like(failure, &wording),
        };
        if is_same {
            return Verdict::Same;
        }
        if *rpc == self.trial.subject.call.rpc { Verdict::FailsOtherwise } else { Verdict::Rejected }
    }

    /// Finds the first setting in which the recorded request gets through.
    fn test_recorded(&mut self, value: &Value, change: &str) -> Result<Verdict, Stop> {
        let failed = self.carry_out(value, Latitude::Standard)?;
        let verdict = self.judge(value, failed.as_ref());
        let is_invalid = failed.as_ref().is_some_and(|it| it.rpc.effect() == Effect::Validates);
        if verdict == Verdict::Rejected && is_invalid && self.trial.validates {
            (self.job.say)("the recorded request is not valid for this provider, so no try is validated".into());
            self.trial.validates = false;
            return self.test_recorded(value, change);
        }
        let dead_end = self.clearance.dead_end(failed.as_ref(), verdict == Verdict::Same);
        // What such a program is given is the body of no request that the proxy would see.
        let runs_program = self.trial.subject.call.rpc == Rpc::ReadDataSource
            && matches!(
                failed,
                Some(Failed { rpc: Rpc::ReadDataSource, failure: Failure::Obstructed(Obstacle::Program) })
            );
        if let Some((next, rest)) = self.other_settings.split_first().filter(|_| !runs_program)
            && (dead_end.is_some() || !matches!(verdict, Verdict::Same | Verdict::Passes))
        {
            (self.job.say)(
                "the recorded request does not get through a provider that is shut in, so it is sent to a free one"
                    .into(),
            );
            (self.trial.setting, self.other_settings) = (next, rest);
            self.clearance = Clearance::new(self.trial.subject, next);
            return self.test_recorded(value, change);
        }
        if let Some(dead_end) = dead_end {
            let reason = self.clearance.refusal(&dead_end, self.job.is_bundle);
            return Err(Stop::Trouble(ShrinkError::refused(self.trial.subject.call, reason)));
        }
        self.count_and_announce(change, failed.as_ref(), verdict);
        self.own_failure = failed.filter(|_| verdict == Verdict::Same).map(|failed| failed.failure);
        Ok(verdict)
    }

    fn count_and_announce(&mut self, change: &str, failed: Option<&Failed>, verdict: Verdict) {
        self.tries += 1;
        self.last_try = match (failed, verdict) {
            (None, _) => "passes".to_owned(),
            (_, Verdict::Same) => "fails the same way".to_owned(),
            (Some(Failed { rpc, failure }), _) => format!("fails in {}: {failure}", rpc.name().unwrap_or_default()),
        };
        let shown = match verdict {
            Verdict::FailsOtherwise if self.clearance.hindrance(failed).is_some() => "gets past that failure",
            Verdict::FailsOtherwise => "fails in another way",
            Verdict::Rejected => "is refused before that call",
            _ => &self.last_try,
        };
        (self.job.say)(format!("try {}, {change}: {shown}", self.tries));
    }
}

impl Test for Tester<'_> {
    fn test(&mut self, value: &Value, change: &str) -> Result<Verdict, Stop> {
        if self.ledger.has_leftover() {
            return Err(Stop::Leftover);
        }
        if self.attempts >= MOST_TRIES {
            return Err(Stop::TooManyTries);
        }
        if self.own_failure.is_none() {
            return self.test_recorded(value, change);
        }
        let say = self.job.say;
        let withhold = |reason: &str| {
            say(format!("not sent, {change}: {reason}"));
            Ok(Verdict::Withheld)
        };
        let Some(latitude) = self.clearance.latitude(value) else {
            return withhold("it could act on something else");
        };
        if self.trial.creates_for_real()
            && let Some(conflict) = outside_files::in_try(self.trial.subject, value, self.workplace)
        {
            return withhold(&conflict);
        }
        let failed = self.carry_out(value, latitude)?;
        let verdict = self.judge(value, failed.as_ref());
        match self.clearance.hindrance(failed.as_ref()) {
            Some(_) if verdict != Verdict::Same && self.clearance.fails_within_provider() => {}
            Some(hindrance) => return withhold(&hindrance),
            None if verdict == Verdict::Same => self.clearance.note_repeated(value, latitude),
            None => {}
        }
        self.count_and_announce(change, failed.as_ref(), verdict);
        Ok(verdict)
    }
}
