"""Validating into JSON Lines, beside Kafka Streams writing to a buffered file that it never syncs."""

from bench.frame import Bench, job
from bench.measure import Cost
from bench.pipelines import Outputs, Task, on_siding, on_streams, twice_the_peer, validation, watch_siding


def _compare(bench: Bench, task: Task, siding: Cost) -> None:
    if bench.peers:
        twice_the_peer(bench, siding, bench.shared("streams to a file", lambda: on_streams(bench, task, to_file=True)))


@job
def file(bench: Bench) -> None:
    """The file sink."""
    task = validation(bench)
    _compare(bench, task, on_siding(bench, task, to_file=True))


@job
def stdout(bench: Bench) -> None:
    """The stdout sink, redirected to a file."""
    task = validation(bench)
    outputs = Outputs(bench, task, to_file=True)
    cost = watch_siding(bench, outputs.siding(sink="stdout"), outputs.done, task.source.count, stdout=outputs.file)
    outputs.check()
    _compare(bench, task, bench.report("Siding", cost))
