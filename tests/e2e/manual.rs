//! The manual says what the product does. `make manual` writes the generated parts anew.

use std::fmt::Write as _;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use regex_lite::Regex;
use tfshim_tests::cloud::Cloud;
use tfshim_tests::lab::Lab;
use tfshim_tests::process::Run as _;
use tfshim_tests::server::{Reply, Seen, Server, Speaks};
use tfshim_tests::{files_under, programs, repository, scenarios};

use crate::{lab, sleeper};

const GENERATED: &str = "<!-- `make manual` writes the rest of this page. -->\n";

fn read(page: &str) -> String {
    std::fs::read_to_string(repository().join(page)).unwrap()
}

fn texts_under(folder: &str, extension: &str) -> Vec<(PathBuf, String)> {
    let files = files_under(&repository().join(folder)).into_iter();
    let files = files.filter(|(path, _)| path.extension().is_some_and(|found| found == extension));
    files.map(|(path, content)| (path, String::from_utf8(content).unwrap())).collect()
}

#[track_caller]
fn assert_generated(page: &str, wanted: &str) {
    let text = read(page);
    let (start, generated) = text.split_once(GENERATED).unwrap();
    if std::env::var_os("WRITE_MANUAL").is_some() {
        return std::fs::write(repository().join(page), [start, GENERATED, wanted].concat()).unwrap();
    }
    assert!(generated == wanted, "{page} is stale; run `make manual`");
}

fn cell(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ").replace('|', "\\|")
}

fn describe_argument(argument: &clap::Arg) -> String {
    let choices: Vec<_> = argument.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect();
    let mut name = argument.to_string();
    if let Some(short) = argument.get_short() {
        name = format!("-{short}, {name}");
    }
    let mut help = argument.get_help().map(|help| format!("{help}.")).unwrap_or_default();
    if argument.get_action().takes_values() && !choices.is_empty() {
        write!(help, " It is one of `{}`.", choices.join("`, `")).unwrap();
    }
    for default in argument.get_default_values().iter().filter(|_| argument.get_action().takes_values()) {
        write!(help, " The default is `{}`.", default.display()).unwrap();
    }
    for alias in argument.get_visible_aliases().unwrap_or_default() {
        write!(help, " It is also named `--{alias}`.").unwrap();
    }
    format!("| `{}` | {} |\n", cell(&name), cell(&help))
}

#[test]
fn the_reference_has_the_commands_as_they_are_declared() {
    let mut tfshim = tfshim::command_line();
    tfshim.build();
    let mut page = String::new();
    for command in tfshim.get_subcommands_mut().filter(|command| command.get_name() != "help") {
        let usage = command.render_usage().to_string().replace("Usage: ", "").replace("\n       ", "\n");
        write!(page, "\n## `{}`\n\n{}.\n\n```\n{usage}\n```\n", command.get_name(), command.get_about().unwrap())
            .unwrap();
        let own = command.get_arguments().filter(|argument| !argument.is_global_set() && argument.get_id() != "help");
        let rows: String = own.map(describe_argument).collect();
        if !rows.is_empty() {
            write!(page, "\n| Argument | Meaning |\n|---|---|\n{rows}").unwrap();
        }
    }
    assert_generated("docs/reference/commands.md", &page);
}

#[test]
fn the_reference_has_the_findings_as_their_rules_describe_them() {
    let sources = texts_under("shim/analysis/src/findings", "rs");
    let mut rules = analysis::findings::rules();
    rules.sort_by_key(|rule| rule.name);
    let mut table = "\n| Kind | At worst | You see | What it means |\n|---|---|---|---|\n".to_owned();
    for rule in rules {
        let (path, source) =
            sources.iter().find(|(_, source)| source.contains(&format!("name: {:?}", rule.name))).unwrap();
        let comment = source.lines().map_while(|line| line.strip_prefix("//! ")).collect::<Vec<_>>().join(" ");
        let (meaning, symptom) = comment
            .split_once("You see: ")
            .unwrap_or_else(|| panic!("the comment at the top of {} needs a line `You see: …`", path.display()));
        let symptom = symptom.trim_end_matches('.');
        writeln!(table, "| `{}` | {} | {} | {} |", rule.name, rule.severity.key(), cell(symptom), cell(meaning))
            .unwrap();
    }
    assert_generated("docs/reference/findings.md", &table);
}

