//! The bronze sink in a bucket of a real S3 server.

use std::process::Command;

use serde_json::{Value, json};

use super::bronze::{numbered, tally};
use super::{Pipeline, duckdb, throughout_an_outage};
use crate::support::{HttpServer, Process, Reply, Run, Scratch, eventually, free_port, project_path};

const SECRET: &str = "test-secret";

struct SeaweedFs {
    process: Option<Process>,
    ports: [u16; 8],
    data: Scratch,
}

impl SeaweedFs {
    fn start() -> Self {
        let mut server = Self { process: None, ports: [(); 8].map(|()| free_port()), data: Scratch::new() };
        server.restart();
        server
    }

    fn restart(&mut self) {
        let mut command = Command::new(project_path("scripts/seaweedfs"));
        command.args(["serve", &self.data.path("")]).args(self.ports.map(|port| port.to_string()));
        self.process.insert(command.start()).wait_for_port(self.ports[0]);
    }

    fn endpoint(&self) -> String {
        format!("http://127.0.0.1:{}", self.ports[0])
    }

    /// The server's own view of its buckets, which needs no signature.
    fn filer(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}/buckets/{path}", self.ports[6])
    }

    /// Copies the objects directly under `path`, and returns how many there are.
    fn download(&self, path: &str, into: &Scratch) -> usize {
        let client = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
        let listing = client.get(self.filer(&format!("{path}/?limit=1000"))).header("accept", "application/json");
        let listing: Value = listing.send().unwrap().json().unwrap();
        let entries = listing["Entries"].as_array().unwrap();
        for name in entries.iter().map(|entry| entry["FullPath"].as_str().unwrap().rsplit('/').next().unwrap()) {
            let get = || client.get(self.filer(&format!("{path}/{name}"))).send()?.error_for_status()?.bytes();
            into.write(name, eventually(name, get));
        }
        entries.len()
    }
}

fn to_bucket(s3: Value) -> Pipeline {
    let roll = json!({"size": "50KB", "age": "200ms"});
    Pipeline::new(
        json!({"sink": {"file": {"dir": "s3://lake/bronze events/", "format": "parquet", "roll": roll, "s3": s3}}}),
    )
}

#[test]
fn a_bucket_that_refuses_or_is_down_is_waited_for() {
    let mut server = SeaweedFs::start();
    let pipeline =
        to_bucket(json!({"endpoint": server.endpoint(), "access_key_id": "siding", "secret_access_key": "${KEY}"}));
    pipeline.produce(numbered(0..2000));
    let mut refused = pipeline.command().env("KEY", "wrong-secret").start();
    refused.wait_for_log("SignatureDoesNotMatch; check the credentials");
    assert!(!refused.kill().stderr.contains("wrong-secret") && pipeline.committed() == 0);

    // The server creates a bucket on its administrator's first write.
    let mut run = pipeline.command().env("KEY", SECRET).start();
    run.wait_until("the first commits", |_| pipeline.committed() == 2000);
    server.process = None;
    pipeline.produce(numbered(2000..9000));
    run.wait_for_log("cannot write to the bucket lake");
    throughout_an_outage(|| assert_eq!(pipeline.committed(), 2000));

    server.restart();
    run.wait_until("the rest", |_| pipeline.committed() == 9000);
    run.terminate().success();
    assert!(server.download("lake/bronze events/date=2026-11-01", &pipeline.files) > 5);
    assert_eq!(duckdb(&pipeline.files, [&tally("*.parquet")]), [json!([[9000, 9000, 0]])]);
    assert_eq!(pipeline.letters(), [""; 0]);
}

#[test]
fn a_metadata_service_is_asked_only_when_the_file_says_so() {
    let bucket = HttpServer::start(|_| Reply::status(200).header("etag", "\"1\""));
    let metadata = HttpServer::start(|request| match request.path.rsplit('/').next() {
        Some("role") => Reply::json(&json!({
            "AccessKeyId": "from-role", "SecretAccessKey": "s", "Token": "t", "Expiration": "2999-01-01T00:00:00Z",
        })),
        _ => Reply::status(200).body("role"),
    });
    let run = |s3: Value, keys: &[(&str, &str)]| {
        let pipeline = to_bucket(s3);
        pipeline.produce(numbered(0..1));
        let mut command = pipeline.command();
        command.env("AWS_ENDPOINT_URL", bucket.url()).env("AWS_METADATA_ENDPOINT", metadata.url());
        command.envs(keys.iter().copied()).arg("--until-idle").finish()
    };
    let signer = || bucket.requests().last().unwrap().header("authorization").unwrap().to_owned();

    run(json!({}), &[]).expect_status(2).expect_stderr("the bucket needs credentials");
    run(json!({}), &[("AWS_ACCESS_KEY_ID", "from-environment"), ("AWS_SECRET_ACCESS_KEY", "s")]).success();
    assert!(signer().contains("from-environment") && metadata.requests().is_empty());
    run(json!({"instance_role": true}), &[]).success();
    assert!(signer().contains("from-role"));
}
