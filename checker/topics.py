"""The checker's own clients: steady traffic into the source, and readers of what comes out."""

import threading
from collections.abc import Callable
from functools import partial
from typing import TypeVar, cast

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition

from checker.history import Seen, Sent
from checker.script import Draft, Fate, Headers, Script
from harness.kafka import Cluster
from harness.process import Failure, eventually

T = TypeVar("T")
PARTITIONS = 12
RECORDS_A_SECOND = 80


def unless_unavailable(ask: Callable[[], T]) -> T | None:
    """Brokers are killed under our own clients too."""
    try:
        return ask()
    except KafkaException:
        return None


class Traffic:
    def __init__(self, cluster: Cluster, topic: str, seed: int, fates: dict[Fate, int]) -> None:
        cluster.create_topic(topic, PARTITIONS)
        self.topic, self.fates = topic, fates
        self._script, self._sent = Script(seed), list[Sent]()
        self._errors: list[KafkaError] = []
        self._lock, self._stopping = threading.Lock(), threading.Event()
        settings = {"enable.idempotence": True, "partitioner": "murmur2_random", "message.timeout.ms": 0}
        self._producer = Producer({**cluster.client_settings(), **settings})
        self._thread = threading.Thread(target=self._produce, daemon=True)
        self._thread.start()

    def _produce(self) -> None:
        while not self._stopping.wait(4 / RECORDS_A_SECOND):
            with self._lock:
                for draft in (self._script.next(self.fates) for _ in range(4)):
                    report = partial(self._acknowledged, draft)
                    self._producer.produce(
                        self.topic, draft.value, draft.key, headers=list(draft.headers), on_delivery=report
                    )
                self._producer.poll(0)

    def _acknowledged(self, draft: Draft, error: KafkaError | None, message: Message) -> None:
        partition, offset = message.partition(), message.offset()
        if error:
            self._errors.append(error)
        elif partition is not None and offset is not None:
            self._sent.append(Sent(draft, partition, offset))

    def sent(self) -> list[Sent]:
        """Every record so far, by id."""
        with self._lock:
            if self._producer.flush(120) or self._errors:
                raise Failure(f"the checker could not write to {self.topic}: {self._errors[:1]}")
            return sorted(self._sent, key=lambda record: record.draft.id)

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()


class Tail:
    """Creates a topic, and reads whatever is written to it into `seen`."""

    def __init__(self, cluster: Cluster, topic: str, seen: list[Seen]) -> None:
        self._cluster, self.topic, self._seen = cluster, topic, seen
        self._consumer: Consumer | None = None
        self.create()

    def create(self) -> None:
        # The broker's own stamp says when a record was written, however late we read it.
        settings = {"message.timestamp.type": "LogAppendTime", "retention.ms": "-1", "max.message.bytes": "2000000"}
        self._cluster.create_topic(self.topic, PARTITIONS, settings)
        reading = {"group.id": "checker", "enable.auto.commit": False, "fetch.wait.max.ms": 200}
        self._consumer = Consumer({**self._cluster.client_settings(), **reading, "auto.offset.reset": "error"})
        self._consumer.assign([TopicPartition(self.topic, index, OFFSET_BEGINNING) for index in range(PARTITIONS)])
        self._next = [0] * PARTITIONS

    def delete(self) -> None:
        self.catch_up()
        self.close()
        self._cluster.delete_topic(self.topic)

    def positions(self) -> list[int]:
        return list(self._next)

    def expire_below(self, positions: list[int]) -> None:
        ends = [TopicPartition(self.topic, index, offset) for index, offset in enumerate(positions)]
        for deleted in self._cluster.admin.delete_records(ends).values():
            deleted.result()

    def close(self) -> None:
        if self._consumer:
            self._consumer.close()
            self._consumer = None

    def poll(self) -> None:
        for message in self._consumer.consume(10_000, 0) if self._consumer else []:
            partition, offset = message.partition(), message.offset()
            if not message.error() and partition is not None and offset is not None:
                headers = cast(Headers, tuple(message.headers() or ()))
                self._seen.append(Seen(message.timestamp()[1] / 1000, message.value() or b"", message.key(), headers))
                self._next[partition] = offset + 1

    def catch_up(self) -> None:
        """Reads all that has been written by now."""
        if not self._consumer:
            return
        ends = eventually(
            f"the end of {self.topic}", lambda: unless_unavailable(partial(self._cluster.end_offsets, self.topic))
        )

        def has_reached_them() -> bool:
            self.poll()
            return all(position >= end for position, end in zip(self._next, ends, strict=True))

        eventually(f"the records of {self.topic}", has_reached_them)
