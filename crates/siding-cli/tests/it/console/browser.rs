//! Headless Chromium, driven over WebDriver.

use std::process::Command;

use reqwest::blocking::Client;
use serde_json::{Value, json};

use crate::support::{DEADLINE, Process, Run, Scratch, eventually, free_port};

const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";

pub struct Browser {
    client: Client,
    session: String,
    _driver: Process,
    _profile: Scratch,
}

impl Browser {
    pub fn start() -> Self {
        let (port, profile) = (free_port(), Scratch::new());
        let mut driver =
            Command::new("chromedriver").arg(format!("--port={port}")).env("TMPDIR", profile.dir()).start();
        driver.wait_for_port(port);
        let client = Client::builder().no_proxy().timeout(DEADLINE).build().unwrap();
        let mut browser =
            Self { client, session: format!("http://127.0.0.1:{port}/session"), _driver: driver, _profile: profile };
        // Containers have no user namespaces for the sandbox. No name resolves, so nothing can come from elsewhere.
        let args = [
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            "--window-size=1280,1000",
        ];
        let wanted = json!({"goog:chromeOptions": {"args": args}, "goog:loggingPrefs": {"browser": "WARNING"}});
        let session = browser.call("", json!({"capabilities": {"alwaysMatch": wanted}})).unwrap();
        browser.session += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    fn call(&self, path: &str, body: Value) -> Result<Value, Value> {
        let response = self.client.post(format!("{}{path}", self.session)).json(&body).send().unwrap();
        let is_success = response.status().is_success();
        let value = response.json::<Value>().unwrap()["value"].take();
        if is_success { Ok(value) } else { Err(value["message"].clone()) }
    }

    pub fn open(&self, url: &str) {
        self.call("/url", json!({"url": url})).unwrap();
    }

    /// Tries until it works, since a live page replaces its elements.
    #[track_caller]
    fn act(&self, selector: &str, action: &str, body: Value) {
        eventually(&format!("{selector} on the page"), || {
            let element = self.call("/element", json!({"using": "css selector", "value": selector}))?;
            self.call(&format!("/element/{}/{action}", element[ELEMENT].as_str().unwrap()), body.clone())
        });
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.act(selector, "click", json!({}));
    }

    #[track_caller]
    pub fn type_into(&self, selector: &str, text: &str) {
        self.act(selector, "value", json!({"text": text}));
    }

    /// Waits until an element shows this text, without loading the page again.
    #[track_caller]
    pub fn sees(&self, selector: &str, text: &str) {
        let script = "return document.querySelector(arguments[0])?.innerText ?? ''";
        eventually(&format!("{text:?} in {selector}"), || {
            let shown = self.call("/execute/sync", json!({"script": script, "args": [selector]}))?;
            if shown.as_str().is_some_and(|shown| shown.contains(text)) { Ok(()) } else { Err(shown) }
        });
    }

    /// Script errors, failed loads, and whatever the content security policy has blocked.
    pub fn complaints(&self) -> Value {
        self.call("/se/log", json!({"type": "browser"})).unwrap()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.client.delete(&self.session).send();
    }
}
