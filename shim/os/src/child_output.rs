//! A place for a child's output that looks to the child like our own, and that no death of ours can break.

use std::fs::{File, OpenOptions};
use std::io::{self, IsTerminal as _};
use std::os::fd::{AsFd as _, AsRawFd as _, BorrowedFd, OwnedFd};
use std::path::Path;
use std::process::Command;

use nix::libc;
use nix::pty::Winsize;
use nix::sys::stat::Mode;
use nix::sys::termios::{self, OutputFlags, SetArg};
use signal_hook::iterator::{Handle, Signals};

use crate::pipe::{ReadEnd, Stream};
use crate::{platform, threads};

/// What the child can still print if every process of ours is killed. Linux allows no more by default.
const PIPE_BYTES: i32 = 1024 * 1024;

/// Our end. While it lives, the child's terminal follows the size of ours.
pub struct ChildOutput {
    source: OwnedFd,
    resizing: Option<Handle>,
}

/// The child's end.
pub struct ChildStreams {
    stdout: Option<OwnedFd>,
    stderr: Option<OwnedFd>,
}

impl ChildOutput {
    /// A terminal of the same size if our `stream` is one, and otherwise a pipe that is made in `folder`.
    pub fn open(stream: Stream, folder: &Path) -> io::Result<(Self, ChildStreams)> {
        let is_terminal = stream.handle().as_fd().is_terminal();
        let (source, theirs) = if is_terminal { open_terminal(stream)? } else { open_unbreakable_pipe(folder)? };
        let resizing = if is_terminal { Some(follow_size(stream, theirs.try_clone()?)?) } else { None };
        // Where both streams go to one place, they must keep their order.
        let end_for =
            |wanted| (stream == wanted || streams_share_destination()).then(|| theirs.try_clone()).transpose();
        Ok((Self { source, resizing }, ChildStreams { stdout: end_for(Stream::Out)?, stderr: end_for(Stream::Err)? }))
    }

    /// Another handle on the end that we read.
    pub fn source(&self) -> io::Result<ReadEnd> {
        self.source.try_clone().map(ReadEnd)
    }
}

impl Drop for ChildOutput {
    fn drop(&mut self) {
        if let Some(resizing) = &self.resizing {
            resizing.close();
        }
    }
}

impl ChildStreams {
    pub fn give_to(self, command: &mut Command) {
        if let Some(stdout) = self.stdout {
            command.stdout(stdout);
        }
        if let Some(stderr) = self.stderr {
            command.stderr(stderr);
        }
    }
}

fn streams_share_destination() -> bool {
    let place = |stream| nix::sys::stat::fstat(stream).map(|file| (file.st_dev, file.st_ino));
    place(io::stdout().as_fd()) == place(io::stderr().as_fd())
}

/// The child's end is open for reading too. So the pipe always has a reader, and no death of ours can cause SIGPIPE.
fn open_unbreakable_pipe(folder: &Path) -> io::Result<(OwnedFd, OwnedFd)> {
    let path = folder.join("output");
    nix::unistd::mkfifo(&path, Mode::S_IRUSR | Mode::S_IWUSR)?;
    let theirs = OpenOptions::new().read(true).write(true).open(&path)?;
    let ours = File::open(&path)?;
    std::fs::remove_file(path)?;
    platform::widen_pipe(ours.as_fd(), PIPE_BYTES);
    Ok((ours.into(), theirs.into()))
}

/// A write to a terminal whose other end has gone fails, which the CLI ignores.
fn open_terminal(stream: Stream) -> io::Result<(OwnedFd, OwnedFd)> {
    let opened = nix::pty::openpty(own_window_size(stream).as_ref(), None)?;
    // The real terminal turns line ends into what it needs.
    let mut settings = termios::tcgetattr(&opened.slave)?;
    settings.output_flags.remove(OutputFlags::OPOST);
    termios::tcsetattr(&opened.slave, SetArg::TCSANOW, &settings)?;
    // The copies, unlike the originals, are closed on exec.
    Ok((opened.master.try_clone()?, opened.slave.try_clone()?))
}

fn follow_size(stream: Stream, terminal: OwnedFd) -> io::Result<Handle> {
    let mut resizes = Signals::new([signal_hook::consts::SIGWINCH])?;
    let handle = resizes.handle();
    threads::spawn("resize", move || {
        for _ in resizes.forever() {
            if let Some(size) = own_window_size(stream) {
                set_window_size(terminal.as_fd(), size);
            }
        }
    })?;
    Ok(handle)
}

#[expect(unsafe_code, reason = "a terminal's size is read only by ioctl")]
fn own_window_size(stream: Stream) -> Option<Winsize> {
    let mut size = Winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: this request writes one `winsize` through the pointer.
    let status = unsafe { libc::ioctl(stream.handle().as_fd().as_raw_fd(), libc::TIOCGWINSZ, &raw mut size) };
    (status == 0).then_some(size)
}

#[expect(unsafe_code, reason = "a terminal's size is set only by ioctl")]
fn set_window_size(terminal: BorrowedFd, size: Winsize) {
    // SAFETY: this request reads one `winsize` through the pointer.
    unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCSWINSZ, &raw const size) };
}
