//! A call is slow, and no known cause fits. The finding has an account of the call.
//! You see: `Still creating...`.

use journal::Outcome;
use journal::fault_rule::Action;
use text::units::{count, duration};

use super::finding::Slowness;
use super::injection::{Cause, Injections};
use super::stuck::{self};
use super::{Finding, Level, Rule, Unexplained, account, evidence};
use crate::findings::Finder;
use crate::model::stats::{group_by, top};
use crate::model::{Call, Launch, Run};

pub(super) const RULE: Rule = Rule { name: "long-call", severity: Level::Error, find: Finder::InRun(find), cause };

const MOST: usize = 5;
const BUSY_ADVICE: &str =
    "the provider itself is at work: give it more CPU, and look for a very large value in this block.";
const WAITING_ADVICE: &str = "the provider is waiting. If that is for its API, look at this resource on the service's side, \
    and at its `timeouts` block.";

fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let run = unexplained.run;
    let long = run.calls.iter().filter(|call| stuck::is_long(run, call));
    let long = long.filter(|call| unexplained.slowness(call) == Slowness::Unexplained && !run.was_cut_off(call));
    let groups =
        group_by(long, |&call| (call.rpc_name(), call.type_name(), call.outcome.key(), evidence::common_words(call)));
    let groups = groups.into_values().map(|calls| top(calls, usize::MAX, |call| call.duration()));
    let longest_groups = top(groups, MOST, |calls| calls[0].duration());
    longest_groups.iter().map(|calls| explain(run, calls)).collect()
}

/// The longest call comes first.
fn explain(run: &Run, calls: &[&Call]) -> Finding {
    let call = calls[0];
    let others = &calls[1..];
    let launch = run.launch_of(call);
    let is_busy =
        launch.activity(call.interval()).is_some_and(|activity| activity.is_busy() || activity.is_throttled());
    let like_it = format!("{} like it: {}.", count(others.len(), "other long call"), evidence::list(others));
    Finding::new(summary(call, launch))
        .only_a_warning_if(!call.failed() || launch.interrupted_at.is_some())
        .only_a_note_if(stuck::succeeded(run, call))
        .with_no_cause()
        .because_if(!stuck::succeeded(run, call), "tfshim does not know why.")
        .because(evidence::activity(launch, call.interval()))
        .because(call.requests.is_empty().then(|| evidence::api_activity(run, call)))
        .because_of_all(account::of(run, call).lines)
        .because_if(call.errors().next().is_some(), format!("It then said: {}", evidence::complaint(call)))
        .because_if(!others.is_empty(), like_it)
        .advising(if is_busy { BUSY_ADVICE } else { WAITING_ADVICE })
        .quoting(calls)
        .with_slowness(Slowness::PartlyExplained)
}

fn summary(call: &Call, launch: &Launch) -> String {
    let title = call.title();
    let time = duration(call.duration());
    match call.outcome {
        Outcome::Open if launch.life.live => format!("{title} has been open for {time}."),
        Outcome::Open | Outcome::Lost | Outcome::Cancelled => {
            format!("{title} had not been answered after {time}, when it was cut off.")
        }
        _ if launch.interrupted_at.is_some_and(|at| at <= call.until) => {
            format!("{title} had not finished after {time}, when it was interrupted.")
        }
        Outcome::Ok => format!("{title} took {time}, all of it inside the provider."),
        _ => format!("{title} failed after {time}, all of it inside the provider."),
    }
}

fn cause(injections: &Injections) -> Cause {
    injections.injected_if(|action| matches!(action, Action::Delay(_) | Action::Throttle(_) | Action::Hang))
}

#[cfg(test)]
mod tests {
    use crate::findings::testing::*;

    #[test]
    fn nineteen_minutes_of_polling_and_their_error_are_one_finding() {
        let poll = ApiStart { method: "GET".into(), ..ApiStart::default() };
        let story = (1..=19).fold(Story::launched().progress(9, "demo_thing.vm", None), |story, minute| {
            story.sample(minute * 60_000, minute, 1).api(
                minute * 60_000..minute * 60_000 + 50,
                poll.clone(),
                answered(200),
            )
        });
        let run = story.call(APPLY, 10..1_193_010, error("timed out")).shuts_down(1_193_020).finish();
        let phrases = [
            "of demo_thing.vm failed after 19m53s",
            "because it polls GET api.test",
            "19 times",
            "It then said: timed out",
        ];
        assert_found(&run, &["polling"], &phrases);
    }

    #[test]
    fn short_calls_and_go_plugins_streams_are_not_long() {
        let stdio =
            Event::CallStarted { call: CallNumber(99), method: "/plugin.GRPCStdio/StreamStdio".into(), log: None };
        assert_quiet(Story::launched().then(10, stdio).call(APPLY, 10..60_009, ok()).shuts_down(99_000));
    }
}
