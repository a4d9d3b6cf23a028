"""The tasks of one worker: one per message id, within each stage's bound. A runner feeds it records."""

import asyncio
import contextlib
import hashlib
from collections import deque
from collections.abc import Coroutine, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from towpath.connectors.kafka_group import Batch, Tenure
from towpath.connectors.log import Record
from towpath.harness.chores import Chore
from towpath.harness.delivery.journal import TIMERS_AT_ONCE
from towpath.harness.delivery.meter import REPORT_EVERY_S
from towpath.harness.delivery.pauses import WRITE_EVERY_S
from towpath.schemas.envelope import Envelope
from towpath.streams.holding import allowance_for
from towpath.streams.services import Services
from towpath.streams.step import Steps
from towpath.topology.routes import AUDIT, INDEX, SANITIZE

RENEW_EVERY_S = 1.0
TIMER_POLL_S = 0.25
QUIET_AFTER_POLLS = 40  # with no step begun
QUIET_TIMER_POLL_S = 1.0
IDLE_POLL_S = 5
STOP_LIMIT_S = 1
MAX_WAKINGS = 2000
# A burst that started all at once would pass each stage in lockstep, and leave the worker idle during its model calls.
STARTS_PER_TURN = 16
MAX_EXPECTED_RECORDS = 5000  # per partition; one that is paused brings none back

Step = asyncio.Task[None]


@dataclass(slots=True)
class _Lane:
    limit: int
    stage: str = ""
    started: int = 0  # in this turn of the event loop
    running: dict[bytes, Step] = field(default_factory=dict)
    freed: asyncio.Event = field(default_factory=asyncio.Event)
    waiting: deque[tuple[Tenure, Record]] = field(default_factory=deque)  # fetched; the group member bounds them
    # Per owned partition, the steps that were started early and whose records have not come back yet.
    expected: dict[tuple[str, int], dict[bytes, Step]] = field(default_factory=dict)

    async def room(self) -> None:
        while len(self.running) >= self.limit:
            self.freed.clear()
            await self.freed.wait()


