//! The relay on paused time, between peers in memory.

use std::time::Duration;

use bytes::Bytes;
use facts::event::{Abort, Event, Party};
use facts::journal::Journal;
use http::{HeaderMap, Request, Response};
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _, duplex};
use tower::ServiceExt as _;

use super::downstream::Notice;
use super::frames::Frame;
use super::tap::Tap;
use super::{Layers, Relay, Upstream, bodies, serve};

#[tokio::test(start_paused = true)]
async fn a_call_that_is_quiet_for_twenty_minutes_is_answered_and_ends_once() {
    let ((terraform, front), (back, provider)) = (duplex(1 << 16), duplex(1 << 16));
    let (journal, (notify, notices)) = (Journal::default(), tokio::sync::mpsc::unbounded_channel());
    let upstream = Upstream::connect(Box::new(back), Party::Provider, notify).await.unwrap();
    tokio::spawn(serve(
        Box::new(front),
        Party::Terraform,
        Layers::new(&journal, None, None, None).around(Relay::new(upstream)),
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

#[tokio::test(start_paused = true)]
async fn a_peer_can_still_write_while_our_last_frames_are_on_their_way() {
    let (mut peer, ours) = duplex(1 << 16);
    let (tap, go_away) = (Tap::new(Box::new(ours), Party::Terraform, true), Frame::go_away(1, 11, &[]));
    tap.inject(&go_away);
    let closing = tokio::spawn(async move { tap.close().await });
    tokio::time::sleep(Duration::from_millis(100)).await;

    peer.write_all(b"late").await.unwrap();
    let mut received = Vec::new();
    peer.read_to_end(&mut received).await.unwrap();
    assert_eq!(received, go_away.encode());
    // This peer never closes, and is not waited for without end.
    closing.await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn each_goaway_is_passed_on_and_a_closing_one_does_not_hide_the_error() {
    let ((back, mut server), (notify, mut notices)) = (duplex(1 << 16), tokio::sync::mpsc::unbounded_channel());
    let upstream = Upstream::connect(Box::new(back), Party::Api, notify).await.unwrap();
    let answer = tokio::spawn(upstream.oneshot(bodies::grpc_request("/a.B/C", "").unwrap()));
    tokio::time::sleep(Duration::from_millis(100)).await;
    const SETTINGS: [u8; 9] = [0, 0, 0, 4, 0, 0, 0, 0, 0];
    let go_aways = [11, 0].map(|code| Frame::go_away(1, code, &[]).encode());
    server.write_all(&[&SETTINGS[..], &go_aways.concat()].concat()).await.unwrap();
    server.shutdown().await.unwrap();

    assert_eq!(answer.await.unwrap().err(), Some(Abort::GoAway { code: 11, by: Party::Api }));
    for expected in [11, 0] {
        assert!(matches!(notices.recv().await, Some(Notice::GoAway { code, .. }) if code == expected));
    }
}
