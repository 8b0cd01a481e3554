//! Decides which requests to try: first with less in them, and then with shorter strings.

mod dropping;
mod shortening;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use protocol::schema::Shape;
use protocol::value::{self, Value};
use text::token::fingerprint;

use super::naming::Reach;
use super::needs::{Boundary, Need, Reason};
use super::place::{self, Place, Step};
use super::{Conclusion, Stop};

/// How often a request must fail to count as failing each time.
const REPEATS: usize = 2;
/// Of the result and of a request that passed. A failure that comes by chance gets through in under 1 of 100 searches.
const CONFIRMATIONS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Same,
    Passes,
    FailsOtherwise,
    /// It did not get as far as the call that failed.
    Rejected,
    /// It could have acted on something else, so what it does is not known.
    Withheld,
}

pub trait Test {
    /// `change` says in words what is being tried.
    fn test(&mut self, value: &Value, change: &str) -> Result<Verdict, Stop>;
}

/// What a try must not vary.
#[derive(Clone, Copy)]
pub struct Caution {
    /// A string up to this length may be the name of something, and a part of it the name of something else.
    pub longest_name: usize,
    pub reach: Reach,
}

pub struct Search<'a> {
    root: Place<'a>,
    caution: Caution,
    tester: &'a mut dyn Test,
    smallest: Value,
    has_failed: bool,
    /// The last value that got as far as the call, and did not fail the same way.
    last_passing: Option<Value>,
    /// What `smallest` was when nothing more could be dropped.
    before_shortening: Option<Value>,
    /// By a fingerprint of the value, so that none is sent twice.
    verdicts: HashMap<String, Verdict>,
    limits: Vec<Limit>,
    /// The strings that did not fail so with filler in their place.
    needed_texts: Vec<Vec<Step>>,
}

struct Limit {
    steps: Vec<Step>,
    /// A size or a count.
    reason: Reason,
    /// The request just under it.
    below: Value,
}

impl<'a> Search<'a> {
    pub fn new(shape: &'a Shape, recorded: Value, caution: Caution, tester: &'a mut dyn Test) -> Self {
        Self {
            root: Place::root(shape),
            caution,
            tester,
            smallest: recorded,
            has_failed: false,
            last_passing: None,
            before_shortening: None,
            verdicts: HashMap::new(),
            limits: Vec::new(),
            needed_texts: Vec::new(),
        }
    }

    pub fn run(&mut self, may_lie_outside: bool) -> Conclusion {
        self.conclude(may_lie_outside).unwrap_or_else(Conclusion::Stopped)
    }

    pub fn into_smallest(self) -> Option<Value> {
        self.has_failed.then_some(self.smallest)
    }

    fn conclude(&mut self, may_lie_outside: bool) -> Result<Conclusion, Stop> {
        for _ in 0..REPEATS {
            if self.tester.test(&self.smallest, "the recorded request")? != Verdict::Same {
                return Ok(Conclusion::DoesNotRepeat);
            }
            self.has_failed = true;
        }
        self.verdicts.insert(key(&self.smallest), Verdict::Same);
        self.drop_all()?;
        self.before_shortening = Some(self.smallest.clone());
        self.shorten_all()?;
        let always_failed = !self.verdicts.values().any(|it| matches!(it, Verdict::Passes | Verdict::FailsOtherwise));
        let has_withheld = self.verdicts.values().any(|&verdict| verdict == Verdict::Withheld);
        if always_failed && has_withheld && self.before_shortening.as_ref() == Some(&self.smallest) {
            return Err(Stop::Withheld);
        }
        if !self.is_steady()? {
            return Ok(Conclusion::Unsteady);
        }
        let is_empty = self.root.children(&self.smallest).is_empty();
        Ok(if always_failed && (is_empty || may_lie_outside) { Conclusion::NotTheRequest } else { Conclusion::Shrunk })
    }

