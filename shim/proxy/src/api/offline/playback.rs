//! Gives a recorded response again, with the ending that it had.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};
use http_body::Frame;
use journal::api_exchange::{ApiExchange, Ending, Headers};
use journal::event::Abort;
use tokio::time::sleep;

use crate::relay::Body;
use crate::relay::bodies::{self, TIME_TO_READ_HEADERS};

pub async fn play(exchange: &ApiExchange, keeps_timing: bool) -> Result<Response<Body>, Abort> {
    let as_recorded = |length| if keeps_timing { Duration::from_micros(length) } else { Duration::ZERO };
    let Some(recorded) = &exchange.response else {
        sleep(as_recorded(exchange.duration)).await;
        return Err(abort_or_hang(&exchange.ending).await);
    };
    sleep(as_recorded(exchange.first_byte)).await;
    let rest_of_time = as_recorded(exchange.duration.saturating_sub(exchange.first_byte));
    let data = Bytes::from(recorded.body.clone());
    let body = match exchange.ending.clone() {
        Ending::Complete => {
            sleep(rest_of_time).await;
            let has_trailers = !recorded.trailers.is_empty();
            bodies::whole(data, has_trailers.then(|| Ok(Frame::trailers(header_map(&recorded.trailers)))))
        }
        ending => bodies::generate(move |out| async move {
            if !data.is_empty() {
                let _ = out.send(Ok(Frame::data(data))).await;
            }
            sleep(rest_of_time.max(TIME_TO_READ_HEADERS)).await;
            let _ = out.send(Err(abort_or_hang(&ending).await)).await;
        }),
    };
    let mut response = Response::new(body);
    let status = StatusCode::from_u16(recorded.head.status.unwrap_or_default());
    *response.status_mut() = status.unwrap_or(StatusCode::BAD_GATEWAY);
    *response.headers_mut() = header_map(&recorded.head.headers);
    Ok(response)
}

async fn abort_or_hang(ending: &Ending) -> Abort {
    match ending {
        Ending::CutOff(abort) => *abort,
        _ => std::future::pending().await,
    }
}

fn header_map(headers: &Headers) -> HeaderMap {
    let mut map = HeaderMap::new();
    for (name, value) in headers {
        if let (Ok(name), Ok(value)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) {
            // A stranger's bundle may list more than a map can hold.
            let _ = map.try_append(name, value);
        }
    }
    map
}
