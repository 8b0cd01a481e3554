//! On generated configurations, a traced run cannot be told from an untraced one.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use tfshim_tests::files_under;
use tfshim_tests::lab::Lab;
use tfshim_tests::process::Run as _;
use tfshim_tests::programs::{Cli, TERRAFORM, TOFU};

use crate::{lab_for, rounds};

/// What may differ in a provider's environment. The first two set up its connection. The others lower its log to the
/// one part that tfshim reads, whose level is the one that it has untraced.
const MAY_DIFFER: [&str; 4] =
    ["PLUGIN_CLIENT_CERT=", "PLUGIN_UNIX_SOCKET_DIR=", "TF_LOG_SDK=off", "TF_LOG_SDK_PROTO=trace"];

/// `NAME` is the block's, `COUNT` its number of instances, and `INPUT` a value from an earlier block.
const BLOCKS: [(&str, &str); 8] = [
    (
        "resource \"random_integer\" \"NAME\" {\ncount = COUNT\nmin = 1\nmax = 99999\nseed = \"s${INPUT}${count.index}\"\n}",
        "random_integer.NAME[0].result",
    ),
    (
        "resource \"local_file\" \"NAME\" {\ncount = COUNT\nfilename = \"out/é NAME ${count.index}\"\ncontent = INPUT\n}",
        "local_file.NAME[0].id",
    ),
    (
        "resource \"local_sensitive_file\" \"NAME\" {\nfilename = \"out/NAME\"\ncontent = sensitive(INPUT)\n}",
        "local_sensitive_file.NAME.id",
    ),
    (
        "resource \"time_static\" \"NAME\" {\nrfc3339 = \"2026-01-02T03:04:05Z\"\ntriggers = { a = INPUT }\nlifecycle { create_before_destroy = true }\n}",
        "time_static.NAME.unix",
    ),
    (
        "resource \"local_file\" \"NAME\" {\nfilename = \"out/NAME\"\ncontent = INPUT\nprovisioner \"local-exec\" { command = \"echo ${self.id} | tee NAME.txt\" }\n}",
        "local_file.NAME.id",
    ),
    (
        "data \"local_file\" \"NAME\" {\nfilename = \"fixed.txt\"\nlifecycle {\npostcondition {\ncondition = self.id != INPUT\nerror_message = \"Same.\"\n}\n}\n}",
        "data.local_file.NAME.id",
    ),
    ("check \"NAME\" {\nassert {\ncondition = INPUT == \"never\"\nerror_message = \"A warning.\"\n}\n}", "\"NAME\""),
    (
        "resource \"local_file\" \"NAME\" {\nfilename = var.round == 2 ? \"/dev/null/a\" : \"out/NAME\"\ncontent = INPUT\n}",
        "\"NAME\"",
    ),
];

/// The provider's program shows which variables the provider has.
const HEAD: &str = r#"
    variable "round" { type = number }
    data "external" "environment" { program = ["sh", "-c", "cat /proc/$PPID/environ > ../environment; echo {}"] }
"#;

fn configuration(random: &mut fastrand::Rng) -> String {
    let mut text = HEAD.to_owned();
    let mut values = vec!["var.round".to_owned()];
    for name in (0..random.usize(4..9)).map(|number| format!("b{number}")) {
        let (block, value) = random.choice(BLOCKS).unwrap();
        let input = format!("tostring({})", random.choice(&values).unwrap());
        text += &block.replace("NAME", &name).replace("INPUT", &input).replace("COUNT", &random.u8(1..5).to_string());
        text += "\n";
        values.push(value.replace("NAME", &name));
    }
    text + &format!("output \"last\" {{\nvalue = {}\nsensitive = true\n}}\n", values.last().unwrap())
}

