//! The providers that ran at the same time came near the memory that they are allowed.

use facts::units::{count, size};

use super::{Finding, Level, Unexplained};
use crate::model::Launch;
use crate::model::stats::{group_by, total};

const CROWD: usize = 10;

pub(super) fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let mut launches: Vec<_> = unexplained.launches().collect();
    launches.sort_by_key(|launch| launch.life.from);
    let (mut alive, mut worst) = (Vec::<&Launch>::new(), (0, Vec::new()));
    for launch in launches {
        alive.retain(|other| other.life.until > launch.life.from);
        alive.push(launch);
        if summed_memory(&alive) > worst.0 {
            worst = (summed_memory(&alive), alive.clone());
        }
    }
    let (bytes, together) = worst;
    let limit = together.iter().filter_map(|launch| launch.memory_limit()).min();
    let is_near = limit.is_some_and(|limit| bytes >= limit / 10 * 8);
    let Some((name, most)) =
        group_by(&together, |launch| launch.title()).into_iter().max_by_key(|(_, launches)| launches.len())
    else {
        return Vec::new();
    };
    if !is_near && most.len() < CROWD {
        return Vec::new();
    }
    let room = limit
        .map(|limit| format!(", {}% of the {} available", bytes.saturating_mul(100) / limit.max(1), size(limit)))
        .unwrap_or_default();
    let summary =
        format!("{} ran at once and held up to {}{room}.", count(together.len(), "provider process"), size(bytes));
    let finding = Finding::new("memory-pressure", if is_near { Level::Warning } else { Level::Note }, summary)
        .because(
            (most.len() > 1)
                .then(|| format!("{} of them were {name}: each alias is a process of its own.", most.len())),
        )
        .because(["The figure adds their peaks, and leaves out Terraform's own memory.".to_owned()])
        .advising(
            "raise the memory limit before the kernel kills one of them, or use fewer aliases in one configuration.",
        );
    vec![finding.in_launches(together)]
}

/// Processes of one program share its pages, which then count once.
fn summed_memory(launches: &[&Launch]) -> u64 {
    let shared = |launch: &Launch| launch.samples.last().map_or(0, |(_, sample)| sample.shared);
    let own = launches.iter().map(|launch| launch.peak_rss().unwrap_or(0).saturating_sub(shared(launch)));
    let programs = group_by(launches, |launch| &launch.start.binary).into_values();
    total(own.chain(programs.filter_map(|same| same.iter().map(|launch| shared(launch)).max())))
}

#[cfg(test)]
mod tests {
    use crate::findings::testing::*;

    fn five(apart: u64) -> Story {
        (0..5).map(|number| number * apart).fold(Story::new(), |story, at| {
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
