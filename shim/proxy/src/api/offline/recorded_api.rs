//! Chooses the recorded exchange that answers a request, and keeps a list of the requests that had none.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Mutex;

use journal::api_exchange::{ApiExchange, Ending, Message};
use journal::ids::CallId;
use os::threads::lock;

use super::comparison::{Content, Difference};

/// The API as one launch saw it.
pub struct RecordedApi {
    /// In the order of their starts.
    exchanges: Vec<(ApiExchange, Content)>,
    /// Attempts that had no request, since they got no connection.
    failures_to_connect: Vec<ApiExchange>,
    /// A bundle's values are stand-ins, so they cannot be required to be equal.
    is_redacted: bool,
    pub(super) keeps_timing: bool,
    usage: Mutex<Usage>,
}

#[derive(Default)]
struct Usage {
    current_call: Option<CallId>,
    played: HashSet<usize>,
    unanswered: Vec<String>,
}

impl RecordedApi {
    pub fn new(all: Vec<ApiExchange>, is_redacted: bool, keeps_timing: bool) -> Self {
        let mut exchanges = Vec::new();
        let mut failures_to_connect = Vec::new();
        for exchange in all {
            if exchange.request.head.method.is_empty() {
                failures_to_connect.push(exchange);
            } else {
                let content = Content::of(&exchange.host, &exchange.request);
                exchanges.push((exchange, content));
            }
        }
        Self { exchanges, failures_to_connect, is_redacted, keeps_timing, usage: Mutex::default() }
    }

    /// From now on, the exchanges that this call had are preferred.
    pub fn begin_call(&self, call: CallId) {
        lock(&self.usage).current_call = Some(call);
    }

    /// For a new process, which is to get each answer from the first again.
    pub fn rewind(&self) {
        *lock(&self.usage) = Usage::default();
    }

    /// A sentence for each request that had no match since this was last asked.
    pub fn take_unanswered(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.usage).unanswered)
    }

    pub(super) fn note_unanswered(&self, reason: String) {
        let unanswered = &mut lock(&self.usage).unanswered;
        if !unanswered.contains(&reason) {
            unanswered.push(reason);
        }
    }

    fn recorded(&self) -> impl Iterator<Item = &ApiExchange> {
        self.exchanges.iter().map(|(exchange, _)| exchange)
    }

    pub(super) fn spoke_http2(&self, host: &str) -> bool {
        self.recorded().any(|exchange| exchange.host == host && exchange.is_http2)
    }

    /// Present for a host that was never reached.
    pub(super) fn failure_to_connect(&self, host: &str) -> Option<&Ending> {
        let attempt = self.failures_to_connect.iter().rfind(|attempt| attempt.host == host)?;
        let was_reached = self.recorded().any(|exchange| exchange.host == host);
        (!was_reached).then_some(&attempt.ending)
    }

    pub(super) fn was_signed_for_aws(&self) -> bool {
        self.recorded().any(|exchange| exchange.request.head.header("x-amz-date").is_some())
    }

    /// From a host such as `ssm.eu-west-1.amazonaws.com`.
    pub(super) fn aws_region(&self) -> Option<&str> {
        let within_aws = self.recorded().filter_map(|exchange| exchange.host.strip_suffix(".amazonaws.com"));
        within_aws.filter_map(|host| host.rsplit('.').next()).find(|label| label.matches('-').count() >= 2)
    }

    /// Equal requests get their answers in the recorded order, and then the last one again, as a poll needs.
    pub(super) fn choose(&self, host: &str, request: &Message) -> Result<&ApiExchange, String> {
        let asked = Content::of(host, request);
        let differences: Vec<_> = self
            .exchanges
            .iter()
            .map(|(_, recorded)| Difference::between(recorded, &asked, self.is_redacted))
            .collect();
        let mut usage = lock(&self.usage);
        let matching = (0..differences.len()).filter(|&index| differences[index].is_tolerable());
        let best = matching.min_by_key(|&index| {
            let call = self.exchanges[index].0.call;
            let is_another_calls = call.is_some() && call != usage.current_call;
            let if_played = usage.played.contains(&index).then_some(Reverse(index));
            (differences[index].tolerated, is_another_calls, if_played, index)
        });
        if let Some(index) = best {
            usage.played.insert(index);
            return Ok(&self.exchanges[index].0);
        }
        drop(usage);
        let reason = self.describe_nearest(&asked, &differences);
        self.note_unanswered(reason.clone());
        Err(reason)
    }

    fn describe_nearest(&self, asked: &Content, differences: &[Difference]) -> String {
        let compared = self.exchanges.iter().zip(differences);
        match compared.min_by_key(|(_, difference)| difference.distance()) {
            Some(((exchange, content), difference)) => format!(
                "the request {} was never recorded. The nearest is {} ({}), which differs in {difference}",
                asked.title, exchange.id, content.title
            ),
            None => format!("the request {} was never recorded, nor any other of this launch", asked.title),
        }
    }
}

#[cfg(test)]
mod tests {
    use journal::api_exchange::Head;
    use journal::ids::{ApiSource, LaunchNumber, RequestId, RequestNumber};

    use super::*;

    fn get(target: &str) -> Message {
        Message { head: Head { method: "GET".into(), target: target.into(), ..Head::default() }, ..Message::default() }
    }

    fn recorded(targets: &[&str]) -> RecordedApi {
        let exchange = |(number, target): (u32, &&str)| ApiExchange {
            id: RequestId { launch: LaunchNumber(1), source: ApiSource::Proxy, number: RequestNumber(number) },
            call: None,
            host: "h".into(),
            is_http2: false,
            request: get(target),
            response: None,
            ending: Ending::Hang,
            first_byte: 0,
            duration: 0,
        };
        RecordedApi::new((1..).zip(targets).map(exchange).collect(), false, false)
    }

    #[test]
    fn any_order_is_answered_and_a_poll_gets_its_last_answer_again() {
        let api = recorded(&["/a", "/b?pageToken=1", "/a", "/b?pageToken=2"]);
        let asked = ["/b?pageToken=2", "/a", "/b?pageToken=1", "/a", "/a"];
        assert_eq!(asked.map(|target| api.choose("h", &get(target)).unwrap().id.number.0), [4, 1, 2, 3, 3]);
        assert!(api.take_unanswered().is_empty());
    }

    #[test]
    fn a_request_with_no_match_names_the_nearest_and_no_value() {
        let api = recorded(&["/other/path", "/a?size=SECRET"]);
        let reason = api.choose("h", &get("/a?size=2")).unwrap_err();
        assert_eq!(
            reason,
            "the request GET h/a was never recorded. The nearest is L1.A2 (GET h/a), which differs in size"
        );
        assert_eq!(api.take_unanswered(), [reason]);
    }
}
