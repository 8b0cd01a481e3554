//! How a journal gets the secrets out of an event, before any of it is written.

use crate::event::Event;
use crate::masking::{self, events};

/// It runs on the journal's own thread.
pub type Mask = Box<dyn FnOnce(&mut Event) + Send>;

pub trait Masks: Send + Sync {
    /// Called as an event with text is recorded, so it must be quick. It takes hold of the values that may be quoted.
    fn prepare(&self, event: &Event) -> Mask;
}

pub(super) struct WithNoCalls;

impl Masks for WithNoCalls {
    fn prepare(&self, _: &Event) -> Mask {
        Box::new(|event| events::mask_texts(event, |text, _| masking::mask_alone(text)))
    }
}
