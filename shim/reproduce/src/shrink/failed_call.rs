//! The recorded call that is to be shrunk, with its values fitted to the provider at hand.

use analysis::model::{Call, Run};
use analysis::recording::Recording;
use protocol::editable::EditableMessage;
use protocol::message::Side;
use protocol::rpc::{Carries, Effect};
use protocol::schema::{Schemas, Shape};
use protocol::value::Value;
use protocol::{Change, Rpc};

use super::mode::{Consent, Mode};
use super::naming::{self, Reach};
use super::place::Place;
use super::search::Caution;
use super::{Job, ShrinkError};
use crate::replay::failure::{self, Failure};
use crate::replay::running_provider::fitted_request;

pub struct FailedCall<'a> {
    pub call: &'a Call,
    pub failure: Failure,
    pub request: EditableMessage,
    /// The configuration in it, or for a refresh the state.
    pub value: Value,
    pub shape: Shape,
    /// The body of the call that configured the provider.
    pub configure: Option<Vec<u8>>,
    pub provider: Option<Block>,
    /// For a failure in the provider's own configuration: a block for which Terraform would start the provider.
    pub companion: Option<Block>,
    /// One that the recorded call or its provider had set, and that this build does not know.
    pub lost_attribute: Option<String>,
}

/// What a configuration would need to make a call.
pub struct Block {
    pub carries: Carries,
    pub type_name: String,
    pub value: Value,
    pub shape: Shape,
}

/// What can be told with no provider started.
pub fn check(run: &Run, call: &Call) -> Result<(), ShrinkError> {
    let reason = match (call.rpc, call.subject.change) {
        _ if !failure::has_failed(run, call) => "it did not fail; `tfshim calls --failed` lists those that did",
        (Rpc::ApplyResourceChange, Some(Change::Update | Change::Delete)) => {
            "it updates or deletes an object that exists, and shrink changes only what it has created. Record a \
             create with the same arguments and another name"
        }
        (rpc, _) if field_of(rpc).is_none() => {
            "shrink takes a validation, a provider's configuration, a read, a plan or a create"
        }
        _ => return Ok(()),
    };
    Err(ShrinkError::refused(call, reason))
}

/// The field of a request that is shrunk.
pub fn field_of(rpc: Rpc) -> Option<&'static str> {
    match rpc {
        Rpc::ReadResource => Some("current_state"),
        Rpc::ValidateProviderConfig
        | Rpc::ConfigureProvider
        | Rpc::ValidateResourceConfig
        | Rpc::ValidateDataResourceConfig
        | Rpc::ValidateEphemeralResourceConfig
        | Rpc::ReadDataSource
        | Rpc::PlanResourceChange
        | Rpc::ApplyResourceChange => Some("config"),
        _ => None,
    }
}

