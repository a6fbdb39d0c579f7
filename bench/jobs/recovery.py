"""Held keys, and replay into a pipeline."""

import json
import time
from dataclasses import replace

from bench import measure
from bench.frame import Bench, expect, job, ratio
from bench.pipelines import USUAL_SIZE, Outputs, Task, on_siding, siding_run, validation, watch_siding
from bench.records import SERIAL, Record, Workload
from harness.process import eventually

HELD_KEYS = 100_000


@job
def held_keys(bench: Bench) -> None:
    """2 million records flow past 100,000 keys that an earlier owner left held."""
    task = validation(bench, 4 * USUAL_SIZE, bad_percent=0)
    free = on_siding(bench, task, "Siding, no hold_key")

    bad = Workload([Record(b"held-%d" % SERIAL, b"{}{}")], bench.sized(HELD_KEYS))
    outputs = Outputs(bench, replace(task, letters=bad))
    outputs.source = bench.topic(bench.name("held"), bad.partitions)
    command = outputs.siding(name=bench.name("holder"), dead_letter={"hold_key": True})
    bench.records.fill(outputs.source, bad)
    bench.run("Siding, setting them aside", [*command, "--until-idle"], bad.count)
    bench.records.fill(outputs.source, task.source)

    start, first_output = time.perf_counter(), list[float]()

    def done() -> float:
        share = outputs.done()
        if share and not first_output:
            first_output.append(time.perf_counter() - start)
        return share

    holding = bench.report("Siding, holding", watch_siding(bench, command, done, task.source.count))
    outputs.check()
    bench.at_most("MB more than without", holding.megabytes - free.megabytes, 50)
    bench.at_least("Throughput, as a share of that without", ratio(free.wall, holding.wall), 0.9)
    bench.at_most("Seconds until a new owner delivers", first_output[0], 5)


@job
def replay_into_pipeline(bench: Bench) -> None:
    """100,000 letters are run again by the pipeline that wrote them. It has no peer."""
    task = validation(bench, HELD_KEYS, bad_percent=0)
    outputs, name = Outputs(bench, Task(task.source, task.output, task.source, [], "")), bench.name("mended")
    sink = {"kafka": {"topic": outputs.topic}}
    broken = siding_run(bench, outputs.source, sink, outputs.letters, name=name, steps=[{"validate": {"type": "null"}}])
    bench.run("Siding, setting them aside", [*broken, "--until-idle"], task.source.count)

    with bench.start(outputs.siding(name=name)) as pipeline:
        eventually("the pipeline's partitions", lambda: "partitions in group" in pipeline.stderr.read_text())
        replay = ["replay", outputs.letters, "-b", bench.brokers, "--superseded", "send", "--execute", "--json"]
        _, report = bench.run("siding replay", bench.siding(*replay), task.source.count)
        bench.at_most("The pipeline's peak MB", measure.peak_megabytes(pipeline), 100)
        measure.stop_cleanly(pipeline)
    expect("the letters delivered", json.loads(report)["delivered"], task.source.count)
    outputs.check()
