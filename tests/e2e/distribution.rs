//! Getting tfshim onto a machine. The tests in `before_a_release` build for a quarter of an hour, so only `make test-release` runs them.

use std::path::{Path, PathBuf};
use std::process::Command;

use tfshim_tests::lab::Lab;
use tfshim_tests::process::Run as _;
use tfshim_tests::programs::{self, TERRAFORM, succeed};
use tfshim_tests::{files_under, repository};

use crate::{PET, pet};

fn assert_traces_an_apply(binary: &Path) {
    let lab = Lab::new(binary, TERRAFORM).with(&["random"], PET);
    lab.apply("").exits(0).says("tfshim: 4 launches");
    lab.report().healthy();
}

/// Gives the binary in the archive, which must be static.
fn unpack_dist(processor: &str, profile: &str, folder: &Path) -> PathBuf {
    let dist = folder.join("dist");
    let settings =
        [format!("PROCESSORS={processor}"), format!("PROFILE={profile}"), format!("DIST={}", dist.display())];
    succeed(Command::new("make").arg("dist").args(settings).current_dir(repository()));
    let (archive, _) = files_under(&dist).remove(0);
    succeed(Command::new("tar").arg("-xf").arg(archive).arg("--strip-components=1").current_dir(folder));

    let binary = folder.join("tfshim");
    let headers = Command::new(programs::system("readelf")).arg("--program-headers").arg(&binary).ok();
    headers.says("LOAD").never_says("INTERP");
    binary
}

fn assert_cargo_installs(source: &[&str]) {
    // The one target folder, so that the dependencies are built once.
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    let root = tempfile::tempdir().unwrap();
    let mut install = Command::new(env!("CARGO"));
    install.args(["install", "--locked", "--debug", "--target-dir"]).arg(target).arg("--root").arg(root.path());
    succeed(install.args(source).current_dir(repository()));
    assert_traces_an_apply(&root.path().join("bin/tfshim"));
}

#[test]
#[ignore = "heavy"]
fn cargo_installs_it_from_a_checkout() {
    assert_cargo_installs(&["--path", "shim"]);
}

mod before_a_release {
    use super::*;

    #[test]
    #[ignore = "heavy"]
    fn cargo_installs_it_from_git() {
        assert_cargo_installs(&["--git", &format!("file://{}", repository().display()), "tfshim"]);
    }

    #[test]
    #[ignore = "heavy"]
    fn the_optimised_x86_64_archive_traces_an_apply() {
        let folder = tempfile::tempdir().unwrap();
        assert_traces_an_apply(&unpack_dist("x86_64", "release", folder.path()));
    }
}

/// qemu-user cannot follow a program into one that it starts, so the shim is put in place by a script of its own.
#[test]
#[ignore = "heavy"]
fn the_arm64_archive_relays_an_apply_and_reads_a_bundle_under_qemu() {
    let folder = tempfile::tempdir().unwrap();
    let binary = unpack_dist("aarch64", "dev", folder.path());
    let qemu = programs::system("qemu-aarch64");
    let lab = pet();
    let link = lab.link_by_hand("random");
    std::fs::remove_file(&link).unwrap();
    lab.script(&link, &format!(r#"exec {} -0 "$0" {}"#, qemu.display(), binary.display()));
    // The emulated shim would look for a package for arm64.
    let provider = format!("random={}", programs::provider("random").display());
    lab.plain("apply -auto-approve").env("TFSHIM_PROVIDER", provider).ok().says("1 added");
    let journals = files_under(&lab.path("store/runs"));
    assert!(journals.iter().any(|(_, journal)| String::from_utf8_lossy(journal).contains("ApplyResourceChange")));

    let bundle = repository().join("tests/fixtures/bundle-1.tfshim");
    let emulated = lab.command(&qemu).arg(&binary).arg("report").arg(&bundle).ok();
    assert_eq!(emulated.stdout, lab.tfshim("report").arg(&bundle).ok().stdout);
}
