//! Works out from `--deadline` and `--grace` when each step of ending a run is taken.

use os::clock::{Micros, SECOND, Timestamp};
use os::environment::text_variable;
use proxy::launch::Countdown;
use text::units::duration;

use super::settings::Settings;

const LONGEST_USUAL_GRACE: Micros = 120 * SECOND;

pub fn check(settings: &Settings) -> Result<(), String> {
    match settings.deadline {
        None if settings.grace.is_some() => {
            Err("--grace is the last part of a deadline; give --deadline too".to_owned())
        }
        Some(deadline) if grace(settings, deadline) + reserve(deadline) >= deadline => Err(format!(
            "--deadline {} leaves no time to work, after {} of grace and {} to save the state; give a later deadline \
             or a shorter --grace",
            duration(deadline),
            duration(grace(settings, deadline)),
            duration(reserve(deadline)),
        )),
        _ => Ok(()),
    }
}

pub fn starting_at(start: Timestamp, settings: &Settings) -> Option<Countdown> {
    let deadline = settings.deadline?;
    let (end, reserve) = (start + deadline, reserve(deadline));
    let stop = end - reserve;
    Some(Countdown { interrupt: stop - grace(settings, deadline), stop, cut: stop + reserve * 3 / 10, end })
}

/// GitHub cancels a step with SIGINT, follows that with SIGTERM after 7.5 s, and kills it after 10 s.
pub fn may_be_cancelled(settings: &Settings) -> bool {
    (settings.protect || settings.deadline.is_some()) && text_variable("GITHUB_ACTIONS").as_deref() == Some("true")
}

fn grace(settings: &Settings, deadline: Micros) -> Micros {
    settings.grace.unwrap_or((deadline / 10).min(LONGEST_USUAL_GRACE))
}

/// The time after the grace, in which the providers stop and the CLI saves its state.
fn reserve(deadline: Micros) -> Micros {
    (deadline / 20).clamp(2 * SECOND, 20 * SECOND)
}
