//! The table of ACLs in `docs/connecting.md` is true. Every command runs on a Java file with SCRAM and a JKS trust store.

use std::process::Command;
use std::{fs, iter, thread};

use siding::letters::{Ledger, signature};
use siding_core::letter::LetterSet;
use siding_core::letter::ledger::Action;
use siding_core::{Header, Record};

use super::{PASSWORD, finish_with, secured};
use crate::support::{Output, Run, Scratch, free_port, http_get, keyed, project_path, record, siding, unique};

const INTO_A_PIPELINE: &str = "replay into a pipeline";

/// An operation on one of the table's resources.
type Acl = (String, String);

/// The ACLs that the docs say a command needs, and those that it also uses.
fn documented(command: &str) -> [Vec<Acl>; 2] {
    let docs = fs::read_to_string(project_path("docs/connecting.md")).unwrap();
    let row = docs
        .lines()
        .find(|line| line.replace('`', "").starts_with(&format!("| {command} |")))
        .expect("the command has a row");
    [2, 3].map(|column| {
        let grants = row.split('|').nth(column).unwrap().split(';').filter_map(|grant| grant.trim().split_once(" on "));
        let each = |(operations, resource): (&str, &str)| -> Vec<Acl> {
            operations.split(", ").map(|operation| (operation.to_owned(), resource.to_owned())).collect()
        };
        grants.flat_map(each).collect()
    })
}

/// A group that is stuck at a bad record, one dead letter, and a user with some rights to them.
struct World {
    command: &'static str,
    name: String,
    acls: Vec<Acl>,
    files: Scratch,
}

impl World {
    fn new(command: &'static str, acls: Vec<Acl>) -> Self {
        let world = Self { command, name: unique("acl"), acls, files: Scratch::new() };
        let (kafka, source) = (&secured().kafka, world.named("source"));
        kafka.create_topic(&source, 1, &[]);
        kafka.create_topic(&world.named("output"), 1, &[]);
        let policy = if command.starts_with("audit") { "compact" } else { "delete" };
        let settings = [("cleanup.policy", policy), ("retention.ms", "-1"), ("max.message.bytes", "2000000")];
        kafka.create_topic(&world.named("letters"), 1, &settings);
        // An empty ledger could be read without the right to.
        kafka.create_topic(&world.named("ledger"), 1, &[("retention.ms", "-1")]);
        let others = LetterSet::from_iter([(1, 0..1)]);
        let entries = Ledger::new("", None).entries(&Action::Discarded, &others, &signature(None));
        kafka.produce(&world.named("ledger"), [record(entries[0].encode())]);
        kafka.produce(&source, [keyed("a", "{}"), keyed("b", "{}{}"), keyed("c", "{}")]);
        let mut headers = vec![
            Header::text("dlq.reason", "Rejected"),
            Header::text("dlq.source_topic", &source),
            Header::text("dlq.source_partition", "0"),
            Header::text("dlq.source_offset", "0"),
        ];
        if command == INTO_A_PIPELINE {
            headers.extend([Header::text("dlq.writer", "siding/1"), Header::text("dlq.group", &world.name)]);
        }
        kafka.produce(&world.named("letters"), [Record::new(0, None, Some(b"a"), Some(b"{}"), &headers)]);
        kafka.commit(&world.name, &source, [(0, 1)]);
        world
    }

    fn named(&self, resource: &str) -> String {
        match resource {
            "group" => self.name.clone(),
            "transactions" => "siding.".to_owned(),
            "letters" => format!("{}.dlq", self.name),
            "ledger" => format!("{}.dlq.ledger", self.name),
            topic => format!("{}.{topic}", self.name),
        }
    }

    /// `text` with `{letters}` and the like filled in.
    fn fill(&self, text: &str) -> String {
        let resources = ["source", "output", "letters", "group"];
        resources.iter().fold(text.to_owned(), |text, it| text.replace(&format!("{{{it}}}"), &self.named(it)))
    }

    fn run(&self, arguments: &str, lacks_a_need: bool) -> Output {
        const PIPELINE: &str = "name: {group}\nsource: {topics: [{source}]}\nsink: {kafka: {topic: {output}}}\n\
            dead_letter: {timeout: 5s, create: false}\nlisten: 127.0.0.1:0\n";
        const WATCH: &str = "groups: {include: [{group}]}\ndead_letters: [{topic: {letters}, source: {source}}]\n\
            alerts: {interval: 1s, stuck_after: 1s}\n";
        self.files.write("pipeline.yaml", self.fill(PIPELINE));
        self.files.write("watch.yaml", self.fill(WATCH));
        let _pipeline = (self.command == INTO_A_PIPELINE).then(|| {
            let kafka = &secured().kafka;
            let mut pipeline = kafka.siding(["run", &self.files.path("pipeline.yaml")]).start();
            pipeline.wait_until("its commit", |_| kafka.committed(&self.name, &self.named("source"), 0) == Some(3));
            pipeline
        });
        let mut command = siding(self.fill(arguments).split(' '));
        command.current_dir(self.files.dir());
        let properties = secured().scram(&self.name, PASSWORD);
        if self.command == "watch" {
            self.watch(command, &properties, lacks_a_need)
        } else {
            finish_with(command, &properties)
        }
    }

