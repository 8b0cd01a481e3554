//! A provider's failure, again, from the recording of its API alone.

use std::io::Write as _;

use nix::sys::signal::Signal;
use serde_json::Value;
use tfshim_tests::lab::Lab;
use tfshim_tests::moto::{self, Moto};
use tfshim_tests::process::Run as _;
use tfshim_tests::server::{API_HOST, OTHER_HOST, Reply, Seen, Server, Speaks};
use tfshim_tests::{eventually, list, programs, repository, scenarios};

use crate::api::{SIZES, echo, resets_large};
use crate::bundle::{assert_holds, unpack};
use crate::findings::BAD_KEY;
use crate::lab;
use crate::replay::against;

const STILL_FAILS: &str = "the redacted copy still fails the same way, with no server";

/// The lab, and the options that record its requests.
fn uploading(api: &Server, configuration: &str) -> (Lab, String) {
    let mut lab = lab().with(&["http"], configuration);
    let options = format!("--record {}", lab.use_api(api));
    (lab, options)
}

fn replayed(lab: &Lab, options: &str, code: i32) -> Value {
    lab.tfshim(&format!("replay {options} --offline --format json")).run().exits(code).json()
}

fn calls<'a>(replayed: &'a Value, rpc: &str) -> Vec<&'a Value> {
    list(&replayed["calls"]).iter().filter(|call| call["rpc"] == rpc).collect()
}

#[test]
#[ignore = "heavy"]
fn a_reset_happens_again_from_the_run_and_from_its_bundle() {
    let api = Server::start(Speaks::Http2, resets_large);
    let (lab, options) = uploading(&api, &scenarios::uploads(&SIZES));
    lab.traced(&options, "plan").run().exits(1);
    let again = replayed(&lab, &against("http"), 0);
    assert_eq!(again["outcome"], "fails_as_recorded");
    assert_eq!(calls(&again, "ReadDataSource").iter().map(|call| &call["result"]).collect::<Vec<_>>(), ["same"; 2]);
    lab.tfshim("bundle -o b.tfshim").ok().says(STILL_FAILS);
    assert_eq!(api.seen().len(), 2);
    assert_holds(&lab, "CANARY", false);

    drop(api);
    let elsewhere = crate::lab();
    let command = format!("replay {} {} --offline", lab.work.join("b.tfshim").display(), against("http"));
    let ran = elsewhere.tfshim(&format!("{command} --bisect")).run().exits(1).says("Fails as recorded: ");
    ran.says("data.http.large: Error reading response body").says("INTERNAL_ERROR").never_says("never recorded");
    elsewhere.assert_nothing_is_left();
}

#[test]
#[ignore = "heavy"]
fn each_ending_is_given_again() {
    for (speaks, action, words) in [
        (Speaks::Http2, "reset=INTERNAL_ERROR", "Error making request"),
        (Speaks::Http2, "reset=ENHANCE_YOUR_CALM,at=headers", "Error reading response body"),
        (Speaks::Http2, "goaway=INTERNAL_ERROR,at=headers", "GOAWAY"),
        (Speaks::Http1, "drop,at=body", "unexpected EOF"),
    ] {
        let api = Server::start(speaks, echo);
        let (lab, options) = uploading(&api, &scenarios::uploads(&SIZES[..1]));
        lab.traced(&format!("{options} --allow-lost-state --fault {action},on=api"), "plan").run().exits(1).says(words);
        drop(api);
        let again = replayed(&lab, &format!("{} --bisect", against("http")), 1);
        assert!(again["reason"].as_str().unwrap().contains(words), "{again:#}");
        assert_eq!(calls(&again, "ReadDataSource")[0]["result"], "same", "{again:#}");
        lab.tfshim("bundle -o b.tfshim").ok().says(STILL_FAILS);
    }
}

#[test]
#[ignore = "heavy"]
fn a_hang_is_given_again_and_a_delay_on_request() {
    let api = Server::start(Speaks::Http2, |_| Reply::Never);
    let (lab, options) = uploading(&api, &scenarios::uploads(&SIZES[..1]));
    let run = lab.traced(&options, "plan").start();
    eventually("the request", || api.seen().pop());
    run.signal_group(Signal::SIGINT);
    run.wait();
    let again = replayed(&lab, &format!("{} --bisect --timeout 2s", against("http")), 1);
    assert!(again["reason"].as_str().unwrap().ends_with("data.http.small: no answer"), "{again:#}");

    let api = Server::start(Speaks::Http2, |seen| {
        std::thread::sleep(std::time::Duration::from_secs(4));
        echo(seen)
    });
    let (lab, options) = uploading(&api, &scenarios::uploads(&SIZES[..1]));
    lab.traced(&options, "plan").ok();
    assert_eq!(replayed(&lab, &against("http"), 0)["outcome"], "passes");
    let timed = replayed(&lab, &format!("{} --timing --timeout 2s", against("http")), 0);
    assert_eq!(calls(&timed, "ReadDataSource")[0]["detail"], "no answer within 2.0 s");
}

