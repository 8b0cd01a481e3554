//! Gives each change its address, from the line in which the CLI announces a change just before its call.
//!
//! A call's own line is always among the earlier ones that no call has claimed. Answers take turns under `--protect`,
//! so it is usually the only one.

use std::collections::{BTreeMap, BTreeSet};

use journal::ids::LogPosition;
use journal::protection::{Intent, Note};
use protocol::Change as Action;
use terraform::resource::Resource;

use crate::notes::Notes;

pub struct Names<'a> {
    /// For each intent, the addresses that it may have.
    pub of_intents: Vec<Vec<&'a str>>,
    /// What the CLI announced, and no traced provider is known to have got.
    pub unclaimed: Vec<(&'a str, Action)>,
}

/// The lines of one type and action that may still be some call's.
#[derive(Default)]
struct Pool<'a> {
    lines: Vec<&'a str>,
    /// How many of them belong to earlier calls that could not be told apart.
    owed: usize,
}

/// `may_be` rules addresses out by other evidence. It is asked only where there is a choice.
pub fn of<'a>(intents: &'a [Intent], notes: &'a Notes, may_be: impl Fn(usize, &str) -> bool) -> Names<'a> {
    let announced = notes.all().filter_map(|(address, note)| match note {
        Note::Applies(position, action) => Some((*position, (address, *action))),
        _ => None,
    });
    let mut lines = BTreeMap::from_iter(announced).into_iter().peekable();
    let mut order = Vec::from_iter(0..intents.len());
    order.sort_by_key(|&index| intents[index].arrived);

    let mut pools = BTreeMap::<_, Pool>::new();
    let mut names = Names { of_intents: vec![Vec::new(); intents.len()], unclaimed: Vec::new() };
    for index in order {
        let intent = &intents[index];
        let Some(arrived) = intent.arrived else { continue };
        while let Some((_, (address, action))) = lines.next_if(|(position, _)| *position < arrived) {
            pools.entry((type_of(address), action)).or_default().lines.push(address);
        }
        let pool = pools.entry((intent.type_name.as_str(), intent.change)).or_default();
        if intent.change != Action::Delete {
            names.unclaimed.extend(pool.drop_ended(notes, arrived).map(|address| (address, intent.change)));
        }
        names.of_intents[index] = pool.claim(|address| may_be(index, address));
    }
    for ((_, action), pool) in pools {
        names.unclaimed.extend(pool.lines.into_iter().map(|address| (address, action)));
    }
    names.unclaimed.extend(lines.map(|(_, line)| line));
    names
}

pub fn type_of(address: &str) -> &str {
    Resource::at_start_of(address).map_or("", |(resource, _)| resource.type_name)
}

impl<'a> Pool<'a> {
    /// A resource that the CLI is done with makes no further call.
    fn drop_ended(&mut self, notes: &Notes, before: LogPosition) -> impl Iterator<Item = &'a str> + use<'a> {
        let has_ended = |address: &mut &str| notes.ending(address).is_some_and(|(at, _)| at < before);
        let ended: Vec<_> = self.lines.extract_if(.., has_ended).collect();
        // It may have been one that made no call. Owing too little only leaves a later call with more choices.
        self.owed = self.owed.saturating_sub(ended.len());
        ended.into_iter()
    }

    fn claim(&mut self, may_be: impl Fn(&str) -> bool) -> Vec<&'a str> {
        let mut addresses = BTreeSet::from_iter(self.lines.iter().copied());
        if addresses.len() > 1 && addresses.iter().any(|address| may_be(address)) {
            addresses.retain(|address| may_be(address));
        }
        let only = self.lines.iter().position(|line| addresses.len() == 1 && addresses.contains(line));
        match only {
            Some(position) => drop(self.lines.remove(position)),
            None => self.owed += 1,
        }
        if self.owed >= self.lines.len() {
            *self = Self::default();
        }
        addresses.into_iter().collect()
    }
}

#[cfg(test)]
mod tests {
    use journal::ids::CallId;
    use proptest::prelude::*;
    use text::testing::seeded;

    use super::*;

    /// Each step moves one resource on: it is announced, is called if it makes a call, and ends.
    fn play(steps: &[usize], makes_call: &[bool]) -> (Vec<String>, Vec<Vec<String>>) {
        let (mut notes, mut intents, mut truth) = (Notes::default(), Vec::new(), Vec::new());
        let mut progress = vec![0; makes_call.len()];
        for (position, &resource) in (0..).map(LogPosition).zip(steps) {
            let address = format!("t.r{resource}");
            progress[resource] += 1;
            match progress[resource] {
                1 => notes.add(address, Note::Applies(position, Action::Create)),
                2 if makes_call[resource] => {
                    truth.push(address);
                    intents.push(Intent {
                        call: CallId { launch: Default::default(), number: Default::default() },
                        arrived: Some(position),
                        provider: String::new(),
                        type_name: "t".into(),
                        change: Action::Create,
                        prior: None,
                        planned: None,
                    });
                }
                3 => notes.add(address, Note::Ended { at: position, failed: false }),
                _ => {}
            }
        }
        let names = of(&intents, &notes, |_, _| true).of_intents;
        (truth, names.into_iter().map(|names| names.into_iter().map(String::from).collect()).collect())
    }

    #[test]
    fn two_that_cross_do_not_cost_a_later_one_its_address() {
        let (_, names) = play(&[0, 1, 1, 0, 2, 2], &[true; 3]);
        assert_eq!(names, [vec!["t.r0", "t.r1"], vec!["t.r0", "t.r1"], vec!["t.r2"]]);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_calls_own_address_is_never_ruled_out(
            steps in prop::collection::vec(0..8_usize, 0..40),
            makes_call in prop::collection::vec(prop::bool::weighted(0.8), 8),
        ) {
            let (truth, names) = play(&steps, &makes_call);
            prop_assert!(truth.iter().zip(&names).all(|(address, names)| names.contains(address)), "{names:?}");
        }
    }
}
