"""A cluster of real brokers."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from confluent_kafka import Consumer, ElectionType, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewTopic

from harness import ROOT
from harness.process import Process, eventually, free_port

# Clients log each lost connection, and we cut connections on purpose.
_CLIENT = {"log_level": 0, "reconnect.backoff.max.ms": 500, "allow.auto.create.topics": False}


class Cluster:
    def __init__(self, folder: Path, nodes: int = 1, options: Sequence[str] = ()) -> None:
        """`options` are those of `scripts/kafka serve`, followed by broker settings."""
        self._folder = folder
        self._ports = {node: free_port() for node in range(1, nodes + 1)}
        self._options = ["--controllers", ",".join(str(free_port()) for _ in self._ports), *options]
        self._running = {node: self._launch(node) for node in self._ports}
        self.brokers = ",".join(f"127.0.0.1:{port}" for port in self._ports.values())
        for node, process in self._running.items():
            process.wait_for_port(self._ports[node])
        self.admin = AdminClient(self.client_settings())
        self._observers: dict[str, Consumer] = {}
        eventually("every broker to join", lambda: len(self.admin.list_topics(timeout=60).brokers) == nodes)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for observer in self._observers.values():
            observer.close()
        for process in self._running.values():
            process.close()

    def _launch(self, node: int) -> Process:
        data, port = self._folder / f"broker-{node}", self._ports[node]
        return Process([ROOT / "scripts/kafka", "serve", data, port, "--node", node, *self._options], self._folder)

    def kill_node(self, node: int) -> None:
        self._running.pop(node).close()

    def restart_node(self, node: int) -> None:
        self._running[node] = self._launch(node)
        self._running[node].wait_for_port(self._ports[node])

    def client_settings(self) -> dict[str, Any]:
        return {"bootstrap.servers": self.brokers, **_CLIENT}

    def create_topic(self, name: str, partitions: int, settings: Mapping[str, str] | None = None) -> None:
        """Returns once each partition's leader answers."""
        self.admin.create_topics([NewTopic(name, partitions, config=dict(settings or {}))])[name].result()

        def has_leaders() -> bool:
            try:
                return len(self.end_offsets(name)) == partitions
            except KafkaException:
                return False

        eventually(f"the leaders of {name}", has_leaders)

    def delete_topic(self, name: str) -> None:
        self.admin.delete_topics([name])[name].result()

    def topics(self) -> set[str]:
        return set(self.admin.list_topics(timeout=60).topics)

    def end_offsets(self, topic: str) -> list[int]:
        """By partition. A missing topic has none."""
        partitions = sorted(self.admin.list_topics(topic, timeout=60).topics[topic].partitions)
        if not partitions:
            return []
        latest = OffsetSpec.latest()  # type: ignore[no-untyped-call]
        asked = {TopicPartition(topic, partition): latest for partition in partitions}
        answers = self.admin.list_offsets(asked, request_timeout=60)
        return [answers[partition].result().offset for partition in asked]

    # librdkafka's admin client can crash when a coordinator changes, so `self.admin` is never asked about groups.

    def committed(self, group: str, topic: str, partitions: int) -> list[int]:
        """By partition, with 0 where the group has committed nothing."""
        if group not in self._observers:
            self._observers[group] = Consumer(
                {**self.client_settings(), "group.id": group, "enable.auto.commit": False}
            )
        asked = [TopicPartition(topic, partition) for partition in range(partitions)]
        return [max(found.offset, 0) for found in self._observers[group].committed(asked, timeout=10)]

    def shares(self, group: str) -> list[int]:
        """How many partitions each member has."""
        admin = AdminClient(self.client_settings())
        try:
            answer = admin.describe_consumer_groups([group], request_timeout=3600)[group].result(timeout=10)
        except TimeoutError:
            return []
        return [len(member.assignment.topic_partitions) for member in answer.members]

    def coordinator(self) -> int:
        """The node that coordinates every group."""
        return self.admin.list_topics(timeout=60).topics["__consumer_offsets"].partitions[0].leader

    def restore_leaders(self) -> None:
        """Gives each partition back to its preferred leader, as brokers do by themselves every five minutes."""
        self.admin.elect_leaders(ElectionType.PREFERRED).result()
