//! The figures of one run, under names that are the same in another.

use std::collections::BTreeMap;

use facts::units::{duration, size};
use os::clock::Micros;
use serde::Serialize;

use crate::model::stats::{Interval, covered, group_by, total};
use crate::model::wall_time::{WallTime, is_warm_up};
use crate::model::{Call, Run};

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
    pub fn of(run: &Run) -> Self {
        let mut measures = Self::default();
        for (provider, launches) in group_by(&run.launches, |launch| launch.provider()) {
            let calls = || launches.iter().flat_map(|launch| run.calls_of(launch)).filter(|call| !call.is_go_plugins());
            let working = covered(calls().filter(|call| !is_warm_up(call)).map(Call::interval));
            let overhead =
                covered(launches.iter().map(|launch| (launch.life.from, launch.life.until))).saturating_sub(working);
            let (starts, warm_ups): (Vec<_>, Vec<_>) = (
                launches.iter().map(|launch| launch.start_up()).collect(),
                calls().filter(|call| is_warm_up(call)).map(Call::interval).collect(),
            );
            measures.set(Area::Launches, provider, Unit::Count, launches.len() as u64, overhead);
            measures.time(Area::StartUp, provider, &starts);
            measures.time(Area::Schema, provider, &warm_ups);
        }
        let kinds = group_by(run.calls.iter().filter(|call| !call.is_go_plugins()), |call| {
            (&call.rpc, call.subject.type_name.as_deref().unwrap_or(run.launch_of(call).provider()))
        });
        for ((rpc, subject), calls) in kinds {
            let (name, intervals): (_, Vec<_>) =
                (format!("{rpc} {subject}"), calls.iter().map(|call| call.interval()).collect());
            let wall = if is_warm_up(calls[0]) { 0 } else { measures.time(Area::Calls, &name, &intervals) };
            measures.set(Area::Calls, &name, Unit::Count, calls.len() as u64, wall);
            let largest = calls.iter().filter_map(|call| Some(call.request()?.bytes.max(call.response()?.bytes))).max();
            measures.set(Area::Payload, &name, Unit::Bytes, largest.unwrap_or(0), 0);
        }
        for (name, requests) in group_by(run.api(), |request| request.name()) {
            let wall =
                measures.time(Area::Api, &name, &requests.iter().map(|request| request.interval()).collect::<Vec<_>>());
            measures.set(Area::Api, &name, Unit::Count, requests.len() as u64, wall);
        }
        let idle = WallTime::of(run).idle;
        measures.set(Area::Idle, "the CLI", Unit::Time, idle, idle);
        measures
    }

    fn set(&mut self, area: Area, subject: &str, unit: Unit, value: u64, wall: Micros) {
        self.0.insert((area, subject.to_owned(), unit), Measure { value, wall });
    }

    /// Sets the summed time, and gives the wall time.
    fn time(&mut self, area: Area, subject: &str, intervals: &[Interval]) -> Micros {
        let wall = covered(intervals.iter().copied());
        self.set(
            area,
            subject,
            Unit::Time,
            total(intervals.iter().map(|(from, until)| until.saturating_sub(*from))),
            wall,
        );
        wall
    }
}
