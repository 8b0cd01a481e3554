//! Each item takes one place, and no place holds two. Finds the places that each item can have in some such assignment.

use std::collections::{HashMap, VecDeque};

use petgraph::graph::{DiGraph, NodeIndex};

/// No assignment gives every item a place, so something that the candidates rest on is wrong.
#[derive(Debug, PartialEq)]
pub struct Impossible;

/// `candidates` has the places that each item fits, the most promising first. Those that it cannot have are removed.
pub fn narrow(candidates: &mut [Vec<usize>]) -> Result<(), Impossible> {
    let holders = assign(candidates)?;

    // An item can take another place if its holder can move on in turn, until one takes the first item's place or a
    // free one. The extra node stands for the free places, which makes both cases a cycle.
    let free = candidates.len();
    let holder = |place: &usize| holders.get(place).copied().unwrap_or(free);
    let mut moves = DiGraph::<(), (), usize>::default();
    for _ in 0..=free {
        moves.add_node(());
    }
    for (item, places) in candidates.iter().enumerate() {
        moves.add_edge(NodeIndex::new(free), NodeIndex::new(item), ());
        for place in places {
            moves.add_edge(NodeIndex::new(item), NodeIndex::new(holder(place)), ());
        }
    }
    let mut component_of = vec![0; free + 1];
    for (component, nodes) in petgraph::algo::kosaraju_scc(&moves).into_iter().enumerate() {
        for node in nodes {
            component_of[node.index()] = component;
        }
    }
    for (item, places) in candidates.iter_mut().enumerate() {
        places.retain(|place| component_of[holder(place)] == component_of[item]);
    }
    Ok(())
}

/// Any one assignment, as the item that holds each place.
fn assign(candidates: &[Vec<usize>]) -> Result<HashMap<usize, usize>, Impossible> {
    let mut items: Vec<_> = (0..candidates.len()).collect();
    items.sort_by_key(|&item| candidates[item].len() > 1);
    let mut holders = HashMap::new();
    for item in items {
        make_room(item, candidates, &mut holders)?;
    }
    Ok(holders)
}

/// Gives the item a place, by the shortest chain of moves that ends at a free one.
fn make_room(item: usize, candidates: &[Vec<usize>], holders: &mut HashMap<usize, usize>) -> Result<(), Impossible> {
    // For each place: the item that would move there, and the place that it would leave.
    let mut reached = HashMap::new();
    let mut movers = VecDeque::from([(item, None)]);
    while let Some((mover, leaves)) = movers.pop_front() {
        for &place in &candidates[mover] {
            if reached.contains_key(&place) {
                continue;
            }
            reached.insert(place, (mover, leaves));
            if let Some(&holder) = holders.get(&place) {
                movers.push_back((holder, Some(place)));
                continue;
            }
            let mut next = Some(place);
            while let Some(place) = next {
                let (mover, leaves) = reached[&place];
                holders.insert(place, mover);
                next = leaves;
            }
            return Ok(());
        }
    }
    Err(Impossible)
}

#[cfg(test)]
mod tests {
    use proptest::collection::{btree_set, vec};
    use proptest::prelude::*;

    use super::*;

    fn every_assignment(candidates: &[Vec<usize>]) -> Vec<Vec<usize>> {
        let Some((last, earlier)) = candidates.split_last() else { return vec![Vec::new()] };
        let mut all = Vec::new();
        for start in every_assignment(earlier) {
            all.extend(
                last.iter().filter(|place| !start.contains(place)).map(|&place| [&start[..], &[place]].concat()),
            );
        }
        all
    }

    proptest! {
        #![proptest_config(text::testing::seeded())]

        #[test]
        fn it_agrees_with_trying_every_assignment(sets in vec(btree_set(0..7usize, 1..4), 0..7)) {
            let mut candidates: Vec<Vec<_>> = sets.into_iter().map(Vec::from_iter).collect();
            let all = every_assignment(&candidates);
            let mut expected = candidates.clone();
            for (item, places) in expected.iter_mut().enumerate() {
                places.retain(|&place| all.iter().any(|assignment| assignment[item] == place));
            }
            let narrowed = narrow(&mut candidates).map(|()| candidates);
            prop_assert_eq!(narrowed, if all.is_empty() { Err(Impossible) } else { Ok(expected) });
        }
    }
}
