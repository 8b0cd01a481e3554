//! Each cause, beside what looks like it and is not.

use os::inspect::{Child, Connects, Flow, Socket, SocketState};

use crate::findings::testing::*;
use crate::model::time_split::{CallSplitter, Part};

const LOCKED: &[&str] = &["runtime.gopark", "sync.(*Mutex).Lock", "main.link"];
const SLEEPING: &[&str] = &["runtime.gopark", "time.Sleep", "main.build"];
const LOOKS: &[u64] = &[3_000, 30_000, 70_000];

fn two_stuck() -> Story {
    Story::launched().open(APPLY, 10).open(APPLY, 11)
}

fn asking(story: Story, times: impl Iterator<Item = u64>, end: &ApiEnd) -> Story {
    let get = ApiStart { method: "GET".into(), ..ApiStart::default() };
    times.fold(story, |story, at| story.api(at..at + 20, get.clone(), end.clone()))
}

#[test]
fn locks_are_a_deadlock_only_if_no_holder_is_at_work() {
    let dead = two_stuck().inspected(LOOKS, &with_stacks(&[(2, LOCKED)])).cut_off();
    assert_found(&dead, &["deadlock", "run-killed"], &["for a lock in main.link (a.go:1)", "For 67.0 s no call"]);
    let queued = two_stuck().inspected(LOOKS, &with_stacks(&[(1, LOCKED), (1, SLEEPING)])).cut_off();
    assert_found(&queued, &["run-killed", "long-call"], &["for a lock in main.link", "in a pause in main.build"]);
    let on_a_timer = two_stuck().inspected(LOOKS, &with_stacks(&[(2, &["runtime.chanrecv", "main.build"])])).cut_off();
    assert_eq!(kinds(&on_a_timer), ["run-killed", "long-call"]);
    let holder_is_running = two_stuck().inspected(LOOKS, &with_stacks(&[(1, LOCKED)])).cut_off();
    assert!(!kinds(&holder_is_running).contains(&"deadlock"));
}

#[test]
fn calls_that_wait_for_one_shared_load_are_no_queue() {
    let ending_at = |ends: [u64; 4]| {
        let story = ends.iter().fold(Story::launched(), |story, &end| story.call(APPLY, 10..end, ok()));
        story.inspected(&[3_000, 4_000], &with_stacks(&[(3, LOCKED), (1, SLEEPING)])).shuts_down(20_001).finish()
    };
    assert_found(&ending_at([5_000, 10_000, 15_000, 20_000]), &["one-at-a-time"], &["in main.link"]);
    assert_found(&ending_at([19_900, 19_950, 19_990, 20_000]), &[], &[]);
}

fn connected(stack: &[&str], sent_bytes: u64, received_bytes: u64, silence: u64) -> Inspection {
    let flow = Some(Flow { sent_bytes, received_bytes, since_sent: silence * 1000, since_received: silence * 1000 });
    let peer = "10.0.0.9:443".parse().unwrap();
    let socket = Socket { inode: 1, peer, state: SocketState::Open, unsent_bytes: 0, unread_bytes: 0, flow };
    Inspection { connections: Some(vec![Connection { socket, is_to_proxy: false }]), ..with_stacks(&[(1, stack)]) }
}

fn one_stuck(seen: &Inspection) -> crate::model::Run {
    Story::launched().open(APPLY, 10).inspected(LOOKS, seen).cut_off()
}

#[test]
fn a_handshake_is_unanswered_only_if_nothing_ever_came() {
    let connecting = ["runtime.selectgo", "net/http.(*Transport).getConn", "main.read"];
    assert_found(
        &one_stuck(&connected(&connecting, 1471, 0, 4_000)),
        &["no-answer", "run-killed"],
        &["TLS handshake", "two packets"],
    );
    assert_eq!(kinds(&one_stuck(&connected(&connecting, 1471, 900, 4_000))), ["run-killed", "long-call"]);
    assert_eq!(kinds(&one_stuck(&connected(SLEEPING, 1471, 0, 4_000))), ["run-killed", "long-call"]);
}

#[test]
fn a_sleep_is_for_a_rate_limit_only_by_its_name_and_with_no_request_between() {
    let limited = ["time.Sleep", "main.(*RateLimitTransport).RoundTrip"];
    assert_found(&one_stuck(&connected(&limited, 9, 9, 69_000)), &["api-throttled", "run-killed"], &["Likely"]);
    assert_eq!(kinds(&one_stuck(&connected(&limited, 9, 9, 1_000))), ["run-killed", "long-call"]);
    assert_eq!(kinds(&one_stuck(&connected(SLEEPING, 9, 9, 69_000))), ["run-killed", "long-call"]);
}