fn commands(random: &mut fastrand::Rng) -> Vec<String> {
    let mut options = || {
        let format = random.choice(["", "-no-color", "-json", "-compact-warnings"]).unwrap();
        format!("{format} -parallelism={}", random.choice([1, 10, 200]).unwrap())
    };
    vec![
        format!("plan -detailed-exitcode -out=../saved -var round=1 {}", options()),
        format!("apply {} ../saved", options()),
        format!("apply -auto-approve -var round=2 {}", options()),
        format!("destroy -auto-approve -var round=1 {}", options()),
    ]
}

/// All that a user or a provider can see of one command: each line with its place, and how often it is there.
/// The order is left out, because resources that do not depend on each other come in any.
fn observe(lab: &Lab, mut command: Command) -> BTreeMap<(String, String), usize> {
    let ran = command.run();
    lab.assert_nothing_is_left();
    let varying = r#"\x1b\[0m|deposed object \w+|"deposed": "\w+"|after \d+s|"@timestamp":"[^"]*"|"elapsed_seconds":\d+|"lineage": ?"[^"]*"|"serial": ?\d+|/tmp/lab\w+"#;
    let varying = regex_lite::Regex::new(varying).unwrap();
    // The CLI lists its protocols in no fixed order.
    let environment = lab.read(lab.path("environment")).replace("=6,5", "=5,6");
    let environment = environment.split('\0').filter(|entry| !MAY_DIFFER.iter().any(|start| entry.starts_with(start)));
    let mut places = vec![
        ("status".to_owned(), format!("{:?}", ran.status.code())),
        ("stdout".to_owned(), ran.stdout),
        ("stderr".to_owned(), ran.stderr),
        ("the provider's environment".to_owned(), environment.collect::<Vec<_>>().join("\n")),
    ];
    for (path, content) in [files_under(&lab.work), files_under(&lab.path("home"))].concat() {
        let name = path.strip_prefix(lab.path("")).unwrap().display().to_string();
        let text = match serde_json::from_slice::<serde_json::Value>(&content) {
            Ok(state) => format!("{state:#}").replace(",\n", "\n"),
            Err(_) if name.contains(".terraform/providers") => content.len().to_string(),
            Err(_) => String::from_utf8_lossy(&content).into_owned(),
        };
        places.push((name, text));
    }
    let mut seen = BTreeMap::new();
    for (place, text) in places {
        for line in varying.replace_all(&text, "").split('\n') {
            *seen.entry((place.clone(), line.to_owned())).or_default() += 1;
        }
    }
    seen
}

fn assert_no_difference(cli: Cli, seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let configuration = configuration(&mut random);
    let [plain, traced] = [(); 2].map(|()| lab_for(cli).with(&["random", "local", "time", "external"], &configuration));
    [&plain, &traced].iter().for_each(|lab| drop(lab.write("fixed.txt", "fixed")));
    for (step, words) in commands(&mut random).iter().enumerate() {
        let expected = observe(&plain, plain.plain(words));
        let seen = observe(&traced, traced.traced("--quiet", words));
        let case = format!("seed {seed}, {} {words}\n{configuration}", cli.program);
        let status = ("status".to_owned(), format!("Some({})", if step == 0 { 2 } else { 0 }));
        assert!(step > 1 || expected.contains_key(&status), "{case}\n{expected:#?}");
        let [seen, expected] = [seen, expected].map(BTreeSet::from_iter);
        assert!(seen == expected, "{:#?}\n{case}", Vec::from_iter(seen.symmetric_difference(&expected)));
        assert!(!traced.report().launches().is_empty(), "{case}");
    }
}

#[test]
fn a_traced_run_cannot_be_told_from_an_untraced_one() {
    assert_no_difference(TERRAFORM, 0);
    assert_no_difference(TOFU, 1);
}

#[test]
#[ignore = "heavy"]
fn nor_can_it_on_more_configurations() {
    for seed in 2..2 + rounds(12) {
        assert_no_difference(if seed % 2 == 0 { TERRAFORM } else { TOFU }, seed);
    }
}