class Worker:
    def __init__(self, services: Services, stages: Iterable[str]) -> None:
        self.services = services
        self.draining = False
        # Set by a step that could neither finish nor be dead-lettered. Its record stays unacknowledged.
        self.broken: asyncio.Future[BaseException] = asyncio.get_running_loop().create_future()
        settings = services.project.settings
        self._lanes = {stage: _Lane(settings.stage(stage).concurrency, stage) for stage in stages}
        # Each source has a lane, so that one whose steps wait at a cap holds up no other. Redrives have the stage's.
        self._source_lanes = {
            source.topic: _Lane(settings.stage(SANITIZE).concurrency, SANITIZE)
            for source in services.topology.sources.values()
        }
        self._steps = Steps(services, self._start_early)
        self._wakings = _Lane(MAX_WAKINGS)
        self._chores: list[Step] = []
        self._quiet_polls = 0

    @property
    def stages(self) -> list[str]:
        return list(self._lanes)

    @property
    def running(self) -> list[Step]:
        lanes = *self._lanes.values(), *self._source_lanes.values(), self._wakings
        return [step for lane in lanes for step in lane.running.values()]

    def running_in(self, consumer: str) -> list[Step]:
        """The oldest of each lane first."""
        lanes = self._lanes[consumer], *(self._source_lanes.values() if consumer == SANITIZE else ())
        return [step for lane in lanes for step in lane.running.values()]

    async def start(self, *, timers: bool = True) -> None:
        await self._renew()
        wakes_runs = timers and self.stages != [INDEX]  # whose credential writes no envelope
        chores = [self._keep_lease(), self._keep_timers()] if wakes_runs else [self._keep_lease()]
        chores += map(self._keep_at, self._own_chores() if timers else ())
        self._chores = [asyncio.create_task(chore) for chore in chores]
        for chore in self._chores:
            chore.add_done_callback(self._check)

    def own(self, stage: str, partitions: Iterable[tuple[str, int]]) -> None:
        lane = self._lanes[stage]
        lane.expected = {partition: lane.expected.get(partition, {}) for partition in partitions}

    def joined(self, stage: str, record: Record) -> Step | None:
        """The step that this record is a copy of, if there is one."""
        lane, key = self._lane(stage, record), _key(stage, record)
        early = lane.expected.get((record.topic, record.partition))
        return (early.pop(key, None) if early else None) or lane.running.get(key)

    def has_room(self, stage: str) -> bool:
        return len(self._lanes[stage].running) < self._lanes[stage].limit

    def take(self, stage: str, record: Record) -> Step:
        """The record may be acknowledged when this step has finished without being cancelled or raising."""
        return self.joined(stage, record) or self._spawn(
            self._lane(stage, record), _key(stage, record), self._steps.on_record(stage, record)
        )

    async def consume(self, stage: str, batch: Batch) -> None:
        """Start or join a step for each record, and acknowledge the record when that step has succeeded."""
        for tenure, record in batch:
            if step := self.joined(stage, record):
                _acknowledge_after(step, tenure, record)
            else:
                lane = self._lane(stage, record)
                lane.waiting.append((tenure, record))
                self._fill(lane)

    async def fire_timers(self) -> int:
        services = self.services
        allowances = {agent: allowance_for(agent, "", services) for agent in services.briefings.latest}
        due = await services.journal.due(services.now_ms(), len(services.topology.sources), allowances)
        for one in due:
            if (key := hashlib.sha256(one.envelope).digest()) not in self._wakings.running:
                self._spawn(self._wakings, key, self._steps.on_timer(one))
        return len(due)

    async def do_chores(self) -> None:
        """Each once, for a runner whose clock is not the wall's."""
        for chore in self._own_chores():
            await chore.run()

    async def drain(self, limit_s: float) -> None:
        self.draining = True
        if running := self.running:
            await asyncio.wait(running, timeout=limit_s)

    async def stop(self) -> None:
        """Abandon whatever still runs. None of it has been acknowledged."""
        self.draining = True
        if tasks := [*self.running, *self._chores]:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=STOP_LIMIT_S)

    def _lane(self, stage: str, record: Record) -> _Lane:
        return self._source_lanes.get(record.topic) or self._lanes[stage]

    def _fill(self, lane: _Lane) -> None:
        while lane.waiting and len(lane.running) < lane.limit and lane.started < STARTS_PER_TURN:
            tenure, record = lane.waiting.popleft()
            if tenure.owned and not self.draining:
                if not lane.started:
                    asyncio.get_running_loop().call_soon(self._next_turn, lane)
                lane.started += 1
                _acknowledge_after(self.take(lane.stage, record), tenure, record)

    def _next_turn(self, lane: _Lane) -> None:
        lane.started = 0
        self._fill(lane)

    def _start_early(self, envelope: Envelope, key: bytes, topic: str, partition: int) -> bool:
        lane = self._lanes.get(self.services.consumer_of(envelope))
        expected = lane.expected.get((topic, partition)) if lane else None
        if lane is None or expected is None or self.draining or key in lane.running:
            return False
        if len(lane.running) >= lane.limit or len(expected) >= MAX_EXPECTED_RECORDS:
            return False
        expected[key] = self._spawn(lane, key, self._steps.on_envelope(lane.stage, envelope))
        return True

    def _spawn(self, lane: _Lane, key: bytes, work: Coroutine[Any, Any, None]) -> Step:
        self._quiet_polls = 0
        step = lane.running[key] = asyncio.create_task(work)
        step.add_done_callback(partial(self._finished, lane, key))
        return step

    def _finished(self, lane: _Lane, key: bytes, step: Step) -> None:
        del lane.running[key]
        lane.freed.set()
        self._check(step)
        if not step.cancelled():  # else the worker is going down
            self._fill(lane)

    def _check(self, task: Step) -> None:
        error = (None if self.draining else asyncio.CancelledError()) if task.cancelled() else task.exception()
        if error and not self.broken.done():
            self.broken.set_result(error)

    async def _renew(self) -> None:
        self.services.interrupts.update(await self.services.journal.renew())

    async def _keep_lease(self) -> None:
        while True:
            await asyncio.sleep(RENEW_EVERY_S)
            await self._renew()

    def _own_chores(self) -> list[Chore]:
        chores = [Chore(self._steps.on_idle, IDLE_POLL_S, SANITIZE), *self.services.chores]
        chores.append(Chore(self._steps.report_counts, REPORT_EVERY_S))
        chores.append(Chore(self._steps.write_pauses, WRITE_EVERY_S, AUDIT))
        return [chore for chore in chores if not chore.stage or chore.stage in self._lanes]

    async def _keep_at(self, chore: Chore) -> None:
        while not self.draining:
            await chore.run()
            await asyncio.sleep(chore.every_s)

    async def _keep_timers(self) -> None:
        due = self.services.timer_due
        while not self.draining:
            await self._wakings.room()
            due.clear()
            if await self.fire_timers() < TIMERS_AT_ONCE:
                self._quiet_polls += 1
                is_quiet = self._quiet_polls > QUIET_AFTER_POLLS
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(due.wait(), QUIET_TIMER_POLL_S if is_quiet else TIMER_POLL_S)


def _acknowledge_after(step: Step, tenure: Tenure, record: Record) -> None:
    if step.done():
        _acknowledge(tenure, record.offset, step)
    else:
        step.add_done_callback(partial(_acknowledge, tenure, record.offset))


def _acknowledge(tenure: Tenure, offset: int, step: Step) -> None:
    if not step.cancelled() and step.exception() is None:
        tenure.finish(offset)


def _key(stage: str, record: Record) -> bytes:
    return record.key if record.key and stage not in (SANITIZE, INDEX) else record.position.encode()