#[test]
fn the_last_sample_does_not_decide_alone() {
    let waiting = connected(&["net.(*conn).Read", "main.query"], 9, 0, 60_000);
    let story = Story::launched().open(APPLY, 10).inspected(&[3_000, 30_000, 65_000], &waiting);
    let run = story.inspected(&[70_000], &with_stacks(&[(1, SLEEPING)])).cut_off();
    assert_found(&run, &["no-answer", "run-killed"], &["had been waiting", "main.query"]);
}

#[test]
fn with_no_stacks_the_log_shows_a_deadlock_and_the_report_says_what_it_lacks() {
    let unreadable = Inspection { goroutines: GoroutineReading::Unreadable("old Go".into()), ..Inspection::default() };
    let story =
        [1, 2].iter().fold(two_stuck(), |story, &lock| story.then(20, Event::LockWait { lock, is_over: false }));
    let phrases = ["2 waits that never ended", "could not be read: old Go"];
    assert_found(&story.inspected(LOOKS, &unreadable).cut_off(), &["deadlock", "run-killed"], &phrases);
}

#[test]
fn retries_are_not_polling_and_a_poll_that_ends_well_is_a_note() {
    let slow = || Story::launched().call(APPLY, 10..70_000, ok());
    let times = || (100..69_000).step_by(5_000);
    let conflict = ApiEnd { error_code: Some("DependencyViolation".into()), ..answered(400) };
    let phrases = ["HTTP 400 DependencyViolation", "14 times", "still uses", "Note"];
    assert_found(&asking(slow(), times(), &conflict).shuts_down(70_001).finish(), &["api-retries"], &phrases);

    let waiting = slow().then(50, Event::WaitsForState(vec!["active".into()]));
    let pending = ApiEnd { states: vec!["active".into(), "pending".into()], ..answered(200) };
    let phrases = ["the state active, and the API keeps saying pending", "Note"];
    assert_found(&asking(waiting, times(), &pending).shuts_down(70_001).finish(), &["polling"], &phrases);
}

#[test]
fn a_poll_that_is_cut_short_early_is_no_finding_but_a_retried_error_is() {
    for (status, expected) in [(200, &["run-killed"][..]), (503, &["api-retries", "run-killed"])] {
        let story = asking(Story::launched().open(APPLY, 10), (100..20_000).step_by(3_000), &answered(status));
        assert_eq!(kinds(&story.cut_off()), expected);
    }
}

#[test]
fn requests_that_could_be_either_calls_are_not_pinned_on_one() {
    let story = asking(two_stuck(), (100..70_000).step_by(5_000), &answered(503));
    assert_found(&story.cut_off(), &["api-retries", "run-killed"], &["At least one of 2 calls"]);
}

#[test]
fn pages_with_no_pause_are_many_requests_and_not_polling() {
    let story = asking(Story::launched().call(APPLY, 10..70_000, ok()), (100..69_000).step_by(25), &answered(200));
    assert_found(&story.shuts_down(70_001).finish(), &["many-requests"], &["about 2756 times", "Note"]);
}

#[test]
fn the_systems_counters_tell_a_refusal_from_a_name_that_does_not_resolve() {
    for (begun, failed, cause) in [(4, 4, "are refused"), (0, 0, "does not resolve"), (4, 0, "ends with no answer")] {
        let story = (1..=4).fold(Story::launched().open(APPLY, 10), |story, number| {
            let start = ApiStart {
                request: RequestNumber(number),
                source: ApiSource::Log,
                host: "a.test".into(),
                ..ApiStart::default()
            };
            story.then(100 * u64::from(number), Event::ApiStarted(Box::new(start)))
        });
        let seen = Inspection { connects: Some(Connects { begun, failed }), ..with_stacks(&[(1, SLEEPING)]) };
        assert_found(&story.inspected(LOOKS, &seen).cut_off(), &["cannot-connect", "run-killed"], &[cause, "a.test"]);
    }
}

#[test]
fn a_provider_that_waits_for_a_core_is_not_called_waiting() {
    let runnable = |seconds: u64| Inspection { runnable: Some(seconds * 1_000_000), ..with_stacks(&[]) };
    let story = Story::launched().open(APPLY, 10).inspected(&[3_000], &runnable(2)).inspected(&[70_000], &runnable(60));
    assert_found(&story.cut_off(), &["cpu-starved", "run-killed"], &["other work takes the cores"]);
}

#[test]
fn a_child_is_waited_for_only_if_it_began_in_the_call_and_a_goroutine_waits_for_one() {
    let with = |stack: &[&str], age: u64| {
        let child = Child { pid: 7, parent: 1, program: "helper".into(), age: age * 1000, cpu: 0 };
        one_stuck(&Inspection { children: vec![child], ..with_stacks(&[(1, stack)]) })
    };
    let waiting = ["os.(*Process).Wait", "os/exec.(*Cmd).Wait", "main.run"];
    assert_found(&with(&waiting, 69_000), &["child-process", "run-killed"], &["`helper`"]);
    assert_eq!(kinds(&with(SLEEPING, 69_000)), ["run-killed", "long-call"]);
    assert_eq!(kinds(&with(&waiting, 500_000)), ["run-killed", "long-call"]);
    assert_eq!(kinds(&with(&waiting, 1_000)), ["run-killed", "long-call"]);
}

