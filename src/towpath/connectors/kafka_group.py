"""One member of a consumer group, which never commits past an unfinished record.

Every call on the consumer is made on its own thread: from any other, a commit waits behind the poll. The event
loop only marks records as finished.
"""

import contextlib
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from confluent_kafka import Consumer, KafkaException, TopicPartition

from towpath.connectors.kafka_config import REQUEST_LIMIT_S, ClientConfig
from towpath.connectors.kafka_log import FETCH_SETTINGS, POLL_S, SESSION_SETTINGS, Notice, fetch, size_of
from towpath.connectors.log import Record

MAX_HELD_BYTES = 32 * 2**20  # of each topic, as are the concurrency and the waiting records
MAX_SPAN_RECORDS = 50_000  # how far a partition may run ahead of its oldest unfinished record
WAITING_RECORDS = 500  # fetched ahead of the steps that can run
PAUSE_AFTER_S = 0.5  # pausing throws the prefetched records away, so a brief lack of room is only waited out
COMMIT_EVERY_S = 1.0
ROOM_EVERY_S = 0.005  # looked for, until a topic is paused
PAUSED_POLL_S = 0.02
ASK_AGAIN_S = 0.2


@dataclass(slots=True, eq=False)
class Tenure:
    """One spell of owning a partition. What finishes after it has ended changes nothing."""

    topic: str
    partition: int
    owned: bool = True
    paused: bool = False
    next_offset: int = -1
    unfinished: dict[int, int] = field(default_factory=dict)  # offset to size
    fetched_bytes: int = 0  # written by the consumer's thread only
    finished_bytes: int = 0  # written by the loop only

    def finish(self, offset: int) -> None:
        self.finished_bytes += self.unfinished.pop(offset, 0)

    @property
    def safe_offset(self) -> int:
        # No arithmetic on offsets, so gaps from compaction or transactions don't matter.
        return min(self.unfinished, default=self.next_offset)


Batch = list[tuple[Tenure, Record]]


@dataclass(frozen=True, slots=True)
class Membership:
    group: str
    topics: Sequence[str]
    concurrency: int
    starts: Mapping[tuple[str, int], int]  # for partitions that the group has never committed


class _LeavingError(Exception):
    """Breaks out of a poll whose callback was waiting for the broker."""


