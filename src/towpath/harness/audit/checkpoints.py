"""Signed lists of the records that the audit topic held, each of which names the one before it.

They are made by reading the topic back, so a worker's crash leaves no record out. Two workers may make one each from
the same place: both are true, and the lease only saves the work.
"""

import contextlib
from collections.abc import Callable
from typing import Annotated, Literal

import msgspec

from towpath.connectors.log import Log
from towpath.connectors.store import Store
from towpath.errors import StepError
from towpath.harness.audit.chain import hash_of
from towpath.harness.audit.signing import Signer, read_document
from towpath.topology.topics import Topology

ENTRIES_IN_A_CHECKPOINT = 4000
MAX_KEY_BYTES = 128  # with the limit above, a checkpoint always fits in a record
HASH_DIGITS = 32

_LEASE = """
local key = P .. 'audit:1:due'
if tonumber(redis.call('GET', key) or 0) > tonumber(ARGV[1]) then return 0 end
redis.call('SET', key, ARGV[1] + ARGV[2], 'PX', ARGV[2])
return 1
"""

_Number = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]  # as Kafka's are, and as the verifier can store
Offsets = dict[_Number, _Number]  # by partition: the first that is not covered
Entry = tuple[_Number, _Number, str, str]  # partition, offset, key, and the start of the record's hash


class Checkpoint(msgspec.Struct, frozen=True, kw_only=True):
    version: Literal[1] = 1
    at: int
    previous: str  # the checkpoint whose `ends` are these `starts`; empty for the first
    starts: Offsets
    ends: Offsets
    retires: str = ""  # a public key, which is good for what is covered so far and for nothing else
    joins: list[str] = []  # the other checkpoints that nothing followed when that key was retired
    entries: list[Entry]


class Mark(msgspec.Struct, frozen=True):
    hash: str = ""
    ends: Offsets = {}


class Checkpoints:
    def __init__(self, log: Log, store: Store, topology: Topology, signer: Signer, now_ms: Callable[[], int]) -> None:
        self._log, self._store, self._topology, self._signer, self._now_ms = log, store, topology, signer, now_ms
        # Redis remembers the last one, so that cutting it from the topic leaves a gap which no later one closes.
        self._mark_key = f"{store.prefix}audit:1:checkpoint"

    async def when_due(self, every_s: float) -> None:
        if await self._store.run(_LEASE, self._now_ms(), max(1, int(every_s * 1000))):
            await self.cover()

    async def cover(self) -> Mark:
        """All that the audit topic holds now. Gives the last checkpoint."""
        topic, mark = self._topology.audit_log, await self._last()
        ends = dict(mark.ends)
        entries: list[Entry] = []
        async for records in self._log.read(topic, dict.fromkeys(await self._log.ends(topic), 0) | ends):
            for record in records:
                ends[record.partition] = record.offset + 1
                key = (record.key or b"").decode("ascii", "replace")
                with contextlib.suppress(StepError):  # what is no record of ours is left for `audit verify` to name
                    if len(key) <= MAX_KEY_BYTES and key.isascii() and key.isprintable():
                        entries.append(
                            (record.partition, record.offset, key, hash_of(record.value or b"")[:HASH_DIGITS])
                        )
                if len(entries) == ENTRIES_IN_A_CHECKPOINT:
                    mark, entries = await self._write(self._after(mark, dict(ends), entries)), []
        return await self._write(self._after(mark, ends, entries)) if entries else mark

    async def retire(self, key: str, loose_ends: list[str]) -> Mark:
        mark = await self.cover()
        return await self._write(
            msgspec.structs.replace(self._after(mark, mark.ends, []), retires=key, joins=loose_ends)
        )

    def _after(self, mark: Mark, ends: Offsets, entries: list[Entry]) -> Checkpoint:
        return Checkpoint(at=self._now_ms(), previous=mark.hash, starts=mark.ends, ends=ends, entries=entries)

    async def _write(self, checkpoint: Checkpoint) -> Mark:
        document, hash = self._signer.document(checkpoint)
        await self._log.send(self._topology.checkpoints, hash.encode(), document)
        mark = Mark(hash, checkpoint.ends)
        await self._store.command("SET", self._mark_key, msgspec.json.encode(mark))
        return mark

    async def _last(self) -> Mark:
        if stored := await self._store.command("GET", self._mark_key):
            return msgspec.json.decode(stored, type=Mark)
        mark = Mark()
        async for records in self._log.read(self._topology.checkpoints):
            for record in records:
                found = read_document(record.value or b"", Checkpoint)
                if found and found[1].key == self._signer.public:
                    mark = Mark(found[1].hash, found[0].ends)
        return mark
