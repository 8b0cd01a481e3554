//! The entry points of the fuzz targets in `fuzz/`: one for each parser of outside input.

use std::hint::black_box;

use protocol::message::{self, Shapes, Side};
use protocol::schema::{Schemas, Shape};
use protocol::{Rpc, msgpack_scan, value};

/// The first byte says how long the pieces are.
fn pieces(input: &[u8]) -> impl Iterator<Item = &[u8]> {
    input.split_first().into_iter().flat_map(|(length, rest)| rest.chunks(usize::from(*length) + 1))
}

pub fn handshake(input: &[u8]) {
    use proxy::provider::handshake::Handshake;
    if let Some(read) = Handshake::parse(&String::from_utf8_lossy(input)) {
        assert_eq!(Handshake::parse(&read.to_string()).map(|again| again.protocol), Some(read.protocol));
    }
}

pub fn frames(input: &[u8]) {
    let mut parser = proxy::relay::frames::FrameParser::new(false);
    let wire = proxy::relay::Wire::new(journal::event::Party::Provider, true);
    pieces(input).for_each(|piece| parser.feed(piece, |frame| wire.received(frame)));
}

pub fn grpc(input: &[u8]) {
    let Some((choice, input)) = input.split_first() else { return };
    let rpc = Rpc::KNOWN[usize::from(choice / 2) % Rpc::KNOWN.len()];
    let (request, response) = rpc.fields();
    let (fields, side) = if choice % 2 == 0 { (request, Side::Request) } else { (response, Side::Response) };
    let mut messages = protocol::summary::MessageReader::new(fields);
    pieces(input).for_each(|piece| messages.feed(piece));
    let body = input.get(1..).unwrap_or_default();
    black_box((
        message::parts(rpc, side, body, &Shapes::default()),
        msgpack_scan::cut_attribute(body),
        Schemas::read(body, 6).of(Rpc::ConfigureProvider, ""),
    ));
}

pub fn msgpack(input: &[u8]) {
    black_box(msgpack_scan::id_of(input));
    if let Some(decoded) = value::decode(input) {
        value::leaves(&decoded, &Shape::Dynamic, true).iter().for_each(|leaf| drop(leaf.show(true, 9)));
        black_box(value::differences([&decoded, &decoded], &Shape::Dynamic, value::Unknowns::MatchAnything));
    }
}

pub fn cli_config(input: &[u8]) {
    use terraform::hcl1::{parse, render};
    if let Ok(items) = parse(&os::files::decode_text(input)) {
        assert_eq!(parse(&render(&items)).map(|again| again.len()), Ok(items.len()));
    }
}

pub fn stderr(input: &[u8]) {
    let mut scanner = proxy::provider::stderr::Scanner::default();
    pieces(input).for_each(|piece| scanner.feed(piece, drop));
    if let Some(crash) = scanner.finish().crash {
        black_box(analysis::findings::stack::frames(&crash));
    }
}

pub fn progress(input: &[u8]) {
    let mut reader = terraform::progress::Reader::default();
    pieces(input).for_each(|piece| reader.feed(piece, drop));
}

pub fn cli_log(input: &[u8]) {
    let mut reader = terraform::cli_log::LogReader::starting_at(Default::default());
    pieces(input).for_each(|piece| reader.feed(piece, |fact| drop(black_box(fact))));
    black_box(terraform::resource::block_of(&String::from_utf8_lossy(input)));
}

pub fn fault_rule(input: &[u8]) {
    black_box(journal::fault_rule::Rule::parse(&String::from_utf8_lossy(input)).map_err(|error| error.to_string()))
        .ok();
}

/// A bundle's journal is a stranger's, so everything that is made from one is run too.
pub fn journal(input: &[u8]) {
    let run = analysis::model::from_one_journal(pieces(input));
    let findings = analysis::findings::of(&run);
    let outline = analysis::comparison::Outline::of(&run);
    black_box((
        analysis::report::terminal::report(&run, &findings),
        analysis::report::markdown::report(&run, &findings),
        analysis::comparison::compare([&outline, &outline], None).verdict,
    ));
    black_box(analysis::report::html::write(&run, &findings, &mut std::io::sink())).ok();
    black_box(export::files::write_otlp(&run, &mut std::io::sink(), drop)).ok();
}
