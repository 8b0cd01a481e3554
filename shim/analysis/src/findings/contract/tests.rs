//! Conclusions that must not become a warning, and those that no real provider here gives on demand.

use protocol::checks::{How, Mismatch};

use crate::findings::testing::*;

fn broken(how: How, is_forgiven: bool) -> Check {
    Check { broken: vec![Mismatch { attribute: "name".into(), how }], is_forgiven, ..Check::default() }
}

fn applied(check: Check) -> Story {
    Story::launched().call(APPLY, 11..20, ok()).checked(check).shuts_down(30)
}

#[test]
fn a_difference_is_an_error_only_if_the_cli_refused_it() {
    let refused = applied(broken(How::Dropped, false)).finish_with(1);
    assert_found(&refused, &["inconsistent-result"], &["name has lost its value"]);
    assert_quiet(applied(broken(How::Dropped, false)));
    assert_found(&applied(broken(How::Dropped, true)).finish(), &["tolerated-inconsistency"], &["Note"]);
    assert_quiet(applied(broken(How::NullAgainstEmpty, true)));
}

#[test]
fn a_change_in_form_that_may_be_the_users_own_is_only_a_note() {
    let planned = |seen_in| {
        let mismatch = Mismatch { attribute: "name".into(), how: How::LetterCase };
        let check = Check { rewritten: vec![Rewrite { mismatch, seen_in }], ..Check::default() };
        Story::launched().call("PlanResourceChange", 11..20, ok()).checked(check).shuts_down(30).finish()
    };
    assert_found(&planned(None), &["recurring-change"], &["Note", "this is an ordinary change"]);
    assert_found(&planned(Some(Reading::Refresh)), &["recurring-change"], &["Warning", "will come back"]);
}

#[test]
fn an_upgrade_of_the_state_that_fails_has_both_versions() {
    let stored_state = Some(StoredState { version: 1, providers_version: Some(4), misfit: None });
    let story = Story::launched().call("UpgradeResourceState", 11..20, error("no upgrader"));
    let run = story.checked(Check { stored_state, ..Check::default() }).shuts_down(30).finish_with(1);
    assert_found(&run, &["unreadable-state"], &["from schema version 1 to 4", "a version between the two"]);
}

#[test]
fn an_unknown_provider_argument_is_no_finding_where_nothing_fails() {
    let check = Check { unknown_arguments: vec!["host".into()], ..Check::default() };
    let story = Story::launched().call("ConfigureProvider", 11..12, ok()).checked(check);
    assert_quiet(story.call("PlanResourceChange", 13..20, ok()).shuts_down(30));
}
