//! How reading a run grows with its size.

use std::cell::RefCell;
use std::path::Path;
use std::process::Stdio;

use tfshim_tests::browser::Browser;
use tfshim_tests::lab::Lab;
use tfshim_tests::process::Run as _;
use tfshim_tests::programs::{self, TERRAFORM};
use tfshim_tests::synthetic;

use super::{mebibytes, millis, race};

pub fn run(tfshim: &Path) {
    let lab = Lab::new(tfshim, TERRAFORM);
    synthetic::store_run(&lab, "small", 10_000);
    synthetic::store_run(&lab, "large", 100_000);
    for words in [
        "report RUN",
        "report RUN --format json",
        "report RUN --format html",
        "diff RUN RUN",
        "export RUN --format otlp-json",
    ] {
        let time = |run| {
            millis(|| {
                assert!(
                    lab.tfshim(&words.replace("RUN", run))
                        .stdout(Stdio::null())
                        .stderr(Stdio::null())
                        .status()
                        .unwrap()
                        .success()
                )
            })
        };
        race(
            &format!("tfshim {words}"),
            "ms",
            3,
            &[("10,000 calls", &|| time("small")), ("100,000 calls", &|| time("large"))],
        );
        let mut measured = lab.command(programs::system("time"));
        measured
            .args(["-f%M", "-omemory", "tfshim"])
            .args(words.replace("RUN", "large").split(' '))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .status()
            .unwrap();
        println!("  peak memory at 100,000: {}", mebibytes(lab.read("memory").trim().parse::<u64>().unwrap() * 1024));
    }

    let page = |run| {
        let file = lab.work.join(format!("{run}.html"));
        lab.tfshim(&format!("report {run} -o")).arg(&file).ok();
        file
    };
    let [small, large] = ["small", "large"].map(page);
    let browser = RefCell::new(Browser::start());
    let opening = |page: &Path| millis(|| browser.borrow_mut().open(page));
    race(
        "Opening the page, until all is drawn",
        "wall ms",
        5,
        &[("10,000 calls", &|| opening(&small)), ("100,000 calls", &|| opening(&large))],
    );
    let mut browser = Browser::start();
    let opening = millis(|| browser.open(&large));
    let zooms = ["in", "in", "in", "in", "out", "out", "out", "out"]
        .map(|way| format!("document.getElementById('zoom-{way}').click()"));
    let zooming = millis(|| zooms.iter().for_each(|click| drop(browser.run(click))));
    println!(
        "\nThe page of 100,000 calls in a new Chromium: opens in {opening:.0} ms, and takes {:.0} ms for each step of zoom",
        zooming / zooms.len() as f64
    );
}
