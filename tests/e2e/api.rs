//! The provider's own connections, with real providers and a local server.

use std::io::{BufRead as _, BufReader, Write as _};
use std::net::TcpStream;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;
use tfshim_tests::corporate::CorporateProxy;
use tfshim_tests::lab::Lab;
use tfshim_tests::moto::{self, Moto};
use tfshim_tests::process::Run as _;
use tfshim_tests::server::{API_HOST, Reply, Seen, Server, Speaks};
use tfshim_tests::{files_under, free_addresses, list, scenarios};

use crate::export::{lineage, named, stored_spans};
use crate::lab;
use crate::privacy::assert_no_canary;

pub const SIZES: [(&str, usize); 2] = [("small", 7_680), ("large", 18_432)];
pub const FAULT: &str = "--fault reset=INTERNAL_ERROR,on=api,over=16KiB,at=headers";

pub fn echo(seen: &Seen) -> Reply {
    Reply::With(200, String::from_utf8_lossy(&seen.body).into())
}

pub fn resets_large(seen: &Seen) -> Reply {
    if seen.body.len() > 16_384 { Reply::Reset } else { echo(seen) }
}

fn one_upload() -> Lab {
    lab().with(&["http"], &scenarios::uploads(&SIZES[..1]))
}

#[test]
#[ignore = "heavy"]
fn a_large_body_is_reset_by_a_fault_or_by_the_server() {
    for (provider, configuration) in [("http", scenarios::uploads(&SIZES)), ("restapi", scenarios::objects(&SIZES))] {
        for (fault, by) in [(FAULT, "fault"), ("--api", "api")] {
            let api = Server::start(Speaks::Http2, resets_large);
            let mut lab = lab().with(&[provider], &configuration);
            let options = format!("{} {fault}", lab.use_api(&api));
            let said = lab.traced(&options, "apply -auto-approve -parallelism=1").run().exits(1).flowing();
            // restapi 3.0.0 speaks only HTTP/1.1, where all that can be done to a stream is to close its connection.
            let (wording, ending) = match provider {
                "http" => (r"body: stream error: stream ID \d+; INTERNAL_ERROR", json!(["INTERNAL_ERROR", by, null])),
                _ => ("unexpected EOF", json!([null, null, by])),
            };
            assert!(regex_lite::Regex::new(wording).unwrap().is_match(&said), "{said}");
            assert_eq!(api.seen().len(), if by == "fault" { 1 } else { 2 });

            let report = lab.report();
            assert_eq!(report.problems(), ["api-stream-reset", "size-threshold"]);
            let finding = report.finding(
                "api-stream-reset",
                &[API_HOST, ".large", "Terraform's connection to the provider was healthy"],
            );
            assert_eq!(finding["injected"], by == "fault");
            report.finding("size-threshold", &["from 18.0 KiB failed", "up to 7.5 KiB succeeded"]);
            let reset = list(&report["api_requests"])
                .iter()
                .find(|request| request["request_bytes"].as_u64() > Some(16_384))
                .unwrap();
            assert_eq!(json!([reset["reset"]["code"], reset["reset"]["by"], reset["closed_by"]]), ending);
            assert_eq!((&reset["call"], &reset["source"]), (&finding["calls"][0], &json!("proxy")));
            assert!(
                report
                    .calls(if provider == "http" { "ReadDataSource" } else { "ApplyResourceChange" })
                    .iter()
                    .all(|call| call["grpc_status"] == "OK")
            );
            assert_no_canary(&lab);
        }
    }
}

#[test]
fn without_the_proxy_a_reset_is_only_likely() {
    let api = Server::start(Speaks::Http2, resets_large);
    let mut lab = lab().with(&["http"], &scenarios::uploads(&SIZES).replace(API_HOST, &api.address));
    lab.use_api(&api);
    lab.apply("").exits(1);
    let report = lab.report();
    assert_eq!(report.problems(), ["api-stream-reset", "size-threshold"]);
    report.finding("api-stream-reset", &["likely reset", "data.http.large", "--api"]);
    lab.apply("--api").exits(1).says("--api saw no request");
}

