"""One simulated worker process. Each call to the outside world is a point at which it can stall, freeze or die."""

import asyncio
import contextvars
import random
from collections import deque
from dataclasses import replace
from functools import partial

import fakeredis
from redis.exceptions import ConnectionError

from towpath.app import open_services
from towpath.connectors.kafka_group import Tenure
from towpath.connectors.patience import in_worker
from towpath.connectors.store import Store
from towpath.streams.worker import Worker

current = contextvars.ContextVar("process", default=None)


class Process:
    def __init__(self, world, stages):
        self.world, self.stages = world, stages
        self.tasks = {}  # a dict, for an order that depends on the seed alone
        self.dead = self.ever_frozen = False
        self.thawed = asyncio.Event()
        self.thawed.set()
        self.worker = None
        self.tenures = {stage: {} for stage in stages}
        context = contextvars.copy_context()
        context.run(current.set, self)
        context.run(asyncio.create_task, self._live())

    @property
    def was_hurt(self):
        return self.dead or self.ever_frozen

    async def point(self, delay_s=0.0):
        """Between any two of these, the process runs without interruption, as a real event loop does."""
        await asyncio.sleep(delay_s)
        self.world.faults.at_point(self)
        if self.dead:
            raise asyncio.CancelledError
        await self.thawed.wait()

    def kill(self):
        self.dead = True
        for task in list(self.tasks):
            task.cancel()
        self.world.lost(self)

    def freeze(self, seconds):
        self.ever_frozen = True
        self.thawed.clear()
        self.world.frozen(self, seconds)

    def assign(self, stage, partitions):
        """A partition that stays keeps its tenure. A new one is read from the group's committed offset."""
        tenures = self.tenures[stage]
        for key in [key for key in tenures if key not in partitions]:
            if not self.dead and self.thawed.is_set():
                self._commit(tenures[key])
            tenures.pop(key).owned = False
        for key in partitions:
            tenures.setdefault(key, Tenure(*key, next_offset=self.world.committed.get(key, 0)))
        if self.worker:
            self.worker.own(stage, tenures)

    async def _live(self):
        in_worker.set(True)
        world = self.world
        store = FaultyStore(self)
        backend = replace(world.backend, log=FaultyLog(self), store=store)
        chance = random.Random(world.chance.random())
        opening = open_services(
            world.project, backend, self.stages, model=world.model, now_ms=world.now_ms, chance=chance
        )
        async with opening as services:
            worker = Worker(world.sabotage.services(services), self.stages)
            await worker.start()
            self.worker = worker
            world.rebalance()
            for stage in self.stages:
                asyncio.create_task(self._consume(stage))  # noqa: RUF006 - the task factory holds it
            while not worker.broken.done():
                await asyncio.sleep(1)
                await self.thawed.wait()
                for tenures in self.tenures.values():
                    for tenure in tenures.values():
                        self._commit(tenure)
            world.history.broken.append(worker.broken.result())

    def _commit(self, tenure):
        self.world.committed[tenure.topic, tenure.partition] = tenure.safe_offset

    async def _consume(self, stage):
        world = self.world
        while True:
            changed, batch = world.changed[stage], []
            await self.thawed.wait()
            for tenure in self.tenures[stage].values():
                for record in world.log.topics[tenure.topic][tenure.partition][tenure.next_offset :]:
                    tenure.unfinished[record.offset] = 1
                    tenure.next_offset = record.offset + 1
                    batch.append((tenure, record))
            world.sabotage.fetched(batch)
            await self.worker.consume(stage, batch)
            await changed.wait()
            await asyncio.sleep(world.faults.delay())


class FaultyStore(Store):
    def __init__(self, process):
        super().__init__(fakeredis.FakeAsyncRedis(server=process.world.redis, protocol=2), process.world.prefix)
        self._process = process

    async def _exchange(self, commands):
        process, faults = self._process, self._process.world.faults
        await process.point(faults.delay() / 10)
        if faults.store_is_down() or faults.store_errs():
            raise ConnectionError
        replies = await super()._exchange(commands)
        await process.point(faults.delay() / 10)
        if faults.store_errs():  # it took effect, and the reply is lost
            raise ConnectionError
        return replies


class FaultyLog:
    """Keeps order only where Kafka does: within one producer's partition."""

    def __init__(self, process):
        self._process = process
        self._log = process.world.log
        self._queues = {}
        self.partition_for, self.ends, self.floor = self._log.partition_for, self._log.ends, self._log.floor

    def send(self, topic, key, value, *, partition=None, headers=(), linger=False):
        partition = self.partition_for(topic, key) if partition is None else partition
        delivery = asyncio.get_running_loop().create_future()
        queue = self._queues.setdefault((topic, partition, linger), deque())
        queue.append((partial(self._process.world.append, topic, partition, key, value, headers), delivery))
        self._process.world.history.sent(topic, value)
        if len(queue) == 1:
            asyncio.create_task(self._deliver(queue, linger))  # noqa: RUF006
        return delivery

    async def _deliver(self, queue, linger):
        process, faults = self._process, self._process.world.faults
        while queue:
            await process.point(faults.delay() + 0.05 * linger + faults.broker_down_for())
            append, delivery = queue[0]
            offset = append()
            await process.point(faults.delay() / 10)
            queue.popleft()
            if not delivery.done():
                delivery.set_result(offset)

    async def read(self, topic, start=None, *, follow=False):
        await self._process.point(self._process.world.faults.delay())
        async for batch in self._log.read(topic, start):
            yield batch
        await self._process.point()
