//! What a higher `-parallelism` would save, found by walking each phase again on paper.
//!
//! Only waiting can overlap: for a call that is not quick, or for a provisioner. The CLI's own work and the providers'
//! CPU time are taken to stay as they are, and the API to answer as fast as it did.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use os::clock::{MILLISECOND, Micros, SECOND};

use super::dependencies::Dependencies;
use super::stats::{Interval, covered, overlap, total};
use super::{Command, LaunchIndex, Phase, Run, Visit, VisitIndex};

/// A shorter wait may be only one for a core.
const SHORTEST_WAIT: Micros = 50 * MILLISECOND;
const FACTORS: [u32; 3] = [2, 4, 8];

#[derive(Debug, PartialEq)]
pub struct Estimate {
    pub parallelism: u32,
    /// Of the whole command.
    pub duration: Micros,
    pub saves: Micros,
}

/// Each saves noticeably more than the one before it. Empty where `-parallelism` is not the limit.
pub fn estimates(run: &Run, command: &Command) -> Vec<Estimate> {
    let Some(slots) = command.start.parallelism.filter(|&slots| slots > 0 && !command.life.live) else {
        return Vec::new();
    };
    // An API that is already refusing requests would not answer more of them as fast.
    let is_own = |launch: LaunchIndex| run.launches[launch].start.command == Some(command.number);
    if run.api().any(|request| request.is_throttled() && is_own(request.launch)) {
        return Vec::new();
    }
    let crowded = run.phases_of(command).filter(|phase| phase.visits.len() > slots as usize);
    let walks: Vec<_> = crowded.map(|phase| Simulation::of(run, phase)).collect();
    let duration = command.life.duration();
    let noticeable = (duration / 10).max(SECOND / 2);
    let mut estimates = Vec::<Estimate>::new();
    for parallelism in FACTORS.map(|factor| slots.saturating_mul(factor)) {
        let saves = total(walks.iter().map(|walk| walk.saving(slots, parallelism))).min(duration);
        if saves >= estimates.last().map_or(0, |last| last.saves).saturating_add(noticeable) {
            estimates.push(Estimate { parallelism, duration: duration - saves, saves });
        }
    }
    estimates
}

struct Simulation<'a> {
    visits: Vec<&'a Visit>,
    waits: HashMap<VisitIndex, Micros>,
    dependencies: Dependencies<'a>,
    /// The part of the phase in which neither the CLI nor a provider was working.
    most_saved: Micros,
}

impl<'a> Simulation<'a> {
    fn of(run: &'a Run, phase: &'a Phase) -> Self {
        let visits: Vec<_> = run.visits_of(phase).collect();
        let mut waits = HashMap::new();
        let mut cli_at_work = Vec::new();
        for visit in &visits {
            let long_waits = long_waits(run, visit);
            waits.insert(visit.index, covered(long_waits.iter().copied()));
            cli_at_work.extend(gaps(visit.interval(run), &long_waits));
        }
        let launches = run.launches_of(&run.commands[phase.command]);
        let provider_cpu = total(launches.map(|launch| launch.cpu_within(phase.interval())));
        let most_saved = (phase.until - phase.from).saturating_sub(covered(cli_at_work).max(provider_cpu));
        Self { visits, waits, dependencies: Dependencies::of(run, phase), most_saved }
    }

    fn saving(&self, slots: u32, more_slots: u32) -> Micros {
        self.waiting_time(slots).saturating_sub(self.waiting_time(more_slots)).min(self.most_saved)
    }

    /// How long the phase would take if there were nothing but its waits. Slots go to visits as they become ready.
    fn waiting_time(&self, slots: u32) -> Micros {
        let mut queue = ReadyQueue::new(&self.visits, &self.dependencies);
        let mut free_at: BinaryHeap<_> = self.visits.iter().take(slots as usize).map(|_| Reverse(0)).collect();
        let mut last_end = 0;
        while let Some((ready_at, visit)) = queue.next() {
            let Reverse(slot_free_at) = free_at.pop().unwrap_or(Reverse(0));
            let end = ready_at.max(slot_free_at).saturating_add(self.waits[&visit]);
            free_at.push(Reverse(end));
            queue.finish(visit, end);
            last_end = last_end.max(end);
        }
        last_end
    }
}

