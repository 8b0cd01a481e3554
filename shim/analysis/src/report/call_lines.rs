//! Calls as a list, with one line for each.

use std::collections::HashMap;

use anstyle::Style;
use os::clock::Timestamp;
use protocol::rpc::last_part;
use text::units::{duration, size};
use text::{clip, printable};
use wildmatch::WildMatch;

use super::page::ERROR;
use crate::model::{Call, CallIndex, Phase, Run};

const LONGEST_FAILURE: usize = 300;
/// With the width of each on a terminal. A negative one aligns to the right.
const COLUMNS: [(&str, isize); 9] = [
    ("Start", -8),
    ("Id", 8),
    ("Phase", 8),
    ("Call", 26),
    ("Time", -8),
    ("Request", -9),
    ("Outcome", 11),
    ("Resource", 0),
    ("", 0),
];

pub struct Filter {
    address: Option<WildMatch>,
    rpc: Option<WildMatch>,
    only_failed: bool,
    has_go_plugins: bool,
}

impl Filter {
    /// go-plugin's own calls pass if `has_go_plugins` is set, if they failed, or if `rpc` names them.
    pub fn new(address: Option<&str>, rpc: Option<&str>, only_failed: bool, has_go_plugins: bool) -> Self {
        Self {
            address: address.map(WildMatch::new),
            rpc: rpc.map(WildMatch::new_case_insensitive),
            only_failed,
            has_go_plugins: has_go_plugins || rpc.is_some(),
        }
    }

    pub fn passes(&self, call: &Call) -> bool {
        let addresses = || call.address.iter().chain(&call.resource).chain(&*call.possible_addresses);
        let has_address = |pattern: &WildMatch| addresses().any(|it| pattern.matches(it));
        let has_rpc =
            |pattern: &WildMatch| pattern.matches(call.rpc_name()) || pattern.matches(last_part(&call.method));
        (self.has_go_plugins || call.is_shown())
            && (!self.only_failed || call.failed())
            && self.address.as_ref().is_none_or(has_address)
            && self.rpc.as_ref().is_none_or(has_rpc)
    }
}

/// What has been listed of a run that is still growing.
#[derive(Default)]
pub struct Listed(HashMap<CallIndex, Stage>);

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Open,
    Ended,
}

impl Listed {
    /// The calls that began or ended by `until` and have not been listed as that, in the order in which they did.
    pub fn news<'a>(&mut self, run: &'a Run, filter: &Filter, until: Timestamp) -> Vec<&'a Call> {
        let moment = |call: &Call| if call.end.is_some() { call.until } else { call.from };
        let mut news = Vec::new();
        for call in run.calls.iter().filter(|call| moment(call) <= until) {
            let stage = if call.end.is_some() { Stage::Ended } else { Stage::Open };
            if self.0.get(&call.index) != Some(&stage) && filter.passes(call) {
                self.0.insert(call.index, stage);
                news.push(call);
            }
        }
        news.sort_by_key(|call| moment(call));
        news
    }
}

pub fn heading() -> String {
    let bold = Style::new().bold();
    format!("{bold}{}{bold:#}", in_columns(COLUMNS.map(|(name, _)| name.to_owned())))
}

/// In columns, and with colour codes.
pub fn for_terminal(run: &Run, call: &Call) -> String {
    let style = if call.failed() { ERROR } else { Style::new() };
    format!("{style}{}{style:#}", in_columns(cells(run, call)))
}

/// With tabs between its fields, none of which holds one.
pub fn for_pipe(run: &Run, call: &Call) -> String {
    cells(run, call).join("\t")
}

fn in_columns(cells: [String; COLUMNS.len()]) -> String {
    let mut line = String::new();
    for (cell, (_, width)) in cells.iter().zip(COLUMNS) {
        let room = width.unsigned_abs();
        line += &if width < 0 { format!("{cell:>room$}  ") } else { format!("{cell:room$}  ") };
    }
    line.trim_end().to_owned()
}

fn cells(run: &Run, call: &Call) -> [String; COLUMNS.len()] {
    let launch = run.launch_of(call);
    let place = run.command_of(launch).map(|command| super::notes::place_of(run, command)).unwrap_or_default();
    let cells = [
        format!("{:.2} s", run.offset(call.from) as f64 / 1e6),
        call.id.to_string(),
        run.phase_of(call).and_then(Phase::name).unwrap_or("-").to_owned(),
        call.rpc_name().to_owned(),
        duration(call.duration()),
        call.request().map_or("-".to_owned(), |request| size(request.bytes)),
        if run.was_interrupted(call) { "interrupted" } else { call.outcome.key() }.to_owned(),
        format!("{}{place}", call.target().unwrap_or(launch.provider())),
        clip(&call.failure().unwrap_or_default(), LONGEST_FAILURE).into_owned(),
    ];
    cells.map(|cell| printable(&cell))
}
