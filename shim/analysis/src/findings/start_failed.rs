//! The provider could not start. It printed something before its handshake, exited early, or speaks an old protocol; or
//! its file is no program, is for another platform, is still being written, is not executable or lacks its dynamic
//! loader; or the file system is mounted noexec, or the socket's path is too long.
//! You see: `Unrecognized remote plugin message`, `exec format error`, `permission denied`, `incompatible API version`.

use journal::event::StartCause;
use text::units::{count, size};

use super::{Finding, Level, Rule, Unexplained, evidence, injection, stack};
use crate::findings::Finder;
use crate::model::stats::group_by;
use crate::model::{Launch, Run};

pub(super) const RULE: Rule =
    Rule { name: "start-failed", severity: Level::Error, find: Finder::InRun(find), cause: injection::never };

/// SIGHUP, SIGINT, SIGQUIT, SIGKILL and SIGTERM.
const SIGNALS_THAT_OTHERS_SEND: [i32; 5] = [1, 2, 3, 9, 15];

fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let run = unexplained.run;
    let launches = unexplained.launches().filter(|launch| !was_signalled(run, launch));
    let by_cause =
        group_by(launches, |launch| (launch.title(), launch.start_failure.as_ref().map(|failure| failure.cause)));
    by_cause.values().filter_map(|launches| explain(run, launches)).collect()
}

/// Such a launch did not fail by itself.
fn was_signalled(run: &Run, launch: &Launch) -> bool {
    let died_of_signal = launch.outside_signal().is_some_and(|signal| SIGNALS_THAT_OTHERS_SEND.contains(&signal));
    died_of_signal || evidence::dumped_on_signal(run, launch).is_some()
}

fn explain(run: &Run, launches: &[&Launch]) -> Option<Finding> {
    let first = launches[0];
    let failure = first.start_failure.as_ref()?;
    let reason = match &first.crash {
        Some(crash) => format!("it crashed: {}", stack::message(crash)),
        None => failure.message.clone(),
    };
    let mut finding = Finding::new(format!("{} could not start: {reason}", first.title()))
        .because(binary(first))
        .because(evidence::first_own_frame(first))
        .because(format!("{} failed in this way.", count(launches.len(), "launch")))
        .advising(advice(failure.cause));
    for launch in launches {
        finding = finding.explaining_end(run, launch);
    }
    Some(finding)
}

fn binary(launch: &Launch) -> Option<String> {
    let path = launch.start.binary.as_ref()?;
    Some(match launch.start.binary_bytes {
        Some(bytes) => format!("The binary is {path} ({}).", size(bytes)),
        None => format!("The binary is {path}."),
    })
}

fn advice(cause: StartCause) -> &'static str {
    match cause {
        StartCause::Refused => "run `init` again, as `tfshim terraform init` or `tfshim tofu init`.",
        StartCause::NotAProgram => {
            "look at the file: a failed download often leaves an HTML page. Delete it and run `init` again."
        }
        StartCause::OtherPlatform => {
            "install the build for this system and processor; do not copy .terraform between platforms."
        }
        StartCause::NoRunBit => "`chmod +x` the file. Archives and CI caches often drop that bit.",
        StartCause::NoexecMount => {
            "point TF_DATA_DIR and the plugin cache at a file system that is not mounted noexec."
        }
        StartCause::MissingLoader => {
            "install that loader or interpreter. On Alpine the loader is in gcompat; a script must be saved with LF \
             line ends."
        }
        StartCause::FileBusy => "do not let one `init` write to a plugin cache while another command runs from it.",
        StartCause::OutputBeforeHandshake => {
            "send that output to stderr. It often comes from a wrapper script or an init function."
        }
        StartCause::SocketPathTooLong => {
            "set TMPDIR and PLUGIN_UNIX_SOCKET_DIR to a short path: a socket's path holds about 100 bytes."
        }
        StartCause::OldProtocol => "choose a version of the provider that speaks protocol 5 or 6.",
        StartCause::ExitedEarly | StartCause::Other => {
            "run the binary by hand, and with TF_LOG_PROVIDER=debug, to see what it says."
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::findings::testing::*;

    fn failing(story: Story, cause: StartCause, exit: Exit) -> Story {
        story.starting(0).then(5, Event::StartFailed(StartFailure { cause, message: "denied".into() })).exits(5, exit)
    }

    #[test]
    fn like_failures_are_one_finding_with_their_own_remedy() {
        let twice = failing(
            failing(Story::begun(), StartCause::NoexecMount, Exit::code(1)),
            StartCause::NoexecMount,
            Exit::code(1),
        );
        assert_found(&twice.finish(), &["start-failed"], &["could not start: denied", "2 launches", "noexec"]);
    }

    #[test]
    fn ctrl_c_during_a_start_is_not() {
        assert_quiet(failing(Story::begun(), StartCause::ExitedEarly, signal(2)));
    }
}
