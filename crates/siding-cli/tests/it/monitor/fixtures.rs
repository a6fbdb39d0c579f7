//! A consumer that commits what it is told, and a running `siding watch`.

use std::collections::BTreeSet;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use serde_json::{Value, json};
use siding_core::{Offset, Record, TopicPartition};
use siding_kafka::member::Event;
use siding_kafka::{Connection, Member, Outgoing, Producer, ProducerOptions};

use crate::support::{HttpServer, Kafka, Process, Run, Scratch, eventually, free_port, http_get, keyed, unique};

pub const POISON: &str = r#"{"sku":"a","cents":1}{"sku":"b","cents":2}"#;

pub fn price(number: i64) -> Record {
    keyed(format!("sku-{number}"), json!({"sku": number, "cents": 100}).to_string())
}

/// `count` records, of which the one at `poison` is two joined JSON objects.
pub fn prices(count: i64, poison: Option<i64>) -> impl Iterator<Item = Record> {
    (0..count).map(move |at| if Some(at) == poison { keyed("sku-bad", POISON) } else { price(at) })
}

/// A producer with one record in a transaction that is still open.
pub fn open_transaction(kafka: &Kafka, topic: &str) -> Producer {
    let options = ProducerOptions {
        transactional_id: Some(unique("writer")),
        transaction_timeout: Duration::from_secs(600),
        ..ProducerOptions::default()
    };
    let mut producer = Producer::new(&kafka.connection(), &options).unwrap();
    producer.init_transactions().unwrap();
    producer.begin().unwrap();
    producer.send(Outgoing::copy_of(&price(0), topic), [], 0).unwrap();
    producer.flush(&mut Vec::new()).unwrap();
    producer
}

/// A member of a group that processes nothing. It leaves when dropped.
pub struct Consumer {
    commits: Option<Sender<Vec<(i32, Offset)>>>,
    thread: Option<JoinHandle<()>>,
}

impl Consumer {
    /// Returns once it holds the topic's partitions.
    pub fn join(kafka: &Kafka, group: &str, topic: &str) -> Self {
        Self::join_with(kafka, &kafka.connection(), group, topic)
    }

    pub fn join_with(kafka: &Kafka, connection: &Connection, group: &str, topic: &str) -> Self {
        let (mut member, name) = (Member::join(connection, group, &[topic]).unwrap(), topic.to_owned());
        let (commits, asked) = mpsc::channel::<Vec<(i32, Offset)>>();
        let thread = thread::spawn(move || {
            let (mut leaving, mut assigned) = (false, false);
            loop {
                while let Some(event) = member.next_event() {
                    match event {
                        Event::Assign(new) => {
                            assigned |= !new.is_empty();
                            member.assign(&new.iter().map(|it| (it.clone(), 0)).collect::<Vec<_>>()).unwrap();
                            new.iter().for_each(|partition| member.pause(partition));
                        }
                        Event::Revoke(old) | Event::Lost(old) => member.unassign(&old).unwrap(),
                        Event::Closed | Event::Fatal(_) => return,
                        Event::Committed(_) | Event::Trouble(_) => {}
                    }
                }
                if leaving || !assigned {
                    thread::sleep(Duration::from_millis(20));
                    continue;
                }
                match asked.recv_timeout(Duration::from_millis(50)) {
                    Ok(offsets) => {
                        let commit = |(number, offset)| (TopicPartition::new(&*name, number), offset, "");
                        member.commit(&offsets.into_iter().map(commit).collect::<Vec<_>>());
                    }
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => {
                        member.start_close();
                        leaving = true;
                    }
                }
            }
        });
        let admin = kafka.admin();
        eventually("an assignment", || {
            admin.describe_group(group).is_ok_and(|it| it.members.iter().any(|member| !member.assignment.is_empty()))
        });
        Self { commits: Some(commits), thread: Some(thread) }
    }

