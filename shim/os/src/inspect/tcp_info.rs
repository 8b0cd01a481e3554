//! Asks the kernel, as `ss` does, what has passed over each open TCP socket. `/proc` does not say.

use std::collections::HashMap;
use std::os::fd::AsRawFd as _;

use nix::libc;
use nix::sys::socket::{AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType, recv, send, socket};

use super::Flow;
use crate::clock::{MILLISECOND, Micros};

// The numbers and the layouts are those of `linux/inet_diag.h` and `linux/tcp.h`.
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const INET_DIAG_INFO: u16 = 2;
const ESTABLISHED: u32 = 1;
const HEADER_BYTES: usize = 16;
const REQUEST_BYTES: usize = 72;
const INODE_AT: usize = 68;
const ATTRIBUTES_AT: usize = 72;

/// By inode.
pub fn flows() -> nix::Result<HashMap<u64, Flow>> {
    let kernel = socket(AddressFamily::Netlink, SockType::Raw, SockFlag::SOCK_CLOEXEC, SockProtocol::NetlinkSockDiag)?;
    let mut flows = HashMap::new();
    let mut buffer = vec![0; 32 * 1024];
    for family in [libc::AF_INET, libc::AF_INET6] {
        send(kernel.as_raw_fd(), &request(family as u8), MsgFlags::empty())?;
        loop {
            let length = recv(kernel.as_raw_fd(), &mut buffer, MsgFlags::MSG_DONTWAIT)?;
            if read_messages(&buffer[..length], &mut flows).is_none() {
                break;
            }
        }
    }
    Ok(flows)
}

fn request(family: u8) -> Vec<u8> {
    let mut request = Vec::from((REQUEST_BYTES as u32).to_ne_bytes());
    request.extend(SOCK_DIAG_BY_FAMILY.to_ne_bytes());
    request.extend(((libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16).to_ne_bytes());
    request.resize(HEADER_BYTES, 0);
    request.extend([family, libc::IPPROTO_TCP as u8, 1 << (INET_DIAG_INFO - 1), 0]);
    request.extend((1_u32 << ESTABLISHED).to_ne_bytes());
    request.resize(REQUEST_BYTES, 0);
    request
}

/// `None` once there are no more to come.
fn read_messages(mut messages: &[u8], flows: &mut HashMap<u64, Flow>) -> Option<()> {
    loop {
        if u16::from_ne_bytes(field(messages, 4)?) != SOCK_DIAG_BY_FAMILY {
            return None;
        }
        let length = u32::from_ne_bytes(field(messages, 0)?) as usize;
        flows.extend(read_socket(messages.get(HEADER_BYTES..length)?));
        messages = messages.get(length.next_multiple_of(4)..)?;
        if messages.is_empty() {
            return Some(());
        }
    }
}

fn read_socket(message: &[u8]) -> Option<(u64, Flow)> {
    let inode = u32::from_ne_bytes(field(message, INODE_AT)?);
    let mut attributes = message.get(ATTRIBUTES_AT..)?;
    loop {
        let length = usize::from(u16::from_ne_bytes(field(attributes, 0)?));
        let content = attributes.get(4..length)?;
        if u16::from_ne_bytes(field(attributes, 2)?) == INET_DIAG_INFO {
            return Some((inode.into(), read_info(content)?));
        }
        attributes = attributes.get(length.next_multiple_of(4)..)?;
    }
}

fn read_info(info: &[u8]) -> Option<Flow> {
    let time = |at| Some(Micros::from(u32::from_ne_bytes(field(info, at)?)) * MILLISECOND);
    Some(Flow {
        // The packet that opened the connection counts as a byte.
        sent_bytes: u64::from_ne_bytes(field(info, 120)?).saturating_sub(1),
        received_bytes: u64::from_ne_bytes(field(info, 128)?),
        since_sent: time(44)?,
        since_received: time(52)?,
    })
}

fn field<const BYTES: usize>(bytes: &[u8], at: usize) -> Option<[u8; BYTES]> {
    bytes.get(at..)?.first_chunk().copied()
}
