"""The promises, as rules over a history."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from checker.history import DELIVERED, FILTERED, History, Seen, Sent
from checker.script import STEP_REASONS, Fate


@dataclass(frozen=True)
class Violation:
    rule: str
    evidence: str


def judge(sent: Sequence[Sent], history: History) -> list[Violation]:
    """`history` must have been read after its last commit, and `sent` after that."""
    case = _Case(sent, history)
    rules = [case.invented, case.altered, case.wrong_endings, case.loss, case.early_commits, case.order, case.repeats]
    return [violation for rule in rules for violation in rule()]


class _Case:
    def __init__(self, sent: Sequence[Sent], history: History) -> None:
        self.history, self.contract = history, history.contract
        # Each value holds its record's id, so it names the record even when it is not JSON.
        self.by_value = {record.draft.value: record for record in sent}
        self.deliveries, self.letters = self._matched(history.deliveries), self._matched(history.letters)
        self.must_end = [record for record in sent if self.contract.ending(record.draft.fate) != FILTERED]
        rejected = (record for record in reversed(sent) if record.draft.fate is Fate.REJECTED)
        self.first_rejected = {record.draft.key: record.offset for record in rejected}
        self.ended_at: dict[Sent, float] = {}
        for record, seen in self.deliveries + self.letters:
            self.ended_at[record] = min(seen.time, self.ended_at.get(record, math.inf))

    def _matched(self, observations: Sequence[Seen]) -> list[tuple[Sent, Seen]]:
        return [(self.by_value[seen.value], seen) for seen in observations if seen.value in self.by_value]

    def invented(self) -> Iterator[Violation]:
        history = self.history
        for value in {seen.value for seen in history.requests + history.deliveries + history.letters}:
            if value not in self.by_value:
                yield Violation("invented", f"nobody produced {value!r:.200}")

    def altered(self) -> Iterator[Violation]:
        for record, copy in self.deliveries:
            if copy.headers is not None and (copy.key, copy.headers) != (record.draft.key, record.draft.headers):
                yield Violation("altered", f"{record} was delivered with key {copy.key!r} and headers {copy.headers}")
        for record, letter in self.letters:
            headers = letter.headers or ()
            kept = tuple(header for header in headers if not header[0].startswith("dlq."))
            origin = {
                "dlq.source_topic": self.history.source_topic,
                "dlq.source_partition": record.partition,
                "dlq.source_offset": record.offset,
                "dlq.group": self.contract.name,
            }
            names_origin = all((name, str(value).encode()) in headers for name, value in origin.items())
            if (letter.key, kept) != (record.draft.key, record.draft.headers) or not names_origin:
                yield Violation("altered", f"the letter of {record} has key {letter.key!r} and headers {headers}")

    def wrong_endings(self) -> Iterator[Violation]:
        for record, _ in self.deliveries:
            ending = self.contract.ending(record.draft.fate)
            if ending != DELIVERED and record.draft.value not in self.history.mended:
                yield Violation("wrong ending", f"{record} was delivered, and should be {ending}")
        for record, letter in self.letters:
            headers = dict(letter.headers or ())
            reason = (headers.get("dlq.reason") or b"").decode()
            if (ending := self.contract.ending(record.draft.fate)) != reason and not self._excuses(record, reason):
                detail = headers.get("dlq.detail")
                yield Violation(
                    "wrong ending", f"{record} became a {reason} letter ({detail!r}), and should be {ending}"
                )
        for record, _ in self._matched(self.history.requests):
            if record.draft.fate in (Fate.FILTERED, *STEP_REASONS):
                yield Violation("wrong ending", f"{record} got past the steps")

    def _excuses(self, record: Sent, reason: str) -> bool:
        if reason == "HeldBehind":
            return self.contract.hold_key and self.first_rejected.get(record.draft.key, math.inf) < record.offset
        return reason == "Crash" and record.draft.value in self.history.lethal

    def loss(self) -> Iterator[Violation]:
        for record in self.must_end:
            if self.history.has_committed(record) and record not in self.ended_at:
                yield Violation("loss", f"{record} is committed, and was neither delivered nor dead-lettered")

    def early_commits(self) -> Iterator[Violation]:
        """A commit ahead of its records is a loss that only lacked a crash."""
        waiting: dict[int, list[Sent]] = {}
        for record in sorted(self.must_end, key=lambda record: -record.offset):
            waiting.setdefault(record.partition, []).append(record)
        for commit in self.history.commits:
            for partition, records in waiting.items():
                while records and records[-1].offset < commit.offsets[partition]:
                    record = records.pop()
                    if (late := self.ended_at.get(record, math.inf) - commit.time) > 0:
                        ending = "never ended" if late == math.inf else f"ended {late:.3f} s later"
                        yield Violation(
                            "early commit", f"offset {commit.offsets[partition]} was committed; {record} {ending}"
                        )

    def order(self) -> Iterator[Violation]:
        if self.contract.order == "none":
            return
        latest: dict[bytes | int, Sent] = {}
        for record in dict.fromkeys(record for record, _ in self.deliveries):
            # A replay comes late by its nature, unless its key was held.
            if record.draft.value in self.history.mended and not self.contract.hold_key:
                continue
            lane = record.draft.key if self.contract.order == "key" else record.partition
            if (before := latest.get(lane)) and before.offset > record.offset:
                yield Violation("order", f"{record} was first delivered after {before}")
            else:
                latest[lane] = record

    def repeats(self) -> Iterator[Violation]:
        for record, count in Counter(record for record, _ in self.deliveries + self.letters).items():
            if count > 1 and any(record.draft.id in ids for ids in self.history.undisturbed):
                yield Violation("repeat", f"{record} ended {count} times across clean handovers")