#[test]
fn a_request_with_no_match_names_the_nearest_and_reaches_no_server() {
    let api = Server::start(Speaks::Http2, echo);
    let read = |name: &str, host: &str| format!("data \"http\" \"{name}\" {{ url = \"https://{host}/{name}\" }}\n");
    let configuration = read("proxied", API_HOST) + &read("tunnelled", OTHER_HOST) + &read("direct", &api.address);
    let (lab, options) = uploading(&api, &configuration);
    // A tunnel is not read, and so is not recorded.
    lab.traced(&format!("{options} --connect-to {OTHER_HOST}={} --tunnel {OTHER_HOST}", api.address), "plan").ok();
    let sent = api.seen().len();
    let ran = lab.tfshim(&format!("replay {} --offline", against("http"))).ok().says("Cannot tell: ");
    ran.says("the request GET other.example.test/tunnelled was never recorded. The nearest is")
        .says("(GET api.example.test/proxied), which differs in the host");
    assert_eq!((sent, api.seen().len()), (3, 3));
}

#[test]
#[ignore = "heavy"]
fn each_retry_gets_the_answer_that_it_got_then() {
    let api = Server::start(Speaks::Http2, echo);
    let retry = "  retry {\n attempts = 1\n min_delay_ms = 1\n}\n  method";
    let (lab, options) = uploading(&api, &scenarios::uploads(&SIZES[..1]).replace("  method", retry));
    // The error is that of the second attempt, which only the first one's status brings about.
    let faults = "--fault status=429,on=api,nth=1 --fault reset=INTERNAL_ERROR,on=api,at=headers";
    lab.traced(&format!("{options} {faults}"), "plan").run().exits(1).says("INTERNAL_ERROR");
    assert_eq!(list(&lab.report()["api_requests"]).len(), 2);
    let again = replayed(&lab, &format!("{} --bisect", against("http")), 1);
    assert_eq!(calls(&again, "ReadDataSource")[0]["result"], "same", "{again:#}");
}

#[test]
#[ignore = "heavy"]
fn an_aws_create_and_its_retries_replay_with_moto_stopped() {
    let mut lab = lab();
    let (moto, (access, secret)) = Moto::checking_signatures(&mut lab);
    let configuration = moto::configuration(&format!("https://{API_HOST}"), 2);
    let lab = lab.with(&["aws"], &configuration.replace("CANARY-access", &access).replace("CANARY-secret", &secret));
    let options = format!("--record --connect-to {API_HOST}={}", moto.address);
    lab.apply(&format!("{options} --fault status=429,on=api,times=2")).exits(0).says("2 added");
    let created = lab.report()["run"]["id"].as_str().unwrap().to_owned();
    std::fs::remove_file(lab.work.join("terraform.tfstate")).unwrap();
    lab.apply(&options).exits(1).says("ParameterAlreadyExists");
    drop(moto);

    let again = replayed(&lab, &format!("{created} {}", against("aws")), 0);
    assert_eq!(again["outcome"], "passes", "{again:#}");
    let creates = calls(&again, "ApplyResourceChange");
    assert!(creates.len() == 2 && creates.iter().all(|call| call["result"] == "same"), "{again:#}");

    lab.tfshim("bundle -o b.tfshim --keep region").ok().says(STILL_FAILS);
    lab.tfshim(&format!("bundle {created} -o b.tfshim --keep region --keep type")).ok();
    ["CANARY", &access, &secret].iter().for_each(|secret| assert_holds(&lab, secret, false));
    let from_bundle = replayed(&lab, &format!("b.tfshim {}", against("aws")), 0);
    assert_eq!(from_bundle["outcome"], "passes", "{from_bundle:#}");
}

