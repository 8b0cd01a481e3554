//! What a provider owes Terraform: that what it plans, applies and reads back agree. This file words the differences.

pub(super) mod absent_after_create;
pub(super) mod final_plan;
pub(super) mod inconsistent_result;
pub(super) mod invalid_plan;
pub(super) mod recurring_change;
#[cfg(test)]
mod tests;
pub(super) mod tolerated;
pub(super) mod unknown_config;
pub(super) mod unreadable_state;

use std::collections::HashSet;

use protocol::Rpc;
use protocol::checks::{How, Mismatch};

use super::{Unexplained, evidence};
use crate::model::stats::group_by;
use crate::model::{Call, Command, Run};

const MOST_ATTRIBUTES: usize = 5;

/// The calls whose answer the CLI refused for what is in `broken`, in groups of those that are alike.
fn refused<'a>(unexplained: &Unexplained<'a>, rpc: Rpc) -> Vec<Vec<&'a Call>> {
    let run = unexplained.run;
    let broken = unexplained.calls().filter(|call| call.rpc == rpc && !call.checked().broken.is_empty());
    let refused = broken.filter(|call| !call.checked().is_forgiven && has_failed_after(run, call));
    group_by(refused, |&call| (call.type_name(), &call.checked().broken)).into_values().collect()
}

/// Whether the CLI failed the call's resource or, where that is not known, its command.
fn has_failed_after(run: &Run, call: &Call) -> bool {
    match call.visit {
        Some(visit) => run.visits[visit].failed(),
        None => !run.command_of(run.launch_of(call)).is_some_and(Command::succeeded),
    }
}

/// A resource is planned a second time for a replacement, and again during its apply.
fn one_for_each_resource<'a>(calls: &[&'a Call]) -> Vec<&'a Call> {
    let mut seen = HashSet::new();
    let is_new = |call: &&Call| call.address.as_ref().is_none_or(|address| seen.insert(address.clone()));
    calls.iter().copied().filter(is_new).collect()
}

/// Such as `a.b and 2 others`.
fn resources(calls: &[&Call]) -> String {
    let first = calls.first().and_then(|call| call.target()).unwrap_or("a resource");
    evidence::and_others(first, calls.len())
}

/// Such as `name differs only in letter case; tags has more elements`.
fn differences<'a>(mismatches: impl IntoIterator<Item = &'a Mismatch>) -> String {
    let all: Vec<_> = mismatches.into_iter().map(difference).collect();
    let mut text = all[..all.len().min(MOST_ATTRIBUTES)].join("; ");
    if all.len() > MOST_ATTRIBUTES {
        text += &format!("; and {} more", all.len() - MOST_ATTRIBUTES);
    }
    text
}

fn difference(mismatch: &Mismatch) -> String {
    let how = match mismatch.how {
        How::LetterCase => "differs only in letter case",
        How::WhiteSpace => "differs only in white space",
        How::Order => "has the same elements in another order",
        How::EqualJson => "is equal JSON that is formatted differently",
        How::Notation => "is the same number, time or duration in another notation",
        How::Punctuation => "differs only in quotes around it, or in a trailing dot or slash",
        How::NullAgainstEmpty => "differs only as null against empty",
        How::Mask => "has a mask or a blank in place of the secret",
        How::Added => "was not set, and has a value",
        How::Dropped => "has lost its value",
        How::MoreElements => "has more elements",
        How::FewerElements => "has fewer elements",
        How::Longer => "has more text around the same value",
        How::Shorter => "has only a part of the value",
        How::WriteOnly => "is write-only, and has a value",
        How::Unknown => "is unknown",
        How::Other => "has another value",
    };
    format!("{} {how}", name_of(mismatch))
}

fn name_of(mismatch: &Mismatch) -> &str {
    if mismatch.attribute.is_empty() { "the whole object" } else { &mismatch.attribute }
}

/// What the user can do until the provider is mended.
fn way_around(mismatch: &Mismatch) -> String {
    let name = name_of(mismatch);
    match mismatch.how {
        How::NullAgainstEmpty => {
            format!("leave {name} out if it is empty, or set it to an empty value if it is left out")
        }
        How::Mask => format!("add {name} to `ignore_changes`, and replace the resource when the secret changes"),
        How::Added | How::MoreElements => format!("give {name} all that the API fills in"),
        How::Dropped | How::FewerElements => format!("check that the API accepts all that is in {name}"),
        How::Unknown => "use another version of the provider".to_owned(),
        _ => format!("write {name} exactly as the provider gives it back"),
    }
}
