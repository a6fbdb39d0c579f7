//! A webhook that stands in for whoever is on call.

use std::sync::{Arc, Mutex, PoisonError};

use axum::routing::post;
use axum::{Json, Router};
use serde_json::Value;

use super::background::{self, Background};
use super::stage::Stage;
use crate::output::{bold, safe, say};

pub struct Pager {
    pub url: String,
    alerts: Arc<Mutex<Vec<Value>>>,
    _server: Background<()>,
}

impl Pager {
    pub fn start() -> anyhow::Result<Self> {
        let alerts = Arc::new(Mutex::new(Vec::new()));
        let received = alerts.clone();
        let receive = async move |Json(message): Json<Value>| {
            let alerts = message["alerts"].as_array().cloned().unwrap_or_default();
            received.lock().unwrap_or_else(PoisonError::into_inner).extend(alerts);
        };
        let (url, server) = background::serve(Router::new().route("/", post(receive)))?;
        Ok(Self { url, alerts, _server: server })
    }

    /// Waits until an alert of this name has fired, and prints the latest.
    pub fn show(&self, stage: &Stage, name: &str) -> anyhow::Result<()> {
        let alert = stage.wait_for(&format!("the alert {name}"), || {
            let alerts = self.alerts.lock().unwrap_or_else(PoisonError::into_inner);
            Ok(alerts.iter().rfind(|it| it["labels"]["alertname"] == name && it["status"] == "firing").cloned())
        })?;
        let text = |value: &Value| safe(value.as_str().unwrap_or_default()).into_owned();
        say!("    {}", bold(&format!("[{}] {name}", text(&alert["labels"]["severity"]))))?;
        let [summary, evidence, command] =
            ["summary", "description", "command"].map(|it| text(&alert["annotations"][it]));
        Ok(stage.quote(&format!("{summary}\n{evidence}\nNext: {command}"))?)
    }
}
