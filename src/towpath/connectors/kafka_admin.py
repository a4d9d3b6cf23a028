"""Looking at topics, and adding topics, partitions and ACLs. Nothing here deletes or reconfigures anything."""

import asyncio
import contextlib
import re
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import datetime
from typing import Any, Literal, TypeVar

from confluent_kafka import IsolationLevel, KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ClusterMetadata,
    ConfigResource,
    OffsetSpec,
    ResourcePatternType,
    ResourceType,
    TopicMetadata,
)
from confluent_kafka.cimpl import NewPartitions, NewTopic

from towpath.connectors.kafka_config import REQUEST_LIMIT_S, ClientConfig
from towpath.connectors.patience import in_worker, patiently
from towpath.errors import ProjectError
from towpath.topology.access import Grant
from towpath.topology.plan import LiveTopic, durability
from towpath.topology.topics import Topic

CREATE_LIMIT_S = 30
METADATA_EVERY_S = 0.05
GLANCE_LIMIT_S = 1  # a process that is leaving waits for it
USUAL_REPLICAS = 3
KAFKA_DEFAULT_RECORD_BYTES = 1_048_588  # stated on each topic, in case the cluster's own default is lower

T = TypeVar("T")


class KafkaAdmin:
    def __init__(self, config: ClientConfig) -> None:
        self._config = config
        self._client = config.open(AdminClient)

    async def partitions(self) -> dict[str, int]:
        cluster = await self._ask(self._cluster)
        return {name: len(topic.partitions) for name, topic in cluster.topics.items() if topic.partitions}

    async def partitions_of(self, topic: str) -> dict[str, int]:
        """Empty if there is no such topic."""
        return await patiently(lambda: self._once(lambda: self._count([topic], REQUEST_LIMIT_S)))

    async def glance(self, topics: Collection[str]) -> dict[str, int]:
        """Their partitions, with one short try."""
        return await self._once(lambda: self._count(topics, GLANCE_LIMIT_S))

    async def replication(self) -> int:
        """What a topic should have."""
        cluster = await self._ask(self._cluster)
        # A broker that is down is not listed, but its replicas are.
        holders = {one for topic in cluster.topics.values() for p in topic.partitions.values() for one in p.replicas}
        return self._config.settings.replication or min(USUAL_REPLICAS, len(holders | cluster.brokers.keys()))

    async def describe(self, topics: Collection[Topic]) -> dict[str, LiveTopic]:
        cluster = await self._ask(self._cluster)
        live = {name: topic.partitions.values() for name, topic in cluster.topics.items() if topic.partitions}
        ours = [ConfigResource(ResourceType.TOPIC, t.name) for t in topics if t.name in live and not t.foreign]

        def configs() -> dict[str, dict[str, str]]:
            replies = self._client.describe_configs(ours, request_timeout=REQUEST_LIMIT_S) if ours else {}
            return {key.name: {e.name: e.value for e in reply.result().values()} for key, reply in replies.items()}

        found = await self._ask(configs)
        return {
            name: LiveTopic(len(partitions), min(len(one.replicas) for one in partitions), found.get(name, {}))
            for name, partitions in live.items()
        }

    async def denied(self, needed: Iterable[Grant]) -> list[tuple[str, str]]:
        """Each operation, with its topic, that this user lacks. A broker that does not say is taken to allow all."""
        wanted = {one.name: one.operations for one in needed if one.resource == "topic" and not one.prefixed}

        def allowed() -> dict[str, list[AclOperation] | None]:
            replies = self._client.describe_topics(
                TopicCollection(list(wanted)), include_authorized_operations=True, request_timeout=REQUEST_LIMIT_S
            )
            return {name: reply.result().authorized_operations for name, reply in replies.items()}

        return [
            (operation, topic)
            for topic, has in (await patiently(lambda: self._once(allowed))).items()
            for operation in wanted[topic]
            if has and _operation(operation) not in has
        ]

    async def create(self, topics: Collection[Topic]) -> None:
        if topics:
            replicas = await self.replication()
            await self._ask(lambda: self._create(topics, replicas))

    async def grow(self, topic: Topic) -> None:
        def ask() -> None:
            more = [NewPartitions(topic.name, topic.partitions)]
            reply = self._client.create_partitions(more, request_timeout=CREATE_LIMIT_S)[topic.name]
            if error := reply.exception():
                raise ProjectError(f"Kafka would not add partitions to {topic.name}: {error.args[0].str()}")
            self._await_metadata(lambda live: len(live[topic.name].partitions) >= topic.partitions)

        await self._ask(ask)

    async def allow(self, by_user: Mapping[str, Iterable[Grant]]) -> None:
        bindings = [
            AclBinding(
                ResourceType[one.resource.upper()],
                one.name,
                ResourcePatternType.PREFIXED if one.prefixed else ResourcePatternType.LITERAL,
                f"User:{user}",
                "*",
                _operation(operation),
                AclPermissionType.ALLOW,
            )
            for user, granted in by_user.items()
            for one in granted
            for operation in one.operations
        ]

        def ask() -> None:
            for reply in self._client.create_acls(bindings, request_timeout=CREATE_LIMIT_S).values():
                if error := reply.exception():
                    cause = error.args[0].name()
                    raise ProjectError(
                        f"Kafka would not add the ACLs ({cause}); that needs an authorizer, and its admin"
                    )

        await self._ask(ask)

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
            try:
                return {key.partition: reply.result().offset for key, reply in replies.items()}
            except KafkaException:
                with contextlib.suppress(KafkaException):  # or the client would go on asking a former or dead leader
                    self._client.list_topics(topic, GLANCE_LIMIT_S)
                raise

        # A new topic has no leader for a moment, so even a command tries again.
        return await patiently(lambda: self._once(ask))

    def _cluster(self) -> ClusterMetadata:
        return self._client.list_topics(timeout=REQUEST_LIMIT_S)

    def _count(self, topics: Iterable[str], limit_s: float) -> dict[str, int]:
        found = {name: self._client.list_topics(name, limit_s).topics.get(name) for name in topics}
        return {name: len(topic.partitions) for name, topic in found.items() if topic and topic.partitions}

    def _create(self, topics: Collection[Topic], replicas: int) -> None:
        safety = durability(replicas) | {"max.message.bytes": str(KAFKA_DEFAULT_RECORD_BYTES)}
        new = [NewTopic(topic.name, topic.partitions, replicas, config=topic.config | safety) for topic in topics]
        for name, reply in self._client.create_topics(new, request_timeout=CREATE_LIMIT_S).items():
            try:
                reply.result()
            except KafkaException as error:
                if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    raise ProjectError(f"Kafka would not create {name}: {error.args[0].str()}") from None
        self._await_metadata(lambda live: all(topic.name in live for topic in topics))

    def _await_metadata(self, is_there: Callable[[Mapping[str, TopicMetadata]], bool]) -> None:
        deadline = time.monotonic() + CREATE_LIMIT_S
        while time.monotonic() < deadline and not is_there(self._cluster().topics):
            time.sleep(METADATA_EVERY_S)

    async def _ask(self, question: Callable[[], T]) -> T:
        return await (patiently(lambda: self._once(question)) if in_worker.get() else self._once(question))

    async def _once(self, question: Callable[[], T]) -> T:
        try:
            return await asyncio.to_thread(question)
        except KafkaException as error:
            self._client.poll(0)  # delivers the errors that say why
            raise self._config.unreachable(error.args[0]) from None


def _operation(name: str) -> AclOperation:
    return AclOperation[re.sub(r"\B([A-Z])", r"_\1", name).upper()]
