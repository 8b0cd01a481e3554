//! Decides which checks a call gets, and records what they conclude.

use std::cell::OnceCell;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use journal::event::{Check, Event, ServerSource, StoredState};
use journal::{Home, Journal};
use protocol::checks::{self, CallValues, How, TooLarge};
use protocol::object_tokens::ObjectTokens;
use protocol::summary::MessageReader;
use protocol::value::Value;
use protocol::{Rpc, Severity, error_text, msgpack_scan};
use text::token::TokenKey;

use super::CheckSettings;
use super::comparisons::Comparisons;
use super::copies::CallCopy;
use super::earlier_applies::EarlierApplies;
use super::rewrites::Rewrites;
use super::surroundings::{self, Surroundings};
use crate::provider::process::Process;
use crate::shared_schema::SharedSchema;

/// In all the values of one call.
const MOST_ELEMENTS: u64 = 30_000;

pub struct Checker {
    pub schema: SharedSchema,
    journal: Journal,
    key: Option<TokenKey>,
    home: Option<Home>,
    lasting_key: OnceCell<Option<TokenKey>>,
    plans_twice: bool,
    rewrites: Rewrites,
    comparisons: Comparisons,
    surroundings: Surroundings,
    provider_config: Option<Value>,
}

impl Checker {
    pub fn new(settings: CheckSettings, process: Arc<OnceLock<Process>>, journal: Journal) -> Self {
        let earlier_applies = settings.earlier_applies.map(|(folder, identity)| EarlierApplies::new(folder, identity));
        Self {
            schema: SharedSchema::at(settings.schema_file),
            key: settings.key,
            home: settings.home,
            lasting_key: OnceCell::new(),
            plans_twice: settings.plans_twice,
            rewrites: Rewrites::new(earlier_applies),
            surroundings: Surroundings::new(process, journal.clone()),
            comparisons: Comparisons::default(),
            provider_config: None,
            journal,
        }
    }

    /// Says whether the call ended with an error.
    pub fn check(&mut self, mut copy: CallCopy) -> bool {
        let request = copy.request.take();
        let response = copy.response.take();
        let error = error_in(copy.rpc, &response);
        if error.is_some() {
            self.surroundings.record(copy.number);
        }
        let mut check = Check::default();
        let is_whole = self.check_values(&copy, [&request, &response], error.as_deref(), &mut check).is_ok();
        if is_whole && !copy.request.is_cut && !copy.response.is_cut {
            copy.note_checked_in_full();
        }
        if check != Check::default() {
            self.journal.record(Event::Checked(Box::new(Check { call: copy.number, ..check })));
        }
        error.is_some()
    }

    fn check_values(
        &mut self,
        copy: &CallCopy,
        [request, response]: [&Bytes; 2],
        error: Option<&str>,
        check: &mut Check,
    ) -> Result<(), TooLarge> {
        let values = CallValues::decode(copy.rpc, request, response, MOST_ELEMENTS)?;
        check.large = match &values.config {
            Some(config) => checks::large_arguments(copy.rpc, config),
            None => Vec::from_iter(msgpack_scan::cut_attribute(request)),
        };
        if copy.rpc == Rpc::ConfigureProvider {
            check.unknown_arguments = values.config.as_ref().map(checks::unknown_arguments).unwrap_or_default();
            check.set_arguments = values.config.as_ref().map(|config| checks::set_arguments(config, self.key.as_ref()));
            self.provider_config.clone_from(&values.config);
        }
        if copy.rpc == Rpc::ApplyResourceChange
            && let Some(key) = self.lasting_key.get_or_init(|| self.home.as_ref()?.lasting_key())
        {
            let tokens = |object: &Option<Value>| Some(ObjectTokens::of_value(object.as_ref()?, key)?.shortened());
            (check.prior, check.result) = (tokens(&values.prior), tokens(&values.result));
        }
        // A delete has no configuration.
        let arguments = values.config.as_ref().filter(|config| !config.is_nil()).or(values.prior.as_ref());
        if let (Rpc::ApplyResourceChange | Rpc::ReadDataSource, Some(config)) = (copy.rpc, arguments) {
            for compared in self.comparisons.add(copy.number, &values.type_name, config, error.is_some()) {
                self.journal.record(Event::Compared(Box::new(compared)));
            }
        }
        match (error, copy.rpc) {
            (Some(error), _) => self.check_failure(&values, copy, error, check),
            _ if !copy.was_answered => {}
            (None, Rpc::ReadResource) => self.check_refresh(&values, copy.protocol, check)?,
            (None, Rpc::PlanResourceChange) => self.check_plan(&values, copy.protocol, check)?,
            (None, Rpc::ApplyResourceChange) => self.check_result(&values, copy.protocol, check)?,
            _ => {}
        }
        check.is_forgiven = values.is_from_older_sdk && !check.broken.is_empty();
        Ok(())
    }

