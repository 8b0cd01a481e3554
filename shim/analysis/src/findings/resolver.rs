//! Decides which findings stand, and in what order. No rule knows its place, or any other rule.

use std::collections::HashSet;

use super::diagnosis::Diagnosis;
use super::finding::Slowness;
use super::signals::{Case, Failure};
use super::*;
use crate::model::Run;
use crate::model::stats::group_by;

/// These can hold of a call beside an earlier hypothesis, and be no effect of that.
const INDEPENDENT: [&str; 2] = [stuck::cpu_starved::RULE.name, errors::other_provider::RULE.name];
/// The provider's API requests could have said more of these.
const WANT_REQUESTS: [&str; 4] =
    [provider_error::RULE.name, long_call::RULE.name, stuck::polling::RULE.name, stuck::no_answer::RULE.name];
/// A hypothesis may look through all the requests of the run for each call that it is asked about.
const MOST_FAILURES: usize = 1000;

/// The worst come first, and among equals the root cause.
pub fn resolve(run: &Run, order: &[Rule]) -> Vec<Finding> {
    let mut unexplained = Unexplained::all_of(run);
    let mut findings = Vec::new();
    let are_weighed_together = |one: &Rule, next: &Rule| {
        matches!(
            (one.find, next.find),
            (Finder::WhyFailed(_), Finder::WhyFailed(_)) | (Finder::WhySlow(_), Finder::WhySlow(_))
        )
    };
    for rules in order.chunk_by(are_weighed_together) {
        let by_rule = match rules[0].find {
            Finder::InRun(find) => vec![find(&unexplained)],
            Finder::WhyFailed(_) => why_calls_failed(&unexplained, rules),
            Finder::WhySlow(_) => why_calls_are_slow(&unexplained, rules),
        };
        for (rule, found) in rules.iter().zip(by_rule) {
            for finding in found {
                let finding = complete(run, rule, finding);
                unexplained.remove_explained_by(&finding);
                findings.extend(injection::mark(run, finding, rule.cause));
            }
        }
    }
    put_in_order(&mut findings);
    findings
}

fn why_calls_failed(unexplained: &Unexplained, rules: &[Rule]) -> Vec<Vec<Finding>> {
    let run = unexplained.run;
    let mut by_rule = Vec::from_iter(rules.iter().map(|_| Vec::new()));
    for call in unexplained.provider_errors().take(MOST_FAILURES) {
        let failure = Failure::of(run, call);
        let test = |rule: &Rule| if let Finder::WhyFailed(diagnose) = rule.find { diagnose(&failure) } else { None };
        weigh(rules, test).for_each(|(rule, diagnosis)| by_rule[rule].push((call, diagnosis)));
    }
    by_rule.into_iter().map(|diagnosed| errors::findings(run, diagnosed)).collect()
}

fn why_calls_are_slow(unexplained: &Unexplained, rules: &[Rule]) -> Vec<Vec<Finding>> {
    let run = unexplained.run;
    let slow = run.calls.iter().filter(|call| stuck::is_worth_a_look(run, call));
    let slow = slow.filter(|call| unexplained.slowness(call) != Slowness::Explained);
    let cases: Vec<_> = group_by(slow, |call| call.launch).values().flat_map(|calls| Case::all(run, calls)).collect();
    let mut by_rule = Vec::from_iter(rules.iter().map(|_| Vec::new()));
    for case in &cases {
        let test = |rule: &Rule| {
            let Finder::WhySlow(diagnose) = rule.find else { return None };
            diagnose(case)
                .filter(|found| !found.may_be_healthy || stuck::is_long(run, case.call) || run.was_cut_off(case.call))
        };
        weigh(rules, test).for_each(|(rule, diagnosis)| by_rule[rule].push((case, diagnosis)));
    }
    by_rule.into_iter().map(stuck::findings).collect()
}

/// Tests every hypothesis on one call, and gives those that stand, each with its position among the rules.
///
/// The best is the first that is measured, or else the first. The rest are taken for its effects, unless they are
/// independent, or the best may be about another call.
fn weigh(rules: &[Rule], test: impl Fn(&Rule) -> Option<Diagnosis>) -> impl Iterator<Item = (usize, Diagnosis)> {
    let mut held: Vec<_> =
        rules.iter().enumerate().filter_map(|(position, rule)| Some((position, test(rule)?))).collect();
    held.sort_by_key(|(_, diagnosis)| diagnosis.settled_by.is_some());
    let mut is_explained = false;
    held.into_iter().filter(move |(position, diagnosis)| {
        let is_independent = INDEPENDENT.contains(&rules[*position].name);
        let stands = !is_explained || is_independent;
        is_explained |= diagnosis.is_of_this_call && !is_independent;
        stands
    })
}

fn complete(run: &Run, rule: &Rule, mut finding: Finding) -> Finding {
    finding.kind = rule.name;
    finding.level = finding.level.max(rule.severity);
    finding.launches.sort_unstable();
    finding.launches.dedup();
    let calls: Vec<_> = finding.calls.iter().map(|&call| &run.calls[call]).collect();
    let wants_log = WANT_REQUESTS.contains(&finding.kind);
    if let Some(advice) = wants_log.then(|| evidence::advice_on_provider_log(run, &calls)).flatten() {
        finding.is_minor = false;
        finding.advice = match finding.advice.as_str() {
            "" => advice.to_owned(),
            own => format!("{own} Also {advice}"),
        };
    }
    finding.because(evidence::candidates(&calls))
}

/// A warning that gives the cause of a failure goes before the error that only says that it failed. The
/// deadline's finding has the causes in it, and is the first of all.
fn put_in_order(findings: &mut [Finding]) {
    let causeless = findings.iter().filter(|finding| finding.level == Level::Error && finding.confidence.is_none());
    let failed: HashSet<_> = causeless.flat_map(|finding| finding.calls.clone()).collect();
    findings.sort_by_cached_key(|finding| {
        let explains_an_error = finding.confidence.is_some() && finding.calls.iter().any(|call| failed.contains(call));
        let level = if finding.level == Level::Warning && explains_an_error { Level::Error } else { finding.level };
        (finding.kind != deadline::RULE.name, level)
    });
}