    pub fn commit(&self, offsets: impl IntoIterator<Item = (i32, Offset)>) {
        self.commits.as_ref().unwrap().send(offsets.into_iter().collect()).unwrap();
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        self.commits = None;
        if !thread::panicking() {
            self.thread.take().unwrap().join().unwrap();
        }
    }
}

/// A webhook that keeps what it is told.
pub struct Pager(pub HttpServer);

impl Pager {
    pub fn start() -> Self {
        Self(HttpServer::always(200))
    }

    /// Every alert of every request that it accepted.
    pub fn alerts(&self) -> Vec<Value> {
        self.0.accepted().iter().flat_map(|request| request.json()["alerts"].as_array().cloned().unwrap()).collect()
    }

    /// The name of each alert that has fired, with the value of one of its labels.
    pub fn fired(&self, label: &str) -> BTreeSet<(String, String)> {
        let text = |alert: &Value, name: &str| alert["labels"][name].as_str().unwrap_or_default().to_owned();
        self.alerts().iter().map(|alert| (text(alert, "alertname"), text(alert, label))).collect()
    }

    /// Waits for an alert of this status that has all these labels.
    #[track_caller]
    pub fn wait_for(&self, status: &str, labels: Value) -> Value {
        let fits = |alert: &&Value| {
            alert["status"] == status
                && labels.as_object().unwrap().iter().all(|(name, it)| alert["labels"][name] == *it)
        };
        eventually(&format!("a {status} alert with {labels}"), || {
            let alerts = self.alerts();
            alerts.iter().find(fits).cloned().ok_or_else(|| format!("there were only {:#}", json!(alerts)))
        })
    }
}

/// `siding watch` on a short interval. It watches only what its file names, since other tests share the broker.
pub struct Watch {
    pub process: Process,
    pub pager: Pager,
    pub port: u16,
    _files: Scratch,
}

impl Watch {
    pub fn start(kafka: &Kafka, file: Value) -> Self {
        Self::with_options(kafka, file, &[])
    }

    pub fn with_options(kafka: &Kafka, mut file: Value, options: &[&str]) -> Self {
        let (pager, port, files) = (Pager::start(), free_port(), Scratch::new());
        let default = |value: &mut Value, default| {
            if value.is_null() {
                *value = default;
            }
        };
        default(&mut file["groups"], json!({"include": []}));
        default(&mut file["dead_letters"], json!([]));
        default(&mut file["alerts"]["interval"], json!("500ms"));
        default(&mut file["alerts"]["stuck_after"], json!("2s"));
        default(&mut file["alerts"]["blind_after"], json!("30s"));
        default(&mut file["alerts"]["notify"], json!([{"webhook": pager.0.url()}]));
        let path = files.write("watch.yaml", file.to_string());
        let mut process =
            kafka.siding(["watch", &path, "--listen", &format!("127.0.0.1:{port}")]).args(options).start();
        process.wait_until("readiness", |_| http_get(&format!("http://127.0.0.1:{port}/readyz")).is_some());
        Self { process, pager, port, _files: files }
    }

    pub fn metrics(&self) -> String {
        http_get(&format!("http://127.0.0.1:{}/metrics", self.port)).unwrap()
    }

    /// The value of the series that is written so.
    pub fn metric(&self, series: &str) -> Option<f64> {
        self.metrics().lines().find_map(|line| line.strip_prefix(series)?.trim().parse().ok())
    }

    /// Returns once every rule has been evaluated on facts from after this call.
    pub fn wait_for_rounds(&self) {
        let evaluated = || self.metric("siding_evaluated_timestamp_seconds").unwrap();
        for _ in 0..2 {
            let now = siding::letters::now_ms() as f64 / 1000.0;
            eventually("another round", || evaluated() > now);
        }
    }
}

pub fn fired<'a>(alerts: impl IntoIterator<Item = (&'a str, &'a String)>) -> BTreeSet<(String, String)> {
    alerts.into_iter().map(|(name, label)| (name.to_owned(), label.clone())).collect()
}
