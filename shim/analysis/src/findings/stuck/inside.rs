//! Sentences about what an inspection showed.

use journal::event::{Connection, Goroutines};
use os::go_program::Frame;
use os::inspect::{OpenFiles, SocketState};
use protocol::go_code;
use text::units::{count, duration, size};

use crate::model::inspection::{Inspected, Wait, own_frames};
use crate::model::is_near_limit;

const MOST_FRAMES: usize = 3;

/// Such as `ec2.waitVPCCreated (wait.go:12)`.
pub fn frame(frame: &Frame) -> String {
    format!("{} ({}:{})", go_code::short_name(&frame.function), frame.file, frame.line)
}

/// The innermost frames of the provider's own code.
pub fn place(stack: &Goroutines) -> String {
    let frames: Vec<_> = own_frames(stack).into_iter().take(MOST_FRAMES).map(frame).collect();
    if frames.is_empty() { "the plugin SDK".to_owned() } else { frames.join(", called by ") }
}

pub fn stack(stack: &Goroutines) -> String {
    let verb = if stack.count == 1 { "waits" } else { "wait" };
    format!("{} {verb} {} in {}.", count(stack.count, "goroutine"), Wait::of(stack).words(), place(stack))
}

pub fn why_no_stacks(inspected: &Inspected) -> Option<String> {
    let reason = inspected.goroutines.as_ref().as_ref().err()?;
    Some(format!("Its goroutines could not be read: {reason}."))
}

pub fn peer(connection: &Connection) -> String {
    let address = connection.socket.peer;
    if connection.is_to_proxy { format!("the proxy {address}") } else { address.to_string() }
}

pub fn connection(connection: &Connection) -> String {
    format!("Its connection to {}: {}.", peer(connection), traffic(connection))
}

/// Such as `open; 1.2 KiB sent, the last 3.0 s ago; nothing received`.
pub fn traffic(connection: &Connection) -> String {
    let socket = connection.socket;
    let state = match socket.state {
        SocketState::Connecting => "still connecting",
        SocketState::Open => "open",
        SocketState::ClosedByPeer => "closed by the peer",
        SocketState::Closing => "closing",
    };
    let mut parts = vec![state.to_owned()];
    let direction = |bytes, since, verb| match bytes {
        0 => format!("nothing {verb} in {}", duration(since)),
        _ => format!("{} {verb}, the last {} ago", size(bytes), duration(since)),
    };
    if let Some(flow) = socket.flow {
        parts.push(direction(flow.sent_bytes, flow.since_sent, "sent"));
        parts.push(direction(flow.received_bytes, flow.since_received, "received"));
    }
    for (bytes, words) in [(socket.unsent_bytes, "that the peer has not taken"), (socket.unread_bytes, "unread")] {
        if bytes > 0 {
            parts.push(format!("{} {words}", size(bytes)));
        }
    }
    parts.join("; ")
}

pub fn files_near_limit(inspected: &Inspected) -> Option<String> {
    let OpenFiles { count, limit } = inspected.open_files?;
    let limit = limit.filter(|&limit| is_near_limit(count, limit))?;
    Some(format!("It has {count} files open, and may have {limit}."))
}
