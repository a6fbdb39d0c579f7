//! Rust handlers.

use std::collections::BTreeSet;
use std::io::Write;
use std::sync::{Arc, Mutex};
use std::{env, fs, process, thread};

use siding::letters::{Ledger, signature};
use siding::{Failure, Message, Order, Pipeline};
use siding_core::letter::LetterSet;
use siding_core::letter::ledger::Action;
use siding_kafka::Producer;

use super::{Line, Running, ids, reasons};
use crate::support::{Run, eventually, example, kafka, keyed};

#[test]
fn the_pricing_example_sets_the_poison_pill_aside_and_goes_on() {
    let topic = kafka().topic("prices", 1);
    let price = |cents: i64| format!(r#"{{"sku":"tea","cents":{cents}}}"#);
    kafka().produce(&topic, [price(1), price(2) + &price(3), price(-4), price(5)].map(|value| keyed("tea", value)));
    let mut process = example("pricing").args([&kafka().brokers(), &topic]).start();
    process.wait_for_log("tea 5 (was 1)");
    process.terminate().success();
    assert_eq!(reasons(&kafka().read(&format!("{topic}-pricing.dlq"))), ["DeserializationError", "Rejected"]);
}

#[test]
fn a_panic_is_a_letter_and_a_slow_key_holds_up_no_other() {
    let line = Line::new(1);
    kafka().produce(&line.source, [keyed("slow", "0"), keyed("slow", "1"), keyed("a", "2"), keyed("a", "3")]);
    let (seen, gate) = (Arc::new(Mutex::new(Vec::new())), Arc::new(tokio::sync::Notify::new()));
    let handler = async |(seen, gate): (Arc<Mutex<Vec<u64>>>, Arc<tokio::sync::Notify>), id: Message<u64>| {
        match *id {
            0 => gate.notified().await,
            2 => panic!("two"),
            _ => {}
        }
        seen.lock().unwrap().push(*id);
        Ok(())
    };
    let running = Running::start(line.builder().order(Order::Key).handle((seen.clone(), gate.clone()), handler));

    eventually("the other key", || *seen.lock().unwrap() == [3]);
    assert_eq!(reasons(&kafka().wait_for_records(&line.letters, 1)), ["Panic"]);
    assert_eq!(kafka().committed(&line.name, &line.source, 0), Some(0));
    gate.notify_one();
    eventually("the slow key", || *seen.lock().unwrap() == [3, 0, 1]);
    let report = running.stop();
    assert_eq!((report.delivered, report.dead_lettered), (3, 1));
    assert_eq!(kafka().committed(&line.name, &line.source, 0), Some(4));
}

const KILLER: u64 = 137;
const CHILD: &str = "ABORTING_HANDLER";

/// The process that the next test starts again and again.
fn abort_on_the_killer(arguments: &str) {
    let [brokers, name, source, log] = arguments.split('|').collect::<Vec<_>>()[..] else { panic!("{arguments}") };
    let log = Arc::new(fs::File::options().append(true).create(true).open(log).unwrap());
    let handler = async |log: Arc<fs::File>, id: Message<u64>| -> Result<(), Failure> {
        if *id == KILLER {
            process::abort();
        }
        Ok((&*log).write_all(format!("{}\n", *id).as_bytes())?)
    };
    // A static member takes over from its dead self at once.
    let builder = Pipeline::builder(name).brokers(brokers).property("group.instance.id", "only").topics([source]);
    let run = builder.order(Order::Key).handle(log, handler).run_until_idle(std::future::pending());
    tokio::runtime::Runtime::new().unwrap().block_on(run).unwrap();
}

#[test]
fn a_record_that_aborts_the_process_is_found_under_a_restart_loop_and_so_is_its_replay() {
    if let Ok(arguments) = env::var(CHILD) {
        return abort_on_the_killer(&arguments);
    }
    let line = Line::new(3);
    kafka().produce(&line.source, (0..300).map(|id| keyed((id % 20).to_string(), id.to_string())));
    let arguments = [kafka().brokers(), line.name.clone(), line.source.clone(), line.files.path("log")].join("|");
    let mut child = process::Command::new(env::current_exe().unwrap());
    child.args(["--exact", thread::current().name().unwrap()]).env(CHILD, arguments).current_dir(line.files.dir());

    let deaths = (0..12).position(|_| child.finish().status == 0).expect("it gets past the record");
    assert!(deaths >= 2, "one death is no proof");
    let letters = kafka().read(&line.letters);
    assert_eq!((ids(&letters), reasons(&letters)), (vec![KILLER], vec!["Crash"]));
    let handled: BTreeSet<u64> = line.files.read("log").lines().map(|id| id.parse().unwrap()).collect();
    assert_eq!(handled, (0..300).filter(|&id| id != KILLER).collect());

    // The command wants a live owner, so its request is written here.
    let (place, _) = kafka().read_partitions(&line.letters).swap_remove(0);
    let request = Action::Requested { group: line.name.clone(), map: None, copies: LetterSet::default() };
    let (ledger, letter) = (Ledger::new(&line.letters, None), [(place, 0..1)].into_iter().collect());
    let mut producer = Producer::new(&kafka().connection(), &Default::default()).unwrap();
    ledger.append(&mut producer, &ledger.entries(&request, &letter, &signature(None))).unwrap();
    let deaths = (0..12).position(|_| child.finish().status == 0).expect("it gets past the replayed letter");
    assert!(deaths >= 2, "the letter was not run");
    assert_eq!(reasons(&kafka().read(&line.letters)), ["Crash", "Crash"]);
    assert_eq!(line.summary()["unresolved"], 1);
}
