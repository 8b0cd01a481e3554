//! Gives the CLI a file in memory for its log, records what matters in it, and frees it as it goes.

use std::collections::{HashMap, HashSet, VecDeque};
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use journal::Journal;
use journal::event::Event;
use journal::ids::{BlockNumber, LogPosition};
use os::clock::{self, Timestamp};
use os::environment::variable;
use os::memory_file::MemoryFile;
use os::{files, threads};
use terraform::cli_log::{self, Fact, LogReader};
use terraform::resource::block_of;

use super::cli_inspector::CliInspector;
use super::note_keeper::NoteKeeper;
use super::running_cli::RunningCli;
use super::unfinished_applies::EarlierCreates;

const READ_EVERY: Duration = Duration::from_millis(40);
/// A command that is killed is known to have lasted only until its last event.
const LONGEST_SILENCE: Duration = Duration::from_secs(1);
const PIECE_BYTES: usize = 64 * 1024;
/// If this much is unread, as when the disk hangs, the log is given up.
const MOST_UNREAD: u64 = 256 * 1024 * 1024;
/// The launches read the log too, so a line is freed only this many readings later.
const READINGS_KEPT: usize = 12;

/// What else reads the log, besides the journal.
#[derive(Default)]
pub struct OtherReaders {
    pub notes: Option<NoteKeeper>,
    pub earlier_creates: EarlierCreates,
}

pub struct LogWatcher {
    stop: mpsc::Sender<()>,
    thread: JoinHandle<()>,
}

impl LogWatcher {
    /// The command is changed only if this succeeds. `folder` is its temporary one.
    pub fn attach(command: &mut Command, folder: &Path, journal: &Journal, readers: OtherReaders) -> io::Result<Self> {
        if variable(cli_log::VARIABLE).is_some() && !variable_is_ours() {
            return Err(io::ErrorKind::AlreadyExists.into());
        }
        let log = MemoryFile::create()?;
        log.link_at(&cli_log::link_for_cli(folder))?;
        log.link_at(&cli_log::link_for_us(folder))?;
        let reading = LogReading {
            log,
            reader: LogReader::starting_at(LogPosition(0)),
            recorder: Recorder {
                journal: journal.clone(),
                cli: RunningCli::in_folder(folder),
                newest: clock::now(),
                graph: Graph::default(),
                inspector: CliInspector::new(),
                earlier_creates: readers.earlier_creates,
            },
            notes: readers.notes,
            read: 0,
            last_recorded: Instant::now(),
            earlier_readings: VecDeque::from([0; READINGS_KEPT]),
        };
        let (stop, stopped) = mpsc::channel();
        let thread = threads::spawn("cli log", move || reading.run(&stopped))?;
        command.env(cli_log::VARIABLE, cli_log::link_for_cli(folder));
        Ok(Self { stop, thread })
    }

    /// Reads the rest. A CLI that is still running can log no more.
    pub fn finish(self) {
        drop(self.stop);
        let _ = self.thread.join();
    }
}

/// Takes our log's variable out of a command's environment, and leaves the user's own.
pub fn restore(command: &mut Command) {
    if variable_is_ours() {
        command.env_remove(cli_log::VARIABLE);
    }
}

fn variable_is_ours() -> bool {
    let ours = cli_log::link_for_cli(Path::new(""));
    variable(cli_log::VARIABLE).is_some_and(|path| files::name(path.as_ref()) == files::name(&ours))
}

struct LogReading {
    log: MemoryFile,
    reader: LogReader,
    recorder: Recorder,
    notes: Option<NoteKeeper>,
    read: u64,
    last_recorded: Instant,
    /// How far each of the last readings got.
    earlier_readings: VecDeque<u64>,
}

impl LogReading {
    fn run(mut self, stopped: &mpsc::Receiver<()>) {
        if catch_unwind(AssertUnwindSafe(|| self.follow(stopped))).is_err() {
            self.recorder.journal.lose("a bug in tfshim's reader of the CLI's log");
        }
        self.log.shut();
    }

    fn follow(&mut self, stopped: &mpsc::Receiver<()>) {
        let mut buffer = vec![0; PIECE_BYTES];
        loop {
            let is_last = stopped.recv_timeout(READ_EVERY) != Err(RecvTimeoutError::Timeout);
            let size = self.log.size();
            if size.saturating_sub(self.read) > MOST_UNREAD {
                return self.recorder.journal.lose("the CLI's log grew faster than it could be read");
            }
            self.read_up_to(size, &mut buffer, is_last);
            self.free_old_lines();
            if is_last {
                return;
            }
            self.recorder.inspector.look_if_due(&self.recorder.cli, &self.recorder.journal);
        }
    }

    fn read_up_to(&mut self, size: u64, buffer: &mut [u8], is_last: bool) {
        let read_before = self.read;
        while self.read < size && (is_last || !self.recorder.journal.is_backed_up()) {
            let piece = self.log.read_at(self.read, buffer);
            if piece.is_empty() {
                break;
            }
            self.reader.feed(piece, |fact| self.recorder.record(fact));
            self.notes.iter_mut().for_each(|notes| notes.feed(piece));
            self.read += piece.len() as u64;
        }
        self.notes.iter_mut().for_each(|notes| notes.write(&self.recorder.journal));
        if self.read > read_before || (self.read > 0 && self.last_recorded.elapsed() >= LONGEST_SILENCE) {
            self.recorder.journal.record(Event::LogRead(LogPosition(self.read)));
            self.last_recorded = Instant::now();
        }
    }

    fn free_old_lines(&mut self) {
        let freed = self.earlier_readings.pop_front();
        self.earlier_readings.push_back(self.read);
        if let Some(&oldest) = self.earlier_readings.front()
            && Some(oldest) != freed
        {
            self.log.free_before(oldest);
        }
    }
}

struct Recorder {
    journal: Journal,
    cli: RunningCli,
    /// The time of the last line.
    newest: Timestamp,
    graph: Graph,
    inspector: CliInspector,
    earlier_creates: EarlierCreates,
}

/// What has been recorded of the graph. The CLI repeats it for each instance and each phase.
#[derive(Default)]
struct Graph {
    numbers: HashMap<String, BlockNumber>,
    ordered: HashSet<(BlockNumber, BlockNumber)>,
}

impl Recorder {
    fn record(&mut self, fact: Fact) {
        match fact {
            Fact::Line { position, at, line } => {
                self.inspector.note_step();
                // The CLI's clock can be set while it runs.
                let now = clock::now();
                self.newest = at.unwrap_or(now).min(now).max(self.newest);
                self.journal.record_at(self.newest, Event::Logged(position, line));
            }
            Fact::WillCreate(address) => self.earlier_creates.warn_if_among_them(address, &self.journal),
            Fact::Interrupted => self.cli.note_acknowledgement(),
            Fact::Ordered(address, others) => {
                let block = self.number_of(address);
                let mut others: Vec<_> = others.into_iter().map(|other| self.number_of(other)).collect();
                others.retain(|&other| self.graph.ordered.insert((block.min(other), block.max(other))));
                if !others.is_empty() {
                    self.journal.record(Event::Ordered(block, others));
                }
            }
        }
    }

    fn number_of(&mut self, address: &str) -> BlockNumber {
        let next = BlockNumber(self.graph.numbers.len().try_into().unwrap_or(u32::MAX));
        *self.graph.numbers.entry(block_of(address)).or_insert_with_key(|block| {
            self.journal.record(Event::Block(next, block.clone()));
            next
        })
    }
}