    fn check_failure(&mut self, values: &CallValues, copy: &CallCopy, error: &str, check: &mut Check) {
        if let Some((version, json)) = &values.stored {
            let schema = self.schema.of(Rpc::ReadResource, &values.type_name, copy.protocol);
            let misfit = checks::misfit(json, &schema.shape);
            check.stored_state = Some(StoredState { version: *version, providers_version: schema.version, misfit });
        }
        let Some(server) = error_text::server(error) else { return };
        let argument_in = |config: Option<&Value>| checks::argument_with_server(config?, &server);
        let own = values.config.as_ref().or(values.prior.as_ref()).filter(|_| copy.rpc != Rpc::ConfigureProvider);
        check.server_source = if let Some(name) = argument_in(self.provider_config.as_ref()) {
            Some(ServerSource::ProviderArgument(name))
        } else if let Some(name) = argument_in(own) {
            Some(ServerSource::Argument(name))
        } else if let Some(name) = surroundings::variable_with_server(&server) {
            Some(ServerSource::Variable(name))
        } else {
            (!copy.request.is_cut).then_some(ServerSource::Elsewhere)
        };
    }

    fn check_refresh(&mut self, values: &CallValues, protocol: u32, check: &mut Check) -> Result<(), TooLarge> {
        let (Some(prior), Some(result)) = (&values.prior, &values.result) else { return Ok(()) };
        check.is_absent = result.is_nil();
        if !check.is_absent && prior != result {
            let schema = self.schema.of(Rpc::ReadResource, &values.type_name, protocol);
            self.rewrites.note_refresh(&values.type_name, result, &checks::mismatches(prior, result, &schema.shape)?);
        }
        Ok(())
    }

    fn check_plan(&mut self, values: &CallValues, protocol: u32, check: &mut Check) -> Result<(), TooLarge> {
        let (Some(config), Some(prior), Some(planned)) = (&values.config, &values.prior, &values.planned) else {
            return Ok(());
        };
        if planned.is_nil() || (planned == prior && values.is_from_older_sdk) {
            return Ok(());
        }
        let schema = self.schema.of(Rpc::ReadResource, &values.type_name, protocol);
        let mut invalid = checks::invalid_attributes(config, prior, planned, &schema.shape)?;
        if values.is_from_older_sdk {
            // That SDK plans each default in this way.
            invalid.retain(|found| !matches!(found.mismatch.how, How::Added | How::NullAgainstEmpty));
        }
        check.broken = checks::distinct(&invalid);
        if planned == prior {
            return Ok(());
        }
        check.plan =
            self.key.as_ref().filter(|_| self.plans_twice).map(|key| checks::plan_tokens(config, planned, key));
        if !prior.is_nil() {
            check.rewritten = self.rewrites.among(values, prior, &checks::mismatches(planned, prior, &schema.shape)?);
        }
        Ok(())
    }

    fn check_result(&mut self, values: &CallValues, protocol: u32, check: &mut Check) -> Result<(), TooLarge> {
        let (Some(planned), Some(result)) = (&values.planned, &values.result) else { return Ok(()) };
        if planned.is_nil() {
            return Ok(());
        }
        check.is_absent = result.is_nil();
        if !check.is_absent {
            let schema = self.schema.of(Rpc::ReadResource, &values.type_name, protocol);
            let broken = checks::mismatches_of_result(planned, result, &schema.shape)?;
            self.rewrites.note_apply(&values.type_name, &broken);
            check.broken = checks::distinct(&broken);
        }
        Ok(())
    }
}

/// All the text of the errors in an answer, if it has any.
fn error_in(rpc: Rpc, response: &[u8]) -> Option<String> {
    let (_, response_fields) = rpc.fields();
    let mut reader = MessageReader::new(response_fields);
    reader.feed(response);
    let errors = reader.summary.diagnostics.iter().filter(|diagnostic| diagnostic.severity == Severity::Error);
    let text: String = errors.map(|error| format!("{}\n{}\n", error.summary, error.detail)).collect();
    (!text.is_empty()).then_some(text)
}
