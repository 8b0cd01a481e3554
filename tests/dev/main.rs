//! What `make demo`, `make jaeger` and `make bench` run. It uses the `tfshim` that was built beside it.

mod bench;
mod demo;

use std::process::ExitCode;

fn main() -> ExitCode {
    let tfshim = std::env::current_exe().unwrap().with_file_name("tfshim");
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.first().map(String::as_str) {
        Some("demo") => demo::show(&tfshim),
        Some("jaeger") => demo::in_jaeger(&tfshim),
        Some("bench") => bench::run(&tfshim, &arguments[1..]),
        _ => {
            eprintln!("usage: tfshim-dev demo | jaeger | bench [PART]...");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}
