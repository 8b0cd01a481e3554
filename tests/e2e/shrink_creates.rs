//! A search that creates real objects, in a throwaway account.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use tfshim_tests::lab::Lab;
use tfshim_tests::process::Run as _;
use tfshim_tests::server::{Reply, Seen, Server, Speaks};
use tfshim_tests::{eventually, files_under, list, scenarios};

use crate::api::echo;
use crate::lab;
use crate::shrink::{THROWAWAY, reasons, shrunk};

const SHRINK: &str = "shrink --throwaway-account";

/// An API that keeps objects by their ids, and closes the connection on a large one.
#[derive(Default)]
struct Store {
    objects: Mutex<BTreeSet<String>>,
    refuses_deletes: AtomicBool,
    /// Held by a test to keep an answer to a create back.
    gate: Mutex<()>,
}

impl Store {
    fn serve(self: &Arc<Self>) -> Server {
        let store = self.clone();
        Server::start(Speaks::Http2, move |seen| store.answer(seen))
    }

    fn answer(&self, seen: &Seen) -> Reply {
        let id = seen.target.rsplit('/').next().unwrap();
        match &*seen.method {
            "POST" if seen.body.len() > 16_384 => Reply::Reset,
            "POST" => {
                let object: Value = serde_json::from_slice(&seen.body).unwrap_or_default();
                let Some(id) = object["id"].as_str() else { return Reply::With(400, "{}".into()) };
                assert!(self.objects.lock().unwrap().insert(id.to_owned()), "{id} was created twice");
                drop(self.gate.lock());
                echo(seen)
            }
            "DELETE" if self.refuses_deletes.load(Ordering::Relaxed) => Reply::With(403, "{}".into()),
            "DELETE" if self.objects.lock().unwrap().remove(id) => Reply::With(200, "{}".into()),
            _ => Reply::With(404, "{}".into()),
        }
    }

    fn ids(&self) -> Vec<String> {
        self.objects.lock().unwrap().iter().cloned().collect()
    }
}

fn failed_create(api: &Server) -> Lab {
    let mut lab = lab().with(&["restapi"], &scenarios::objects(&[("small", 100), ("large", 50_000)]));
    let route = lab.use_api(api);
    lab.traced(&format!("--record {route}"), "apply -auto-approve -parallelism=1").run().exits(1);
    lab
}

/// The objects in the lists on disk that are known to exist.
fn listed(lab: &Lab, status: &str) -> Vec<Value> {
    let lists = files_under(&lab.path("store/shrink")).into_iter();
    let lists: Vec<Value> = lists.map(|(_, content)| serde_json::from_slice(&content).unwrap()).collect();
    lists.iter().flat_map(|it| list(&it["objects"])).filter(|it| it["status"] == status).cloned().collect()
}

#[test]
fn what_a_try_creates_is_destroyed_and_nothing_else_is_touched() {
    let store = Arc::<Store>::default();
    let api = store.serve();
    let lab = failed_create(&api);
    let earlier = api.seen().len();
    lab.tfshim(SHRINK).current_dir(lab.path("home")).run().exits(2).says("name the run that you mean");
    assert_eq!(api.seen().len(), earlier);
    let found = shrunk(&lab, THROWAWAY, 0);
    assert_eq!(reasons(&found), ["data size", "path required"]);
    assert!(found["attributes"][0]["fails_bytes"] == 16_385 && found["tries"].as_u64() <= Some(40), "{found:#}");
    assert_eq!(store.ids(), ["small"]);
    let others: Vec<_> = api.seen().split_off(earlier).into_iter().filter(|seen| seen.method != "POST").collect();
    assert!(!others.is_empty() && others.iter().all(|seen| seen.target.ends_with("/large")), "{others:?}");
    assert!(listed(&lab, "exists").is_empty());
    lab.assert_nothing_is_left();
}

#[test]
fn a_try_keeps_the_way_to_its_delete() {
    let store = Arc::<Store>::default();
    let api = store.serve();
    let objects = scenarios::objects(&[("small", 100), ("large", 50_000)]);
    let mut lab = lab().with(&["restapi"], &objects.replace("  path", "  destroy_path = \"/remove/{id}\"\n  path"));
    let options = format!("--record {}", lab.use_api(&api));
    lab.apply(&options).exits(1);
    let found = shrunk(&lab, THROWAWAY, 0);
    assert_eq!(reasons(&found), ["data size", "destroy_path destination", "path required"]);
    assert!(list(&found["left"]).iter().all(|entry| entry["arguments"].is_null()), "{found}");
    assert!(api.seen().iter().all(|seen| seen.method != "DELETE" || seen.target == "/remove/large"));
    assert_eq!(store.ids(), ["small"]);
}

#[test]
fn an_object_that_cannot_be_destroyed_stops_the_search_and_is_listed() {
    let store = Arc::<Store>::default();
    let api = store.serve();
    let lab = failed_create(&api);
    store.refuses_deletes.store(true, Ordering::Relaxed);
    let ran = lab.tfshim(SHRINK).run().exits(1).says("Not destroyed: the restapi_object with the id large");
    ran.says("403").says("an object could not be destroyed");
    assert_eq!((store.ids().len(), &listed(&lab, "exists")[0]["id"]), (2, &json!("large")));
}

#[test]
fn a_create_that_is_under_way_is_listed_on_a_kill_and_destroyed_on_ctrl_c() {
    for signal in [Signal::SIGKILL, Signal::SIGINT] {
        let store = Arc::<Store>::default();
        let api = store.serve();
        let lab = failed_create(&api);
        let gate = store.gate.lock().unwrap();
        let search = lab.tfshim(SHRINK).start();
        eventually("a create", || (store.ids().len() == 2).then_some(()));
        let next_try = search.stderr().matches("tfshim: try ").count() + 1;
        assert_eq!(listed(&lab, "may_exist").last().unwrap()["try"], next_try);
        search.signal_group(signal);
        if signal == Signal::SIGINT {
            search.wait_for("stopping once this try's object is destroyed");
        }
        drop(gate);
        search.wait();
        lab.wait_for_every_process();
        let is_listed = listed(&lab, "may_exist").iter().any(|entry| entry["try"] == next_try);
        assert_eq!((store.ids().len(), is_listed), if signal == Signal::SIGINT { (1, false) } else { (2, true) });
    }
}

#[test]
fn neither_a_delete_nor_a_file_of_this_machine_is_the_subject_of_a_try() {
    let lab = lab().with(&["local"], &scenarios::files(&[("a", 18_000)]));
    let fault = "--record --fault reset=INTERNAL_ERROR,rpc=ApplyResourceChange";
    lab.apply(fault).exits(1);
    let failed_create = lab.report()["run"]["id"].as_str().unwrap().to_owned();
    lab.plain("apply -auto-approve").ok();
    lab.tfshim(&format!("{SHRINK} {failed_create}")).run().exits(1).says("not a matter of the request");
    lab.traced(fault, "destroy -auto-approve").run().exits(1);
    lab.tfshim(SHRINK).run().exits(2).says("it updates or deletes an object that exists");
    assert_eq!(lab.read("a.txt").len(), 18_000);

    let outside = lab.write("../outside.txt", "mine");
    lab.write("main.tf", format!("resource \"local_file\" \"b\" {{\n filename = {outside:?}\n content = \"b\"\n}}"));
    lab.traced(fault, "apply -auto-approve -target local_file.b").run().exits(1);
    lab.tfshim(SHRINK).run().exits(2).says("names a file outside the working directory");
    assert_eq!(lab.read(outside), "mine");
}