    /// It never ends by itself, so it is stopped once it has seen all there is, or is blind. That counts as a failure.
    fn watch(&self, mut command: Command, properties: &str, lacks_a_need: bool) -> Output {
        let address = format!("127.0.0.1:{}", free_port());
        let mut watch =
            command.args(["--listen", &address, "-F", &self.files.write("client.properties", properties)]).start();
        let mut blind = false;
        watch.wait_until("a verdict", |_| {
            let metrics = http_get(&format!("http://{address}/metrics")).unwrap_or_default();
            let firing = |name: &str| metrics.lines().any(|line| line.contains(name) && !line.ends_with(" 0"));
            blind = firing("\"MonitorBlind\"");
            blind || (!lacks_a_need && firing("\"PartitionStuck\"") && firing("siding_dead_letters_unresolved{"))
        });
        let mut output = watch.terminate();
        output.status += i32::from(blind);
        output
    }
}

fn grant(worlds: &[&World]) {
    let line = |world: &World, (operation, resource): &Acl| {
        let kind = match resource.as_str() {
            "group" => "GROUP",
            "transactions" => "TRANSACTIONAL_ID",
            _ => "TOPIC",
        };
        format!("{} {kind} {} {operation}\n", world.name, world.named(resource))
    };
    let lines: String = worlds.iter().flat_map(|world| world.acls.iter().map(|acl| line(world, acl))).collect();
    let mut python = Command::new(project_path("scripts/python"));
    python
        .arg(project_path("crates/siding-cli/tests/it/connecting/grant.py"))
        .args([&secured().kafka.brokers(), PASSWORD]);
    python.args(worlds.iter().map(|world| &world.name));
    python.start_with_input(lines.as_bytes()).wait().success();
}

/// Whether a line that says what to grant, or the one before it, has this name. Kafka hides a group's forbidden topics.
fn asks_for(text: &str, name: &str) -> bool {
    let is_name = |word: &str| word == name || (name.ends_with('.') && word.starts_with(name));
    let has_name = |line: &&str| line.split([' ', '`', ':']).any(is_name) || line.contains("on its topics");
    let lines: Vec<&str> = iter::once("").chain(text.lines()).collect();
    lines.windows(2).any(|pair| pair[1].to_lowercase().contains("grant") && pair.iter().any(has_name))
}

/// With all of its row, or with only what it needs, the command gives `status` and prints `shows`. With any one need
/// taken away it does not, and names the resource.
fn holds(command: &'static str, arguments: &str, status: i32, shows: &str) {
    let [needs, also] = documented(command);
    let all = World::new(command, [&needs[..], &also].concat());
    let least = (!also.is_empty()).then(|| World::new(command, needs.clone()));
    let without = |acl: &Acl| World::new(command, needs.iter().filter(|other| *other != acl).cloned().collect());
    let lacking: Vec<_> = needs.iter().map(without).collect();
    grant(&[&all].into_iter().chain(&least).chain(&lacking).collect::<Vec<_>>());

    let text = |output: &Output| {
        let lines = output.stdout.lines().chain(output.stderr.lines()).filter(|line| !line.contains("DEBUG"));
        lines.collect::<Vec<_>>().join("\n")
    };
    let works = |output: &Output| output.status == status && text(output).contains(shows);
    thread::scope(|scope| {
        scope.spawn(|| {
            let output = all.run(arguments, false);
            assert!(works(&output) && !text(&output).contains("not authorized"), "with all of its ACLs: {output}");
            if let Some(output) = least.map(|world| world.run(arguments, false)) {
                assert!(works(&output), "with the ACLs that it needs: {output}");
            }
        });
        for (world, (operation, resource)) in iter::zip(&lacking, &needs) {
            scope.spawn(move || {
                let output = world.run(arguments, true);
                let named = asks_for(&text(&output), &world.named(resource));
                assert!(!works(&output) && named, "without {operation} on {resource}: {output}");
            });
        }
    });
}

#[test]
fn run() {
    holds("run", "run pipeline.yaml --until-idle", 0, "");
}

#[test]
fn check() {
    holds("check", "check pipeline.yaml", 0, "");
}

#[test]
fn summarize() {
    holds("summarize", "summarize {letters}", 0, "Rejected");
}

#[test]
fn show() {
    holds("show", "show {letters}", 0, "Rejected");
}

#[test]
fn export() {
    holds("export", "export {letters} -o -", 0, "exported 1 letter");
}

#[test]
fn history() {
    holds("history", "history {letters}", 0, "iscarded");
}

#[test]
fn discard() {
    holds("discard", "discard {letters} --why tests --execute", 0, "Discarded 1");
}

#[test]
fn replay() {
    holds("replay", "replay {letters} --superseded send --execute", 0, "Sent 1 of 1");
}

#[test]
fn replay_into_a_pipeline() {
    holds(INTO_A_PIPELINE, "replay {letters} --reason Rejected --superseded send --execute", 0, "");
}

#[test]
fn stuck() {
    holds("stuck", "stuck {group} --window 1s", 3, "source:0");
}

#[test]
fn skip() {
    holds("skip", "skip {group} {source}:0:1 --execute", 0, "");
}

#[test]
fn audit() {
    holds("audit", "audit {letters}", 3, "compact");
}

#[test]
fn audit_fix() {
    holds("audit --fix", "audit {letters} --fix --execute", 0, "Set cleanup.policy");
}

#[test]
fn watch() {
    holds("watch", "watch watch.yaml", 0, "");
}
