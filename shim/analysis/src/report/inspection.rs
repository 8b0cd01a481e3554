//! The newest look inside each provider, for people and for scripts. The JSON's field names are promised to stay.

use std::fmt::Write as _;

use journal::event::{Connection, Goroutines};
use os::clock::{Micros, Timestamp, millis};
use os::inspect::Child;
use serde_json::{Value, json};
use text::printable_lines;
use text::units::{count, duration};

use crate::findings::inside;
use crate::model::inspection::{Inspected, Wait};
use crate::model::{Launch, Run};

pub fn text(run: &Run, launch: &Launch, inspected: &Inspected) -> String {
    let mut page = format!("{} {}, {} into the run\n", launch.id(), launch.title(), duration(run.offset(inspected.at)));
    for call in run.provider_calls_of(launch).filter(|call| call.was_open_at(inspected.at)) {
        let _ = writeln!(page, "  Call {}: {}, open for {}", call.id, call.title(), duration(inspected.at - call.from));
    }
    for sentence in sentences(inspected) {
        let _ = writeln!(page, "  {sentence}");
    }
    for stack in inspected.stacks() {
        let _ = writeln!(page, "\n  {}", stack_title(stack));
        for frame in frames(stack) {
            let _ = writeln!(page, "    {frame}");
        }
    }
    printable_lines(&page)
}

/// All but its stacks.
pub fn sentences(inspected: &Inspected) -> Vec<String> {
    let mut sentences = Vec::new();
    for connection in inspected.connections() {
        sentences.push(format!("Connection to {}: {}", inside::peer(connection), inside::traffic(connection)));
    }
    for Child { pid, program, age, cpu, .. } in &inspected.children {
        sentences.push(format!("Child {pid}: {program}, {} old, with {} of CPU", duration(*age), duration(*cpu)));
    }
    sentences.extend(inside::files_near_limit(inspected));
    sentences.extend(inside::why_no_stacks(inspected));
    sentences
}

pub fn stack_title(stack: &Goroutines) -> String {
    let purpose = stack.rpc.as_deref().unwrap_or("no call");
    format!("{} serving {purpose}, waiting {}", count(stack.count, "goroutine"), Wait::of(stack).words())
}

pub fn frames(stack: &Goroutines) -> Vec<String> {
    stack.frames.iter().skip_while(|frame| frame.function.starts_with("runtime.")).map(inside::frame).collect()
}

pub fn json(run: &Run, launch: &Launch, inspected: &Inspected) -> Value {
    let connection = |connection| connection_json(connection, seen_for(launch, inspected, connection));
    json!({
        "launch": launch.id(),
        "at_ms": millis(run.offset(inspected.at)),
        "connections": inspected.connections.as_ref().map(|all| all.iter().map(connection).collect::<Vec<_>>()),
        "children": inspected.children.iter().map(child_json).collect::<Vec<_>>(),
        "open_files": inspected.open_files,
        "runnable_ms": inspected.runnable.map(millis),
        "goroutines": inspected.goroutines.as_deref().ok().map(|all| all.iter().map(stack_json).collect::<Vec<_>>()),
        "goroutines_unreadable": inspected.goroutines.as_deref().err(),
    })
}

/// Since the first inspection that had it in this state.
fn seen_for(launch: &Launch, last: &Inspected, connection: &Connection) -> Micros {
    let identity = |connection: &Connection| (connection.socket.inode, connection.socket.state);
    let has_it = |inspected: &&Inspected| inspected.connections().iter().any(|it| identity(it) == identity(connection));
    let first = launch.inspections_within((Timestamp(0), last.at)).iter().rev().take_while(has_it).last();
    first.map_or(0, |first| last.at - first.at)
}

fn connection_json(Connection { socket, is_to_proxy }: &Connection, seen_for: Micros) -> Value {
    json!({
        "peer": socket.peer,
        "proxy": is_to_proxy,
        "state": socket.state,
        "seen_for_ms": millis(seen_for),
        "unsent_bytes": socket.unsent_bytes,
        "unread_bytes": socket.unread_bytes,
        "sent_bytes": socket.flow.map(|flow| flow.sent_bytes),
        "received_bytes": socket.flow.map(|flow| flow.received_bytes),
        "since_sent_ms": socket.flow.map(|flow| millis(flow.since_sent)),
        "since_received_ms": socket.flow.map(|flow| millis(flow.since_received)),
    })
}

fn child_json(Child { pid, parent, program, age, cpu }: &Child) -> Value {
    json!({ "pid": pid, "parent": parent, "program": program, "age_ms": millis(*age), "cpu_ms": millis(*cpu) })
}

fn stack_json(stack: &Goroutines) -> Value {
    json!({ "count": stack.count, "rpc": stack.rpc, "waits_for": Wait::of(stack).key(), "frames": stack.frames })
}
