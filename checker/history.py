"""What was seen from outside one pipeline. Times are the machine's clock, which the brokers share."""

from dataclasses import dataclass, field

from checker.script import SERVICE_REASONS, STEP_REASONS, Draft, Fate, Headers

DELIVERED, FILTERED = "delivered", "filtered"


@dataclass(frozen=True)
class Sent:
    """A record that the source topic has acknowledged."""

    draft: Draft
    partition: int
    offset: int

    def __str__(self) -> str:
        draft = self.draft
        return f"{draft.fate.value} record {draft.id} ({draft.key.decode()} #{draft.seq}, at {self.partition}:{self.offset})"


@dataclass(frozen=True)
class Seen:
    """A request, which has no key or headers here, or a record of an output or dead-letter topic."""

    time: float
    value: bytes
    key: bytes | None = None
    headers: Headers | None = None


@dataclass(frozen=True)
class Commit:
    time: float
    """When the broker's answer had arrived."""
    offsets: list[int]


@dataclass(frozen=True)
class Contract:
    """What a pipeline's file promises."""

    name: str
    sink: str
    order: str
    hold_key: bool = False

    def ending(self, fate: Fate) -> str:
        """DELIVERED, FILTERED, or the reason of a dead letter."""
        if fate is Fate.FILTERED:
            return FILTERED
        reasons = STEP_REASONS | SERVICE_REASONS if self.sink == "http" else STEP_REASONS
        return reasons.get(fate, DELIVERED)


@dataclass
class History:
    contract: Contract
    source_topic: str
    requests: list[Seen] = field(default_factory=list)
    """Every call to the service, whatever the answer."""
    deliveries: list[Seen] = field(default_factory=list)
    letters: list[Seen] = field(default_factory=list)
    commits: list[Commit] = field(default_factory=list)
    undisturbed: list[range] = field(default_factory=list)
    """The ids of records that met nothing worse than a clean handover."""
    mended: set[bytes] = field(default_factory=set)
    """The values of rejected records that the service has come to accept."""
    lethal: set[bytes] = field(default_factory=set)
    """Those that have killed a process that sent them."""

    def has_committed(self, record: Sent) -> bool:
        return bool(self.commits) and self.commits[-1].offsets[record.partition] > record.offset
