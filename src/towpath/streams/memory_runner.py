"""The runner in one process: the same steps on the same Avro bytes, with topics in memory and a clock that moves."""

import asyncio
import time

from towpath.connectors.memory_log import MemoryLog
from towpath.streams.worker import Worker


class MovableClock:
    def __init__(self) -> None:
        self._ahead_ms = 0

    def now_ms(self) -> int:
        return int(time.time() * 1000) + self._ahead_ms

    def advance(self, seconds: float) -> None:
        self._ahead_ms += int(seconds * 1000)


class MemoryRunner:
    def __init__(self, worker: Worker, log: MemoryLog) -> None:
        self._worker = worker
        self._log = log
        self._read: dict[tuple[str, int], int] = {}

    async def settle(self) -> None:
        """Run until every run has ended or is parked on a timer that is not yet due."""
        worker = self._worker
        while True:
            self._deliver()
            await worker.fire_timers()
            if not worker.running:
                await worker.do_chores()
            if worker.broken.done():
                raise worker.broken.result()
            if worker.running:
                await asyncio.wait(worker.running, timeout=0.1, return_when=asyncio.FIRST_COMPLETED)
            elif not self._deliver() and not await worker.fire_timers():
                return

    def _deliver(self) -> int:
        worker, delivered = self._worker, 0
        for stage in worker.stages:
            for topic in worker.services.topology.inputs(stage):
                for partition, records in enumerate(self._log.topics[topic]):
                    while (offset := self._read.get((topic, partition), 0)) < len(records) and worker.has_room(stage):
                        self._read[topic, partition] = offset + 1
                        worker.take(stage, records[offset])
                        delivered += 1
        return delivered
