//! Which argument holds the bytes of some failed calls, and how large it was in calls like them that passed.

use journal::Outcome;
use protocol::Change;
use text::units::{count, size};

use super::evidence;
use crate::model::stats::group_by;
use crate::model::{Call, Run};

/// No limit worth the name is lower, and small requests differ in size for any reason.
pub const SMALLEST_LIMIT: u64 = 1024;
const MOST_NAMED: usize = 30;

pub struct Sizes<'a> {
    pub attribute: &'a str,
    pub smallest_failed: u64,
    largest_passed: Option<(&'a Call, u64)>,
    /// How many passed, whether or not the argument was large enough in them to be measured.
    passed: usize,
}

impl<'a> Sizes<'a> {
    pub fn of(run: &'a Run, failed: &[&'a Call]) -> Option<Self> {
        let largest_of_each = failed.iter().filter_map(|&call| Some((call, call.checked().large.first()?)));
        let by_attribute = group_by(largest_of_each, |&(call, (name, _))| (call.rpc_name(), call.type_name(), name));
        let ((rpc, type_name, attribute), group) = by_attribute.into_iter().max_by_key(|(_, group)| group.len())?;
        let smallest_failed = group.iter().map(|(_, (_, bytes))| *bytes).min()?;
        let alike = run.calls.iter().filter(|call| call.rpc_name() == rpc && call.type_name() == type_name);
        let has_passed = |call: &&Call| call.outcome == Outcome::Ok && call.subject.change != Some(Change::Delete);
        let passed: Vec<_> = alike.filter(has_passed).collect();
        let size_in = |call: &'a Call| Some((call, call.checked().large.iter().find(|(name, _)| name == attribute)?.1));
        let largest_passed = passed.iter().filter_map(|call| size_in(call)).max_by_key(|&(_, bytes)| bytes);
        Some(Self { attribute, smallest_failed, largest_passed, passed: passed.len() })
    }

    pub fn is_a_clean_split(&self) -> bool {
        self.largest_passed.is_none_or(|(_, bytes)| bytes < self.smallest_failed)
    }

    pub fn has_a_wide_gap(&self) -> bool {
        let largest_passed = self.largest_passed.map_or(0, |(_, bytes)| bytes);
        self.passed > 0 && is_a_wide_gap(largest_passed, self.smallest_failed)
    }

    pub fn sentence(&self) -> String {
        let attribute = self.attribute;
        let failed = exactly(self.smallest_failed);
        let Some((call, bytes)) = self.largest_passed else {
            let others = match self.passed {
                0 => "No call like it passed".to_owned(),
                some => format!("It was small in the {} that passed", count(some, "call")),
            };
            return format!("The bytes are in {attribute}. The smallest that failed has {failed}. {others}.");
        };
        let passed = format!("{}, in {}", exactly(bytes), call.target().unwrap_or_default());
        if !self.is_a_clean_split() {
            return format!(
                "Size is likely not the cause: {attribute} failed with {failed}, and passed with {passed}."
            );
        }
        format!(
            "The bytes are in {attribute}. The smallest that failed has {failed}. The largest that passed has {passed}."
        )
    }
}

/// Wide enough not to be chance.
pub fn is_a_wide_gap(largest_passed: u64, smallest_failed: u64) -> bool {
    smallest_failed > largest_passed.saturating_mul(2).max(4 * SMALLEST_LIMIT)
}

/// For calls whose failure may be a matter of size. It takes the place of the usual short list of calls.
pub fn evidence(run: &Run, failed: &[&Call]) -> Vec<String> {
    let Some(sizes) = Sizes::of(run, failed).filter(|sizes| sizes.smallest_failed >= SMALLEST_LIMIT) else {
        return Vec::from_iter(evidence::affected(failed));
    };
    let mut lines = vec![sizes.sentence()];
    if failed.len() > 1 {
        lines.push(format!("Failed so: {}.", evidence::list_of_up_to(MOST_NAMED, failed)));
    }
    lines
}

fn exactly(bytes: u64) -> String {
    if bytes < 1024 { format!("{bytes} bytes") } else { format!("{bytes} bytes ({})", size(bytes)) }
}
