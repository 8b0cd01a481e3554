//! Turns the log's bytes into facts, and leaves out the lines that add nothing.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use journal::event::{LogLine, PlannedAction, Step, Task};
use journal::ids::LogPosition;
use os::clock::Timestamp;
use protocol::address::Address;
use text::lines::Lines;
use time::OffsetDateTime;
use time::format_description::{self, BorrowedFormatItem};

use super::phrases::{self, Message};

/// Room for a list of some 20,000 blocks that one depends on.
pub(super) const LONGEST_LINE: usize = 1024 * 1024;
/// A line begins with its time and its level, such as `2026-01-01T12:00:00.000+0100 [TRACE] `.
const LONGEST_HEAD: usize = 40;

#[derive(Debug, PartialEq)]
pub enum Fact<'a> {
    Line {
        position: LogPosition,
        at: Option<Timestamp>,
        line: LogLine,
    },
    /// The graph puts the first address before or after each of the others.
    Ordered(&'a str, Vec<&'a str>),
    Interrupted,
    /// The plan, or the graph of the apply, has this address to create.
    WillCreate(&'a str),
}

pub struct LogReader {
    lines: Lines,
    /// Where in the log the first byte that it is fed was.
    start: u64,
    walk: Walk,
}

/// Its size follows from the resources that are under way, and not from the length of the log.
#[derive(Default)]
struct Walk {
    /// The graphs whose walks have not begun. Parallel tests build several at once.
    graphs_being_built: usize,
    plans_removals_by_block: bool,
    reads_schema_of: Option<Address>,
    /// The names of the nodes that are being visited, each with how often. Parallel tests share names.
    open_nodes: HashMap<String, usize>,
    /// The addresses whose last step may wait for something, so that their next line shows when that was over.
    waiting: HashSet<String>,
}

impl LogReader {
    pub fn starting_at(start: LogPosition) -> Self {
        Self { lines: Lines::new(LONGEST_LINE), start: start.0, walk: Walk::default() }
    }

    pub fn feed(&mut self, bytes: &[u8], mut each: impl FnMut(Fact)) {
        self.lines.feed_with_offsets(bytes, |offset, line| {
            let Some((time, text)) = split_head(line) else { return };
            let Some(message) = phrases::read(text) else { return };
            match message {
                Message::Ordered(address, others) => return each(Fact::Ordered(address, others)),
                Message::WillCreate(address) => return each(Fact::WillCreate(address)),
                Message::Step(ref address, Step::Planned(PlannedAction::Create)) => each(Fact::WillCreate(address)),
                Message::Interrupted => return each(Fact::Interrupted),
                _ => {}
            }
            for line in self.walk.lines_for(message) {
                each(Fact::Line { position: LogPosition(self.start + offset), at: parse_time(time), line });
            }
        });
    }
}

impl Walk {
    fn lines_for(&mut self, message: Message) -> Vec<LogLine> {
        match message {
            Message::Prepares(preparation) => vec![LogLine::Prepares(preparation)],
            Message::BuildsGraph(kind) => {
                self.graphs_being_built += 1;
                self.plans_removals_by_block = false;
                vec![LogLine::PhaseStarted(kind)]
            }
            Message::WalksGraph(_) if self.graphs_being_built > 0 => {
                self.graphs_being_built -= 1;
                Vec::new()
            }
            Message::WalksGraph(kind) => vec![LogLine::PhaseStarted(kind)],
            Message::ReachedEnd => vec![LogLine::PhaseEnded],
            Message::ReadsSchemaOf(provider) => {
                let line = LogLine::ProviderStarts(provider.to_string());
                let mut lines = self.end_reading_of_schema();
                self.reads_schema_of = Some(provider);
                lines.push(line);
                lines
            }
            Message::PluginExited => self.end_reading_of_schema(),
            Message::ConfiguresProvider(node) => {
                let Some(provider) = phrases::provider_of_node(&node) else { return Vec::new() };
                *self.open_nodes.entry(node).or_default() += 1;
                vec![LogLine::ProviderStarts(provider.to_string())]
            }
            Message::Ready(node, task) => {
                let Some(address) = phrases::address_of_node(&node).map(String::from) else { return Vec::new() };
                *self.open_nodes.entry(node).or_default() += 1;
                vec![LogLine::Resource(address, Step::Ready(task))]
            }
            Message::Done { node, failed } => self.end_visit(&node, failed),
            Message::PlansRemovalsByBlock => {
                self.plans_removals_by_block = true;
                Vec::new()
            }
            Message::Step(address, step) if self.plans_removals_by_block => self.take_step_of_removal(address, step),
            Message::Step(address, step) | Message::StepOfDeposed(address, step) => self.take_step(address, step),
            Message::Rejects(address, rejection) => vec![LogLine::Rejects(address, rejection)],
            Message::SavesState => vec![LogLine::SavesState],
            Message::Ordered(..) | Message::Interrupted | Message::WillCreate(_) => Vec::new(),
        }
    }

