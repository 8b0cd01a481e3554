use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use proptest::prelude::*;
use text::testing::seeded;

use super::*;

/// Names that begin with `var.` are secrets.
fn masked(text: &str, values: &[(&str, &str)], configuration: &str) -> String {
    let mut known = Values::default();
    for (name, value) in values {
        known.add(name, value, if name.starts_with("var.") { Secrecy::Secret } else { Secrecy::Unmarked });
    }
    let mut public = PublicWords::default();
    public.add(configuration);
    mask(text, &*known, &public)
}

#[test]
fn credentials_are_found_by_their_shape() {
    for (text, expected) in [
        (r#"Get "https://bob:p@ss@api.test/v1?key=s3&x=": EOF"#, r#"Get "https://***@api.test/v1?key=***&x=": EOF"#),
        ("dial postgres://u:pw@db/app failed", "dial postgres://***@db/app failed"),
        ("GET /objects?token=abc 404", "GET /objects?token=*** 404"),
        ("https://api.test?baretoken", "https://api.test?***"),
        ("api.test?sig=abc", "api.test?sig=***"),
        ("https://token@h.test/a", "https://***@h.test/a"),
        ("parse postgres://u:ab/cd@db/app", "parse postgres://***@db/app"),
        ("https://u:12/cd@h.test/a", "https://***@h.test/a"),
        ("https://u:/a#b@h.test/a", "https://***@h.test/a"),
        // What follows the `?` could also be a query.
        ("https://u:?a@b/c@h.test failed", "https://*** failed"),
        (r#"Get "https://u:a b\"c@h.test": no"#, r#"Get "https://***@h.test": no"#),
        ("https://h.test/a#access_token=abc&b=c x", "https://h.test/a#access_token=***&b=*** x"),
        ("open root:p@s s/w@tcp(db:3306)/app: no", "open ***@tcp(db:3306)/app: no"),
        ("root:pw@db.test:3306/app", "***@db.test:3306/app"),
        (
            r#"parse "https://u:pa": invalid port ":pa" after host"#,
            r#"parse "https://u:***": invalid port ":***" after host"#,
        ),
        ("host=db password=abc user=u", "host=db password=*** user=u"),
        ("Authorization: Bearer eyJ0.abc", "Authorization: Bearer ***"),
    ] {
        assert_eq!(masked(text, &[], ""), expected);
    }
}

#[test]
fn what_only_looks_like_a_credential_stays() {
    for text in [
        "a/b.F(0x1?, {0x2?}, 0x3?)",
        "https://h.test:8443/a@v1",
        "https://h.test/a/b@v1#section",
        "Did you mean a/b? Write to me@example.test",
        "http://vault:8200 is down, so write to me@example.test",
        "Get https://h.test: EOF. Write to me@example.test",
        "pull app:v1@sha256:1234abcd",
        "a bearer token or basic authentication is needed; see issue #12",
    ] {
        assert_eq!(masked(text, &[], ""), text);
    }
}

const HOOK: &str = "https://hooks.test:8443/services/T01/Zx81kQ";
const REFUSED: &str = r#"Post "https://hooks.test:8443/services/T01/Zx81kQ": dial tcp hooks.test:8443: refused"#;

#[test]
fn a_secret_leaves_its_name_and_the_server() {
    let around = |inside| format!(r#"Post "https://hooks.test:8443/{inside}": dial tcp hooks.test:8443: refused"#);
    let configuration = "https://hooks.test:8443/services/T01/";
    let in_a_path = [("var.hook", "Zx81kQ"), ("url", HOOK)];
    assert_eq!(masked(REFUSED, &in_a_path, configuration), around("services/T01/<var.hook>"));
    assert_eq!(masked(REFUSED, &[("var.hook", HOOK), ("url", HOOK)], configuration), around("<var.hook>"));
    // As with a secret that an expression has changed, and as with a saved plan.
    assert_eq!(masked(REFUSED, &[("url", HOOK)], configuration), around("<url>"));
    assert_eq!(masked(REFUSED, &[("url", HOOK), ("protocol", "tcp")], ""), around("<url>"));
    assert_eq!(masked(REFUSED, &[("url", HOOK)], HOOK), REFUSED);
}

#[test]
fn what_only_looks_like_a_server_is_hidden() {
    for (secret, text, expected) in [
        ("http://tokenA1b:pa#ss@h.test/a", r#"parse "http://tokenA1b:pa": no"#, r#"parse "http://<var.a>": no"#),
        ("https://tokenA1b/E5@h.test/a.git", "at https://tokenA1b/E5@h.test/a.git", "at https://<var.a>"),
        ("https://eo7secret3xyz.h.test/", "at https://eo7secret3xyz.h.test/", "at https://<var.a>"),
    ] {
        assert_eq!(masked(text, &[("var.a", secret)], ""), expected);
    }
}

#[test]
fn a_sentence_keeps_the_words_that_it_shares_with_a_value() {
    let document = format!("certificate-authority-data: {}", "Ab3/".repeat(100));
    let values = [("var.kubeconfig", &*document), ("name", "db-connection-1"), ("method", "POST")];
    let text = "POST failed with 404: x509: certificate signed by unknown authority; connection refused";
    assert_eq!(masked(text, &values, "POST"), text);
    assert_eq!(masked("no db-connection-1, and no \"POST\"", &values, ""), "no <name>, and no \"<method>\"");
}

#[test]
fn a_short_value_that_may_be_a_secret_is_hidden_also_in_a_sentence() {
    let values = [("header", "Token Zq7x9Kw"), ("login", "tiger")];
    assert_eq!(masked("key (Zq7x9Kw) or tiger is wrong", &values, ""), "key (<header>) or <login> is wrong");
}

#[test]
fn a_short_secret_is_hidden_as_a_word_and_not_within_one() {
    assert_eq!(
        masked("on: pass is wrong, so no passage", &[("var.a", "pass")], ""),
        "on: <var.a> is wrong, so no passage"
    );
    assert_eq!(masked("got cGFzcw==", &[("var.a", "pass")], ""), "got <var.a>==");
}

#[test]
fn the_environment_gives_credentials_and_not_settings() {
    let variables = [
        ("ACME_TOKEN", "plain"),
        ("ACME_LOGIN", "Zx81kQ7"),
        ("DATABASE", "postgres://app:letmein@db/app"),
        ("TF_VAR_name", "alice-and-bob"),
        ("AWS_REGION", "eu-west-1"),
        ("SKIP_TOKEN", "true"),
        ("GIT_AUTHOR", "nobody"),
        ("ACME_CREDENTIALS", "/dev/null/missing.json"),
    ];
    let found = environment::among(variables.map(|(name, value)| (name.to_owned(), value.to_owned())));
    assert_eq!(
        mask("plain Zx81kQ7 letmein alice-and-bob eu-west-1 true nobody /dev/null", &*found, &PublicWords::default()),
        "<$ACME_TOKEN> <$ACME_LOGIN> <$DATABASE> <var.name> eu-west-1 true nobody /dev/null"
    );
}

#[test]
fn a_text_that_cannot_be_searched_keeps_only_gos_own_error() {
    let withheld = withhold("Post SECRET: stream error: stream ID 1; INTERNAL_ERROR; received from peer");
    assert!(withheld.starts_with("stream error: stream ID 1; INTERNAL_ERROR … ") && !withheld.contains("SECRET"));
}

fn spellings(secret: &str) -> Vec<String> {
    let json = serde_json::to_string(secret).unwrap();
    vec![
        secret.to_owned(),
        secret.to_ascii_lowercase(),
        serde_json::to_string(&json).unwrap(),
        json.replace('<', r"\u003c").replace('&', r"\u0026"),
        form_urlencoded::byte_serialize(secret.as_bytes()).collect(),
        percent_encoding::utf8_percent_encode(secret, percent_encoding::NON_ALPHANUMERIC).to_string(),
        STANDARD.encode(secret),
        STANDARD.encode(format!("user:{secret}")),
        URL_SAFE_NO_PAD.encode(format!("{{\"a\":{json}}}")),
    ]
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_spelling_of_a_secret_stays(
        secret in r#"Q[a-z #/?@:%&<"\\+=é🔑\n]{3,12}7[a-zA-Z #/?@:%&<"\\+=]{3,12}Z"#,
        is_known: bool,
    ) {
        let whole = format!("https://h.test/a/{secret}/b");
        let values = if is_known { [("var.a", &*secret)] } else { [("url", &*whole)] };
        for spelling in spellings(&secret) {
            let shown = masked(&format!("it said ({spelling}) no"), &values, "https://h.test/a/ /b");
            let inside = shown.strip_prefix("it said (").and_then(|rest| rest.strip_suffix(" no")).unwrap_or(&shown);
            // What looks like a query takes the bracket with it.
            let inside = inside.strip_suffix(')').unwrap_or(inside);
            let left = inside.replace("<var.a>", "").replace("<url>", "");
            prop_assert!(left.chars().all(|it| "\"\\=*".contains(it)), "{spelling} became {shown}");
        }
    }

    #[test]
    fn any_text_and_values_are_masked_with_no_panic(
        text in r#"([aé🔑:/@%#?=&" \\]|https://|dial tcp |Zx81kQ7é){0,30}"#,
        value in r#"([aé🔑:/@%#?=&" \\]|https://|Zx81kQ7é){0,12}"#,
    ) {
        let quoting = text + "Zx81kQ7é";
        let shown = masked(&quoting, &[("var.a", "Zx81kQ7é"), ("b", &value)], "a");
        prop_assert!(!shown.contains("Zx81kQ7é"));
    }
}
