//! Secrets stay out of what is kept, and strangers stay off both connections.

use std::os::unix::fs::PermissionsExt as _;
use std::sync::Arc;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use rustls::pki_types::PrivateKeyDer;
use tfshim_tests::lab::Lab;
use tfshim_tests::pki::{client_tls, server_tls};
use tfshim_tests::process::Run as _;
use tfshim_tests::scripted::{APPLY, Client, IdleRun, Plugin, ScriptedLaunch, field};
use tfshim_tests::server::{Reply, Server, Speaks};
use tfshim_tests::{files_under, programs};
use tokio::net::{UnixListener, UnixStream};

use crate::lab;

pub fn assert_absent(lab: &Lab, secret: &str) {
    let mut stored = files_under(&lab.path("store/runs"));
    assert!(!stored.is_empty());
    if lab.path("store/cache/applies").exists() {
        stored.extend(files_under(&lab.path("store/cache/applies")));
    }
    for (path, content) in stored {
        assert!(!String::from_utf8_lossy(&content).contains(secret), "{secret} is in {}", path.display());
        let mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o777;
        assert_eq!((mode(&path), mode(path.parent().unwrap())), (0o600, 0o700));
    }
    for output in ["report", "report --format json", "export --format otlp-json"] {
        lab.tfshim(output).ok().never_says(secret);
    }
}

pub fn assert_no_canary(lab: &Lab) {
    assert_absent(lab, "CANARY");
}

pub fn canary_configuration(api: &str) -> String {
    format!(
        r#"
        variable "given" {{}}
        variable "inherited" {{ sensitive = true }}
        provider "restapi" {{
          uri     = "{api}"
          headers = {{ Authorization = "CANARY-provider-config" }}
          debug   = true
        }}
        resource "restapi_object" "a" {{
          path         = "/things"
          query_string = "key=CANARY-query"
          data         = jsonencode({{ id = "one", secret = "CANARY-body" }})
        }}
        resource "random_string" "a" {{
          length  = 24
          special = false
          keepers = {{ CANARY-key = var.given }}
        }}
        resource "local_sensitive_file" "a" {{
          filename = "CANARY-name"
          content  = var.inherited
        }}
        data "http" "a" {{
          url             = "{api}/data?token=CANARY-url"
          request_headers = {{ X-Key = "CANARY-header" }}
          request_body    = "CANARY-request"
        }}"#
    )
}

