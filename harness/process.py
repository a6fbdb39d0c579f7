"""Child processes that cannot outlive us, ports for them, and waiting."""

import os
import random
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self, TypeVar

T = TypeVar("T")
Command = Sequence[str | int | Path]


class Failure(Exception):
    """A program did not do what it should have, as opposed to a mistake in this code."""


def eventually(what: str, condition: Callable[[], T | None], seconds: float = 120, interval: float = 0.05) -> T:
    """Polls until the condition returns something true, and returns that."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        if time.monotonic() > deadline:
            raise Failure(f"waited {seconds:.0f} s in vain for {what}")
        time.sleep(interval)
    return found


_claims: list[socket.socket] = []


def free_port() -> int:
    """A port below the range of outgoing connections. Holding its UDP twin keeps other runs off it."""
    for port in random.SystemRandom().sample(range(20_000, 32_000), 1000):
        claim = socket.socket(type=socket.SOCK_DGRAM)
        try:
            claim.bind(("127.0.0.1", port))
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            claim.close()
        else:
            _claims.append(claim)
            return port
    raise Failure("no loopback port is free")


class Process:
    """A command in the background. Closing it kills it with its children."""

    def __init__(
        self,
        command: Command,
        logs: Path,
        *,
        env: Mapping[str, str] | None = None,
        stdout: Path | None = None,
        pipes: bool = False,
    ) -> None:
        """Output goes to new files in `logs`. With `pipes`, stdin and stdout are those of `self.child` instead."""
        words = [str(word) for word in command]
        self.name = " ".join(words)
        stderr, log = tempfile.mkstemp(".log", f"{Path(words[0]).name}-", logs)
        self.stderr = Path(log)
        self.stdout = stdout or self.stderr.with_suffix(".out")
        # Leads the child's process group, and kills the group when its stdin closes, as it does however we end.
        self._tether = subprocess.Popen(
            ["sh", "-c", "read -r _; kill -s KILL 0"], stdin=subprocess.PIPE, process_group=0
        )
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("SIDING_")}
        with open(stderr, "wb") as errors, self.stdout.open("wb") as output:
            self.child = subprocess.Popen(
                words,
                stdin=subprocess.PIPE if pipes else subprocess.DEVNULL,
                stdout=subprocess.PIPE if pipes else output,
                stderr=errors,
                env={**inherited, "NO_PROXY": "127.0.0.1", **(env or {})},
                process_group=self._tether.pid,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._tether.returncode is None:
            self._tether.communicate()
        self.child.kill()
        self.child.wait()

    def has_ended(self) -> bool:
        """Leaves an ended process unreaped, so that its CPU time can still be read."""
        if self.child.returncode is not None:
            return True
        return os.waitid(os.P_PID, self.child.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None

    def failure(self, what: str) -> Failure:
        return Failure(f"`{self.name}` {what}\n{self.stderr.read_text(errors='replace')[-3000:]}")

    def expect_running(self) -> None:
        if self.has_ended():
            raise self.failure(f"ended early, with status {self.child.wait()}")

    def signal(self, number: signal.Signals) -> None:
        self.expect_running()
        os.kill(self.child.pid, number)

    def wait_for_port(self, port: int) -> None:
        def is_listening() -> bool:
            self.expect_running()
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        eventually(f"a listener on port {port}", is_listening)
