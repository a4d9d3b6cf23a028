"""Search over a view of the knowledge topic. Each process keeps its own view, so processes share only the topic."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TypeVar

from towpath.connectors.codec import Codec
from towpath.connectors.embedder import Embedder
from towpath.connectors.log import Log, Record
from towpath.connectors.qdrant_edge import DamagedIndexError
from towpath.errors import StepError, TowpathError, UnreachableError
from towpath.harness.knowledge.chunks import for_embedding
from towpath.harness.knowledge.slot import Anchor, Slot
from towpath.schemas.envelope import Part
from towpath.schemas.knowledge import Document

RECHECK_S = 60.0  # how often a follower proves that the topic is still the one it has read, and saves the index
RETRY_S = 1.0
MAX_QUERY_CHARS = 8000

T = TypeVar("T")
logger = logging.getLogger(__name__)


class Library:
    def __init__(self, log: Log, codec: Codec, topic: str, folder: Path | None, embedder: Embedder) -> None:
        self._log, self._codec, self._topic, self._folder, self._embedder = log, codec, topic, folder, embedder
        self._thread = ThreadPoolExecutor(1, "towpath-index")  # one, so that no search sees half of a record
        self._writing = asyncio.Lock()
        self._slot: Slot | None = None
        self._follower: asyncio.Task[None] | None = None
        self._stale = "it is not started"  # why searches are refused; empty while they are served
        self._damaged = False
        self._turn: asyncio.Timeout | None = None  # ends the follower's wait for records
        self._other_embedders: set[str] = set()

    async def start(self) -> None:
        """Catch up with the topic, then follow it until `close`."""
        try:
            name, dimensions = self._embedder.name, self._embedder.dimensions
            self._slot = await self._call(lambda: Slot(self._folder, self._topic, name, dimensions))
            await self.catch_up()
        except BaseException:
            await self.close()
            raise
        self._follower = asyncio.create_task(self._follow())

    async def catch_up(self) -> None:
        """Return once everything that the topic holds now can be found."""
        async with self._writing:
            slot, ends = self._opened(), await self._log.ends(self._topic)
            try:
                resumed = not self._damaged and await self._read_to(ends)
            except DamagedIndexError:
                resumed = False
            if not resumed:
                logger.warning("the search index does not match %s, and is being rebuilt from it", self._topic)
                self._stale, self._damaged = "it is being rebuilt", True
                await self._call(slot.clear)
                self._damaged = False
                self._interrupt_follower()
                await self._read_to(ends)
            await self._call(lambda: slot.save(ends))
            self._stale = ""

    async def search(self, tenant: str, bases: Sequence[str], text: str, top: int) -> list[Part]:
        """The best chunks first. Raises `UnreachableError` rather than answer from a view known to be behind."""
        text = text[:MAX_QUERY_CHARS]
        if not bases or top < 1 or not text.strip():
            return []
        vector = (await self._embedder.embed([for_embedding(text)]))[0].tolist()
        return await self._consult(lambda slot: slot.index.search(tenant, bases, text, vector, top))

    async def candidates(
        self, tenant: str, bases: Sequence[str], queries: Sequence[tuple[str, list[float] | None]], top: int
    ) -> list[list[Part]]:
        """One ranked list for each query: by its vector, or without one by BM25 on its text. Scores are raw."""
        if not bases or top < 1:
            return [[] for _ in queries]
        return await self._consult(lambda slot: [slot.index.ranked(tenant, bases, *query, top) for query in queries])

    def stamp(self, tenant: str) -> Hashable:
        """Differs from every earlier one once what the tenant can retrieve has changed. Take it before searching."""
        return object() if self._stale else tuple(self._opened().bookmark.offsets.items())

    async def bases(self, tenant: str) -> dict[str, int]:
        """The tenant's bases, each with its number of chunks."""
        return await self._consult(lambda slot: slot.index.bases(tenant))

    async def close(self) -> None:
        if self._follower:
            self._follower.cancel()
            await asyncio.wait([self._follower])
        self._stale = "it is closed"
        if slot := self._slot:
            self._slot = None
            await self._call(lambda: slot.close(keep=not self._damaged))
        self._thread.shutdown(wait=False)

    async def _consult(self, ask: Callable[[Slot], T]) -> T:
        if not self._stale:
            slot = self._opened()
            try:
                return await self._call(lambda: ask(slot))
            except DamagedIndexError as error:
                self._stale, self._damaged = str(error), True
                self._interrupt_follower()
        raise UnreachableError(f"the search index is behind {self._topic}: {self._stale}")

    async def _read_to(self, ends: dict[int, int]) -> bool:
        """Read on from the bookmark. False if the index cannot be brought up to date in that way.

        That is so when an anchor has changed, for then this is another topic; and when compaction has removed an
        unread record, for it may have been a tombstone. A partition with no anchor has given the index nothing.
        """
        slot = self._opened()
        bookmark = await self._call(lambda: slot.bookmark)  # queued behind any write whose caller was cancelled
        unproven = dict(bookmark.anchors)
        due = {partition: bookmark.offsets[partition] for partition in unproven}
        if any(offset > ends.get(partition, 0) for partition, offset in due.items()):
            return False
        start = dict.fromkeys(ends, 0) | {partition: anchor.offset for partition, anchor in unproven.items()}
        async with self._reading(start, follow=False) as batches:
            async for records in batches:
                for record in records:
                    if (anchor := unproven.pop(record.partition, None)) and anchor != Anchor.of(record):
                        return False
                    if record.partition in due:
                        if record.offset > due[record.partition]:
                            return False
                        if record.offset < due[record.partition]:
                            continue
                        due[record.partition] += 1
                    await self._apply(record)
        return not unproven and all(offset >= ends[partition] for partition, offset in due.items())

    async def _follow(self) -> None:
        while True:
            try:
                await self._tail()
            except Exception as error:
                self._fell_behind(error)
                await asyncio.sleep(RETRY_S)
            while True:
                try:
                    await self.catch_up()
                    break
                except Exception as error:
                    self._fell_behind(error)
                    await asyncio.sleep(RETRY_S)

    async def _tail(self) -> None:
        """Apply records as they come, until it is time for a check or one is not the next that was due."""
        bookmark = self._opened().bookmark
        due = dict(bookmark.offsets)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(RECHECK_S) as self._turn, self._reading(dict(due), follow=True) as batches:
                    async for records in batches:
                        async with self._writing:
                            for record in records:
                                if record.offset != due[record.partition] or bookmark is not self._opened().bookmark:
                                    return
                                due[record.partition] += 1
                                if record.offset >= bookmark.offsets[record.partition]:  # else `catch_up` came first
                                    await self._apply(record)
        finally:
            self._turn = None

    def _interrupt_follower(self) -> None:
        if self._turn and not self._turn.expired():
            self._turn.reschedule(0)

    def _fell_behind(self, error: Exception) -> None:
        self._damaged |= isinstance(error, DamagedIndexError)
        cause = str(error) if isinstance(error, TowpathError) else f"reading it raised {type(error).__name__}"
        if cause != self._stale:
            logger.error("the search index is behind %s: %s", self._topic, cause)
        self._stale = cause

    async def _apply(self, record: Record) -> None:
        slot, document = self._opened(), None
        try:
            document = await self._codec.decode(record.value, Document) if record.value else None
        except StepError as error:
            # It counts as a tombstone, since compaction will put it in place of the key's earlier value.
            logger.warning("the record at %s is left out of the search index: %s", record.position, error)
        if document and document.embedder not in (self._embedder.name, *self._other_embedders):
            self._other_embedders.add(document.embedder)
            logger.warning(
                "documents embedded by %r are found by their words only; ingest them again", document.embedder
            )
        await self._call(lambda: slot.apply(record, document))

    @asynccontextmanager
    async def _reading(self, start: dict[int, int], *, follow: bool) -> AsyncIterator[AsyncIterator[Sequence[Record]]]:
        batches = self._log.read(self._topic, start, follow=follow)
        try:
            yield batches
        finally:
            if close := getattr(batches, "aclose", None):  # frees its consumer now, not when it is collected
                await close()

    def _opened(self) -> Slot:
        if self._slot is None:
            raise RuntimeError("the library is not open; await start() first")
        return self._slot

    async def _call(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)
