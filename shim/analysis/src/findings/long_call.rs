//! A call took long, or is still open.

use facts::units::{count, duration};

use super::{Finding, Level, Unexplained, evidence};
use crate::model::stats::{group_by, top};
use crate::model::{Call, Outcome, Run};

const MOST: usize = 5;

pub(super) fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let long = unexplained.run.calls.iter().filter(|call| is_long(unexplained.run, call));
    let groups =
        group_by(long, |call| (call.rpc.clone(), call.subject.type_name.clone(), call.outcome.key())).into_values();
    let groups = groups.map(|calls| top(calls, usize::MAX, |call| call.duration()));
    top(groups, MOST, |calls| calls[0].duration()).iter().map(|calls| explain(unexplained.run, calls)).collect()
}

/// go-plugin's streams are open for as long as the provider runs, but its Shutdown should be quick.
pub fn is_long(run: &Run, call: &Call) -> bool {
    (!call.is_go_plugins() || call.rpc == "Shutdown") && call.duration() >= run.start.thresholds.long_call
}

/// The longest call comes first.
fn explain(run: &Run, calls: &[&Call]) -> Finding {
    let (call, launch) = (calls[0], run.launch_of(calls[0]));
    let (title, time) = (call.title(), duration(call.duration()));
    let summary = match call.outcome {
        Outcome::Open if launch.life.live => format!("{title} has been open for {time}."),
        Outcome::Open | Outcome::Lost | Outcome::Cancelled => {
            format!("{title} had not been answered after {time}, when it was cut off.")
        }
        Outcome::Ok => format!("{title} took {time}, all of it inside the provider."),
        _ if launch.interrupted_at.is_some_and(|at| at <= call.until) => {
            format!("{title} had not finished after {time}, when it was interrupted.")
        }
        _ => format!("{title} failed after {time}, all of it inside the provider."),
    };
    let is_busy =
        launch.activity(call.interval()).is_some_and(|activity| activity.is_busy() || activity.is_throttled());
    let advice = match is_busy {
        true => "the provider itself is at work: give it more CPU, and look for a very large value in this block.",
        false => {
            "the provider is waiting on something else: look at this resource on the service's side, and at its `timeouts` block."
        }
    };
    Finding::new("long-call", Level::error_if(call.failed() && launch.interrupted_at.is_none()), summary)
        .because(evidence::activity(launch, call.interval()))
        .because([evidence::api_activity(run, call)])
        .because(call.errors().next().map(|_| format!("It then said: {}", evidence::complaint(call))))
        .because((calls.len() > 1).then(|| {
            format!("{} like it: {}.", count(calls.len() - 1, "other long call"), evidence::list(&calls[1..]))
        }))
        .advising(advice)
        .about(calls)
}

#[cfg(test)]
mod tests {
    use crate::findings::testing::*;

    #[test]
    fn nineteen_minutes_of_polling_come_before_the_error() {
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
            "waiting, not working",
            "likely polling",
            "GET api.test (HTTP 200)",
        ];
        assert_found(&run, &["long-call", "provider-error"], &phrases);
    }

    #[test]
    fn short_calls_and_go_plugins_streams_are_not_long() {
        let stdio = Event::CallStarted { call: 99, method: "/plugin.GRPCStdio/StreamStdio".into() };
        assert_quiet(Story::launched().then(10, stdio).call(APPLY, 10..60_009, ok()).shuts_down(99_000));
    }
}
