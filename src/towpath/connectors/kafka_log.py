"""The `Log` on a real cluster."""

import asyncio
import gc
from collections.abc import AsyncGenerator, Awaitable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from operator import methodcaller
from typing import NamedTuple, cast

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Message, TopicPartition, murmur2

from towpath.connectors.kafka_admin import KafkaAdmin
from towpath.connectors.kafka_config import ClientConfig, greet
from towpath.connectors.kafka_partitions import PartitionCounts
from towpath.connectors.kafka_producer import LINGERING, PROMPT, KafkaProducer
from towpath.connectors.log import MAX_RECORD_BYTES, Headers, Record
from towpath.connectors.patience import in_worker
from towpath.errors import ProjectError, StepError
from towpath.topology.access import READER_GROUP

BATCH_RECORDS = 500
BATCH_BYTES = 4 * 2**20
POLL_S = 0.5
FIRST_POLL_S = 0.02  # doubled while nothing comes; a process that is leaving has to sit out the last poll
COMMAND_SILENCE_LIMIT_S = 15

# Prefetch is bounded, so that a long backlog takes no more memory than a short one.
FETCH_SETTINGS = {
    "queued.min.messages": 2000,
    "queued.max.messages.kbytes": 2048,
    "max.partition.fetch.bytes": 262_144,
    "fetch.queue.backoff.ms": 10,
    "fetch.wait.max.ms": 1000,  # a record ends the wait at once, but a partition that is added or resumed sits it out
}
# A killed worker's partitions move within this time.
SESSION_SETTINGS = {"session.timeout.ms": 6000, "heartbeat.interval.ms": 2000}
_ABSENCES = (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_PARTITION)
_checked_headers = methodcaller("headers")


class Notice(NamedTuple):
    error: KafkaError
    partition: int


def fetch(consumer: Consumer, wait_s: float) -> Iterator[Record | Notice]:
    """Wait for one message only, then take what else is there.

    Either call may run a rebalance, so the first message is handed over before the second call is made.
    """
    if (message := consumer.poll(wait_s)) is not None:
        yield (first := _converted(message))
        # librdkafka's own bound on what it has prefetched counts values alone, so the batch is sized here too.
        like_it = BATCH_BYTES // (1 + size_of(first)) if isinstance(first, Record) else 1
        yield from map(_converted, consumer.consume(max(1, min(BATCH_RECORDS - 1, like_it)), 0))


def size_of(record: Record) -> int:
    size = len(record.key or b"") + len(record.value or b"")
    for name, value in record.headers:
        size += len(name) + len(value or b"")
    return size


def _converted(message: Message) -> Record | Notice:
    if error := message.error():
        return Notice(error, cast(int, message.partition()))
    return Record(
        cast(str, message.topic()),
        cast(int, message.partition()),
        cast(int, message.offset()),
        message.key(),
        message.value(),
        _headers(message),
    )


def _headers(message: Message) -> Headers:
    """Those whose names are UTF-8.

    For any other name, confluent-kafka 2.16 leaves a null pointer in the pair and returns with its exception still
    pending. A plain method call does not always check for that, and the exception then surfaces in unrelated code.
    """
    try:
        return cast(Headers, _checked_headers(message) or ())
    except (UnicodeDecodeError, SystemError):
        pass
    try:
        # The binding has kept the list. Only the collector can look into such a pair without crashing.
        return [pair for pair in _checked_headers(message) or () if len(gc.get_referents(pair)) == 2]
    except (UnicodeDecodeError, SystemError):
        return ()


