"""Brings the graph up to date with the knowledge topic. Any number of processes may do so at once."""

import asyncio
import hashlib
import logging
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import aclosing

from towpath.connectors.codec import Codec
from towpath.connectors.log import Log, Record
from towpath.errors import StepError, UnreachableError
from towpath.harness.graph.view import Bookmark, View, replace_volumes, volumes_of
from towpath.schemas.knowledge import Document

BATCH_BYTES = 500_000  # of records in one transaction
MAX_ROUNDS = 8  # of finding that another process has replaced the generation in hand
ABANDONED_AFTER_MS = 600_000  # an unfinished generation that has stood for longer may have missed a tombstone

logger = logging.getLogger(__name__)


class Filler:
    def __init__(self, view: View, log: Log, codec: Codec, topic: str, now_ms: Callable[[], int]) -> None:
        self._view, self._log, self._codec, self._topic, self._now_ms = view, log, codec, topic, now_ms

    async def catch_up(self) -> Bookmark:
        """The live generation, once it holds what the topic holds now."""
        for _round in range(MAX_ROUNDS):
            state = await self._view.state()
            if state.live and (bookmark := await self._read_on(state.live)):
                if state.discarded:
                    await self._view.sweep()
                return bookmark
            failed = state.live and state.live.generation
            if state.live and (await self._view.state()).bookmark(state.live.generation):
                logger.warning("the entity graph does not match %s, and is being rebuilt from it", self._topic)
            async with self._view.locked() as (state, _):
                if state.live and state.live.generation == failed:
                    state.discarded.append(state.live.generation)
                    state.live = None
            await self._build(afresh=False)
        raise self._contended()

    async def rebuild(self) -> None:
        """Read the whole topic into a new generation, while the live one goes on serving."""
        for attempt in range(MAX_ROUNDS):
            if await self._build(afresh=attempt == 0, replacing=True):
                return
        raise self._contended()

    async def tail(self, bookmark: Bookmark) -> None:
        """Apply records as they come, until one cannot follow on."""
        async with aclosing(self._log.read(self._topic, dict(bookmark.offsets), follow=True)) as batches:
            async for records in batches:
                for batch in _batches(records):
                    if not await self._apply(bookmark.generation, batch):
                        return

    async def _build(self, *, afresh: bool, replacing: bool = False) -> bool:
        """Join the generation that is being built, or begin one. True if it is live at the end."""
        await self._view.create_indexes()
        async with self._view.locked() as (state, _):
            if state.live and not replacing:
                return True
            if state.next and (afresh or self._now_ms() - state.next.moved_at > ABANDONED_AFTER_MS):
                state.discarded.append(state.next.generation)
                state.next = None
            state.next = begun = state.next or Bookmark(secrets.token_hex(8), moved_at=self._now_ms())
        whole = await self._read_on(begun)
        # What came during that long read is taken too, or the swap would bring back what has just been retired.
        whole = whole and await self._read_on(whole)
        async with self._view.locked() as (state, _):
            if state.next and state.next.generation == begun.generation:
                if dropped := state.live if whole else state.next:
                    state.discarded.append(dropped.generation)
                state.live, state.next = state.next if whole else state.live, None
        await self._view.sweep()
        return bool(state.live and state.live.generation == begun.generation)

    async def _read_on(self, bookmark: Bookmark) -> Bookmark | None:
        """Read to the topic's end. None if the generation is gone, or was read from another topic of this name."""
        ends = await self._log.ends(self._topic)
        if any(offset > ends.get(partition, 0) for partition, offset in bookmark.offsets.items()):
            return None
        unproven = dict(bookmark.anchors)
        start = {p: unproven[p][0] if p in unproven else bookmark.offsets.get(p, 0) for p in ends}
        async with aclosing(self._log.read(self._topic, start)) as batches:
            async for records in batches:
                for record in records:
                    if (anchor := unproven.pop(record.partition, None)) and anchor != _anchor(record):
                        return None
                unread = [record for record in records if record.offset >= bookmark.offsets.get(record.partition, 0)]
                for batch in _batches(unread):
                    if not await self._apply(bookmark.generation, batch):
                        return None
        if unproven or not (reached := (await self._view.state()).bookmark(bookmark.generation)):
            return None
        reached.offsets = dict.fromkeys(ends, 0) | reached.offsets
        return reached

    async def _apply(self, generation: str, records: Sequence[Record]) -> bool:
        """False if the generation is gone, or compaction took a record that it had not read: perhaps a tombstone."""
        async with self._view.locked() as (state, transaction):
            if not (bookmark := state.bookmark(generation)):
                return False
            offsets, anchors = dict(bookmark.offsets), dict(bookmark.anchors)
            latest: dict[bytes, Document | None] = {}
            for record in records:
                due = offsets.get(record.partition, 0)
                if record.offset > due and bookmark is state.live and record.partition in anchors:
                    return False
                if record.offset >= due:
                    offsets[record.partition] = record.offset + 1
                    latest[record.key or b""] = await self._decoded(record)
                    if record.value:
                        anchors[record.partition] = _anchor(record)
            if latest:
                await replace_volumes(transaction, generation, await asyncio.to_thread(volumes_of, generation, latest))
                bookmark.offsets, bookmark.anchors, bookmark.moved_at = offsets, anchors, self._now_ms()
        return True

    async def _decoded(self, record: Record) -> Document | None:
        try:
            return await self._codec.decode(record.value, Document) if record.value else None
        except StepError as error:
            # It counts as a tombstone, since compaction will put it in place of the key's earlier value.
            logger.warning("the record at %s is left out of the entity graph: %s", record.position, error)
            return None

    def _contended(self) -> UnreachableError:
        return UnreachableError(
            f"the entity graph of {self._topic} keeps being replaced; "
            "give each project that shares this Neo4j its own `prefix`"
        )


def _anchor(record: Record) -> tuple[int, str]:
    return record.offset, hashlib.sha256(record.value or b"").hexdigest()


def _batches(records: Sequence[Record]) -> Iterator[Sequence[Record]]:
    start = size = 0
    for at, record in enumerate(records, 1):
        size += len(record.value or b"")
        if size >= BATCH_BYTES or at == len(records):
            yield records[start:at]
            start, size = at, 0
