"""What a job is, and what it is given."""

import itertools
import json
from collections.abc import Callable, Hashable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from bench import measure
from bench.measure import Cost
from bench.records import Records, Workload
from bench.report import Goal, Result
from harness.kafka import Cluster
from harness.process import Command, Failure, Process

T = TypeVar("T")
Job = Callable[["Bench"], None]
JOBS: dict[str, Job] = {}


def job(function: Job) -> Job:
    """Registers a job. The first line of its docstring describes it in `--list`."""
    JOBS[f"{function.__module__.rpartition('.')[2]}.{function.__name__}"] = function
    return function


def expect(what: str, found: object, wanted: object) -> None:
    """Fails the job unless a program's answer is right."""
    if found != wanted:
        raise Failure(f"{what}: found {found!r:.300}, where {wanted!r:.300} is right")


@dataclass
class Bench:
    cluster: Cluster
    records: Records
    folder: Path
    binaries: Path
    scale: float
    peers: bool
    """Whether to run the peers as well as Siding."""
    result: Result = field(init=False)
    _cleanup: ExitStack = field(default_factory=ExitStack)
    _shared: dict[Hashable, Any] = field(default_factory=dict)
    _numbers: "itertools.count[int]" = field(default_factory=itertools.count)

    def run_job(self, name: str, work: Job) -> Result:
        self.result = Result(name)
        try:
            with self._cleanup:
                work(self)
        except Failure as failure:
            self.result.failure = str(failure)
        return self.result

    @property
    def brokers(self) -> str:
        return self.cluster.brokers

    def sized(self, count: int, at_least: int = 200) -> int:
        return max(at_least, round(count * self.scale))

    def name(self, prefix: str) -> str:
        """A new name for a topic, group or file."""
        return f"{prefix}-{next(self._numbers)}"

    def shared(self, key: Hashable, make: Callable[[], T]) -> T:
        """Whatever several jobs need is made by the first."""
        if key not in self._shared:
            self._shared[key] = make()
        made: T = self._shared[key]
        return made

    def source(self, workload: Workload) -> str:
        """A topic that holds the workload. Jobs that ask for the same pool, size and layout share it."""

        def fill() -> str:
            topic = self.name("source")
            self.cluster.create_topic(topic, workload.partitions)
            self.records.fill(topic, workload)
            return topic

        return self.shared((tuple(workload.pool), workload.count, workload.partitions, workload.codec), fill)

    def topic(self, name: str, partitions: int, settings: Mapping[str, str] | None = None) -> str:
        """Creates an empty topic, which is deleted when the job ends."""
        self.cluster.create_topic(name, partitions, settings)
        self._cleanup.callback(self.cluster.delete_topic, name)
        return name

    def path(self, suffix: str) -> Path:
        """A path for a file, which is deleted when the job ends."""
        path = self.folder / (self.name("file") + suffix)
        self._cleanup.callback(path.unlink, missing_ok=True)
        return path

    def file(self, contents: Any, suffix: str = ".yaml") -> Path:
        """Writes JSON, which is also YAML."""
        path = self.path(suffix)
        path.write_text(json.dumps(contents, indent=1))
        return path

    def siding(self, *args: str | int | Path) -> Command:
        return [self.binaries / "siding", *args]

    def start(self, command: Command, env: Mapping[str, str] | None = None, stdout: Path | None = None) -> Process:
        """Starts a program, which is killed when the job ends if not before."""
        return self._cleanup.enter_context(Process(command, self.folder, env=env, stdout=stdout))

    def run(self, program: str, command: Command, records: int | None = None, status: int = 0) -> tuple[Cost, str]:
        """Runs a program to its end and reports its cost. Returns that and its stdout."""
        cost, stdout = measure.to_exit(command, self.folder, records, status)
        return self.report(program, cost), stdout.read_text(errors="replace")

    def report(self, program: str, cost: Cost) -> Cost:
        self.result.costs[program] = cost
        return cost

    def at_most(self, what: str, found: float | None, goal: float) -> None:
        self.result.goals.append(Goal(what, found, goal, is_ceiling=True))

    def at_least(self, what: str, found: float | None, goal: float) -> None:
        self.result.goals.append(Goal(what, found, goal, is_ceiling=False))


def ratio(ours: float | None, theirs: float | None) -> float | None:
    """None if a run was too short to measure."""
    return ours / theirs if ours and theirs else None
