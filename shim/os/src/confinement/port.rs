//! The one port of a confined program's network. It is opened in there, and served from out here.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4, TcpListener};
use std::os::fd::{AsFd as _, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::io::FdFlags;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
};
use tokio::io::Interest;

const ROOM_FOR_ONE: usize = rustix::cmsg_space!(ScmRights(1));

pub struct InnerPort(tokio::net::UnixStream);

impl InnerPort {
    /// Every port is free in a new network. This one is unlikely to stand in a configuration.
    pub const ADDRESS: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 61_021));

    /// Also gives the helper's stdin, through which the port will come.
    pub(super) fn expect() -> io::Result<(Self, OwnedFd)> {
        let (ours, helpers) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        Ok((Self(tokio::net::UnixStream::from_std(ours)?), helpers.into()))
    }

    /// Waits until the helper has opened it.
    pub async fn listener(self) -> io::Result<tokio::net::TcpListener> {
        let handle = self.0.async_io(Interest::READABLE, || self.receive()).await?;
        rustix::io::fcntl_setfd(&handle, FdFlags::CLOEXEC)?;
        let listener = TcpListener::from(handle);
        listener.set_nonblocking(true)?;
        tokio::net::TcpListener::from_std(listener)
    }

    fn receive(&self) -> io::Result<OwnedFd> {
        let mut room = [MaybeUninit::uninit(); ROOM_FOR_ONE];
        let mut control = RecvAncillaryBuffer::new(&mut room);
        rustix::net::recvmsg(&self.0, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::empty())?;
        let handle = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut handles) => handles.next(),
            _ => None,
        });
        handle.ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
    }
}

pub(super) fn hand_over(listener: TcpListener) -> io::Result<()> {
    let handles = [listener.as_fd()];
    let mut room = [MaybeUninit::uninit(); ROOM_FOR_ONE];
    let mut control = SendAncillaryBuffer::new(&mut room);
    control.push(SendAncillaryMessage::ScmRights(&handles));
    rustix::net::sendmsg(io::stdin(), &[IoSlice::new(&[0])], &mut control, SendFlags::empty())?;
    Ok(())
}
