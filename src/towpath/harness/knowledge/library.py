"""Search over a view of the knowledge topic, which follows the topic for as long as the library is open."""

import asyncio
import logging
import time
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from pathlib import Path

from towpath.connectors.codec import Codec
from towpath.connectors.embedder import Embedder
from towpath.connectors.log import Log
from towpath.connectors.qdrant_chunks import ChunkIndex, DamagedIndexError, Query
from towpath.connectors.qdrant_edge import EdgeIndex
from towpath.connectors.store import Store
from towpath.errors import TowpathError, UnreachableError
from towpath.harness.knowledge.feed import Feed, MovedOnError
from towpath.harness.knowledge.notices import Notices
from towpath.harness.knowledge.quarantine import Quarantined
from towpath.harness.knowledge.slot import Bookmark, Slot
from towpath.harness.knowledge.view import View
from towpath.schemas.envelope import Part

RECHECK_S = 60.0  # how often a follower proves that the topic is still the one it has read, and saves its place
RETRY_S = 1.0
NOTICE_POLL_S = 1.0
REBUILD_RETRY_S = 30.0
MAX_QUERY_CHARS = 8000

logger = logging.getLogger(__name__)


class Library:
    def __init__(
        self,
        log: Log,
        codec: Codec,
        topic: str,
        folder: Path | None,
        embedder: Embedder,
        *,
        store: Store | None = None,
        index: ChunkIndex | None = None,
        now_ms: Callable[[], int] | None = None,
    ) -> None:
        """Without `index`, an embedded one is kept in `folder`. Without `store`, no other process is told anything."""
        self._log, self._codec, self._topic, self._folder, self._embedder = log, codec, topic, folder, embedder
        self._notices, self._given_index = Notices(store) if store else None, index
        self._now_ms = now_ms or (lambda: time.time_ns() // 1_000_000)
        self._writing, self._rebuilding = asyncio.Lock(), asyncio.Lock()
        self._slot: Slot | None = None
        self._view: View | None = None
        self._generation = ""
        self._saved: object = None  # what the slot's bookmark was made from
        self._tasks: list[asyncio.Task[None]] = []
        self._stale = "it is not started"  # why searches are refused; empty while they are served
        self._turn: asyncio.Timeout | None = None  # ends the follower's wait for records

    async def start(self) -> None:
        """Catch up with the topic, then follow it until `close`."""
        try:
            self._slot = slot = await asyncio.to_thread(Slot, self._folder)
            bookmark = await asyncio.to_thread(slot.load, self._topic)
            if bookmark is None:
                bookmark = Bookmark(self._topic, generation=await self._notices.generation() if self._notices else "")
            self._generation = bookmark.generation
            index = self._given_index or EdgeIndex(slot.path, self._embedder.name, self._embedder.dimensions)
            self._view = View(Feed(self._log, self._codec, bookmark), index, self._embedder, self._now_ms)
            try:
                await self.catch_up()
            except DamagedIndexError:  # it opened and then failed; now it starts empty
                await self.catch_up()
        except BaseException:
            await self.close()
            raise
        self._tasks.append(asyncio.create_task(self._follow()))
        if self._notices:
            self._tasks.append(asyncio.create_task(self._watch(self._notices)))

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._stale = "it is closed"
        if view := self._view:
            await self._save(view)
            self._view = None
            await view.index.close()
        if slot := self._slot:
            self._slot = None
            await asyncio.to_thread(slot.close)

    async def catch_up(self) -> None:
        """Return once everything that the topic holds now can be found."""
        async with self._writing:
            view = self._opened()
            try:
                await view.catch_up(lambda: self._refuse("it is being read again"))
                await view.index.flush()
            except DamagedIndexError as error:
                self._fell_behind(error)
                raise
            await self._save(view)
            self._stale = ""

    async def keep_up(self) -> None:
        """As `catch_up`, but it reads nothing where the follower has kept pace."""
        ends, offsets = await self._log.ends(self._topic), self._opened().feed.offsets
        if self._stale or any(end != offsets.get(partition, 0) for partition, end in ends.items()):
            await self.catch_up()
        else:  # it may have read a record and not yet served it
            await self._current(settle=True)

    async def candidates(
        self, tenant: str, bases: Sequence[str], queries: Sequence[Query], top: int
    ) -> list[list[Part]]:
        """One ranked list for each query: by its vector, or without one by BM25 on its text. Scores are raw.

        Raises `UnreachableError` rather than answer from a view known to be behind.
        """
        if not bases or top < 1:
            return [[] for _ in queries]
        if any(vector is not None and len(vector) != self._embedder.dimensions for _, vector in queries):
            raise ValueError("a query's vector is not from the library's embedder")
        view = await self._current()
        try:
            ranked = await view.candidates(tenant, bases, [(t[:MAX_QUERY_CHARS], v) for t, v in queries], top)
        except (DamagedIndexError, RuntimeError) as error:
            if view is not self._view:  # a rebuild took its index away
                return await self.candidates(tenant, bases, queries, top)
            self._fell_behind(error)
            raise self._behind() from error
        while view.unreported:
            finding = view.unreported.pop()
            if self._notices:
                with suppress(UnreachableError):  # it is in the log, and the search goes on
                    await self._notices.report(finding)
        return ranked

    def stamp(self, tenant: str) -> Hashable:
        """Differs from every earlier one once what the tenant can retrieve has changed. Take it before searching."""
        return object() if self._stale or self._opened().due else self._opened().stamp(tenant)

    async def bases(self, tenant: str) -> dict[str, int]:
        """The tenant's bases, each with its number of chunks in force."""
        return (await self._current()).bases(tenant)

    def chunks(self, tenant: str) -> int:
        """How many the index serves, even while it is behind."""
        return sum(self._opened().bases(tenant).values())

    async def kinds(self, tenant: str, bases: Sequence[str]) -> tuple[bool, bool]:
        """Whether these bases hold any public document, and whether any private one."""
        view = await self._current()
        return view.holds(tenant, bases, public=True), view.holds(tenant, bases, public=False)

    def is_private(self, tenant: str, bases: Sequence[str], document_id: str) -> bool:
        """Whether it is known to have been tokenised, in each of the bases that has it."""
        return self._opened().is_private(tenant, bases, document_id)

    @property
    def shared(self) -> bool:
        """Whether the index is on a server."""
        return self._opened().index.shared

    async def quarantined(self) -> list[Quarantined]:
        """Of the versions in force, for every tenant, with what other processes have found in their indexes."""
        reported = await self._notices.findings() if self._notices else []
        view = await self._current()
        return sorted({*view.quarantined(), *(one for one in reported if view.serves(one.record))})

    async def rebuild(self) -> None:
        """Fill a new index from the topic while the old one serves, swap them, and tell the other processes."""
        async with self._rebuilding:
            await self._build_aside()
            if self._notices:
                self._generation = await self._notices.announce_rebuild()
            await self.catch_up()

    async def _build_aside(self) -> None:
        index = await self._opened().index.aside()
        new = View(self._opened().feed.anew(), index, self._embedder, self._now_ms)
        try:
            await new.catch_up(lambda: None)
            await self._writing.acquire()
        except BaseException:
            await index.discard()
            raise
        try:
            try:
                await new.catch_up(lambda: None)  # what came meanwhile, so that the swap takes nothing back
            except BaseException:
                await index.discard()
                raise
            old, self._view = self._opened(), new
            new.doubted = index.shared  # other writers went on with the old one, and it may not be replaced
            self._interrupt_follower()
            await index.take_over(old.index)
        finally:
            self._writing.release()

    async def _watch(self, notices: Notices) -> None:
        while True:
            try:
                async with self._rebuilding:
                    if (generation := await notices.generation()) not in ("", self._generation):
                        if self._opened().index.shared:
                            async with self._writing:
                                self._opened().renew()
                        else:
                            await self._build_aside()
                        self._generation = generation
                        await self.catch_up()
            except Exception as error:
                logger.error("the search index cannot follow `rebuild`, and serves as it is: %s", _cause(error))
                await asyncio.sleep(REBUILD_RETRY_S)
            await asyncio.sleep(NOTICE_POLL_S)

    async def _current(self, *, settle: bool = False) -> View:
        if not self._stale and (settle or self._opened().due):
            try:
                async with self._writing:
                    if not self._stale and (settle or self._opened().due):
                        await self._opened().settle()
            except TowpathError as error:
                self._fell_behind(error)
        if self._stale:
            raise self._behind()
        return self._opened()

    async def _follow(self) -> None:
        while True:
            try:
                await self._tail()
            except MovedOnError:
                pass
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
        feed = self._opened().feed
        due = dict(feed.offsets)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(RECHECK_S) as self._turn, feed.follow() as batches:
                    async for records in batches:
                        async with self._writing:
                            for record in records:
                                if record.offset != due.get(record.partition) or feed is not self._opened().feed:
                                    return
                                due[record.partition] += 1
                                if record.offset >= feed.offsets[record.partition]:  # else `catch_up` came first
                                    await feed.apply(record)
                            await self._opened().settle()
        finally:
            self._turn = None

    async def _save(self, view: View) -> None:
        state = (view.feed, dict(view.feed.offsets), self._generation)
        if self._slot and state != self._saved:
            await asyncio.to_thread(self._slot.save, view.feed.bookmark(self._generation))
            self._saved = state

    def _interrupt_follower(self) -> None:
        if self._turn and not self._turn.expired():
            self._turn.reschedule(0)

    def _refuse(self, cause: str) -> None:
        self._stale = cause
        self._interrupt_follower()

    def _fell_behind(self, error: Exception) -> None:
        if isinstance(error, DamagedIndexError):
            self._opened().renew()
        if (cause := _cause(error)) != self._stale:
            logger.error("the search index is behind %s: %s", self._topic, cause)
        self._refuse(cause)

    def _behind(self) -> UnreachableError:
        return UnreachableError(f"the search index is behind {self._topic}: {self._stale}")

    def _opened(self) -> View:
        if self._view is None:
            raise RuntimeError("the library is not open; await start() first")
        return self._view


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, TowpathError) else f"reading it raised {type(error).__name__}"