    /// The smallest request alternates with one that passed, so that a change over time shows too.
    fn is_steady(&mut self) -> Result<bool, Stop> {
        let under_limits: Vec<_> = self.limits.iter().map(|limit| &limit.below).collect();
        let (passing, words) = if under_limits.is_empty() {
            (Vec::from_iter(&self.last_passing), "a request that did not fail so")
        } else {
            (under_limits, "the request just under the limit")
        };
        let mut passing = passing.iter().cycle();
        for _ in 0..CONFIRMATIONS.max(self.limits.len()) {
            if self.tester.test(&self.smallest, "the smallest request")? != Verdict::Same {
                return Ok(false);
            }
            if let Some(value) = passing.next()
                && self.tester.test(value, words)? == Verdict::Same
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Makes the value the smallest so far if it fails the same way, and says whether it does.
    fn adopt(&mut self, value: Value, change: &str) -> Result<bool, Stop> {
        let key = key(&value);
        let verdict = match self.verdicts.get(&key) {
            Some(&verdict) => verdict,
            None => self.tester.test(&value, change)?,
        };
        self.verdicts.insert(key, verdict);
        match verdict {
            Verdict::Same => self.smallest = value,
            Verdict::Passes | Verdict::FailsOtherwise => self.last_passing = Some(value),
            Verdict::Rejected | Verdict::Withheld => {}
        }
        Ok(verdict == Verdict::Same)
    }

    fn known(&self, value: &Value) -> Option<Verdict> {
        self.verdicts.get(&key(value)).copied()
    }

    /// The least size that fails, of the multiples of `step` in `sizes`. The end of that range is known to fail.
    fn bisect(
        &mut self,
        sizes: std::ops::Range<usize>,
        step: usize,
        request: &dyn Fn(usize) -> (Value, String),
    ) -> Result<usize, Stop> {
        let mut failing = sizes.end;
        let mut low = sizes.start.div_ceil(step);
        let mut high = sizes.end.div_ceil(step);
        while low < high {
            let middle = low.midpoint(high);
            let (value, change) = request(middle * step);
            if self.adopt(value.clone(), &change)? {
                failing = middle * step;
                high = middle;
            } else if self.known(&value) == Some(Verdict::Withheld) {
                break;
            } else {
                low = middle + 1;
            }
        }
        Ok(failing)
    }

    /// Absent unless `below` has been tried, and got as far as the call without this failure.
    fn boundary(&self, below: &Value, passes: usize, fails: usize) -> Option<Boundary> {
        let verdict =
            self.known(below).filter(|verdict| matches!(verdict, Verdict::Passes | Verdict::FailsOtherwise))?;
        Some(Boundary { passes, fails, fails_otherwise_below: verdict == Verdict::FailsOtherwise })
    }

    /// `below` has one element fewer than `fails`. Says whether it was seen not to fail so.
    fn note_count_limit(&mut self, place: &Place, below: Value, fails: usize) -> bool {
        let Some(boundary) = self.boundary(&below, fails - 1, fails) else { return false };
        self.limits.push(Limit { steps: place.steps.clone(), reason: Reason::Count(boundary), below });
        true
    }

    fn limit_at(&self, place: &Place) -> Option<&Limit> {
        self.limits.iter().find(|limit| limit.steps == place.steps)
    }

    /// Limits come first.
    pub fn needs(&self) -> Vec<Need> {
        let mut needs = Vec::new();
        if self.has_failed {
            self.list_needs(&self.root, Reason::Required, &mut needs);
        }
        needs.sort_by_key(|need| !matches!(need.reason, Reason::Size(_) | Reason::Count(_)));
        needs
    }

    /// `outer` is why `parent` is there.
    fn list_needs(&self, parent: &Place, outer: Reason, needs: &mut Vec<Need>) {
        let value = self.before_shortening.as_ref().unwrap_or(&self.smallest);
        for place in parent.children(value) {
            let reason = match self.known(&place::without(value, std::slice::from_ref(&place))) {
                _ if self.is_destination(&place) && !place.is_required() => Reason::Destination,
                Some(Verdict::Passes | Verdict::FailsOtherwise) => Reason::Needed,
                _ if self.needed_texts.contains(&place.steps) && !place.is_required() => Reason::Needed,
                Some(Verdict::Withheld) if place.get(value) == place.get(&self.smallest) => Reason::Destination,
                // What a needed block requires is needed.
                Some(Verdict::Rejected) => outer,
                None if !self.can_drop(parent, &place) => outer,
                _ => Reason::Untested,
            };
            let holds_limit = self.limits.iter().any(|limit| limit.steps.starts_with(&place.steps));
            let is_divided = *place.shape != Shape::Dynamic && reason != Reason::Destination;
            match self.limit_at(&place) {
                Some(limit) => needs.push(Need { path: place.path, reason: limit.reason }),
                None if (is_divided || holds_limit) && !place.children(value).is_empty() => {
                    self.list_needs(&place, reason, needs);
                }
                None => needs.push(Need { path: place.path, reason }),
            }
        }
    }
}

fn key(value: &Value) -> String {
    fingerprint(value::encode(value), 16)
}
