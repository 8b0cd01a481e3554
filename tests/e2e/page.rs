//! The timeline in real Chromium. With `SCREENSHOTS` set to a folder, each test leaves pictures there.

use nix::sys::signal::Signal;
use serde_json::json;
use tfshim_tests::browser::Browser;
use tfshim_tests::lab::Lab;
use tfshim_tests::moto::{self, Moto};
use tfshim_tests::process::Run as _;
use tfshim_tests::server::{API_HOST, Reply, Server, Speaks};
use tfshim_tests::{list, scenarios, synthetic};

use crate::lab;

fn open(lab: &Lab) -> Browser {
    lab.tfshim("report --format html -o page.html").ok();
    let mut browser = Browser::start();
    browser.open(&lab.work.join("page.html"));
    browser
}

fn picture(browser: &mut Browser, name: &str, width: u32) {
    browser.resize(width, 900);
    assert_eq!(browser.run("document.documentElement.scrollWidth"), width, "the page scrolls sideways");
    assert_eq!(browser.accessibility_problems(), json!([]));
    if let Some(folder) = std::env::var_os("SCREENSHOTS") {
        if width > 900 {
            let height = browser.run("document.body.offsetHeight").as_u64().unwrap();
            browser.resize(width, height.try_into().unwrap());
        }
        browser.screenshot(&std::path::Path::new(&folder).join(format!("{name}.png")));
    }
    assert!(browser.complaints.is_empty(), "{:#?}", browser.complaints);
}

fn search(page: &mut Browser, words: &str) {
    page.run("document.activeElement.blur()");
    page.press("/");
    page.type_text(words);
}

#[track_caller]
fn assert_shows(page: &mut Browser, selector: &str, phrases: &[&str]) {
    let text = page.text(selector);
    phrases.iter().for_each(|phrase| assert!(text.contains(phrase), "`{phrase}` is not in {selector}: {text}"));
}

fn tab_to(page: &mut Browser, id: &str) {
    let is_reached = (0..200).any(|_| {
        page.press("Tab");
        page.run("document.activeElement.id") == id
    });
    assert!(is_reached, "Tab does not reach {id}");
}

#[test]
fn a_healthy_run_can_be_clicked_searched_zoomed_and_sorted() {
    let lab = lab().with(&["random", "local", "time"], include_str!("../scenarios/demo.tf"));
    lab.apply("").exits(0);
    let mut page = open(&lab);
    assert_eq!(page.text("#verdict"), "✓ terraform apply -auto-approve was healthy");

    assert_shows(&mut page, "#tree", &["validate", "plan", "apply", "★ time_sleep.boot create"]);
    search(&mut page, "boot apply");
    assert_eq!(page.text("#matches"), "1 of 1 match");
    assert_shows(
        &mut page,
        "#details",
        &["time_sleep.boot", "ApplyResourceChange", "waiting in the provider", "DATA frames"],
    );
    assert_shows(&mut page, "#tree [aria-selected=true]", &["ApplyResourceChange"]);

    let whole = page.text("#range");
    page.click("#zoom-in");
    let zoomed = page.text("#range");
    let [x, y, width, _] = page.place("#timeline");
    page.drag([x + width / 2.0, y + 40.0], 120.0);
    let panned = page.text("#range");
    page.press("0");
    assert!(zoomed != whole && panned != zoomed && page.text("#range") == whole, "{whole}, {zoomed}, {panned}");
    page.run("scroller.scrollTop = 0");
    page.drag([x + 20.0, y + 40.0], 0.0);
    assert!(page.text("#details").contains("Launch L"));

    search(&mut page, "no such thing");
    page.press("Enter");
    assert_eq!(page.text("#matches"), "No match");
    assert_shows(&mut page, "#details", &["Nothing is selected"]);

    assert!(page.text("#table tbody tr").starts_with("time_sleep.boot"));
    page.click("#table th button");
    assert!(page.text("#table tbody tr").starts_with("local_file.inventory"));
    page.click("#groupings button:last-child");
    assert!(page.text("#table tbody tr").starts_with("ApplyResourceChange\t5\t0"));
    page.open(&lab.work.join("page.html"));
    picture(&mut page, "healthy", 1366);

    page.resize(390, 700);
    page.click("#tree .row:nth-last-child(2)");
    let is_on_screen = |selector: &str| {
        format!("(r => r.top >= 0 && r.bottom <= 700)(document.querySelector('{selector}').getBoundingClientRect())")
    };
    assert_eq!(page.run(&is_on_screen("#selection h2")), true);
    assert_eq!(
        page.run("tree.querySelector('.cursor').getBoundingClientRect().bottom <= details.getBoundingClientRect().top"),
        true
    );
    picture(&mut page, "phone", 390);
}

