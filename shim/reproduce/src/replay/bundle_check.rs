//! Finds out whether a bundle's redacted copy still fails as its run did, by doing what its reader will.

use std::path::Path;
use std::process::{Command, Stdio};

use analysis::model::{Call, Run};
use os::clock::{Micros, SECOND};
use os::confinement::Confinement;
use os::scratch::Scratch;
use protocol::rpc::Effect;
use text::shell_word;

use super::reproduction::Reproduction;
use super::{failure, permission};

const SHORTEST_WAIT: Micros = 10 * SECOND;
const LONGEST_WAIT: Micros = 120 * SECOND;

pub struct BundleCheck<'a> {
    run: &'a Run,
    calls: Vec<&'a Call>,
    binary: &'a Path,
    can_be_shut_in: bool,
}

impl<'a> BundleCheck<'a> {
    /// Absent if no call failed. The error says why the failure cannot be checked.
    pub fn of(run: &'a Run) -> Option<Result<Self, &'static str>> {
        let calls = failure::likeliest_calls(run);
        let first = calls.first()?;
        let binary = run.launch_of(first).start.binary.as_deref().map(Path::new).filter(|path| path.is_file());
        let can_be_shut_in = Confinement::Sealed.check().is_ok();
        Some(match binary {
            _ if !run.start.recorded => Err("the run has no recording"),
            _ if !first.faults.is_empty() => Err("it was injected between Terraform and the provider"),
            _ if !can_be_shut_in && calls.iter().any(|call| could_act(run, call)) => {
                Err("this system cannot shut the provider in")
            }
            _ if first.rpc.changes_things() && !permission::used_api(run, first) => {
                Err("it is a change with no recorded API request, which a replay sends only with --allow-changes")
            }
            None => Err("the provider's binary is gone"),
            Some(binary) => Ok(Self { run, calls, binary, can_be_shut_in }),
        })
    }

    /// Gives sentences for the bundle's author.
    pub fn perform(&self, bundle: &Path) -> String {
        const REMEDY: &str = "If it depends on a value, keep that with --keep ATTRIBUTE";
        let mut about_likeliest = None;
        for call in &self.calls {
            let sentence = match self.replay(bundle, call) {
                Ok(Reproduction::FailsAsRecorded(_)) => return self.describe_success(bundle, call),
                Ok(Reproduction::Passes(reason)) => {
                    format!("the redacted copy does not fail the same way: {reason}. {REMEDY}")
                }
                Ok(Reproduction::CannotTell(reason)) => {
                    format!("the redacted copy was not seen to fail the same way: {reason}. {REMEDY}")
                }
                Err(error) => format!("the redacted copy could not be checked: {error}"),
            };
            about_likeliest.get_or_insert(sentence);
        }
        about_likeliest.unwrap_or_default()
    }

    fn describe_success(&self, bundle: &Path, call: &Call) -> String {
        let name = self.run.launch_of(call).start.provider.rsplit('/').next().unwrap_or_default();
        format!(
            "the redacted copy still fails the same way, with no server:\n  tfshim replay {} --against \
             ./terraform-provider-{name} --offline --call {}",
            shell_word(&bundle.to_string_lossy()),
            call.id
        )
    }

    /// In a process of its own, whose memory is limited as its reader's will be.
    fn replay(&self, bundle: &Path, call: &Call) -> std::io::Result<Reproduction> {
        let never_ended = failure::never_ended(self.run, call);
        let wait = if never_ended { SHORTEST_WAIT } else { LONGEST_WAIT.min(SHORTEST_WAIT + 3 * call.duration()) };
        let directory = Scratch::new()?;
        let mut command = Command::new(std::env::current_exe()?);
        command.arg("replay").arg(std::path::absolute(bundle)?).arg("--against").arg(self.binary);
        command.args(["--offline", "--bisect", "--format", "json", "--call", &call.id.to_string()]);
        command.arg(format!("--timeout={}s", wait / SECOND));
        command.args((!self.can_be_shut_in).then_some("--allow-changes"));
        let output = command.current_dir(directory.path()).stdin(Stdio::null()).output()?;
        serde_json::from_slice(&output.stdout)
            .map_err(|_| std::io::Error::other(String::from_utf8_lossy(&output.stderr).trim().to_owned()))
    }
}

/// With no confinement, only a read that was seen to use the proxy is kept from the real server.
fn could_act(run: &Run, call: &Call) -> bool {
    call.rpc.reaches_outside() && (call.rpc.effect() != Effect::Reads || !permission::used_api(run, call))
}
