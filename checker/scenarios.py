"""What is done to the pipelines. A fault lasts for a `with` block; a scenario starts and ends with all in health."""

import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial

from checker.pipeline import SESSION_SECONDS
from checker.script import ALL_FATES, HARMLESS
from checker.topics import unless_unavailable
from checker.world import World
from harness.process import eventually

Fault = Callable[[World], AbstractContextManager[None]]
Scenario = Callable[[World], None]


@contextmanager
def letters_deleted(world: World) -> Iterator[None]:
    # A letter that is deleted before we have read it would look lost, so none may be on its way.
    world.traffic.fates = HARMLESS
    world.settle()
    world.say("deleting the dead-letter topics")
    for pipeline in world.pipelines:
        pipeline.letters.delete()
    # Each broker hears of it in its own time, and takes writes until then.
    world.let_run(2, 2)
    world.traffic.fates = ALL_FATES
    world.let_run(2, 3)
    yield
    world.say("creating the dead-letter topics")
    for pipeline in world.pipelines:
        pipeline.letters.create()


@contextmanager
def service_down(world: World) -> Iterator[None]:
    world.say("the service refuses connections")
    world.service.stop()
    world.let_run(2, 4)
    world.service.outage_status = world.rng.choice([401, 429, 503])
    world.service.start()
    world.say(f"the service answers {world.service.outage_status}")
    yield
    world.say("the service is back")
    world.service.outage_status = None


@contextmanager
def broker_killed(world: World) -> Iterator[None]:
    """The victim coordinates every group, and leads a share of the partitions. It takes them back afterwards."""
    cluster = world.cluster
    node = cluster.coordinator()
    world.say(f"kill -9 of broker {node}")
    cluster.kill_node(node)
    yield
    world.say(f"starting broker {node}")
    cluster.restart_node(node)

    def is_in_sync() -> bool:
        topics = cluster.admin.list_topics(timeout=60).topics.values()
        return all(node in partition.isrs for topic in topics for partition in topic.partitions.values())

    eventually(f"broker {node} to catch up", partial(unless_unavailable, is_in_sync), interval=0.5)
    world.say("the leaders move back")
    cluster.restore_leaders()
    world.let_run(2, 3)


@contextmanager
def member_killed(world: World) -> Iterator[None]:
    """A supervisor starts another at once."""
    world.say("kill -9 of a member of each group")
    for pipeline in world.pipelines:
        pipeline.kill(world.rng.choice(pipeline.members))
        pipeline.join()
    yield


@contextmanager
def member_frozen(world: World) -> Iterator[None]:
    """It wakes with work in hand for partitions that are no longer its own."""
    world.say("SIGSTOP to a member of each group")
    frozen = [world.rng.choice(pipeline.members) for pipeline in world.pipelines]
    for member in frozen:
        member.signal(signal.SIGSTOP)
    world.let_run(SESSION_SECONDS, SESSION_SECONDS + 1)
    yield
    world.say("SIGCONT")
    for member in frozen:
        member.signal(signal.SIGCONT)


FAULTS: list[Fault] = [letters_deleted, service_down, broker_killed, member_killed, member_frozen]
"""In an order in which they can overlap."""


def under(faults: Sequence[Fault], world: World) -> None:
    """While the faults last, records must still reach each sink that is up."""
    with ExitStack() as active:
        for fault in sorted(faults, key=FAULTS.index):
            active.enter_context(fault(world))
            world.let_run(0.5, 2)
        world.wait_for_deliveries()
    world.wait_for_balance()


def handovers(world: World) -> None:
    """Members join and leave cleanly, which must repeat nothing."""
    first = world.settle()
    world.say("a member joins each group")
    for pipeline in world.pipelines:
        pipeline.join()
    world.wait_for_balance()
    world.let_run(0.5, 2)
    world.say("a member leaves each group")
    for pipeline in world.pipelines:
        pipeline.leave(world.rng.choice(pipeline.members))
    world.wait_for_balance()
    last = world.settle()
    for pipeline in world.pipelines:
        pipeline.history.undisturbed.append(range(first, last))


def overlapping_faults(world: World) -> None:
    under(world.rng.sample(FAULTS, world.rng.randint(2, 3)), world)


SCENARIOS: dict[str, Scenario] = {
    "handovers": handovers,
    "member-killed": partial(under, [member_killed]),
    "member-frozen": partial(under, [member_frozen]),
    "broker-killed": partial(under, [broker_killed]),
    "service-down": partial(under, [service_down]),
    # The kill leaves the owed letters to a new owner.
    "letters-deleted": partial(under, [letters_deleted, member_killed]),
    "overlapping-faults": overlapping_faults,
}
