//! A thread that empties a child's output pipe as it fills.

use std::fs::File;
use std::io::{self, PipeWriter, Read as _};
use std::ops::ControlFlow;
use std::os::fd::{AsFd as _, BorrowedFd, OwnedFd};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

const BUFFER: usize = 64 * 1024;
/// How much is still read once the child has exited. More than a pipe holds can only come from a descendant.
const READ_AFTER_EXIT: usize = 2 * 1024 * 1024;

pub trait Sink: Send + 'static {
    /// Takes the next bytes. Breaking closes the pipe, as a reader that quits would.
    fn take(&mut self, bytes: &[u8]) -> ControlFlow<()>;
}

pub struct Pump<S> {
    stop: PipeWriter,
    thread: JoinHandle<S>,
}

impl<S: Sink> Pump<S> {
    /// After a short read the thread rests for `gather`, so that many small writes are passed on as one.
    pub fn start(source: OwnedFd, gather: Duration, mut sink: S) -> io::Result<Self> {
        let (stopped, stop) = io::pipe()?;
        let thread = thread::Builder::new().name("pump".into()).spawn(move || {
            run(File::from(source), stopped.as_fd(), gather, &mut sink);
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
}

fn run(mut source: File, stopped: BorrowedFd, gather: Duration, sink: &mut impl Sink) {
    let mut buffer = vec![0; BUFFER];
    let mut read_after_stop = 0;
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
        let count = match source.read(&mut buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Ok(0) | Err(_) => return,
            Ok(count) => count,
        };
        if sink.take(&buffer[..count]).is_break() {
            return;
        }
        if stopping {
            read_after_stop += count;
        } else if count < BUFFER / 2 && !gather.is_zero() {
            thread::park_timeout(gather);
        }
    }
}

/// Writes everything, also to a descriptor that someone else has made non-blocking.
pub fn write_all(to: BorrowedFd, mut bytes: &[u8]) -> nix::Result<()> {
    while !bytes.is_empty() {
        match nix::unistd::write(to, bytes) {
            Ok(count) => bytes = &bytes[count..],
            Err(Errno::EINTR) => {}
            Err(Errno::EAGAIN) => {
                let _ = poll(&mut [PollFd::new(to, PollFlags::POLLOUT)], PollTimeout::NONE);
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