#[test]
fn a_connect_is_dropped_only_if_the_same_one_lasts_and_the_call_waits_for_it() {
    let connecting = |stack: &[&str]| {
        let mut seen = connected(stack, 0, 0, 0);
        seen.connections.iter_mut().flatten().for_each(|it| it.socket.state = SocketState::Connecting);
        seen
    };
    let dialling = ["runtime.selectgo", "net/http.(*Transport).getConn", "main.read"];
    assert_found(&one_stuck(&connecting(&dialling)), &["cannot-connect", "run-killed"], &["SYN_SENT"]);
    assert_eq!(kinds(&one_stuck(&connecting(SLEEPING))), ["run-killed", "long-call"]);
    let story = Story::launched().open(APPLY, 10).inspected(&[3_000, 30_000], &with_stacks(&[(1, &dialling)]));
    assert_eq!(kinds(&story.inspected(&[70_000], &connecting(&dialling)).cut_off()), ["run-killed", "long-call"]);
}

#[test]
fn a_connection_is_unanswered_only_if_it_is_silent_and_is_this_calls() {
    let reading = ["net.(*conn).Read", "main.query"];
    assert_found(&one_stuck(&connected(&reading, 9, 0, 60_000)), &["no-answer", "run-killed"], &[]);
    assert_eq!(kinds(&one_stuck(&connected(&reading, 9, 9_000, 100))), ["run-killed", "long-call"]);
    assert_eq!(kinds(&one_stuck(&connected(&reading, 9, 9, 900_000))), ["run-killed", "long-call"]);
    assert_eq!(kinds(&one_stuck(&connected(SLEEPING, 9, 9, 60_000))), ["run-killed", "long-call"]);
}

#[test]
fn repeats_explain_a_call_only_if_they_are_many_and_fill_its_time() {
    for (status, kind) in [(503, "api-retries"), (200, "polling")] {
        let after = |times: &[u64], last: u64| {
            let story = asking(Story::launched().open(APPLY, 10), times.iter().copied(), &answered(status));
            let put = ApiStart { method: "PUT".into(), ..ApiStart::default() };
            kinds(&story.api(last..last + 1, put, answered(201)).sample(70_000, 1, 1).cut_off())
        };
        assert_eq!(after(&[100, 20_000, 40_000], 60_000), [kind, "run-killed"]);
        assert_eq!(after(&[100, 40_000], 60_000), ["run-killed", "long-call"]);
        assert_eq!(after(&[100, 600, 1_100], 1_600), ["run-killed", "long-call"]);
    }
}

#[test]
fn a_polled_kubernetes_object_gives_its_phase_its_reasons_and_its_finalizers() {
    let object =
        KubernetesObject { reasons: vec!["SomeFinalizersRemain".into()], finalizers: vec!["a.test/keep".into()] };
    let end = ApiEnd { states: vec!["Terminating".into()], object: Some(object), ..answered(200) };
    let run = asking(Story::launched().open(APPLY, 10), (100..70_000).step_by(5_000), &end).cut_off();
    assert_found(&run, &["polling", "run-killed"], &["Terminating", "SomeFinalizersRemain", "finalizers a.test/keep"]);
}

#[test]
fn a_provider_is_not_starved_for_a_brief_wait_or_while_it_mostly_has_a_core() {
    let with = |runnable: u64, cpu: u64| {
        let seen = |seconds: u64| Inspection { runnable: Some(seconds * 1_000_000), ..with_stacks(&[]) };
        let story = Story::launched().open(APPLY, 10).inspected(&[3_000], &seen(0)).sample(70_000, cpu * 1000, 1);
        kinds(&story.then(70_000, Event::Inspected(Box::new(seen(runnable)))).cut_off())
    };
    assert_eq!(with(60, 5), ["cpu-starved", "run-killed"]);
    assert_eq!(with(5, 0), ["run-killed", "long-call"]);
    assert_eq!(with(60, 120), ["run-killed", "long-call"]);
}

#[test]
fn a_tunnel_that_stays_open_is_no_wait_for_the_api() {
    let tunnel = ApiStart { tunnelled: Some("asked for".into()), source: ApiSource::Proxy, ..ApiStart::default() };
    let story = Story::launched().call(APPLY, 10..70_000, ok()).api(20..69_000, tunnel, ApiEnd::default());
    let run = story.shuts_down(70_001).finish();
    assert_eq!((kinds(&run), run.calls[0].requests.len()), (vec!["long-call"], 1));
    let split = CallSplitter::new(&run, &run.launches).of_call(&run.calls[0]);
    assert_eq!(split.time_in(Part::Api), 0);
}
