//! What crosses the relay, and how each kind of ending is passed on and recorded.

use std::future::poll_fn;

use bytes::Bytes;
use h2::Reason;
use http::Response;
use serde_json::{Value, json};
use tfshim_tests::lab::Lab;
use tfshim_tests::scripted::{APPLY, ScriptedLaunch, field, message, read_all, request, status};

use crate::lab;

fn ending(lab: &Lab) -> Value {
    let report = lab.report();
    let call = report.call("ApplyResourceChange");
    json!([call["outcome"], call["grpc_status"], call["reset"]["code"], call["reset"]["by"]])
}

#[tokio::test]
async fn an_unknown_call_passes_with_its_headers_bytes_and_trailers() {
    let lab = lab();
    let mut launch = ScriptedLaunch::new(&lab, "").await;
    let long = "x".repeat(300_000);
    let mut sent = request("/future.Service/Novel");
    sent.headers_mut().append("x-long", long.parse().unwrap());
    let headers = sent.headers().clone();
    let (response, mut stream) = launch.client.send(sent);
    stream.send_data(Bytes::from_static(b"\xffnot even gRPC"), true).unwrap();

    let mut call = launch.arrival().await;
    assert_eq!(
        (call.request.uri().to_string(), call.request.headers()),
        ("http://unused/future.Service/Novel".into(), &headers)
    );
    assert_eq!(call.read().await, b"\xffnot even gRPC");
    let mut answer =
        call.respond.send_response(Response::builder().header("x-reply", "1").body(()).unwrap(), false).unwrap();
    let mut trailers = status(0);
    trailers.append("grpc-status-details-bin", format!("!{long}").parse().unwrap());
    answer.send_data(message(b"reply"), false).unwrap();
    answer.send_trailers(trailers.clone()).unwrap();

    let (head, mut body) = response.await.unwrap().into_parts();
    assert_eq!(head.headers.keys().collect::<Vec<_>>(), ["x-reply"]);
    assert_eq!(
        (read_all(&mut body).await.unwrap(), body.trailers().await.unwrap()),
        (message(b"reply").to_vec(), Some(trailers))
    );
    launch.finish().await;
    assert_eq!(lab.report().healthy().call("Novel")["method"], "/future.Service/Novel");
}

#[tokio::test]
async fn each_streaming_kind_flows_message_by_message() {
    let lab = lab();
    let mut launch = ScriptedLaunch::new(&lab, "").await;
    for (path, requests, responses) in [("/s.S/Up", 3, 1), ("/s.S/Down", 1, 3), ("/s.S/Both", 3, 3)] {
        let (response, mut up) = launch.client.open(path);
        let mut call = launch.arrival().await;
        let mut down = call.begin();
        let mut body = response.await.unwrap().into_body();
        // Each message must arrive before the next is sent, so a relay that gathered them would hang.
        for turn in 0..3 {
            if turn < requests {
                up.send_data(message(&[turn]), turn + 1 == requests).unwrap();
                assert_eq!(call.request.body_mut().data().await.unwrap().unwrap(), message(&[turn]));
            }
            if turn + responses >= 3 {
                down.send_data(message(&[turn]), false).unwrap();
                assert_eq!(body.data().await.unwrap().unwrap(), message(&[turn]));
            }
        }
        down.send_trailers(status(0)).unwrap();
        assert_eq!(body.trailers().await.unwrap(), Some(status(0)));
    }
    launch.finish().await;
    let report = lab.report().healthy();
    let counts = ["Up", "Down", "Both"]
        .map(|rpc| [&report.call(rpc)["request"]["messages"], &report.call(rpc)["response"]["messages"]]);
    assert_eq!(counts, [[3, 1], [1, 3], [3, 3]]);
}

#[tokio::test]
async fn frames_are_counted_as_sent_and_for_the_right_call() {
    let lab = lab();
    let mut launch = ScriptedLaunch::new(&lab, "").await;
    let mut calls: Vec<_> = (1..=4).map(|number| launch.client.open(&format!("/s.S/C{number}"))).collect();
    // Call N sends N frames of 1000 * N bytes, in turn with the others, and an empty one.
    for round in 0..5 {
        for (number, (_, stream)) in (1..).zip(&mut calls).filter(|(number, _)| round <= *number) {
            stream.send_data(vec![0; if round < number { 1000 * number } else { 0 }].into(), round == number).unwrap();
        }
    }
    for _ in 0..4 {
        let mut call = launch.arrival().await;
        let length = call.read().await.len();
        call.answer(&vec![1; length / 10 - 5]);
    }
    for (response, _) in calls {
        read_all(response.await.unwrap().body_mut()).await.unwrap();
    }
    launch.finish().await;
    let report = lab.report();
    for number in 1..=4 {
        let call = report.call(&format!("C{number}"));
        let figures = |side: &str| ["frames", "bytes", "largest_frame"].map(|key| call[side][key].as_u64().unwrap());
        assert_eq!(figures("request"), [number + 1, 1000 * number * number, 1000 * number]);
        assert_eq!(figures("response"), [1, 100 * number * number, 100 * number * number]);
    }
}

#[tokio::test]
async fn a_response_of_only_trailers_stays_one_frame() {
    let lab = lab();
    let mut launch = ScriptedLaunch::new(&lab, "").await;
    let response = launch.client.call(APPLY, &field(1, "demo_thing"));
    launch.arrival().await.fail(9, "not%20now");
    let response = response.await.unwrap();
    assert!(response.body().is_end_stream() && response.headers()["grpc-message"] == "not%20now");
    launch.finish().await;
    assert_eq!(ending(&lab), json!(["status", "FAILED_PRECONDITION", null, null]));
    assert_eq!(lab.report().call("ApplyResourceChange")["grpc_message"], "not now");
}

