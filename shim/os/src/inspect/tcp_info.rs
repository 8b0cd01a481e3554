//! Asks the kernel, as `ss` does, what has passed over each open TCP socket. `/proc` does not say.

use std::collections::HashMap;
use std::os::fd::AsRawFd as _;

use netlink_packet_core::{NLM_F_DUMP, NLM_F_REQUEST, NetlinkMessage, NetlinkPayload};
use netlink_packet_sock_diag::inet::nlas::Nla;
use netlink_packet_sock_diag::inet::{ExtensionFlags, InetRequest, InetResponse, SocketId, StateFlags};
use netlink_packet_sock_diag::{AF_INET, AF_INET6, IPPROTO_TCP, SockDiagMessage};
use nix::sys::socket::{AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType, recv, send, socket};

use super::Flow;
use crate::clock::{MILLISECOND, Micros};

/// By inode.
pub fn flows() -> nix::Result<HashMap<u64, Flow>> {
    let kernel = socket(AddressFamily::Netlink, SockType::Raw, SockFlag::SOCK_CLOEXEC, SockProtocol::NetlinkSockDiag)?;
    let mut flows = HashMap::new();
    let mut buffer = vec![0; 32 * 1024];
    'families: for (family, socket_id) in [(AF_INET, SocketId::new_v4()), (AF_INET6, SocketId::new_v6())] {
        send(kernel.as_raw_fd(), &request(family, socket_id), MsgFlags::empty())?;
        loop {
            let length = recv(kernel.as_raw_fd(), &mut buffer, MsgFlags::MSG_DONTWAIT)?;
            let mut unread = &buffer[..length];
            while !unread.is_empty() {
                let message = NetlinkMessage::deserialize(unread).map_err(|_| nix::Error::EBADMSG)?;
                let NetlinkPayload::InnerMessage(SockDiagMessage::InetResponse(socket)) = message.payload else {
                    continue 'families;
                };
                flows.extend(flow(&socket).map(|flow| (socket.header.inode.into(), flow)));
                unread = unread.get(message.header.length as usize..).unwrap_or_default();
            }
        }
    }
    Ok(flows)
}

fn request(family: u8, socket_id: SocketId) -> Vec<u8> {
    let (extensions, states) = (ExtensionFlags::INFO, StateFlags::ESTABLISHED);
    let request = InetRequest { family, protocol: IPPROTO_TCP, extensions, states, socket_id };
    let mut message = NetlinkMessage::from(SockDiagMessage::InetRequest(request));
    message.header.flags = NLM_F_REQUEST | NLM_F_DUMP;
    message.finalize();
    let mut bytes = vec![0; message.buffer_len()];
    message.serialize(&mut bytes);
    bytes
}

fn flow(socket: &InetResponse) -> Option<Flow> {
    let info = socket.nlas.iter().find_map(|part| if let Nla::TcpInfo(info) = part { Some(info) } else { None })?;
    Some(Flow {
        // The packet that opened the connection counts as a byte.
        sent_bytes: info.bytes_acked.saturating_sub(1),
        received_bytes: info.bytes_received,
        since_sent: Micros::from(info.last_data_sent) * MILLISECOND,
        since_received: Micros::from(info.last_data_recv) * MILLISECOND,
    })
}
