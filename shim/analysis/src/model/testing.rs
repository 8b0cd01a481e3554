//! Tells a run as a story, for tests of what is made of one. Times are in milliseconds.

use std::ops::Range;

use journal::Source;
use journal::event::*;
use journal::ids::{CallNumber, CommandNumber, RequestNumber};
use os::cgroup::Limits;
use os::clock::Timestamp;
use os::exit::Exit;
use os::go_program::Frame;
use protocol::{Change, Diagnostic, Severity, Subject};

use super::Run;
use super::builder::RunBuilder;
use super::connections::connect;

pub const APPLY: &str = "ApplyResourceChange";

pub struct Story {
    builder: RunBuilder,
    launch: u32,
    exchanges: u32,
}

pub fn ok() -> CallEnd {
    CallEnd { grpc_status: Some(0), ..CallEnd::default() }
}

pub fn error(summary: &str) -> CallEnd {
    CallEnd {
        diagnostics: vec![Diagnostic { severity: Severity::Error, summary: summary.into(), detail: String::new() }],
        ..ok()
    }
}

pub fn status(code: u32, message: &str) -> CallEnd {
    CallEnd { grpc_status: Some(code), grpc_message: Some(message.into()), ..ok() }
}

pub fn aborted(abort: Abort) -> CallEnd {
    CallEnd { abort: Some(abort), ..CallEnd::default() }
}

pub fn lost() -> CallEnd {
    aborted(Abort::Lost { by: Party::Provider })
}

pub fn sized(bytes: u64, end: CallEnd) -> CallEnd {
    CallEnd { request: Traffic { bytes, ..Traffic::default() }, ..end }
}

pub fn answered(status: u16) -> ApiEnd {
    ApiEnd { status: Some(status), ..ApiEnd::default() }
}

pub fn signal(number: i32) -> Exit {
    Exit { code: None, signal: Some(number) }
}

pub fn shutdown() -> Event {
    Event::CallStarted { call: CallNumber(0), method: protocol::rpc::SHUTDOWN_PATH.into(), log: None }
}

/// Each stack is a count of goroutines that serve an apply, and their functions, innermost first.
pub fn with_stacks(stacks: &[(usize, &[&str])]) -> Inspection {
    let frame = |function: &&str| Frame { function: (*function).to_owned(), file: "a.go".into(), line: 1 };
    let stacks = stacks.iter().map(|&(count, functions)| Goroutines {
        count,
        rpc: Some(APPLY.into()),
        frames: functions.iter().map(frame).collect(),
    });
    Inspection { goroutines: GoroutineReading::Read(stacks.collect()), ..Inspection::default() }
}

impl Story {
    /// A run whose command has started, and no provider yet.
    pub fn begun() -> Self {
        let command = CommandStart {
            program: "terraform".into(),
            subcommand: "apply".into(),
            parallelism: Some(10),
            ..CommandStart::default()
        };
        Self { builder: RunBuilder::default(), launch: 0, exchanges: 0 }.from(
            Source::command(1),
            0,
            Event::CommandStarted(Box::new(command)),
        )
    }

    pub fn launched() -> Self {
        Self::begun().launch(0)
    }

    fn from(mut self, source: Source, at: u64, event: Event) -> Self {
        self.builder.apply(source, Entry { at: Timestamp((1_000_000 + at) * 1000), event });
        self
    }

    /// An event of the newest launch.
    pub fn then(self, at: u64, event: Event) -> Self {
        let source = Source::launch(self.launch);
        self.from(source, at, event)
    }

    pub fn starting(mut self, at: u64) -> Self {
        self.launch += 1;
        let start = LaunchStart {
            command: Some(CommandNumber::FIRST),
            provider: "r.test/acme/demo".into(),
            ..LaunchStart::default()
        };
        self.then(at, Event::LaunchStarted(Box::new(start)))
    }

    pub fn shakes_hands(self, at: u64) -> Self {
        self.then(at, Event::Handshake { protocol: 6, tls: true })
    }

    pub fn launch(self, at: u64) -> Self {
        self.starting(at).shakes_hands(at + 10)
    }

