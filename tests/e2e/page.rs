//! The timeline in real Chromium. With `SCREENSHOTS` set to a folder, each test leaves pictures there.

use serde_json::json;
use tfshim_tests::browser::Browser;
use tfshim_tests::lab::Lab;
use tfshim_tests::process::Run as _;
use tfshim_tests::server::{Server, Speaks};
use tfshim_tests::{scenarios, synthetic};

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
    if let Some(folder) = std::env::var_os("SCREENSHOTS") {
        let height = browser.run("document.body.offsetHeight").as_u64().unwrap();
        browser.resize(width, height.try_into().unwrap());
        browser.screenshot(&std::path::Path::new(&folder).join(format!("{name}.png")));
    }
    assert!(browser.complaints.is_empty(), "{:#?}", browser.complaints);
}

#[test]
#[ignore = "heavy"]
fn a_healthy_run_can_be_clicked_searched_zoomed_and_sorted() {
    let lab = lab().with(&["random", "local", "time"], include_str!("../scenarios/demo.tf"));
    lab.apply("").exits(0);
    let mut page = open(&lab);
    assert_eq!(page.text("#verdict"), "✓ terraform apply -auto-approve was healthy");

    page.press("/");
    page.type_text("boot apply");
    assert_eq!(page.text("#matches"), "1 call highlighted");
    page.press("Enter");
    assert!(
        ["time_sleep.boot", "ApplyResourceChange", "DATA frames"]
            .iter()
            .all(|words| page.text("#details").contains(words))
    );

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
    page.press("ArrowRight");
    assert!(page.text("#details").contains("time_sleep.boot"));

    assert!(page.text("#table tbody tr").starts_with("time_sleep.boot"));
    page.click("#table th button");
    assert!(page.text("#table tbody tr").starts_with("local_file.inventory"));
    page.click("#groupings button:last-child");
    assert!(page.text("#table tbody tr").starts_with("ApplyResourceChange\t5\t0"));
    page.open(&lab.work.join("page.html"));
    picture(&mut page, "healthy", 1366);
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
    page.click(".finding");
    assert_eq!(page.text("#matches"), "1 call highlighted");
    assert!(page.text("#details").contains("POST api.example.test/scripts: RST_STREAM INTERNAL_ERROR"));
    assert!(page.text("#plot-note").contains("All up to 7.5 KiB succeeded, and all from 18.0 KiB failed."));
    picture(&mut page, "reset", 1366);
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
    page.click(".finding");
    picture(&mut page, "crash", 1366);
}

#[tokio::test]
#[ignore = "heavy"]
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
    page.press("/");
    page.type_text("all[99998]");
    page.press("Enter");
    assert_eq!(page.text("#matches"), "2 calls highlighted");
    assert!(page.text("#details").starts_with("demo_kind19.all[99998]"));
    picture(&mut page, "huge", 1366);
}
