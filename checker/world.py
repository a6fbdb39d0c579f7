"""Brokers, traffic, a service and pipelines, with the waits that say whether they recover."""

import json
import random
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Self

from checker.history import DELIVERED, Contract, History, Sent
from checker.pipeline import Pipeline, Program
from checker.script import Fate
from checker.service import Service
from checker.topics import Traffic
from checker.verdict import Violation, judge
from harness.kafka import Cluster
from harness.process import Failure, Process, free_port

RECOVERY_SECONDS = 120


class World:
    def __init__(
        self, name: str, siding: Path, cluster: Cluster, logs: Path, seed: int, fates: dict[Fate, int]
    ) -> None:
        self.siding, self.cluster, self.rng, self._logs = siding, cluster, random.Random(seed), logs
        self.service = Service()
        self.traffic = Traffic(cluster, f"{name}.source", seed, fates)
        self.pipelines: list[Pipeline] = []
        self.expired: set[bytes] = set()
        """The values of letters that were deleted unresolved."""
        self._watchers: list[Process] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.traffic.stop()
        for pipeline in self.pipelines:
            pipeline.close()
        for watcher in self._watchers:
            watcher.close()
        self.service.stop()

    def watch(self) -> None:
        """Runs `siding watch`, which must live through every fault."""
        file = self._logs / "watch.yaml"
        file.write_text(json.dumps({"kafka": {"brokers": self.cluster.brokers}, "alerts": {"interval": "1s"}}))
        self._watchers.append(self.command("watch", file, "--listen", f"127.0.0.1:{free_port()}"))

    def command(self, *words: str | Path) -> Process:
        return Process([self.siding, *words], self._logs, env={"SIDING_BROKERS": self.cluster.brokers})

    def add(self, contract: Contract, properties: Mapping[str, str], program: Program) -> Pipeline:
        source = self.traffic.topic
        self.pipelines.append(Pipeline(contract, properties, program, self.cluster, self.service, source, self._logs))
        return self.pipelines[-1]

    def run_siding(self, pipelines: Iterable[tuple[Contract, Mapping[str, str]]]) -> None:
        """With two processes for each."""
        for contract, properties in pipelines:
            pipeline = self.add(contract, properties, lambda file: [self.siding, "run", file])
            pipeline.join()
            pipeline.join()
        self.wait_for_balance()

    def say(self, text: str) -> None:
        """With the time as Siding's logs give it, to lay the two side by side."""
        print(f"{time.strftime('%H:%M:%S', time.gmtime())}  {text}", flush=True)

    def _observe(self) -> None:
        time.sleep(0.2)
        for watcher in self._watchers:
            watcher.expect_running()
        for pipeline in self.pipelines:
            pipeline.supervise()
            for tail in pipeline.tails:
                tail.poll()

    def let_run(self, low_seconds: float, high_seconds: float) -> None:
        end = time.monotonic() + self.rng.uniform(low_seconds, high_seconds)
        while time.monotonic() < end:
            self._observe()

    def wait(self, what: str, obstacle: Callable[[Pipeline], object]) -> None:
        """Waits until no pipeline has an obstacle."""
        deadline = time.monotonic() + RECOVERY_SECONDS
        while left := [f"{each.contract.name}: {found}" for each in self.pipelines if (found := obstacle(each))]:
            if time.monotonic() > deadline:
                raise Failure(
                    f"no recovery: waited {RECOVERY_SECONDS} s for {what}; still waiting for " + "; ".join(left)
                )
            self._observe()

    def wait_for_balance(self) -> None:
        self.wait("every process to have partitions", lambda pipeline: not pipeline.is_balanced() and "its group")

    def wait_for_deliveries(self) -> None:
        """Until each record so far that belongs in a sink is there, unless that sink is down."""
        sent = self.traffic.sent()

        def undelivered(pipeline: Pipeline) -> Sent | None:
            history = pipeline.history
            if history.contract.sink == "http" and not self.service.is_up:
                return None
            seen = {delivery.value for delivery in list(history.deliveries)}
            # One that is committed will never come, and the verdict says why.
            waiting = (
                record for record in sent if record.draft.value not in seen and not history.has_committed(record)
            )
            return next((record for record in waiting if history.contract.ending(record.draft.fate) == DELIVERED), None)

        self.wait("deliveries", undelivered)

    def settle(self) -> int:
        """Waits until every record so far is committed, and returns their number."""
        sent = self.traffic.sent()
        last = {record.partition: record for record in sent}.values()

        def behind(pipeline: Pipeline) -> list[str]:
            history = pipeline.history
            partitions = {record.partition for record in last if not history.has_committed(record)}
            first = {
                r.partition: r for r in reversed(sent) if r.partition in partitions and not history.has_committed(r)
            }
            return [str(record) for record in first.values()]

        self.wait("commits", behind)
        return len(sent)

    def violations(self) -> list[tuple[str, Violation]]:
        """Judges all that has happened so far, while traffic goes on."""
        histories = [self._snapshot(pipeline) for pipeline in self.pipelines]
        sent = self.traffic.sent()
        return [(history.contract.name, violation) for history in histories for violation in judge(sent, history)]

    def _snapshot(self, pipeline: Pipeline) -> History:
        live = pipeline.history
        commits = list(live.commits)
        for tail in pipeline.tails:
            tail.catch_up()
        return replace(live, commits=commits, requests=list(live.requests), deliveries=list(live.deliveries))

    def summary(self) -> str:
        lines = [f"{len(self.traffic.sent()):,} records"]
        for history in (pipeline.history for pipeline in self.pipelines):
            delivered, letters = (
                Counter(seen.value for seen in each) for each in (history.deliveries, history.letters)
            )
            repeats = delivered.total() - len(delivered) + letters.total() - len(letters)
            counts = f"{len(delivered):,} delivered, {len(letters):,} letters, {repeats:,} repeats"
            lines.append(f"{history.contract.name}: {counts}, {len(history.commits):,} commits audited")
        return "\n".join(lines)
