//! Keeps a create from naming a real file. The word that an account is disposable says nothing of this machine.

use std::collections::HashSet;

use protocol::value::{self, Value};

use super::failed_call::FailedCall;
use super::place::Place;
use super::setting::Workplace;

const LONGEST_PATH: usize = 4096;

pub fn in_recorded(subject: &FailedCall, workplace: &Workplace) -> Option<String> {
    apart_from(&HashSet::new(), subject, &subject.value, workplace)
}

/// A file that the recorded request names, and that was not there at first, is an earlier try's.
pub fn in_try(subject: &FailedCall, config: &Value, workplace: &Workplace) -> Option<String> {
    apart_from(&value::strings(&subject.value).collect(), subject, config, workplace)
}

fn apart_from(checked: &HashSet<&str>, subject: &FailedCall, config: &Value, workplace: &Workplace) -> Option<String> {
    let names_file =
        |leaf: &Place| leaf.get(config).as_str().is_some_and(|it| !checked.contains(it) && is_real_file(it, workplace));
    let leaf = Place::root(&subject.shape).leaves(config).into_iter().find(names_file)?;
    Some(format!(
        "`{}` names a file outside the working directory, which a try could overwrite and then delete; record it with \
         a copy in the working directory",
        leaf.path
    ))
}

fn is_real_file(text: &str, workplace: &Workplace) -> bool {
    if text.len() > LONGEST_PATH {
        return false;
    }
    let path = match (text.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => path_clean::clean(workplace.directory.join(text)),
    };
    path.is_file() && !path.starts_with(workplace.scratch.path())
}