class KafkaLog:
    def __init__(
        self,
        config: ClientConfig,
        admin: KafkaAdmin,
        partitions: Mapping[str, int],
        unpartitioned: Collection[str] = (),
    ) -> None:
        self._config = config
        self._admin = admin
        self._counts = PartitionCounts(admin, partitions, unpartitioned)
        self._floors: dict[tuple[str, int], int] = {}
        self._asking: dict[str, asyncio.Future[dict[int, int]]] = {}
        self._producers: dict[tuple[bool, bool], KafkaProducer] = {}
        if config.settings.options:
            self._producer(linger=False)  # options that only a producer refuses must fail now, not inside a step

    def partition_for(self, topic: str, key: bytes) -> int:
        return murmur2(key, self._counts.written.get(topic) or self._counts.watch(topic))

    def send(
        self,
        topic: str,
        key: bytes,
        value: bytes | None,
        *,
        partition: int | None = None,
        headers: Headers = (),
        linger: bool = False,
    ) -> Awaitable[int]:
        if value and len(value) > MAX_RECORD_BYTES:
            raise StepError("too_large", f"a record for {topic} is over {MAX_RECORD_BYTES} bytes")
        partition = self.partition_for(topic, key) if partition is None else partition
        return self._producer(linger).send((topic, partition, key, value, headers))

    def _producer(self, linger: bool) -> KafkaProducer:
        kind = linger, in_worker.get()
        if kind not in self._producers:
            self._producers[kind] = KafkaProducer(self._config, LINGERING if linger else PROMPT, self._floors)
        return self._producers[kind]

    async def ends(self, topic: str) -> dict[int, int]:
        return await self._admin.offsets(topic, range(await self._counts.now(topic)))

    async def floor(self, topic: str, partition: int) -> int:
        if (topic, partition) not in self._floors:
            if topic not in self._asking:
                self._asking[topic] = asyncio.ensure_future(self.ends(topic))
            ends = await asyncio.shield(self._asking[topic])
            self._floors.setdefault((topic, partition), ends.get(partition, 0))  # it may have been added since
        return self._floors[topic, partition]

    async def read(
        self, topic: str, start: Mapping[int, int] | None = None, *, follow: bool = False, committed: bool = False
    ) -> AsyncGenerator[Sequence[Record]]:
        """Towpath writes no transactions, so only an upstream's topic needs `committed`.

        Elsewhere, another producer's open transaction would hide our own records behind it.
        """
        if start is None:
            start = dict.fromkeys(range(await self._counts.now(topic)), OFFSET_BEGINNING)
        if follow:
            self._counts.watch(topic)
            start = dict.fromkeys(range(self._counts.known[topic]), OFFSET_BEGINNING) | dict(start)
        ends = {} if follow else await self._admin.offsets(topic, start)
        unread = {partition for partition, at in start.items() if follow or max(at, 0) < ends[partition]}
        if not unread:
            return
        role = {
            "group.id": READER_GROUP,
            "enable.auto.commit": False,
            "enable.partition.eof": not follow,
            "auto.offset.reset": "earliest",
            "isolation.level": "read_committed" if committed else "read_uncommitted",
        }
        tunable = FETCH_SETTINGS | SESSION_SETTINGS | ({} if follow else {"fetch.wait.max.ms": 10})
        consumer = self._config.open(Consumer, role, tunable)
        thread, loop = ThreadPoolExecutor(1, "kafka-read"), asyncio.get_running_loop()
        silence_s = 0.0
        try:
            if any(start[partition] < 0 for partition in unread):
                await loop.run_in_executor(thread, greet, consumer, topic)
            consumer.assign([TopicPartition(topic, partition, start[partition]) for partition in unread])
            while unread:
                if follow and (added := set(range(self._counts.known[topic])) - unread):
                    unread |= added
                    consumer.incremental_assign([TopicPartition(topic, one, OFFSET_BEGINNING) for one in added])
                batch, wait_s = [], min(POLL_S, FIRST_POLL_S + silence_s)
                messages: list[Record | Notice] = await loop.run_in_executor(thread, list, fetch(consumer, wait_s))
                silence_s = 0 if messages else silence_s + wait_s
                if not follow and not in_worker.get() and silence_s > COMMAND_SILENCE_LIMIT_S:
                    raise self._config.unreachable()
                for found in messages:
                    if isinstance(found, Notice):
                        self._check(topic, found.error)
                        if found.error.code() == KafkaError._PARTITION_EOF:
                            unread.discard(found.partition)
                    elif found.partition in unread:
                        batch.append(found)
                        if not follow and found.offset + 1 >= ends[found.partition]:
                            unread.discard(found.partition)
                if batch:
                    yield batch
        finally:
            thread.submit(consumer.close)
            thread.shutdown(wait=False)

    def _check(self, topic: str, error: KafkaError) -> None:
        if error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            raise self._config.denied("Read", topic)
        if error.code() in _ABSENCES:
            raise ProjectError(f"{topic} cannot be read: {error.name()}; run `towpath topics plan`")

    def close(self) -> None:
        self._counts.close()
        for producer in self._producers.values():
            producer.close()
