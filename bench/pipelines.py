"""One task, done by `siding run` or by Kafka Streams, measured and checked in the same way."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench import measure, payloads
from bench.frame import Bench, ratio
from bench.measure import Cost
from bench.records import SERIAL, Workload
from harness import ROOT
from harness.process import Command

USUAL_SIZE = 500_000
WARM_UP_ROUNDS = 4
PEER = ROOT / "scripts/peer"


@dataclass(frozen=True)
class Task:
    source: Workload
    output: Workload
    letters: Workload
    steps: list[dict[str, Any]]
    peer_step: str
    """The same steps, as Peers.java names them."""


def validation(
    bench: Bench,
    count: int = USUAL_SIZE,
    shape: payloads.Shape = payloads.SHIPMENTS,
    bad_percent: int = 1,
    partitions: int = 30,
    codec: str = "none",
) -> Task:
    """Validates each record against its schema, and copies it."""
    source = Workload(payloads.pool(shape, bad_percent), bench.sized(count, min(count // 10, 200)), partitions, codec)
    schema = str(bench.file(shape.schema, ".json"))
    bad = source.where(lambda record: not payloads.is_valid(record))
    return Task(source, source.where(payloads.is_valid), bad, [{"validate": schema}], schema)


def siding_run(bench: Bench, topic: str, sink: Any, letters: str, **settings: Any) -> Command:
    """A new group on default settings, but for `settings`: keys of the pipeline file, which extend those set here."""
    file: dict[str, Any] = {
        "name": bench.name("siding"),
        "kafka": {"brokers": bench.brokers},
        "source": {"topics": [topic]},
        "sink": sink,
        "dead_letter": {"topic": letters},
    }
    for key, value in settings.items():
        file[key] = {**file[key], **value} if isinstance(file.get(key), dict) else value
    return bench.siding("run", bench.file(file))


class Outputs:
    """Where one run of a task writes: a topic or a file of lines, and a dead-letter topic."""

    def __init__(self, bench: Bench, task: Task, *, to_file: bool = False, letters_exist: bool = True) -> None:
        self._bench, self._task, self.letters_exist = bench, task, False
        self.source = bench.source(task.source)
        self.file = bench.path(".jsonl") if to_file else None
        self.topic = "" if to_file else bench.topic(bench.name("out"), task.source.partitions)
        self.letters = bench.name("letters")
        self._records, self._letters = len(task.output), len(task.letters)
        self._bytes = _line_bytes(task.output) if to_file else 0
        if letters_exist:
            self.create_letters()

    def create_letters(self) -> None:
        room = {"max.message.bytes": str(4 << 20), "retention.ms": "-1"}
        self._bench.topic(self.letters, min(self._task.source.partitions, 30), room)
        self.letters_exist = True

    def siding(self, **settings: Any) -> Command:
        sink = {"file": {"path": str(self.file), "format": "jsonl"}} if self.file else {"kafka": {"topic": self.topic}}
        return siding_run(
            self._bench, self.source, settings.pop("sink", sink), self.letters, steps=self._task.steps, **settings
        )

    def streams(self) -> Command:
        group = self._bench.name("streams")
        return [
            PEER,
            "streams",
            self._bench.brokers,
            self.source,
            group,
            self.file or self.topic,
            self.letters,
            self._task.peer_step,
        ]

    def done(self) -> float:
        """The share of the output that is there, which is 1 only once the letters are too."""
        end_offsets = self._bench.cluster.end_offsets
        if self.file:
            share = self.file.stat().st_size / self._bytes if self.file.exists() else 0
        else:
            share = sum(end_offsets(self.topic)) / self._records
        if share >= 1 and self.letters_exist and sum(end_offsets(self.letters)) < self._letters:
            return 0.9999
        return min(share, 1)

    def check(self) -> None:
        if self.file:
            self._bench.records.check_lines(self.file, self._task.output)
        else:
            self._bench.records.check_topic(self.topic, self._task.output)
        self._bench.records.check_topic(self.letters, self._task.letters, ordered=False)


def _line_bytes(workload: Workload) -> int:
    serial, total = b"%d" % SERIAL, 0
    for record, numbers in workload.repeats():
        value = record.value or b"null"
        total += len(numbers) * (len(value.replace(serial, b"")) + 1)
        total += value.count(serial) * sum(len(str(number)) for number in numbers)
    return total


def watch_siding(
    bench: Bench, command: Command, done: Callable[[], float], records: int, stdout: Path | None = None
) -> Cost:
    with bench.start(command, stdout=stdout) as process:
        cost = measure.until_done([process], done, records)
        measure.stop_cleanly(process)
    return cost


def watch_peer(bench: Bench, command: Command, done: Callable[[], float], records: int) -> Cost:
    with bench.start(command) as process:
        return measure.until_done([process], done, records)


def on_siding(bench: Bench, task: Task, program: str = "Siding", *, to_file: bool = False) -> Cost:
    outputs = Outputs(bench, task, to_file=to_file)
    cost = watch_siding(bench, outputs.siding(), outputs.done, task.source.count)
    outputs.check()
    return bench.report(program, cost)


def warm_up(bench: Bench) -> None:
    """A new broker takes five times the CPU until its JVM has compiled, which would count against whoever ran first."""
    task = validation(bench, 4 * USUAL_SIZE, bad_percent=0)
    outputs = Outputs(bench, task)
    watch_siding(bench, outputs.siding(), outputs.done, task.source.count)


def on_streams(bench: Bench, task: Task, *, to_file: bool = False) -> Cost:
    outputs = Outputs(bench, task, to_file=to_file)
    cost = watch_peer(bench, outputs.streams(), outputs.done, task.source.count)
    outputs.check()
    return cost


def clean_figure(bench: Bench) -> Cost:
    """Siding's cost on the usual size with no bad record, which harder cases are held against."""
    program = "Siding, clean"
    return bench.report(
        program, bench.shared(program, lambda: on_siding(bench, validation(bench, bad_percent=0), program))
    )


def twice_the_peer(bench: Bench, siding: Cost, peer: Cost) -> None:
    """A short run flatters Siding by the JVM's start, so the second half is compared as well."""
    bench.report("Kafka Streams", peer)
    bench.at_least("Records per CPU-second, times Streams'", ratio(peer.cpu, siding.cpu), 2)
    bench.at_least("The same, in Streams' second half", ratio(peer.warm, siding.cpu_per_record), 2)


def against_streams(bench: Bench, task: Task) -> Cost:
    siding = on_siding(bench, task)
    if bench.peers:
        twice_the_peer(bench, siding, on_streams(bench, task))
    return siding
