use serde_json::{Value, json};
use siding_core::Record;
use siding_pipeline::Definition;
use siding_pipeline::check::{Fate, Sampler};
use siding_pipeline::yaml::Document;

/// Paths on the first line, and a payload. What is left of JSON is JSON, and no longer.
pub fn remove(data: &[u8]) -> bool {
    let Some((paths, payload)) = first_line(data) else { return false };
    let steps = json!([{"remove": paths.split(';').collect::<Vec<_>>()}]);
    let Some(Fate::Sent { value, .. }) = fate(steps, json!("stdout"), payload) else { return false };
    let is_json = |bytes| serde_json::from_slice::<Value>(bytes).is_ok();
    assert!(value.len() <= payload.len() && (is_json(&value) || !is_json(payload)));
    true
}

/// A template on the first line, and a payload. It stands in a URL and in a header, and gets out of neither.
pub fn template(data: &[u8]) -> bool {
    let Some((template, payload)) = first_line(data) else { return false };
    let sink = json!({"http": {"url": format!("http://127.0.0.1/{template}"), "headers": {"x": template}}});
    let Some(Fate::Sent { request: Some(request), .. }) = fate(json!([]), sink, payload) else { return false };
    assert!(request.url.starts_with("http://127.0.0.1/") && !request.url.contains(['#', ' ', '\r', '\n']));
    assert!(request.headers.values().all(|value| !value.contains(['\r', '\n', '\0'])));
    true
}

fn first_line(data: &[u8]) -> Option<(&str, &[u8])> {
    let end = data.iter().position(|&byte| byte == b'\n')?;
    Some((str::from_utf8(&data[..end]).ok()?, &data[end + 1..]))
}

/// What `siding check --sample` would say, which contacts nothing.
fn fate(steps: Value, sink: Value, payload: &[u8]) -> Option<Fate> {
    let file = json!({"name": "fuzz", "source": {"topics": ["in"]}, "steps": steps, "sink": sink});
    let document = Document::with_variables("fuzz.yaml", &file.to_string(), &|_| None).ok()?;
    let mut sampler = Sampler::new(&Definition::new(document).ok()?).ok()?;
    Some(sampler.fate(&Record::new(0, None, Some(b"key"), Some(payload), &[])))
}
