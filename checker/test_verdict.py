"""Each rule passes a right history, and fails one that is wrong in its way alone."""

import unittest
from dataclasses import replace

from checker.history import Commit, Contract, History, Seen, Sent
from checker.script import Draft, Fate
from checker.verdict import judge

FATES = [Fate.PLAIN, Fate.PLAIN, Fate.REJECTED, Fate.FILTERED]
SENT = [Sent(Draft(id, b"k", id, fate, b"%d" % id, (("h", None),)), 0, id) for id, fate in enumerate(FATES)]


def letter(id: int, reason: str, offset: int | None = None) -> Seen:
    added = {"reason": reason, "source_topic": "t", "source_partition": 0, "source_offset": offset or id, "group": "g"}
    headers = tuple((f"dlq.{name}", str(value).encode()) for name, value in added.items())
    return Seen(3, b"%d" % id, b"k", (("h", None), *headers))


FIRST, SECOND = Seen(1, b"0"), Seen(2, b"1")
RIGHT = History(
    Contract("g", "http", "key"),
    "t",
    deliveries=[FIRST, SECOND],
    letters=[letter(2, "Rejected")],
    commits=[Commit(1.5, [1]), Commit(4, [4])],
)
HOLDING = replace(RIGHT.contract, hold_key=True)


class Rules(unittest.TestCase):
    def expect(self, history: History, *rules: str) -> None:
        self.assertEqual({violation.rule for violation in judge(SENT, history)}, set(rules))

    def test_a_right_history_passes_even_with_repeats(self) -> None:
        self.expect(RIGHT)
        self.expect(replace(RIGHT, deliveries=[FIRST, SECOND, FIRST]))

    def test_a_committed_record_with_no_ending_is_lost(self) -> None:
        self.expect(replace(RIGHT, deliveries=[FIRST]), "loss", "early commit")
        self.expect(replace(RIGHT, letters=[]), "loss", "early commit")

    def test_a_commit_ahead_of_a_delivery_is_early_though_nothing_is_lost(self) -> None:
        self.expect(replace(RIGHT, commits=[Commit(1.5, [2]), Commit(4, [4])]), "early commit")

    def test_bytes_that_nobody_produced_are_invented(self) -> None:
        self.expect(replace(RIGHT, requests=[Seen(1, b"9")]), "invented")

    def test_a_changed_key_header_or_origin_is_an_alteration(self) -> None:
        self.expect(replace(RIGHT, deliveries=[FIRST, replace(SECOND, key=b"k", headers=(("h", b""),))]), "altered")
        self.expect(replace(RIGHT, letters=[replace(letter(2, "Rejected"), key=None)]), "altered")
        self.expect(replace(RIGHT, letters=[letter(2, "Rejected", offset=7)]), "altered")

    def test_each_fate_has_one_right_ending(self) -> None:
        self.expect(replace(RIGHT, letters=[letter(2, "Undeliverable")]), "wrong ending")
        self.expect(replace(RIGHT, letters=[*RIGHT.letters, letter(1, "Undeliverable")]), "wrong ending")
        self.expect(replace(RIGHT, deliveries=[FIRST, SECOND, Seen(3, b"3")]), "wrong ending")
        self.expect(replace(RIGHT, requests=[Seen(3, b"3")]), "wrong ending")

    def test_first_deliveries_keep_their_order(self) -> None:
        self.expect(replace(RIGHT, deliveries=[SECOND, FIRST]), "order")

    def test_only_a_held_key_keeps_its_order_across_a_replay(self) -> None:
        self.expect(replace(RIGHT, deliveries=[FIRST, SECOND, Seen(5, b"2")]), "wrong ending")
        late = replace(RIGHT, deliveries=[FIRST, Seen(2, b"2"), SECOND], mended={b"2"})
        self.expect(late)
        self.expect(replace(late, contract=HOLDING), "order")

    def test_a_record_is_held_only_behind_a_letter_of_its_key(self) -> None:
        behind, ahead = (replace(RIGHT, letters=[*RIGHT.letters, letter(id, "HeldBehind")]) for id in (3, 1))
        self.expect(replace(behind, contract=HOLDING))
        self.expect(behind, "wrong ending")
        self.expect(replace(ahead, contract=HOLDING), "wrong ending")

    def test_only_a_record_that_kills_is_a_crash(self) -> None:
        crashed = replace(RIGHT, letters=[letter(2, "Crash")])
        self.expect(crashed, "wrong ending")
        self.expect(replace(crashed, lethal={b"2"}))

    def test_a_clean_handover_repeats_nothing(self) -> None:
        self.expect(replace(RIGHT, deliveries=[FIRST, SECOND, FIRST], undisturbed=[range(4)]), "repeat")
