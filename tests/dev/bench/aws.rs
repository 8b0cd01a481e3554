//! The AWS provider against moto, where `--fast` has most to save.

use std::path::Path;

use tfshim_tests::lab::Lab;
use tfshim_tests::moto::{self, Moto};
use tfshim_tests::process::Run as _;
use tfshim_tests::programs::{self, TERRAFORM};
use tfshim_tests::scripted::{IdleRun, Plugin};

use super::plans::{time, untraced, with_override};
use super::{millis, race};

pub fn plans(tfshim: &Path) {
    let moto = Moto::start();
    let endpoint = format!("http://{}", moto.address);
    let mut lab = Lab::new(tfshim, TERRAFORM).with(&["aws"], &moto::configuration(&endpoint, 10));
    untraced(&lab, "aws", "apply -auto-approve").ok();
    race_plans(&lab, "with an endpoints block");
    lab.set("AWS_ENDPOINT_URL", &endpoint);
    lab.write("main.tf", moto::configuration_with_no_endpoints(10));
    race_plans(&lab, "with none");
    schema_launches(&lab);
}

fn race_plans(lab: &Lab, variant: &str) {
    let plain = || time(lab, untraced(lab, "aws", "plan -out=untraced"));
    let traced = || time(lab, lab.traced("", "plan -out=traced"));
    let cached = || time(lab, lab.traced("--schema-cache", "plan -out=cached"));
    let fast = || time(lab, lab.traced("--fast", "plan -out=fast"));
    race(
        &format!("terraform plan, 10 AWS resources, {variant}"),
        "ms",
        7,
        &[("untraced", &plain), ("tfshim run", &traced), ("with --schema-cache", &cached), ("with --fast", &fast)],
    );
    let changes = |plan| lab.traced("--fast", &format!("show -json {plan}")).ok().json()["resource_changes"].take();
    assert_eq!(changes("untraced"), changes("fast"), "the plans differ");
}

fn schema_launches(lab: &Lab) {
    let idle_run = IdleRun::new(lab, &programs::provider("aws"), "--schema-cache");
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let launches = |program: &Path, count| {
        let fetch = async || {
            let plugin = Plugin::launch(lab.command(program));
            let client = plugin.connect().await;
            assert!(client.unary("/tfplugin5.Provider/GetSchema", b"").await.unwrap().len() > 7_000_000);
            plugin.shut_down(client).await;
        };
        millis(|| (0..count).for_each(|_| runtime.block_on(fetch())))
    };
    launches(&idle_run.link, 1);
    let [direct, cached] = [&programs::provider("aws"), &idle_run.link].map(|program| launches(program, 20));
    println!("\n20 schema-only launches of the AWS provider (one round)");
    println!("  untraced {direct:.0} ms, with --schema-cache {cached:.0} ms, ratio {:.3}", cached / direct);
}

pub fn terragrunt(tfshim: &Path) {
    let moto = Moto::start();
    let mut lab = Lab::new(tfshim, TERRAFORM);
    lab.offer("hashicorp", "aws");
    lab.set("AWS_ENDPOINT_URL", format!("http://{}", moto.address));
    lab.set("TG_TF_PATH", "terraform");
    lab.set("TG_NON_INTERACTIVE", "true");
    std::os::unix::fs::symlink(programs::terragrunt(), lab.path("bin/terragrunt")).unwrap();
    for unit in 0..10 {
        lab.write(format!("unit{unit}/terragrunt.hcl"), format!("inputs = {{ unit = {unit} }}"));
        lab.write(format!("unit{unit}/main.tf"), moto::configuration_with_no_endpoints(10));
    }
    let terragrunt = |words: &str| {
        let mut command = lab.command("terragrunt");
        command.args(words.split(' '));
        command
    };
    terragrunt("run --all init").ok();
    let plain = || time(&lab, with_override(&lab, "aws", terragrunt("run --all plan")));
    let fast = || time(&lab, lab.tfshim("run --fast -- terragrunt run --all plan"));
    race("terragrunt run --all plan, 10 AWS units", "ms", 3, &[("untraced", &plain), ("with --fast", &fast)]);
}
