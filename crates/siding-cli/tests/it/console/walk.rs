//! From the page to the fix, as a person does it.

use serde_json::json;

use super::browser::Browser;
use super::{Console, shipments};
use crate::support::{Scratch, kafka};

const ENTER: &str = "\u{e007}";

#[test]
fn an_alert_leads_to_a_cause_and_a_letter_which_is_replayed_and_resolved() {
    let (files, token) = (Scratch::new(), "a-token-of-some-length");
    let options = ["--allow-actions", "--token-file", &files.write("token", token)];
    let file = json!({"alerts": {"public_url": "http://console.test"}});
    let console = Console::with_file(shipments(0..30), file, &options);
    let alert = console.watch.pager.wait_for("firing", json!({"alertname": "DeadLettersUnresolved"}));
    let page = alert["generatorURL"].as_str().unwrap().replace("http://console.test/", &console.url(""));

    let browser = Browser::start();
    browser.open(&page);
    browser.type_into("[name=name]", "Ada");
    browser.type_into("[name=token]", &format!("{token}{ENTER}"));
    browser.sees("h1", "ValidationError");
    // The sign-in page's status is one.
    browser.complaints();

    browser.type_into("body", "o");
    browser.sees("h1", "Overview");
    browser.click(".alert a[href*=causes]");
    browser.sees(".stat strong", "30");
    browser.click(".chip[href*=carrier]");
    browser.sees(".share", "\"north\"");
    browser.type_into("body", &format!("jj{ENTER}"));
    browser.sees("h1", "Letter 0:28 unresolved");

    browser.click("#replay");
    browser.type_into("[name=map]", &format!(".location |= .city{ENTER}"));
    browser.sees(".after .changed", r#""location": "Oslo""#);
    browser.type_into("[name=why]", "flattened");
    browser.click("#execute");
    browser.sees("#outcome", "Sent 1 of 1.");
    browser.click("#letters");
    browser.click(".letters a.row");
    browser.sees("h1", "Letter 0:28 resolved");
    browser.sees("main table", "Ada (console token)");

    let sent = console.sent(1);
    let values: Vec<_> = sent.iter().map(|record| str::from_utf8(record.value().unwrap()).unwrap()).collect();
    assert_eq!(values, [r#"{"id":28,"carrier":"north","location":"Oslo"}"#]);

    browser.type_into("body", "u");
    browser.sees(".stat strong", "29");
    kafka().produce(&console.topic, shipments(30..33));
    browser.sees(".stat strong", "32");
    assert_eq!(browser.complaints(), json!([]));
}
