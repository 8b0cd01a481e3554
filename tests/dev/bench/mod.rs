//! Ratios between contenders that take turns within one run.

mod adverse;
mod aws;
mod cli_log;
mod plans;
mod relay;
mod reports;

use std::path::Path;
use std::time::Instant;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike as _;

type Part = fn(&Path);

const PARTS: [(&str, Part); 15] = [
    ("calls", relay::calls),
    ("large", relay::large_messages),
    ("memory", relay::memory),
    ("plan", plans::small_and_large),
    ("alike", plans::alike),
    ("protect", plans::protected),
    ("adverse", adverse::shapes),
    ("naming", adverse::naming),
    ("log", cli_log::memory),
    ("estimate", cli_log::estimates),
    ("huge", plans::huge),
    ("stderr", plans::long_log_line),
    ("aws", aws::plans),
    ("terragrunt", aws::terragrunt),
    ("reports", reports::run),
];

/// With no names, every part.
pub fn run(tfshim: &Path, names: &[String]) {
    if let Some(unknown) = names.iter().find(|name| PARTS.iter().all(|(part, _)| part != name)) {
        panic!("there is no part {unknown}; there are {:?}", PARTS.map(|(name, _)| name));
    }
    for (_, part) in PARTS.iter().filter(|(name, _)| names.is_empty() || names.iter().any(|wanted| wanted == name)) {
        part(tfshim);
    }
}

type Contender<'a> = (&'a str, &'a dyn Fn() -> f64);

/// What one turn of a contender gave, and the CPU time in milliseconds of all the processes that ended in it.
#[derive(Clone)]
struct Turn {
    figure: f64,
    cpu: f64,
}

/// After a round of warm-up, prints each median with its range, and its ratio to the first contender.
///
/// The ratio is the median of those within each round, so a machine that slows down for a while affects both sides.
fn race(title: &str, unit: &str, rounds: usize, contenders: &[Contender]) {
    println!("\n{title} ({unit}; over {rounds} rounds)");
    let mut results = vec![Vec::new(); contenders.len()];
    for round in 0..=rounds {
        for turn in (0..contenders.len()).map(|turn| (turn + round) % contenders.len()) {
            let cpu_before = cpu_of_children();
            let figure = contenders[turn].1();
            results[turn].extend((round > 0).then(|| Turn { figure, cpu: cpu_of_children() - cpu_before }));
        }
    }
    for ((name, _), own) in contenders.iter().zip(&results) {
        let with_first = || own.iter().zip(&results[0]);
        let [least, median, most] = spread(own.iter().map(|turn| turn.figure));
        print!("  {name:24}{median:>9.0} ({least:.0} to {most:.0})");
        let [least, median, most] = spread(with_first().map(|(own, first)| own.figure / first.figure));
        print!("  ratio {median:.3} ({least:.2} to {most:.2})");
        // Of any other race, the contenders are servers, which do not end.
        if unit == "ms" {
            let [_, cpu, _] = spread(own.iter().map(|turn| turn.cpu));
            let [_, ratio, _] = spread(with_first().map(|(own, first)| own.cpu / first.cpu));
            print!("  CPU {cpu:.0} ms, ratio {ratio:.2}");
        }
        println!();
    }
}

/// The least, the median and the most.
fn spread(figures: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut figures: Vec<_> = figures.collect();
    figures.sort_by(f64::total_cmp);
    [figures[0], figures[figures.len() / 2], figures[figures.len() - 1]]
}

fn cpu_of_children() -> f64 {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap();
    (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e3
}

fn millis(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64() * 1e3
}

fn mebibytes(bytes: u64) -> String {
    format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20))
}
