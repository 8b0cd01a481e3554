//! What the spans of phases and resources say. Span and attribute names are promised to stay.

use analysis::model::{Call, Phase, Run, Visit};
use opentelemetry::KeyValue;
use os::clock;

use super::span_content::SpanContent;
use super::tree::Tree;

pub fn phase(run: &Run, phase: &Phase) -> SpanContent {
    let mut content = SpanContent::new(phase.name().unwrap_or("parallel walks"), phase.interval());
    content.set("tfshim.phase.id", format!("{}.{}", run.commands[phase.command].id(), phase.number.0));
    content.set_known("tfshim.phase", phase.name());
    if phase.failed {
        content.error = Some(("phase".to_owned(), "a part of it failed".to_owned()));
    }
    content
}

pub fn visit(tree: &Tree, visit: &Visit) -> SpanContent {
    let run = tree.run;
    let (began, until) = visit.interval(run);
    let mut content = SpanContent::new(visit.address.clone(), (began, until));
    content.set_known("tfshim.phase", run.phases[visit.phase].name());
    content.set("tfshim.resource.type", visit.type_name().to_owned());
    content.set("tfshim.resource.block", visit.block.clone());
    if !visit.task.is_for_a_block() {
        content.set("tfshim.resource.address", visit.address.clone());
    }
    content.set("tfshim.work", visit.work());
    content.set("tfshim.queued_ms", clock::millis(began - visit.ready.at));
    content.set_flag("tfshim.unfinished", visit.end.is_none());
    if let Some(split) = tree.critical_step(visit.index) {
        content.set("tfshim.critical_path", true);
        for (part, &time) in &split.0 {
            content.attributes.push(KeyValue::new(format!("tfshim.time.{}_ms", part.key()), clock::millis(time)));
        }
    }
    if visit.failed() {
        let of_a_call = visit.calls.iter().find_map(|&call| run.calls[call].failure());
        content.error = Some(("resource".to_owned(), of_a_call.unwrap_or_else(|| "it failed".to_owned())));
    }
    content
}

/// `first` is one of the calls that it holds.
pub fn block(tree: &Tree, first: &Call) -> SpanContent {
    let calls = tree.block_of(first);
    let interval = calls.map_or(first.interval(), |calls| calls.interval);
    let mut content = SpanContent::new(first.target().unwrap_or_default(), interval);
    content.set_known("tfshim.phase", tree.run.phase_of(first).and_then(Phase::name));
    content.set_known("tfshim.resource.type", first.subject.type_name.clone());
    content.set_known("tfshim.resource.block", first.resource.clone());
    content.set_known("tfshim.resource.address", first.address.clone());
    if calls.is_some_and(|calls| calls.has_failure) {
        content.error = Some(("resource".to_owned(), "one of its calls failed".to_owned()));
    }
    content
}
