//! Writes what the proxy sees to the journal.

use std::io;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use http::response;
use journal::Journal;
use journal::event::{Abort, ApiBody, ApiEnd, ApiStart, Event, Exchange, Party, Traffic, Unreached};
use journal::ids::RequestNumber;
use os::clock::{self, Micros, Timestamp};
use os::threads::lock;
use protocol::api_answer::LONGEST_BODY;
use protocol::dial_failure::DialReason;
use text::describe;
use tokio::io::{AsyncRead, AsyncReadExt as _, AsyncWrite, AsyncWriteExt as _};

use crate::relay::observe::{Ending, ObserveLayer, Observer};
use crate::relay::{CallStreams, Socket, Target};

const LONGEST_TEXT: usize = 512;
const SLOW_CONNECT: Duration = Duration::from_secs(1);
const GAVE_UP: &str = "the attempt to connect timed out or was cancelled";

/// What it took to open a connection.
#[derive(Clone, Copy)]
pub struct Timings {
    pub connect: Micros,
    pub tls: Option<Micros>,
}

#[derive(Clone)]
pub struct ApiJournal {
    journal: Journal,
    requests: Arc<AtomicU32>,
}

impl ApiJournal {
    pub fn new(journal: &Journal) -> Self {
        Self { journal: journal.clone(), requests: Arc::new(AtomicU32::new(1)) }
    }

    fn begin(&self, target: &Target, at: Timestamp, start: ApiStart) -> ApiEnd {
        let request = RequestNumber(self.requests.fetch_add(1, Ordering::Relaxed));
        let host = text::clip(&target.host, LONGEST_TEXT).into_owned();
        let start = ApiStart { request, host, port: Some(target.port), ..start };
        self.journal.record_at(at, Event::ApiStarted(Box::new(start)));
        ApiEnd { request, ..ApiEnd::default() }
    }

    /// For the requests of one connection.
    pub fn layer(&self, target: &Target, timings: Timings) -> ObserveLayer {
        let api_journal = self.clone();
        let target = target.clone();
        let has_tls = Some(timings.tls.is_some());
        let timings = Mutex::new(Some(timings));
        ObserveLayer::new(Party::Provider, self.journal.clone(), move |head| {
            let started = clock::now();
            // Only the first request of a connection has to wait for it to open.
            let first = lock(&timings).take();
            let start = ApiStart {
                method: head.method.to_string(),
                has_tls,
                path: Some(text::clip(head.uri.path(), LONGEST_TEXT).into_owned()),
                protocol: Some(format!("{:?}", head.version).replace("2.0", "2")),
                connect: first.map(|timings| timings.connect),
                tls: first.and_then(|timings| timings.tls),
                ..ApiStart::default()
            };
            let end = api_journal.begin(&target, started, start);
            head.extensions.insert(Exchange::ApiRequest(end.request));
            head.extensions.insert(target.clone());
            RequestObserver { journal: api_journal.journal.clone(), started, sent: 0, received: 0, declared: None, end }
        })
    }

    /// An attempt that is slow or fails is recorded as a request of its own. Gives the reason as it was recorded.
    pub async fn connect<T>(
        &self,
        target: &Target,
        method: &str,
        attempt: impl Future<Output = io::Result<T>>,
    ) -> Result<T, String> {
        let started = clock::now();
        let begin = |method: &str| {
            let start = ApiStart { method: method.to_owned(), is_attempt_to_connect: true, ..ApiStart::default() };
            Attempt { journal: self.journal.clone(), end: self.begin(target, started, start) }
        };
        let mut attempt = std::pin::pin!(attempt);
        let mut recorded = None;
        let outcome = match tokio::time::timeout(SLOW_CONNECT, &mut attempt).await {
            Ok(outcome) => outcome,
            Err(_) => {
                let end = &mut recorded.insert(begin("CONNECT")).end;
                (end.error, end.unreached) = (Some(GAVE_UP.to_owned()), Some(Unreached::Server(DialReason::Dropped)));
                attempt.await
            }
        };
        let unreached = outcome.as_ref().err().and_then(super::dial::unreached);
        let outcome = outcome.map_err(|error| text::clip(&describe(&error), LONGEST_TEXT).into_owned());
        if outcome.is_err() || recorded.is_some() {
            let end = &mut recorded.get_or_insert_with(|| begin(method)).end;
            (end.error, end.unreached) = (outcome.as_ref().err().cloned(), unreached);
        }
        outcome
    }