impl<'a> FailedCall<'a> {
    pub fn read(job: &Job<'a>, recording: &Recording, schemas: &Schemas) -> Result<Self, ShrinkError> {
        let Job { run, call, .. } = *job;
        let refuse = |reason| ShrinkError::refused(call, reason);
        let failure = Failure::of_recorded(run, recording, call, job.mask).ok_or_else(|| refuse("it did not fail"))?;
        let read = |call: &Call| {
            let request = EditableMessage::read(call.rpc, Side::Request, &fitted_request(recording, call, schemas))?;
            let type_name = call.type_name().unwrap_or_default().to_owned();
            let value = request.value(field_of(call.rpc)?)?;
            let shape = schemas.of(call.rpc, &type_name);
            Some((request, Block { carries: call.rpc.carries(), type_name, value, shape }))
        };
        let (request, own) = read(call).ok_or_else(|| refuse("the recording does not have all of its request"))?;
        if own.shape == Shape::Unknown {
            return Err(refuse("that provider's schema does not have its type; name the right binary with --against"));
        }
        if !own.value.is_map() {
            return Err(refuse("it plans a deletion, so it has no configuration"));
        }
        if call.rpc == Rpc::ApplyResourceChange && !request.value("prior_state").is_some_and(|prior| prior.is_nil()) {
            return Err(refuse("it is not known to be a create"));
        }

        let launch = run.launch_of(call);
        let first_of = |rpc| run.calls_of(launch).find(|other| other.rpc == rpc);
        let configure = first_of(Rpc::ConfigureProvider);
        let provider = configure.or(first_of(Rpc::ValidateProviderConfig)).and_then(read);
        let of_provider = run.calls.iter().filter(|other| run.launch_of(other).start.provider == launch.start.provider);
        let mut validations = of_provider.filter(|other| other.rpc.effect() == Effect::Validates);
        let companion = validations.find(|other| other.type_name().is_some()).and_then(read);
        let lost_in = |call: &Call| {
            let recorded = EditableMessage::read(call.rpc, Side::Request, recording.request(call))?;
            lost_attribute(&recorded.value(field_of(call.rpc)?)?, &read(call)?.1.value)
        };
        let is_free = job.consent == Consent::Throwaway || call.rpc == Rpc::PlanResourceChange;
        Ok(Self {
            lost_attribute: configure.into_iter().chain((!is_free).then_some(call)).find_map(lost_in),
            call,
            failure,
            request,
            value: own.value,
            shape: own.shape,
            configure: configure.map(|call| fitted_request(recording, call, schemas)),
            provider: provider.map(|(_, block)| block),
            companion: companion.map(|(_, block)| block),
        })
    }

    pub fn creates(&self) -> bool {
        self.call.rpc == Rpc::ApplyResourceChange
    }

    /// Whether the request also holds an object's state, which no configuration can give.
    pub fn depends_on_state(&self) -> bool {
        self.call.rpc == Rpc::ReadResource || self.request.value("prior_state").is_some_and(|prior| !prior.is_nil())
    }

    /// Those that may be the body of a request.
    pub fn long_strings_of_data_source(&self) -> Vec<(Place<'_>, &str)> {
        if self.call.rpc != Rpc::ReadDataSource {
            return Vec::new();
        }
        let leaves = Place::root(&self.shape).leaves(&self.value).into_iter();
        let strings = leaves.filter_map(|leaf| Some((leaf.clone(), leaf.get(&self.value).as_str()?)));
        strings.filter(|(_, text)| text.len() > self.longest_name()).collect()
    }

    fn longest_name(&self) -> usize {
        match self.call.rpc.effect() {
            Effect::Validates => 8,
            Effect::Reads => 64,
            _ => 256,
        }
    }

    pub fn caution(&self, mode: Mode) -> Caution {
        let reach = match self.call.rpc {
            _ if mode != Mode::Throwaway => Reach::Nothing,
            Rpc::ApplyResourceChange => Reach::Create,
            Rpc::ConfigureProvider => Reach::Account,
            _ => Reach::Read,
        };
        Caution { longest_name: self.longest_name(), reach }
    }

    /// Why each try of a real create could leave its object behind.
    pub fn risk_of_leftovers(&self) -> Option<String> {
        if matches!(self.failure, Failure::Hang) {
            return Some("it is a create that never ended, and each one that is cut off could leave an object".into());
        }
        let switch = naming::keeps_object(&Place::root(&self.shape), &self.value)?;
        Some(format!("`{switch}` would keep each try's object from being destroyed; record it without"))
    }
}

fn lost_attribute(recorded: &Value, fitted: &Value) -> Option<String> {
    match (recorded, fitted) {
        (Value::Map(members), Value::Map(kept)) => members.iter().find_map(|(name, member)| {
            let is_set = !member.is_nil() && member.as_array().is_none_or(|items| !items.is_empty());
            match kept.iter().find(|(other, _)| other == name) {
                Some((_, fitted)) => lost_attribute(member, fitted),
                None => name.as_str().filter(|_| is_set).map(String::from),
            }
        }),
        (Value::Array(items), Value::Array(kept)) => {
            items.iter().zip(kept).find_map(|(item, fitted)| lost_attribute(item, fitted))
        }
        _ => None,
    }
}
