"""Watching a cluster of 1,000 consumer groups, each with a member that holds 30 partitions."""

import json
import re
import subprocess
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass

from confluent_kafka import Consumer, Producer, TopicPartition

from bench import measure
from bench.frame import Bench, expect, job, ratio
from bench.records import SERIAL, Record, Workload
from harness import ROOT
from harness.process import Process, eventually, free_port

PARTITIONS = 30
RECORDS = 100
"""In each partition. Every group has committed them all, but for those that are frozen on one partition."""
FROZEN_AT, POISON_AT = 40, 60
WINDOW_SECONDS = 2


@dataclass(frozen=True)
class Fleet:
    pattern: str
    groups: int
    frozen: set[tuple[str, int]]


def _fill(bench: Bench, topic: str) -> None:
    producer = Producer(bench.cluster.client_settings())
    for partition in range(PARTITIONS):
        for offset in range(RECORDS):
            producer.produce(topic, b'{"cents":1}' * (2 if offset == POISON_AT else 1), partition=partition)
    expect("records not written", producer.flush(60), 0)


def _join(bench: Bench, group: str, topic: str, frozen: set[tuple[str, int]]) -> None:
    """A static member stays in its group after it closes, so the broker describes a group that is running."""
    member = {"group.id": group, "group.instance.id": "app", "session.timeout.ms": 1_800_000}
    settings = {"max.poll.interval.ms": 1_800_000, "enable.auto.commit": False, "fetch.wait.max.ms": 10}
    with closing(Consumer({**bench.cluster.client_settings(), **member, **settings})) as consumer:
        consumer.subscribe([topic])
        eventually(f"the assignment of {group}", lambda: consumer.poll(0.02) or consumer.assignment(), interval=0)
        offsets = [
            TopicPartition(topic, at, FROZEN_AT if (group, at) in frozen else RECORDS) for at in range(PARTITIONS)
        ]
        consumer.commit(offsets=offsets, asynchronous=False)


def _fleet(bench: Bench) -> Fleet:
    prefix, count = bench.name("fleet"), bench.sized(1000, at_least=20)
    topics = [f"{prefix}.topic-{number}" for number in range(max(1, count // 50))]
    for topic in topics:
        bench.cluster.create_topic(topic, PARTITIONS)
        _fill(bench, topic)
    groups = [f"{prefix}.group-{number}" for number in range(count)]
    frozen = {(groups[number], number % PARTITIONS) for number in range(0, count, 97)}
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda number: _join(bench, groups[number], topics[number % len(topics)], frozen), range(count)))
    return Fleet(f"{prefix}.*", count, frozen)


@job
def stuck(bench: Bench) -> None:
    """`siding stuck` over every group, beside `kafka-consumer-groups --describe --all-groups`."""
    fleet = bench.shared("fleet", lambda: _fleet(bench))
    ours = bench.siding("stuck", fleet.pattern, "-b", bench.brokers, "--window", f"{WINDOW_SECONDS}s", "--json")
    tool = [str(ROOT / "scripts/kafka"), "tool", "consumer.group.ConsumerGroupCommand"]
    # The first to ask would also pay for warming the broker up.
    measure.to_exit(ours, bench.folder, None, 3)
    cost, output = bench.run("Siding, with its window", ours, status=3)
    report = json.loads(output)
    expect("the partitions seen", report["partitions"], fleet.groups * PARTITIONS)
    found = {(it["group"], it["partition"], it["suspect"]["offset"]) for it in report["stuck"]}
    expect("the stuck partitions", found, {(*frozen, POISON_AT) for frozen in fleet.frozen})
    if bench.peers:
        theirs, output = bench.run(
            "kafka-consumer-groups", [*tool, "--bootstrap-server", bench.brokers, "--describe", "--all-groups"]
        )
        rows = sum(line.startswith(fleet.pattern[:-1]) for line in output.splitlines())
        expect("the rows of kafka-consumer-groups", rows, fleet.groups * PARTITIONS)
        bench.at_most(
            "Time apart from the window, against the tool's", ratio(cost.wall - WINDOW_SECONDS, theirs.wall), 0.2
        )


def _bytes_from_kafka(bench: Bench, process: Process) -> int:
    """What the process has received on its open connections to the broker."""
    command = ["ss", "--tcp", "--info", "--processes", "--oneline", "dst", bench.brokers]
    sockets = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    own = " ".join(line for line in sockets if f"pid={process.child.pid}," in line)
    return sum(map(int, re.findall(r"bytes_received:(\d+)", own)))


@job
def watch(bench: Bench) -> None:
    """`siding watch` on its defaults over those groups and a million dead letters, scraped every 15 seconds."""
    fleet, dlq, port = (
        bench.shared("fleet", lambda: _fleet(bench)),
        bench.topic(bench.name("watched.dlq"), 6),
        free_port(),
    )
    value = b'{"id":%d,"notes":"%s"}' % (SERIAL, b"x" * 300)
    headers = (("dlq.reason", b"ValidationError"), ("dlq.detail", b"event %d has no status" % SERIAL))
    letters = Workload([Record(b"%d" % SERIAL, value, headers)], bench.sized(1_000_000), 6)
    bench.records.fill(dlq, letters)
    file = bench.file({"groups": {"include": [fleet.pattern]}, "dead_letters": [{"topic": dlq}]})
    process = bench.start(bench.siding("watch", file, "-b", bench.brokers, "--listen", f"127.0.0.1:{port}"))
    process.wait_for_port(port)

    def scrape() -> str:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            f"http://127.0.0.1:{port}/metrics"
        ) as page:
            return str(page.read().decode())

    def unresolved(metrics: str) -> int | None:
        found = re.search(r"^siding_dead_letters_unresolved\{.*\} (\d+)", metrics, re.MULTILINE)
        return int(found[1]) if found else None

    eventually("the first scan", lambda: unresolved(scrape()) == letters.count, interval=1)
    scan_bytes, scrapes, new = _bytes_from_kafka(bench, process), 6, 1000
    start, cpu = time.perf_counter(), measure.cpu_seconds(process)
    for _ in range(scrapes):
        bench.records.fill(dlq, Workload(letters.pool, new, 6))
        time.sleep(15)
        metrics = scrape()
    wall, later_bytes = time.perf_counter() - start, _bytes_from_kafka(bench, process) - scan_bytes
    cost = bench.report(
        "Siding", measure.Cost(wall, measure.cpu_seconds(process) - cpu, measure.peak_megabytes(process))
    )
    measure.stop_cleanly(process)
    expect("the unresolved letters", unresolved(metrics), letters.count + scrapes * new)
    expect("the pages", metrics.count('siding_alert{alertname="PartitionStuck"'), len(fleet.frozen))
    bench.at_most("Percent of a core", 100 * cost.cpu / wall, 5)
    bench.at_most("Peak MB", cost.megabytes, 80)
    expect("bytes read after the first scan", later_bytes > 0, True)
    bench.at_most("Bytes read in 90 s, against the first scan's", ratio(later_bytes, scan_bytes), 0.2)
