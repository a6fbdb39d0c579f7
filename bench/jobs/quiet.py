"""A pipeline with little or nothing to do."""

import json
import random
import statistics
import time
from contextlib import closing
from dataclasses import replace

from confluent_kafka import Consumer, Producer, TopicPartition

from bench import measure, payloads
from bench.frame import Bench, expect, job
from bench.pipelines import Outputs, validation
from bench.records import SERIAL, Workload
from harness.process import Failure, Process


def _start(bench: Bench) -> tuple[Process, Outputs, Workload]:
    """Siding on a source of its own, once it has copied the first records."""
    task = validation(bench, 2000, bad_percent=0)
    outputs = Outputs(bench, task)
    outputs.source = bench.topic(bench.name("source"), task.source.partitions)
    bench.records.fill(outputs.source, task.source)
    process = bench.start(outputs.siding())
    measure.until_done([process], outputs.done, task.source.count)
    outputs.check()
    return process, outputs, task.source


@job
def latency(bench: Bench) -> None:
    """The time from producing a record to reading it from the output topic, at about 40 records a second."""
    process, outputs, workload = _start(bench)
    settings = bench.cluster.client_settings()
    producer = Producer({**settings, "linger.ms": 0, "partitioner": "murmur2_random"})
    ends = bench.cluster.end_offsets(outputs.topic)
    rng, milliseconds, warm_up = random.Random(1), [], 10
    with closing(Consumer({**settings, "group.id": bench.name("reader"), "enable.auto.commit": False})) as reader:
        reader.assign([TopicPartition(outputs.topic, partition, end) for partition, end in enumerate(ends)])
        for record, numbers in replace(workload, count=bench.sized(500, 100) + warm_up).repeats():
            if not numbers:
                break
            value = (record.value or b"").replace(b"%d" % SERIAL, b"%d" % numbers[0])
            # Uneven gaps cannot fall in step with a timer of the pipeline's.
            time.sleep(rng.uniform(0, 0.03))
            sent = time.perf_counter()
            producer.produce(outputs.source, value, record.key)
            if (copy := reader.poll(30)) is None:
                raise Failure("a record was not delivered within 30 s")
            milliseconds.append((time.perf_counter() - sent) * 1000)
            expect("the record delivered", copy.value(), value)
    producer.flush()
    measure.stop_cleanly(process)
    percentiles = statistics.quantiles(milliseconds[warm_up:], n=100, method="inclusive")
    bench.at_most("Milliseconds, median", percentiles[49], 20)
    bench.at_most("Milliseconds, 99th percentile", percentiles[98], 20)


@job
def idle(bench: Bench) -> None:
    """Ten seconds with nothing to read on 30 partitions."""
    process, _, _ = _start(bench)
    seconds, before = bench.sized(10, at_least=2), measure.cpu_seconds(process)
    time.sleep(seconds)
    cost = measure.Cost(seconds, measure.cpu_seconds(process) - before, measure.peak_megabytes(process))
    measure.stop_cleanly(process)
    bench.at_most("Percent of a core", 100 * bench.report("Siding", cost).cpu / seconds, 1)


@job
def report(bench: Bench) -> None:
    """`siding summarize` on a topic of 1,000 letters."""
    letters = Workload(payloads.letters(), 1000, partitions=3)
    command = bench.siding("summarize", bench.source(letters), "-b", bench.brokers, "--json")
    cost, stdout = bench.run("Siding", command, letters.count)
    expect("the letters", json.loads(stdout)["letters"], letters.count)
    bench.at_most("Milliseconds", 1000 * cost.wall, 300)
