//! Whole commands. "Untraced" points `dev_overrides` at the real provider, so neither side pays for Terraform's hashing.

use std::path::Path;
use std::process::{Command, Stdio};

use tfshim_tests::cloud::Cloud;
use tfshim_tests::lab::Lab;
use tfshim_tests::programs::{self, TERRAFORM};
use tfshim_tests::server::{Reply, Server, Speaks};

use super::{Contender, millis, race};

pub fn untraced(lab: &Lab, provider: &str, words: &str) -> Command {
    with_override(lab, provider, lab.plain(words))
}

pub fn with_override(lab: &Lab, provider: &str, mut command: Command) -> Command {
    let overrides =
        format!("dev_overrides {{ \"hashicorp/{provider}\" = {:?} }}", programs::provider(provider).parent().unwrap());
    let config = format!("provider_installation {{\n{overrides}\n{}\n}}", lab.mirror_block());
    command.env("TF_CLI_CONFIG_FILE", lab.write(lab.path("untraced.tfrc"), config));
    command
}

pub fn time(lab: &Lab, mut command: Command) -> f64 {
    let log = std::fs::File::create(lab.path("output")).unwrap();
    command.stdin(Stdio::null()).stderr(log.try_clone().unwrap()).stdout(log);
    millis(|| assert!(command.status().unwrap().success(), "{}", lab.read(lab.path("output"))))
}

fn pets(tfshim: &Path, count: usize, rounds: usize) -> Lab {
    let lab =
        Lab::new(tfshim, TERRAFORM).with(&["random"], &format!("resource \"random_pet\" \"a\" {{ count = {count} }}"));
    let logged = || {
        let mut command = untraced(&lab, "random", "plan");
        command.env("TF_LOG", "trace");
        time(&lab, command)
    };
    let plain = || time(&lab, untraced(&lab, "random", "plan"));
    let traced = || time(&lab, lab.traced("", "plan"));
    let exact = || time(&lab, lab.traced("--exact-addresses", "plan"));
    race(
        &format!("terraform plan, {count} resources"),
        "ms",
        rounds,
        &[("untraced", &plain), ("tfshim run", &traced), ("with --exact-addresses", &exact), ("TF_LOG=trace", &logged)],
    );
    lab
}

pub fn small_and_large(tfshim: &Path) {
    let lab = pets(tfshim, 3, 61);
    let silent = Server::start(Speaks::Plain, |_| Reply::Never);
    let exporting = || {
        let mut command = lab.traced("", "plan");
        command.env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", silent.address));
        time(&lab, command)
    };
    race(
        "The same, traced",
        "ms",
        3,
        &[("no collector", &|| time(&lab, lab.traced("", "plan"))), ("a collector that hangs", &exporting)],
    );
    pets(tfshim, 1000, 11);
}

/// Here many calls of one type are on their way at once.
pub fn alike(tfshim: &Path) {
    let blocks: String = (0..1000).map(|number| format!("resource \"random_pet\" \"a{number}\" {{}}\n")).collect();
    let lab = Lab::new(tfshim, TERRAFORM).with(&["random"], &blocks);
    let plain = || time(&lab, untraced(&lab, "random", "plan"));
    let traced = || time(&lab, lab.traced("", "plan"));
    race("terraform plan, 1000 blocks of one type", "ms", 7, &[("untraced", &plain), ("tfshim run", &traced)]);

    let lab = Lab::new(tfshim, TERRAFORM).with(&["random"], "resource \"random_pet\" \"a\" { count = 300 }");
    let afresh = |command| {
        let _ = std::fs::remove_file(lab.work.join("terraform.tfstate"));
        time(&lab, command)
    };
    let plain = || afresh(untraced(&lab, "random", "apply -auto-approve"));
    let traced = || afresh(lab.traced("", "apply -auto-approve"));
    race("terraform apply, 300 resources", "ms", 7, &[("untraced", &plain), ("tfshim run", &traced)]);

    let plain = || time(&lab, untraced(&lab, "random", "plan"));
    let traced = || time(&lab, lab.traced("", "plan"));
    race("terraform plan, which refreshes them", "ms", 7, &[("untraced", &plain), ("tfshim run", &traced)]);
}

/// With a remote state, since Terraform writes a local one after each resource, and that would hide any other cost.
pub fn protected(tfshim: &Path) {
    let backend = Cloud::start();
    let configuration = backend.backend() + "resource \"random_pet\" \"a\" { count = 1000 }";
    let lab = Lab::new(tfshim, TERRAFORM).with(&["random"], &configuration);
    let afresh = |options, key| {
        backend.contents().state.clear();
        let mut command = lab.traced(options, "apply -auto-approve");
        command.env("TFSHIM_PROTECT_KEY", key);
        time(&lab, command)
    };
    let identity = age::pq::Identity::generate().to_public().to_string();
    let contenders: [Contender; 3] = [
        ("tfshim run", &|| afresh("", "")),
        ("with --protect", &|| afresh("--protect", "")),
        ("and with a key", &|| afresh("--protect", &identity)),
    ];
    race("terraform apply, 1000 resources, http backend", "ms", 9, &contenders);
}

pub fn huge(tfshim: &Path) {
    let lab = Lab::new(tfshim, TERRAFORM).with(&["random"], "resource \"random_pet\" \"a\" { count = 10000 }");
    let plain = || time(&lab, untraced(&lab, "random", "plan"));
    let traced = || time(&lab, lab.traced("", "plan"));
    race("terraform plan, 10000 resources", "ms", 5, &[("untraced", &plain), ("tfshim run", &traced)]);
}

/// Each launch of the provider first writes one line of 100 MB to its stderr.
pub fn long_log_line(tfshim: &Path) {
    let lab = Lab::new(tfshim, TERRAFORM).with(&["random"], "resource \"random_pet\" \"a\" {}");
    let script = format!("head -c 100000000 /dev/zero >&2\necho >&2\nexec {}", programs::provider("random").display());
    let provider = lab.script(lab.path("noisy/terraform-provider-random"), &script);
    let overrides = format!("dev_overrides {{ \"hashicorp/random\" = {:?} }}", provider.parent().unwrap());
    lab.write(lab.path("home/.terraformrc"), format!("provider_installation {{\n{overrides}\n}}"));
    let plain = || time(&lab, lab.plain("plan"));
    let traced = || time(&lab, lab.traced("", "plan"));
    race("terraform plan, with a log line of 100 MB", "ms", 7, &[("untraced", &plain), ("tfshim run", &traced)]);
}
