//! Whether a try would go where the recorded call went, and as the same caller.

use protocol::address::Address;
use protocol::cli::Cli;
use text::clip;

use super::failed_call::FailedCall;
use super::setting::Workplace;
use super::{Consent, Job, ShrinkError};
use crate::snapshot;
use crate::snapshot::environment::Digests;

const LONGEST_LIST: usize = 600;

pub fn check(job: &Job, subject: &FailedCall, workplace: &Workplace) -> Result<(), ShrinkError> {
    let refuse = |reason: String| Err(ShrinkError::refused(job.call, reason));
    if let Some(name) = &subject.lost_attribute {
        return refuse(format!(
            "that build of the provider has no `{name}`, and would use a default in its place; name the recorded build \
             with --against"
        ));
    }
    match (doubt_of_environment(job), job.consent) {
        (Some(doubt), Consent::Throwaway) => {
            (job.say)(format!("{doubt}. The tries go to the account of today's environment"))
        }
        (Some(doubt), _) => {
            return refuse(format!(
                "{doubt}, so a try could reach another account. Run shrink with the environment of the recording, or \
                 record again, or add --throwaway-account if tries may change anything in today's account"
            ));
        }
        (None, _) => {}
    }
    match change_in_configuration(job, workplace) {
        // Someone who has pointed it at a sandbox since would not expect that.
        Some(name) => refuse(format!(
            "the provider's configuration has changed since the recording, in {name}, and each try would use the \
             recorded one. Record again, or undo that change"
        )),
        None => Ok(()),
    }
}

fn doubt_of_environment(job: &Job) -> Option<String> {
    let Some(then) = Digests::read(job.folder, job.run.launch_of(job.call).number) else {
        return Some("the recording does not say which variables its provider had".to_owned());
    };
    let now = job.home.lasting_key().map(|key| Digests::of(std::env::vars_os(), &key));
    match now.and_then(|now| then.differences(&now)) {
        None => {
            Some("the recording's variables cannot be compared, since it is from another home of tfshim".to_owned())
        }
        Some(differences) if differences.is_empty() => None,
        Some(differences) => Some(format!(
            "the environment is not that of the recording: {}",
            clip(&differences.join(", "), LONGEST_LIST)
        )),
    }
}

fn change_in_configuration(job: &Job, workplace: &Workplace) -> Option<String> {
    let start = workplace.start.as_ref()?;
    let provider = Address::parse(&job.run.launch_of(job.call).start.provider, Cli::Terraform)?;
    let then = start.sensitive(start.variables.clone(), |path| snapshot::within(workplace.scratch.path(), path));
    let now = start.sensitive(snapshot::given_variables(), |path| path.to_owned());
    now.first_change(&then, &format!("provider.{}", provider.type_name))
}