#[test]
fn requests_arrive_unchanged_in_the_servers_own_protocol() {
    for (speaks, scheme, protocol) in
        [(Speaks::Http2, "https", "HTTP/2"), (Speaks::Http1, "https", "HTTP/1.1"), (Speaks::Plain, "http", "HTTP/1.1")]
    {
        let api = Server::start(speaks, echo);
        let upload = scenarios::uploads(&SIZES[..1])
            .replace("https", scheme)
            .replace("  method", "  request_headers = { X-Signed = \"CANARY  two\" }\n  method");
        let mut lab = lab().with(&["http"], &upload.replace(API_HOST, &api.address));
        let options = lab.use_api(&api);
        lab.plain("plan").ok();
        lab.write("main.tf", upload);
        lab.traced(&options, "plan").ok();
        lab.tfshim("report").ok().says("POST api.example.test");

        let [direct, proxied] =
            <[Seen; 2]>::try_from(api.seen()).unwrap().map(|seen| format!("{seen:?}").replace(&api.address, API_HOST));
        let sorted = |text: &str| {
            text.split([',', '{', '}']).map(|part| part.trim().to_owned()).collect::<std::collections::BTreeSet<_>>()
        };
        assert_eq!(sorted(&proxied), sorted(&direct));
        let report = lab.report().healthy();
        let request = &report["api_requests"][0];
        let facts = ["method", "host", "path", "protocol", "status", "request_bytes", "response_bytes", "closed_by"]
            .map(|key| &request[key]);
        assert_eq!(json!(facts), json!(["POST", API_HOST, "/scripts", protocol, 200, 7680, 7680, null]));
        assert!(
            request["connect_ms"].is_f64()
                && request["first_byte_ms"].is_f64()
                && request["tls_ms"].is_f64() == (scheme == "https")
        );
        assert_eq!(request["request_frames"].is_u64(), speaks == Speaks::Http2);
        let spans = stored_spans(&lab);
        assert_eq!(lineage(&spans, named(&spans, "POST api.example.test"))[1], "ReadDataSource http");
        assert_no_canary(&lab);
    }
}

#[test]
fn a_server_that_the_provider_would_not_trust_gets_no_request() {
    let api = Server::start(Speaks::Http2, echo);
    let lab = one_upload();
    lab.apply(&format!("--connect-to {API_HOST}={}", api.address))
        .exits(1)
        .says("x509: certificate signed by unknown authority")
        .says("was tunnelled");
    assert!(api.seen().is_empty());
    let [closed] = free_addresses();
    lab.apply(&format!("--connect-to {API_HOST}={closed}")).exits(1).says("tfshim cannot reach api.example.test:443");
}

#[test]
fn a_provider_with_its_own_authority_is_told_to_tunnel_and_then_works() {
    let api = Server::start(Speaks::Http2, echo);
    let mut lab = lab().with(
        &["http"],
        &scenarios::uploads(&SIZES[..1]).replace("  method", "  ca_cert_pem = file(\"../authority.pem\")\n  method"),
    );
    let options = lab.use_api(&api);
    lab.apply(&options).exits(1);
    assert_eq!(lab.report().problems(), ["interception-rejected"]);
    lab.report().finding("interception-rejected", &["--tunnel api.example.test"]);
    lab.apply(&format!("{options} --tunnel *.example.test")).exits(0);
    let report = lab.report().healthy();
    let tunnel = &report["api_requests"][0];
    assert!(
        tunnel["method"] == "CONNECT" && tunnel["path"].is_null() && tunnel["request_bytes"].as_u64() > Some(7680),
        "{tunnel}"
    );
}

