use protocol::schema::testing::shape;
use serde_json::{Value as Json, json};

use super::*;

struct Scripted<F> {
    answer: F,
    tries: usize,
}

impl<F: FnMut(&Json) -> Verdict> Test for Scripted<F> {
    fn test(&mut self, value: &Value, _: &str) -> Result<Verdict, Stop> {
        self.tries += 1;
        Ok((self.answer)(&value::to_json(value)))
    }
}

struct Searched {
    conclusion: String,
    needs: Vec<String>,
    smallest: Json,
    tries: usize,
}

fn search(request: Json, answer: impl FnMut(&Json) -> Verdict) -> Searched {
    let shape = shape(json!({
        "required_name": "string", "endpoint": "string", "a": "string", "b": "string", "c": "string", "n": "number",
        "body": "string", "list": ["list", "string"], "secret": ["map", "string"], "any": "dynamic",
        "rule": ["list", ["object", { "port": "number", "tags": ["map", "string"] }]],
    }));
    let mut tester = Scripted { answer, tries: 0 };
    let caution = Caution { longest_name: 64, reach: Reach::Read };
    let mut search = Search::new(&shape, value::from_json(&request), caution, &mut tester);
    let conclusion = format!("{:?}", search.run(true));
    let needs = search.needs().iter().map(Need::to_string).collect();
    let smallest = search.into_smallest().map(|value| value::to_json(&value)).unwrap_or_default();
    Searched { conclusion, needs, smallest, tries: tester.tries }
}

fn fails_if(condition: bool) -> Verdict {
    if condition { Verdict::Same } else { Verdict::Passes }
}

fn text<'a>(request: &'a Json, name: &str) -> &'a str {
    request[name].as_str().unwrap_or_default()
}

fn with_body(body: &str) -> Json {
    json!({ "required_name": "a", "a": "1", "b": "2", "body": body, "c": "3", "n": 4, "list": ["a", "b"] })
}

