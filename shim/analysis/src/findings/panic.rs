//! The provider crashed. The finding gives the first frame in its own code, and the call that caused it.
//! You see: `Plugin did not respond`, `Request cancelled`.

use protocol::Rpc;

use super::{Finding, Level, Rule, Unexplained, evidence, injection, stack};
use crate::findings::Finder;
use crate::model::{Call, Launch, Run};

pub(super) const RULE: Rule =
    Rule { name: "panic", severity: Level::Error, find: Finder::InRun(find), cause: injection::by_kill };

fn find(unexplained: &Unexplained) -> Vec<Finding> {
    unexplained.launches().filter_map(|launch| explain(unexplained.run, launch)).collect()
}

fn explain(run: &Run, launch: &Launch) -> Option<Finding> {
    let crash = launch.crash.as_ref()?;
    if evidence::dumped_on_signal(run, launch).is_some() {
        return None;
    }
    let mut others = evidence::cut_off_with(run, launch);
    let candidates = calls_that_fit(others.clone(), &stack::frames(crash));
    let is_candidate = |index| candidates.iter().any(|call| call.index == index);
    others.retain(|call| !is_candidate(call.index));
    let moment = match candidates[..] {
        [] => "between calls".to_owned(),
        [only] => format!("in {}", only.title()),
        _ => format!("in one of {} open calls", candidates.len()),
    };
    let one_of = format!("It was one of {}; -parallelism=1 would tell which.", evidence::list(&candidates));
    let mut finding = Finding::new(format!("{} crashed {moment}: {}", launch.title(), stack::message(crash)))
        .because(evidence::first_own_frame(launch))
        .because_if(candidates.len() > 1, one_of)
        .because(evidence::died_with_it(&others))
        .because(memory_was_fine(launch))
        .advising(format!(
            "this is a bug in the provider. Check the arguments of that block for a missing or extreme value, as \
                 `tfshim shrink` does for a recorded run. Try another version, and report it with the stack from \
                 `tfshim report {} --format markdown`.",
            run.id
        ))
        .explaining_end(run, launch);
    finding.calls.sort_by_key(|&call| !is_candidate(call));
    Some(finding)
}

fn memory_was_fine(launch: &Launch) -> Option<String> {
    if launch.came_near_memory_limit() {
        return None;
    }
    Some(format!("Memory was fine: it {}.", evidence::memory(launch)?))
}

/// The stack names the handler that was running, and often the resource in the name of a function or a file.
fn calls_that_fit<'a>(mut calls: Vec<&'a Call>, frames: &[stack::CrashFrame]) -> Vec<&'a Call> {
    let handler = frames.iter().find_map(|frame| frame.function.split_once("._Provider_")?.1.strip_suffix("_Handler"));
    if let Some(handler) = handler {
        let rpc_name = Rpc::of_either_protocol(handler).name().unwrap_or(handler);
        narrow(&mut calls, |call| call.rpc_name() == rpc_name);
    }
    let own_frames = frames.iter().filter(|frame| protocol::go_code::is_providers(frame.function));
    let own_names: String = own_frames.map(|frame| frame.to_string().to_lowercase().replace('_', "")).collect();
    narrow(&mut calls, |call| {
        let Some((_provider, noun)) = call.type_name().and_then(|name| name.split_once('_')) else { return false };
        own_names.contains(&noun.replace('_', ""))
    });
    calls
}

/// A clue that fits no call is ignored.
fn narrow(calls: &mut Vec<&Call>, fits: impl Fn(&Call) -> bool) {
    if calls.iter().any(|call| fits(call)) {
        calls.retain(|call| fits(call));
    }
}

#[cfg(test)]
mod tests {
    use crate::findings::testing::*;

    const NIL: &str = "panic: runtime error: invalid memory address or nil pointer dereference
[signal SIGSEGV: segmentation violation]

goroutine 7 [running]:
net/url.(*URL).String(0x0)
\t/go/src/net/url/url.go:800 +0x1
example.test/sdk.Dial(...)
\t/sdk/dial.go:3
example.test/terraform-provider-demo/internal.(*Provider).validate(0xc0, {0x1, 0x2})
\t/build/internal/provider.go:42 +0x9a
github.com/hashicorp/terraform-plugin-go/tfprotov5/internal/tfplugin5._Provider_PrepareProviderConfig_Handler({0x1})
\t/plugin.go:1 +0x1

goroutine 1 [select]:
main.main()
\t/main.go:1";

    #[test]
    fn the_call_that_crashed_is_told_from_the_calls_that_died_with_it() {
        let story =
            Story::launched().call("ReadResource", 11..30, lost()).call("ValidateProviderConfig", 12..30, lost());
        let phrases = [
            "crashed in ValidateProviderConfig: panic: runtime error",
            "internal.(*Provider).validate at provider.go:42",
            "1 call died with it",
            "Memory was fine",
        ];
        assert_found(&story.crashes(30, NIL).finish(), &["panic"], &phrases);
    }

    #[test]
    fn a_fatal_error_with_several_candidates_names_none() {
        let crash = "runtime: goroutine stack exceeds 1000000000-byte limit\nfatal error: stack overflow";
        let story = Story::launched().call(APPLY, 11..30, lost()).call(APPLY, 12..30, lost());
        assert_found(
            &story.crashes(30, crash).finish(),
            &["panic"],
            &["in one of 2 open calls: fatal error: stack overflow"],
        );
    }

    #[test]
    fn an_error_that_only_mentions_a_panic_is_no_crash() {
        assert_found(
            &Story::launched().call(APPLY, 11..30, error("panic: remote")).shuts_down(40).finish(),
            &["provider-error"],
            &[],
        );
    }
}