    pub fn open(mut self, rpc: &str, at: u64) -> Self {
        self.exchanges += 1;
        let call = CallNumber(self.exchanges);
        let method = format!("/tfplugin6.Provider/{rpc}");
        let type_name = (!rpc.contains("Provider")).then(|| "demo_thing".into());
        let subject = Subject { type_name, change: (rpc == APPLY).then_some(Change::Create), ..Subject::default() };
        self.then(at, Event::CallStarted { call, method, log: None }).then(at, Event::CallDescribed { call, subject })
    }

    pub fn call(self, rpc: &str, time: Range<u64>, end: CallEnd) -> Self {
        let call = CallNumber(self.exchanges + 1);
        self.open(rpc, time.start).then(time.end, Event::CallEnded(Box::new(CallEnd { call, ..end })))
    }

    /// What was concluded from the values of the newest call.
    pub fn checked(self, check: Check) -> Self {
        let Some(call) = self.builder.run.calls.last() else { return self };
        let at = (call.until.0 / 1000).saturating_sub(1_000_000);
        let check = Check { call: call.id.number, ..check };
        self.then(at, Event::Checked(Box::new(check)))
    }

    pub fn api(mut self, time: Range<u64>, start: ApiStart, end: ApiEnd) -> Self {
        self.exchanges += 1;
        let request = RequestNumber(self.exchanges);
        let source = start.source;
        self.then(time.start, Event::ApiStarted(Box::new(ApiStart { request, host: "api.test".into(), ..start })))
            .then(time.end, Event::ApiEnded(Box::new(ApiEnd { request, source, ..end })))
    }

    /// A create starts, or with an id is done.
    pub fn progress(self, at: u64, address: &str, id: Option<&str>) -> Self {
        let line = ProgressLine {
            address: address.into(),
            type_name: "demo_thing".into(),
            work: Work::Create,
            done: id.is_some(),
            id: id.map(String::from),
            late: false,
        };
        self.from(Source::command(1), at, Event::Progress(Box::new(line)))
    }

    pub fn still_going(self, at: u64, address: &str) -> Self {
        self.from(Source::command(1), at, Event::StillGoing(address.into(), Work::Create))
    }

    pub fn sample(self, at: u64, cpu: u64, rss: u64) -> Self {
        self.then(at, Event::Sample(Sample { cpu: cpu * 1000, rss, ..Sample::default() }))
    }

    /// The same is seen at each of these times.
    pub fn inspected(self, times: &[u64], inspection: &Inspection) -> Self {
        times
            .iter()
            .fold(self, |story, &at| story.sample(at, 1, 1).then(at, Event::Inspected(Box::new(inspection.clone()))))
    }

    pub fn memory_limit(self, at: u64, bytes: u64) -> Self {
        self.then(at, Event::Limits(Limits { memory: Some(bytes), ..Limits::default() }))
    }

    pub fn exits(self, at: u64, exit: Exit) -> Self {
        let exit = ProviderExit { exit, peak_rss_bytes: Some(20 << 20), ..ProviderExit::default() };
        self.then(at, Event::ProviderExited(exit)).then(at, Event::Ended { exit: None })
    }

    pub fn crashes(self, at: u64, text: &str) -> Self {
        self.then(at, Event::Crash { text: text.into() }).exits(at, Exit::code(2))
    }

    pub fn shuts_down(self, at: u64) -> Self {
        self.then(at, shutdown()).exits(at, Exit::code(0))
    }

    /// The command and the run end in good order at the last event so far.
    pub fn finish(self) -> Run {
        self.finish_with(0)
    }

    pub fn finish_with(self, code: i32) -> Run {
        let at = self.builder.run.life.duration() / 1000;
        let ended = Event::Ended { exit: Some(Exit::code(code)) };
        self.from(Source::command(1), at, ended.clone()).from(Source::Run, at, ended).cut_off()
    }

    /// Every process is killed.
    pub fn cut_off(mut self) -> Run {
        self.builder.settle(&[], Timestamp(0));
        connect(&mut self.builder.run);
        self.builder.run
    }
}
