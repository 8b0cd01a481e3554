//! The figures of one run, under names that are the same in another.

use std::collections::BTreeMap;

use os::clock::Micros;
use serde::Serialize;
use text::units::{duration, size};

use super::outline::{CallOutline, LaunchOutline, Outline};
use crate::model::stats::{Interval, covered, group_by, total};
use crate::model::wall_time::is_warm_up;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Area {
    Launches,
    StartUp,
    Schema,
    Calls,
    Payload,
    Api,
    Idle,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unit {
    Time,
    Count,
    Bytes,
}

impl Unit {
    pub fn show(self, value: u64) -> String {
        match self {
            Self::Time => duration(value),
            Self::Count => value.to_string(),
            Self::Bytes => size(value),
        }
    }
}

pub type Key = (Area, String, Unit);

#[derive(Clone, Copy, Default)]
pub struct Measure {
    pub value: u64,
    /// The wall time behind it, in which work that overlaps counts once.
    pub wall: Micros,
}

#[derive(Default)]
pub struct Measures(pub BTreeMap<Key, Measure>);

impl Measures {
    pub fn of(run: &Outline) -> Self {
        let mut measures = Self::default();
        let provider_of = |call: &CallOutline| run.launches[call.launch].provider.as_str();
        let calls_by_provider = group_by(&run.calls, |call| provider_of(call));
        for (provider, launches) in group_by(&run.launches, |launch| launch.provider.as_str()) {
            measures.add_provider(provider, &launches, calls_by_provider.get(provider).map_or(&[], Vec::as_slice));
        }
        let by_kind =
            group_by(&run.calls, |call| (&*call.rpc_name, call.type_name.as_deref().unwrap_or(provider_of(call))));
        for ((rpc, subject), calls) in by_kind {
            measures.add_calls(&format!("{rpc} {subject}"), &calls);
        }
        for (name, requests) in group_by(&run.requests, |(name, _)| name) {
            let intervals: Vec<_> = requests.iter().map(|(_, interval)| *interval).collect();
            let wall = measures.time(Area::Api, name, &intervals);
            measures.set(Area::Api, name, Unit::Count, requests.len() as u64, wall);
        }
        measures.set(Area::Idle, "the CLI", Unit::Time, run.idle, run.idle);
        measures
    }

    fn add_provider(&mut self, provider: &str, launches: &[&LaunchOutline], calls: &[&CallOutline]) {
        let (warm_ups, work): (Vec<&CallOutline>, Vec<&CallOutline>) =
            calls.iter().partition(|call| is_warm_up(call.rpc));
        let alive = covered(launches.iter().map(|launch| launch.life));
        let overhead = alive.saturating_sub(covered(work.iter().map(|call| call.interval)));
        self.set(Area::Launches, provider, Unit::Count, launches.len() as u64, overhead);

        let starts: Vec<_> = launches.iter().map(|launch| launch.start_up).collect();
        self.time(Area::StartUp, provider, &starts);
        let warm_ups: Vec<_> = warm_ups.iter().map(|call| call.interval).collect();
        self.time(Area::Schema, provider, &warm_ups);
    }

    fn add_calls(&mut self, name: &str, calls: &[&CallOutline]) {
        let intervals: Vec<_> = calls.iter().map(|call| call.interval).collect();
        // The time of a warm-up is counted under its provider.
        let wall = if is_warm_up(calls[0].rpc) { 0 } else { self.time(Area::Calls, name, &intervals) };
        self.set(Area::Calls, name, Unit::Count, calls.len() as u64, wall);
        let largest = calls.iter().filter_map(|call| call.larger_body_bytes).max();
        self.set(Area::Payload, name, Unit::Bytes, largest.unwrap_or(0), 0);
    }

    fn set(&mut self, area: Area, subject: &str, unit: Unit, value: u64, wall: Micros) {
        self.0.insert((area, subject.to_owned(), unit), Measure { value, wall });
    }

    /// Sets the summed time, and gives the wall time.
    fn time(&mut self, area: Area, subject: &str, intervals: &[Interval]) -> Micros {
        let wall = covered(intervals.iter().copied());
        let summed = total(intervals.iter().map(|&(from, until)| until - from));
        self.set(area, subject, Unit::Time, summed, wall);
        wall
    }
}
