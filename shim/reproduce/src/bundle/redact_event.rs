//! Decides what in an event may leave the machine.
//!
//! Every pattern here names every field, and none has `..`. So a new field does not compile until it is named here:
//! as `field: _` if it may stay as it is, or with the function that clears it.

use std::sync::LazyLock;

use journal::event::{Inspection, *};
use os::files;
use protocol::dial_failure::DialFailure;
use protocol::{Diagnostic, Subject, go_code};
use regex_lite::Regex;
use text::pattern;

use super::source_paths::without_folders;
use super::stand_ins::StandIns;

pub fn redact(event: &mut Event, stand_ins: &mut StandIns) {
    match event {
        Event::RunStarted(start) => run_start(start),
        Event::CommandStarted(start) => command_start(start, stand_ins),
        Event::LaunchStarted(start) => launch_start(start),
        Event::Progress(line) => progress_line(line, stand_ins),
        Event::StillGoing(address, _)
        | Event::CreatedEarlier { address, by: _ }
        | Event::Logged(_, LogLine::Resource(address, _) | LogLine::Rejects(address, _)) => {
            *address = without_keys(address, stand_ins);
        }
        Event::Checked(checked) => check(checked),
        Event::CallEnded(end) => call_end(end, stand_ins),
        Event::ApiStarted(start) => api_start(start, stand_ins),
        Event::ApiEnded(end) => api_end(end, stand_ins),
        Event::Warned(warning) => {
            let Warning { text, rpc: _, type_name: _ } = &mut **warning;
            prose(text, stand_ins);
        }
        Event::Inspected(inspected) => inspection(inspected),
        Event::Crash { text } => {
            *text = go_code::with_prose_of_crash(&without_folders(text), |prose| stand_ins.clear(prose));
        }

        Event::StartFailed(StartFailure { cause: _, message: reason })
        | Event::Untraced { reason }
        | Event::NotKept { reason }
        | Event::Unprotected { reason }
        | Event::Unchecked { reason }
        | Event::LockFileMended { outcome: reason }
        | Event::SchemaKeptWhole { reason }
        | Event::ConnectionFailed { with: _, reason }
        | Event::InterceptionRejected { host: _, reason } => prose(reason, stand_ins),

        // An id is already a token, and the other text here is a name from the protocol, a schema or a block.
        Event::CallStarted { call: _, method: _, log: _ }
        | Event::CallDescribed {
            call: _,
            subject: Subject { type_name: _, change: _, proposed: _, cli_version: _, id: _ },
        }
        | Event::ApiServed { group: _, with_errors: _ }
        | Event::Logged(_, LogLine::PhaseStarted(_) | LogLine::PhaseEnded | LogLine::PhaseFailed)
        | Event::Logged(_, LogLine::ProviderStarts(_) | LogLine::ProviderReady(_))
        | Event::Logged(_, LogLine::Prepares(_) | LogLine::SavesState)
        | Event::TimeIsUp(_)
        | Event::StopHeld
        | Event::StopPassedOn
        | Event::Protected
        | Event::LogRead(_)
        | Event::TurnsStopped
        | Event::ApiBodyRead(_)
        | Event::WaitsForState(_)
        | Event::LockWait { lock: _, is_over: _ }
        | Event::DialFailed(DialFailure { peer: _, reason: _, is_to_proxy: _ })
        | Event::Block(_, _)
        | Event::Ordered(_, _)
        | Event::Prompt { waiting: _ }
        | Event::LeftRunning
        | Event::Interrupted
        | Event::ChecksSkipped(_)
        | Event::ProxySet(ProxySetting { variable: _, server: _, has_credentials: _ })
        | Event::Trusts(TrustStore { certificates: _, variable: _ })
        | Event::FilesHeld(_)
        | Event::AtFailure(_)
        | Event::Compared(_)
        | Event::Limits(os::cgroup::Limits { memory: _, machine_memory: _, cpus: _ })
        | Event::Sample(Sample { cpu: _, rss: _, shared: _, throttled: _ })
        | Event::OomKills { count: _ }
        | Event::Spawned { pid: _ }
        | Event::Handshake { protocol: _, tls: _ }
        | Event::StoodIn { protocol: _, tls: _, saved: _ }
        | Event::Cached { call: _, saved: _ }
        | Event::SchemaTrimmed { types: _ }
        | Event::SchemaFromOutside
        | Event::FaultInjected { rule: _, into: _ }
        | Event::ProviderExited(ProviderExit { exit: _, cpu: _, peak_rss_bytes: _, killed_because: _ })
        | Event::Lost { events: _, reason: _ }
        | Event::Ended { exit: _ } => {}
    }
}

/// For text that may quote a value or a folder.
fn prose(text: &mut String, stand_ins: &mut StandIns) {
    *text = stand_ins.clear(&without_folders(text));
}

fn run_start(start: &mut RunStart) {
    let RunStart {
        command,
        directory,
        watched,
        connect_to,
        tunnelled,
        tfshim_version: _,
        platform: _,
        trace_id: _,
        parent_span_id: _,
        direct: _,
        faults: _,
        seed: _,
        intercepts_api: _,
        raises_provider_log: _,
        is_fast: _,
        thresholds: Thresholds { long_call: _, slow_start: _ },
        recorded: _,
        replay_of: _,
    } = start;
    *command = without_paths(command);
    *directory = "(withheld)".into();
    *watched = None;
    connect_to.clear();
    tunnelled.clear();
}

