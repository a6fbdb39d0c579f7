"""One PUT for each record to a real nginx, and a Rust handler that does nothing."""

from collections import Counter
from collections.abc import Callable

from bench.frame import Bench, expect, job, ratio
from bench.measure import Cost
from bench.nginx import Nginx
from bench.payloads import parsed, pool
from bench.pipelines import PEER, USUAL_SIZE, siding_run, watch_peer, watch_siding
from bench.records import SERIAL, Workload
from harness.process import Command, Failure


class _Deliveries:
    """Joined objects cannot be parsed, so they are dead letters. Every other record is one request."""

    def __init__(self, bench: Bench, count: int, delay_seconds: float) -> None:
        self._bench, self._delay = bench, delay_seconds
        self._source = Workload(pool(), bench.sized(count))
        self._letters = self._source.where(lambda record: parsed(record) is None)
        self.topic = bench.source(self._source)
        self._requests: Counter[str] = Counter()
        for record, numbers in self._source.repeats():
            if event := parsed(record):
                fixed = len(record.value or b"") - len(str(SERIAL))
                self._requests.update(f"PUT /shipments/{event['shipment_id']} {fixed + len(str(n))}" for n in numbers)

    def by_siding(self, order: str) -> Cost:
        letters = self._bench.topic(self._bench.name("letters"), self._source.partitions)

        def command(url: str) -> Command:
            sink = {"http": {"url": url + "/{{ .shipment_id }}", "method": "PUT"}}
            return siding_run(self._bench, self.topic, sink, letters, source={"order": order})

        return self._bench.report("Siding", self._measure(watch_siding, command, letters))

    def by_peer(self, program: str, name: str, threads: int, letters: str | None) -> Cost:
        def command(url: str) -> Command:
            return [PEER, name, self._bench.brokers, self.topic, self._bench.name(name), url, threads]

        return self._bench.report(program, self._measure(watch_peer, command, letters))

    def _measure(
        self,
        watch: Callable[[Bench, Command, Callable[[], float], int], Cost],
        command: Callable[[str], Command],
        letters: str | None,
    ) -> Cost:
        nginx, requests, bad = Nginx(self._bench, self._delay), self._requests.total(), len(self._letters)

        def done() -> float:
            share = nginx.answered() / requests
            waiting = share >= 1 and letters and sum(self._bench.cluster.end_offsets(letters)) < bad
            return 0.9999 if waiting else min(share, 1)

        cost = watch(self._bench, command(nginx.url), done, self._source.count)
        if (seen := nginx.stop()) != self._requests:
            missing, extra = (self._requests - seen).total(), (seen - self._requests).total()
            raise Failure(f"nginx missed {missing:,} requests, and saw {extra:,} that do not belong")
        if letters:
            self._bench.records.check_topic(letters, self._letters, ordered=False)
        return cost


@job
def partition_order(bench: Bench) -> None:
    """PUT a million records in partition order, beside Spring Kafka."""
    deliveries = _Deliveries(bench, 1_000_000, delay_seconds=0)
    siding = deliveries.by_siding("partition")
    bench.at_most("Peak MB", siding.megabytes, 100)
    if bench.peers:
        spring = deliveries.by_peer("Spring Kafka", "spring", 4, bench.topic(f"{deliveries.topic}-dlt", 30))
        bench.at_most("CPU time, as a share of Spring's", ratio(siding.cpu, spring.cpu), 1 / 3)
        bench.at_most("Wall time, as a share of Spring's", ratio(siding.wall, spring.wall), 1 / 2)


@job
def key_order(bench: Bench) -> None:
    """PUT 300,000 records in key order to a service that takes 10 ms, 256 at once, beside Parallel Consumer."""
    deliveries = _Deliveries(bench, 300_000, delay_seconds=0.01)
    siding = deliveries.by_siding("key")
    bench.at_most("Peak MB", siding.megabytes, 100)
    if bench.peers:
        peer = deliveries.by_peer("Parallel Consumer", "parallel", 256, letters=None)
        bench.at_least("Records a second, times Parallel Consumer's", ratio(siding.rate, peer.rate), 1.8)
        bench.at_most("CPU time, as a share of Parallel Consumer's", ratio(siding.cpu, peer.cpu), 1 / 5)


@job
def noop_handler(bench: Bench) -> None:
    """The library's own cost: 5 million records, in key order, to a Rust handler that does nothing."""
    source = Workload(pool(), bench.sized(10 * USUAL_SIZE))
    topic, group = bench.source(source), bench.name("noop")
    cost, _ = bench.run("Siding", [bench.binaries / "examples/noop", bench.brokers, topic, group], source.count)
    committed = bench.cluster.committed(group, topic, source.partitions)
    expect("the committed offsets", committed, bench.cluster.end_offsets(topic))
    bench.at_most("CPU µs a record", cost.cpu_per_record * 1e6, 3)
    bench.at_most("Peak MB", cost.megabytes, 100)
