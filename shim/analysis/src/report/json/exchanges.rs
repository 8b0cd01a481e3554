//! Calls and API requests.

use std::borrow::Cow;

use journal::event::{Abort, Traffic};
use journal::ids::{ApiSource, CallId, RequestId};
use os::clock::millis;
use protocol::{Change, Diagnostic, codes};
use serde::Serialize;

use crate::model::api_operations::{self, Uses};
use crate::model::{ApiRequest, Call, Phase, Run};

#[derive(Serialize)]
pub struct CallJson<'a> {
    id: CallId,
    launch: String,
    method: &'a str,
    rpc: &'a str,
    r#type: Option<&'a str>,
    address: Option<&'a str>,
    possible_addresses: &'a [String],
    resource: Option<&'a str>,
    phase: Option<&'static str>,
    directory: Option<&'a str>,
    change: Option<Change>,
    start_ms: f64,
    duration_ms: f64,
    first_byte_ms: Option<f64>,
    held_ms: Option<f64>,
    outcome: &'static str,
    interrupted: bool,
    grpc_status: Option<Cow<'static, str>>,
    grpc_message: Option<&'a str>,
    reset: Option<ResetJson>,
    request: TrafficJson,
    response: TrafficJson,
    diagnostics: &'a [Diagnostic],
    diagnostics_omitted: u32,
    cached: bool,
    injected: Vec<&'a str>,
}

#[derive(Serialize)]
pub struct ApiRequestJson<'a> {
    id: RequestId,
    launch: String,
    directory: Option<&'a str>,
    call: Option<CallId>,
    source: ApiSource,
    method: &'a str,
    host: &'a str,
    port: Option<u16>,
    path: Option<&'a str>,
    protocol: Option<&'a str>,
    operation: Option<&'a str>,
    attempt: Option<u32>,
    tunnelled: Option<&'a str>,
    status: Option<u16>,
    error: Option<&'a str>,
    error_code: Option<&'a str>,
    states: &'a [String],
    paired_by_order: bool,
    request_bytes: Option<u64>,
    response_bytes: Option<u64>,
    request_frames: Option<u64>,
    response_frames: Option<u64>,
    start_ms: f64,
    duration_ms: Option<f64>,
    connect_ms: Option<f64>,
    tls_ms: Option<f64>,
    first_byte_ms: Option<f64>,
    reset: Option<ResetJson>,
    closed_by: Option<&'static str>,
    injected: Vec<&'a str>,
}

#[derive(Serialize)]
pub struct ApiOperationJson<'a> {
    provider: &'a str,
    kind: Option<&'static str>,
    r#type: Option<&'a str>,
    operation: String,
    count: usize,
    failed: usize,
}

#[derive(Serialize)]
struct ResetJson {
    code: Cow<'static, str>,
    by: &'static str,
    frame: &'static str,
}

/// All null while the call is open.
#[derive(Serialize)]
struct TrafficJson {
    messages: Option<u64>,
    bytes: Option<u64>,
    frames: Option<u64>,
    largest_frame: Option<u64>,
    largest_message: Option<u64>,
    header_bytes: Option<u64>,
    stalled_ms: Option<f64>,
}

pub fn call<'a>(run: &'a Run, call: &'a Call) -> CallJson<'a> {
    let end = call.end.as_deref();
    CallJson {
        id: call.id,
        launch: run.launch_of(call).id(),
        method: &call.method,
        rpc: call.rpc_name(),
        r#type: call.type_name(),
        address: call.address.as_deref(),
        possible_addresses: &call.possible_addresses,
        resource: call.resource.as_deref(),
        phase: run.phase_of(call).and_then(Phase::name),
        directory: run.directory_of(call.launch),
        change: call.subject.change,
        start_ms: millis(run.offset(call.from)),
        duration_ms: millis(call.duration()),
        first_byte_ms: end.and_then(|end| end.first_byte).map(millis),
        held_ms: end.map(|end| millis(end.held)),
        outcome: call.outcome.key(),
        interrupted: run.was_interrupted(call),
        grpc_status: call.grpc_status().map(codes::grpc_name),
        grpc_message: end.and_then(|end| end.grpc_message.as_deref()),
        reset: call.abort().and_then(reset),
        request: traffic(call.request()),
        response: traffic(call.response()),
        diagnostics: call.diagnostics(),
        diagnostics_omitted: end.map_or(0, |end| end.diagnostics_omitted),
        injected: run.rules(&call.faults),
        cached: call.cached.is_some(),
    }
}

pub fn api_request<'a>(run: &'a Run, request: &'a ApiRequest) -> ApiRequestJson<'a> {
    let start = &request.start;
    let end = request.end.as_ref();
    let has_frames = start.protocol.as_deref() == Some("HTTP/2");
    let frames = |traffic: Option<Traffic>| if has_frames { Some(traffic?.frames) } else { None };
    ApiRequestJson {
        id: request.id,
        launch: run.launches[request.launch].id(),
        directory: run.directory_of(request.launch),
        call: request.call.map(|call| run.calls[call].id),
        source: start.source,
        method: &start.method,
        host: &start.host,
        port: start.port,
        path: start.path.as_deref(),
        protocol: start.protocol.as_deref(),
        operation: start.operation.as_deref(),
        attempt: start.attempt,
        tunnelled: start.tunnelled.as_deref(),
        status: request.status(),
        error: end.and_then(|end| end.error.as_deref()),
        error_code: request.error_code(),
        states: request.states(),
        paired_by_order: end.is_some_and(|end| end.paired_by_order),
        request_bytes: request.request_bytes(),
        response_bytes: request.response_bytes(),
        request_frames: frames(end.and_then(|end| end.sent)),
        response_frames: frames(end.and_then(|end| end.received)),
        start_ms: millis(run.offset(request.from)),
        duration_ms: (request.duration() > 0).then(|| millis(request.duration())),
        connect_ms: start.connect.map(millis),
        tls_ms: start.tls.map(millis),
        first_byte_ms: end.and_then(|end| end.first_byte).map(millis),
        reset: request.abort().and_then(reset),
        closed_by: request.abort().filter(|abort| abort.frame().is_none()).map(|abort| abort.by().key()),
        injected: run.rules(&request.faults),
    }
}

pub fn api_operations(run: &Run) -> Vec<ApiOperationJson<'_>> {
    let mut rows = Vec::new();
    for ((provider, user), operations) in api_operations::of(run) {
        for (operation, Uses { count, failed }) in operations {
            rows.push(ApiOperationJson {
                provider,
                kind: user.kind(),
                r#type: user.type_name(),
                operation,
                count,
                failed,
            });
        }
    }
    rows
}

fn reset(abort: Abort) -> Option<ResetJson> {
    abort.frame().map(|(frame, code)| ResetJson { code: codes::http2_name(code), by: abort.by().key(), frame })
}

fn traffic(traffic: Option<Traffic>) -> TrafficJson {
    TrafficJson {
        messages: traffic.map(|each| each.messages),
        bytes: traffic.map(|each| each.bytes),
        frames: traffic.map(|each| each.frames),
        largest_frame: traffic.map(|each| each.largest_frame),
        largest_message: traffic.map(|each| each.largest_message),
        header_bytes: traffic.map(|each| each.header_bytes),
        stalled_ms: traffic.map(|each| millis(each.stalled)),
    }
}
