//! The bodies of a run's calls. They hold secrets.

mod attributes;

use std::collections::HashMap;
use std::path::Path;

use facts::protocol::message::{self, Part, Shapes, Side};
use facts::protocol::schema::Schemas;
use facts::protocol::{self, framing};
use facts::recording_file::{self, RecordingError};

use crate::model::{Call, Launch, Outcome, Run};

pub use attributes::finish;

/// Each side as it was on the wire, with gRPC's prefixes. A side may have been cut off.
#[derive(Clone, Default)]
pub struct Bodies {
    pub request: Vec<u8>,
    pub response: Vec<u8>,
}

#[derive(Default)]
pub struct Recording {
    /// By the call's position.
    bodies: HashMap<usize, Bodies>,
    /// For each provider and kind of description, the one call that has it.
    descriptions: HashMap<(String, String), usize>,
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
        let (mut recording, mut budget) = (Self::default(), recording_file::MOST_BYTES);
        for launch in &run.launches {
            let calls = run.calls_of(launch).filter(|call| wanted(call) || protocol::describes_provider(&call.rpc));
            let positions: HashMap<_, _> = calls.map(|call| (call.number, call.position)).collect();
            if positions.is_empty() {
                continue;
            }
            recording_file::read(
                &folder.join(recording_file::file_name(launch.number)),
                &mut budget,
                |call, side, bytes| {
                    if let Some(&position) = positions.get(&call) {
                        let bodies = recording.bodies.entry(position).or_default();
                        if side == Side::Request { &mut bodies.request } else { &mut bodies.response }
                            .extend_from_slice(bytes);
                    }
                },
            )?;
        }
        for call in
            run.calls.iter().filter(|call| protocol::describes_provider(&call.rpc) && call.outcome == Outcome::Ok)
        {
            let launch = run.launch_of(call);
            let Some(message) =
                recording.bodies.get(&call.position).and_then(|bodies| framing::messages(&bodies.response).next())
            else {
                continue;
            };
            recording.descriptions.insert((identity(launch), call.rpc.clone()), call.position);
            if call.rpc == "GetProviderSchema" {
                recording
                    .schemas
                    .entry(identity(launch))
                    .or_insert_with(|| Schemas::read(message, launch.protocol.unwrap_or(5)));
            }
        }
        Ok(recording)
    }

    pub fn request(&self, call: &Call) -> &[u8] {
        self.bodies.get(&call.position).map_or(&[], |bodies| &bodies.request)
    }

    /// A description is kept once, so it may come from another call.
    pub fn response(&self, run: &Run, call: &Call) -> &[u8] {
        let shared = self
            .descriptions
            .get(&(identity(run.launch_of(call)), call.rpc.clone()))
            .filter(|_| call.outcome == Outcome::Ok);
        self.bodies.get(shared.unwrap_or(&call.position)).map_or(&[], |bodies| &bodies.response)
    }

    /// Whether this is the call whose answer stands for all like it.
    pub fn holds_description(&self, call: &Call) -> bool {
        self.descriptions.values().any(|&position| position == call.position)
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
        schemas.map(|schemas| Shapes::new(schemas, &call.rpc, call.subject.type_name.as_deref())).unwrap_or_default()
    }

    pub fn parts(&self, run: &Run, call: &Call, side: Side) -> Vec<Part> {
        let body = if side == Side::Request { self.request(call) } else { self.response(run, call) };
        message::parts(&call.rpc, side, body, &self.shapes(run, call))
    }
}