    fn end_reading_of_schema(&mut self) -> Vec<LogLine> {
        match self.reads_schema_of.take() {
            Some(provider) => vec![LogLine::ProviderReady(provider.to_string())],
            None => Vec::new(),
        }
    }

    fn end_visit(&mut self, node: &str, failed: bool) -> Vec<LogLine> {
        let mut lines = Vec::new();
        let was_open = self.close_node(node);
        if was_open && let Some(address) = phrases::address_of_node(node) {
            self.waiting.remove(address);
            lines.push(LogLine::Resource(address.to_owned(), if failed { Step::Failed } else { Step::Done }));
        } else if was_open && let Some(provider) = phrases::provider_of_node(node) {
            lines.push(LogLine::ProviderReady(provider.to_string()));
        }
        if failed {
            lines.push(LogLine::PhaseFailed);
        }
        lines
    }

    fn close_node(&mut self, node: &str) -> bool {
        let Some(visits) = self.open_nodes.get_mut(node) else { return false };
        *visits -= 1;
        if *visits == 0 {
            self.open_nodes.remove(node);
        }
        true
    }

    /// Its first and last steps stand for the start and the end of its visit.
    fn take_step_of_removal(&mut self, address: String, step: Step) -> Vec<LogLine> {
        let mut lines = Vec::new();
        if step == Step::ReadsState {
            lines.push(LogLine::Resource(address.clone(), Step::Ready(Task::Removal)));
        }
        lines.extend(self.take_step(address.clone(), step));
        if matches!(step, Step::Planned(_) | Step::HasNoState) {
            lines.push(LogLine::Resource(address, Step::Done));
        }
        lines
    }

    fn take_step(&mut self, address: String, step: Step) -> Vec<LogLine> {
        let ends_a_wait = self.waiting.remove(&address);
        if step == Step::WritesState && !ends_a_wait {
            return Vec::new();
        }
        if step.may_wait() {
            self.waiting.insert(address.clone());
        }
        vec![LogLine::Resource(address, step)]
    }
}

/// The time and the message. The later lines of a long message have no head, and are passed over.
pub(super) fn split_head(line: &[u8]) -> Option<(&str, &str)> {
    if !line.first()?.is_ascii_digit() {
        return None;
    }
    let level_end = memchr::memchr(b']', &line[..line.len().min(LONGEST_HEAD)])?;
    let (head, message) = str::from_utf8(line).ok()?.split_at(level_end + 1);
    let (time, _level) = head.split_once(" [")?;
    Some((time, message.trim_start()))
}

