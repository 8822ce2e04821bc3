//! Chromium, driven through its DevTools protocol on a pair of pipes.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::support::process::command;
use crate::support::{Folder, wait_until};

/// The protocol is spoken on the descriptors 3 and 4. The time limit ends a browser that hangs, and so the test.
const LAUNCH: &str = r#"exec timeout 300 chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#;
const MOST_TABS: usize = 150;

pub struct Browser {
    child: Child,
    answers: BufReader<ChildStdout>,
    session: Option<String>,
    calls: u64,
    /// These are the script's exceptions, and what the content policy has refused.
    pub complaints: Vec<String>,
    _profile: Folder,
}

impl Browser {
    pub fn with_width(pixels: u32) -> Self {
        let profile = Folder::new();
        let mut launch = command("sh", &["-c", LAUNCH, "sh", "--headless", "--disable-gpu", "--no-first-run"]);
        launch.args(["--disable-background-networking", "--disable-component-update", "--disable-sync"]);
        launch.args(["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]);
        launch.args(["--remote-debugging-pipe", &format!("--user-data-dir={}", profile.root())]);
        launch.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let mut child = launch.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        let mut browser = Self { child, answers, session: None, calls: 0, complaints: Vec::new(), _profile: profile };

        browser.call(
            "Browser.grantPermissions",
            json!({"permissions": ["clipboardReadWrite", "clipboardSanitizedWrite"]}),
        );
        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let attached = browser.call("Target.attachToTarget", json!({"targetId": tab["targetId"], "flatten": true}));
        browser.session = attached["sessionId"].as_str().map(str::to_owned);
        browser.call("Runtime.enable", json!({}));
        browser.call("Log.enable", json!({}));
        browser.call("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
        browser.resize(pixels);
        browser
    }

    pub fn resize(&mut self, width: u32) {
        let metrics = json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", metrics);
    }

    pub fn turn_scripts_off(&mut self) {
        self.call("Emulation.setScriptExecutionDisabled", json!({"value": true}));
    }

    pub fn open(&mut self, url: &str) {
        self.load(|browser| _ = browser.call("Page.navigate", json!({"url": url})));
    }

    /// Waits for the new document that `action` leads to.
    pub fn load(&mut self, action: impl FnOnce(&mut Self)) {
        self.ask("window.isOld = true");
        action(self);
        self.wait_until("!window.isOld && document.readyState == 'complete'");
    }

    /// Returns the value of an expression, which is null if it throws.
    pub fn ask(&mut self, expression: &str) -> Value {
        let parameters = json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        self.call("Runtime.evaluate", parameters)["result"]["value"].take()
    }

    /// Returns the visible text of each element that the selector finds.
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        let all = format!("[...document.querySelectorAll({selector:?})].filter(e => e.checkVisibility())");
        serde_json::from_value(self.ask(&format!("{all}.map(e => e.innerText)"))).unwrap_or_default()
    }

    #[track_caller]
    pub fn wait_until(&mut self, expression: &str) {
        wait_until(expression, || self.ask(expression) == true);
    }

    pub fn press(&mut self, key: &str) {
        let (code, text) = match key {
            "Tab" => (9, ""),
            "Enter" => (13, "\r"),
            "ArrowLeft" => (37, ""),
            "ArrowRight" => (39, ""),
            "ArrowDown" => (40, ""),
            letter => (0, letter),
        };
        for kind in ["keyDown", "keyUp"] {
            self.call(
                "Input.dispatchKeyEvent",
                json!({"type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text}),
            );
        }
    }

    pub fn type_text(&mut self, text: &str) {
        for letter in text.chars() {
            self.press(&letter.to_string());
        }
    }

    /// Presses Tab until the focus is on such an element, which must then be in sight.
    #[track_caller]
    pub fn tab_to(&mut self, selector: &str) {
        for _ in 0..MOST_TABS {
            if self.ask(&format!("document.activeElement.matches({selector:?})")) == true {
                let sides = "document.activeElement.getBoundingClientRect()";
                return self
                    .wait_until(&format!("{sides}.left >= 0 && {sides}.right <= innerWidth && {sides}.width > 0"));
            }
            self.press("Tab");
        }
        panic!("Tab does not reach {selector}");
    }

    #[track_caller]
    pub fn follow(&mut self, selector: &str) {
        self.tab_to(selector);
        self.load(|browser| browser.press("Enter"));
    }

    /// Returns null for an error, as there is while one document gives way to the next.
    fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.calls += 1;
        let mut message = json!({"id": self.calls, "method": method, "params": parameters});
        if let Some(session) = &self.session {
            message["sessionId"] = session.as_str().into();
        }
        self.child.stdin.as_mut().unwrap().write_all(format!("{message}\0").as_bytes()).unwrap();
        loop {
            let mut bytes = Vec::new();
            self.answers.read_until(0, &mut bytes).unwrap();
            assert!(bytes.pop().is_some(), "chromium has ended, or is missing; tests/real-parts installs it");
            let mut answer: Value = serde_json::from_slice(&bytes).unwrap();
            if answer["id"] == self.calls {
                return answer["result"].take();
            }
            if answer["method"] == "Runtime.exceptionThrown" || answer["params"]["entry"]["source"] == "security" {
                self.complaints.push(answer.to_string());
            }
        }
    }
}

/// Chromium ends when its pipe is closed, which `wait` does.
impl Drop for Browser {
    fn drop(&mut self) {
        _ = self.child.wait();
    }
}
