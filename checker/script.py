"""The records of a run, each with an id, a number within its key, and a fate."""

import json
import random
from collections import Counter
from dataclasses import dataclass
from enum import Enum

KEYS = 100
SCHEMA = {"type": "object", "required": ["id", "seq", "cents"], "properties": {"cents": {"type": "integer"}}}
STEPS = [{"validate": SCHEMA}, {"filter": '.fate != "filtered"'}]


class Fate(Enum):
    PLAIN = "plain"
    SLOW = "slow"
    """The service takes a while, and forgets the request if its sender has gone by then."""
    FLAKY = "flaky"
    """The service hangs up, then answers 500, then accepts."""
    FILTERED = "filtered"
    BROKEN = "broken"
    INVALID = "invalid"
    REJECTED = "rejected"
    """The service answers 422, until it is mended."""
    POISON = "poison"
    """The service answers 500 every time."""


HARMLESS = {Fate.PLAIN: 870, Fate.SLOW: 30, Fate.FLAKY: 20, Fate.FILTERED: 30}
ALL_FATES = {**HARMLESS, Fate.BROKEN: 15, Fate.INVALID: 15, Fate.REJECTED: 15, Fate.POISON: 5}
MENDABLE = {**HARMLESS, Fate.REJECTED: 20}
STEP_REASONS = {Fate.BROKEN: "DeserializationError", Fate.INVALID: "ValidationError"}
SERVICE_REASONS = {Fate.REJECTED: "Rejected", Fate.POISON: "Undeliverable"}

Headers = tuple[tuple[str, bytes | None], ...]


@dataclass(frozen=True)
class Draft:
    id: int
    key: bytes
    seq: int
    fate: Fate
    value: bytes
    headers: Headers


class Script:
    def __init__(self, seed: int) -> None:
        self._rng = random.Random(seed)
        self._counts: Counter[bytes] = Counter()

    def next(self, weights: dict[Fate, int]) -> Draft:
        rng, id = self._rng, self._counts.total()
        # A few keys are busy, so that records of one key are often in flight together.
        key = b"key-%d" % int(KEYS * rng.random() ** 2)
        self._counts[key] += 1
        seq, [fate] = self._counts[key], rng.choices(list(weights), list(weights.values()))
        cents = "many" if fate is Fate.INVALID else id * 7
        value = json.dumps({"id": id, "key": key.decode(), "seq": seq, "fate": fate.value, "cents": cents}).encode()
        headers = ("trace", rng.randbytes(4)), ("trace", None)
        return Draft(id, key, seq, fate, value[:-1] if fate is Fate.BROKEN else value, headers)