#[test]
fn any_limit_in_a_50_kb_value_is_found_exactly_within_40_tries() {
    let script = format!("#!/bin/sh\n{}", "echo one\n".repeat(5600));
    let document = json!({ "id": "a", "script": script }).to_string();
    type IsValid = fn(&str) -> bool;
    let kinds: [(&str, IsValid); 3] = [
        (&script, |_| true),
        (&script, |body| body.starts_with("#!")),
        (&document, |body| body.contains(r#""id":"a""#) && serde_json::from_str::<Json>(body).is_ok()),
    ];
    for (body, is_valid) in kinds {
        for limit in [300, 8191, 16_384, 16_385, 50_000] {
            let found = search(with_body(body), |request| match text(request, "body") {
                body if is_valid(body) => fails_if(body.len() > limit),
                _ => Verdict::Rejected,
            });
            let [passes, fails] = [limit, limit + 1].map(text::units::exact);
            assert_eq!(found.needs[0], format!("`body` passes at {passes} bytes and fails at {fails}"));
            assert_eq!((found.needs.len(), text(&found.smallest, "body").len()), (2, limit + 1));
            assert!(found.tries <= 40, "{} tries", found.tries);
        }
    }
}

#[test]
fn a_limit_is_found_in_base64_in_a_secret_and_across_two_strings() {
    let found = search(with_body(&"QUJD".repeat(5000)), |request| match text(request, "body").len() {
        size if size % 4 == 0 => fails_if(size > 1000),
        _ => Verdict::Rejected,
    });
    assert_eq!(found.needs[0], "`body` passes at 1,000 bytes and fails at 1,004");

    let request = json!({ "secret": { "KEY": "s".repeat(900) }, "a": "a".repeat(800) });
    let found = search(request, |it| fails_if(text(&it["secret"], "KEY").len() + text(it, "a").len() > 1000));
    assert_eq!(
        found.needs,
        ["`a` passes at 799 bytes and fails at 800", "`secret[(sensitive)]` passes at 200 bytes and fails at 201"]
    );
}

#[test]
fn of_a_url_only_the_query_is_shortened() {
    let url = format!("https://a.test/b?q={}&c=d", "q".repeat(5000));
    let found = search(json!({ "endpoint": url }), |request| {
        let url = text(request, "endpoint");
        assert!(url.starts_with("https://a.test/b?q=") && url.ends_with("&c=d"));
        fails_if(url.len() > 2000)
    });
    assert_eq!(found.needs, ["`endpoint` passes at 2,000 bytes and fails at 2,001"]);
}

#[test]
fn only_the_attributes_elements_and_characters_that_the_failure_needs_are_left() {
    let rules: Vec<_> = (0..30).map(|port| json!({ "port": port, "tags": { "a": "1", "b": "2" } })).collect();
    let request = json!({ "endpoint": "e", "a": "1", "rule": rules, "body": format!("{0}<é>{0}", "é ".repeat(400)) });
    let found = search(request, |request| {
        assert_eq!(request["endpoint"], "e");
        let is_bad = |rule: &Json| rule["port"] == 22 && rule["tags"]["b"].is_string();
        let has_bad_rule = request["rule"].as_array().is_some_and(|rules| rules.iter().any(is_bad));
        fails_if(has_bad_rule && text(request, "body").contains("<é>"))
    });
    let smallest = json!({ "endpoint": "e", "a": null, "rule": [{ "port": 22, "tags": { "b": "2" } }], "body": "<é>" });
    assert_eq!((found.smallest, found.needs.len()), (smallest, 4));
    assert!(found.needs.contains(&r#"`rule[0].tags["b"]` is needed: without it, the call does not fail so"#.into()));
}

#[test]
fn the_number_of_elements_can_be_the_cause() {
    let request = json!({ "a": "1", "list": (0..500).map(|number| number.to_string()).collect::<Vec<_>>() });
    let found = search(request, |request| fails_if(request["list"].as_array().map_or(0, Vec::len) > 100));
    assert_eq!(found.needs, ["`list` passes at 100 elements and fails at 101"]);
    assert!(found.tries < 25, "{} tries", found.tries);
}

#[test]
fn a_failure_that_comes_and_goes_or_always_comes_has_no_cause_in_the_request() {
    let request = || with_body(&"a".repeat(1000));
    for (failing_tries, conclusion) in
        [(0, "DoesNotRepeat"), (1, "DoesNotRepeat"), (3, "Unsteady"), (99, "NotTheRequest")]
    {
        let mut tries = 0;
        let found = search(request(), |_| {
            tries += 1;
            fails_if(tries <= failing_tries)
        });
        assert_eq!(found.conclusion, conclusion);
    }
}

#[test]
fn a_failure_by_chance_is_hardly_ever_given_a_cause() {
    let mut random = fastrand::Rng::with_seed(1);
    for chance in [0.4, 0.6, 0.8] {
        let request = || json!({ "a": "1", "body": "a".repeat(100) });
        let searches = (0..1000).map(|_| search(request(), |_| fails_if(random.f64() < chance)));
        let mistaken = searches.filter(|found| found.conclusion == "Shrunk").count();
        assert!(mistaken < 10, "{mistaken} of 1000 at {chance}");
    }
}

#[test]
fn a_count_is_found_among_few_elements_and_in_a_json_document() {
    let request = json!({ "list": (0..20).map(|number| number.to_string()).collect::<Vec<_>>() });
    let found = search(request, |request| fails_if(request["list"].as_array().map_or(0, Vec::len) > 5));
    assert_eq!(found.needs, ["`list` passes at 5 elements and fails at 6"]);

    let document = json!({ "id": "a", "tags": [1], "spec": { "rules": Vec::from_iter(0..40) } });
    let found = search(json!({ "body": document.to_string() }), |request| {
        let Ok(document) = serde_json::from_str::<Json>(text(request, "body")) else { return Verdict::Rejected };
        fails_if(document["spec"]["rules"].as_array().unwrap().len() > 10)
    });
    assert_eq!(found.needs, ["`body` passes at 10 elements and fails at 11"]);
}
