//! What reading the CLI's log costs in memory, and how good the estimate is that rests on it.

use std::os::unix::fs::MetadataExt as _;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use tfshim_tests::lab::Lab;
use tfshim_tests::list;
use tfshim_tests::process::Run as _;
use tfshim_tests::programs::TERRAFORM;

use super::mebibytes;

/// The same resource, with more and more locals: they make the log grow, and make no calls.
pub fn memory(tfshim: &Path) {
    println!("\nThe CLI's log: written, most held at once, and the peak resident size of `tfshim run`");
    for modules in [10, 100, 400] {
        let lab = Lab::new(tfshim, TERRAFORM);
        let locals: String = (0..300).map(|number| format!("l{number} = {number}\n")).collect();
        lab.write("m/main.tf", format!("locals {{\n{locals}}}"));
        let root =
            format!("resource \"random_pet\" \"a\" {{}}\nmodule \"m\" {{\n source = \"./m\"\n count = {modules}\n}}");
        let lab = lab.with(&["random"], &root);

        let mut run = lab.traced("--quiet", "plan").stdout(Stdio::null()).spawn().unwrap();
        let mut peaks = [0; 3];
        while run.try_wait().unwrap().is_none() {
            for (peak, now) in peaks.iter_mut().zip(sizes(run.id()).unwrap_or_default()) {
                *peak = now.max(*peak);
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        let [written, held, resident] = peaks.map(mebibytes);
        println!("  {written:>12}{held:>12}{resident:>12}");
    }
}

fn sizes(pid: u32) -> Option<[u64; 3]> {
    let mut descriptors = std::fs::read_dir(format!("/proc/{pid}/fd")).ok()?.flatten().map(|entry| entry.path());
    let log =
        descriptors.find(|path| path.read_link().is_ok_and(|file| file.starts_with("/memfd:tfshim (deleted)")))?;
    let log = log.metadata().ok()?;
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kibibytes: u64 = status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()?;
    Some([log.len(), log.blocks() * 512, kibibytes * 1024])
}

fn sleeps(name: &str, count: usize, seconds: &str, after: &str) -> String {
    format!(
        "resource \"time_sleep\" \"{name}\" {{\n count = {count}\n create_duration = \"${{{seconds}}}s\"\n depends_on = [{after}]\n}}\n"
    )
}

pub fn estimates(tfshim: &Path) {
    let layers =
        sleeps("a", 25, "1", "") + &sleeps("b", 1, "2", "time_sleep.a") + &sleeps("c", 30, "1.5", "time_sleep.b");
    let shapes = [
        ("60 alike", sleeps("a", 60, "2", "")),
        ("60 of 0.5 to 3.5 s", sleeps("a", 60, "0.5 + count.index % 4", "")),
        ("three layers", layers),
        ("300 that wait for nothing", "resource \"time_static\" \"a\" { count = 300 }".to_owned()),
    ];
    println!("\nAn apply at a higher -parallelism than 10 (ms; estimated, measured untraced, and their ratio)");
    for (name, configuration) in shapes {
        let lab = Lab::new(tfshim, TERRAFORM).with(&["time"], &configuration);
        lab.apply("").exits(0);
        let report = lab.report();
        let estimates = list(&report["commands"][0]["parallelism_estimates"]);
        let mut expected: Vec<_> =
            estimates.iter().map(|it| (it["parallelism"].as_u64(), &it["duration_ms"])).collect();
        if expected.is_empty() {
            expected.push((Some(40), &report["commands"][0]["duration_ms"]));
        }
        for (slots, estimate) in expected {
            let slots = slots.unwrap();
            let estimate = estimate.as_f64().unwrap();
            std::fs::remove_file(lab.work.join("terraform.tfstate")).unwrap();
            let measured = super::millis(|| drop(lab.plain(&format!("apply -auto-approve -parallelism={slots}")).ok()));
            println!("  {name:28}{slots:>4}{estimate:>9.0}{measured:>9.0}{:>9.3}", estimate / measured);
        }
    }
}
