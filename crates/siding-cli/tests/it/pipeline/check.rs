//! `siding check`, and what a wrong file gets from it and from `siding run`.

use serde_json::{Value, json};

use super::Job;
use crate::support::{Output, Run, Scratch, free_port, kafka, project_path, siding, unique};

fn check(job: &Job, settings: Value) -> Output {
    kafka().siding(["check", "--json", &job.file(settings)]).finish()
}

fn subjects(output: &Output) -> Vec<String> {
    let findings = output.json()["findings"].as_array().unwrap().clone();
    findings.iter().map(|finding| finding["subject"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_sound_pipeline_passes_and_the_check_creates_nothing() {
    let job = Job::new(3);
    let settings = json!({"sink": "stdout", "listen": format!("127.0.0.1:{}", free_port())});
    let report = check(&job, settings.clone()).success().json();
    assert_eq!(
        (&report["topics"][0]["partitions"], &report["topics"][1]["state"]),
        (&json!(3), &json!("created_at_start"))
    );
    assert_eq!(report["topics"][1]["settings"]["retention.ms"], "2592000000");
    assert!(
        report["acls"]
            .as_array()
            .unwrap()
            .contains(&json!({"resource": "group", "name": job.name, "operations": ["Read"]}))
    );
    assert!(kafka().admin().topic(&job.letter_topic()).is_err());

    job.run(settings.clone());
    let file = job.file(settings);
    kafka().siding(["check", &file]).finish().success().expect_stdout("No findings").expect_stdout("DescribeConfigs");
}

#[test]
fn unheard_alerts_and_missing_or_forgetful_topics_are_findings() {
    let (job, output) = (Job::new(1), unique("never-created"));
    let settings = json!({"sink": {"kafka": {"topic": output}}, "dead_letter": {"create": false}});
    assert_eq!(subjects(&check(&job, settings).expect_status(3)), ["alerts", &output, &job.letter_topic()]);

    kafka().create_topic(&job.letter_topic(), 1, &[]);
    let heard = json!({"sink": "stdout", "alerts": {"notify": [{"webhook": "http://127.0.0.1:1/"}]}});
    let found = check(&job, heard).expect_status(3).expect_stdout("default retention").expect_stdout("too small");
    assert!(subjects(&found).iter().all(|subject| *subject == job.letter_topic()));
}

#[test]
fn a_cluster_that_cannot_be_asked_is_not_a_pass() {
    let example = project_path("examples/repayments.yaml").display().to_string();
    let nobody = format!("127.0.0.1:{}", free_port());
    siding(["check", &example, "-b", &nobody]).finish().expect_status(1).expect_stdout("The cluster was not checked");
    siding(["check", &example, "-b", &nobody, "--offline"]).finish().success();
}

#[test]
fn samples_show_their_fate_and_request_offline_however_the_file_was_saved() {
    let (example, files) = (project_path("examples/repayments.yaml").display().to_string(), Scratch::new());
    let clean = std::fs::read_to_string(project_path("examples/repayments.jsonl")).unwrap();
    let show = |text: &str| siding(["check", &example, "--json", "--sample", &files.write("s.jsonl", text)]).finish();
    let report = show(&clean).success().json();
    let samples = report["samples"].as_array().unwrap();
    let fates: Vec<_> = samples.iter().map(|sample| &sample["fate"]).collect();
    assert_eq!(fates, ["delivered", "filtered", "dead_lettered", "dead_lettered"]);
    assert_eq!(samples[0]["request"]["url"], "http://localhost:8080/loans/1");
    assert_eq!(samples[0]["request"]["body"], r#"{"loan_id":1,"status":"paid","bills":[{"cents":12500}]}"#);
    assert_eq!(samples[2]["detail"], ".bills[0].cents: expected an integer, found a string");
    assert_eq!(show(&format!("\u{feff}{}\r\n", clean.replace('\n', "\r\n"))).json(), report);
    show("{\n  \"loan_id\": 1\n}").expect_status(2).expect_stderr("over several lines");
}

#[test]
fn a_sample_shows_no_secret() {
    let files = Scratch::new();
    let sink =
        "{http: {url: 'http://me:hunter1@h/${HOOK}?api_key=hunter3', headers: {X-Token: hunter4, X-Id: '{{ $key }}'}}}";
    let file = files.write("p.yaml", format!("name: n\nsource: {{topics: [t]}}\nsink: {sink}"));
    let mut command = siding(["check", &file, "--sample", &files.write("s.jsonl", "{}"), "--key", "k7"]);
    let output = command.env("HOOK", "hunter2").finish().success().expect_stdout("x-id: k7").expect_stdout("Basic ***");
    assert!(!output.stdout.contains("hunter"), "{output}");
}

#[test]
fn a_wrong_file_exits_2_and_points_at_the_line() {
    let files = Scratch::new();
    for (command, rest, message) in [
        ("run", "sink: stdout\ndead_leter: {}", "p.yaml:5:1: unknown key `dead_leter`; did you mean `dead_letter`?"),
        ("check", "sink:\n  kafka: {topic: t}", "p.yaml:5:18: `t` is both a source and the output"),
        ("check", "sink: stdout\ndead_letter: {topic: t}", "p.yaml:5:22: `t` is for dead letters"),
        ("run", "sink: stdout\nsteps:\n  - filter: status == 1", "p.yaml:6:13: invalid jq at character 1"),
        ("run", "sink: stdout\nsteps:\n  - validate: absent.json", "p.yaml:6:15: cannot read"),
        ("run", "", "the key `sink` is missing"),
    ] {
        let file = files.write("p.yaml", format!("name: n\nsource:\n  topics: [t]\n{rest}"));
        siding([command, &file]).finish().expect_status(2).expect_stderr(message);
    }
}
