//! What a try may send, and whether what came of it says anything about the real API.

use protocol::Rpc;
use protocol::value::Value;
use proxy::provider::Network;

use super::failed_call::FailedCall;
use super::mode::{self, Mode};
use super::request_gate::Latitude;
use super::setting::Setting;
use super::trial::Failed;
use super::variation;
use crate::replay::failure::Failure;

pub struct Clearance<'a> {
    subject: &'a FailedCall<'a>,
    setting: &'a Setting,
    /// The values that were seen to make the very requests of the recorded one.
    equivalent: Vec<Value>,
}

impl<'a> Clearance<'a> {
    pub fn new(subject: &'a FailedCall<'a>, setting: &'a Setting) -> Self {
        Self { subject, setting, equivalent: vec![subject.value.clone()] }
    }

    /// Absent if the value may not be given to the provider at all.
    pub fn latitude(&self, value: &Value) -> Option<Latitude> {
        let differs_only_by_filler =
            || self.equivalent.contains(&variation::without_filler(value, self.subject, &self.setting.gate));
        match self.setting.mode {
            _ if *value == self.subject.value => Some(Latitude::Standard),
            Mode::Offline(_) => Some(Latitude::Identical),
            Mode::Throwaway => Some(Latitude::KnownServer),
            Mode::CannotAct => Some(Latitude::SameRouteWhereSeen),
            Mode::Gated if self.subject.call.rpc == Rpc::PlanResourceChange => Some(Latitude::SameRouteWhereSeen),
            Mode::Gated | Mode::FillerOnly if differs_only_by_filler() => Some(Latitude::SameRoute),
            Mode::Gated => Some(Latitude::Identical),
            Mode::FillerOnly => None,
        }
    }

    /// For a try that was not hindered, and failed the same way.
    pub fn note_repeated(&mut self, value: &Value, latitude: Latitude) {
        if latitude == Latitude::Identical && self.setting.mode == Mode::Gated {
            self.equivalent.push(value.clone());
        }
    }

    /// What the latest try was kept from doing.
    pub fn hindrance(&self, failed: Option<&Failed>) -> Option<String> {
        match (self.setting.gate.held_back(), failed) {
            (Some(request), _) => Some(format!("its {request} is not the recorded one")),
            (None, Some(Failed { failure: Failure::Obstructed(obstacle), .. })) => Some(obstacle.to_string()),
            _ => None,
        }
    }

    /// Whether the recorded request has failed before its provider turned to the outside. A try that gets as far as
    /// that has then got past the failure.
    pub fn fails_within_provider(&self) -> bool {
        !self.setting.gate.call_uses_api()
    }

    /// Why the recorded request, which has just been sent, leaves nothing that this mode could find out.
    pub fn dead_end(&self, failed: Option<&Failed>, is_same: bool) -> Option<String> {
        let is_crash = matches!(self.subject.failure, Failure::Crash(_));
        match (&self.setting.restrained.network, self.setting.mode) {
            _ if self.hindrance(failed).is_some() => self.hindrance(failed),
            (Network::Recorded(api), _) if !is_same => {
                api.take_unanswered().first().map(|_| "it needs an API that the recording does not have".to_owned())
            }
            (Network::Recorded(_), _) if !is_crash && !self.fails_within_provider() => {
                Some("it fails over its API's answer, and only the real API can answer another request".to_owned())
            }
            (_, Mode::FillerOnly) if is_same && variation::bodies(self.subject, &self.setting.gate).is_empty() => {
                Some("tfshim's proxy sees none of its strings as the body of a request".to_owned())
            }
            _ => None,
        }
    }

    pub fn refusal(&self, dead_end: &str, is_bundle: bool) -> String {
        match is_bundle {
            true => format!("{dead_end}, and the provider of a bundle is shut in. Ask its author to shrink the run"),
            false => mode::needs_throwaway(self.subject.call, dead_end),
        }
    }
}
