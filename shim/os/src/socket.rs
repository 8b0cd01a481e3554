//! Sockets between processes of one machine. They need a runtime.

use std::io;
use std::os::unix::fs::FileTypeExt as _;
use std::path::Path;

use nix::sys::socket::setsockopt;
use nix::sys::socket::sockopt::SndBuf;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{UnixListener, UnixStream};

/// Lets a whole HTTP/2 window wait in the kernel, which spares both ends most of their wake-ups on a large message.
const SEND_BUFFER: usize = 1024 * 1024;

pub trait Io: AsyncRead + AsyncWrite + Send + Unpin + 'static {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Io for T {}

/// A connection of any kind.
pub type Socket = Box<dyn Io>;

pub struct LocalListener(UnixListener);

impl LocalListener {
    pub fn bind(path: &Path) -> io::Result<Self> {
        UnixListener::bind(path).map(Self)
    }

    pub async fn accept(&self) -> io::Result<Socket> {
        let (stream, _) = self.0.accept().await?;
        Ok(with_large_buffer(stream))
    }
}

pub async fn connect_local(path: &Path) -> io::Result<Socket> {
    UnixStream::connect(path).await.map(with_large_buffer)
}

/// Removes the file only if it is a socket.
pub fn remove_socket_file(path: &Path) {
    if std::fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket()) {
        let _ = std::fs::remove_file(path);
    }
}

fn with_large_buffer(stream: UnixStream) -> Socket {
    let _ = setsockopt(&stream, SndBuf, &SEND_BUFFER);
    Box::new(stream)
}
