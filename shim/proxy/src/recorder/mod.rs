//! What `--record` keeps of a launch: its calls' bodies and, with `--api`, its API exchanges.

mod api_exchanges;
mod calls;
mod place;
mod refused_request;
mod writer;

use std::time::{Duration, Instant};

pub use api_exchanges::{head_of_request, whole_head_of_request};
use journal::Journal;
use journal::recording_file::{api_file_name, file_name};
pub use place::RecordingPlace;
pub use refused_request::RefusedRequestLayer;
use writer::Writer;

use crate::relay::observe::ObserveLayer;

/// Terraform allows a plugin 2 s to exit.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Recorder {
    place: RecordingPlace,
    journal: Journal,
    writers: Vec<Writer>,
}

impl Recorder {
    pub fn new(place: RecordingPlace, journal: &Journal) -> Self {
        Self { place, journal: journal.clone(), writers: Vec::new() }
    }

    pub fn record_calls(&mut self) -> ObserveLayer {
        let writer = Writer::start(self.place.run_folder.join(file_name(self.place.launch)), &self.journal);
        let layer = calls::layer(writer.queue(), &self.place, &self.journal);
        self.writers.push(writer);
        layer
    }

    pub fn record_api_exchanges(&mut self) -> ObserveLayer {
        let writer = Writer::start(self.place.run_folder.join(api_file_name(self.place.launch)), &self.journal);
        let layer = api_exchanges::layer(writer.queue(), &self.journal);
        self.writers.push(writer);
        layer
    }

    pub fn finish(self) {
        let deadline = Instant::now() + CLOSE_TIMEOUT;
        for writer in self.writers {
            writer.finish(deadline);
        }
    }
}
