//! The provider is ready to run, and gets no core. What shows it is its time in the run queue, or its control group's
//! limit.
//! You see: `Still creating...`.

use text::units::duration;

use crate::findings::diagnosis::Diagnosis;
use crate::findings::signals::Case;
use crate::findings::{Finder, Level, Rule, injection};

pub(in crate::findings) const RULE: Rule =
    Rule { name: "cpu-starved", severity: Level::Error, find: Finder::WhySlow(diagnose), cause: injection::never };

fn diagnose(case: &Case) -> Option<Diagnosis> {
    let activity = case.launch.activity(case.interval())?;
    let (cause, waited, advice) = if activity.is_throttled() {
        ("its CPU limit holds it back", activity.throttled?, "raise the CPU limit of the container or the job.")
    } else if activity.is_starved() {
        let advice = "run fewer jobs on this machine at once, lower -parallelism, or use a machine with more cores.";
        ("other work takes the cores", activity.runnable?, advice)
    } else {
        return None;
    };
    let figures = format!(
        "In {} it got {} of CPU, and was ready to run with no core for {}.",
        duration(activity.elapsed),
        duration(activity.cpu),
        duration(waited)
    );
    Some(Diagnosis::new(format!("the provider is starved of CPU: {cause}"), advice).because(figures).may_be_healthy())
}
