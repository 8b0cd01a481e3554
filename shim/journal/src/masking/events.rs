//! Which texts of an event are other people's, and how much of each a journal keeps.

use protocol::go_code;

use crate::event::{Event, KubernetesObject};

pub const LONGEST_DETAIL: usize = 8 * 1024;
const LONGEST_SUMMARY: usize = 2 * 1024;
const LONGEST_REASON: usize = 4 * 1024;
const LONGEST_CRASH: usize = 64 * 1024;

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// It may quote any value.
    Free,
    /// It has the form of an error's code or of a state's name, which are kept unless they are secrets.
    Name,
    /// A line of a log, which keeps no value, not even a public one.
    Logged,
    Crash,
}

pub fn has_text(event: &mut Event) -> bool {
    !texts(event).is_empty()
}

/// Gives each text what `mask` makes of it, and only then cuts it, since a part of a secret is harder to find.
pub fn mask_texts(event: &mut Event, mask: impl Fn(&str, Form) -> String) {
    for (text, form, limit) in texts(event) {
        *text = match form {
            Form::Crash => text::clip(&go_code::with_prose_of_crash(text, |prose| mask(prose, form)), limit).into(),
            _ => text::clip_middle(&mask(text, form), limit).into(),
        };
    }
}

fn names_in(object: &mut Option<KubernetesObject>) -> impl Iterator<Item = &mut String> {
    object.iter_mut().flat_map(|object| object.reasons.iter_mut().chain(&mut object.finalizers))
}

fn texts(event: &mut Event) -> Vec<(&mut String, Form, usize)> {
    let free = |text| (text, Form::Free, LONGEST_REASON);
    let name = |text| (text, Form::Name, LONGEST_REASON);
    match event {
        Event::CallEnded(end) => {
            let diagnostics = end.diagnostics.iter_mut().flat_map(|it| {
                [(&mut it.summary, Form::Free, LONGEST_SUMMARY), (&mut it.detail, Form::Free, LONGEST_DETAIL)]
            });
            diagnostics.chain(end.grpc_message.iter_mut().map(free)).collect()
        }
        Event::Crash { text } => vec![(text, Form::Crash, LONGEST_CRASH)],
        Event::ApiStarted(start) => start.path.iter_mut().map(free).collect(),
        Event::ApiEnded(end) => {
            let names = end.error_code.iter_mut().chain(&mut end.states).chain(names_in(&mut end.object));
            end.error.iter_mut().map(free).chain(names.map(name)).collect()
        }
        Event::ApiBodyRead(body) => {
            body.error_code.iter_mut().chain(&mut body.states).chain(names_in(&mut body.object)).map(name).collect()
        }
        Event::Warned(warning) => vec![(&mut warning.text, Form::Logged, LONGEST_SUMMARY)],
        Event::WaitsForState(states) => states.iter_mut().map(name).collect(),
        Event::StartFailed(failure) => vec![free(&mut failure.message)],
        Event::ConnectionFailed { reason, .. } | Event::InterceptionRejected { reason, .. } => vec![free(reason)],
        _ => Vec::new(),
    }
}
