//! The provider crashed in its own code.

use facts::protocol;

use super::{Finding, Level, Unexplained, evidence, stack};
use crate::model::{Call, Launch, Run};

pub(super) fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let by_itself =
        unexplained.launches().filter(|launch| evidence::dumped_on_signal(unexplained.run, launch).is_none());
    by_itself.filter_map(|launch| Some(explain(unexplained.run, launch, launch.crash.as_ref()?))).collect()
}

fn explain(run: &Run, launch: &Launch, crash: &str) -> Finding {
    let (frames, open) = (stack::frames(crash), evidence::cut_off_with(run, launch));
    let suspects = suspects(&open, &frames);
    let moment = match suspects[..] {
        [] => "between calls".to_owned(),
        [only] => format!("in {}", only.title()),
        _ => format!("in one of {} open calls", suspects.len()),
    };
    let bystanders: Vec<_> =
        open.iter().copied().filter(|call| !suspects.iter().any(|suspect| suspect.position == call.position)).collect();
    let is_roomy = launch.peak_rss().zip(launch.memory_limit()).is_none_or(|(peak, limit)| peak < limit / 10 * 8);
    let mut finding = Finding::new(
        "panic",
        Level::Error,
        format!("{} crashed {moment}: {}", launch.title(), stack::message(crash)),
    )
    .because(stack::first_own(&frames).map(|frame| format!("The first frame in its own code is {frame}.")))
    .because(
        (suspects.len() > 1)
            .then(|| format!("It was one of {}; -parallelism=1 would tell which.", evidence::list(&suspects))),
    )
    .because(evidence::died_with_it(&bystanders))
    .because(evidence::memory(launch).filter(|_| is_roomy).map(|memory| format!("Memory was fine: it {memory}.")))
    .advising(format!(
        "this is a bug in the provider. Check the arguments of that block for a missing or extreme value, try another \
             version, and report it with the stack from `tfshim report {} --format markdown`.",
        run.id
    ))
    .explaining_end(run, launch);
    finding.calls.sort_by_key(|&call| !suspects.iter().any(|suspect| suspect.position == call));
    finding
}

/// The stack names the handler that was running, and often the resource in the name of a function or a file.
fn suspects<'a>(open: &[&'a Call], frames: &[stack::Frame]) -> Vec<&'a Call> {
    let handler = frames.iter().find_map(|frame| frame.function.split_once("._Provider_")?.1.strip_suffix("_Handler"));
    let handler = handler.map(|name| format!("/tfplugin5.Provider/{name}"));
    let own = frames.iter().filter(|frame| stack::is_providers(frame.function));
    let own: String = own.map(|frame| frame.to_string().to_lowercase().replace('_', "")).collect();
    let is_named = |call: &Call| {
        let noun = call.subject.type_name.as_deref().and_then(|name| name.split_once('_'));
        noun.is_some_and(|(_, noun)| own.contains(&noun.replace('_', "")))
    };
    let narrow = |calls: Vec<&'a Call>, fits: &dyn Fn(&Call) -> bool| {
        let fitting: Vec<_> = calls.iter().copied().filter(|call| fits(call)).collect();
        if fitting.is_empty() { calls } else { fitting }
    };
    narrow(
        narrow(open.to_vec(), &|call| handler.as_deref().is_some_and(|path| protocol::rpc_name(path) == call.rpc)),
        &is_named,
    )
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
    fn the_culprit_is_told_from_the_calls_that_died_with_it() {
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
    fn a_fatal_error_with_several_suspects_accuses_none() {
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
