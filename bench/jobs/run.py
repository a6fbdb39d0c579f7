"""The main job: validate and copy between topics, and how it scales."""

import re
import urllib.request

from bench import measure
from bench.frame import Bench, job, ratio
from bench.measure import Cost
from bench.pipelines import USUAL_SIZE, Outputs, on_siding, on_streams, validation
from harness.process import free_port

FULL_SIZE = 10 * USUAL_SIZE


def _full_figure(bench: Bench) -> Cost:
    return bench.report("Siding", bench.shared("full size", lambda: on_siding(bench, validation(bench, FULL_SIZE))))


@job
def copy(bench: Bench) -> None:
    """Validate and copy 5 million records, 1% of them bad, beside Kafka Streams."""
    siding = _full_figure(bench)
    bench.at_most("Peak MB", siding.megabytes, 100)
    if bench.peers:
        streams = bench.report("Kafka Streams", on_streams(bench, validation(bench, FULL_SIZE)))
        bench.at_most("CPU time, as a share of Streams'", ratio(siding.cpu, streams.cpu), 1 / 3)
        bench.at_most("Wall time, as a share of Streams'", ratio(siding.wall, streams.wall), 1 / 3)
        bench.at_most("CPU time, as a share of warm Streams'", ratio(siding.cpu_per_record, streams.warm), 1 / 2)


@job
def ten_times(bench: Bench) -> None:
    """The same on a tenth of the records: time grows in proportion, and memory does not grow."""
    small, large = on_siding(bench, validation(bench), "Siding, a tenth"), _full_figure(bench)
    # Runs of one program differ by this much.
    noise = 1.3
    bench.at_most("Wall time, times that of a tenth", ratio(large.wall, small.wall), 10 * noise)
    bench.at_most("Peak memory, times that of a tenth", ratio(large.megabytes, small.megabytes), noise)


@job
def two_processes(bench: Bench) -> None:
    """Two processes in one group share the 5 million records, with no repeat."""
    task = validation(bench, FULL_SIZE)
    outputs, group = Outputs(bench, task), bench.name("pair")
    addresses = [f"127.0.0.1:{free_port()}" for _ in range(2)]
    pair = [bench.start(outputs.siding(name=group, listen=address)) for address in addresses]
    bench.report("Siding, both", measure.until_done(pair, outputs.done, task.source.count))
    shares = [_records_ended(address) / task.source.count for address in addresses]
    for process in pair:
        measure.stop_cleanly(process)
    outputs.check()
    bench.at_least("The smaller share of the records", min(shares), 0.25)


def _records_ended(address: str) -> float:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://{address}/metrics") as answer:
        return sum(map(float, re.findall(r"^siding_records_total\{.*\} (\S+)", answer.read().decode(), re.MULTILINE)))
