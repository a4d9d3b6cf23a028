"""Waking those who wait on a request. One reader of each topic serves them all, and only while there are any."""

import asyncio
import contextlib
import logging
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field

from towpath.backend import Backend
from towpath.schemas.public import Result, RunStatus
from towpath.service.reading import result_in, values
from towpath.service.runs import top_request_id

LINGER_S = 30  # after the last has left, since starting a reader costs more than a run

log = logging.getLogger("towpath")


@dataclass(eq=False)
class Watch:
    tenant: str
    moved: asyncio.Event = field(default_factory=asyncio.Event)
    results: dict[str, Result] = field(default_factory=dict)  # by run id


class Watching:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._watches: defaultdict[str, set[Watch]] = defaultdict(set)
        self._readers: list[asyncio.Task[None]] = []
        self._starting = asyncio.Lock()
        self._idle: asyncio.TimerHandle | None = None

    @contextlib.asynccontextmanager
    async def on(self, tenant: str, request_id: str) -> AsyncIterator[Watch]:
        """It is told of whatever is published after this is entered."""
        watch = Watch(tenant)
        self._watches[request_id].add(watch)
        if self._idle:
            self._idle.cancel()
        try:
            await self.keep_reading()
            yield watch
        finally:
            self._watches[request_id].discard(watch)
            if not self._watches[request_id]:
                del self._watches[request_id]
            if not self._watches:
                self._idle = asyncio.get_running_loop().call_later(LINGER_S, self.stop)

    async def keep_reading(self) -> None:
        async with self._starting:
            if self._readers and not any(reader.done() for reader in self._readers):
                return
            self.stop()
            topology = self._backend.topology
            topics = list({to.topic for to in topology.results.values()})
            statuses, *ends = await asyncio.gather(*map(self._backend.log.ends, (topology.status, *topics)))
            reading = [self._statuses(statuses), *map(self._results, topics, ends)]
            self._readers = [asyncio.create_task(one) for one in reading]

    def stop(self) -> None:
        for reader in self._readers:
            if not reader.cancel() and not reader.cancelled() and (error := reader.exception()):
                log.warning("a reader of results stopped with %s", type(error).__name__)
        self._readers = []

    async def _statuses(self, start: Mapping[int, int]) -> None:
        async for run in values(self._backend, self._backend.topology.status, RunStatus, start, follow=True):
            for watch in self._watches.get(top_request_id(run), ()):
                if watch.tenant == run.tenant:
                    watch.moved.set()

    async def _results(self, topic: str, start: Mapping[int, int]) -> None:
        async for records in self._backend.log.read(topic, start, follow=True):
            for record in records:
                is_awaited = (record.key or b"").decode(errors="replace") in self._watches
                if is_awaited and (result := await result_in(record, self._backend.codec)):
                    for watch in self._watches.get(result.id, ()):
                        if watch.tenant == result.tenant:
                            watch.results[result.run_id] = result
                            watch.moved.set()
