"""Runs Siding on three brokers under faults, and checks its promises from outside."""

import argparse
import itertools
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from checker import replays, scenarios
from checker.history import Contract
from checker.pipeline import CLASSIC, KIP_848, SESSION_SECONDS
from checker.script import ALL_FATES, HARMLESS, Fate
from checker.verdict import Violation
from checker.world import World
from harness.kafka import Cluster
from harness.process import Failure

PIPELINES = [
    (Contract("http-by-key", "http", "key"), CLASSIC),
    (Contract("http-by-partition", "http", "partition"), KIP_848),
    (Contract("kafka-copy", "kafka", "partition"), CLASSIC),
]
SCENARIOS = scenarios.SCENARIOS | replays.SCENARIOS
BROKER_SETTINGS = [
    "broker.session.timeout.ms=5000",
    f"group.consumer.session.timeout.ms={SESSION_SECONDS * 1000}",
    f"group.consumer.min.session.timeout.ms={SESSION_SECONDS * 1000}",
]


def describe(violations: Sequence[tuple[str, Violation]]) -> str:
    """The first few of each kind."""
    counts, lines = Counter[tuple[str, str]](), []
    for name, violation in violations:
        counts[name, violation.rule] += 1
        if counts[name, violation.rule] <= 3:
            lines.append(f"{name}: {violation.rule}: {violation.evidence}")
    totals = [f"{name}: {rule}: {count:,} in all" for (name, rule), count in counts.items() if count > 3]
    return "\n".join(lines + totals)


def catch_planted_bug(world: World) -> None:
    """A checker that finds nothing proves nothing, until it has found something."""
    world.say("== a consumer that commits early")
    world.let_run(1, 1)
    world.traffic.stop()
    contract = Contract("planted", "http", "partition")
    planted = world.add(contract, CLASSIC, lambda file: [sys.executable, "-m", "checker.faulty_consumer", file])
    planted.join()
    world.wait("a commit", lambda _: not any(any(commit.offsets) for commit in planted.history.commits))
    planted.kill(planted.members[0])
    found = world.violations()
    if not {"early commit", "loss"} <= {violation.rule for _, violation in found}:
        raise Failure(f"the checker missed the planted early commit, and found only:\n{describe(found)}")
    world.say(f"caught, as it should be:\n{describe(found)}")


def expect_no_violation(world: World) -> None:
    if found := world.violations():
        raise Failure(describe(found))


def play(world: World, names: Iterable[str]) -> None:
    for name in names:
        world.say(f"== {name}")
        SCENARIOS[name](world)
        world.settle()
        expect_no_violation(world)
    world.say("== the end")
    # Blaming a record that always fails takes others that succeed, so the last such records need traffic behind them.
    world.traffic.fates = HARMLESS
    world.settle()
    world.traffic.stop()
    world.settle()
    for pipeline in world.pipelines:
        for member in list(pipeline.members):
            pipeline.leave(member)
    expect_no_violation(world)
    world.say(world.summary())


def schedule(names: list[str], seed: int, soak_minutes: float) -> Iterator[str]:
    """Each scenario once, and then again and again until the soak is over."""
    rng, end = random.Random(seed), time.monotonic() + soak_minutes * 60
    yield from rng.sample(names, len(names))
    weights = [len(names) if name == "overlapping-faults" else 1 for name in names]
    more = (rng.choices(names, weights)[0] for _ in itertools.count())
    yield from itertools.takewhile(lambda _: time.monotonic() < end, more)


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "scripts/checker", description=__doc__, epilog="example: scripts/checker --soak 60"
    )
    parser.add_argument(
        "--seed", type=int, default=random.randrange(10**9), help="picks records and faults; new unless set"
    )
    parser.add_argument(
        "--soak", type=float, default=0, metavar="MINUTES", help="go on with random faults for this long"
    )
    parser.add_argument("--only", action="append", choices=SCENARIOS, help="run only this scenario; may be repeated")
    parser.add_argument("--siding", type=Path, required=True, metavar="PATH", help="the binary to check")
    return parser.parse_args()


def check(args: argparse.Namespace, cluster: Cluster, logs: Path) -> None:
    if not args.only:
        with World("planted", args.siding, cluster, logs, args.seed, {Fate.SLOW: 1}) as world:
            catch_planted_bug(world)
    faults, ways_back = (
        [name for name in args.only or SCENARIOS if name in part.SCENARIOS] for part in (scenarios, replays)
    )
    soak = args.soak / (bool(faults) + bool(ways_back))
    if faults:
        with World("faults", args.siding, cluster, logs, args.seed, ALL_FATES) as world:
            world.run_siding(PIPELINES)
            world.watch()
            play(world, schedule(faults, args.seed, soak))
    if ways_back:
        with World("replays", args.siding, cluster, logs, args.seed, HARMLESS) as world:
            world.run_siding(replays.PIPELINES)
            play(world, schedule(ways_back, args.seed, soak))


def main() -> int:
    args = arguments()
    print(f"seed {args.seed}", flush=True)
    logs = Path(tempfile.mkdtemp(prefix="siding-checker-"))
    try:
        with Cluster(logs, nodes=3, options=BROKER_SETTINGS) as cluster:
            check(args, cluster, logs)
    except Failure as failure:
        print(f"FAILED with --seed {args.seed}; logs are in {logs}\n{failure}")
        return 1
    finally:
        for data in logs.glob("broker-*"):
            shutil.rmtree(data)
    shutil.rmtree(logs)
    print(f"passed with --seed {args.seed}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
