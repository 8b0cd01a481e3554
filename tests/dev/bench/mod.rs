//! Ratios between contenders that take turns within one run.

mod cli_log;
mod plans;
mod relay;
mod reports;

use std::path::Path;
use std::time::Instant;

type Part = fn(&Path);

const PARTS: [(&str, Part); 11] = [
    ("calls", relay::calls),
    ("large", relay::large_messages),
    ("memory", relay::memory),
    ("plan", plans::small_and_large),
    ("turns", plans::turns),
    ("log", cli_log::memory),
    ("estimate", cli_log::estimates),
    ("huge", plans::huge),
    ("stderr", plans::long_log_line),
    ("aws", plans::aws),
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

/// After a round of warm-up, prints each median with its range, and its ratio to the first contender.
///
/// The ratio is the median of those within each round, so a machine that slows down for a while affects both sides.
fn race(title: &str, unit: &str, rounds: usize, contenders: &[Contender]) {
    println!("\n{title} ({unit}; median, range and ratio over {rounds} rounds)");
    let mut results = vec![Vec::new(); contenders.len()];
    for round in 0..=rounds {
        for turn in (0..contenders.len()).map(|turn| (turn + round) % contenders.len()) {
            let result = contenders[turn].1();
            results[turn].extend((round > 0).then_some(result));
        }
    }
    let sorted = |mut figures: Vec<f64>| {
        figures.sort_by(f64::total_cmp);
        figures
    };
    for ((name, _), own) in contenders.iter().zip(&results) {
        let ratios = sorted(own.iter().zip(&results[0]).map(|(own, first)| own / first).collect());
        let own = sorted(own.clone());
        let range = format!("{:.0} to {:.0}", own[0], own[rounds - 1]);
        println!("  {name:24}{:>9.0}{range:>20}{:>9.3}", own[rounds / 2], ratios[rounds / 2]);
    }
}

fn millis(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64() * 1e3
}

fn mebibytes(bytes: u64) -> String {
    format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20))
}