    pub fn rejected(&self, target: &Target, error: &io::Error) {
        self.journal.record(Event::InterceptionRejected { host: target.host.clone(), reason: describe(error) });
    }

    /// Copies both ways, and counts the bytes.
    pub async fn tunnel(&self, target: &Target, connect: Micros, reason: String, provider: Socket, server: Socket) {
        let start = ApiStart {
            method: "CONNECT".into(),
            connect: Some(connect),
            tunnelled: Some(reason),
            ..ApiStart::default()
        };
        let end = self.begin(target, clock::now() - connect, start);
        let mut tunnel =
            Tunnel { journal: self.journal.clone(), end, sent: Flow::default(), received: Flow::default() };
        let (from_provider, to_provider) = tokio::io::split(provider);
        let (from_server, to_server) = tokio::io::split(server);
        let _ = tokio::try_join!(
            tunnel.sent.copy(from_provider, to_server),
            tunnel.received.copy(from_server, to_provider)
        );
    }
}

/// Recorded when dropped, since the provider may give up first.
struct Attempt {
    journal: Journal,
    end: ApiEnd,
}

impl Drop for Attempt {
    fn drop(&mut self) {
        self.journal.record(Event::ApiEnded(Box::new(std::mem::take(&mut self.end))));
    }
}

/// Recorded when dropped, since a provider keeps its connections until it exits.
struct Tunnel {
    journal: Journal,
    end: ApiEnd,
    sent: Flow,
    received: Flow,
}

#[derive(Default)]
struct Flow {
    bytes: u64,
    last: Option<Timestamp>,
}

impl Flow {
    async fn copy(&mut self, mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) -> io::Result<()> {
        let mut buffer = vec![0; 32 * 1024];
        while let count @ 1.. = from.read(&mut buffer).await? {
            self.bytes += count as u64;
            self.last = Some(clock::now());
            to.write_all(&buffer[..count]).await?;
            to.flush().await?;
        }
        to.shutdown().await
    }
}

impl Drop for Tunnel {
    fn drop(&mut self) {
        let [sent, received] =
            [&self.sent, &self.received].map(|flow| Some(Traffic { bytes: flow.bytes, ..Traffic::default() }));
        let end = ApiEnd { sent, received, ..std::mem::take(&mut self.end) };
        self.journal.record_at(self.received.last.unwrap_or_else(clock::now), Event::ApiEnded(Box::new(end)));
    }
}

struct RequestObserver {
    journal: Journal,
    started: Timestamp,
    sent: u64,
    received: u64,
    /// The response's `Content-Length`.
    declared: Option<u64>,
    end: ApiEnd,
}

impl Observer for RequestObserver {
    fn request_data(&mut self, data: &Bytes) {
        self.sent += data.len() as u64;
    }

    fn response_head(&mut self, head: &response::Parts) {
        self.end.status = Some(head.status.as_u16());
        self.end.first_byte = Some(clock::now() - self.started);
        for (name, value) in &head.headers {
            self.end.read_header(name.as_str(), value.to_str().unwrap_or_default(), clock::now());
        }
        self.declared = self.end.received.map(|declared| declared.bytes);
    }

    fn response_data(&mut self, data: &Bytes) {
        // Some APIs name the error only in the body.
        if self.received == 0 && (self.end.status >= Some(400) || self.end.page.is_some()) {
            let body = String::from_utf8_lossy(&data[..data.len().min(LONGEST_BODY)]);
            self.end.add(ApiBody::read(self.end.request, self.end.status, false, &body));
        }
        self.received += data.len() as u64;
    }

    fn ended(&mut self, ending: Ending, streams: &CallStreams) {
        let abort = match ending {
            // hyper drops a body once it has the declared length, without waiting for its end.
            Ending::Aborted(Abort::Lost { .. }) if self.declared == Some(self.received) => None,
            Ending::Aborted(abort) if streams.caller.is_none() => Some(Abort::Lost { by: abort.by() }),
            Ending::Aborted(abort) => Some(abort),
            Ending::Complete { .. } => None,
        };
        // Only HTTP/2 has frames to count.
        let counted = |frames: Traffic, bytes: u64| Some(Traffic { bytes: frames.bytes.max(bytes), ..frames });
        let sent = counted(streams.request(), self.sent);
        let received = counted(streams.response(), self.received);
        self.journal.record(Event::ApiEnded(Box::new(ApiEnd {
            abort,
            sent,
            received,
            ..std::mem::take(&mut self.end)
        })));
    }
}
