//! The providers together held 80% of the memory limit (a warning), or ten or more processes of one provider ran at
//! once (a note).
//! You see: Nothing yet.

use text::units::{count, size};

use super::{Finding, Level, Rule, Unexplained, injection};
use crate::findings::Finder;
use crate::model::stats::{group_by, total};
use crate::model::{Launch, is_near_limit};

pub(super) const RULE: Rule =
    Rule { name: "memory-pressure", severity: Level::Warning, find: Finder::InRun(find), cause: injection::never };

/// This many processes of one provider at once are worth a note, however much memory there is.
const MANY: usize = 10;
const ADVICE: &str =
    "raise the memory limit before the kernel kills one of them, or use fewer aliases in one configuration.";

fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let together = largest_overlap(unexplained.launches().collect());
    let by_provider = group_by(&together, |launch| launch.title());
    let Some((provider, copies)) = by_provider.iter().max_by_key(|(_, launches)| launches.len()) else {
        return Vec::new();
    };
    let bytes = summed_memory(&together);
    let limit = together.iter().filter_map(|launch| launch.memory_limit()).min();
    let is_near = limit.is_some_and(|limit| is_near_limit(bytes, limit));
    if !is_near && copies.len() < MANY {
        return Vec::new();
    }
    let mut summary =
        format!("{} ran at once and held up to {}", count(together.len(), "provider process"), size(bytes));
    if let Some(limit) = limit {
        summary += &format!(", {}% of the {} available", bytes.saturating_mul(100) / limit.max(1), size(limit));
    }
    let aliases = format!("{} of them were {provider}: each alias is a process of its own.", copies.len());
    let finding = Finding::new(summary + ".")
        .only_a_note_if(!is_near)
        .because_if(copies.len() > 1, aliases)
        .because("The figure adds their peaks, and leaves out Terraform's own memory.".to_owned())
        .advising(ADVICE);
    vec![finding.in_launches(&together)]
}

/// The launches that were alive together and held the most memory.
fn largest_overlap(mut launches: Vec<&Launch>) -> Vec<&Launch> {
    launches.sort_by_key(|launch| launch.life.from);
    let mut alive = Vec::<&Launch>::new();
    let mut largest = Vec::new();
    let mut most_bytes = 0;
    for launch in launches {
        alive.retain(|other| other.life.until > launch.life.from);
        alive.push(launch);
        let bytes = summed_memory(&alive);
        if bytes > most_bytes {
            most_bytes = bytes;
            largest.clone_from(&alive);
        }
    }
    largest
}

/// Processes of one program share its pages, which then count once.
fn summed_memory(launches: &[&Launch]) -> u64 {
    let shared = |launch: &Launch| launch.samples.last().map_or(0, |(_, sample)| sample.shared);
    let own = launches.iter().map(|launch| launch.peak_rss().unwrap_or(0).saturating_sub(shared(launch)));
    let by_program = group_by(launches, |launch| &launch.start.binary);
    let programs = by_program.values().filter_map(|same| same.iter().map(|launch| shared(launch)).max());
    total(own.chain(programs))
}

#[cfg(test)]
mod tests {
    use crate::findings::testing::*;

    fn five(apart: u64) -> Story {
        (0..5).map(|number| number * apart).fold(Story::begun(), |story, at| {
            story.launch(at).memory_limit(at, 110 << 20).call(APPLY, at + 10..at + 20, ok()).shuts_down(at + 100)
        })
    }

    #[test]
    fn peaks_add_up_while_launches_overlap() {
        assert_found(
            &five(1).finish(),
            &["memory-pressure"],
            &["5 provider processes ran at once and held up to 100.0 MiB, 90% of", "Warning"],
        );
    }

    #[test]
    fn launches_one_after_another_do_not() {
        assert_quiet(five(100));
    }
}
