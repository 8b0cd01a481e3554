//! Decides, on a thread of its own, when the next answer may go. Every wait of a call has an end.
#![expect(clippy::disallowed_methods, reason = "it waits on a thread of its own")]

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use journal::Journal;
use journal::event::{Event, LogLine};
use os::files;
use os::memory_file::MemoryFile;
use os::threads::lock;
use terraform::cli_log::{self, Fact, LogReader};
use tokio::sync::oneshot;

use super::policy::{Moves, type_of};
use crate::worker;

/// Whoever holds this file's lock has the turn, among all the launches of a command.
const LOCK: &str = "turn";
/// The log gives no sign when it grows.
const LOOK_EVERY: Duration = Duration::from_micros(200);
/// With no answer waiting, the log is still read this often, since it is freed behind us.
const KEEP_UP_EVERY: Duration = Duration::from_millis(100);
const LONGEST_TURN: Duration = Duration::from_millis(500);
const LONGEST_HOLD: Duration = Duration::from_secs(2);
/// After this many turns in which nothing moved, the log is not what we took it for, and nothing is held.
const MOST_IDLE_TURNS: u32 = 3;
/// A CLI that is very busy can miss a turn too, so one is forgiven this often.
const FORGIVE_EVERY: Duration = Duration::from_secs(10);

/// The type whose turn it is. It is taken when a resource of that type makes its next call.
type TurnOf = Arc<Mutex<Option<String>>>;

#[derive(Clone)]
pub struct Turns {
    waiting: mpsc::Sender<Waiting>,
    turn_of: TurnOf,
    thread: Thread,
}

struct Waiting {
    type_name: String,
    let_go: oneshot::Sender<()>,
}

impl Turns {
    pub fn start(log: Arc<MemoryFile>, folder: &Path, journal: &Journal) -> io::Result<Self> {
        let start = cli_log::position(&log).ok_or(io::ErrorKind::NotFound)?;
        let turn_of = TurnOf::default();
        let giver = TurnGiver {
            lock: files::private().create(true).open(folder.join(LOCK))?,
            log,
            reader: LogReader::starting_at(start),
            read: start.0,
            buffer: vec![0; 64 * 1024],
            moves: Moves::default(),
            turn_of: turn_of.clone(),
            journal: journal.clone(),
        };
        let (waiting, queue) = mpsc::channel();
        let thread = worker::spawn("turns", journal, move || giver.run(&queue)).ok_or(io::ErrorKind::OutOfMemory)?;
        Ok(Self { waiting, turn_of, thread })
    }

    pub async fn wait_for_turn(&self, type_name: String) {
        let (let_go, turn) = oneshot::channel();
        if self.waiting.send(Waiting { type_name, let_go }).is_ok() {
            let _ = tokio::time::timeout(LONGEST_HOLD, turn).await;
        }
    }

    pub fn note_next_call(&self, type_name: &str) {
        if lock(&self.turn_of).take_if(|turn_of| turn_of == type_name).is_some() {
            self.thread.unpark();
        }
    }
}

struct TurnGiver {
    lock: File,
    log: Arc<MemoryFile>,
    reader: LogReader,
    read: u64,
    buffer: Vec<u8>,
    moves: Moves,
    turn_of: TurnOf,
    journal: Journal,
}

impl TurnGiver {
    fn run(mut self, queue: &mpsc::Receiver<Waiting>) {
        let mut idle_turns = 0_u32;
        let mut last_forgiven = Instant::now();
        while self.log.size() >= self.read {
            match queue.recv_timeout(KEEP_UP_EVERY) {
                Ok(_) if !self.take_lock() => idle_turns = MOST_IDLE_TURNS,
                Ok(waiting) => idle_turns += u32::from(!self.give_turn(waiting)),
                Err(RecvTimeoutError::Timeout) => drop(self.read_on()),
                Err(RecvTimeoutError::Disconnected) => return,
            }
            if idle_turns == MOST_IDLE_TURNS {
                return self.journal.record(Event::TurnsStopped);
            }
            if last_forgiven.elapsed() >= FORGIVE_EVERY {
                idle_turns = idle_turns.saturating_sub(1);
                last_forgiven = Instant::now();
            }
        }
    }

    /// False if another launch keeps it, as one that has been stopped does.
    fn take_lock(&self) -> bool {
        let deadline = Instant::now() + LONGEST_HOLD;
        while matches!(self.lock.try_lock(), Err(TryLockError::WouldBlock)) {
            if Instant::now() > deadline {
                return false;
            }
            thread::sleep(LOOK_EVERY);
        }
        true
    }

    /// Gives the lock back. False if no move came.
    fn give_turn(&mut self, Waiting { type_name, let_go }: Waiting) -> bool {
        self.read_on();
        self.moves.begin_turn();
        *lock(&self.turn_of) = Some(type_name.clone());
        let was_waiting = let_go.send(()).is_ok();
        let went_well = !was_waiting || self.wait_for_a_move(&type_name);
        let _ = self.lock.unlock();
        went_well
    }

    fn wait_for_a_move(&mut self, type_name: &str) -> bool {
        let deadline = Instant::now() + LONGEST_TURN;
        while Instant::now() < deadline {
            thread::park_timeout(LOOK_EVERY);
            let next_call_came = lock(&self.turn_of).is_none();
            if next_call_came || self.read_on().iter().any(|address| type_of(address) == type_name) {
                return true;
            }
        }
        false
    }

    /// Gives the addresses that have moved on.
    fn read_on(&mut self) -> Vec<String> {
        let mut moved = Vec::new();
        loop {
            let piece = self.log.read_at(self.read, &mut self.buffer);
            if piece.is_empty() {
                return moved;
            }
            self.read += piece.len() as u64;
            self.reader.feed(piece, |fact| {
                if let Fact::Line { line: LogLine::Resource(address, step), .. } = fact
                    && self.moves.note_step(&address, step)
                {
                    moved.push(address);
                }
            });
        }
    }
}
