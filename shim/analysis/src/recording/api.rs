//! A launch's recorded API exchanges, each joined with the times and the ending that the journal has for it.

use std::collections::HashMap;
use std::path::Path;

use journal::api_exchange::{ApiExchange, Ending, Message, stored};
use journal::event::Party;
use journal::ids::ApiSource;
use journal::recording_file::{self, RecordingError};
use protocol::message::Side;

use crate::model::{ApiRequest, Launch, Run};

/// In the order of their starts. A run that was recorded without `--api`, or by the first release, has none.
pub fn exchanges(folder: &Path, run: &Run, launch: &Launch) -> Result<Vec<ApiExchange>, RecordingError> {
    let mut sides = HashMap::<_, Vec<u8>>::new();
    let file = folder.join(recording_file::api_file_name(launch.number));
    let mut budget = recording_file::MOST_BYTES;
    recording_file::read(&file, &mut budget, |number, side, bytes| {
        sides.entry((number, side)).or_default().extend_from_slice(bytes);
    })?;
    let mut exchanges = Vec::new();
    for request in run.api().filter(|request| request.launch == launch.index && request.id.source == ApiSource::Proxy) {
        let mut take = |side| stored::read(&sides.remove(&(request.id.number.0, side)).unwrap_or_default());
        let sent = take(Side::Request);
        let received = take(Side::Response);
        let ending = ending(request);
        let is_usable = match ending {
            Ending::Complete | Ending::CutOff(_) => sent.message.is_some() && received.has_end,
            Ending::Hang => sent.message.is_some() || request.start.is_attempt_to_connect,
            Ending::Unreachable(_) => true,
        };
        if is_usable {
            exchanges.push(exchange(run, request, sent.message.unwrap_or_default(), received.message, ending));
        }
    }
    Ok(exchanges)
}

fn ending(request: &ApiRequest) -> Ending {
    let Some(end) = &request.end else { return Ending::Hang };
    match (&end.error, end.abort) {
        (Some(reason), _) => Ending::Unreachable(reason.clone()),
        (None, Some(abort)) if abort.by() == Party::Provider => Ending::Hang,
        (None, Some(abort)) => Ending::CutOff(abort),
        (None, None) => Ending::Complete,
    }
}

fn exchange(run: &Run, seen: &ApiRequest, request: Message, response: Option<Message>, ending: Ending) -> ApiExchange {
    ApiExchange {
        id: seen.id,
        call: seen.call.map(|call| run.calls[call].id),
        host: seen.start.host.clone(),
        is_http2: seen.start.protocol.as_deref() == Some("HTTP/2"),
        request,
        response,
        ending,
        first_byte: seen.end.as_ref().and_then(|end| end.first_byte).unwrap_or_default(),
        duration: seen.duration(),
    }
}
