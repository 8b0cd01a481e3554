//! All that there is to know about one kind of finding.

use super::finding::{Finding, Level};
use super::injection::{Cause, Injections};
use super::unexplained::Unexplained;

/// The comment at the top of a rule's file is its entry in the manual's list of findings.
pub struct Rule {
    /// What reports call the kind. It is promised to stay.
    pub name: &'static str,
    /// That of its worst case. A milder case lowers it.
    pub severity: Level,
    /// Rules are asked from the lowest rank up, which is the order of causes: a later rule leaves alone the launches
    /// and calls that an earlier one has explained. Among findings of one severity, the lowest rank is shown first.
    pub rank: u32,
    pub(super) find: fn(&Unexplained) -> Vec<Finding>,
    /// Whether the faults that were injected into its calls are what caused it.
    pub(super) cause: fn(&Injections) -> Cause,
}
