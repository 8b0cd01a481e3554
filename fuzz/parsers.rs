//! One binary for all the parsers, so that it is built once. `PARSER` names the one to fuzz.
#![no_main]

use std::sync::LazyLock;

use tfshim::fuzzing;

static PARSER: LazyLock<fn(&[u8])> = LazyLock::new(|| match std::env::var("PARSER").as_deref() {
    Ok("handshake") => fuzzing::handshake,
    Ok("frames") => fuzzing::frames,
    Ok("grpc") => fuzzing::grpc,
    Ok("msgpack") => fuzzing::msgpack,
    Ok("cli_config") => fuzzing::cli_config,
    Ok("stderr") => fuzzing::stderr,
    Ok("progress") => fuzzing::progress,
    Ok("cli_log") => fuzzing::cli_log,
    Ok("fault_rule") => fuzzing::fault_rule,
    Ok("journal") => fuzzing::journal,
    other => panic!("PARSER is {other:?}; the Makefile lists the parsers"),
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| PARSER(input));
