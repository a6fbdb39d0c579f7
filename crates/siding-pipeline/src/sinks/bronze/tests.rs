use std::sync::mpsc::{Receiver, Sender, channel};

use siding_core::units::{ByteSize, HumanDuration};
use siding_core::{Record, TopicPartition};

use super::jsonl::JsonLines;
use super::*;

const DAY_MS: i64 = 86_400_000;

/// Shows each attempt to the test, which decides how it ends.
struct Scripted {
    attempts: Sender<(String, Bytes)>,
    outcomes: Receiver<Result<(), String>>,
}

impl Store for Scripted {
    fn put(&mut self, name: &str, content: Bytes) -> Result<(), String> {
        self.attempts.send((name.to_owned(), content)).map_err(|error| error.to_string())?;
        self.outcomes.recv().map_err(|error| error.to_string())?
    }
}

struct Rig {
    sink: Bronze,
    attempts: Receiver<(String, Bytes)>,
    outcomes: Sender<Result<(), String>>,
}

impl Rig {
    fn new(size: u64, age: Duration) -> Self {
        let ((attempted, attempts), (outcomes, decided)) = (channel(), channel());
        let store = Box::new(Scripted { attempts: attempted, outcomes: decided });
        let roll = Roll { size: ByteSize(size), age: HumanDuration(age) };
        let mut sink = Bronze::new(Box::new(JsonLines(Compression::None)), store, &roll, false);
        sink.open(Waker::noop().clone()).unwrap();
        Self { sink, attempts, outcomes }
    }

    fn write(&mut self, offset: i64, timestamp: i64, key: Option<&[u8]>, value: Option<&[u8]>) {
        let record = Record::new(offset, Some(timestamp), key, value, &[]);
        let item = Item { source: &TopicPartition::new("t", 2), record: &record, changed: None };
        self.sink.write(Ticket(offset as u64), &item).unwrap();
    }

    fn attempt(&self) -> (String, Bytes) {
        self.attempts.recv_timeout(Duration::from_secs(120)).unwrap()
    }

    fn durable(&mut self) -> Vec<Ticket> {
        let mut durable = Vec::new();
        self.sink.poll(&mut durable);
        durable
    }
}

#[test]
fn rows_are_durable_only_once_their_file_is_stored() {
    let mut rig = Rig::new(1, Duration::MAX);
    rig.write(0, 0, None, Some(b"1"));
    rig.write(1, 0, None, Some(b"2"));
    let first = rig.attempt();
    rig.outcomes.send(Err("down".into())).unwrap();
    assert_eq!(rig.attempt(), first, "the same file goes again under the same name");
    assert_eq!((rig.durable(), rig.sink.trouble().as_deref()), (vec![], Some("down")));

    rig.outcomes.send(Ok(())).unwrap();
    assert_ne!(rig.attempt().0, first.0);
    assert_eq!((rig.durable(), rig.sink.trouble()), (vec![Ticket(0)], None));
}

#[test]
fn rows_that_wait_for_the_store_fill_the_sink() {
    let mut rig = Rig::new(1000, Duration::MAX);
    let large = [b'1'; 1200];
    rig.write(0, 0, None, Some(&large));
    assert!(!rig.sink.is_full());
    rig.write(1, 0, None, Some(&large));
    assert!(rig.sink.is_full());

    rig.attempt();
    rig.outcomes.send(Ok(())).unwrap();
    rig.attempt();
    assert_eq!((rig.durable(), rig.sink.is_full()), (vec![Ticket(0)], false));
}

#[test]
fn an_old_file_is_stored_with_every_kind_of_key_and_value() {
    let mut rig = Rig::new(1 << 20, Duration::ZERO);
    rig.write(7, DAY_MS + 1, Some(b"k\n"), Some(b"{\n \"a\": 1.10\n}"));
    rig.write(8, DAY_MS, Some(b"\xff"), None);
    rig.write(9, DAY_MS, None, Some(b"no"));
    rig.durable();
    let (name, content) = rig.attempt();
    assert!(name.starts_with("date=1970-01-02/") && name.ends_with("-000001.jsonl"), "{name}");
    let expected = r#"{"topic":"t","partition":2,"offset":7,"timestamp":"1970-01-02T00:00:00.001Z","key":"k\n","value":{"a": 1.10}}
{"topic":"t","partition":2,"offset":8,"timestamp":"1970-01-02T00:00:00.000Z","key":null,"value":null,"key_base64":"/w=="}
{"topic":"t","partition":2,"offset":9,"timestamp":"1970-01-02T00:00:00.000Z","key":null,"value":null,"value_base64":"bm8="}
"#;
    assert_eq!(content, expected);
}

#[test]
fn scattered_timestamps_keep_few_files_open() {
    let mut rig = Rig::new(1 << 20, Duration::MAX);
    for timestamp in (0..200).map(|day| day * DAY_MS).chain([i64::MAX, i64::MIN]) {
        rig.write(0, timestamp, None, None);
    }
    assert_eq!(rig.sink.open.len(), MAX_OPEN_FILES);
    assert!(rig.attempt().0.starts_with("date=1970-01-01/"));
}
