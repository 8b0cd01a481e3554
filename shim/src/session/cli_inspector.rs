//! Looks at the CLI's own children and connections while it has little to log. It only ever reads.

use std::time::{Duration, Instant};

use journal::Journal;
use journal::event::{Event, Inspection};
use os::inspect;

use super::running_cli::RunningCli;

const FIRST_LOOK: Duration = Duration::from_secs(3);
const LONGEST_REST: Duration = Duration::from_secs(15);

pub struct CliInspector {
    /// When a resource last took a step.
    last_step: Instant,
    last_look: Instant,
}

impl CliInspector {
    pub fn new() -> Self {
        Self { last_step: Instant::now(), last_look: Instant::now() }
    }

    pub fn note_step(&mut self) {
        self.last_step = Instant::now();
    }

    /// Looks grow rarer as the silence grows longer.
    pub fn look_if_due(&mut self, cli: &RunningCli, journal: &Journal) {
        let silence = self.last_step.elapsed();
        if silence < FIRST_LOOK || self.last_look.elapsed() < (silence / 3).min(LONGEST_REST) {
            return;
        }
        self.last_look = Instant::now();
        let Some(pid) = cli.pid() else { return };
        journal.record(Event::Inspected(Box::new(Inspection {
            connections: proxy::provider::inspector::connections(&[pid]),
            children: inspect::descendants(pid),
            left_behind: inspect::left_behind(pid),
            ..Inspection::default()
        })));
    }
}
