//! Who is let in, and that records stay text.

use reqwest::Method;
use serde_json::json;
use siding_core::{Header, Record};

use super::{Console, answer, between, plan_id, shipments};
use crate::support::{Scratch, eventually, kafka, keyed, record, unique};

const MARKUP: &str = r#"<blink> text" autofocus=""#;

#[test]
fn it_is_read_only_unless_told_otherwise() {
    let console = Console::start(shipments(0..3), &[]);
    let page = console.page_with("T/replay", "Replay 3 letters");
    assert!(page.contains("read-only") && !page.contains(r#"name="plan""#), "{page}");
    assert_eq!(answer(console.request(Method::POST, "runs").form(&[("plan", "any")])).0, 403);
    assert_eq!(console.get(&format!("topics/{}/letters/0/0", console.source)).0, 404);
}

#[test]
fn other_sites_and_unknown_host_names_are_refused() {
    let console = Console::start(shipments(0..3), &["--allow-actions", "--allow-host", "siding.test"]);
    let page = console.page_with("T/discard", "Discard 3 letters");
    let status = |method: Method, headers: &[(&str, &str)]| {
        let request = match method {
            Method::POST => console.request(method, "runs").form(&[("plan", plan_id(&page)), ("why", "test")]),
            _ => console.request(method, "T/letters/0/0"),
        };
        answer(headers.iter().fold(request, |request, (name, value)| request.header(*name, *value))).0
    };
    let cross_site = ("sec-fetch-site", "cross-site");
    for headers in
        [[("origin", "http://other.test")], [("origin", "null")], [cross_site], [("sec-fetch-site", "same-site")]]
    {
        assert_eq!(status(Method::POST, &headers), 403, "{headers:?}");
    }
    assert_eq!(status(Method::POST, &[cross_site, ("sec-fetch-dest", "document")]), 403);
    assert_eq!(status(Method::GET, &[cross_site, ("sec-fetch-dest", "iframe")]), 403);
    assert_eq!(status(Method::GET, &[cross_site, ("sec-fetch-dest", "document")]), 200);
    let hosts = ["other.test", "localhost.other.test", "SIDING.test:8080", "localhost", "[::1]:80"];
    assert_eq!(hosts.map(|host| status(Method::GET, &[("host", host)])), [403, 403, 200, 200, 200]);
    assert!(console.history().is_empty());
    assert_eq!(status(Method::POST, &[("origin", console.url("").trim_end_matches('/'))]), 303);
}

#[test]
fn a_token_or_a_proxy_lets_people_in_and_the_ledger_names_them() {
    let (files, token) = (Scratch::new(), "0123456789abcdef");
    let path = files.write("token", format!("\u{feff}{token}\r\n"));
    let console =
        Console::start(shipments(0..3), &["--allow-actions", "--token-file", &path, "--user-header", "X-User"]);
    let letter = || console.request(Method::GET, "T/letters/0/0");
    let (status, page) = answer(letter());
    assert!(status == 401 && !page.contains("Oslo") && !page.contains("Overview"), "{page}");
    assert_eq!(answer(letter().bearer_auth("0123456789abcdeF")).0, 401);
    assert_eq!(answer(letter().header("x-user", "a").header("x-user", "b")).0, 401);
    assert!(answer(letter().bearer_auth(token)).1.contains("Oslo"));
    let metrics = console.watch.metrics();
    assert!(!metrics.contains("Oslo") && !metrics.contains("key-0") && !metrics.contains("shipment 0"), "{metrics}");

    let sign_in = |token| {
        let form = [("name", "Ada"), ("token", token), ("next", "//other.test")];
        console.request(Method::POST, "sign-in").form(&form).send().unwrap()
    };
    assert_eq!(sign_in("wrong").status(), 401);
    let signed_in = sign_in(token);
    assert_eq!(signed_in.headers()["location"], "./");
    let cookie = between(signed_in.headers()["set-cookie"].to_str().unwrap(), "", "; HttpOnly");
    assert_eq!(answer(letter().header("cookie", cookie)).0, 200);
    answer(console.request(Method::POST, "sign-out").header("cookie", cookie));
    assert_eq!(answer(letter().header("cookie", cookie)).0, 401);

    let as_grace = |method, path| console.request(method, path).header("x-user", "grace@example.test");
    let plan = eventually("a plan", || {
        Some(answer(as_grace(Method::GET, "T/discard")).1).filter(|page| page.contains("Discard 3 letters"))
    });
    answer(as_grace(Method::POST, "runs").form(&[("plan", plan_id(&plan)), ("why", "tests")]));
    let deed = eventually("a deed", || console.history().pop());
    assert_eq!([&deed["by"], &deed["why"], &deed["count"]], [&json!("grace@example.test"), &json!("tests"), &json!(3)]);
}

#[test]
fn records_groups_and_addresses_stay_text() {
    let (group, read) = (format!("{}/{MARKUP}", unique("group")), kafka().topic("read", 1));
    kafka().produce(&read, [keyed(MARKUP, MARKUP), record("{}")]);
    kafka().commit(&group, &read, [(0, 0)]);
    let headers = ["dlq.reason", "dlq.detail", "dlq.group", MARKUP].map(|name| Header::text(name, MARKUP));
    let letter = |value: String| Record::new(0, None, Some(MARKUP.as_bytes()), Some(value.as_bytes()), &headers);
    let letters = [letter(format!("{{\u{202e}{MARKUP}")), letter(json!({MARKUP: MARKUP}).to_string())];
    let console = Console::with_file(letters, json!({"groups": {"include": [group]}}), &["--allow-actions"]);
    let run = console.carry_out(&console.page_with("T/discard?limit=1", "Discard 1 letter"), &[("why", MARKUP)]);
    console.page_with(&run, "Discarded 1 letter");

    let link = |page: &str, start: &str| format!("{start}{}", between(page, &format!("href=\"./{start}"), "\""));
    let group_page = link(&console.page_with("groups", "1 stuck"), "groups/");
    let suspect = link(&console.get(&group_page).1, &format!("{group_page}/"));
    let cause = link(&console.get("T").1, &format!("topics/{}/causes/", console.topic));
    let (by_key, unknown) = (format!("{cause}?all=1&by=$key"), format!("topics/{}", &group_page["groups/".len()..]));
    let filtered = format!("T/letters?key={MARKUP}&where={MARKUP}");
    let pages = ["", "T", "T/letters/0/0", "T/letters/0/1", "T/history", "T/discard", "T/replay?map=.", &run];
    for path in pages.into_iter().chain([&*group_page, &suspect, &cause, &by_key, &unknown, &filtered]) {
        let page = console.page_with(path, "&lt;blink&gt;");
        assert!(!["<blink", "\" autofocus", "\u{202e}"].iter().any(|raw| page.contains(raw)), "{path}: {page}");
    }
    let value = console.request(Method::GET, "T/letters/0/1/value").send().unwrap();
    let header = |name| value.headers()[name].to_str().unwrap();
    assert_eq!([header("content-type"), header("x-content-type-options")], ["application/octet-stream", "nosniff"]);
    assert!(header("content-security-policy").starts_with("default-src 'none'"));
}