class GroupMember(threading.Thread):
    """Its callbacks are called on its own thread."""

    def __init__(
        self,
        config: ClientConfig,
        membership: Membership,
        *,
        on_batch: Callable[[Batch], object],
        on_owned: Callable[[set[tuple[str, int]]], object],
        on_problem: Callable[[str], object],
        on_exit: Callable[[BaseException | None], object],
    ) -> None:
        super().__init__(name=membership.group, daemon=True)
        self._membership = membership
        self._on_batch, self._on_owned, self._on_problem, self._on_exit = on_batch, on_owned, on_problem, on_exit
        self._tenures: dict[tuple[str, int], Tenure] = {}
        self._leaving = threading.Event()
        self.turned_at = time.monotonic()  # its loop turns whether or not it is paused, or the brokers answer
        role = {
            "group.id": membership.group,
            "isolation.level": "read_committed",
            "auto.offset.reset": "earliest",
            "enable.partition.eof": False,
            "partition.assignment.strategy": "cooperative-sticky",
            # librdkafka commits only what `_store` gives it: on a timer, at revocation and on closing.
            "enable.auto.offset.store": False,
            "enable.auto.commit": True,
            "auto.commit.interval.ms": int(COMMIT_EVERY_S * 1000),
        }
        self._consumer = config.open(Consumer, role, FETCH_SETTINGS | SESSION_SETTINGS)

    def leave(self) -> None:
        self._leaving.set()

    def run(self) -> None:
        try:
            self._consumer.subscribe(
                list(self._membership.topics), on_assign=self._assigned, on_revoke=self._revoked, on_lost=self._revoked
            )
            with contextlib.suppress(_LeavingError):
                self._fetch_until_told_to_leave()
            self._consumer.close()
        except BaseException as error:
            self._on_exit(error)
        else:
            self._on_exit(None)

    def _fetch_until_told_to_leave(self) -> None:
        stored_at = time.monotonic()
        full_since: dict[str, float] = {}
        ahead: set[Tenure] = set()
        while not self._leaving.is_set():
            now = self.turned_at = time.monotonic()
            if now - stored_at >= COMMIT_EVERY_S / 2:
                stored_at = now
                self._skip_markers()
                self._store(self._tenures.values())
                ahead = {t for t in self._tenures.values() if t.next_offset - t.safe_offset > MAX_SPAN_RECORDS}
            full_since = {topic: full_since.get(topic, now) for topic in self._full_topics()}
            if any(now - since < PAUSE_AFTER_S for since in full_since.values()):
                time.sleep(ROOM_EVERY_S)
                continue
            for tenure in self._tenures.values():
                self._set_paused(tenure, tenure.topic in full_since or tenure in ahead)
            # Polling goes on while paused, or the group would evict us.
            self._fetch(PAUSED_POLL_S if full_since else POLL_S)

    def _full_topics(self) -> list[str]:
        """Each is paused alone, so that one source's backlog does not keep another's records from being fetched."""
        records: Counter[str] = Counter()
        held: Counter[str] = Counter()
        for tenure in self._tenures.values():
            records[tenure.topic] += len(tenure.unfinished)
            held[tenure.topic] += tenure.fetched_bytes - tenure.finished_bytes
        most = self._membership.concurrency + WAITING_RECORDS
        return [topic for topic in records if records[topic] >= most or held[topic] >= MAX_HELD_BYTES]

    def _set_paused(self, tenure: Tenure, paused: bool) -> None:
        if paused != tenure.paused:
            tenure.paused = paused
            change = self._consumer.pause if paused else self._consumer.resume
            change([TopicPartition(tenure.topic, tenure.partition)])

    def _fetch(self, wait_s: float) -> None:
        batch: Batch = []
        for record in fetch(self._consumer, wait_s):
            if isinstance(record, Notice):
                if record.error.fatal():
                    raise KafkaException(record.error)
                self._on_problem(f"{self._membership.group} cannot read: {record.error.str()}")
                continue
            if tenure := self._tenures.get((record.topic, record.partition)):
                size = tenure.unfinished[record.offset] = size_of(record)
                tenure.fetched_bytes += size
                tenure.next_offset = record.offset + 1
                batch.append((tenure, record))
        if batch:
            self._on_batch(batch)

    def _skip_markers(self) -> None:
        """Transaction markers and aborted records move the position without being delivered."""
        for position in self._consumer.position([TopicPartition(*key) for key in self._tenures]):
            tenure = self._tenures[position.topic, position.partition]
            tenure.next_offset = max(tenure.next_offset, position.offset)

    def _store(self, tenures: Iterable[Tenure]) -> None:
        offsets = [TopicPartition(t.topic, t.partition, t.safe_offset) for t in tenures if t.next_offset >= 0]
        if offsets:
            with contextlib.suppress(KafkaException):  # no longer ours; the next owner repeats a little
                self._consumer.store_offsets(offsets=offsets)

    def _assigned(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        starts = self._first_offsets(partitions)
        for partition in partitions:
            key = partition.topic, partition.partition
            partition.offset = starts.get(key, partition.offset)
            self._tenures[key] = Tenure(*key, next_offset=starts.get(key, -1))
        consumer.incremental_assign(partitions)
        self._on_owned(set(self._tenures))

    def _first_offsets(self, partitions: list[TopicPartition]) -> dict[tuple[str, int], int]:
        starts = self._membership.starts
        pinned = [TopicPartition(p.topic, p.partition) for p in partitions if starts.get((p.topic, p.partition))]
        while pinned:
            self.turned_at = time.monotonic()
            try:
                found = self._consumer.committed(pinned, timeout=REQUEST_LIMIT_S)
            except KafkaException:
                found = []
            if found and not any(p.error for p in found):
                return {(p.topic, p.partition): starts[p.topic, p.partition] for p in found if p.offset < 0}
            if self._leaving.wait(ASK_AGAIN_S):
                raise _LeavingError
        return {}

    def _revoked(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        keys = [(partition.topic, partition.partition) for partition in partitions]
        ended = [self._tenures.pop(key) for key in keys if key in self._tenures]
        self._store(ended)
        for tenure in ended:
            tenure.owned = False
            self._set_paused(tenure, False)  # a pause would outlive the assignment
        self._on_owned(set(self._tenures))
