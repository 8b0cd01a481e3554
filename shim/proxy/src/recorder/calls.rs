//! Copies each call's bodies to the recording.

use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use journal::Journal;
use journal::event::Party;
use journal::ids::CallNumber;
use protocol::Rpc;
use protocol::message::Side;
use text::token::fingerprint;

use super::RecordingPlace;
use super::writer::{Queue, WriteJob};
use crate::relay::observe::{Ending, ObserveLayer, Observer};
use crate::relay::{CallStreams, bodies, call_number};

pub fn layer(queue: Arc<Queue>, place: &RecordingPlace, journal: &Journal) -> ObserveLayer {
    let folder = place.run_folder.clone();
    let provider = place.provider_identity.clone();
    ObserveLayer::for_some(Party::Terraform, journal.clone(), move |head| {
        let rpc = Rpc::at(head.uri.path());
        let call = call_number(&head.extensions).filter(|_| !rpc.is_go_plugins())?;
        let mut recorder = CallRecorder { queue: queue.clone(), call, marker: None };
        if rpc.describes_provider() {
            let description = format!("{provider} {}", rpc.name().unwrap_or_default());
            let marker = folder.join(format!("described-{}", fingerprint(description, 6)));
            queue.send(WriteJob::SkipResponseIfMarked { number: call.0, marker: marker.clone() });
            recorder.marker = Some(marker);
        }
        Some(recorder)
    })
}

struct CallRecorder {
    queue: Arc<Queue>,
    call: CallNumber,
    /// Present for a description of the provider.
    marker: Option<PathBuf>,
}

impl Observer for CallRecorder {
    fn request_data(&mut self, data: &Bytes) {
        self.queue.add(self.call.0, Side::Request, data);
    }

    fn response_data(&mut self, data: &Bytes) {
        self.queue.add(self.call.0, Side::Response, data);
    }

    fn ended(&mut self, ending: Ending, _: &CallStreams) {
        if let Ending::Complete { trailers: Some(trailers) } = ending
            && let Some(marker) = self.marker.take()
            && bodies::grpc_status(trailers) == Some(0)
        {
            self.queue.send(WriteJob::Mark(marker));
        }
    }
}
