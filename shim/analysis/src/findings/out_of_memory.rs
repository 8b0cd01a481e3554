//! The kernel killed the provider for its memory, or Go said that it had none left.
//! You see: `Plugin did not respond`, `Request cancelled`.

use super::{Finding, Level, Rule, Unexplained, evidence, injection};
use crate::findings::Finder;
use crate::model::{Launch, Run};

pub(super) const RULE: Rule =
    Rule { name: "out-of-memory", severity: Level::Error, find: Finder::InRun(find), cause: injection::never };

const SIGKILL: i32 = 9;
const GOS_WORDS: [&str; 5] =
    ["out of memory", "cannot allocate memory", "failed to reserve", "failed to allocate", "failed to map"];
const ADVICE: &str = "raise the memory limit of the container or shell (`ulimit -v`), lower -parallelism, or use fewer \
    provider aliases.";

fn find(unexplained: &Unexplained) -> Vec<Finding> {
    unexplained.launches().filter_map(|launch| explain(unexplained.run, launch)).collect()
}

fn explain(run: &Run, launch: &Launch) -> Option<Finding> {
    let proof = proof(launch)?;
    let open = evidence::cut_off_with(run, launch);
    let finding = Finding::new(format!("{} ran out of memory{}.", launch.title(), evidence::during(&open)))
        .because(proof)
        .because(evidence::memory_sentence(launch))
        .because(evidence::died_with_it(&open))
        .advising(ADVICE);
    Some(finding.explaining_end(run, launch))
}

fn proof(launch: &Launch) -> Option<String> {
    for line in launch.crash.as_deref().unwrap_or_default().lines().take(5) {
        let is_runtimes = line.starts_with("fatal error: ") || line.starts_with("runtime");
        if is_runtimes && GOS_WORDS.iter().any(|words| line.to_lowercase().contains(words)) {
            return Some(format!("Go said: {line}"));
        }
    }
    let kills = launch.oom_kills?;
    if kills == 0 || launch.outside_signal() != Some(SIGKILL) {
        return None;
    }
    Some(format!("It got SIGKILL, and its control group's count of OOM kills rose by {kills}."))
}

#[cfg(test)]
mod tests {
    use crate::findings::testing::*;

    fn ended(oom_kills: u64, exit: Exit) -> crate::model::Run {
        Story::launched()
            .call(APPLY, 11..30, lost())
            .then(30, Event::OomKills { count: Some(oom_kills) })
            .exits(30, exit)
            .finish()
    }

    #[test]
    fn the_kernels_count_or_gos_word_is_proof() {
        assert_found(&ended(1, signal(9)), &["out-of-memory"], &["rose by 1"]);
        assert_found(
            &Story::launched().crashes(30, "fatal error: runtime: out of memory").finish(),
            &["out-of-memory"],
            &["Go said"],
        );
    }

    #[test]
    fn a_kill_alone_or_someone_elses_is_not() {
        assert_eq!(kinds(&ended(0, signal(9))), ["killed"]);
        assert_eq!(kinds(&ended(1, signal(15))), ["killed"]);
        assert_eq!(kinds(&Story::launched().crashes(30, "panic: the server is out of memory").finish()), ["panic"]);
    }
}
