"""What a program costs: wall time, CPU time and peak memory, of its whole process and with its start-up."""

import os
import re
import signal
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.process import Command, Process, eventually

STALL_SECONDS = 120


@dataclass(frozen=True)
class Cost:
    wall: float
    """Seconds."""
    cpu: float
    """User and system seconds."""
    megabytes: float
    """Peak resident memory."""
    records: int | None = None
    warm: float | None = None
    """CPU seconds for each record of the second half."""

    @property
    def rate(self) -> float:
        assert self.records is not None
        return self.records / self.wall

    @property
    def cpu_per_record(self) -> float:
        assert self.records is not None
        return self.cpu / self.records


def cpu_seconds(process: Process) -> float:
    fields = Path(f"/proc/{process.child.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_megabytes(process: Process) -> float:
    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.child.pid}/status").read_text())
    if not peak:
        raise process.failure("ended early")
    return int(peak[1]) * 1024 / 1e6


def to_exit(command: Command, folder: Path, records: int | None, status: int) -> tuple[Cost, Path]:
    """Returns the cost and the file with its stdout."""
    # A child of Python's starts out with Python's peak memory as its own; one of GNU time's does not.
    usage, start = folder / "usage", time.perf_counter()
    with Process(["/usr/bin/time", "-q", "-o", usage, "-f", "%U %S %M", *command], folder) as process:
        eventually(f"the end of `{process.name}`", process.has_ended, seconds=1800, interval=0.002)
        wall = time.perf_counter() - start
        if (found := process.child.wait()) != status:
            raise process.failure(f"ended with status {found}")
    user, system, kilobytes = map(float, usage.read_text().split())
    return Cost(wall, user + system, kilobytes * 1024 / 1e6, records), process.stdout


def until_done(processes: Sequence[Process], done: Callable[[], float], records: int) -> Cost:
    """Watches processes that have just started until `done` gives 1, the whole of their output. Leaves them running."""
    start = moved = time.perf_counter()
    samples = [(0.0, 0.0)]
    while samples[-1][0] < 1:
        for process in processes:
            process.expect_running()
        share, now = done(), time.perf_counter()
        if share > samples[-1][0]:
            samples.append((share, sum(map(cpu_seconds, processes))))
            moved = now
        elif now - moved > STALL_SECONDS:
            raise processes[0].failure(f"stood still at {share:.1%} for {STALL_SECONDS} s")
        if share < 1:
            # Asking takes CPU from what is measured, so ask seldom while much is left.
            left = (now - start) * (1 - share) / share if share else 0
            time.sleep(min(max(left / 8, 0.025), 0.5))
    cpu = samples[-1][1]
    halfway, cpu_by_then = min(samples, key=lambda sample: abs(sample[0] - 0.5))
    warm = (cpu - cpu_by_then) / ((1 - halfway) * records) if 0.25 < halfway < 0.75 else None
    return Cost(moved - start, cpu, sum(map(peak_megabytes, processes)), records, warm)


def stop_cleanly(process: Process) -> None:
    process.signal(signal.SIGTERM)
    eventually(f"the end of `{process.name}`", process.has_ended, interval=0.01)
    if status := process.child.wait():
        raise process.failure(f"ended with status {status} after SIGTERM")