fn compressed(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

const BODIES: [(&str, &str, &str); 5] = [
    (
        "json",
        "application/json",
        r#"{"token": "CANARY-1", "CANARY-key": [{"pin": 73519246, "url": "https://a.test/b?sig=CANARY"}]}"#,
    ),
    ("xml", "text/xml", "<a b='CANARY-2'><Key>CANARY&amp;3</Key><!-- CANARY --><![CDATA[CANARY]]></a>"),
    ("form", "application/x-www-form-urlencoded", "password=CANARY%214&CANARY-name=1&code=CANARY"),
    ("text", "text/plain", "CANARY-5"),
    ("gzip", "application/json", r#"{"secret": "CANARY-6", "status": "CANARY"}"#),
];

fn answer_with_secrets(seen: &Seen) -> Reply {
    let (name, kind, body) = BODIES.into_iter().find(|(name, ..)| seen.target.contains(name)).unwrap();
    // None of these reaches Terraform as it is, so none is hidden only for being one of its values.
    let body = body.replace("CANARY", "CANARY-answer");
    let mut headers = vec![("content-type", kind), ("set-cookie", "session=CANARY-cookie; Path=/CANARY")];
    headers.push(("link", "https://files.test/CANARY?X-Amz-Signature=CANARY-signature"));
    if name != "gzip" {
        return Reply::Exactly(headers, body.into());
    }
    headers.push(("content-encoding", "gzip"));
    Reply::Exactly(headers, compressed(&body))
}

#[test]
fn no_secret_of_an_exchange_is_in_a_bundle_and_each_size_is() {
    let api = Server::start(Speaks::Http2, answer_with_secrets);
    let request = |(name, kind, body): (&str, &str, &str)| {
        let headers = format!(r#"Content-Type = "{kind}", Authorization = "Bearer CANARY-7", Cookie = "a=CANARY-8""#);
        format!(
            "data \"http\" \"{name}\" {{\n url = \"https://{API_HOST}/{name}/CANARY-path?sig=CANARY-9&CANARY\"\n \
             method = \"POST\"\n request_body = {body:?}\n request_headers = {{ {headers}, X-CANARY = \"1\" }}\n}}\n"
        )
    };
    let (lab, options) = uploading(&api, &BODIES.map(request).concat());
    lab.traced(&options, "plan").ok();
    lab.tfshim("bundle -o b.tfshim").ok().says("5 API exchanges");

    for (name, content) in unpack(&lab) {
        assert!(!content.to_uppercase().contains("CANARY") && !content.contains("73519246"), "{name}: {content}");
        assert!(!content.contains("\u{1f}\u{fffd}\u{8}"), "{name} has a compressed body, which was not searched");
    }
    let (_, exchanges) = unpack(&lab).into_iter().find(|(name, _)| name.ends_with(".api.rec")).unwrap();
    for (_, _, body) in BODIES {
        assert!(exchanges.contains(&format!(r#"["content-length","{}"]"#, body.len())), "{exchanges}");
    }
    assert_eq!(replayed(&lab, &format!("b.tfshim {}", against("http")), 0)["outcome"], "passes");
}

#[test]
#[ignore = "heavy"]
fn a_bundle_says_when_its_copy_no_longer_fails() {
    let lab = lab().with(&["tls@2.0.1"], BAD_KEY);
    lab.traced("--record", "plan").run().exits(1);
    lab.tfshim("bundle -o b.tfshim").ok().says(STILL_FAILS);
    lab.tfshim("bundle -o b.tfshim --no-check").ok().never_says("redacted copy still");

    let lab = crate::lab().with(&["local"], r#"data "local_file" "a" { filename = "/usr/bin" }"#);
    lab.traced("--record", "plan").run().exits(1).says("is a directory");
    lab.tfshim("bundle -o b.tfshim")
        .ok()
        .says("fail the same way")
        .says("over the stand-in for `filename`")
        .never_says(STILL_FAILS);
    lab.tfshim("bundle -o b.tfshim --keep filename").ok().says(STILL_FAILS);
}

#[test]
#[ignore = "heavy"]
fn git_bisect_finds_the_commit_that_brought_the_crash() {
    let lab = lab();
    let git = |words: &str| {
        lab.command("git").args(["-c", "user.name=a", "-c", "user.email=a@a.test"]).args(words.split(' ')).run()
    };
    git("init").exits(0);
    let [good, bad] = ["tls", "tls@2.0.1"].map(|build| format!("exec {}", programs::provider(build).display()));
    for (number, body) in [&good, &good, "exit 1", &good, &bad, &bad].into_iter().enumerate() {
        lab.script("terraform-provider-tls", &format!("# {number}\n{body}"));
        git("add .").exits(0);
        git(&format!("commit -m build-{number}")).exits(0);
    }
    let bundle = repository().join("tests/fixtures/bundle-1.tfshim");
    let replay = format!("tfshim replay {} --against ./terraform-provider-tls --offline --bisect", bundle.display());
    git("bisect start HEAD HEAD~5").exits(0);
    let ran = git(&format!("bisect run {replay}")).exits(0);
    ran.says("Cannot tell: ").says("Passes: ").says("Fails as recorded: ");
    git("log -1 refs/bisect/bad").says("build-4");
    lab.tfshim("replay missing.tfshim --against ./terraform-provider-tls --bisect").run().exits(128);
    lab.tfshim("replay --against ./terraform-provider-tls --bisect --ofline").run().exits(128).says("--offline");
    let other_provider = format!("replay {} {} --provider tls --bisect", bundle.display(), against("http"));
    lab.tfshim(&other_provider).run().exits(125).says("this build has no tls_public_key");
    lab.tfshim(&format!("{} --call L1.1", replay.trim_start_matches("tfshim ")))
        .run()
        .exits(128)
        .says("nothing to seek");
}