/// The time for which we held an answer is no wait that more slots would overlap.
fn long_waits(run: &Run, visit: &Visit) -> Vec<Interval> {
    let holds: Vec<_> = visit.calls.iter().filter_map(|&call| run.calls[call].held()).collect();
    let mut waits = Vec::new();
    for (_, (from, until)) in visit.waits(run) {
        let held = covered(holds.iter().filter_map(|&hold| overlap(hold, (from, until))));
        let until = until - held;
        if until - from >= SHORTEST_WAIT {
            waits.push((from, until));
        }
    }
    waits
}

/// What is left of an interval without `parts`, which are in order.
fn gaps((mut from, until): Interval, parts: &[Interval]) -> Vec<Interval> {
    let mut gaps = Vec::new();
    for &(start, end) in parts {
        gaps.push((from, start));
        from = end;
    }
    gaps.push((from, until));
    gaps
}

/// Hands out visits in the order in which their needs are met.
struct ReadyQueue<'a> {
    groups: &'a [Vec<&'a Visit>],
    groups_of: HashMap<VisitIndex, Vec<usize>>,
    /// For each group: how many of its first visits have finished, and when the last of those did.
    finished: Vec<(usize, Micros)>,
    ends: HashMap<VisitIndex, Micros>,
    /// By the group and the count that they need.
    waiting: HashMap<(usize, usize), Vec<VisitIndex>>,
    /// For each waiting visit: how many needs it has left, and when the others were met.
    unmet: HashMap<VisitIndex, (usize, Micros)>,
    ready: BinaryHeap<Reverse<(Micros, VisitIndex)>>,
}

impl<'a> ReadyQueue<'a> {
    fn new(visits: &[&Visit], dependencies: &'a Dependencies) -> Self {
        let mut queue = Self {
            groups: &dependencies.groups,
            groups_of: HashMap::new(),
            finished: vec![(0, 0); dependencies.groups.len()],
            ends: HashMap::new(),
            waiting: HashMap::new(),
            unmet: HashMap::new(),
            ready: BinaryHeap::new(),
        };
        for (group, members) in dependencies.groups.iter().enumerate() {
            for member in members {
                queue.groups_of.entry(member.index).or_default().push(group);
            }
        }
        for visit in visits {
            let needs = dependencies.needs_of(visit);
            if needs.is_empty() {
                queue.ready.push(Reverse((0, visit.index)));
            }
            queue.unmet.insert(visit.index, (needs.len(), 0));
            for need in needs {
                queue.waiting.entry((need.group, need.count)).or_default().push(visit.index);
            }
        }
        queue
    }

    fn next(&mut self) -> Option<(Micros, VisitIndex)> {
        self.ready.pop().map(|Reverse(next)| next)
    }

    fn finish(&mut self, visit: VisitIndex, end: Micros) {
        self.ends.insert(visit, end);
        for group in self.groups_of.remove(&visit).unwrap_or_default() {
            let (mut count, mut last_end) = self.finished[group];
            while let Some(&end) = self.groups[group].get(count).and_then(|member| self.ends.get(&member.index)) {
                count += 1;
                last_end = last_end.max(end);
                self.meet_need(group, count, last_end);
            }
            self.finished[group] = (count, last_end);
        }
    }

    fn meet_need(&mut self, group: usize, count: usize, at: Micros) {
        for visit in self.waiting.remove(&(group, count)).unwrap_or_default() {
            let Some((needs, ready_at)) = self.unmet.get_mut(&visit) else { continue };
            *needs -= 1;
            *ready_at = at.max(*ready_at);
            if *needs == 0 {
                self.ready.push(Reverse((*ready_at, visit)));
            }
        }
    }
}
