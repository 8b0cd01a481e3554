//! Real Chromium, driven over its DevTools pipe.

use std::io::{BufRead as _, BufReader, Write as _};
use std::os::unix::process::CommandExt as _;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use base64::Engine as _;
use serde_json::{Value, json};

use crate::{eventually, programs};

pub struct Browser {
    child: Child,
    answers: BufReader<ChildStdout>,
    session: Option<String>,
    asked: u64,
    /// Console messages, exceptions and requests for anything but the page itself.
    pub complaints: Vec<Value>,
    _profile: tempfile::TempDir,
}

impl Browser {
    pub fn start() -> Self {
        let profile = tempfile::tempdir().unwrap();
        let mut command = Command::new("sh");
        // Chromium reads commands from descriptor 3, and answers on 4.
        command
            .args(["-c", r#"exec "$0" "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#])
            .arg(programs::system("chromium"));
        command.args([
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--remote-debugging-pipe",
            "--hide-scrollbars",
        ]);
        command.args([
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--disable-dev-shm-usage",
        ]);
        command
            .arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
            .arg(format!("--user-data-dir={}", profile.path().display()));
        command.args(nix::unistd::geteuid().is_root().then_some("--no-sandbox"));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0).spawn().unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        let mut browser = Self { child, answers, session: None, asked: 0, complaints: Vec::new(), _profile: profile };
        let target = browser.ask("Target.createTarget", json!({ "url": "about:blank" }));
        let attached = browser.ask("Target.attachToTarget", json!({ "targetId": target["targetId"], "flatten": true }));
        browser.ask(
            "Browser.grantPermissions",
            json!({ "permissions": ["clipboardReadWrite", "clipboardSanitizedWrite"] }),
        );
        browser.session = attached["sessionId"].as_str().map(String::from);
        for domain in ["Runtime", "Log", "Network"] {
            browser.ask(&format!("{domain}.enable"), json!({}));
        }
        browser.ask("Emulation.setFocusEmulationEnabled", json!({ "enabled": true }));
        browser.resize(1366, 900);
        browser
    }

    pub fn ask(&mut self, method: &str, parameters: Value) -> Value {
        self.asked += 1;
        let mut question = json!({ "id": self.asked, "method": method, "params": parameters });
        self.session.iter().for_each(|session| question["sessionId"] = session.as_str().into());
        write!(self.child.stdin.as_mut().unwrap(), "{question}\0").unwrap();
        loop {
            let mut bytes = Vec::new();
            self.answers.read_until(0, &mut bytes).unwrap();
            let message: Value = serde_json::from_slice(bytes.strip_suffix(&[0]).expect("Chromium has gone")).unwrap();
            if message["id"] == self.asked {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].clone();
            }
            let is_complaint = match message["method"].as_str().unwrap_or_default() {
                "Runtime.consoleAPICalled" | "Runtime.exceptionThrown" | "Log.entryAdded" => true,
                "Network.requestWillBeSent" => {
                    message["params"]["type"] != "Document" && message["params"]["request"]["url"] != "data:,"
                }
                _ => false,
            };
            self.complaints.extend(is_complaint.then_some(message));
        }
    }

    pub fn resize(&mut self, width: u32, height: u32) {
        self.ask(
            "Emulation.setDeviceMetricsOverride",
            json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false }),
        );
    }

    pub fn visit(&mut self, url: &str) {
        self.ask("Page.navigate", json!({ "url": url }));
        eventually("the page to load", || (self.run("document.readyState") == "complete").then_some(()));
    }

    pub fn open(&mut self, page: &Path) {
        self.open_url(&format!("file://{}", page.display()));
    }

    /// Loads a page of tfshim's afresh, and waits until all of it is drawn.
    pub fn open_url(&mut self, url: &str) {
        self.visit("about:blank");
        self.ask("Page.navigate", json!({ "url": url }));
        self.wait_for("document.body?.ariaBusy == 'false'");
    }

    #[track_caller]
    pub fn wait_for(&mut self, condition: &str) {
        eventually(condition, || (self.run(condition) == true).then_some(()));
    }

    /// What axe-core objects to in the page as it is now.
    pub fn accessibility_problems(&mut self) -> Value {
        self.ask("Runtime.evaluate", json!({ "expression": std::fs::read_to_string(programs::axe()).unwrap() }));
        self.run("axe.run().then(found => found.violations.map(rule => [rule.id, rule.nodes[0].html, rule.nodes[0].failureSummary]))")
    }

    pub fn clipboard(&mut self) -> String {
        self.run("navigator.clipboard.readText()").as_str().unwrap().to_owned()
    }

    /// Evaluates an expression once the page has painted what it had in hand.
    pub fn run(&mut self, expression: &str) -> Value {
        let expression = format!("new Promise(requestAnimationFrame).then(() => ({expression}))");
        let answer = self
            .ask("Runtime.evaluate", json!({ "expression": expression, "awaitPromise": true, "returnByValue": true }));
        assert!(answer["exceptionDetails"].is_null(), "{answer}");
        answer["result"]["value"].clone()
    }

    pub fn text(&mut self, selector: &str) -> String {
        self.run(&format!("document.querySelector({selector:?}).innerText")).as_str().unwrap().to_owned()
    }

    /// The element's left, top, width and height, once it has been scrolled into view.
    pub fn place(&mut self, selector: &str) -> [f64; 4] {
        let measure = "(e => (e.scrollIntoView({ block: 'nearest' }), e.getBoundingClientRect()))";
        let found =
            self.run(&format!("(r => [r.x, r.y, r.width, r.height])({measure}(document.querySelector({selector:?})))"));
        serde_json::from_value(found).unwrap()
    }

    pub fn click(&mut self, selector: &str) {
        let [x, y, width, height] = self.place(selector);
        self.drag([x + width / 2.0, y + height / 2.0], 0.0);
    }

    /// With no distance, a click.
    pub fn drag(&mut self, [x, y]: [f64; 2], distance: f64) {
        for (kind, x) in [("mousePressed", x), ("mouseMoved", x + distance), ("mouseReleased", x + distance)] {
            self.ask(
                "Input.dispatchMouseEvent",
                json!({ "type": kind, "x": x, "y": y, "button": "left", "clickCount": 1 }),
            );
        }
    }

    pub fn press(&mut self, key: &str) {
        // The browser itself acts only on a key that comes with its code or its text.
        let event = match key {
            "Tab" => json!({ "type": "rawKeyDown", "key": key, "windowsVirtualKeyCode": 9 }),
            "Enter" => json!({ "type": "keyDown", "key": key, "windowsVirtualKeyCode": 13, "text": "\r" }),
            _ => json!({ "type": "rawKeyDown", "key": key }),
        };
        self.ask("Input.dispatchKeyEvent", event);
    }

    pub fn type_text(&mut self, text: &str) {
        self.ask("Input.insertText", json!({ "text": text }));
    }

    pub fn screenshot(&mut self, path: &Path) {
        self.run("0");
        let shot = self.ask("Page.captureScreenshot", json!({}));
        std::fs::write(path, base64::engine::general_purpose::STANDARD.decode(shot["data"].as_str().unwrap()).unwrap())
            .unwrap();
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = nix::sys::signal::killpg(
            nix::unistd::Pid::from_raw(self.child.id().cast_signed()),
            nix::sys::signal::Signal::SIGKILL,
        );
        let _ = self.child.wait();
    }
}
