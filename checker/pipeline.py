"""One consumer group under test: its processes, and the record of what they do."""

import json
import signal
import threading
import time
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from checker.history import Commit, Contract, History
from checker.script import STEPS
from checker.service import Service
from checker.topics import PARTITIONS, Tail, unless_unavailable
from harness.kafka import Cluster
from harness.process import Command, Process, eventually

SESSION_SECONDS = 6
CLASSIC = {
    "group.protocol": "classic",
    "session.timeout.ms": str(SESSION_SECONDS * 1000),
    "heartbeat.interval.ms": "500",
}
KIP_848 = {"group.protocol": "consumer"}

Program = Callable[[Path], Command]
"""The command that runs a pipeline file."""


class Pipeline:
    def __init__(
        self,
        contract: Contract,
        properties: Mapping[str, str],
        program: Program,
        cluster: Cluster,
        service: Service,
        source: str,
        logs: Path,
    ) -> None:
        self.contract, self.history = contract, History(contract, source)
        self._cluster, self._service, self._logs = cluster, service, logs / contract.name
        self.letters = Tail(cluster, f"{contract.name}.dlq", self.history.letters)
        self.tails = [self.letters]
        sink: dict[str, Any] = {"http": {"url": service.url_for(self.history), "headers": {"sender": "${SENDER}"}}}
        if contract.sink == "kafka":
            self.tails.append(Tail(cluster, f"{contract.name}.out", self.history.deliveries))
            sink = {"kafka": {"topic": self.tails[-1].topic}}
        file = {
            "name": contract.name,
            "kafka": {"brokers": cluster.brokers, "properties": properties},
            "source": {"topics": [source], "order": contract.order},
            "steps": STEPS,
            "sink": sink,
            # Short waits fit more faults into a run.
            "retry": {"backoff": {"initial": "50ms", "max": "2s"}, "blame_after": "1m"},
            # Held keys need a ledger. Elsewhere a dead-letter topic that is deleted must stay away.
            "dead_letter": {"create": contract.hold_key, "timeout": "5s", "hold_key": contract.hold_key},
        }
        self._logs.mkdir()
        (self._logs / "pipeline.yaml").write_text(json.dumps(file, indent=2))
        self._command = program(self._logs / "pipeline.yaml")
        self.members: list[Process] = []
        self._closing = threading.Event()
        self._watcher = threading.Thread(target=self._watch_commits, daemon=True)
        self._watcher.start()

    def _watch_commits(self) -> None:
        commits = self.history.commits
        while not self._closing.wait(0.1):
            offsets = unless_unavailable(
                lambda: self._cluster.committed(self.contract.name, self.history.source_topic, PARTITIONS)
            )
            if offsets and (not commits or commits[-1].offsets != offsets):
                commits.append(Commit(time.time(), offsets))

    def join(self) -> None:
        name = uuid.uuid4().hex
        self.members.append(Process(self._command, self._logs, env={"SENDER": name}))
        self._service.senders[name] = self.members[-1]

    def supervise(self) -> None:
        """Replaces the members that a record has killed. No other may end."""
        for member in list(self.members):
            if member.has_ended() and member in self._service.victims:
                member.close()
                self.members.remove(member)
                self.join()
            elif member not in self._service.victims:
                member.expect_running()

    def kill(self, member: Process) -> None:
        member.expect_running()
        member.close()
        self.members.remove(member)

    def leave(self, member: Process) -> None:
        with member:
            member.signal(signal.SIGTERM)
            eventually(f"a member of {self.contract.name} to stop", member.has_ended, seconds=60)
            self.members.remove(member)
            if status := member.child.wait():
                raise member.failure(f"ended with status {status} after SIGTERM")

    def is_balanced(self) -> bool:
        """Whether the group has our processes and no others, and each has partitions."""
        shares = unless_unavailable(lambda: self._cluster.shares(self.contract.name)) or []
        return len(shares) == len(self.members) and all(shares) and sum(shares) == PARTITIONS

    def close(self) -> None:
        self._closing.set()
        self._watcher.join()
        for member in self.members:
            member.close()
        for tail in self.tails:
            tail.close()
