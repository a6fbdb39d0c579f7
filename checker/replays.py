"""Replay into the pipeline that failed, with and without held keys. Each scenario ends with no letter unresolved."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from checker.history import FILTERED, Contract, Sent
from checker.pipeline import CLASSIC, KIP_848, Pipeline
from checker.scenarios import Scenario, member_killed
from checker.script import HARMLESS, MENDABLE, Fate
from checker.world import World
from harness.process import Failure, Process

PIPELINES = [
    (Contract("holding", "http", "key", hold_key=True), CLASSIC),
    (Contract("replaying", "http", "partition"), KIP_848),
]


def reject_some(world: World, seconds: float) -> list[Sent]:
    """Returns the records that the service has rejected meanwhile."""
    first = world.settle()
    world.service.is_mended = False
    world.traffic.fates = MENDABLE
    world.let_run(seconds, seconds)
    world.wait("a rejected record", lambda _: not rejected_since(world, first))
    world.traffic.fates = HARMLESS
    world.settle()
    world.service.is_mended = True
    return rejected_since(world, first)


def rejected_since(world: World, first: int) -> list[Sent]:
    return [record for record in world.traffic.sent()[first:] if record.draft.fate is Fate.REJECTED]


def unresolved(world: World, pipeline: Pipeline) -> dict[str, int]:
    """By reason."""
    with world.command("summarize", pipeline.letters.topic, "--json") as command:
        report: Any = json.loads(output_of(world, command, status=0))
    return {entry["reason"]: entry["count"] for entry in report["reasons"]}


def output_of(world: World, command: Process, status: int) -> str:
    world.wait(f"`{command.name}`", lambda _: not command.has_ended() and "its end")
    if (ended_with := command.child.wait()) != status:
        raise command.failure(f"ended with status {ended_with}, not {status}:\n{command.stdout.read_text()}")
    return command.stdout.read_text()


@contextmanager
def replay(world: World, status: int = 0) -> Iterator[None]:
    world.say("siding replay")
    with ExitStack() as running:
        words = [("replay", each.letters.topic, "--superseded", "send", "--execute") for each in world.pipelines]
        commands = [running.enter_context(world.command(*each)) for each in words]
        yield
        for command in commands:
            output_of(world, command, status)


def expect_all_delivered(world: World) -> None:
    """Every key must also come free while its records keep arriving, and no other group may see a replay."""
    records = [record for record in world.traffic.sent() if record.draft.value not in world.expired]

    def missing(pipeline: Pipeline) -> Sent | None:
        seen = {delivery.value for delivery in list(pipeline.history.deliveries)}
        wanted = (record for record in records if pipeline.contract.ending(record.draft.fate) != FILTERED)
        return next((record for record in wanted if record.draft.value not in seen), None)

    world.wait("every record to be delivered", missing)
    world.wait("every letter to be resolved", lambda pipeline: unresolved(world, pipeline))
    if (extra := sum(world.cluster.end_offsets(world.traffic.topic)) - len(world.traffic.sent())) > 0:
        raise Failure(f"the source topic has {extra} records that the checker did not write")


def replay_under_faults(world: World) -> None:
    """Keys stay held through a kill. The request meets a rebalance, and its letters another kill."""
    with member_killed(world):
        reject_some(world, 4)
    world.say("a member joins each group, and the first to run a letter is killed")
    world.service.ambushed = {pipeline.contract.name for pipeline in world.pipelines}
    with replay(world):
        for pipeline in world.pipelines:
            pipeline.join()
    for pipeline in world.pipelines:
        pipeline.leave(world.rng.choice(pipeline.members))
    expect_all_delivered(world)


def letter_kills(world: World) -> None:
    """It must end as one unresolved letter with its new cause, while the rest are delivered or stay behind it."""
    world.service.lethal = {reject_some(world, 1)[0].draft.value}
    with replay(world, status=1):
        pass
    for pipeline in world.pipelines:
        left = unresolved(world, pipeline)
        # What was behind it in its key stays as it was.
        behind = {"Rejected", "HeldBehind"} if pipeline.contract.hold_key else set()
        if {reason: count for reason, count in left.items() if reason not in behind} != {"Crash": 1}:
            raise Failure(f"{pipeline.contract.name}: a letter that kills its process has left {left} unresolved")
    world.service.lethal = set()
    with replay(world):
        pass
    expect_all_delivered(world)


def letter_expires(world: World) -> None:
    """Kafka deletes the letters that hold keys, and the records that were held since must then run."""
    reject_some(world, 1)
    world.say("the letters so far expire")
    ends = []
    for pipeline in world.pipelines:
        pipeline.letters.catch_up()
        world.expired |= {letter.value for letter in pipeline.history.letters}
        ends.append(pipeline.letters.positions())
    world.let_run(2, 3)
    for pipeline, end in zip(world.pipelines, ends, strict=True):
        pipeline.letters.expire_below(end)
    expect_all_delivered(world)


SCENARIOS: dict[str, Scenario] = {
    "replay-under-faults": replay_under_faults,
    "letter-kills": letter_kills,
    "letter-expires": letter_expires,
}
