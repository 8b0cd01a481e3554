//! Reading a child's output from a pipe as it fills, and passing it on.

use std::fs::File;
use std::io::{self, PipeWriter, Read as _};
use std::os::fd::{AsFd as _, BorrowedFd, OwnedFd};
use std::process::Stdio;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use tokio::io::AsyncRead;

use crate::{platform, threads};

const BUFFER: usize = 64 * 1024;
/// How much is still read once the child has exited. More than a pipe holds can only come from a descendant.
const READ_AFTER_EXIT: usize = 2 * 1024 * 1024;

pub trait Sink: Send + 'static {
    fn take(&mut self, bytes: &[u8]);

    /// While this holds, nothing is gathered. Unparking the reader's thread ends a rest that has begun.
    fn is_awaited(&self) -> bool {
        false
    }
}

/// The end of a pipe or a terminal from which output is read.
pub struct ReadEnd(pub(crate) OwnedFd);

impl ReadEnd {
    /// A pipe that holds this many bytes where the system allows it, with its other end.
    pub fn open(capacity: i32) -> io::Result<(Self, PipeWriter)> {
        let (reader, writer) = io::pipe()?;
        platform::widen_pipe(reader.as_fd(), capacity);
        Ok((Self(reader.into()), writer))
    }

    /// For a process that was started with a source in the place of its stderr.
    pub fn inherited_as_stderr() -> io::Result<Self> {
        io::stderr().as_fd().try_clone_to_owned().map(Self)
    }
}

impl From<ReadEnd> for Stdio {
    fn from(source: ReadEnd) -> Self {
        source.0.into()
    }
}

/// A pipe that is read on the runtime, with its other end.
pub fn open_async() -> io::Result<(impl AsyncRead + Send + Unpin, PipeWriter)> {
    let (reader, writer) = io::pipe()?;
    Ok((tokio::net::unix::pipe::Receiver::from_owned_fd(reader.into())?, writer))
}

/// Hands all that a source gives to a sink.
pub struct ReaderThread<S> {
    stop: PipeWriter,
    thread: JoinHandle<S>,
}

impl<S: Sink> ReaderThread<S> {
    /// While little arrives, each read waits for `gather` first, so that many small writes are passed on as one.
    pub fn start(source: ReadEnd, gather: Duration, mut sink: S) -> io::Result<Self> {
        let (stopped, stop) = io::pipe()?;
        let thread = threads::spawn("pipe reader", move || {
            run(File::from(source.0), stopped.as_fd(), gather, &mut sink);
            sink
        })?;
        Ok(Self { stop, thread })
    }

    /// Passes on what is in the pipe now. It does not wait for the end of the file, which a daemon that inherited
    /// the pipe could put off for ever.
    pub fn finish(self) -> Option<S> {
        drop(self.stop);
        self.thread.thread().unpark();
        self.thread.join().ok()
    }

    /// Goes on until the pipe has no writer left.
    pub fn wait_for_end(self) {
        let _ = self.thread.join();
    }
}

fn run(mut source: File, stopped: BorrowedFd, gather: Duration, sink: &mut impl Sink) {
    let mut buffer = vec![0; BUFFER];
    let mut read_after_stop = 0;
    let mut pace = Pace::new(gather);
    while read_after_stop < READ_AFTER_EXIT {
        let mut watched = [PollFd::new(source.as_fd(), PollFlags::POLLIN), PollFd::new(stopped, PollFlags::POLLIN)];
        match poll(&mut watched, PollTimeout::NONE) {
            Err(Errno::EINTR) => continue,
            Err(_) => return,
            Ok(_) => {}
        }
        let [readable, stopping] = watched.map(|fd| fd.any().unwrap_or(true));
        if !readable {
            return;
        }
        if !stopping && !sink.is_awaited() {
            pace.rest_unless_busy();
        }
        let count = match source.read(&mut buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Ok(0) | Err(_) => return,
            Ok(count) => count,
        };
        sink.take(&buffer[..count]);
        pace.count(count);
        if stopping {
            read_after_stop += count;
        }
    }
}

/// A rest would hold up a writer that fills the pipe in less time, however small its single writes are.
struct Pace {
    gather: Duration,
    bytes: usize,
    busy_until: Instant,
}

impl Pace {
    fn new(gather: Duration) -> Self {
        Self { gather, bytes: 0, busy_until: Instant::now() }
    }

    fn count(&mut self, bytes: usize) {
        self.bytes += bytes;
        if self.bytes >= BUFFER {
            self.bytes = 0;
            self.busy_until = Instant::now() + self.gather;
        }
    }

    fn rest_unless_busy(&mut self) {
        if Instant::now() > self.busy_until {
            self.bytes = 0;
            thread::park_timeout(self.gather);
        }
    }
}

/// One of our own standard streams.
#[derive(Clone, Copy, PartialEq)]
pub enum Stream {
    Out,
    Err,
}

impl Stream {
    pub fn write(self, bytes: &[u8]) -> io::Result<()> {
        write_all(self.handle().as_fd(), bytes)
    }

    pub(crate) fn handle(self) -> Box<dyn std::os::fd::AsFd> {
        match self {
            Self::Out => Box::new(io::stdout()),
            Self::Err => Box::new(io::stderr()),
        }
    }
}

/// Writes everything with no buffer, also to a descriptor that someone else has made non-blocking.
fn write_all(to: BorrowedFd, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match nix::unistd::write(to, bytes) {
            Ok(count) => bytes = &bytes[count..],
            Err(Errno::EINTR) => {}
            Err(Errno::EAGAIN) => {
                let _ = poll(&mut [PollFd::new(to, PollFlags::POLLOUT)], PollTimeout::NONE);
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}
