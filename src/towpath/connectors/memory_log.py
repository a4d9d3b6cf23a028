"""Topics in memory, for the in-process runner."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Mapping, Sequence

from confluent_kafka import murmur2

from towpath.connectors.log import MAX_RECORD_BYTES, Headers, Record
from towpath.errors import StepError


class MemoryLog:
    def __init__(self, partitions: Mapping[str, int]) -> None:
        self.topics: dict[str, list[list[Record]]] = {
            topic: [[] for _ in range(count)] for topic, count in partitions.items()
        }
        self._grew = {topic: asyncio.Event() for topic in partitions}

    def records(self, topic: str) -> list[Record]:
        return [record for partition in self.topics[topic] for record in partition]

    def partition_for(self, topic: str, key: bytes) -> int:
        return murmur2(key, len(self.topics[topic]))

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
        if len(value or b"") > MAX_RECORD_BYTES:
            raise StepError("too_large", f"a record for {topic} is over {MAX_RECORD_BYTES} bytes")
        partition = self.partition_for(topic, key) if partition is None else partition
        records = self.topics[topic][partition]
        records.append(Record(topic, partition, len(records), key, value, headers))
        self._grew[topic].set()
        self._grew[topic] = asyncio.Event()
        delivery: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        delivery.set_result(len(records) - 1)
        return delivery

    async def ends(self, topic: str) -> dict[int, int]:
        return {partition: len(records) for partition, records in enumerate(self.topics[topic])}

    async def floor(self, topic: str, partition: int) -> int:
        return len(self.topics[topic][partition])

    async def read(
        self, topic: str, start: Mapping[int, int] | None = None, *, follow: bool = False
    ) -> AsyncGenerator[Sequence[Record]]:
        offsets = dict.fromkeys(range(len(self.topics[topic])), 0) if start is None else dict(start)
        while True:
            grew = self._grew[topic]
            if follow:
                offsets = dict.fromkeys(range(len(self.topics[topic])), 0) | offsets
            batch = [record for partition, at in offsets.items() for record in self.topics[topic][partition][at:]]
            offsets |= {record.partition: record.offset + 1 for record in batch}
            if batch:
                yield batch
            if not follow:
                return
            await grew.wait()
