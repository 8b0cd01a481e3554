//! What the player is given of a recording.

use std::collections::HashMap;

use bytes::Bytes;
use journal::Outcome;
use journal::event::CallEnd;
use journal::ids::{CallId, CallNumber};
use os::clock::{Micros, Timestamp};
use os::exit::Exit;
use protocol::Rpc;
use protocol::content::RequestKey;
use protocol::message::Shapes;

/// All that one provider was asked and answered in the recorded run.
pub struct Script {
    pub protocol: u32,
    pub calls: Vec<RecordedCall>,
    /// Whether to take as long over each answer as the provider did.
    pub keeps_timing: bool,
    /// What the start of the recorded launch in our place took.
    pub start_time: Option<Micros>,
    pub lookups: Box<dyn Lookups>,
}

/// What is too costly, or too early, to put into the script.
pub trait Lookups: Send + Sync {
    fn shapes_of(&self, recorded: CallId) -> Shapes;

    /// The address of a call of our own launch, once Terraform's output has shown it.
    fn address_of(&self, own: CallNumber) -> Option<String>;
}

pub struct RecordedCall {
    pub id: CallId,
    pub title: String,
    pub path: String,
    pub address: Option<String>,
    pub from: Timestamp,
    pub duration: Micros,
    pub outcome: Outcome,
    /// Absent if the recording ends first.
    pub end: Option<CallEnd>,
    pub request: Bytes,
    pub response: Bytes,
    /// Whether both bodies are all there.
    pub is_whole: bool,
    pub is_of_replayed_command: bool,
    /// Whether its launch had the same place in that command as ours has.
    pub is_of_same_launch: bool,
    /// Present if it was cut off because the provider died.
    pub death: Option<Death>,
}

pub struct Death {
    pub exit: Exit,
    pub crash: Option<String>,
}

impl RecordedCall {
    pub fn rpc(&self) -> Rpc {
        Rpc::at(&self.path)
    }
}

/// The positions of the calls that can be replayed, by the content of their requests.
pub(super) fn by_request(calls: &[RecordedCall]) -> HashMap<RequestKey, Vec<usize>> {
    let mut positions = HashMap::<_, Vec<_>>::new();
    for (position, call) in calls.iter().enumerate().filter(|(_, call)| call.is_whole) {
        positions.entry(RequestKey::of(&call.path, &call.request)).or_default().push(position);
    }
    positions
}

/// Whether resources that were sent the very same request got different answers, as `count` copies of one do.
pub(super) fn differ_by_address(same_request: &[&RecordedCall]) -> bool {
    let Some(first) = same_request.first() else { return false };
    let differs = |call: &&RecordedCall| {
        call.address != first.address && (call.outcome != first.outcome || call.response != first.response)
    };
    first.rpc() != Rpc::PlanResourceChange && same_request.iter().any(differs)
}

/// The address of a call is known in time only if the CLI works on one resource at a time.
pub fn needs_addresses(calls: &[RecordedCall]) -> bool {
    by_request(calls).values().any(|positions| {
        let same_request: Vec<_> = positions.iter().map(|&position| &calls[position]).collect();
        differ_by_address(&same_request)
    })
}
