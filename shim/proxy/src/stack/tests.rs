//! The stack between peers in memory, on paused time.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use journal::Journal;
use journal::event::{Event, Party};
use tokio::io::duplex;

use super::Stack;
use super::crash_delay::CrashDelay;
use crate::relay::{Relay, Upstream, serve};

#[tokio::test(start_paused = true)]
async fn a_call_that_is_quiet_for_twenty_minutes_is_answered_and_ends_once() {
    let (terraform, shim_server) = duplex(1 << 16);
    let (shim_client, provider) = duplex(1 << 16);
    let journal = Journal::default();
    let (notify, notices) = tokio::sync::mpsc::unbounded_channel();
    let upstream = Upstream::connect(Box::new(shim_client), Party::Provider, notify).await.unwrap();
    tokio::spawn(serve(
        Box::new(shim_server),
        Party::Terraform,
        Stack::new(&journal, None, None, None).around(Relay::new(upstream), &CrashDelay::default()),
        notices,
        |_| async {},
    ));
    tokio::spawn(async move {
        let mut connection = h2::server::handshake(provider).await.unwrap();
        let (_request, mut respond) = connection.accept().await.unwrap().unwrap();
        assert!(tokio::time::timeout(Duration::from_secs(20 * 60), connection.accept()).await.is_err());
        let mut stream = respond.send_response(Response::new(()), false).unwrap();
        stream.send_data(Bytes::from_static(b"done"), false).unwrap();
        stream.send_trailers(HeaderMap::from_iter([("grpc-status".parse().unwrap(), 0.into())])).unwrap();
        connection.accept().await;
    });

    let (mut requests, connection) = h2::client::handshake(terraform).await.unwrap();
    tokio::spawn(connection);
    let started = tokio::time::Instant::now();
    let (response, _stream) =
        requests.send_request(Request::post("http://unused/a.B/C").body(()).unwrap(), true).unwrap();
    let mut body = response.await.unwrap().into_body();
    assert_eq!(body.data().await.unwrap().unwrap(), "done");
    assert_eq!(body.trailers().await.unwrap().unwrap()["grpc-status"], "0");
    assert!(started.elapsed() >= Duration::from_secs(20 * 60));
    let events = journal.take();
    assert!(
        matches!(&events[..], [Event::CallStarted { .. }, Event::CallEnded(end)] if end.abort.is_none()),
        "{events:?}"
    );
}
