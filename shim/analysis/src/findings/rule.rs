//! All that there is to know about one kind of finding.

use super::diagnosis::Diagnosis;
use super::finding::{Finding, Level};
use super::injection::{Cause, Injections};
use super::signals::{Case, Failure};
use super::unexplained::Unexplained;

/// The comment at the top of a rule's file is its entry in the manual's list of findings.
pub struct Rule {
    /// What reports call the kind. It is promised to stay.
    pub name: &'static str,
    /// That of its worst case. A milder case lowers it.
    pub severity: Level,
    pub(super) find: Finder,
    /// Whether the faults that were injected into its calls are what caused it.
    pub(super) cause: fn(&Injections) -> Cause,
}

#[derive(Clone, Copy)]
pub(super) enum Finder {
    InRun(fn(&Unexplained) -> Vec<Finding>),
    /// A hypothesis about one call. It reads only signals, and knows no other hypothesis.
    WhyFailed(fn(&Failure) -> Option<Diagnosis>),
    WhySlow(fn(&Case) -> Option<Diagnosis>),
}