#[test]
#[ignore = "heavy"]
fn a_reset_is_selected_from_its_finding_and_its_threshold_is_plotted() {
    let api = Server::start(Speaks::Http2, crate::api::echo);
    let sizes = [("init", 900), ("agent", 3_100), ("users", 5_200), ("primary", 7_680), ("replica", 18_432)];
    let mut lab = lab().with(&["http"], &scenarios::uploads(&sizes));
    let options = format!("{} {}", lab.use_api(&api), crate::api::FAULT);
    lab.traced(&options, "plan").run().exits(1);
    let mut page = open(&lab);
    assert_shows(&mut page, "#plot-note", &["limit between 7.5 KiB and 18.0 KiB"]);
    page.click(".finding:nth-child(2) .evidence");
    assert_eq!(page.text("#matches"), "1 of 6 items of size-threshold");
    assert_eq!(page.run("tree.querySelectorAll('.is-resource.marked').length"), 5);
    page.click("#clear");
    assert_eq!(page.run("tree.querySelectorAll('.marked').length"), 0);

    search(&mut page, API_HOST);
    assert_shows(&mut page, "#details", &["API request", "POST api.example.test/scripts"]);
    search(&mut page, "reset POST");
    assert_shows(&mut page, "#details", &["RST_STREAM INTERNAL_ERROR", "18.0 KiB"]);
    page.click("#details .error .copy");
    assert_eq!(page.clipboard(), "RST_STREAM INTERNAL_ERROR from an injected fault");

    page.click("#zoom-in");
    let view =
        "[search.value, range.textContent, details.innerText]".replace("search", "document.getElementById('search')");
    let zoomed = page.run(&view);
    page.click("#details .actions .copy");
    let link = page.clipboard();
    assert_eq!(page.run("location.href"), link);
    page.open_url(&link);
    assert_eq!(page.run(&view).to_string().replace("Copied", "Copy"), zoomed.to_string().replace("Copied", "Copy"));
    page.click("#zoom-fit");
    page.click(".finding");
    assert_shows(
        &mut page,
        "#details",
        &["data.http.replica", "POST api.example.test/scripts: RST_STREAM INTERNAL_ERROR"],
    );
    picture(&mut page, "reset", 1366);
    page.run("history.go(-2)");
    page.wait_for(&format!("location.href == {link:?}"));
    assert_eq!(page.run(&view)[1], zoomed[1]);
    assert_eq!(page.run(&view)[0], "reset POST");

    page.open_url(&link.replace("select=", "select=%3Cx").replace("zoom=", "zoom=9-1&x="));
    tab_to(&mut page, "tree");
    ["End", "ArrowRight", "ArrowRight", "End", "ArrowRight", "ArrowRight"].iter().for_each(|key| page.press(key));
    assert_shows(&mut page, "#details", &["API request · L"]);
    page.press("Home");
    tab_to(&mut page, "plot");
    ["ArrowRight", "ArrowRight"].iter().for_each(|key| page.press(key));
    assert_shows(&mut page, "#details", &["API request · L", "3.0 KiB"]);
    assert!(page.complaints.is_empty(), "{:#?}", page.complaints);
}

