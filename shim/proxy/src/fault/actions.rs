//! What each action does to an exchange on which its rule fires.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderValue, Response, StatusCode};
use http_body::{Body as _, Frame};
use http_body_util::BodyExt as _;
use journal::event::{Abort, Party};
use journal::fault_rule::{Action, Channel, Moment, Rule};
use os::signal::Signal;
use tokio::time::{Instant, sleep, sleep_until};

use super::Faults;
use crate::relay::Body;
use crate::relay::bodies::{self, Item, TIME_TO_READ_HEADERS};

const MESSAGE: &str = "injected by tfshim";

pub async fn in_place_of_response(faults: &Arc<Faults>, rule: &Rule, is_form: bool) -> Result<Response<Body>, Abort> {
    let success = |body| if rule.on == Channel::Rpc { bodies::grpc_response(body) } else { Response::new(body) };
    match (rule.action, rule.on, rule.at) {
        (Action::Status(status), Channel::Api, _) => Ok(http_status(status, is_form)),
        (Action::Status(status), Channel::Rpc, Moment::Request) => Ok(bodies::grpc_failure(status, MESSAGE)),
        (action, _, Moment::Request) => Err(cut_off(faults, action).await),
        (action, ..) => Ok(success(interrupt(faults.clone(), action, Body::default(), false))),
    }
}

pub async fn at_response(faults: &Arc<Faults>, rule: &Rule, response: Response<Body>) -> Result<Response<Body>, Abort> {
    // A response that is only headers has no middle.
    let has_body = !response.body().is_end_stream();
    let is_midway = rule.at == Moment::Body;
    match rule.action {
        Action::Throttle(rate) => Ok(response.map(|body| throttle(body, Some(rate)))),
        Action::Delay(length) if rule.at == Moment::Request || !has_body => {
            sleep(Duration::from_micros(length)).await;
            Ok(response)
        }
        action if action.only_slows() || (is_midway && has_body) => {
            Ok(response.map(|body| interrupt(faults.clone(), action, body, is_midway)))
        }
        _ => in_place_of_response(faults, rule, false).await,
    }
}

/// The AWS SDK retries a 429 only if it names a throttling error: in a header for its JSON APIs, and in XML, at one
/// of two places, for those that take a form.
fn http_status(status: u32, is_form: bool) -> Response<Body> {
    const XML: &str = "<Response><Error><Code>Throttling</Code></Error>\
        <Errors><Error><Code>Throttling</Code></Error></Errors></Response>";
    let mut response = Response::new(Body::default());
    if status == 429 {
        response.headers_mut().insert("x-amzn-errortype", HeaderValue::from_static("ThrottlingException"));
        if is_form {
            *response.body_mut() = bodies::whole(XML, None);
        }
    }
    let status = u16::try_from(status).unwrap_or_default();
    *response.status_mut() = StatusCode::from_u16(status).unwrap_or(StatusCode::IM_A_TEAPOT);
    response.headers_mut().insert("x-tfshim-fault", HeaderValue::from_static(MESSAGE));
    response
}

async fn cut_off(faults: &Faults, action: Action) -> Abort {
    match action {
        Action::Reset(code) => Abort::Reset { code, by: Party::Fault },
        Action::GoAway(code) => Abort::GoAway { code, by: Party::Fault },
        Action::Drop => Abort::Lost { by: Party::Fault },
        Action::Kill(signal) => {
            (faults.kill)(Signal::try_from(signal).unwrap_or(Signal::SIGKILL)).await;
            Abort::Lost { by: Party::Provider }
        }
        _ => std::future::pending().await,
    }
}

/// Acts before the body, or after half of its first piece. Only a delay lets the rest follow.
fn interrupt(faults: Arc<Faults>, action: Action, mut body: Body, midway: bool) -> Body {
    bodies::generate(move |out| async move {
        let mut next = if midway { body.frame().await } else { None };
        if let Some(Ok(frame)) = &mut next
            && let Some(data) = frame.data_mut()
        {
            let _ = out.send(Ok(Frame::data(data.split_to(data.len() / 2)))).await;
        }
        let last: Item = match action {
            Action::Delay(length) => {
                sleep(Duration::from_micros(length)).await;
                let mut rest = bodies::prepend(next, body);
                while let Some(item) = rest.frame().await {
                    let _ = out.send(item).await;
                }
                return;
            }
            Action::Status(status) => Ok(Frame::trailers(bodies::grpc_trailers(status, MESSAGE))),
            _ => {
                sleep(TIME_TO_READ_HEADERS).await;
                Err(cut_off(&faults, action).await)
            }
        };
        let _ = out.send(last).await;
    })
}

pub fn throttle(mut body: Body, rate: Option<u64>) -> Body {
    const PIECES_A_SECOND: u64 = 20;
    let Some(rate) = rate else { return body };
    if body.is_end_stream() {
        return body;
    }
    bodies::generate(move |out| async move {
        let mut due = Instant::now();
        while let Some(mut item) = body.frame().await {
            due = due.max(Instant::now());
            while let Ok(frame) = &mut item
                && let Some(data) = frame.data_mut()
                && !data.is_empty()
            {
                let piece = data.split_to(data.len().min((rate / PIECES_A_SECOND).max(1) as usize));
                due += Duration::from_secs_f64(piece.len() as f64 / rate as f64);
                sleep_until(due).await;
                let _ = out.send(Ok(Frame::data(piece))).await;
            }
            if !item.as_ref().is_ok_and(Frame::is_data) {
                let _ = out.send(item).await;
            }
        }
    })
}
