"""What the pipeline needs of Kafka. `KafkaLog` is the real one; `MemoryLog` serves the in-process runner."""

from collections.abc import AsyncGenerator, Awaitable, Mapping, Sequence
from typing import Protocol

import msgspec

MAX_RECORD_BYTES = 1_000_000  # under a broker's default limit, with room for the key and headers

Headers = Sequence[tuple[str, bytes | None]]


class Record(msgspec.Struct, frozen=True, gc=False):
    topic: str
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None
    headers: Headers = ()

    @property
    def position(self) -> str:
        return f"{self.topic}:{self.partition}:{self.offset}"


class Log(Protocol):
    def partition_for(self, topic: str, key: bytes) -> int:
        """The partition that a Java producer would choose for this key. It changes when partitions are added."""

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
        """Queue a record at once; the result is its offset, when the broker has it. `linger` trades delay for cost."""

    async def ends(self, topic: str) -> dict[int, int]:
        """The offset that the next record of each partition will get."""

    async def floor(self, topic: str, partition: int) -> int:
        """An offset that no later record of the partition can be under. Cheaper than `ends`."""

    def read(
        self, topic: str, start: Mapping[int, int] | None = None, *, follow: bool = False
    ) -> AsyncGenerator[Sequence[Record]]:
        """Batches from the partitions and offsets in `start` (default: everything), outside any consumer group.

        It stops at the end that the topic had when it began, or with `follow` waits for more. A follower reads
        every partition: one that `start` lacks, or that is added later, from its beginning.
        """
