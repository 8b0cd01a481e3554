//! The journal of a run with any number of calls, ten at a time, without the hours that making them would take.

use std::fmt::Write as _;

use serde_json::{Value, json};

use crate::lab::Lab;

pub fn store_run(lab: &Lab, id: &str, calls: u64) {
    let [mut run, mut command, mut launch] = [(); 3].map(|()| "{\"format\":1}\n".to_owned());
    let add = |journal: &mut String, at: u64, event: Value| {
        writeln!(journal, "{}", json!({ "at": 1_800_000_000_000_000 + at, "event": event })).unwrap()
    };
    add(&mut run, 0, json!({ "run_started": { "command": "terraform plan", "direct": true } }));
    add(
        &mut command,
        0,
        json!({ "command_started": { "program": "terraform", "subcommand": "plan", "parallelism": 10 } }),
    );
    add(&mut launch, 0, json!({ "launch_started": { "command": 1, "provider": "registry.test/acme/demo" } }));
    add(&mut launch, 900, json!({ "handshake": { "protocol": 6, "tls": true } }));
    for call in 1..=calls {
        let at = call * 1000;
        let type_name = format!("demo_kind{}", call / 2 % 20);
        let id = format!("{:016x}", call / 2);
        let rpc = if call % 2 == 0 { "ReadResource" } else { "PlanResourceChange" };
        if call % 2 == 0 {
            add(
                &mut command,
                at,
                json!({ "progress": { "address": format!("{type_name}.all[{call}]"), "type": type_name, "work": "refresh", "id": id } }),
            );
        }
        let traffic = json!({ "messages": 1, "bytes": 200 + call * 7919 % 9000, "frames": 1, "largest_frame": 9200, "largest_message": 9195, "header_bytes": 9 });
        add(
            &mut launch,
            at,
            json!({ "call_started": { "call": call, "method": format!("/tfplugin6.Provider/{rpc}") } }),
        );
        add(&mut launch, at, json!({ "call_described": { "call": call, "subject": { "type": type_name, "id": id } } }));
        let end = json!({ "call": call, "first_byte": 400, "request": traffic, "response": traffic, "grpc_status": 0 });
        add(&mut launch, at + 500 + call * 104_729 % 9000, json!({ "call_ended": end }));
    }
    for (name, mut journal) in [("run", run), ("command-1", command), ("launch-1", launch)] {
        add(&mut journal, calls * 1000 + 10_000, json!({ "ended": { "exit": { "code": 0 } } }));
        lab.write(lab.path(&format!("store/runs/{id}/{name}.jsonl")), journal);
    }
}
