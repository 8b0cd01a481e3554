//! The provider never got as far as its handshake.

use facts::event::StartCause;
use facts::units::{count, size};

use super::{Finding, Level, Unexplained, evidence, stack};
use crate::model::stats::group_by;

pub(super) fn find(unexplained: &Unexplained) -> Vec<Finding> {
    // One that a signal ended did not fail by itself.
    let signalled = |launch: &&crate::model::Launch| {
        let died_of_signal = launch.exit.is_some_and(|(_, exit)| {
            exit.exit.signal.is_some_and(|signal| [1, 2, 3, 9, 15].contains(&signal)) && exit.killed_because.is_none()
        });
        died_of_signal || evidence::dumped_on_signal(unexplained.run, launch).is_some()
    };
    let failed = unexplained
        .launches()
        .filter(|launch| !signalled(launch))
        .filter_map(|launch| Some((launch, launch.start_failure.as_ref()?)));
    let explain = |group: Vec<(&crate::model::Launch, &facts::event::StartFailure)>| {
        let (launch, failure) = group[0];
        let reason = launch
            .crash
            .as_deref()
            .map_or(failure.message.clone(), |crash| format!("it crashed: {}", stack::message(crash)));
        let frame = launch.crash.as_deref().map(stack::frames).unwrap_or_default();
        let bytes = launch.start.binary_bytes.map(|bytes| format!(" ({})", size(bytes))).unwrap_or_default();
        let finding =
            Finding::new("start-failed", Level::Error, format!("{} could not start: {reason}", launch.title()))
                .because(launch.start.binary.as_ref().map(|binary| format!("The binary is {binary}{bytes}.")))
                .because(stack::first_own(&frame).map(|frame| format!("The first frame in its own code is {frame}.")))
                .because([format!("{} failed in this way.", count(group.len(), "launch"))])
                .advising(advice(failure.cause));
        group.iter().fold(finding, |finding, (launch, _)| finding.explaining_end(unexplained.run, launch))
    };
    group_by(failed, |(launch, failure)| (launch.title(), failure.cause as u8)).into_values().map(explain).collect()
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
            "install that loader or interpreter. On Alpine the loader is in gcompat; a script must be saved with LF line ends."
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
            failing(Story::new(), StartCause::NoexecMount, Exit::code(1)),
            StartCause::NoexecMount,
            Exit::code(1),
        );
        assert_found(&twice.finish(), &["start-failed"], &["could not start: denied", "2 launches", "noexec"]);
    }

    #[test]
    fn ctrl_c_during_a_start_is_not() {
        assert_quiet(failing(Story::new(), StartCause::ExitedEarly, signal(2)));
    }
}
