//! The relay on paused time, between peers in memory.

use std::time::Duration;

use journal::event::{Abort, Party};
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _, duplex};
use tower::ServiceExt as _;

use super::downstream::Notice;
use super::frame_socket::FrameSocket;
use super::frames::Frame;
use super::{Upstream, bodies};

#[tokio::test(start_paused = true)]
async fn a_peer_can_still_write_while_our_last_frames_are_on_their_way() {
    let (mut peer, ours) = duplex(1 << 16);
    let frame_socket = FrameSocket::new(Box::new(ours), Party::Terraform, true);
    let go_away = Frame::go_away(1, 11, &[]);
    frame_socket.inject(&go_away);
    let closing = tokio::spawn(async move { frame_socket.close().await });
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
    let (back, mut server) = duplex(1 << 16);
    let (notify, mut notices) = tokio::sync::mpsc::unbounded_channel();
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