#[test]
fn the_guide_is_short() {
    let words: usize = texts_under("docs/guide", "md").iter().map(|(_, text)| text.split_whitespace().count()).sum();
    assert!((1..=7000).contains(&words), "the guide has {words} words");
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    let anchor = |heading: &str| {
        heading.trim().to_lowercase().replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    let mut pages = texts_under("docs", "md");
    pages.extend(["README.md", "CHANGELOG.md"].map(|page| (repository().join(page), read(page))));
    let mut broken = Vec::new();
    for (path, text) in &pages {
        for found in link.captures_iter(text) {
            let target = if found[1].is_empty() { path.clone() } else { path.with_file_name(&found[1]) };
            let content = std::fs::read_to_string(&target).unwrap_or_default();
            let mut anchors =
                content.lines().filter_map(|line| Some(anchor(line.strip_prefix('#')?.trim_matches('#'))));
            if !target.exists() || found.get(2).is_some_and(|wanted| !anchors.any(|one| one == wanted.as_str())) {
                broken.push(format!("{}: {}", path.display(), &found[0]));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

/// With no colour, no line breaks, and `#` for each figure and id, which differ from run to run.
fn gist(output: &str) -> String {
    let figure = Regex::new(r"\b[0-9a-f]{12}\b|\d[\d.,]*( (ms|s|B|KiB|MiB|GiB)\b)?").unwrap();
    let words = anstream::adapter::strip_str(output).to_string().split_whitespace().collect::<Vec<_>>().join(" ");
    figure.replace_all(&words, "#").into_owned()
}

/// Runs each command of the page's `console` blocks. It must print what is shown, where `...` stands for any lines.
fn follow(page: &str, lab: &Lab) {
    let text = read(page);
    let blocks: Vec<_> = text.split("```console").skip(1).map(|block| block.split("```").next().unwrap()).collect();
    let mut wrong = String::new();
    for example in blocks.iter().flat_map(|block| block.split("\n$ ").skip(1)) {
        let (command, shown) = example.split_once('\n').unwrap_or((example, ""));
        let printed = lab.command("sh").arg("-c").arg(format!("exec 2>&1; {command}")).run().stdout;
        let mut rest = gist(&printed);
        for piece in shown.split("  ...\n").map(|piece| gist(piece.trim_end_matches("  ..."))) {
            match rest.find(&piece) {
                Some(at) => drop(rest.drain(..at + piece.len())),
                None => writeln!(wrong, "`{command}` does not print\n{piece}\nbut\n{printed}").unwrap(),
            }
        }
    }
    assert!(!blocks.is_empty() && wrong.is_empty(), "{page}:\n{wrong}");
}

#[test]
fn a_first_trace_goes_as_shown() {
    follow("docs/guide/first-trace.md", &sleeper("2s"));
}

#[test]
fn a_stuck_run_goes_as_shown() {
    let api = Server::start(Speaks::Plain, |_| Reply::Never);
    let block =
        format!("data \"http\" \"status\" {{\n url = \"http://{}\"\n request_timeout_ms = 6000\n}}", api.address);
    follow("docs/guide/stuck-run.md", &lab().with(&["http"], &block));
}

#[test]
fn a_failed_run_goes_as_shown() {
    let lab = lab().with(&["tls@2.0.1"], crate::findings::BAD_KEY);
    follow("README.md", &lab);
    follow("docs/guide/failed-run.md", &lab);
}

#[test]
#[ignore = "heavy"]
fn a_recovery_goes_as_shown() {
    let backend = Cloud::start();
    let configuration = backend.backend_with_no_lock() + include_str!("../scenarios/killed.tf");
    follow("docs/guide/killed-run.md", &lab().with(&["random", "time"], &configuration));
}

#[test]
fn a_job_in_ci_goes_as_shown() {
    let quick = sleeper("10ms");
    quick.apply("").exits(0);
    let lab = sleeper("3s");
    quick.tfshim("report -o").arg(lab.work.join("baseline.json")).ok();
    follow("docs/guide/ci.md", &lab);
}

#[test]
fn a_reproduction_goes_as_shown() {
    let answer = |seen: &Seen| if seen.body.len() > 16384 { Reply::Reset } else { Reply::With(200, "{}".into()) };
    let api = Server::start(Speaks::Http2, answer);
    let uploads = scenarios::uploads(&[("small", 7_680), ("large", 18_432)]).replace("?key=CANARY", "");
    let mut lab = lab().with(&["http"], &uploads);
    let route = lab.use_api(&api).replace("--connect-to ", "");
    lab.set("TFSHIM_CONNECT_TO", route);
    symlink(programs::provider("http"), lab.work.join("terraform-provider-http")).unwrap();
    follow("docs/guide/reproducing.md", &lab);
}
