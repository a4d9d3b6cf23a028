"""Filling an outbox from a tenant's results and statuses. Each reads for itself, so a full one stops no other."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from functools import partial

import msgspec

from towpath.backend import Backend
from towpath.connectors.log import Record
from towpath.errors import StepError
from towpath.gateway.webhooks.outbox import Letter, Outbox, cause_of
from towpath.schemas.public import Result, RunStatus, Status
from towpath.service.reading import result_in, value_in

RESTART_S = 2

Job = Callable[[], Awaitable[None]]
Letters = Awaitable[Sequence[Letter]]

log = logging.getLogger("towpath")


class Feeds:
    """Its methods give jobs for `running`. They fix where a new outbox begins, before the gateway takes a request."""

    def __init__(self, backend: Backend, outbox: Outbox, tenant: str) -> None:
        self._backend, self._outbox, self._tenant = backend, outbox, tenant

    async def of_results(self, write: Callable[[Result], Letters]) -> list[Job]:
        async def letters(record: Record) -> Sequence[Letter]:
            result = await result_in(record, self._backend.codec)
            return await write(result) if result and result.tenant == self._tenant else ()

        topology = self._backend.topology
        topics = {to.topic for name, to in topology.results.items() if topology.sources[name].tenant == self._tenant}
        return [await self._job(topic, letters) for topic in topics]

    async def of_runs_in_review(self, write: Callable[[RunStatus], Letters]) -> list[Job]:
        async def letters(record: Record) -> Sequence[Letter]:
            run = await value_in(record, RunStatus, self._backend.codec)
            return await write(run) if run and (run.tenant, run.status) == (self._tenant, Status.IN_REVIEW) else ()

        return [await self._job(self._backend.topology.status, letters)]

    async def _job(self, topic: str, letters: Callable[[Record], Letters]) -> Job:
        await self._position(topic)
        return partial(self._follow, topic, letters)

    async def _position(self, topic: str) -> dict[int, int]:
        return await self._outbox.position(topic, await self._backend.log.ends(topic))

    async def _follow(self, topic: str, letters: Callable[[Record], Letters]) -> None:
        async def read(record: Record) -> tuple[Record, Sequence[Letter]]:
            try:
                return record, await letters(record)
            except (StepError, msgspec.DecodeError) as error:
                log.warning("%s: %s is left out: %s", self._outbox.name, record.position, cause_of(error))
                return record, ()

        async for records in self._backend.log.read(topic, await self._position(topic), follow=True):
            await self._outbox.room()
            await self._outbox.add_read([await read(record) for record in records])


@contextlib.asynccontextmanager
async def running(name: str, jobs: Sequence[Job]) -> AsyncIterator[None]:
    """A job keeps its place in Redis, so one that fails is just started again."""

    async def keep(job: Job) -> None:
        while True:
            try:
                await job()
            except Exception as error:
                log.warning("%s is held up: %s", name, cause_of(error))
            await asyncio.sleep(RESTART_S)

    tasks = [asyncio.create_task(keep(job)) for job in jobs]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
