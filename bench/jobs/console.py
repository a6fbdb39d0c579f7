"""The web console over 2.1 million dead letters."""

import http.client
import re
import time
from contextlib import closing

from bench import measure, payloads
from bench.frame import Bench, expect, job
from bench.records import Workload
from harness.process import eventually, free_port

LETTERS = 2_100_000
PARTITIONS = 3
NEW_LETTERS = 1000
VISITS = 5


@job
def pages(bench: Bench) -> None:
    """Opens every page five times, counts by a payload field, plans a replay, and waits for new letters to appear."""
    letters, port = Workload(payloads.letters(), bench.sized(LETTERS, at_least=2000), PARTITIONS), free_port()
    topic, source = bench.topic(bench.name("console.dlq"), PARTITIONS), bench.topic(bench.name("source"), 1)
    bench.records.fill(topic, letters)
    watched = {"topic": topic, "source": source}
    file = bench.file({"groups": {"include": []}, "dead_letters": [watched], "alerts": {"interval": "2s"}})
    started = time.perf_counter()
    process = bench.start(bench.siding("watch", file, "-b", bench.brokers, "--listen", f"127.0.0.1:{port}"))
    process.wait_for_port(port)
    slowest: dict[str, float] = {}

    def get(path: str) -> str:
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            expect(f"the status of {path}", response.status, 200)
            return response.read().decode()

    def timed(name: str, path: str) -> str:
        start = time.perf_counter()
        page = get(path)
        slowest[name] = max(slowest.get(name, 0), (time.perf_counter() - start) * 1000)
        return page

    def shows(count: int, page: str) -> bool:
        return f"<strong>{count:,}</strong>" in page

    eventually(
        "the first scan", lambda: shows(letters.count, page := get("/")) and "<progress" not in page, interval=0.25
    )
    wall, cpu = time.perf_counter() - started, measure.cpu_seconds(process)
    scan = bench.report("The first scan", measure.Cost(wall, cpu, measure.peak_megabytes(process), letters.count))

    root = f"/topics/{topic}"
    common, rare = (f"{root}/causes/{cause}" for cause in re.findall(r"/causes/(\w+)", get(root))[:2])
    paths = {
        "overview": "/",
        "groups": "/groups",
        "audit": "/audit",
        "causes": root,
        "history": f"{root}/history",
        "letter": f"{root}/letters/1/{letters.count // PARTITIONS // 2}",
        "all letters": f"{root}/letters?since=1d&all=1",
        "the common cause": common,
        "its 40th page": f"{common}?page=40",
        "the rare cause": rare,
    }
    for name, path in list(paths.items()) * VISITS:
        timed(name, path)
    expect("the letters on a page", get(rare).count("/letters/"), min(20, -(-letters.count // 812)))

    def once_read(name: str, path: str, result: str) -> None:
        eventually(name, lambda: result in timed(name, path), interval=0.5)

    start, cpu = time.perf_counter(), measure.cpu_seconds(process)
    once_read("a breakdown by a field", f"{common}?by=.carrier", "Only these letters")
    wall, cpu = time.perf_counter() - start, measure.cpu_seconds(process) - cpu
    bench.report("A breakdown", measure.Cost(wall, cpu, measure.peak_megabytes(process), letters.count))
    once_read("the plan to replay every letter", f"{root}/replay", f"<h3>Replay {letters.count:,} letters")

    cpu = measure.cpu_seconds(process)
    bench.records.fill(topic, Workload(letters.pool, NEW_LETTERS, PARTITIONS))
    eventually("the new letters", lambda: shows(letters.count + NEW_LETTERS, get(root)), interval=0.25)
    cpu = measure.cpu_seconds(process) - cpu
    megabytes = measure.peak_megabytes(process)
    measure.stop_cleanly(process)
    for name, milliseconds in slowest.items():
        bench.at_most(f"Slowest answer in ms: {name}", milliseconds, 200)
    bench.at_most("CPU time until new letters show, as a share of the first scan's", cpu / scan.cpu, 0.1)
    bench.at_most("Peak MB", megabytes, 150)
