//! Reads as much of a body as it takes to know its size and subject, and can then put it back.

use http::HeaderMap;
use http_body::Body as _;
use http_body_util::BodyExt as _;
use journal::fault_rule::Channel;
use protocol::Fields;
use protocol::framing::PREFIX;
use protocol::summary::MessageReader;

use super::Body;
use super::bodies::{self, Item};

/// A type's name that has not come by then is taken as absent.
const MOST_HELD_FOR_TYPE: u64 = 4 * 1024 * 1024;

pub struct BodyStart {
    body: Body,
    held: Vec<Item>,
    bytes: u64,
    ended: bool,
    /// Absent for plain HTTP.
    messages: Option<MessageReader>,
    content_length: Option<u64>,
}

impl BodyStart {
    pub fn new(on: Channel, fields: Fields, headers: &HeaderMap, body: Body) -> Self {
        Self {
            ended: body.is_end_stream(),
            body,
            held: Vec::new(),
            bytes: 0,
            messages: (on == Channel::Rpc).then(|| MessageReader::new(fields)),
            content_length: headers.get("content-length").and_then(|length| length.to_str().ok()?.parse().ok()),
        }
    }

    /// A gRPC body is measured by its first message, whose prefix tells its size before it has arrived.
    pub async fn is_over(&mut self, limit: Option<u64>) -> bool {
        let Some(limit) = limit else { return true };
        while self.declared().is_none() && self.bytes <= limit && self.read().await {}
        self.declared().unwrap_or(self.bytes) > limit
    }

    pub async fn type_name(&mut self) -> Option<String> {
        loop {
            let facts = &self.messages.as_ref()?.summary;
            if facts.subject.type_name.is_some() || facts.complete_messages > 0 {
                return facts.subject.type_name.clone();
            }
            if self.bytes > MOST_HELD_FOR_TYPE || !self.read().await {
                return None;
            }
        }
    }

    /// Takes in the request that will not be forwarded, so that its true size is on record.
    pub async fn discard(mut self) {
        while !self.has_whole_message() && self.read().await {
            self.held.clear();
        }
    }

    fn has_whole_message(&self) -> bool {
        self.messages.as_ref().is_some_and(|messages| messages.summary.complete_messages > 0)
    }

    pub fn restore(self) -> Body {
        if self.held.is_empty() { self.body } else { bodies::prepend(self.held, self.body) }
    }

    fn declared(&self) -> Option<u64> {
        match &self.messages {
            Some(messages) => (self.bytes >= PREFIX as u64).then(|| messages.summary.largest_message + PREFIX as u64),
            None => self.content_length,
        }
    }

    async fn read(&mut self) -> bool {
        if self.ended {
            return false;
        }
        let Some(item) = self.body.frame().await else { return false };
        match item.as_ref().ok().and_then(|frame| frame.data_ref()) {
            Some(data) => {
                self.bytes += data.len() as u64;
                if let Some(messages) = &mut self.messages {
                    messages.feed(data);
                }
            }
            None => self.ended = true,
        }
        self.held.push(item);
        true
    }
}
