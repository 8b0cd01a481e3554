//! The bodies of a run's calls. They hold secrets.

pub mod api;
mod attributes;

use std::collections::HashMap;
use std::path::Path;

pub use attributes::finish;
use bytes::Bytes;
use journal::Outcome;
use journal::recording_file::{self, RecordingError};
use protocol::message::{self, MessageField, Shapes, Side};
use protocol::schema::Schemas;
use protocol::{Rpc, framing};

use crate::model::{Call, CallIndex, Launch, Run};

static NOTHING: Bytes = Bytes::new();

#[derive(Default)]
pub struct Recording {
    /// Each side as it was on the wire, with gRPC's prefixes. A side may have been cut off.
    bodies: HashMap<(CallIndex, Side), Bytes>,
    /// For each provider and kind of description, the one call that has it.
    descriptions: HashMap<(String, Rpc), CallIndex>,
    schemas: HashMap<String, Schemas>,
}

fn identity(launch: &Launch) -> String {
    format!("{} {:?}", launch.start.provider, launch.start.version)
}

impl Recording {
    /// Reads the calls that are wanted, and the providers' schemas.
    pub fn read(folder: &Path, run: &Run, wanted: impl Fn(&Call) -> bool) -> Result<Self, RecordingError> {
        if !run.start.recorded {
            return Err(RecordingError::Absent(run.id.clone()));
        }
        let mut recording = Self::default();
        let mut budget = recording_file::MOST_BYTES;
        for launch in &run.launches {
            let calls = run.calls_of(launch).filter(|call| wanted(call) || call.rpc.describes_provider());
            let indexes: HashMap<_, _> = calls.map(|call| (call.id.number.0, call.index)).collect();
            if indexes.is_empty() {
                continue;
            }
            let mut bodies = HashMap::<_, Vec<u8>>::new();
            let file = folder.join(recording_file::file_name(launch.number));
            recording_file::read(&file, &mut budget, |number, side, bytes| {
                if let Some(&call) = indexes.get(&number) {
                    bodies.entry((call, side)).or_default().extend_from_slice(bytes);
                }
            })?;
            recording.bodies.extend(bodies.into_iter().map(|(key, body)| (key, Bytes::from(body))));
        }
        for call in &run.calls {
            if call.rpc.describes_provider() && call.outcome == Outcome::Ok {
                recording.add_description(run.launch_of(call), call);
            }
        }
        Ok(recording)
    }

    fn add_description(&mut self, launch: &Launch, call: &Call) {
        let Some(response) = self.bodies.get(&(call.index, Side::Response)) else { return };
        let Some(message) = framing::messages(response).next() else { return };
        self.descriptions.insert((identity(launch), call.rpc), call.index);
        if call.rpc == Rpc::GetProviderSchema {
            let protocol = launch.protocol.unwrap_or(5);
            self.schemas.entry(identity(launch)).or_insert_with(|| Schemas::read(message, protocol));
        }
    }

    pub fn request(&self, call: &Call) -> &Bytes {
        self.bodies.get(&(call.index, Side::Request)).unwrap_or(&NOTHING)
    }

    /// A description is kept once, so it may come from another call.
    pub fn response(&self, run: &Run, call: &Call) -> &Bytes {
        let holder = match self.descriptions.get(&(identity(run.launch_of(call)), call.rpc)) {
            Some(&other) if call.outcome == Outcome::Ok => other,
            _ => call.index,
        };
        self.bodies.get(&(holder, Side::Response)).unwrap_or(&NOTHING)
    }

    /// Whether this is the call whose answer stands for all like it.
    pub fn holds_description(&self, call: &Call) -> bool {
        self.descriptions.values().any(|&index| index == call.index)
    }

    /// Whether both sides are all there, as far as the journal can tell.
    pub fn is_whole(&self, run: &Run, call: &Call) -> bool {
        let has = |body: &[u8], messages: u64| framing::messages(body).count() as u64 >= messages;
        has(self.request(call), 1)
            && has(self.response(run, call), call.response().map_or(0, |traffic| traffic.messages))
    }

    /// Usually only a provider's first launch is asked for its schema, so that one serves the others.
    pub fn shapes(&self, run: &Run, call: &Call) -> Shapes {
        let schemas = self.schemas.get(&identity(run.launch_of(call)));
        schemas.map(|schemas| Shapes::new(schemas, call.rpc, call.type_name())).unwrap_or_default()
    }

    pub fn parts(&self, run: &Run, call: &Call, side: Side) -> Vec<MessageField> {
        let body = if side == Side::Request { self.request(call) } else { self.response(run, call) };
        message::parts(call.rpc, side, body, &self.shapes(run, call))
    }
}
