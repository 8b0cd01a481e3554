//! One look inside a provider, and what each of its goroutines was waiting for.

use std::sync::Arc;

use journal::event::{Connection, GoroutineReading, Goroutines, Inspection};
use os::clock::{Micros, Timestamp};
use os::go_program::Frame;
use os::inspect::{Child, Connects, OpenFiles};
use protocol::go_code;

#[derive(Debug)]
pub struct Inspected {
    pub at: Timestamp,
    pub connections: Option<Vec<Connection>>,
    pub connects: Option<Connects>,
    pub children: Vec<Child>,
    pub open_files: Option<OpenFiles>,
    pub runnable: Option<Micros>,
    /// Or why they could not be read.
    pub goroutines: Arc<Result<Vec<Goroutines>, String>>,
}

impl Inspected {
    pub(super) fn new(at: Timestamp, inspection: Inspection, before: Option<&Self>) -> Self {
        let Inspection { connections, connects, children, open_files, runnable, goroutines, left_behind: _ } =
            inspection;
        let goroutines = match (goroutines, before) {
            (GoroutineReading::Read(goroutines), _) => Arc::new(Ok(goroutines)),
            (GoroutineReading::Unreadable(reason), _) => Arc::new(Err(reason)),
            (GoroutineReading::Unchanged, Some(before)) => before.goroutines.clone(),
            (GoroutineReading::Unchanged, None) => Arc::new(Err("that part of the journal is lost".to_owned())),
        };
        Self { at, connections, connects, children, open_files, runnable, goroutines }
    }

    pub fn connections(&self) -> &[Connection] {
        self.connections.as_deref().unwrap_or_default()
    }

    pub fn stacks(&self) -> &[Goroutines] {
        self.goroutines.as_deref().unwrap_or_default()
    }

    pub fn stacks_serving<'a>(&'a self, rpc: &str) -> impl Iterator<Item = &'a Goroutines> {
        self.stacks().iter().filter(move |stack| stack.rpc.as_deref() == Some(rpc))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wait {
    Lock,
    RateLimiter,
    Child,
    NameLookup,
    Connection,
    Peer,
    File,
    Pause,
    /// For another goroutine, with no other way out.
    Channel,
    /// On several things at once, such as a timer and a cancellation.
    Event,
    /// It was not waiting, but had been taken off its core.
    Core,
}

/// The start of a function's name, and what a goroutine in it waits for. The first that fits any frame counts.
const WAITS: [(&str, Wait); 25] = [
    ("runtime.gopreempt", Wait::Core),
    ("runtime.asyncPreempt", Wait::Core),
    ("sync.(*Mutex).Lock", Wait::Lock),
    ("sync.(*RWMutex).Lock", Wait::Lock),
    ("sync.(*RWMutex).RLock", Wait::Lock),
    ("golang.org/x/sync/semaphore.", Wait::Lock),
    ("golang.org/x/time/rate.", Wait::RateLimiter),
    ("k8s.io/client-go/util/flowcontrol.(*tokenBucket", Wait::RateLimiter),
    ("os/exec.", Wait::Child),
    (go_code::NAME_RESOLVER, Wait::NameLookup),
    ("net.(*Dialer)", Wait::Connection),
    ("net/http.(*Transport).getConn", Wait::Connection),
    ("net.(*conn).", Wait::Peer),
    ("net/http.(*persistConn).roundTrip", Wait::Peer),
    ("net/http.(*http2", Wait::Peer),
    ("golang.org/x/net/http2.", Wait::Peer),
    ("golang.org/x/crypto/ssh.", Wait::Peer),
    ("google.golang.org/grpc.(*ClientConn)", Wait::Peer),
    ("os.", Wait::File),
    ("time.Sleep", Wait::Pause),
    // To receive may well be to wait for a timer.
    ("runtime.chanrecv", Wait::Event),
    ("runtime.chansend", Wait::Channel),
    ("sync.(*", Wait::Channel),
    ("runtime.selectgo", Wait::Event),
    ("runtime.gopark", Wait::Event),
];

impl Wait {
    pub fn of(stack: &Goroutines) -> Self {
        // What lies beyond the provider's own code only says how that was reached.
        let inner = || stack.frames.iter().take_while(|frame| !go_code::is_providers(&frame.function));
        let is_in = |start: &str| inner().any(|frame| frame.function.starts_with(start));
        let pauses = inner().any(|frame| go_code::short_name(&frame.function).to_lowercase().contains("sleep"));
        match WAITS.iter().find(|(start, _)| is_in(start)) {
            Some((_, Self::Event | Self::Channel)) if pauses => Self::Pause,
            Some(&(_, wait)) => wait,
            None => Self::Core,
        }
    }

    /// Its name in JSON, and the words that follow "waits".
    fn names(self) -> [&'static str; 2] {
        match self {
            Self::Lock => ["lock", "for a lock"],
            Self::RateLimiter => ["rate_limiter", "for the provider's own rate limiter"],
            Self::Child => ["child", "for a child process"],
            Self::NameLookup => ["name_lookup", "for the look-up of a name"],
            Self::Connection => ["connection", "for a connection"],
            Self::Peer => ["peer", "for an answer from the network"],
            Self::File => ["file", "for a file"],
            Self::Pause => ["pause", "in a pause"],
            Self::Channel => ["channel", "for another goroutine"],
            Self::Event => ["event", "for a timer or another goroutine"],
            Self::Core => ["core", "for a core"],
        }
    }

    pub fn key(self) -> &'static str {
        self.names()[0]
    }

    pub fn words(self) -> &'static str {
        self.names()[1]
    }
}

/// Those in a module that is named as providers are, or else those outside Go and the frameworks.
pub fn own_frames(stack: &Goroutines) -> Vec<&Frame> {
    let having = |is_wanted: fn(&str) -> bool| stack.frames.iter().filter(move |frame| is_wanted(&frame.function));
    let own: Vec<_> = having(go_code::is_providers).collect();
    if own.is_empty() { having(go_code::is_third_party).collect() } else { own }
}
