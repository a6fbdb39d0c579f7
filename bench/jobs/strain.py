"""Hard cases, each beside Siding's own figure on clean records."""

from bench import measure
from bench.frame import Bench, job, ratio
from bench.measure import Cost
from bench.pipelines import Outputs, against_streams, clean_figure, on_siding, validation
from harness.process import eventually


def _holds_up(bench: Bench, cost: Cost) -> None:
    bench.at_least("Records a second, as a share of clean", ratio(cost.rate, clean_figure(bench).rate), 0.5)
    bench.at_most("Peak MB", cost.megabytes, 150)


@job
def many_bad(bench: Bench) -> None:
    """31% bad records, also beside Kafka Streams."""
    _holds_up(bench, against_streams(bench, validation(bench, bad_percent=31)))


@job
def one_partition(bench: Bench) -> None:
    """One partition."""
    _holds_up(bench, on_siding(bench, validation(bench, partitions=1)))


@job
def many_partitions(bench: Bench) -> None:
    """1,000 partitions."""
    _holds_up(bench, on_siding(bench, validation(bench, partitions=bench.sized(1000, at_least=50))))


@job
def letters_down(bench: Bench) -> None:
    """No dead-letter topic until every good record is through."""
    task = validation(bench)
    outputs = Outputs(bench, task, letters_exist=False)
    with bench.start(outputs.siding(dead_letter={"create": False})) as process:
        cost = bench.report("Siding", measure.until_done([process], outputs.done, task.source.count))
        outputs.create_letters()
        eventually("the owed letters", lambda: outputs.done() == 1)
        measure.stop_cleanly(process)
    outputs.check()
    _holds_up(bench, cost)