#[test]
#[ignore = "heavy"]
fn a_server_that_asks_for_a_client_certificate_is_tunnelled_unasked() {
    let api = Server::start(Speaks::Http2ToKnownClients, echo);
    let identity = "  client_cert_pem = file(\"certificate\")\n  client_key_pem = file(\"key\")\n  method";
    let mut lab = lab().with(&["http"], &scenarios::uploads(&SIZES[..1]).replace("  method", identity));
    lab.write("certificate", &api.pki.certificate);
    lab.write("key", &api.pki.key);
    let options = lab.use_api(&api);
    lab.apply(&options).exits(0).says("the server asks for a client certificate");
    assert_eq!((api.seen().len(), &lab.report().healthy()["api_requests"][0]["method"]), (1, &json!("CONNECT")));
}

#[test]
#[ignore = "heavy"]
fn the_users_own_proxy_is_used_unless_no_proxy_says_otherwise() {
    for scheme in ["http", "https", "socks5"] {
        let api = Server::start(Speaks::Http2, echo);
        let mut lab = one_upload();
        let corporate = CorporateProxy::start(scheme, &api);
        let stand_in = lab.use_api(&api);
        lab.set("https_proxy", &corporate.url);
        lab.plain("plan").ok();
        lab.apply("--api").exits(0);
        assert_eq!(lab.report()["api_requests"][0]["status"], 200);
        lab.set("NO_PROXY", ".example.test");
        lab.apply(&stand_in).exits(0);
        assert_eq!(corporate.asked(), ["me:pw to api.example.test:443"; 2], "{scheme}");
    }
}

#[test]
#[ignore = "heavy"]
fn the_users_proxy_settings_are_read_as_go_reads_them() {
    for (no_proxy, password) in [("", "p@ss"), (".api.example.test", "pw"), ("api.example.test:80", "pw")] {
        let api = Server::start(Speaks::Http2, echo);
        let corporate = CorporateProxy::start("http", &api);
        let mut lab = one_upload();
        lab.trust(&api.pki);
        lab.set("HTTPS_PROXY", corporate.url.replace(":pw@", &format!(":{password}@")));
        lab.set("NO_PROXY", no_proxy);
        lab.plain("plan").ok();
        lab.traced("--api", "plan").ok();
        assert_eq!(corporate.asked(), vec![format!("me:{password} to api.example.test:443"); 2], "{no_proxy}");
    }
}

