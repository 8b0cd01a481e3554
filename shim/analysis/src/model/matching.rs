//! Pairs up intervals where only one pairing is possible. Numbers are positions in the slices given.

use std::collections::HashMap;

/// With more intervals than this open at once, none can be told from the others, and trying takes quadratic time.
const MOST_OPEN: usize = 2048;

/// For each inner interval, the outer ones that hold it and that `fits(outer, inner)` allows.
pub fn enclosing<T: Copy + Ord>(
    outer: &[(T, T)],
    inner: &[(T, T)],
    fits: impl Fn(usize, usize) -> bool,
) -> Vec<Vec<usize>> {
    let mut waiting = in_order_of_start(outer).into_iter().peekable();
    let mut open = Vec::new();
    let mut found = vec![Vec::new(); inner.len()];
    for item in in_order_of_start(inner) {
        let (from, until) = inner[item];
        while let Some(begun) = waiting.next_if(|&next| outer[next].0 <= from) {
            open.push(begun);
        }
        open.retain(|&candidate| outer[candidate].1 >= from);
        if open.len() > MOST_OPEN {
            break;
        }
        for &candidate in &open {
            if outer[candidate].1 >= until && fits(candidate, item) {
                found[item].push(candidate);
            }
        }
    }
    found
}

fn in_order_of_start<T: Copy + Ord>(intervals: &[(T, T)]) -> Vec<usize> {
    let mut order: Vec<_> = (0..intervals.len()).collect();
    order.sort_by_key(|&position| intervals[position].0);
    order
}

/// Where an item has one candidate, that is its match and no other's, which may leave another item with one.
pub fn one_to_one(mut candidates: Vec<Vec<usize>>) -> Vec<Option<usize>> {
    let mut wanted_by = HashMap::<usize, Vec<usize>>::new();
    for (item, its_candidates) in candidates.iter().enumerate() {
        for &candidate in its_candidates {
            wanted_by.entry(candidate).or_default().push(item);
        }
    }
    let mut decided: Vec<_> = (0..candidates.len()).filter(|&item| candidates[item].len() == 1).collect();
    while let Some(item) = decided.pop() {
        let Some(taken) = only(&candidates[item]) else { continue };
        for other in wanted_by.remove(&taken).unwrap_or_default() {
            if other != item && candidates[other].len() > 1 {
                candidates[other].retain(|&candidate| candidate != taken);
                decided.push(other);
            }
        }
    }
    candidates.iter().map(|its_candidates| only(its_candidates)).collect()
}

pub fn only(candidates: &[usize]) -> Option<usize> {
    if let [only] = candidates { Some(*only) } else { None }
}
