"""Triage and replay of 2.1 million hand-rolled dead letters."""

import json
import sys
from collections import Counter
from dataclasses import replace

from confluent_kafka import Producer

from bench import payloads
from bench.frame import Bench, expect, job, ratio
from bench.measure import Cost
from bench.records import SERIAL, Record, Workload
from harness import ROOT

LETTERS = 2_100_000
PARTITIONS = 3
# The reason is the first header. A stack trace spans lines, so only the lines that start a letter count.
KCAT_PIPE = """set -o pipefail; kcat -C -b "$0" -t "$1" -e -q -f '%h\\n' | cut -d, -f1 |
    awk -F= '/^dlq.reason=/ { count[$2]++ } END { for (reason in count) print reason, count[reason] }'"""


def _reasons(workload: Workload) -> Counter[str]:
    reasons: Counter[str] = Counter()
    for record, numbers in workload.repeats():
        reasons[(record.headers[0][1] or b"").decode()] += len(numbers)
    return +reasons


def _summarize(bench: Bench, workload: Workload) -> tuple[Cost, Cost | None]:
    """What Siding and the kcat pipe cost."""
    topic, reasons = bench.source(workload), _reasons(workload)
    ours, report = bench.run("Siding", bench.siding("summarize", topic, "-b", bench.brokers, "--json"), workload.count)
    causes = [(cause["reason"].rpartition(".")[2], cause["count"]) for cause in json.loads(report)["causes"]]
    expect("the causes", causes, reasons.most_common())
    if not bench.peers:
        return ours, None
    theirs, lines = bench.run("kcat, cut, awk", ["bash", "-c", KCAT_PIPE, bench.brokers, topic], workload.count)
    expect("kcat's reasons", {reason: int(count) for reason, count in map(str.split, lines.splitlines())}, reasons)
    return ours, theirs


@job
def summarize(bench: Bench) -> None:
    """Counts letters by reason and cause, where the kcat pipe counts only reasons."""
    ours, theirs = _summarize(bench, Workload(payloads.letters(), bench.sized(LETTERS), PARTITIONS))
    bench.at_most("Peak MB", ours.megabytes, 80)
    if theirs:
        bench.at_most("CPU time, as a share of the kcat pipe's", ratio(ours.cpu, theirs.cpu), 1 / 2)
        bench.at_most("Wall time, as a share of the kcat pipe's", ratio(ours.wall, theirs.wall), 1 / 3)


def _with_trace(record: Record) -> Record:
    reason, detail = (value or b"" for _, value in record.headers[:2])
    frames = b"".join(b"\tat com.example.shipping.Stage%02d.handle(Stage%02d.java:%d)\n" % (n, n, n) for n in range(44))
    wrapper = b"com.example.ListenerException: record %d failed\n" % SERIAL
    trace = wrapper + frames + b"Caused by: com.example." + reason + b": " + detail + b"\n" + frames
    return replace(record, headers=(*record.headers, ("dlq.stacktrace", trace)))


@job
def traces(bench: Bench) -> None:
    """The same with a 5 KB stack trace in each of 200,000 letters, whose root exception is the cause."""
    pool = [_with_trace(record) for record in payloads.letters()[:8120]]
    ours, theirs = _summarize(bench, Workload(pool, bench.sized(200_000), PARTITIONS))
    bench.at_most("Peak MB", ours.megabytes, 80)
    if theirs:
        bench.at_most("CPU time, as a share of the kcat pipe's", ratio(ours.cpu, theirs.cpu), 1)
        bench.at_most("Wall time, as a share of the kcat pipe's", ratio(ours.wall, theirs.wall), 1)


@job
def replay(bench: Bench) -> None:
    """Plans, orders and sends the letters in transactions with a ledger, where the script only copies them."""
    workload = Workload(payloads.letters(), bench.sized(LETTERS), PARTITIONS)
    topic, out = bench.source(workload), bench.topic(bench.name("replayed"), PARTITIONS)
    # The ledger goes with the job, so that the letters are unresolved for the next.
    bench.topic(f"{topic}.ledger", 1)
    # A broker creates its transaction log on first use, which is no part of a replay's cost.
    Producer({**bench.cluster.client_settings(), "transactional.id": bench.name("first")}).init_transactions(60)
    command = bench.siding("replay", topic, "--to-topic", out, "--execute", "--json", "-b", bench.brokers)
    ours, report = bench.run("Siding", command, workload.count)
    expect("the letters sent", json.loads(report)["sent"], workload.count)
    bench.records.check_topic(out, workload)
    bench.at_most("Peak MB", ours.megabytes, 100)
    if bench.peers:
        out = bench.topic(bench.name("copied"), PARTITIONS)
        script = [sys.executable, str(ROOT / "bench/peers/script.py"), bench.brokers, topic, out]
        theirs, _ = bench.run("Python script", script, workload.count)
        bench.records.check_topic(out, workload, ordered=False)
        bench.at_most("Wall time, as a share of the script's", ratio(ours.wall, theirs.wall), 1 / 2)