fn parse_time(text: &str) -> Option<Timestamp> {
    const LAYOUT: &str = "[year]-[month]-[day]T[hour]:[minute]:[second].[subsecond][offset_hour][offset_minute]";
    static FORMAT: LazyLock<Vec<BorrowedFormatItem>> =
        LazyLock::new(|| format_description::parse_borrowed::<2>(LAYOUT).unwrap_or_default());
    let moment = OffsetDateTime::parse(&text.replace('Z', "+0000"), &*FORMAT).ok()?;
    (moment.unix_timestamp_nanos() / 1000).try_into().ok().map(Timestamp)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use text::testing::{cuts, pieces, seeded};

    use super::*;

    const MESSAGES: [&str; 18] = [
        "Starting graph walk: walkInit",
        r#"tofu.contextPlugins: Initializing provider "r.test/a/x" to read its schema"#,
        "provider: plugin exited",
        "Building and walking plan graph for NormalMode",
        "AttachDependenciesTransformer: x_y.a (expand) depends on [x_y.b module.m.data.x_y.c]",
        "Starting graph walk: walkPlan",
        r#"vertex "x_y.a (expand)": starting visit (*terraform.nodeExpandPlannableResource)"#,
        r#"vertex "x_y.a[\"k\"] (import id \"SECRET\")": starting visit (*tofu.graphNodeImportState)"#,
        r#"graphNodeImportState: import x_y.a["k"] "SECRET" produced instance object of type x_y"#,
        r#"NodeAbstractResourceInstance.refresh for x_y.a["k"]"#,
        r#"NodeAbstractResourceInstance.writeResourceInstanceState to refreshState for x_y.a["k"]"#,
        r#"NodeAbstractResourceInstance.writeResourceInstanceState to prevRunState for x_y.a["k"]"#,
        "provider.x: SECRET:\n  | NodeAbstractResourceInstance.refresh for x_y.fake",
        r#"Re-validating config for "x_y.a[\"k\"]""#,
        r#"x_y.a["k"]: applying the planned Update change"#,
        r#"vertex "x_y.a[\"k\"] (import id \"SECRET\")": visit complete, with errors"#,
        r#"vertex "x_y.a (expand)": visit complete"#,
        "Starting graph walk: walkDestroy",
    ];

    #[test]
    fn two_graphs_that_are_built_at_once_start_two_phases() {
        let mut walk = Walk::default();
        let messages = [Message::BuildsGraph, Message::BuildsGraph, Message::WalksGraph, Message::WalksGraph];
        let started = messages.map(|message| walk.lines_for(message(journal::event::PhaseKind::Plan)).len());
        assert_eq!(started, [1, 1, 0, 0]);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn only_phases_and_addresses_are_read(cuts in cuts()) {
            let log = MESSAGES.map(|message| format!("1970-01-01T00:30:01.250+0030 [INFO]  {message}\n")).concat();
            let mut reader = LogReader::starting_at(LogPosition(0));
            let mut read = Vec::new();
            for piece in pieces(log.as_bytes(), &cuts) {
                reader.feed(piece, |fact| match fact {
                    Fact::Line { position, at, line } => {
                        assert_eq!((at, &log[position.0 as usize..][..5]), (Some(Timestamp(1_250_000)), "1970-"));
                        read.push(format!("{line:?}").replace(r#""x_y.a[\"k\"]", "#, ""));
                    }
                    Fact::Interrupted | Fact::WillCreate(_) => read.push(format!("{fact:?}")),
                    Fact::Ordered(address, others) => read.push(format!("{address}: {}", others.join(" "))),
                });
            }
            prop_assert_eq!(read, [
                r#"ProviderStarts("r.test/a/x")"#,
                r#"ProviderReady("r.test/a/x")"#,
                "PhaseStarted(Plan)",
                "x_y.a: x_y.b module.m.data.x_y.c",
                "Resource(Ready(Instance))",
                "Resource(Imported)",
                "Resource(Refreshes)",
                "Resource(WritesState)",
                "Resource(Plans)",
                "Resource(Applies(Some(Update)))",
                "Resource(Failed)",
                "PhaseFailed",
                "PhaseStarted(Apply)",
            ]);
        }
    }

    #[test]
    fn a_time_may_be_in_any_zone() {
        assert_eq!(parse_time("1970-01-01T00:00:02.000Z"), Some(Timestamp(2_000_000)));
        assert_eq!(parse_time("1969-12-31T20:30:02.000-0330"), Some(Timestamp(2_000_000)));
    }
}