#[test]
#[ignore = "heavy"]
fn a_stuck_call_shows_its_connection_and_its_stack() {
    let api = Server::start(Speaks::Plain, |_| Reply::Never);
    let lab = lab().with(&["http"], &format!("data \"http\" \"a\" {{ url = \"http://{}\" }}", api.address));
    let run = lab.traced("--long-call 1s", "plan").start();
    lab.report_when(|report| report.launches().iter().any(|launch| launch["inspection"]["goroutines"].is_array()));
    let mut page = open(&lab);
    run.signal(Signal::SIGINT);
    run.wait();
    search(&mut page, "ReadDataSource open");
    let connection = format!("Connection to {}: open", api.address);
    assert_shows(&mut page, "#details", &["What it waited for", &connection, "waiting for an answer from the network"]);
    page.click("#details .block .copy");
    assert!(page.clipboard().contains("data_source_http.go"));
    picture(&mut page, "stuck", 1366);
}

#[test]
#[ignore = "heavy"]
fn an_aws_run_has_its_requests_under_their_resources_and_its_operations_by_type() {
    let moto = Moto::start();
    let mut lab = lab().with(&["aws"], &moto::configuration_with_no_endpoints(12));
    lab.set("AWS_ENDPOINT_URL", format!("http://{}", moto.address));
    lab.apply("").exits(0);
    let report = lab.report();
    let puts = list(&report["api_operations"]).iter().find(|each| each["operation"] == "SSM/PutParameter").unwrap();
    assert_eq!(json!([puts["kind"], puts["type"], puts["count"]]), json!(["resource", "aws_ssm_parameter", 12]));
    lab.tfshim("show --address aws_ssm_parameter.p[7]").ok().says("→ SSM/PutParameter HTTP 200");

    let mut page = open(&lab);
    assert_shows(&mut page, "#operations", &["aws_ssm_parameter", "SSM/PutParameter (12)"]);
    search(&mut page, "p[7] Apply");
    page.click("#details p .link");
    assert_shows(&mut page, "#tree [aria-selected=true][aria-level]", &["SSM/PutParameter"]);
    picture(&mut page, "aws", 1366);
}

#[test]
#[ignore = "heavy"]
fn a_crash_shows_the_providers_own_frames_in_the_dark_too() {
    let lab = lab().with(&["random"], crate::tracing::OVERFLOW);
    lab.apply("").exits(1);
    let mut page = open(&lab);
    assert!(page.text("#crashes strong").contains("terraform-provider-random"));
    let background = "getComputedStyle(document.body).backgroundColor";
    let light = page.run(background);
    page.click("#theme");
    assert_ne!(page.run(background), light);
    assert!(!page.text("#plot-note").contains("limit"));
    assert_eq!(
        page.run("[findings.innerText.includes('`'), findings.querySelector('code') != null]"),
        json!([false, true])
    );
    page.click("#crashes .copy");
    assert!(page.clipboard().starts_with("panic: "));
    search(&mut page, "panic");
    assert_shows(&mut page, "#details", &["ApplyResourceChange", "panic: "]);
    picture(&mut page, "crash", 1366);
}

#[tokio::test]
async fn hostile_text_stays_text() {
    let lab = lab();
    let hostile = "</script><!--<script>document.title='owned'</script><img src=x onerror=alert(1)> /* script */";
    crate::reports::fail_with(&lab, hostile).await;
    let mut page = open(&lab);
    page.click(".finding");
    assert!(["#findings", "#details", "#crashes"].iter().all(|part| page.text(part).contains(hostile)));
    assert_eq!(page.run("[document.images.length, document.scripts.length]"), json!([0, 2]));
    picture(&mut page, "hostile", 390);
}

#[test]
#[ignore = "heavy"]
fn an_empty_run_and_a_huge_one_both_work() {
    let lab = lab();
    lab.tfshim("run -- true").ok();
    let mut page = open(&lab);
    assert!(page.text("body").contains("No provider was traced") && !page.text("body").contains("Timeline"));
    picture(&mut page, "empty", 1366);

    synthetic::store_run(&lab, "huge", 100_000);
    let mut page = open(&lab);
    search(&mut page, "all[99998]");
    page.press("Enter");
    assert_eq!(page.text("#matches"), "2 of 2 matches");
    assert_eq!(page.text("#selection h2"), "demo_kind19.all[99998]");
    assert_shows(&mut page, "#tree [aria-selected=true]", &["PlanResourceChange"]);
    picture(&mut page, "huge", 1366);
}