#[test]
fn no_canary_is_kept_or_exported() {
    let api = Server::start(Speaks::Plain, |_| Reply::With(200, r#"{"id": "one", "secret": "CANARY-body"}"#.into()));
    let mut lab =
        lab().with(&["random", "local", "http", "restapi"], &canary_configuration(&format!("http://{}", api.address)));
    lab.set("TF_VAR_inherited", "CANARY-environment");
    lab.script("all.sh", "terraform init -backend-config path=CANARY-backend\nterraform apply -auto-approve -var given=CANARY-var\nterraform plan -var=given=CANARY-var");
    lab.tfshim("run -- ./all.sh").ok();
    lab.report().healthy();
    assert_no_canary(&lab);
    let state = lab.state();
    let random = tfshim_tests::list(&state["resources"]).iter().find(|each| each["type"] == "random_string").unwrap();
    assert_absent(&lab, random["instances"][0]["attributes"]["id"].as_str().unwrap());
}

#[test]
fn urls_in_diagnostics_are_masked() {
    let [closed] = tfshim_tests::free_addresses();
    let lab = lab()
        .with(&["http"], &format!("data \"http\" \"a\" {{ url = \"http://CANARY:CANARY@{closed}/a?key=CANARY\" }}"));
    lab.apply("").exits(1);
    lab.tfshim("report --format json").ok().says(&format!("http://***@{closed}/a?key=***"));
    assert_no_canary(&lab);
}

#[tokio::test]
async fn a_providers_text_cannot_drive_the_terminal() {
    let lab = lab();
    let mut launch = ScriptedLaunch::new(&lab, "").await;
    let hostile = "\x1b]0;owned\x07\x1b[2J\u{9b}31m\r\u{202e}";
    let response = launch.client.call(APPLY, &field(1, hostile));
    let mut call = launch.arrival().await;
    call.read().await;
    call.answer(&field(3, [vec![8, 1], field(2, hostile), field(3, hostile)].concat()));
    response.await.unwrap();
    let summary = launch.end_with(r"printf 'panic: \033[2J\n' >&2; exit 2").await;
    for ran in [summary, lab.tfshim("report").env("CLICOLOR_FORCE", "1").ok(), lab.tfshim("report --format json").ok()]
    {
        let shown = ran.stdout + &ran.stderr;
        assert!(
            shown.contains("owned")
                && ["\x1b]", "\x1b[2J", "\x07", "\u{9b}", "\r"].iter().all(|code| !shown.contains(code)),
            "{shown:?}"
        );
    }
}

fn identity() -> rcgen::CertifiedKey<rcgen::KeyPair> {
    rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap()
}

async fn connect(plugin: &Plugin, identity: Option<&rcgen::CertifiedKey<rcgen::KeyPair>>) -> Result<Client, h2::Error> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add(STANDARD_NO_PAD.decode(&plugin.certificate).unwrap().into()).unwrap();
    let builder = client_tls().with_root_certificates(roots);
    let config = match identity {
        Some(own) => builder
            .with_client_auth_cert(
                vec![own.cert.der().clone()],
                PrivateKeyDer::Pkcs8(own.signing_key.serialize_der().into()),
            )
            .unwrap(),
        None => builder.with_no_client_auth(),
    };
    let socket = UnixStream::connect(&plugin.socket).await.unwrap();
    Client::over(
        tokio_rustls::TlsConnector::from(Arc::new(config))
            .connect("localhost".try_into().unwrap(), socket)
            .await
            .unwrap(),
    )
    .await
}

#[tokio::test]
async fn only_the_client_with_terraforms_certificate_is_served() {
    let lab = lab();
    let terraform = identity();
    let idle_run = IdleRun::new(&lab, &programs::provider("random"), "");
    let mut command = lab.command(&idle_run.link);
    command.env("PLUGIN_CLIENT_CERT", terraform.cert.pem());
    let plugin = Plugin::launch(command);
    assert_eq!(plugin.socket.parent().unwrap().metadata().unwrap().permissions().mode() & 0o777, 0o700);
    const SCHEMA: &str = "/tfplugin5.Provider/GetSchema";
    assert!(plugin.connect().await.unary(SCHEMA, b"").await.is_err());
    for stranger in [None, Some(identity())] {
        assert!(async { connect(&plugin, stranger.as_ref()).await?.unary(SCHEMA, b"").await }.await.is_err());
    }
    let client = connect(&plugin, Some(&terraform)).await.unwrap();
    assert!(client.unary(SCHEMA, b"").await.unwrap().len() > 1000);
    plugin.shut_down(client).await;
    idle_run.finish();
    lab.report().call("GetProviderSchema");
}

#[tokio::test]
async fn a_server_without_the_announced_certificate_gets_no_call() {
    let lab = lab();
    let terraform = identity();
    let announced = identity();
    let impostor = identity();
    let listener = UnixListener::bind(lab.path("socket")).unwrap();
    let line =
        format!("1|5|unix|{}|grpc|{}", lab.path("socket").display(), STANDARD_NO_PAD.encode(announced.cert.der()));
    let idle_run = IdleRun::new(&lab, &lab.script("provider", &format!("echo '{line}'\nexec sleep 600")), "");
    let mut command = lab.command(&idle_run.link);
    command.env("PLUGIN_CLIENT_CERT", terraform.cert.pem());
    let plugin = Plugin::launch(command);
    let client = connect(&plugin, Some(&terraform)).await.unwrap();
    let config =
        server_tls().with_no_client_auth().with_single_cert(vec![impostor.cert.into()], impostor.signing_key.into());
    let refused =
        tokio_rustls::TlsAcceptor::from(Arc::new(config.unwrap())).accept(listener.accept().await.unwrap().0).await;
    assert!(refused.unwrap_err().to_string().contains("UnknownCA"));
    assert!(client.unary(APPLY, b"").await.is_err());
}
