//! The layer that shows each exchange to an observer, changes nothing, and reports its end exactly once.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::{HeaderMap, Request, Response, request, response};
use http_body::{Body as _, Frame, SizeHint};
use http_body_util::BodyExt as _;
use journal::Journal;
use journal::event::{Abort, Party};
use os::threads::lock;
use tower::{Layer, Service};

use super::call_streams::CallStreams;
use super::{Answer, Body};
use crate::worker::guard;

pub enum Ending<'a> {
    Complete { trailers: Option<&'a HeaderMap> },
    Aborted(Abort),
}

/// Watches one exchange. If it panics, it is dropped and the exchange goes on.
pub trait Observer: Send + 'static {
    fn request_data(&mut self, _data: &Bytes) {}
    fn response_head(&mut self, _head: &response::Parts) {}
    fn response_data(&mut self, _data: &Bytes) {}
    fn ended(&mut self, _ending: Ending, _streams: &CallStreams) {}
}

type Start = dyn Fn(&mut request::Parts) -> Option<Box<dyn Observer>> + Send + Sync;

#[derive(Clone)]
pub struct ObserveLayer {
    start: Arc<Start>,
    caller: Party,
    journal: Journal,
}

impl ObserveLayer {
    /// `start` makes the observer of each request, and may leave extensions on it for the layers below.
    pub fn new<O: Observer>(
        caller: Party,
        journal: Journal,
        start: impl Fn(&mut request::Parts) -> O + Send + Sync + 'static,
    ) -> Self {
        Self::for_some(caller, journal, move |head| Some(start(head)))
    }

    /// A request for which `start` makes no observer passes at no cost.
    pub fn for_some<O: Observer>(
        caller: Party,
        journal: Journal,
        start: impl Fn(&mut request::Parts) -> Option<O> + Send + Sync + 'static,
    ) -> Self {
        Self { start: Arc::new(move |head| Some(Box::new(start(head)?))), caller, journal }
    }
}

impl<S> Layer<S> for ObserveLayer {
    type Service = Observe<S>;

    fn layer(&self, inner: S) -> Observe<S> {
        Observe { inner, layer: self.clone() }
    }
}

#[derive(Clone)]
pub struct Observe<S> {
    inner: S,
    layer: ObserveLayer,
}

impl<S> Service<Request<Body>> for Observe<S>
where
    S: Service<Request<Body>, Response = Response<Body>, Error = Abort, Future: Send + 'static>,
{
    type Response = Response<Body>;
    type Error = Abort;
    type Future = Answer;

    fn poll_ready(&mut self, context: &mut Context) -> Poll<Result<(), Abort>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<Body>) -> Answer {
        let (mut head, body) = request.into_parts();
        let observer = guard("observers", &self.layer.journal, || (self.layer.start)(&mut head));
        let Some(observer) = observer.flatten() else {
            return Box::pin(self.inner.call(Request::from_parts(head, body)));
        };
        let shared =
            Arc::new(SharedObserver { observer: Mutex::new(Some(observer)), journal: self.layer.journal.clone() });
        let end = EndReporter {
            shared: shared.clone(),
            streams: CallStreams::of(&head.extensions),
            caller: self.layer.caller,
        };
        let body = RequestBody { inner: body, shared }.boxed_unsync();
        let answer = self.inner.call(Request::from_parts(head, body));
        Box::pin(async move {
            let (head, inner) = answer.await.inspect_err(|&abort| end.aborted(abort))?.into_parts();
            end.shared.tell(|observer| observer.response_head(&head));
            if inner.is_end_stream() {
                end.report(Ending::Complete { trailers: None });
            }
            Ok(Response::from_parts(head, ResponseBody { inner, end }.boxed_unsync()))
        })
    }
}

struct SharedObserver {
    observer: Mutex<Option<Box<dyn Observer>>>,
    journal: Journal,
}

impl SharedObserver {
    fn tell(&self, news: impl FnOnce(&mut dyn Observer)) {
        let mut slot = lock(&self.observer);
        let Some(observer) = slot.as_mut() else { return };
        if guard("observers", &self.journal, || news(observer.as_mut())).is_none() {
            *slot = None;
        }
    }
}

/// Held by the response future and then by its body. Being dropped is an ending too.
struct EndReporter {
    shared: Arc<SharedObserver>,
    streams: CallStreams,
    caller: Party,
}

impl EndReporter {
    fn report(&self, ending: Ending) {
        if let Some(mut observer) = lock(&self.shared.observer).take() {
            guard("observers", &self.shared.journal, || observer.ended(ending, &self.streams));
        }
    }

    /// If the caller gave up first, an error from the other connection is only the echo of that.
    fn aborted(&self, abort: Abort) {
        self.report(Ending::Aborted(self.streams.caller_abort().unwrap_or(abort)));
    }
}

impl Drop for EndReporter {
    fn drop(&mut self) {
        self.aborted(Abort::Lost { by: self.caller });
    }
}

struct RequestBody {
    inner: Body,
    shared: Arc<SharedObserver>,
}

struct ResponseBody {
    inner: Body,
    end: EndReporter,
}

type Polled = Option<Result<Frame<Bytes>, Abort>>;

impl RequestBody {
    fn see(&self, polled: &Polled) {
        if let Some(Ok(frame)) = polled
            && let Some(data) = frame.data_ref()
        {
            self.shared.tell(|observer| observer.request_data(data));
        }
    }
}

impl ResponseBody {
    fn see(&self, polled: &Polled) {
        match polled {
            Some(Ok(frame)) => {
                if let Some(data) = frame.data_ref() {
                    self.end.shared.tell(|observer| observer.response_data(data));
                }
                if frame.is_trailers() || self.inner.is_end_stream() {
                    self.end.report(Ending::Complete { trailers: frame.trailers_ref() });
                }
            }
            Some(Err(abort)) => self.end.aborted(*abort),
            None => self.end.report(Ending::Complete { trailers: None }),
        }
    }
}

macro_rules! transparent_body {
    ($name:ident) => {
        impl http_body::Body for $name {
            type Data = Bytes;
            type Error = Abort;

            fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Polled> {
                let polled = ready!(Pin::new(&mut self.inner).poll_frame(context));
                self.see(&polled);
                Poll::Ready(polled)
            }

            fn is_end_stream(&self) -> bool {
                self.inner.is_end_stream()
            }

            fn size_hint(&self) -> SizeHint {
                self.inner.size_hint()
            }
        }
    };
}
transparent_body!(RequestBody);
transparent_body!(ResponseBody);
