//! Reads, for a launch that has a text to mask, what its command's files and arguments say of values.

use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use journal::masking::Declared;
use os::threads;
use proxy::launch::ReadDeclared;
use terraform::invocation::ConstraintCheck;
use terraform::sensitive::{Inputs, Sensitive};
use terraform::{modules, workdir};

use super::parent::Parent;

/// The journal waits meanwhile. After this it goes on with nothing known to be public, which only masks more.
const LONGEST_READING: Duration = Duration::from_millis(600);

/// `is_under_prefix` is false under a link or an install, where the command line may not be all there is to know.
pub fn reader(terraform: u32, is_under_prefix: bool) -> ReadDeclared {
    // At once, since the CLI may be gone by the time that a text comes.
    let invocation = Parent::invocation(terraform);
    let read = move || {
        let options = invocation.effective.variable_options();
        let installed = modules::installed(&workdir::data_folder(Path::new("."))).unwrap_or_default();
        let environment = std::env::vars_os().map(|(name, value)| (lossy(name), lossy(value)));
        let inputs = Inputs::new(installed.values().map(PathBuf::as_path), &options, environment, Path::to_owned);
        let may_apply_saved_plan =
            invocation.subcommand == "apply" && invocation.constraint_check() != ConstraintCheck::Made;
        Sensitive::read(&inputs).for_masking(is_under_prefix && invocation.starts_providers() && !may_apply_saved_plan)
    };
    Box::new(|| {
        let (sender, result) = mpsc::channel::<Declared>();
        let _ = threads::spawn("declared", move || sender.send(read()).is_ok());
        result.recv_timeout(LONGEST_READING).unwrap_or_default()
    })
}

fn lossy(text: std::ffi::OsString) -> String {
    text.to_string_lossy().into_owned()
}
