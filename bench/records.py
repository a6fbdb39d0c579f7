"""Workloads, and checks that an output holds what it should.

A workload is a small pool of records, repeated in turn until it has its size. The expected output is the same pool
after the job's step. Both go to peers/Records.java, which does the work that grows with the size.
"""

import json
import struct
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from harness import ROOT
from harness.process import Failure, Process

SERIAL = 918273645546372819
"""Wherever these digits stand in a pool's key, value or header, each record written has its own number instead."""


@dataclass(frozen=True)
class Record:
    key: bytes | None
    value: bytes | None
    headers: tuple[tuple[str, bytes | None], ...] = ()


@dataclass(frozen=True, eq=False)
class Workload:
    """`count` turns through `pool`, spread over partitions by key as the Java client does. None is a gap."""

    pool: Sequence[Record | None]
    count: int
    partitions: int = 30
    codec: str = "none"

    def after(self, step: Callable[[Record], Record | None]) -> "Workload":
        """What is left once each record has been through `step`."""
        return replace(self, pool=[record and step(record) for record in self.pool])

    def where(self, keep: Callable[[Record], bool]) -> "Workload":
        return self.after(lambda record: record if keep(record) else None)

    def repeats(self) -> Iterator[tuple[Record, range]]:
        """Each record of the pool, with the numbers that it is written under."""
        for index, record in enumerate(self.pool):
            if record:
                yield record, range(index, self.count, len(self.pool))

    def __len__(self) -> int:
        return sum(len(numbers) for _, numbers in self.repeats())


def _packed(record: Record | None) -> bytes:
    texts = [record.key, record.value] if record else []
    for name, value in record.headers if record else ():
        texts += [name.encode(), value]
    fields = (struct.pack(">i", -1) if text is None else struct.pack(">i", len(text)) + text for text in texts)
    return struct.pack(">i", len(texts)) + b"".join(fields)


class Records:
    def __init__(self, brokers: str, folder: Path) -> None:
        self._folder = folder
        command = [str(ROOT / "scripts/peer"), "records", brokers, str(SERIAL)]
        self.process = Process(command, folder, env={"JAVA_OPTS": "-Xms1g -Xmx1g"}, pipes=True)

    def fill(self, topic: str, workload: Workload) -> None:
        self._ask_about(workload, do="fill", topic=topic, codec=workload.codec)

    def check_topic(self, topic: str, expected: Workload, *, ordered: bool = True) -> None:
        """Fails unless the topic has exactly these keys and values, and if `ordered`, each in its place."""
        found, wanted = self._ask(do="read", topic=topic), self._ask_about(expected, do="expect")
        _compare(f"topic {topic}", found, wanted, "records")
        if ordered and found["order"] != wanted["order"]:
            raise Failure(f"topic {topic} has the right records, but in other partitions or another order")

    def check_lines(self, path: Path, expected: Workload) -> None:
        """Fails unless the file's lines are exactly these values, in any order."""
        _compare(str(path), self._ask(do="lines", path=str(path)), self._ask_about(expected, do="expect"), "values")

    def _ask_about(self, workload: Workload, **request: Any) -> Any:
        with tempfile.NamedTemporaryFile(dir=self._folder) as pool:
            pool.write(struct.pack(">i", len(workload.pool)) + b"".join(map(_packed, workload.pool)))
            pool.flush()
            return self._ask(pool=pool.name, count=workload.count, partitions=workload.partitions, **request)

    def _ask(self, **request: Any) -> Any:
        child = self.process.child
        assert child.stdin and child.stdout
        child.stdin.write(json.dumps(request).encode() + b"\n")
        child.stdin.flush()
        if not (answer := child.stdout.readline()):
            raise self.process.failure(f"gave no answer to {request}")
        return json.loads(answer)


def _compare(subject: str, found: Any, wanted: Any, checksum: str) -> None:
    if found["count"] != wanted["count"]:
        raise Failure(f"{subject} has {found['count']:,} records, where {wanted['count']:,} belong")
    if found[checksum] != wanted[checksum]:
        raise Failure(f"{subject} has the right number of records, but not the right bytes")
