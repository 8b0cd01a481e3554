//! The provider ran out of memory. Said only on evidence: the kernel counted a kill, or Go said so.

use super::{Finding, Level, Unexplained, evidence};
use crate::model::Launch;

const GOS_WORDS: [&str; 5] =
    ["out of memory", "cannot allocate memory", "failed to reserve", "failed to allocate", "failed to map"];

pub(super) fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let explain = |launch: &Launch| {
        let open = evidence::cut_off_with(unexplained.run, launch);
        let finding = Finding::new("out-of-memory", Level::Error, format!("{} ran out of memory{}.", launch.title(), evidence::during(&open)))
            .because([proof(launch)?])
            .because(evidence::memory(launch).map(|memory| format!("Its memory {memory}.")))
            .because(evidence::died_with_it(&open))
            .advising("raise the memory limit of the container or shell (`ulimit -v`), lower -parallelism, or use fewer provider aliases.");
        Some(finding.explaining_end(unexplained.run, launch))
    };
    unexplained.launches().filter_map(explain).collect()
}

fn proof(launch: &Launch) -> Option<String> {
    let lines = launch.crash.iter().flat_map(|crash| crash.lines().take(5));
    let mut by_runtime = lines.filter(|line| line.starts_with("fatal error: ") || line.starts_with("runtime"));
    let said = by_runtime.find(|line| GOS_WORDS.iter().any(|words| line.to_lowercase().contains(words)));
    let killed = launch.exit.is_some_and(|(_, exit)| exit.exit.signal == Some(9) && exit.killed_because.is_none());
    let counted = launch.oom_kills.filter(|&kills| killed && kills > 0);
    said.map(|line| format!("Go said: {line}"))
        .or(counted.map(|kills| format!("It got SIGKILL, and its control group's count of OOM kills rose by {kills}.")))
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
