"""Looking at topics, and creating those that are missing. Nothing here changes or deletes one."""

import asyncio
import time
from collections.abc import Callable, Collection, Iterable
from datetime import datetime
from typing import Any, Literal, TypeVar

from confluent_kafka import IsolationLevel, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, OffsetSpec, ResourceType
from confluent_kafka.cimpl import NewTopic

from towpath.connectors.kafka_config import REQUEST_LIMIT_S, ClientConfig
from towpath.connectors.patience import in_worker, patiently
from towpath.errors import ProjectError
from towpath.topology.plan import LiveTopic
from towpath.topology.topics import Topic

CREATE_LIMIT_S = 30
USUAL_REPLICAS = 3
KAFKA_DEFAULT_RECORD_BYTES = 1_048_588  # stated on each topic, in case the cluster's own default is lower

T = TypeVar("T")


class KafkaAdmin:
    def __init__(self, config: ClientConfig) -> None:
        self._config = config
        self._client = config.open(AdminClient)

    async def partitions(self) -> dict[str, int]:
        cluster = await self._ask(lambda: self._client.list_topics(timeout=REQUEST_LIMIT_S))
        return {name: len(topic.partitions) for name, topic in cluster.topics.items() if topic.partitions}

    async def describe(self, topics: Collection[Topic]) -> dict[str, LiveTopic]:
        counts = await self.partitions()
        ours = [ConfigResource(ResourceType.TOPIC, t.name) for t in topics if t.name in counts and not t.foreign]

        def configs() -> dict[str, dict[str, str]]:
            replies = self._client.describe_configs(ours, request_timeout=REQUEST_LIMIT_S) if ours else {}
            return {key.name: {e.name: e.value for e in reply.result().values()} for key, reply in replies.items()}

        found = await self._ask(configs)
        return {name: LiveTopic(count, found.get(name, {})) for name, count in counts.items()}

    async def create(self, topics: Collection[Topic]) -> None:
        if topics:
            await self._ask(lambda: self._create(topics))

    async def offsets(
        self, topic: str, partitions: Iterable[int], at: Literal["earliest", "latest"] | datetime = "latest"
    ) -> dict[int, int]:
        """Per partition, the first offset from `at` on; -1 where a time is past the last record."""
        spec: Any = OffsetSpec.for_timestamp(int(at.timestamp() * 1000)) if isinstance(at, datetime) else None
        spec = spec or (OffsetSpec.earliest() if at == "earliest" else OffsetSpec.latest())
        query = {TopicPartition(topic, partition): spec for partition in partitions}

        def ask() -> dict[int, int]:
            replies = self._client.list_offsets(
                query, isolation_level=IsolationLevel.READ_UNCOMMITTED, request_timeout=REQUEST_LIMIT_S
            )
            return {key.partition: reply.result().offset for key, reply in replies.items()}

        # A new topic has no leader for a moment, so even a command tries again.
        return await patiently(lambda: self._once(ask))

    def _create(self, topics: Collection[Topic]) -> None:
        brokers = len(self._client.list_topics(timeout=REQUEST_LIMIT_S).brokers)
        replicas = self._config.settings.replication or min(USUAL_REPLICAS, brokers)
        safety = {"min.insync.replicas": str(max(1, replicas - 1)), "unclean.leader.election.enable": "false"}
        safety["max.message.bytes"] = str(KAFKA_DEFAULT_RECORD_BYTES)
        new = [NewTopic(topic.name, topic.partitions, replicas, config=topic.config | safety) for topic in topics]
        for name, reply in self._client.create_topics(new, request_timeout=CREATE_LIMIT_S).items():
            try:
                reply.result()
            except KafkaException as error:
                if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    raise ProjectError(f"Kafka would not create {name}: {error.args[0].str()}") from None
        deadline = time.monotonic() + CREATE_LIMIT_S
        while time.monotonic() < deadline:
            if self._client.list_topics(timeout=REQUEST_LIMIT_S).topics.keys() >= {topic.name for topic in topics}:
                return
            time.sleep(0.05)

    async def _ask(self, question: Callable[[], T]) -> T:
        return await (patiently(lambda: self._once(question)) if in_worker.get() else self._once(question))

    async def _once(self, question: Callable[[], T]) -> T:
        try:
            return await asyncio.to_thread(question)
        except KafkaException as error:
            self._client.poll(0)  # delivers the errors that say why
            raise self._config.unreachable(error.args[0]) from None