#[tokio::test]
async fn a_providers_reset_keeps_its_code_and_the_data_before_it() {
    for (code, name) in [(2, "INTERNAL_ERROR"), (0, "NO_ERROR"), (0xbeef, "0xbeef")] {
        let lab = lab();
        let mut launch = ScriptedLaunch::new(&lab, "").await;
        let response = launch.client.call(APPLY, b"");
        let mut call = launch.arrival().await;
        let mut stream = call.begin();
        stream.send_data(Bytes::from_static(b"half"), false).unwrap();
        let mut body = response.await.unwrap().into_body();
        assert_eq!(body.data().await.unwrap().unwrap(), "half");
        stream.send_reset(code.into());
        assert_eq!(body.data().await.unwrap().unwrap_err().reason(), Some(code.into()));
        launch.finish().await;
        assert_eq!(ending(&lab), json!(["reset", null, name, "provider"]));
    }
}

#[tokio::test]
async fn terraforms_reset_keeps_its_code() {
    for (code, outcome, name) in
        [(Reason::CANCEL, "cancelled", "CANCEL"), (Reason::ENHANCE_YOUR_CALM, "reset", "ENHANCE_YOUR_CALM")]
    {
        let lab = lab();
        let mut launch = ScriptedLaunch::new(&lab, "").await;
        let (_response, mut stream) = launch.client.open(APPLY);
        let mut call = launch.arrival().await;
        stream.send_reset(code);
        assert_eq!(poll_fn(|context| call.respond.poll_reset(context)).await.unwrap(), code);
        launch.finish().await;
        assert_eq!(ending(&lab), json!([outcome, null, name, "terraform"]));
    }
}

#[tokio::test]
async fn a_goaway_is_passed_on_with_its_code() {
    let lab = lab();
    let mut launch = ScriptedLaunch::new(&lab, "").await;
    let response = launch.client.call(APPLY, b"");
    let _call = launch.arrival().await;
    launch.end_connection(Some(Reason::ENHANCE_YOUR_CALM));
    let error = response.await.unwrap_err();
    assert!(error.is_io() || error.is_go_away(), "{error}");
    let refusal = launch.client.refusal();
    assert!(refusal.is_go_away() && refusal.reason() == Some(Reason::ENHANCE_YOUR_CALM), "{refusal}");
    launch.end_with("exit 0").await;
    assert_eq!(ending(&lab), json!(["reset", null, "ENHANCE_YOUR_CALM", "provider"]));
    assert_eq!(lab.report().call("ApplyResourceChange")["reset"]["frame"], "GOAWAY");
}

#[tokio::test]
async fn a_lost_connection_is_lost_on_the_other_leg_too() {
    let lab = lab();
    let mut launch = ScriptedLaunch::new(&lab, "").await;
    let response = launch.client.call(APPLY, b"");
    let _call = launch.arrival().await;
    launch.end_connection(None);
    assert!(response.await.unwrap_err().is_io());
    launch.end_with("exit 3").await;
    assert_eq!(ending(&lab), json!(["lost", null, null, null]));
    assert_eq!(lab.report().launches()[0]["exit"]["code"], 3);
}

#[tokio::test]
async fn thousands_of_streams_are_open_at_once() {
    let lab = lab();
    let mut launch = ScriptedLaunch::new(&lab, "").await;
    let responses: Vec<_> = (0..2000).map(|_| launch.client.call(APPLY, b"")).collect();
    let mut calls = Vec::new();
    while calls.len() < responses.len() {
        calls.push(launch.arrival().await);
    }
    calls.into_iter().for_each(|call| call.answer(b""));
    for response in responses {
        assert_eq!(read_all(response.await.unwrap().body_mut()).await.unwrap(), message(b""));
    }
    launch.finish().await;
    assert_eq!(lab.report().healthy().calls("ApplyResourceChange").len(), 2000);
}

#[tokio::test]
async fn a_200_mb_message_is_held_back_by_a_slow_reader_and_arrives_whole() {
    let lab = lab();
    let mut launch = ScriptedLaunch::new(&lab, "").await;
    let huge = message(&(0..=250).collect::<Vec<u8>>().repeat(800_000));
    let (response, mut stream) = launch.client.open(APPLY);
    stream.send_data(huge.clone(), true).unwrap();
    let mut call = launch.arrival().await;
    // Other calls pass a stalled one.
    for _ in 0..200 {
        let other = launch.client.call("/s.S/Other", b"");
        launch.arrival().await.answer(b"");
        other.await.unwrap();
    }
    let received = call.read().await;
    assert!(received == huge);
    call.answer(&received[5..]);
    assert!(read_all(response.await.unwrap().body_mut()).await.unwrap() == huge);
    assert!(
        tfshim_tests::process::peak_memory(launch.plugin.child.id()) < huge.len() as u64 / 4,
        "it held the message"
    );
    launch.finish().await;
    let report = lab.report();
    let call = report.call("ApplyResourceChange");
    assert_eq!([&call["request"]["bytes"], &call["response"]["bytes"]], [huge.len(); 2]);
    assert!(call["request"]["stalled_ms"].as_f64() > Some(0.0));
}
