//! An API that counts its objects, and an `http` backend beside it. An object's id is the text that it was made with.
//!
//! A text's first word chooses a behaviour: `hang`, `slow`, `timed`, `broken`, or `unique`, which refuses a second one.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::eventually;
use crate::lab::Lab;
use crate::server::{Reply, Seen, Server, Speaks};

#[derive(Clone, Default)]
pub struct Contents {
    /// A duplicate is here twice.
    pub objects: Vec<String>,
    pub state: String,
    pub lock: Option<String>,
    /// How many creates, updates and deletes it has been sent.
    pub changes: usize,
    /// Otherwise an object whose text begins with `hang` is like any other.
    pub hangs: bool,
    pub refuses_updates: bool,
    /// Of the changes whose text begins with `timed`.
    pub answers_at: Option<Instant>,
    /// Of each other change.
    pub latency: Duration,
}

pub struct Cloud {
    pub server: Server,
    contents: Arc<Mutex<Contents>>,
}

impl Cloud {
    pub fn start() -> Self {
        let contents = Arc::new(Mutex::new(Contents { hangs: true, ..Contents::default() }));
        let shared = contents.clone();
        Self { server: Server::start(Speaks::Plain, move |request| shared.lock().unwrap().answer(request)), contents }
    }

    pub fn contents(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock().unwrap()
    }

    pub fn backend(&self) -> String {
        let url = format!("http://{}/state", self.server.address);
        format!(
            "terraform {{\n backend \"http\" {{\n address = {url:?}\n lock_address = {url:?}\n unlock_address = {url:?}\n }}\n}}\n"
        )
    }

    /// Like [`Self::backend`], with no lock for a kill to leave behind.
    pub fn backend_with_no_lock(&self) -> String {
        format!("terraform {{\n backend \"http\" {{ address = \"http://{}/state\" }}\n}}\n", self.server.address)
    }

    /// Installs the test providers, points them here, and runs `init`.
    pub fn serve(&self, mut lab: Lab, configuration: &str) -> Lab {
        lab.set("FALLBACK_ENDPOINT", format!("http://{}", self.server.address));
        lab.set("SENDS_DELETES", "1");
        lab.with(&["legacy", "modern"], configuration)
    }

    #[track_caller]
    pub fn wait_for_object(&self, id: &str) {
        eventually(id, || self.contents().objects.iter().any(|object| object == id).then_some(()));
    }
}

impl Contents {
    fn answer(&mut self, request: &Seen) -> Reply {
        let body = String::from_utf8_lossy(&request.body).into_owned();
        match request.target.strip_prefix("/objects/") {
            Some(id) => self.answer_as_api(&request.method, id, &serde_json::from_str(&body).unwrap_or_default()),
            None => self.answer_as_backend(&request.method, body),
        }
    }

    fn answer_as_backend(&mut self, method: &str, body: String) -> Reply {
        match (method, &self.lock) {
            ("GET", _) => return Reply::With(if self.state.is_empty() { 404 } else { 200 }, self.state.clone()),
            ("LOCK", Some(holder)) => return Reply::With(423, holder.clone()),
            ("LOCK", None) => self.lock = Some(body),
            ("UNLOCK", _) => self.lock = None,
            _ => self.state = body,
        }
        Reply::With(200, String::new())
    }

    fn answer_as_api(&mut self, method: &str, id: &str, sent: &Value) -> Reply {
        let is_create = id.is_empty();
        let id = if is_create { sent["text"].as_str().unwrap() } else { id };
        let position = self.objects.iter().position(|object| object == id);
        match (method, position) {
            ("POST", Some(_)) if is_create && id.starts_with("unique") => {
                return Reply::WithHeader(409, ("reason", ": the object already exists".into()), "{}".into());
            }
            ("POST", _) if is_create => self.objects.push(id.to_owned()),
            ("POST", _) if self.refuses_updates => return Reply::With(503, "{}".into()),
            (_, None) => return Reply::With(404, "{}".into()),
            ("GET", _) => return Reply::With(200, json!({ "id": id }).to_string()),
            ("DELETE", Some(position)) => drop(self.objects.remove(position)),
            _ => {}
        }
        self.changes += 1;
        let answer = if id.starts_with("broken") { json!({ "id": id, "broken": true }) } else { json!({ "id": id }) };
        let latency = match self.answers_at {
            Some(moment) if id.starts_with("timed") => moment.saturating_duration_since(Instant::now()),
            _ if id.starts_with("slow") => Duration::from_millis(1500),
            _ => self.latency,
        };
        match id.starts_with("hang") && self.hangs {
            true => Reply::Never,
            false => Reply::After(latency, Box::new(Reply::With(200, answer.to_string()))),
        }
    }
}
