//! Incident 1, with the example pipeline behind a real nginx.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};
use siding_core::Record;

use super::header;
use crate::support::{HttpServer, Nginx, Run, Scratch, eventually, kafka, keyed, project_path, unique};

const PARTITIONS: i32 = 30;
const LOANS: i32 = 300;
const TOO_LARGE: [i32; 2] = [37, 52];

fn repayment(loan: i32) -> (i32, Record) {
    let forward = vec!["2031-01-01"; if TOO_LARGE.contains(&loan) { 100_000 } else { 1 }];
    let value = json!({"loan_id": loan, "status": "paid", "bills": [{"cents": 1, "forwardRepayments": forward}]});
    (loan % PARTITIONS, keyed(loan.to_string(), value.to_string()))
}

fn loan(body: &Value) -> i32 {
    body["loan_id"].as_i64().unwrap() as i32
}

#[test]
fn two_large_records_and_no_dead_letter_topic_stop_no_partition() {
    let (source, files) = (unique("repayment-event"), Scratch::new());
    kafka().create_topic(&source, PARTITIONS, &[("max.message.bytes", "2000000")]);
    kafka().produce_to(&source, (0..LOANS).map(repayment));
    let (api, pager) = (HttpServer::always(204), HttpServer::always(200));
    let gateway = Nginx::proxy_to(&api.url());
    fs::copy(project_path("examples/repayment.schema.json"), files.path("repayment.schema.json")).unwrap();
    let example = fs::read_to_string(project_path("examples/repayments.yaml")).unwrap();
    let run = |name: &str, text: &str, options: &[&str]| {
        let text = text.replace("name: repayments", &format!("name: {name}")).replace("repayment-event", &source);
        let file = files.write("pipeline.yaml", text.replace("listen:", "# listen:"));
        let mut command = kafka().siding([&["run", &file], options].concat());
        command.env("CASES_URL", gateway.url()).env("ALERT_WEBHOOK", pager.url()).start()
    };

    let name = unique("repayments");
    let unfixed = example.replace("- remove:", "# - remove:") + "  interval: 200ms\ndead_letter: {create: false}\n";
    let mut wedged = run(&name, &unfixed, &[]);
    let accepted = api.wait_for_accepted(LOANS as usize - 2);
    for partition in 0..PARTITIONS {
        let arrived =
            accepted.iter().map(|request| loan(&request.json())).filter(|loan| loan % PARTITIONS == partition);
        let expected = (0..LOANS).filter(|loan| loan % PARTITIONS == partition && !TOO_LARGE.contains(loan));
        assert_eq!(Vec::from_iter(arrived), Vec::from_iter(expected));
    }
    assert!(accepted.iter().all(|it| it.method == "PUT" && it.path == format!("/loans/{}", loan(&it.json()))));
    eventually("the page", || pager.requests().iter().any(|it| it.text().contains("DeadLetterUnavailable")));
    let committed = || TOO_LARGE.map(|loan| kafka().committed(&name, &source, loan % PARTITIONS));
    eventually("commits that stay at the large records", || committed() == [Some(1); 2]);

    kafka().create_topic(&format!("{name}.dlq"), 1, &[("max.message.bytes", "2100000")]);
    eventually("the commits to catch up", || committed() == [Some((LOANS / PARTITIONS).into()); 2]);
    wedged.terminate().success();
    let letters = kafka().read(&format!("{name}.dlq"));
    assert_eq!(letters.len(), 2);
    for original in TOO_LARGE.map(|loan| repayment(loan).1) {
        let letter = letters.iter().find(|letter| letter.value() == original.value()).expect("a letter with its bytes");
        assert!(header(letter, "dlq.reason") == "Rejected" && header(letter, "dlq.detail").contains("413"));
    }
    assert_eq!(gateway.access_log().iter().filter(|line| line.ends_with(" 413")).count(), 2);
    assert_eq!(api.accepted().len(), accepted.len());

    run(&unique("fixed"), &example, &["--until-idle"]).wait().success();
    let fixed = api.accepted().split_off(accepted.len());
    assert_eq!(BTreeSet::from_iter(fixed.iter().map(|request| loan(&request.json()))), BTreeSet::from_iter(0..LOANS));
    assert!(fixed.iter().all(|request| request.json()["bills"] == json!([{"cents": 1}])));
}