#[test]
#[ignore = "heavy"]
fn the_aws_providers_own_proxy_argument_is_followed() {
    let api = Server::start(Speaks::Http1, |_| Reply::With(200, r#"{"Parameter": {"Value": "a"}}"#.into()));
    let corporate = CorporateProxy::start("http", &api);
    let provider = moto::configuration(&format!("https://{API_HOST}"), 0)
        .replace("endpoints {", &format!("http_proxy = {:?}\nendpoints {{", corporate.url));
    let mut lab = lab().with(&["aws"], &format!("{provider}\ndata \"aws_ssm_parameter\" \"a\" {{ name = \"a\" }}"));
    lab.trust(&api.pki);
    lab.plain("plan").ok();
    lab.traced("--api", "plan").ok();
    assert_eq!(corporate.asked(), ["me:pw to api.example.test:443"; 2]);
    assert_eq!(lab.report()["api_requests"][0]["source"], "proxy");
}

#[test]
fn only_the_provider_may_use_the_proxy_and_no_key_is_on_disk() {
    let mut lab = lab().with(
        &["external"],
        r#"data "external" "a" { program = ["sh", "-c", "env > seen; mv seen variables; cat gate"] }"#,
    );
    lab.command("mkfifo").arg("gate").ok();
    lab.set("NO_PROXY", "corp.test");
    let run = lab.traced("--api", "plan").start();
    let variables =
        tfshim_tests::eventually("the provider", || std::fs::read_to_string(lab.work.join("variables")).ok());
    let variable = |name: &str| variables.lines().find_map(|line| line.strip_prefix(&format!("{name}="))).unwrap();
    assert!(
        variable("NO_PROXY").starts_with("corp.test,169.254.0.0/16,") && variable("no_proxy").contains("fe80::/10")
    );

    let [closed] = free_addresses();
    let mut stranger = TcpStream::connect(variable("HTTPS_PROXY").split_once('@').unwrap().1).unwrap();
    write!(stranger, "CONNECT {closed} HTTP/1.1\r\nHost: {closed}\r\n\r\n").unwrap();
    assert!(BufReader::new(stranger).lines().next().unwrap().unwrap().contains("407"));
    let folder = files_under(std::path::Path::new(variable("SSL_CERT_FILE")).parent().unwrap());
    assert!(
        !folder.is_empty()
            && folder.iter().all(|(_, content)| !String::from_utf8_lossy(content).contains("PRIVATE KEY"))
    );
    lab.write("gate", "{}");
    run.wait().exits(0);
    lab.assert_nothing_is_left();
}

#[test]
#[ignore = "heavy"]
fn throttling_is_seen_from_the_log_or_the_proxy_and_counted_once() {
    let requests = AtomicUsize::new(0);
    let api = Server::start(Speaks::Http2, move |_| {
        Reply::With(if requests.fetch_add(1, Ordering::Relaxed) % 3 < 2 { 429 } else { 200 }, "{}".into())
    });
    let retrying = scenarios::uploads(&SIZES[..1])
        .replace("  method", "  retry {\n attempts = 3\n min_delay_ms = 100\n max_delay_ms = 100\n}\n  method");
    let mut lab = lab().with(&["http"], &retrying.replace(API_HOST, &api.address));
    let options = lab.use_api(&api);
    lab.apply("").exits(0);
    assert_eq!(lab.report().finding("api-throttled", &["throttled 2 requests", "data.http.small"])["severity"], "note");
    lab.tfshim("report --fail-on warning").ok();
    lab.write("main.tf", retrying);
    lab.apply(&options).exits(0);
    assert_eq!(
        list(&lab.report()["api_requests"]).iter().map(|request| &request["status"]).collect::<Vec<_>>(),
        [429, 429, 200]
    );
    lab.apply(&format!("{options} --fault status=429,on=api,rpc=ReadDataSource,type=http,host=api.*")).exits(1);
    assert_eq!(lab.report().problems(), ["api-throttled"]);
    lab.tfshim("report --fail-on warning").run().exits(1);
}

#[test]
#[ignore = "heavy"]
fn signed_aws_requests_verify_through_the_proxy_and_retry_injected_throttling() {
    let mut lab = lab();
    let (moto, (access, secret)) = Moto::checking_signatures(&mut lab);
    let configuration = moto::configuration(&format!("https://{API_HOST}"), 3).replace("CANARY-access", &access);
    let lab = lab.with(&["aws"], &configuration);
    let stand_in = format!("--connect-to {API_HOST}={}", moto.address);
    lab.apply(&stand_in).exits(1).says("StatusCode: 403");
    // Its diagnostics name the parameter.
    std::fs::remove_dir_all(lab.path("store/runs")).unwrap();

    let earlier = moto.requests();
    lab.write("main.tf", configuration.replace("CANARY-secret", &secret));
    lab.apply(&format!("{stand_in} --fault status=429,on=api,times=2")).exits(0).says("3 added");
    let report = lab.report().healthy();
    report.finding("api-throttled", &["Injected: ", "throttled 2 requests"]);
    let requests = list(&report["api_requests"]);
    assert_eq!(requests.len(), moto.requests() - earlier + 2);
    assert!(
        requests.iter().all(|request| request["source"] == "proxy" && request["method"] == "POST")
            && requests.iter().any(|request| request["attempt"] == 2)
    );
    assert_no_canary(&lab);
}
