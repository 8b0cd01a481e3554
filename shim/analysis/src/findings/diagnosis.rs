//! What a hypothesis says of one call.

use crate::model::{ApiRequest, RequestIndex, Run};

/// The step that settles how a request ends.
pub(super) fn by_the_proxy(run: &Run) -> &'static str {
    match run.start.intercepts_api {
        false => "run with --api, which shows how each request ends.",
        true => "send the same request with `curl -v` from this machine, since it did not pass through --api.",
    }
}

pub(super) struct Diagnosis {
    /// It follows "because".
    pub cause: String,
    /// Calls that share this share a finding. It is the cause, unless that has a figure that varies.
    pub topic: String,
    pub evidence: Vec<String>,
    pub advice: String,
    /// Present if the cause is only likely: the one step that would settle it.
    pub settled_by: Option<String>,
    /// A healthy call may look the same, as one does that waits for a database to be built.
    pub may_be_healthy: bool,
    /// False if the evidence is that of some call like this one, and it is not known of which.
    pub is_of_this_call: bool,
    pub requests: Vec<RequestIndex>,
}

impl Diagnosis {
    pub fn new(cause: impl Into<String>, advice: impl Into<String>) -> Self {
        let cause = cause.into();
        Self {
            topic: cause.clone(),
            cause,
            advice: advice.into(),
            evidence: Vec::new(),
            settled_by: None,
            may_be_healthy: false,
            is_of_this_call: true,
            requests: Vec::new(),
        }
    }

    pub fn under(self, topic: impl Into<String>) -> Self {
        Self { topic: topic.into(), ..self }
    }

    pub fn because(mut self, evidence: impl Into<Option<String>>) -> Self {
        self.evidence.extend(evidence.into());
        self
    }

    pub fn likely(self, settled_by: impl Into<String>) -> Self {
        Self { settled_by: Some(settled_by.into()), ..self }
    }

    pub fn likely_unless(self, is_measured: bool, settled_by: impl Into<String>) -> Self {
        if is_measured { self } else { self.likely(settled_by) }
    }

    pub fn may_be_healthy(self) -> Self {
        Self { may_be_healthy: true, ..self }
    }

    pub fn certain_if(self, is_of_this_call: bool) -> Self {
        Self { is_of_this_call, ..self }
    }

    pub fn shown_by(self, requests: &[&ApiRequest]) -> Self {
        Self { requests: requests.iter().map(|request| request.index).collect(), ..self }
    }

    /// What follows the account of how the call went.
    pub fn clause(&self) -> String {
        format!("{} because {}", if self.settled_by.is_some() { ", likely" } else { "" }, self.cause)
    }
}