fn command_start(start: &mut CommandStart, stand_ins: &mut StandIns) {
    let CommandStart {
        line,
        directory,
        environment,
        workspace,
        program: _,
        subcommand: _,
        parallelism: _,
        remote_backend: _,
        starts_providers: _,
    } = start;
    environment.clear();
    *workspace = None;
    *line = without_paths(line);
    *directory = stand_ins.of(directory.as_bytes());
}

fn launch_start(start: &mut LaunchStart) {
    let LaunchStart { binary, command: _, provider: _, version: _, binary_bytes: _, shim_pid: _ } = start;
    if let Some(path) = binary {
        *path = files::name(path.as_ref()).to_owned();
    }
}

fn progress_line(line: &mut ProgressLine, stand_ins: &mut StandIns) {
    let ProgressLine { address, type_name: _, work: _, done: _, id: _, late: _ } = line;
    *address = without_keys(address, stand_ins);
}

fn call_end(end: &mut CallEnd, stand_ins: &mut StandIns) {
    let CallEnd {
        grpc_message,
        diagnostics,
        quoted,
        request,
        response,
        call: _,
        first_byte: _,
        held: _,
        abort: _,
        grpc_status: _,
        refused: _,
        diagnostics_omitted: _,
        result_id: _,
        log: _,
    } = end;
    for text in grpc_message.iter_mut().chain(quoted) {
        prose(text, stand_ins);
    }
    for Diagnostic { summary, detail, severity: _ } in diagnostics {
        prose(summary, stand_ins);
        prose(detail, stand_ins);
    }
    traffic(request);
    traffic(response);
}

/// Peers stay, as hosts do. Its other text is the names of programs, and of functions and files in the provider's source.
fn inspection(inspection: &mut Inspection) {
    let Inspection {
        connections: _,
        connects: _,
        children: _,
        left_behind: _,
        open_files: _,
        runnable: _,
        goroutines: _,
    } = inspection;
}

/// Its text is tokens, and the names of attributes and of variables.
fn check(check: &mut Check) {
    let Check {
        call: _,
        broken: _,
        is_forgiven: _,
        is_absent: _,
        rewritten: _,
        plan: _,
        unknown_arguments: _,
        set_arguments: _,
        large: _,
        stored_state: _,
        server_source: _,
        prior,
        result,
    } = check;
    // Their key lasts, so they would show which values two bundles share.
    (*prior, *result) = (None, None);
}

/// It has only numbers.
fn traffic(traffic: &mut Traffic) {
    let Traffic { messages: _, largest_message: _, bytes: _, frames: _, largest_frame: _, header_bytes: _, stalled: _ } =
        traffic;
}

fn api_start(start: &mut ApiStart, stand_ins: &mut StandIns) {
    let ApiStart {
        path,
        serving: None | Some(Serving { group: _, rpc: _, type_name: _, call: _, received_at: _ }),
        request: _,
        source: _,
        method: _,
        has_tls: _,
        host: _,
        port: _,
        protocol: _,
        connect: _,
        tls: _,
        tunnelled: _,
        is_attempt_to_connect: _,
        operation: _,
        attempt: _,
        declared_bytes: _,
    } = start;
    if let Some(path) = path {
        let segments: Vec<_> = path.split('/').map(|segment| stand_ins.of(segment.as_bytes())).collect();
        *path = segments.join("/");
    }
}

fn api_end(end: &mut ApiEnd, stand_ins: &mut StandIns) {
    let ApiEnd {
        error,
        request: _,
        source: _,
        status: _,
        first_byte: _,
        sent: _,
        received: _,
        abort: _,
        unreached: _,
        pause: _,
        names_throttling: _,
        error_code: _,
        states: _,
        object: _,
        clock_ahead: _,
        page: _,
        paired_by_order: _,
    } = end;
    if let Some(error) = error {
        prose(error, stand_ins);
    }
}

/// A `for_each` key is the key of a free-form map.
fn without_keys(address: &str, stand_ins: &mut StandIns) -> String {
    static KEY: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?s)\["((?:[^"\\]|\\.?)*)"#));
    KEY.replace_all(address, |found: &regex_lite::Captures| format!("[\"{}", stand_ins.of(found[1].as_bytes())))
        .into_owned()
}

/// A command line has its paths quoted as a shell would.
fn without_paths(line: &str) -> String {
    static PATH_OPTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s) -(?:chdir|out)=(?:'[^']*'?|\\.|[^ '])*"));
    PATH_OPTION.replace_all(line, "").into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_line_loses_its_paths_whole() {
        assert_eq!(without_paths(r"tofu -chdir='bob'\''s own app' plan -out=a -json"), "tofu plan -json");
    }

    #[test]
    fn an_address_loses_its_keys_whole() {
        let cleared = without_keys(r#"module.m["SECRET\"]SECRET"].a.b["SECRET"]"#, &mut StandIns::default());
        assert!(!cleared.contains("SECRET") && cleared.contains(r#""].a.b[""#), "{cleared}");
    }
}
